"""Known persons against the rule that one person makes a whole visit."""

from dataclasses import replace

import numpy as np

from ...data.building import group_codes
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN


def cut_visits(visit: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Each visit with several known persons as one visit for each of them, and one for its other events."""
    known, one = person != UNKNOWN, np.full(visit.max() + 1, UNKNOWN)
    one[visit[known]] = person[known]
    mixed = np.isin(visit, visit[known & (person != one[visit])])
    return group_codes([visit, np.where(mixed, person, UNKNOWN)])


def with_visits_cut(log: EventLog) -> EventLog:
    """The log to sample under anchors. With dates alone, an account's day is its visit."""
    if log.person is None or (log.visit is None and log.has_clock):
        return log
    assert log.time is not None
    visit = group_codes([log.account, log.time]) if log.visit is None else log.visit
    return replace(log, visit=cut_visits(visit, log.person), visits=None)
