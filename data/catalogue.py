"""A catalogue: the items on offer, with titles and categories, whether or not they have events."""

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np

from .errors import InputError
from .events import Catalogue, EventLog
from .lists import titled_roles
from .options import ReadOptions
from .summary import counted
from .tables.columns import Columns
from .tables.names import listed
from .tables.opening import open_table
from .tables.table import Layout
from .vocabulary import UNKNOWN, WHOLE_NUMBER, Vocabulary

logger = logging.getLogger("housemates")


def read_catalogue(source: Any, log: EventLog) -> Catalogue:
    """The catalogue that `log` has, if any, with the rows of a frame or a file. A later cell wins."""
    roles = titled_roles(log, "category")
    with open_table(source, ReadOptions(), Layout(roles, lambda rows, known: None)) as table:
        picked = roles.pick(table.header, table.name)
        if "item" not in picked or len(picked) < 2:
            raise InputError(
                f"The catalogue {table.name} needs an item column, and a title or a category column. "
                f"It has {listed(table.header)}."
            )
        columns = Columns(table, picked)
        cells = {role: columns.ids(role) for role in picked}
    texts = {role: np.append(each.vocabulary().ids, "")[each.codes] for role, each in cells.items()}
    known = cells["item"].codes_in(log.items)
    items = np.where(known == UNKNOWN, texts["item"], log.items.ids[known])
    if not items.any():
        raise InputError(f"The catalogue {table.name} lists no items.")
    _tell(set(items[known == UNKNOWN]) - {""}, log)
    old = log.catalogue or Catalogue([], [], [])
    everything = sorted({*old.items, *items} - {""})

    def merged(role: str, before: list[str]) -> list[str]:
        pairs = [*zip(old.items, before, strict=True), *zip(items, texts.get(role, ()), strict=False)]
        given = {item: text for item, text in pairs if text}
        return [given.get(item, "") for item in everything]

    return Catalogue(everything, merged("title", old.titles), merged("category", old.categories))


def _tell(new: set[str], log: EventLog) -> None:
    logger.info(f"The catalogue adds {counted(len(new), 'item')} with no events.")
    if twins := sorted(name for name in new if log.items.apart_from_zeros(name)):
        logger.warning(
            f"The catalogue has {counted(len(twins), 'id')}, such as {twins[0]!r}, that the log has with "
            "other leading zeros. They are taken as different items."
        )


def with_catalogue(log: EventLog, catalogue: Catalogue) -> EventLog:
    """The log with the catalogue's other items after its own, and the catalogue's categories over its own.

    Items that were excluded from the log stay out.
    """
    excluded = Vocabulary(np.array(log.source.get("excluded_items", []), object))
    kept = excluded.codes(catalogue.items) == UNKNOWN
    ids, titles, categories = (np.array(each, object)[kept] for each in vars(catalogue).values())
    items = _extended(log.items, ids)
    log = replace(log, items=items, catalogue=Catalogue(ids.tolist(), titles.tolist(), categories.tolist()))
    category = np.full(len(items), UNKNOWN, np.int32)
    if log.item_category is not None:
        category[: len(log.item_category)] = log.item_category
    elif not categories.any():
        return log
    given = categories != ""
    names = _extended(log.categories or Vocabulary(categories[:0]), categories[given])
    category[items.codes(ids[given])] = names.codes(categories[given])
    return replace(log, item_category=category, categories=names)


def _extended(vocabulary: Vocabulary, ids: np.ndarray) -> Vocabulary:
    new = np.unique(ids[vocabulary.codes(ids) == UNKNOWN])
    integer = vocabulary.integer and all(map(re.compile(WHOLE_NUMBER).match, new))
    return Vocabulary(np.concatenate([vocabulary.ids, new]), integer)
