"""The one definition of a sitting. `fit`, `update`, `who` and the ranking all read it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .clock import DAY, MINUTE, WEEK, day_of
from .groups import chains, numbered, previous

GAP_EDGES = 30.0 * 3.0 ** np.arange(8)  # seconds, up to 18 hours
REPLAY, UNTIMED_REPLAY = 30 * MINUTE, 90 * MINUTE  # after a play's end, or its start if it has no duration
OVERLAP = 3 * MINUTE  # less is a player that was slow to report a stop
MOST_GAPS = 1000  # the weight of one account in what is learned from all


class Viewings(NamedTuple):
    """Plays of one item that follow one another on one screen, such as an evening's episodes.

    They are sorted by account and start.
    """

    of_event: np.ndarray  # [event]
    event: np.ndarray  # [viewing] its first
    account: np.ndarray
    item: np.ndarray
    screen: np.ndarray
    start: np.ndarray
    end: np.ndarray
    visit: np.ndarray | None  # where the log marks them
    before: np.ndarray  # the viewing before it in its marked visit, or else on its screen; or -1


@dataclass(frozen=True)
class Sittings:
    """One person's time at one screen: a marked visit, or else plays with short gaps between them.

    With dates alone, a day at a screen is a marked visit.
    """

    screen: str | None = None  # the cue that names the screen
    has_clock: bool = True
    marked: bool = True  # whether a log's visits are used
    chances: tuple[float, ...] = (0.0,) * (len(GAP_EDGES) + 1)  # that a sitting goes on, for each bin of gaps

    @classmethod
    def learn(cls, log: EventLog, screen: str | None) -> Self:
        """Two people also act close together by chance, so each gap is held against chance.

        Chance is the same screen a week later, or a day later in a short log, which keeps its rhythm. If a
        gap is seen r times as often as chance, a sitting goes on across it with probability 1 − 1/r.
        """
        from scipy.optimize import isotonic_regression  # queries import this module, and never come here

        if not log.has_clock:
            return cls(screen, has_clock=False)
        viewings = cls(screen, marked=False).viewings(log)
        order = np.lexsort((viewings.screen, viewings.account))
        account, item, length = viewings.account[order], viewings.item[order], np.ptp(viewings.start)
        lag = next(each for each in (WEEK, DAY, length / 2) if 2 * each <= length)
        # Screens lie one after another on one line, too far apart for a sitting to join two of them.
        line = numbered(account, viewings.screen[order])[0] * (length + 3 * WEEK) - viewings.start.min()
        start, end = np.append(line + viewings.start[order], np.inf), line + viewings.end[order]
        weight = np.minimum(MOST_GAPS / np.bincount(account)[account], 1)

        def gaps(following: np.ndarray, shift: float) -> np.ndarray:
            gap = start[following] - end - shift
            counted = weight * (np.append(item, UNKNOWN)[following] != item) * (gap >= -OVERLAP)
            return 1 + np.bincount(np.digitize(gap, GAP_EDGES), counted, len(GAP_EDGES) + 1)[:-1]

        seen = gaps(np.arange(len(item)) + 1, 0)
        chance = gaps(start.searchsorted(end + lag), lag) / (1 - lag / (length or 1))
        # A longer gap never says more. Bins that disagree are pooled, so no sparse one overrules the rest.
        ratio = isotonic_regression(seen / chance, weights=chance, increasing=False).x
        return cls(screen, chances=(*np.round(1 - 1 / np.clip(ratio, 1, 1e4), 4).tolist(), 0.0))

    @cached_property
    def _by_bin(self) -> np.ndarray:
        return np.array([0.0, *self.chances])

    def going_on(self, gap: np.ndarray) -> np.ndarray:
        """The chance that a sitting goes on, `gap` seconds after a play on its screen has ended."""
        return self._by_bin[(GAP_EDGES.searchsorted(gap, "right") + 1) * (gap >= -OVERLAP)]

    def screens(self, log: EventLog) -> np.ndarray:
        """Each event's screen, from 0. Events that name none share one."""
        return log.cues[self.screen].codes + 1 if self.screen in log.cues else np.zeros(len(log), np.int32)

    def visits(self, log: EventLog) -> np.ndarray | None:
        """Each event's marked visit, if the log marks them."""
        if not self.marked or log.time is None or (log.visit is None and self.has_clock):
            return None
        if log.visit is not None:
            return log.visit
        return chains(previous(log.account, self.screens(log), day_of(log.time)))[0]

    def viewings(self, log: EventLog, known: np.ndarray | None = None) -> Viewings:
        """The log's viewings. Events with different `known` persons are never in one."""
        assert log.time is not None
        screen, visit, end = self.screens(log), self.visits(log), ends(log)
        keys = [each for each in (screen, visit, known) if each is not None]
        last = previous(log.account, log.item, *keys)
        replayed = log.time - end[last] <= np.where(end > log.time, REPLAY, UNTIMED_REPLAY)[last]
        of_event, event = chains(np.where(replayed, last, UNKNOWN))
        latest = end[event]
        np.maximum.at(latest, of_event, end)
        account, visit = log.account[event], None if visit is None else visit[event]
        before = previous(account, screen[event]) if visit is None else previous(visit)
        columns = (log.item[event], screen[event], log.time[event], latest)
        return Viewings(of_event, event, account, *columns, visit, before)

    def links(self, viewings: Viewings) -> np.ndarray:
        """The chance that each viewing is in the sitting of the one `before` it."""
        follows = viewings.before != UNKNOWN
        if viewings.visit is not None:
            return follows.astype(float)
        return follows * self.going_on(viewings.start - viewings.end[viewings.before])

    def of_persons(self, log: EventLog, person: np.ndarray) -> np.ndarray:
        """Each event's sitting, once its `person` is known. It then spans any gap that a sitting may."""
        assert log.time is not None
        if (visit := self.visits(log)) is not None:
            return visit
        last = previous(log.account, person)
        gap = np.maximum(log.time - ends(log)[last], 0)
        return chains(np.where((self.going_on(gap) > 0) | (gap <= REPLAY), last, UNKNOWN))[0]


def screen_among(cues: Collection[str]) -> str | None:
    """The cue that says what is watched on: the device, or else the first."""
    return "device" if "device" in cues else next(iter(cues), None)


def ends(log: EventLog) -> np.ndarray:
    """When each play stopped. One without a duration stops as it starts."""
    assert log.time is not None
    return log.time + np.fmax(log.numbers.get("duration", 0), 0)
