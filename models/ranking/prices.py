"""What a log's `price` column says of each item: its level, and whether it is on promotion."""

import numpy as np

from ...data.baskets import DAY, Baskets
from ...data.events import EventLog

PRICE_FACTS = ("price", "price against the usual, last days", "spread of the price")
HALF_LIFE = 2.0  # days


def price_facts(log: EventLog, baskets: Baskets) -> dict[str, np.ndarray]:
    """`PRICE_FACTS` [item], from the events up to the last of `baskets`. Only a price above 0 counts."""
    ages = np.zeros(len(log))
    if log.time is not None and baskets.time is not None:
        ages = (baskets.time.max() - log.time) / DAY
    priced = (log.numbers["price"] > 0) & np.isfinite(log.numbers["price"]) & (ages >= 0)
    items, prices, size = log.item[priced], np.log(log.numbers["price"][priced]), len(log.items)
    counts, overall = np.bincount(items, minlength=size), prices.sum() / max(len(prices), 1)
    usual = (np.bincount(items, prices, size) + 0.01 * overall) / (counts + 0.01)
    changes, weights = prices - usual[items], 0.5 ** (ages[priced] / HALF_LIFE)
    lately = np.bincount(items, weights * changes, size) / (np.bincount(items, weights, size) + 0.3)
    spread = np.sqrt(np.bincount(items, changes**2, size) / (counts + 2))
    # The network reads logarithms, on which a tenth off would hardly show.
    facts = np.exp(usual - overall), np.exp(8 * lately.clip(-0.5, 0.5)), spread
    return dict(zip(PRICE_FACTS, facts, strict=True))
