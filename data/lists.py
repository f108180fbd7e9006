"""Lists of ids, and item titles."""

import os
from typing import Any

import numpy as np

from .errors import InputError
from .events import EventLog
from .options import ReadOptions
from .tables.columns import Columns
from .tables.names import EVENT_ROLES, ITEM_IDS, TITLE, Roles, listed
from .tables.opening import open_table
from .tables.table import Layout
from .vocabulary import UNKNOWN, id_text


def read_ids(source: Any, role: str = "item") -> list[str]:
    """Ids from Python values, from a table's `role` column, or from a file with one on each line."""
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "columns"):
        return list(dict.fromkeys(map(id_text, source)))
    roles = Roles({role: (*EVENT_ROLES[role], frozenset({"id", role + "s"}))}, has_options=False)
    layout = Layout(
        roles, lambda rows, known: None if rows and roles.count(rows[0]) else [role], is_list=True
    )
    with open_table(source, ReadOptions(), layout) as table:
        picked = roles.pick(table.header, table.name) or ({role: 0} if len(table.header) == 1 else {})
        if not picked:
            raise InputError(f"{table.name} has no {role} column. It has {listed(table.header)}.")
        ids = Columns(table, picked).ids(role)
    return list(dict.fromkeys(ids.vocabulary().ids[ids.codes[ids.codes != UNKNOWN]]))


def titled_roles(log: EventLog, *others: str) -> Roles:
    """The columns of a table that describes a log's items: an id, a title and any `others`."""
    tiers = {"item": (*ITEM_IDS, frozenset({"id"})), "title": TITLE}
    tiers |= {role: EVENT_ROLES[role] for role in others}
    return Roles(tiers, earlier=log.source.get("columns", {}), has_options=False)


def read_titles(source: Any, log: EventLog) -> np.ndarray:
    """A title for each of the log's items, which is its id where the table gives none.

    The table has an item column and a title column. Otherwise its first two columns are taken.
    """
    roles = titled_roles(log)

    def headerless(rows: list[list[str]], known: int) -> list[str] | None:
        if log.items.code(rows[0][0]) == UNKNOWN and known:
            return None
        return ["item", "title", *[""] * (max(map(len, rows)) - 2)]

    with open_table(source, ReadOptions(), Layout(roles, headerless)) as table:
        picked = roles.pick(table.header, table.name)
        others = (at for at in range(len(table.header)) if at not in picked.values())
        picked = {role: picked[role] if role in picked else next(others, -1) for role in ("item", "title")}
        if -1 in picked.values():
            raise InputError(
                f"{table.name} needs an item column and a title column. It has {listed(table.header)}."
            )
        columns = Columns(table, picked)
        item, title = columns.ids("item"), columns.ids("title")
    codes = item.codes_in(log.items)
    rows = np.flatnonzero((codes != UNKNOWN) & (title.codes != UNKNOWN))
    if not len(rows):
        raise InputError(
            f"{table.name} has a title for none of the model's items, such as {log.items.ids[0]!r}."
        )
    titled, first = np.unique(codes[rows], return_index=True)
    titles = log.items.ids.copy()
    titles[titled] = title.vocabulary().ids[title.codes[rows[first]]]
    return titles
