"""A table whose columns are loaded on request."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from ..vocabulary import id_text
from .names import Roles

HEAD = 200  # rows searched for the header
BATCH = 100_000
Rows = Iterator[tuple[int, list[str]]]  # each row's line number and cells
Batches = Iterator[list[pa.ChunkedArray]]  # some columns, a stretch of rows at a time


@dataclass(frozen=True)
class Layout:
    """What a kind of table looks like: events, queries, titles or a list of ids."""

    roles: Roles
    # Names for the columns of first rows that have no header, or None if they have one.
    headerless: Callable[[list[list[str]], int], list[str] | None] = lambda rows, known: None
    is_list: bool = False  # it may be empty, and without a header each whole line is one cell
    streamed: bool = False  # it is read in batches, so packed text is unpacked on the way
    # Where there are several files:
    members: Sequence[Sequence[str]] = ()  # patterns for the names of those that known exports keep it in
    lookups: Mapping[str, str] = field(default_factory=dict)  # a file that is joined to the rest on a column
    kind: Callable[[list[str]], Hashable] = lambda header: True  # equal for parts of one, None for a stray


@dataclass(eq=False)
class Table:
    name: str
    header: list[str]
    load: Callable[[list[int]], list[pa.ChunkedArray]]  # the columns at these positions
    typed: bool = False  # cells hold exact values, not text that a person or a spreadsheet wrote
    unit: str = "line"
    first_line: int = 1
    stream: Callable[[list[int]], Batches] | None = None  # `load` in bounded memory, if the format allows
    # The rows that are not on the line after the last row's first, and their lines
    jumps: tuple[array, array] = field(default_factory=lambda: (array("q"), array("q")))
    notes: list[str] = field(default_factory=list)
    rounded: set[str] = field(default_factory=set)  # columns whose long numbers have lost digits
    # For a table that was made of others:
    locate: Callable[[int], str] | None = None
    starts: list[int] = field(default_factory=list)  # each file's first row, once a column is loaded
    origins: list[str] = field(default_factory=list)  # its files. A writer's parts of one table count as one
    origin: Callable[[np.ndarray], np.ndarray] = np.zeros_like  # of some rows, once they are loaded
    lacking: dict[str, str] = field(default_factory=dict)  # for a column, a file that does not have it
    # For a piece of a log: the columns that have values somewhere in the log, and so do not count as blank
    filled: frozenset[str] = frozenset()

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        if self.locate:
            return self.locate(row)
        (rows, lines), last = self.jumps, bisect_right(self.jumps[0], row) - 1
        line = self.first_line + row if last < 0 else lines[last] + row - rows[last]
        return f"{self.name}, {self.unit} {line}"

    def batches(self, positions: list[int]) -> Batches:
        """The columns at these positions, from the first row to the last."""
        if self.stream:
            yield from self.stream(positions)
            return
        columns = self.load(positions)
        for first in range(0, len(columns[0]), BATCH):
            yield [column.slice(first, BATCH) for column in columns]


def batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    rows = iter(rows)
    while batch := list(islice(rows, BATCH)):
        yield batch


def one_batch(several: Iterable[list[pa.ChunkedArray]], width: int) -> list[pa.ChunkedArray]:
    """Batches of `width` columns, one after another."""
    held = list(several)
    return [one_column([chunk for batch in held for chunk in batch[at].chunks]) for at in range(width)]


def one_column(chunks: list[pa.Array]) -> pa.ChunkedArray:
    """Chunks in one type that holds all of their values, which is text if no other does."""
    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    if len(kinds) > 1:
        kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
    try:
        schemas = [pa.schema({"": kind}) for kind in kinds or [pa.string()]]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())


def arrow_column(values: Any) -> pa.ChunkedArray:
    """A pandas column or a list as Arrow. Values of mixed kinds become text."""
    try:
        column = pa.array(values, from_pandas=True)
        # Arrow would put Python's datetimes into one zone, and round large integers that sit among floats.
        inexact = str(getattr(values, "dtype", "object")) == "object" and column.type.id in _INEXACT
        if inexact or isinstance(column.type, pa.BaseExtensionType):
            column = pa.array(_texts(values), pa.string())
    except (pa.ArrowException, OverflowError, TypeError):
        column = pa.array(_texts(values), pa.string())
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


_INEXACT = {pa.float64().id, pa.timestamp("us").id, pa.date32().id}


def _texts(values: Sequence[Any]) -> list[str | None]:
    import pandas as pd

    def text(value: Any) -> str | None:
        if isinstance(value, list | tuple | set | np.ndarray):
            return "|".join(filter(None, map(text, value)))
        return None if pd.isna(value) else id_text(value)

    return [text(value) for value in values]
