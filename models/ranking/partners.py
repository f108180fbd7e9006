"""Which items of a basket still lack the items that usually come with them.

A teacup whose saucer is in the basket already says less about the missing item than one that stands alone.
"""

import numpy as np
from numba.extending import register_jitable
from scipy import sparse

from ..baselines.neighbours import entry_rows
from .association import pair_counts
from .habits import COUNT

PARTNER_SIGNALS = (
    "partners in the basket, by their share",
    "partners that stand alone",
    "partners had before",
    "closest partner",
    "rank among what the closest lacks",
    "what the closest has",
    "what the closest lacks",
    "popularity of the closest",
    "own count of the closest",
    "second closest partner",
    "all partners",
)
SHARE, ALONE, HAD, CLOSEST, RANK, HAS, LACKS, POPULARITY, OWN_COUNT, SECOND, MASS = range(11)
PARTNERS = 48  # kept for each item


def partners(
    items: np.ndarray, baskets: np.ndarray, item_count: int, lags: np.ndarray, weights: np.ndarray
) -> sparse.csr_array:
    """[item, item]: P(a | b) · P(b | a), with ten imagined baskets each. A row's closest partner is first."""
    damping = (np.bincount(items, weights, item_count) + 10) ** -0.5
    table = pair_counts(items, baskets, weights, lags, damping, PARTNERS, diagonal=False)
    rows = entry_rows(table)
    values = (table.data * damping[rows]).astype(np.float32) ** 2
    order = np.argsort(rows << 32 | ~values.view(np.uint32), kind="stable")  # floats sort as their bits do
    return sparse.csr_array((values[order], table.indices[order], table.indptr), shape=table.shape)


@register_jitable(error_model="numpy")
def read_partners(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    mass: np.ndarray,
    popularity: np.ndarray,
    basket: np.ndarray,
    chosen: np.ndarray,
    slots: np.ndarray,
    touched: np.ndarray,
    own: np.ndarray,
    places: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Fill `signals` [place, `PARTNER_SIGNALS`] for the `chosen` slots. `places` is left all zeros."""
    for place, slot in enumerate(chosen):
        places[slot], signals[place, MASS] = place + 1, mass[touched[slot]]
    for item in basket:
        places[slots[item]] = -1
    for item in basket:
        has, lacks, rank, count = 0.0, 0.0, 0, own[slots[item], COUNT]
        for entry in range(starts[item], starts[item + 1]):
            held = places[slots[columns[entry]]] < 0
            has, lacks = has + held * values[entry], lacks + (1 - held) * values[entry]
        for entry in range(starts[item], starts[item + 1]):
            place, value = places[slots[columns[entry]]] - 1, values[entry]
            rank += place > -2
            if place < 0:
                continue
            signals[place, SHARE] += value / (signals[place, MASS] + 1e-4)
            signals[place, ALONE] += value / (has + 0.02)
            signals[place, HAD] += value * (count > 0)
            signals[place, SECOND] = max(signals[place, SECOND], min(value, signals[place, CLOSEST]))
            if value > signals[place, CLOSEST]:
                signals[place, CLOSEST], signals[place, RANK] = value, 1 / rank
                signals[place, HAS], signals[place, LACKS] = has, lacks
                signals[place, POPULARITY], signals[place, OWN_COUNT] = popularity[item], count
    for item in basket:
        places[slots[item]] = 0
    for slot in chosen:
        places[slot] = 0
