"""What kind of log this is: how its accounts come back to items. That decides what is fresh evidence."""

from typing import Literal

import numpy as np

from .clock import day_of
from .groups import numbered, places
from .sittings import Viewings

# runs      Returns come in bursts, like the evenings spent on a series.
# habits    Returns are spread over the whole log, like visits to a favourite café.
# visits    Nothing returns, and an account's events fall on a few days, like ratings.
# one-offs  Nothing returns, though accounts stay active, as when each episode is an item.
Kind = Literal["runs", "habits", "visits", "one-offs"]

RETURNING = 0.2  # the share of viewings that return to an item, from which items return
REPLAYS = 0.25  # the share of events that go on with a viewing, as only a series' episodes do
SPREAD = 0.5  # the part of an account's history that an item's viewings span, over that by chance
BUSIEST_DAY = 0.2  # the share of an account's viewings on its busiest day


def kind_of(viewings: Viewings) -> Kind:
    """Every measure is a median over accounts, so that no odd account moves it."""
    account = np.unique(viewings.account, return_inverse=True)[1]
    sizes, place = np.bincount(account), places(account)
    pair, owner = numbered(account, viewings.item)
    if np.median(1 - np.bincount(owner) / sizes) < RETURNING:
        day, day_owner = numbered(account, day_of(viewings.start - viewings.start.min()))
        busiest = np.zeros(len(sizes), int)
        np.maximum.at(busiest, day_owner, np.bincount(day))
        # A day with a basket's worth of items is no sign of anything, however short the account.
        return "visits" if np.median((busiest - 10) / sizes) >= BUSIEST_DAY else "one-offs"
    if np.median(1 - sizes / np.bincount(account[viewings.of_event])) >= REPLAYS:
        return "runs"
    count, first, last = np.bincount(pair), np.full(len(owner), len(place)), np.zeros(len(owner), int)
    np.minimum.at(first, pair, place)
    np.maximum.at(last, pair, place)
    # k of n places, drawn at random, span (k − 1)(n + 1) / (k + 1) on average.
    chance = np.bincount(owner, (count - 1) / (count + 1)) * (sizes + 1)
    spans = np.bincount(owner, last - first)[chance > 0] / chance[chance > 0]
    return "runs" if np.median(spans) < SPREAD else "habits"
