"""How customers come back for each item, and how much of its demand is theirs."""

import numpy as np

from ...data.baskets import Baskets
from ...data.vocabulary import UNKNOWN

CYCLE_FACTS = (
    "chance of coming back",
    "days between purchases",
    "share of a basket, last weeks",
    "share of a basket, last days",
    "first purchases, last days",
    "repeat purchases, last weeks",
)
STRETCHES = 30  # of the log, within which an item's popularity is taken as steady


def cycle_facts(baskets: Baskets, ages: np.ndarray, category: np.ndarray) -> dict[str, np.ndarray]:
    """`CYCLE_FACTS` [item], from baskets that are `ages` days old. A rare item borrows from its category."""
    size, basket = baskets.item_count, baskets.basket
    order = np.argsort(baskets.account[basket].astype(np.int64) * size + baskets.items, kind="stable")
    basket, items = basket[order], baskets.items[order]
    account, age = baskets.account[basket], ages[basket]
    again = (np.diff(items, prepend=-1) == 0) & (np.diff(account, prepend=-2) == 0) & (account != UNKNOWN)

    def ratio(above: np.ndarray, below: np.ndarray, imagined: float) -> np.ndarray:
        above, below = np.bincount(items, above, size), np.bincount(items, below, size)
        overall = above.sum() / (below.sum() + 1)
        usual = (np.bincount(category, above) + 2 * imagined * overall) / (
            np.bincount(category, below) + 2 * imagined
        )
        return (above + imagined * usual[category]) / (below + imagined)

    def share(half_life: float, counted: np.ndarray | bool = True) -> np.ndarray:
        weights = counted * 0.5 ** (age / half_life) / baskets.sizes[basket]
        return np.bincount(items, weights, size) / (weights.sum() + 1e-9)

    weights = 0.5 ** (ages / 45)
    chances = later_total(baskets.account, weights)[basket] * ~again  # the baskets since a first purchase
    facts = (
        ratio(weights[basket] * again, chances, 50),
        ratio(np.abs(np.diff(age, prepend=0)) * again, again, 3),
        share(24),
        share(6),
        share(3, ~again),
        share(20, again),
    )
    return dict(zip(CYCLE_FACTS, facts, strict=True))


def later_total(account: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each basket, the sum of `weights` over its account's later ones. Anonymous baskets have none."""
    order = np.argsort(account, kind="stable")
    running, totals = np.cumsum(weights[order]), np.empty(len(order))
    totals[order] = running[np.searchsorted(account[order], account[order], "right") - 1] - running
    return totals * (account != UNKNOWN)


def rarity_then(items: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """[event]: 1 / its item's share of the events of that time. What all were buying shows little loyalty."""
    if not len(items):
        return np.zeros(0)
    stretch = ((seconds - seconds.min()) * STRETCHES / (np.ptp(seconds) + 1)).astype(np.int64)
    cell = items.astype(np.int64) * STRETCHES + stretch
    return np.bincount(stretch)[stretch] / np.bincount(cell)[cell]
