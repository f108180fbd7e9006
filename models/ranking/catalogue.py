"""What a log says of each item, whoever asks: how popular it is and was, and its place in its category."""

import numpy as np
from scipy import sparse

from ...data.baskets import count_pairs
from ..baselines.neighbours import strongest
from .topics import Topics

HALF_LIVES = (24.0, 6.0, 1.5)  # days
FACTS = (
    "popularity, last weeks",
    "popularity, last days",
    "popularity, last day",
    "popularity",
    "repeat rate",
    "days on offer",
    "days unsold",
    "category popularity",
)
LEADERS = 64  # items that a period, a topic or a category puts forward


def categories_of(item_category: np.ndarray | None, item_count: int) -> tuple[np.ndarray, int]:
    """Each item's category, and how many there are. The last one holds the items that have none."""
    if item_category is None:
        return np.zeros(item_count, np.int32), 1
    count = int(item_category.max(initial=-1)) + 2
    return (item_category % count).astype(np.int32), count


def item_facts(
    items: np.ndarray, days: np.ndarray, owners: sparse.csr_array, category: np.ndarray, periods: int
) -> tuple[np.ndarray, np.ndarray]:
    """`FACTS` as [period, item, fact], and the day on which each period ends.

    `owners` [owner, item] counts the events of known accounts. A period's popularity weighs events by their
    distance from one moment in it; the last period's moment is the end of the log.
    """
    size = len(category)
    moments = np.quantile(days, np.linspace(1, 0, periods)[::-1], method="higher")
    first, last = np.full(size, moments[-1]), np.full(size, days.min())
    np.minimum.at(first, items, days)
    np.maximum.at(last, items, days)
    overall = (np.bincount(items, minlength=size) + 0.1) / (len(items) + 0.1 * size)
    repeats, bought = (owners - owners.sign()).sum(0), owners.sum(0)

    quarters, codes = np.unique(np.floor(days * 4), return_inverse=True)
    distance = np.abs(quarters[:, None] - np.floor(moments * 4)) / 4
    by_quarter = count_pairs(items, codes, (size, len(quarters)))
    facts = np.empty((periods, size, len(FACTS)), np.float32)
    for column, half_life in enumerate(HALF_LIVES):
        recent = (by_quarter @ 0.5 ** (distance / half_life)).T + 100 * overall
        facts[:, :, column] = recent / recent.sum(1, keepdims=True)
    facts[:, :, 3] = overall
    facts[:, :, 4] = (repeats + 3 * repeats.sum() / max(bought.sum(), 1)) / (bought + 3)
    facts[:, :, 5], facts[:, :, 6] = (
        np.maximum(moments[:, None] - first, 0),
        np.maximum(moments[:, None] - last, 0),
    )
    for period in facts:
        period[:, 7] = np.bincount(category, period[:, 0])[category]
    return facts, np.append((moments[:-1] + moments[1:]) / 2, moments[-1])


def leaders(
    facts: np.ndarray, topics: Topics, category: np.ndarray, count: int
) -> dict[str, sparse.csr_array]:
    """The leading items of each period, topic and category, with their shares of it."""
    size, popularity = len(category), facts[-1, :, :2].mean(1)
    shares = popularity / np.bincount(category, popularity)[category] * (category < count - 1)
    tables = {
        "period_leaders": _high(facts[:, :, :3].mean(2)),
        "topic_leaders": _high(topics.items.T),
        "category_leaders": sparse.csr_array((shares, (category, np.arange(size))), shape=(count, size)),
    }
    return {name: strongest(table, LEADERS) for name, table in tables.items()}


def _high(table: np.ndarray) -> sparse.csr_array:
    """The entries that could lead their row, which spares sorting the whole catalogue."""
    place = max(table.shape[1] - LEADERS, 0)
    return sparse.csr_array(table * (table >= np.partition(table, place)[:, place, None]))
