"""Which items are variants of one product, judged by their ids and by the baskets that hold both.

Most pairs of items are too rare to count. Pairs whose ids are related in the same way share their counts.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from ...data.baskets import Baskets
from ..baselines.neighbours import strongest

REACH = 12  # ids on each side, among those of the items sold, sorted as text
KEPT = 12  # links for each item
LONGEST_ENDING = 7  # ids that differ in more characters than this are as unrelated as any
IMAGINED = 15  # baskets that the prior is worth


def variants(ids: np.ndarray, baskets: Baskets, category: np.ndarray) -> sparse.csr_array:
    """[a, b]: P(b | a) for items with nearby ids, shrunk to what is usual for such a pair.

    Items with n_a and n_b baskets are expected to share θ · n_a n_b / (n_a + n_b). There is one θ for each
    kind of pair: how far apart the ids sort, how long their differing ending is, and whether one category
    holds both.
    """
    sold = np.flatnonzero(baskets.popularity).astype(np.int32)
    order = sold[np.argsort(ids[sold])]
    counts, holders = baskets.popularity[order], baskets.matrix.T.tocsr()[order]
    lengths = np.array([len(each) for each in ids[order]], int)
    shared = np.array([_shared_length(*pair) for pair in pairwise(ids[order])], int)
    table = sparse.csr_array((len(ids), len(ids)), dtype=np.float32)
    for distance in range(1, min(REACH + 1, len(order))):
        low, high = slice(-distance), slice(distance, None)
        ending = np.minimum(np.minimum(lengths[low], lengths[high]) - shared, LONGEST_ENDING)
        kind = 2 * ending + (category[order[low]] == category[order[high]])
        both = holders[low].multiply(holders[high]).sum(1)
        exposure = counts[low] * counts[high] / (counts[low] + counts[high])
        expected = exposure * ((np.bincount(kind, both) + 0.01) / (np.bincount(kind, exposure) + 10))[kind]
        for source, target in ((low, high), (high, low)):
            chances = (both + IMAGINED * expected / counts[source]) / (counts[source] + IMAGINED)
            table += sparse.csr_array((chances, (order[source], order[target])), table.shape, np.float32)
        shared = np.minimum(shared[:-1], shared[1:])  # sorted ids share what all between them share
    return strongest(table, KEPT)


def _shared_length(first: str, second: str) -> int:
    """How many characters two ids have in common at their start."""
    for place, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return place
    return min(len(first), len(second))
