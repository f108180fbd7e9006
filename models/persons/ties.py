"""Ties between viewings: runs and sittings pull two towards one person, and overlaps push them apart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.vocabulary import UNKNOWN
from .clock import DAY, day_of
from .groups import chains, previous
from .sittings import OVERLAP, Viewings

CERTAIN = 0.99  # from this chance, a sitting goes on
UNBROKEN = 4 * DAY  # a run that comes back to its screen within this is the same person's
SCREEN_DAYS = 28
CONCURRENT = 3  # how many later viewings each is checked against for an overlap


class Pairs(NamedTuple):
    """The density gains exp(`log_odds`) for each pair that one person made."""

    first: np.ndarray
    second: np.ndarray
    log_odds: np.ndarray

    def between(self, unit: np.ndarray, units: int) -> sparse.csr_array:
        """[unit, unit], symmetric: the total between each two of the units that the pairs' members are in."""
        first, second = unit[self.first], unit[self.second]
        kept = (first != second) & (self.log_odds != 0)
        once = sparse.csr_array((self.log_odds[kept], (first[kept], second[kept])), shape=(units, units))
        return sparse.csr_array(once + once.T)


def firmer(log_odds: np.ndarray, firmness: np.ndarray) -> np.ndarray:
    """Ties' log odds in accounts with this `firmness`."""
    return log_odds * ((log_odds > 0) * firmness + (log_odds < 0) * (1 / firmness))


@dataclass(frozen=True)
class Ties:
    """The log odds on one person's having made two viewings."""

    run: float = 0.0  # an item's viewing and its next, on one screen
    moved_run: float = 0.0  # the same, on another screen
    overlap: float = 0.0  # two viewings at once
    sitting: float = 0.0  # the power on the odds that a short gap gives
    run_by: str | None = None  # "item"; "screen", for its viewings in four weeks; or None for no runs
    # Households differ in how firmly these hold, and no log can say, for ties have no likelihood of their
    # own. So an account has a firmness, log-uniform from 1 / `spread` to `spread`. It multiplies the pulls
    # and the charge for a person, and divides the pushes.
    spread: float = 1.0

    def runs(self, viewings: Viewings) -> np.ndarray:
        """A key that the viewings of one run share. With no runs, that is all of an account's."""
        if self.run_by == "screen":
            return (day_of(viewings.start) // SCREEN_DAYS).astype(np.int64) * 2**32 + viewings.screen
        return viewings.item * (self.run_by == "item")

    def of_sitting(self, link: np.ndarray) -> np.ndarray:
        """For a sitting that goes on with chance `link`. If not, the same person comes half the time."""
        return self.sitting * np.log1p(2 * link / np.maximum(1 - link, 1e-4))

    def pairs(self, viewings: Viewings, run: np.ndarray, link: np.ndarray) -> Pairs:
        index, last = np.arange(len(link)), previous(viewings.account, run)
        # An item that is taken up again after months may well be somebody else's.
        fading = 1 + 0.3 * np.log1p(np.maximum(viewings.start - viewings.end[last], 0) / UNBROKEN)
        again = np.where(viewings.screen == viewings.screen[last], self.run, self.moved_run) / fading
        found = [(index, last, again * (last != UNKNOWN))]
        if viewings.visit is None:
            found.append((index, viewings.before, self.of_sitting(link)))
        for step in range(1, CONCURRENT + 1):
            first, second = index[:-step], index[step:]
            # Without durations a viewing ends as its last play starts, so only interleaved plays overlap.
            shared = viewings.end[first] - viewings.start[second]
            at_once = (shared > OVERLAP) & (viewings.account[first] == viewings.account[second])
            found.append((first, second, self.overlap * at_once))
        return Pairs(*map(np.concatenate, zip(*found, strict=True)))

    def units(
        self, viewings: Viewings, run: np.ndarray, link: np.ndarray, known: np.ndarray | None
    ) -> np.ndarray:
        """Each viewing's unit, which one person makes: a certain sitting, or else an unbroken run.

        A run is unbroken while it comes back to its screen within four days, and counts only in an account
        with no certain sitting. Units are numbered by their first viewings.
        None holds two persons of `known` [viewing].
        """
        before = np.where(link >= CERTAIN, viewings.before, UNKNOWN)
        if self.run_by and self.run and viewings.visit is None:
            # Where sittings can be certain, runs must not be too, or chains of both would join everyone.
            sure = np.bincount(viewings.account, link >= CERTAIN)[viewings.account] > 0
            last = previous(viewings.account, run, viewings.screen)
            before = np.where(~sure & (viewings.start - viewings.end[last] <= UNBROKEN), last, before)
        unit = chains(before)[0]
        if known is None:
            return unit
        one = np.full(len(unit), UNKNOWN)
        np.maximum.at(one, unit, known)
        mixed = np.isin(unit, unit[(known != UNKNOWN) & (known != one[unit])])
        return chains(previous(unit, np.where(mixed, known.astype(int), UNKNOWN)))[0]
