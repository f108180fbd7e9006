"""Sparse item-to-item tables: building them a block at a time, pruning them and storing them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from ...data.baskets import Sparse, gather
from ..persons.groups import owners
from ..scorer import Arrays

BLOCK = 1 << 22  # entries worked on at once


def blocks(loads: np.ndarray) -> Iterator[slice]:
    """Consecutive rows whose `loads` add up to about `BLOCK`. With no rows there is one empty block."""
    if loads.sum() < BLOCK:
        return iter([slice(0, len(loads))])
    cuts = np.flatnonzero(np.diff(np.cumsum(loads) // BLOCK)) + 1
    return (slice(first, last) for first, last in pairwise([0, *cuts, len(loads)]))


def overlaps(sets: Sparse, matrix: Sparse) -> Iterator[tuple[slice, Sparse]]:
    """`sets @ matrix` in blocks of rows, so that the whole product is never in memory."""
    for rows in blocks(np.minimum(sets @ np.diff(matrix.indptr), matrix.shape[1])):
        yield rows, sets[rows] @ matrix


def entry_rows(table: Sparse) -> np.ndarray:
    """The row of each stored entry."""
    return owners(table.indptr)


def terms(sets: Sparse, table: Sparse) -> tuple[np.ndarray, np.ndarray]:
    """What `sets @ table` would add up: each term's flat place in the product, and its value."""
    starts, entries = gather(table.indptr, sets.indices)
    rows = entry_rows(sets).repeat(starts[1:] - starts[:-1])
    return rows * table.shape[1] + table.indices[entries], table.data[entries]


def strongest(table: Sparse, keep: int) -> Sparse:
    """The `keep` largest entries in each row of a table that has no negative ones. `table` is overwritten."""
    table.eliminate_zeros()
    rows = entry_rows(table)
    falling = ~table.data.astype(np.float32).view(np.uint32)  # positive floats sort as their bits do
    order = np.argsort(rows << 32 | falling, kind="stable")
    table.data[order[np.arange(table.nnz) - table.indptr[rows] >= keep]] = 0
    table.eliminate_zeros()
    return table


def pack(name: str, table: Sparse) -> Arrays:
    """A sparse table as arrays that a fit can save."""
    values = table.data.astype(np.float32, copy=False)
    return {f"{name}_starts": table.indptr, f"{name}_columns": table.indices, f"{name}_values": values}


def unpack(name: str, arrays: Arrays, width: int) -> Sparse:
    """The table that `pack` stored."""
    parts = tuple(arrays[f"{name}_{part}"] for part in ("values", "columns", "starts"))
    return sparse.csr_array(parts, shape=(len(parts[2]) - 1, width))
