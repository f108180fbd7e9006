"""What sold at each time of the year, in earlier years."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from ...data.baskets import count_pairs
from ..baselines.neighbours import strongest

YEAR, SEASONS = 365.2425, 26
EARLIER = 300.0  # days. What is newer than this is the trend's to tell
LEADERS = 128


@register_jitable
def season_of(day: Any) -> Any:
    """The fortnight of the year in which a day since 1970 lies."""
    return np.floor(day * (SEASONS / YEAR)) % SEASONS


def season_leaders(items: np.ndarray, days: np.ndarray, item_count: int) -> sparse.csr_array:
    """[season, item]: how far the item's share of the weeks around that fortnight passed its usual one."""
    old = days <= days.max() - EARLIER
    counts = count_pairs(season_of(days[old]).astype(np.int32), items[old], (SEASONS, item_count))
    ring = np.eye(SEASONS)
    counts = sparse.csr_array(ring + (np.roll(ring, 1, 0) + np.roll(ring, -1, 0)) / 2) @ counts
    totals, usual = counts.sum(1).repeat(np.diff(counts.indptr)), np.bincount(items) / len(items)
    # A count must stand out by more than its own noise.
    counts.data = np.maximum((counts.data - np.sqrt(counts.data)) / totals - usual[counts.indices], 0)
    return strongest(counts, LEADERS)
