"""The persons of queries and answers: the numbers and names that users know them by, and their labels."""

import logging
from dataclasses import replace

import numpy as np

from ..data.asking import Asked
from ..data.baskets import count_pairs, gather
from ..data.errors import InputError
from ..data.queries import Queries
from ..data.vocabulary import UNKNOWN
from ..inference.fitted import Fitted
from ..models.persons.groups import owners

logger = logging.getLogger("housemates")


def known_as(fit: Fitted) -> np.ndarray | None:
    """For each person found, the name of the known person with most of their events, or blank.

    It is None if the log knows no persons.
    """
    if fit.log.person is None or fit.log.persons is None:
        return None
    found = np.full(len(fit.labelling.number), UNKNOWN)
    shape = len(fit.log.persons), len(found)
    pairs = count_pairs(fit.log.person, fit.labelling.persons(fit.log), shape).tocoo()
    order = np.lexsort((pairs.row, -pairs.data, pairs.col))
    persons, firsts = np.unique(pairs.col[order], return_index=True)
    found[persons] = pairs.row[order[firsts]]
    return np.append(fit.log.persons.ids, "")[found]


def with_labels(fit: Fitted, asked: Asked) -> Queries:
    """The queries, with each person's number or name turned into a label. A number wins over a name."""
    queries = asked.queries
    names = np.full(len(queries), UNKNOWN) if asked.known_persons is None else asked.known_persons
    given = (queries.person != UNKNOWN) | (names != UNKNOWN)
    if not np.count_nonzero(given):
        return queries
    fit.require_persons("a list for one person")
    given &= queries.account != UNKNOWN
    starts, rows = gather(fit.labelling.starts, np.where(given, queries.account, UNKNOWN))
    query, labels = owners(starts), np.full(len(queries), UNKNOWN, np.int32)
    matches = np.flatnonzero(fit.labelling.number[rows] == queries.person[query] + 1)
    labels[query[matches]] = matches - starts[query[matches]]
    named: dict[tuple[int, int], int] = {}
    for each in np.flatnonzero(given & (labels == UNKNOWN)):
        key = queries.account[each], names[each]
        if key not in named:
            named[key] = _label_of_name(fit, *key, queries.person[each] + 1)
        labels[each] = named[key]
    return replace(queries, person=labels)


def _label_of_name(fit: Fitted, account: int, name: int, number: int) -> int:
    """The person found who has most of a known person's events."""
    log, events = fit.log, slice(*fit.log.starts[account : account + 2])
    labels = fit.labelling.label[events]
    known = np.full(len(labels), UNKNOWN) if log.person is None else log.person[events]
    ids = np.zeros(0, object) if log.persons is None else log.persons.ids
    if name == UNKNOWN or not np.count_nonzero(known == name):
        numbers = fit.labelling.number[slice(*fit.labelling.starts[account : account + 2])]
        there = [*map(str, numbers), *map(repr, ids[np.unique(known[known != UNKNOWN])])]
        raise InputError(
            f"Account {log.accounts.ids[account]!r} has no person {number or repr(ids[name])}. "
            f"It has {', '.join(there)}; `people` describes them."
        )
    label = int(np.bincount(labels[known == name]).argmax())
    if (commonest := np.bincount(known[(labels == label) & (known != UNKNOWN)]).argmax()) != name:
        logger.warning(
            f"In account {log.accounts.ids[account]!r}, the fit took {ids[name]!r} for {ids[commonest]!r}, "
            "and answers for both. `fit --anchors` keeps known persons apart."
        )
    return label
