"""Where a chain starts. Single events seldom open or close a person, so the start matters."""

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import places
from ...models.persons.observed import Observed

MOST_CUTS = 5
CLEAR_GAP = 3  # times the account's mean gap, and at least a day


def first_persons(log: EventLog, observed: Observed, given: np.ndarray | None) -> np.ndarray:
    """Labels in the log's order. A whole visit has one, and `given` ones are kept where they allow that."""
    order, index = observed.order, np.arange(len(log))
    if given is None:
        labels = _periods(log)[order] if observed.popularity is None else np.zeros(len(log), np.int32)
    else:
        labels = given[order]
    # A visit takes its first given label, and a visit with none follows the account's visit before it.
    opens = np.flatnonzero(observed.link < 1)
    known = np.minimum.reduceat(np.where(labels == UNKNOWN, len(log), index), opens)
    source = np.maximum.accumulate(np.where(known < len(log), known, -1))
    visit_label = np.where((source >= 0) & (log.account[source] == log.account[opens]), labels[source], 0)
    person = np.empty(len(log), np.int32)
    person[order] = np.repeat(visit_label, np.diff(opens, append=len(log)))
    return person


def _periods(log: EventLog) -> np.ndarray:
    """Each account cut at its longest silences, where they stand out."""
    if log.time is None:
        return np.zeros(len(log), np.int32)
    gap = np.diff(log.time, prepend=0) * (np.diff(log.account, prepend=UNKNOWN) == 0)
    usual = np.bincount(log.account, gap) / np.maximum(np.bincount(log.account), 1)
    clear = np.flatnonzero(gap > np.maximum(CLEAR_GAP * usual[log.account], 86400))
    clear = clear[np.lexsort((-gap[clear], log.account[clear]))]
    cuts = np.zeros(len(log), np.int32)
    cuts[clear[places(log.account[clear]) < MOST_CUTS]] = 1
    period = np.cumsum(cuts, dtype=np.int32)
    return period - period[log.starts[log.account]]
