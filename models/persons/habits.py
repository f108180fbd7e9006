"""What `household` sees of a log: its visits, and the cues to who made them.

Events close in time say much the same thing, and a model that counted each in full would split anyone
with two habits. So each cue is shown by only some events. The masks depend on the log alone.
"""

from typing import Protocol

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .groups import openers, spans
from .observed import Calendar, Cue, Observed

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
MONDAY = 4  # the first of 1970, which began on a Thursday
BLOCK_EVENTS = 2**16  # worked on at once, in whole accounts
GAP_EDGES = 30.0 * 3.0 ** np.arange(9)  # seconds, up to two days
RARE_REPEATS = 0.02  # under this share, repeats are stray duplicates


class Switches(Protocol):
    """The parts of `household` that are on."""

    @property
    def visits(self) -> bool: ...
    @property
    def calendar(self) -> bool: ...
    @property
    def clock(self) -> bool: ...
    @property
    def own_items(self) -> bool: ...
    @property
    def device(self) -> bool: ...


def _periods(seconds: np.ndarray, length: int) -> np.ndarray:
    """`seconds // length`, which NumPy takes ten times as long over."""
    return np.floor(seconds / length).astype(np.int32)


def hour_of(seconds: np.ndarray) -> np.ndarray:
    return _periods(seconds, HOUR) % 24


def day_of(seconds: np.ndarray) -> np.ndarray:
    return _periods(seconds, DAY)


def weekday_of(seconds: np.ndarray) -> np.ndarray:
    """Monday is 0."""
    return (day_of(seconds) - MONDAY) % 7


def week_of(seconds: np.ndarray) -> np.ndarray:
    return (day_of(seconds) - MONDAY) // 7


def continuation(log: EventLog) -> np.ndarray:
    """For each bin of `GAP_EDGES`, the link of an event that comes so soon after the one before.

    Two people also act close together by chance. Chance is measured on the account itself a week later (in a
    short log, a day), which keeps its rhythm. A gap seen r times as often as chance gives odds r² on one
    person: the weights charge each of the two events for its person, and both charges are too many.
    """
    from scipy.optimize import isotonic_regression  # queries import this module, and never come here

    assert log.time is not None
    length, earliest = np.ptp(log.time), log.time.min()
    lag = next(each for each in (WEEK, DAY, length / 2) if 2 * each <= length)
    seen, chance = np.ones((2, len(GAP_EDGES) + 1))
    for first, last in spans(log.starts, BLOCK_EVENTS):
        line = log.account[first:last] * (length + 2 * WEEK) + (log.time[first:last] - earliest)
        following = np.append(line, np.inf)[np.searchsorted(line, line + lag)]
        seen += np.bincount(np.digitize(np.diff(line), GAP_EDGES), minlength=len(seen))
        chance += np.bincount(np.digitize(following - line - lag, GAP_EDGES), minlength=len(seen))
    chance /= 1 - lag / (length or 1)  # nothing can follow the log's last stretch
    # A longer gap never says more. Bins that disagree are pooled, so a sparse one cannot overrule the rest.
    ratio = isotonic_regression((seen / chance)[:-1], weights=chance[:-1], increasing=False).x
    return np.append(1 - 1 / np.maximum(ratio, 1) ** 2, 0)


def observe_habits(log: EventLog, switches: Switches) -> Observed:
    """The log as `household` sees it."""
    assert log.time is not None
    order, link, weighed = _visits(log, switches.visits)
    seconds = log.time[order]
    cues = {}
    if switches.calendar:
        weeks = week_of(seconds)
        weeks -= weeks.min()
        busy = np.bincount(weeks) > 0
        cues["week"] = _cue((np.cumsum(busy, dtype=np.int32) - 1)[weeks], weighed, int(busy.sum()))
    if switches.clock and log.has_clock:
        cues["hour"] = _cue(hour_of(seconds), weighed, 24)
        cues["weekday"] = _cue(weekday_of(seconds), _firsts(log, day_of(seconds)), 7)
    if switches.device and (cue := log.cues.get("device")) and cue.vocabulary:
        device = cue.codes[order]
        opens = (link < 0.5) | (device != np.roll(device, 1))
        cues["device"] = _cue(device, opens & (device != UNKNOWN), len(cue.vocabulary))
    timed = _firsts(log, week_of(seconds)) & switches.calendar
    popularity = _popularity(log) if switches.own_items else None
    return Observed(order, link, weighed, Calendar.of(log).standardise(seconds), timed, cues, popularity)


def _visits(log: EventLog, wanted: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Observed`'s order, link and weighed."""
    assert log.time is not None
    index, every = np.arange(len(log)), np.ones(len(log), bool)
    same_account = np.diff(log.account, prepend=UNKNOWN) == 0
    if not wanted:
        return index, np.zeros(len(log), np.float32), every
    if log.visit is None and log.has_clock:
        links = np.minimum(continuation(log), 1 - 1e-6).astype(np.float32)
        return index, links[np.digitize(np.diff(log.time, prepend=0), GAP_EDGES)] * same_account, every
    # With dates alone, an account's day is its visit.
    visit = np.cumsum(~same_account | (np.diff(log.time, prepend=0) != 0)) if log.visit is None else log.visit
    order = np.argsort(openers(visit), kind="stable")
    goes_on = np.diff(visit[order], prepend=UNKNOWN) == 0
    place = index - np.maximum.accumulate(np.where(goes_on, 0, index))
    # Weighing every event would cancel all that a visit's items say; weighing one splits people by habit.
    return order, goes_on.astype(np.float32), place % 2 == 0


def _firsts(log: EventLog, key: np.ndarray) -> np.ndarray:
    """Marks each account's first event with each key."""
    marks = np.zeros(len(key), bool)
    for first, last in spans(log.starts, BLOCK_EVENTS):
        pairs = (log.account[first:last].astype(np.int64) << 32) + key[first:last]
        marks[first + np.unique(pairs, return_index=True)[1]] = True
    return marks


def _cue(bins: np.ndarray, shown: np.ndarray, size: int) -> Cue:
    counts = np.bincount(bins[shown], minlength=size) + 1
    return Cue(np.where(shown, bins, UNKNOWN).astype(np.int32, copy=False), counts / counts.sum())


def holder_shares(log: EventLog, fresh: np.ndarray | None = None) -> np.ndarray:
    """Each item's share of the distinct (account, item) pairs. `fresh` marks one event of each pair."""
    fresh = _firsts(log, log.item) if fresh is None else fresh
    holders = np.maximum(np.bincount(log.item[fresh], minlength=len(log.items)), 1)
    return holders / holders.sum()


def _popularity(log: EventLog) -> np.ndarray | None:
    """The base of persons' own items, or None where nobody repeats."""
    fresh = _firsts(log, log.item)
    return None if 1 - fresh.mean() < RARE_REPEATS else holder_shares(log, fresh)
