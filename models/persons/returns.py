"""How a log's accounts come back to items and to the service. It decides what counts as fresh evidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .clock import day_of
from .groups import numbered, places
from .sittings import Viewings

# Each is a ramp, from where a property begins to count to where it counts in full.
RETURNING = (0.05, 0.3)  # the share of viewings that return to an item
SPREAD = (0.45, 0.55)  # the part of an account's history that an item's viewings span, over that by chance
REPLAYS = (0.2, 0.3)  # the share of events that go on with a viewing, as only a series' episodes do
BUSIEST_DAY = (0.15, 0.3)  # the share of an account's viewings on its busiest day
SCREEN_DAYS = 28


@dataclass(frozen=True)
class Returns:
    """Its shares are each from 0 to 1. All are medians over accounts, so that no odd account moves them."""

    runs: float = 0.0  # returns come in bursts, like the evenings spent on a series
    habits: float = 0.0  # returns are spread over the whole log, like visits to a favourite café
    visitors: float = 0.0  # there are no returns, and an account's events fall on a few days
    by_screen: bool = False  # whether a screen's viewings of a few weeks stand in for an item's run

    @classmethod
    def learn(cls, viewings: Viewings) -> Self:
        account = np.unique(viewings.account, return_inverse=True)[1]
        sizes, place = np.bincount(account), places(account)
        pair, owner = numbered(account, viewings.item)
        count, first, last = np.bincount(pair), np.full(len(owner), len(place)), np.zeros(len(owner), int)
        np.minimum.at(first, pair, place)
        np.maximum.at(last, pair, place)
        # k of n places, drawn at random, span (k − 1)(n + 1) / (k + 1) on average.
        chance = np.bincount(owner, (count - 1) / (count + 1)) * (sizes + 1)
        spans = np.bincount(owner, last - first)[chance > 0] / chance[chance > 0]
        day, day_owner = numbered(account, day_of(viewings.start - viewings.start.min()))
        busiest = np.zeros(len(sizes), int)
        np.maximum.at(busiest, day_owner, np.bincount(day))

        returning = _ramp(1 - np.bincount(owner) / sizes, RETURNING)
        spread = _ramp(spans, SPREAD) * (1 - _ramp(1 - sizes / np.bincount(account[viewings.of_event]), REPLAYS))
        # A day with a few items is no sign of anything, however short the account.
        visiting = _ramp((busiest - 3) / sizes, BUSIEST_DAY)
        visitors = (1 - returning) * visiting
        if returning + visitors < 0.5 and viewings.visit is None and viewings.screen.any():
            return cls(runs=1.0, by_screen=True)  # as when each episode is an item of its own
        return cls(returning * (1 - spread), returning * spread, visitors)

    def run_of(self, viewings: Viewings) -> np.ndarray:
        """A key that the viewings of one run share."""
        if not self.by_screen:
            return viewings.item
        return (day_of(viewings.start) // SCREEN_DAYS).astype(np.int64) * 2**32 + viewings.screen


def _ramp(by_account: np.ndarray, ends: tuple[float, float]) -> float:
    return round(float(np.interp(np.median(by_account), ends, (0, 1))), 2) if len(by_account) else 0.0
