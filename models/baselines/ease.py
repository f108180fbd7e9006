"""EASE (Steck 2019): a ridge regression of each item on all the others, in closed form."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ...data.baskets import Sparse, baskets_of
from ...data.errors import InputError
from ...data.events import EventLog
from ...data.machine import free_memory
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ..scorer import Arrays
from ..settings import CheckedSettings, NonNegative, Range
from .base import Baseline, counts_of, popularity_of
from .neighbours import blocks, overlaps, pack, unpack

MEMORY_GB = 4.0


@dataclass(frozen=True)
class Settings(CheckedSettings):
    penalty: Annotated[float, Range(1e-3)] = 50.0  # λ
    rows: Literal["baskets", "accounts"] = "baskets"  # what counts as one example
    max_items: int | None = None  # solve for only this many of the commonest items
    neighbours: int = 1200  # weights saved for each item, the largest in size
    memory_gb: NonNegative = MEMORY_GB  # refuse a solve that needs more


def require_memory(need: float, items: int, memory_gb: float) -> None:
    """Refuse a solve of `need` bytes that would pass the limit, or the memory that is free."""
    free = free_memory() / 1e9
    if need / 1e9 > min(memory_gb, free):
        raise InputError(
            f"EASE needs {need / 1e9:.3g} GB for {items:,} items; `memory_gb` allows {memory_gb:g} and "
            f"{free:.1f} is free. Set `max_items` to solve for the commonest items only, raise `memory_gb`, "
            "or use the `basket` model."
        )


def solve(matrix: Sparse, penalty: float, memory_gb: float = MEMORY_GB) -> np.ndarray:
    """Weights [from item, to item] for a 0/1 `matrix` [example, item], in 4·items² bytes.

    With P = (XᵀX + λI)⁻¹, the weight from i to j is −P_ij / P_jj, and 0 from an item to itself.
    """
    items = matrix.shape[1]
    require_memory(4.0 * items**2, items, memory_gb)
    table = np.empty((items, items), np.float32)
    for rows, shared in overlaps(matrix.T.tocsr(), matrix):
        table[rows] = shared.toarray()
    table.flat[:: items + 1] += penalty
    # The transpose is in Fortran's order, so LAPACK works in place and fills our lower triangle.
    factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), (table,))
    _, failed = factorise(table.T, overwrite_a=True, clean=False)
    if failed:
        raise InputError(f"EASE's matrix is too near singular at `penalty` {penalty:g}. Raise it.")
    invert(table.T, overwrite_c=True)
    for rows in blocks(np.full(items, items)):
        corner = np.tril(table[rows, rows])
        table[rows, rows] = corner + np.tril(corner, -1).T
        table[rows, rows.stop :] = table[rows.stop :, rows].T
    table /= -table.diagonal().copy()
    table.flat[:: items + 1] = 0
    return table


def largest_weights(table: np.ndarray, keep: int, codes: np.ndarray, item_count: int) -> Sparse:
    """The `keep` largest weights in size of each row, as an [item, item] table. `codes` are rising."""
    keep = min(keep, len(table))
    columns, values = (np.empty((len(table), keep), kind) for kind in (np.int32, np.float32))
    for rows in blocks(np.full(len(table), len(table))):
        best = np.sort(np.argpartition(np.abs(table[rows]), -keep, axis=1)[:, -keep:], axis=1)
        columns[rows], values[rows] = codes[best], np.take_along_axis(table[rows], best, 1)
    starts = np.searchsorted(codes, np.arange(item_count + 1)) * keep
    parts = (values.ravel(), columns.ravel(), starts.astype(sparse.get_index_dtype(maxval=values.size)))
    return sparse.csr_array(parts, shape=(item_count, item_count))


def learn(log: EventLog, settings: Settings) -> Arrays:
    """Solve for the weights, after saying what memory that takes."""
    baskets = baskets_of(log)
    matrix: Sparse = baskets.matrix
    if settings.rows == "accounts":
        matrix = sparse.vstack([counts_of(log).sign(), matrix[baskets.account == UNKNOWN]], format="csr")
    codes = np.sort(np.argsort(-matrix.sum(0), kind="stable")[: settings.max_items])
    need = len(codes) * (4.0 * len(codes) + 8.0 * min(settings.neighbours, len(codes)))
    require_memory(need, len(codes), settings.memory_gb)
    logging.getLogger("housemates").info(f"EASE needs {need / 1e6:,.0f} MB for {len(codes):,} items.")
    table = solve(matrix[:, codes], settings.penalty, settings.memory_gb)
    weights = largest_weights(table, settings.neighbours, codes, len(log.items))
    return popularity_of(log) | pack("weights", weights)


class Scorer(Baseline):
    """Sums the weights from the basket. An empty basket, or a fit on accounts, takes the whole history."""

    @cached_property
    def _weights(self) -> Sparse:
        return unpack("weights", self.arrays, len(self.log.items))

    def _sources(self, queries: Queries) -> Sparse:
        if self.settings["rows"] == "accounts":
            return self.history(queries)
        without_basket = queries.starts[1:] == queries.starts[:-1]
        return self.history(queries, np.where(without_basket, queries.account, UNKNOWN))

    @cached_property
    def _dense(self) -> np.ndarray | None:
        """The weights as a full table, if that is not much larger. Its rows add up ten times as fast."""
        return self._weights.toarray() if len(self.log.items) ** 2 <= 4 * self._weights.nnz else None

    def scores(self, queries: Queries) -> np.ndarray:
        sources = self._sources(queries)
        sums = (sources @ self._weights).toarray() if self._dense is None else sources @ self._dense
        return self.then_popular(sums)

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        return self.goes_with(self._sources(queries), self._weights, items)
