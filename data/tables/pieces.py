"""A table of any size as pieces that each fit in memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..vocabulary import UNKNOWN
from .cells import cell_texts, is_blank, spread
from .table import Table, one_batch

PIECE_ROWS, PIECE_BYTES = 500_000, 1 << 26


def pieces_of(table: Table, positions: list[int], visit: int | None) -> Iterator[Table]:
    """Tables of the rows in order, at least one, in which only the columns at `positions` have values.

    The neighbouring lines of one order, whose id is at `visit`, stay in one piece.
    """
    held: list[list[pa.ChunkedArray]] = []
    first = rows = size = 0
    for batch in table.batches(positions):
        held.append(batch)
        rows, size = rows + len(batch[0]), size + sum(column.nbytes for column in batch)
        while rows > PIECE_ROWS or (rows > 1 and size > PIECE_BYTES):
            columns, end = one_batch(held, len(positions)), min(PIECE_ROWS, rows - 1)
            if visit is not None:
                end = _last_opening(columns[positions.index(visit)][: end + 1]) or end
            yield _piece(table, positions, [column[:end] for column in columns], first)
            held, first, rows, size = [[column[end:] for column in columns]], first + end, rows - end, 0
    yield _piece(table, positions, one_batch(held, len(positions)), first)


def _last_opening(visits: pa.ChunkedArray) -> int:
    """The row at which the last visit starts, or 0 if none starts in the later half. A blank goes on."""
    half = len(visits) // 2
    codes, texts = cell_texts(visits[half:])
    named = np.flatnonzero(spread(np.array(list(map(bool, texts)), bool), codes, False))
    openings = named[np.diff(codes[named], prepend=UNKNOWN) != 0]
    return half + int(openings[-1]) if len(openings) > 1 else 0


def _piece(table: Table, positions: list[int], columns: list[pa.ChunkedArray], first: int) -> Table:
    loaded, blank = dict(zip(positions, columns, strict=True)), pa.nulls(len(columns[0]), pa.string())
    return replace(
        table,
        load=lambda wanted: [loaded.get(at, pa.chunked_array([blank])) for at in wanted],
        stream=None,
        locate=lambda row: table.place(first + row),
        origin=lambda rows: table.origin(first + rows),
        notes=list(table.notes),
    )


def filled_columns(table: Table, positions: list[int]) -> frozenset[str]:
    """The names of those columns at `positions` that have a value. The first rows mostly tell."""
    blank = set(positions)
    for batch in table.batches(positions) if positions else ():
        blank = {at for at, column in zip(positions, batch, strict=True) if at in blank and is_blank(column)}
        if not blank:
            break
    return frozenset(table.header[at] for at in positions if at not in blank)
