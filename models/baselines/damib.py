"""DAMIB, the item-based recommender for shared accounts of Verstrepen and Goethals (RecSys 2015)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from ...data.baskets import Sparse
from ...data.events import EventLog
from ...data.queries import Queries
from ..compiling import kernel
from ..scorer import Arrays
from ..settings import CheckedSettings, NonNegative
from .base import Baseline, counts_of, popularity_of
from .neighbours import entry_rows, overlaps, pack, strongest, unpack

BITS = 24  # a similarity as a fixed-point number, whose running sums are exact
LARGEST = (1 << BITS) - 1


@dataclass(frozen=True)
class Settings(CheckedSettings):
    neighbours: int = 200  # kept for each item of the history
    power: NonNegative = 0.75  # p; 0 is plain item-based filtering, and 1 takes the nearest item alone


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

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Links sorted by target and falling similarity: each link's place, and their targets and values."""
        table = self._similarity
        values = (np.minimum(table.data, 1) * LARGEST).astype(np.int32)
        order = np.argsort(table.indices.astype(np.int64) << BITS | LARGEST - values)
        place = np.empty(len(order), np.uint32)
        place[order] = np.arange(len(order))
        return table.indptr.astype(np.int64), place, table.indices[order].astype(np.uint32), values[order]

    @cached_property
    def _discounts(self) -> np.ndarray:
        return np.arange(1.0, len(self.log.items) + 1) ** -self.settings["power"] / LARGEST

    def scores(self, queries: Queries) -> np.ndarray:
        history = self.history(queries)
        scores = np.zeros(history.shape, np.float32)
        held = (history.indptr.astype(np.int64), history.indices.astype(np.int64))
        _best_subsets(*held, *self._ranked, self._discounts, scores)
        return self.then_popular(scores)

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        return self.goes_with(self.history(queries), self._similarity, items)


@kernel()
def _best_subsets(
    history_starts: np.ndarray,
    history: np.ndarray,
    starts: np.ndarray,
    place: np.ndarray,
    targets: np.ndarray,
    values: np.ndarray,
    discounts: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `scores`. The best subset is a prefix of the sorted similarities.

    A query sets a bit at the `place` of each link from its history, and so reads them back in that order.
    """
    marks, one = np.zeros(len(place) // 64 + 1, np.uint64), np.uint64(1)
    for query in range(len(scores)):
        for item in history[history_starts[query] : history_starts[query + 1]]:
            for link in place[starts[item] : starts[item + 1]]:
                marks[link >> np.uint32(6)] |= one << np.uint64(link & np.uint32(63))
        row, target, size, total, best = scores[query], np.uint32(0), np.uint64(0), 0, 0.0
        for word in range(len(marks)):
            bits, marks[word] = marks[word], 0
            while bits:
                link = np.uint64(64 * word) + np.uint64(trailing_zeros(bits))  # pyright: ignore[reportCallIssue]
                bits &= bits - one
                if targets[link] != target:
                    row[target] = best
                    target, size, total, best = targets[link], np.uint64(0), 0, 0.0
                total += values[link]
                best = max(best, total * discounts[size])
                size += one
        row[target] = best
