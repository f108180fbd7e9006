"""A log seen as baskets: sets of items bought together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .events import EventLog
from .queries import Queries
from .times import DAY
from .vocabulary import UNKNOWN

Sparse = Any  # a `csr_array`. SciPy has no annotations, and the ones that checkers infer are wrong


@dataclass(frozen=True, eq=False)
class Baskets:
    """Baskets, oldest first. Basket `b` has the distinct items `items[starts[b]:starts[b + 1]]`, sorted."""

    account: np.ndarray  # [basket] int32, `UNKNOWN` if anonymous
    time: np.ndarray | None  # [basket] of its first event
    first: np.ndarray  # [basket] its first event's place in the log
    starts: np.ndarray  # [basket + 1] int64
    items: np.ndarray  # int32
    account_count: int
    item_count: int

    def __len__(self) -> int:
        return len(self.account)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many items each basket has."""
        return np.diff(self.starts)

    @cached_property
    def basket(self) -> np.ndarray:
        """The basket of each entry of `items`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many baskets hold each item."""
        return np.bincount(self.items, minlength=self.item_count)

    @cached_property
    def matrix(self) -> Sparse:
        """[basket, item], 1 where the basket holds the item."""
        return count_pairs(self.basket, self.items, (len(self), self.item_count))

    @cached_property
    def own_counts(self) -> Sparse:
        """[account, item]: how many of the account's baskets hold the item."""
        return count_pairs(self.account[self.basket], self.items, (self.account_count, self.item_count))

    def take(self, which: np.ndarray | slice) -> Self:
        """The baskets at a mask, at indices or in a slice. Codes stay as they are."""
        starts, entries = gather(self.starts, np.arange(len(self))[which])
        time = None if self.time is None else self.time[which]
        taken = {"account": self.account[which], "time": time, "first": self.first[which]}
        return replace(self, **taken, starts=starts, items=self.items[entries])


def basket_codes(log: EventLog) -> np.ndarray:
    """Each event's basket, counted from 0: its visit, or else its account and date.

    Without times an account is one basket. An anonymous event outside any visit is a basket of its own.
    """
    day = np.zeros(len(log), np.int64)
    if log.time is not None and len(log):
        day = (log.time // DAY - log.time.min() // DAY).astype(np.int64)
    key = log.account.astype(np.int64) * (day.max(initial=0) + 1) + day
    key = np.where(log.account == UNKNOWN, -1 - np.arange(len(log)), key)
    if log.visit is not None:
        key = np.where(log.visit == UNKNOWN, key, key.max(initial=0) + 1 + log.visit)
    return np.unique(key, return_inverse=True)[1]


def baskets_of(log: EventLog) -> Baskets:
    """Group a log's events into baskets. Without times they keep the order of their visits' codes."""
    codes = basket_codes(log)
    first = np.unique(codes, return_index=True)[1]
    order = np.arange(len(first)) if log.time is None else np.argsort(log.time[first], kind="stable")
    held = count_pairs(np.argsort(order)[codes], log.item, (len(first), len(log.items)))
    return Baskets(
        account=log.account[first[order]],
        time=None if log.time is None else log.time[first[order]],
        first=first[order],
        starts=held.indptr.astype(np.int64),
        items=held.indices.astype(np.int32),
        account_count=len(log.accounts),
        item_count=len(log.items),
    )


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Sparse:
    """How often each (row, column) occurs, in float32 with sorted indices. `UNKNOWN` rows are left out."""
    known = rows != UNKNOWN
    places = (rows[known].astype(np.int32), columns[known].astype(np.int32))
    return sparse.csr_array((np.ones(len(places[0]), np.float32), places), shape=shape)


def gather(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New starts for `rows` of a ragged array, and where their entries lie. `UNKNOWN` rows are empty."""
    if len(rows) == 1:  # a single query spends most of its time on the overhead of NumPy's calls
        row = int(rows[0])
        first, last = (0, 0) if row == UNKNOWN else starts[row : row + 2].tolist()
        return np.array([0, last - first]), np.arange(first, last)
    # `UNKNOWN` is -1, so it both starts and ends at the last place.
    firsts, taken = starts.take(rows), np.zeros(len(rows) + 1, np.int64)
    sizes = np.subtract((starts[1:] if len(starts) > 1 else starts).take(rows), firsts, dtype=np.int64)
    np.add.accumulate(sizes, out=taken[1:])
    entries = (firsts - taken[:-1]).repeat(sizes)
    entries += np.arange(len(entries))
    return taken, entries


def rows_of(matrix: Sparse, rows: np.ndarray) -> Sparse:
    """The given rows of a matrix, with an empty one for `UNKNOWN`."""
    starts, entries = gather(matrix.indptr, rows)
    parts = (matrix.data[entries], matrix.indices[entries], starts.astype(matrix.indices.dtype))
    return sparse.csr_array(parts, shape=(len(rows), matrix.shape[1]))


def query_matrix(queries: Queries, item_count: int) -> Sparse:
    """[query, item], 1 where the query's visit holds the item, however often and in whatever order."""
    return ones_at(*united((queries.starts, queries.items)), item_count)


def united(*ragged: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Starts and items of each row's distinct items, sorted, over some ragged arrays with the same rows."""
    bounds = np.arange(len(ragged[0][0])) << 32
    keys = np.concatenate([bounds[:-1].repeat(starts[1:] - starts[:-1]) | items for starts, items in ragged])
    if len(keys) > 1:
        keys.sort()
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    return keys.searchsorted(bounds), keys.astype(np.int32)


def ones_at(starts: np.ndarray, columns: np.ndarray, width: int) -> Sparse:
    """A ragged array of distinct `columns` as a matrix of ones."""
    parts = (np.ones(len(columns), np.float32), columns, starts.astype(columns.dtype))
    return sparse.csr_array(parts, shape=(len(starts) - 1, width))


def padded(starts: np.ndarray, items: np.ndarray, width: int) -> np.ndarray:
    """A ragged array as [row, width], filled with `UNKNOWN`. A longer row keeps its last `width` items."""
    if not len(items):
        return np.full((len(starts) - 1, width), UNKNOWN, np.int32)
    if len(starts) == 2:  # as in `gather`
        table, row = np.empty((1, width), np.int32), items[starts[0] : starts[1]][-width:]
        table[0, : len(row)], table[0, len(row) :] = row, UNKNOWN
        return table
    places = np.maximum(starts[:-1], starts[1:] - width)[:, None] + np.arange(width)
    table = items.take(places, mode="clip").astype(np.int32, copy=False)
    table[places >= starts[1:, None]] = UNKNOWN
    return table
