"""What a log says of each item, whoever asks: how popular it is and was, and its place in its category."""

import numpy as np
from scipy import sparse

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
LEADERS = 64  # items that the catalogue, a topic or a category puts forward


def categories_of(item_category: np.ndarray | None, item_count: int) -> tuple[np.ndarray, int]:
    """Each item's category, and how many there are. The last one holds the items that have none."""
    if item_category is None:
        return np.zeros(item_count, np.int32), 1
    count = int(item_category.max(initial=-1)) + 2
    return (item_category % count).astype(np.int32), count


def item_facts(
    items: np.ndarray, ages: np.ndarray, owners: sparse.csr_array, category: np.ndarray
) -> np.ndarray:
    """`FACTS` as [item, fact], from events that are `ages` days old. `owners` [owner, item] counts events."""
    size = len(category)
    overall = (np.bincount(items, minlength=size) + 0.1) / (len(items) + 0.1 * size)
    # A hundred imagined events keep a quiet day from saying much.
    recent = [np.bincount(items, 0.5 ** (ages / each), size) + 100 * overall for each in HALF_LIVES]
    recent = [each / each.sum() for each in recent]
    bought = owners.sum(0)
    repeats = bought - np.bincount(owners.indices, minlength=size)
    repeat_rate = (repeats + 3 * repeats.sum() / max(bought.sum(), 1)) / (bought + 3)
    oldest, newest = np.zeros(size), np.full(size, ages.max())
    np.maximum.at(oldest, items, ages)
    np.minimum.at(newest, items, ages)
    of_category = np.bincount(category, recent[0])[category]
    return np.stack([*recent, overall, repeat_rate, oldest, newest, of_category], axis=1, dtype=np.float32)


def leaders(
    facts: np.ndarray, topics: Topics, category: np.ndarray, count: int
) -> dict[str, sparse.csr_array]:
    """The leading items of the catalogue, of each topic and of each category, with their shares of it."""
    size, popularity = len(category), facts[:, :2].mean(1)
    shares = popularity / np.bincount(category, popularity)[category] * (category < count - 1)
    tables = {
        "leaders": _high(facts[None, :, :3].mean(2)),
        "topic_leaders": _high(topics.items.T),
        "category_leaders": sparse.csr_array((shares, (category, np.arange(size))), shape=(count, size)),
    }
    return {name: strongest(table, LEADERS) for name, table in tables.items()}


def newcomers(items: np.ndarray, category: np.ndarray, count: int) -> sparse.csr_array:
    """[category, item]: the items with no events. Each has an even share of its whole category."""
    unsold = np.flatnonzero((np.bincount(items, minlength=len(category)) == 0) & (category < count - 1))
    shares = 1 / np.bincount(category)[category[unsold]]
    table = sparse.csr_array((shares, (category[unsold], unsold)), shape=(count, len(category)))
    return strongest(table, 4 * LEADERS)


def _high(table: np.ndarray) -> sparse.csr_array:
    """The entries that could lead their row, which spares sorting the whole catalogue."""
    place = max(table.shape[1] - LEADERS, 0)
    least = np.array([np.partition(row, place)[place] for row in table])
    rows, columns = np.nonzero(table >= least[:, None])
    return sparse.csr_array((table[rows, columns], (rows, columns)), shape=table.shape)
