"""DAMIB, the item-based recommender for shared accounts of Verstrepen and Goethals (RecSys 2015)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.baskets import Sparse
from ...data.events import EventLog
from ...data.queries import Queries
from ..limits import require_at_least
from ..scorer import Arrays
from .base import Baseline, counts_of, popularity_of
from .neighbours import blocks, entry_rows, overlaps, pack, strongest, terms, unpack

BITS = 24  # a similarity as a fixed-point number, whose running sums are exact in any batch
LARGEST = (1 << BITS) - 1


@dataclass(frozen=True)
class Settings:
    neighbours: int = 200  # kept for each item of the history
    power: float = 0.75  # p; 0 is plain item-based filtering, and 1 takes the nearest item alone

    def __post_init__(self) -> None:
        require_at_least(self, neighbours=1, power=0.0)


def learn(log: EventLog, settings: Settings) -> Arrays:
    """Find each item's nearest neighbours, by the cosine of the sets of accounts that have had them."""
    has = counts_of(log).sign()
    holders = has.T.tocsr()
    lengths = np.sqrt(np.diff(holders.indptr))
    tables = []
    for rows, shared in overlaps(holders, has):
        source = entry_rows(shared) + rows.start
        shared.data *= (source != shared.indices) / (lengths[source] * lengths[shared.indices])
        tables.append(strongest(shared, settings.neighbours))
    return popularity_of(log) | pack("similarity", sparse.vstack(tables, format="csr"))


class Scorer(Baseline):
    """An item scores the best, over subsets S of the history, of |S|^−p times its summed similarity to S."""

    @cached_property
    def _similarity(self) -> Sparse:
        return unpack("similarity", self.arrays, len(self.log.items))

    def scores(self, queries: Queries) -> np.ndarray:
        history = self.history(queries)
        scores = np.zeros(history.shape, np.float32)
        for rows in blocks(history @ np.diff(self._similarity.indptr)):
            cells, best = self._best_subsets(history[rows])
            scores[rows].flat[cells] = best
        return self.then_popular(scores)

    def _best_subsets(self, history: Sparse) -> tuple[np.ndarray, np.ndarray]:
        """Flat [query, item] places and scores. The best subset is a prefix of the sorted similarities."""
        cells, similarities = terms(history, self._similarity)
        keys = np.sort(cells << BITS | LARGEST - (np.minimum(similarities, 1) * LARGEST).astype(np.int64))
        cells, values = keys >> BITS, LARGEST - (keys & LARGEST)
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        first = np.repeat(firsts, np.diff(firsts, append=len(cells)))
        running = np.cumsum(values)
        discounts = np.arange(1.0, len(self.log.items) + 1) ** -self.settings["power"] / LARGEST
        prefixes = (running - (running - values)[first]) * discounts[np.arange(len(cells)) - first]
        return cells[firsts], np.maximum.reduceat(prefixes, firsts)

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        return self.goes_with(self.history(queries), self._similarity, items)
