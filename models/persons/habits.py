"""What `household` sees of a log: its visits, and the cues to who made them.

Events close in time say much the same thing, and a model that counted each in full would split anyone
with two habits. So each cue is shown by only some events. The masks depend on the log alone.
"""

from typing import Protocol

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .observed import Calendar, Cue, Observed

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
MONDAY = 4 * DAY  # 1970 began on a Thursday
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


def hour_of(seconds: np.ndarray) -> np.ndarray:
    return (seconds % DAY // HOUR).astype(np.int32)


def weekday_of(seconds: np.ndarray) -> np.ndarray:
    """Monday is 0."""
    return ((seconds - MONDAY) % WEEK // DAY).astype(np.int32)


def week_of(seconds: np.ndarray) -> np.ndarray:
    return ((seconds - MONDAY) // WEEK).astype(np.int32)


def continuation(log: EventLog) -> np.ndarray:
    """For each bin of `GAP_EDGES`, the link of an event that comes so soon after the one before.

    Two people also act close together by chance. Chance is measured on the account itself a week later,
    which keeps its daily and weekly rhythm. A gap seen r times as often as chance gives odds r² on one
    person: the weights charge each of the two events for its person, and both charges are too many.
    """
    assert log.time is not None
    span = np.ptp(log.time) + 2 * WEEK
    line = log.account * span + (log.time - log.time.min())
    following = np.append(line, np.inf)[np.searchsorted(line, line + WEEK)]
    seen, chance = (
        np.bincount(np.digitize(gaps, GAP_EDGES), minlength=len(GAP_EDGES) + 1) + 1
        for gaps in (np.diff(line), following - line - WEEK)
    )
    ratio = np.minimum.accumulate(seen / chance)
    ratio[-1] = 1
    return 1 - 1 / np.maximum(ratio, 1) ** 2


def observe_habits(log: EventLog, switches: Switches) -> Observed:
    """The log as `household` sees it."""
    assert log.time is not None
    order, link, weighed = _visits(log, switches.visits)
    seconds, account = log.time[order], log.account
    cues = {}
    if switches.calendar:
        weeks = np.unique(week_of(seconds), return_inverse=True)[1]
        cues["week"] = _cue(weeks, weighed, weeks.max() + 1)
    if switches.clock and log.has_clock:
        cues["hour"] = _cue(hour_of(seconds), weighed, 24)
        cues["weekday"] = _cue(weekday_of(seconds), _firsts(account, seconds // DAY), 7)
    if switches.device and log.device is not None and log.devices:
        device = log.device[order]
        opens = (link < 0.5) | (device != np.roll(device, 1))
        cues["device"] = _cue(device, opens & (device != UNKNOWN), len(log.devices))
    timed = _firsts(account, week_of(seconds)) & switches.calendar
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
        link = continuation(log)[np.digitize(np.diff(log.time, prepend=0), GAP_EDGES)]
        return index, np.minimum(link * same_account, 1 - 1e-6).astype(np.float32), every
    # With dates alone, an account's day is its visit.
    visit = np.cumsum(~same_account | (np.diff(log.time, prepend=0) != 0)) if log.visit is None else log.visit
    _, opener, visit = np.unique(visit, return_index=True, return_inverse=True)
    order = np.argsort(opener[visit], kind="stable")
    goes_on = np.diff(visit[order], prepend=UNKNOWN) == 0
    place = index - np.maximum.accumulate(np.where(goes_on, 0, index))
    # Weighing every event would cancel all that a visit's items say; weighing one splits people by habit.
    return order, goes_on.astype(np.float32), place % 2 == 0


def _firsts(account: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Marks each account's first event with each key."""
    key = (key - key.min()).astype(np.int64)
    first = np.zeros(len(key), bool)
    first[np.unique(account * (key.max() + 1) + key, return_index=True)[1]] = True
    return first


def _cue(bins: np.ndarray, shown: np.ndarray, size: int) -> Cue:
    counts = np.bincount(bins[shown], minlength=size) + 1
    return Cue(np.where(shown, bins, UNKNOWN).astype(np.int32), counts / counts.sum())


def holder_shares(log: EventLog, fresh: np.ndarray | None = None) -> np.ndarray:
    """Each item's share of the distinct (account, item) pairs. `fresh` marks one event of each pair."""
    fresh = _firsts(log.account, log.item) if fresh is None else fresh
    holders = np.maximum(np.bincount(log.item[fresh], minlength=len(log.items)), 1)
    return holders / holders.sum()


def _popularity(log: EventLog) -> np.ndarray | None:
    """The base of persons' own items, or None where nobody repeats."""
    fresh = _firsts(log.account, log.item)
    return None if 1 - fresh.mean() < RARE_REPEATS else holder_shares(log, fresh)
