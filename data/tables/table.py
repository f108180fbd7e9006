"""A table whose columns are loaded on request, and the making of one from rows of cells."""

import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..vocabulary import id_text
from .names import Roles, listed

HEAD = 200  # rows searched for the header
MOST_TITLES, FEWEST_NAMES = 5, 20  # lines above a file of baskets, and items that show what items look like
BATCH = 100_000
BASKETS = ["visit", "item"]
Rows = Iterator[tuple[int, list[str]]]  # each row's line number and cells


@dataclass(frozen=True)
class Layout:
    """What a kind of table looks like: events, queries, titles or a list of ids."""

    roles: Roles
    # Names for the columns of first rows that have no header, or None if they have one.
    headerless: Callable[[list[list[str]], int], list[str] | None] = lambda rows, known: None
    is_list: bool = False  # it may be empty, and without a header each whole line is one cell


@dataclass(eq=False)
class Table:
    name: str
    header: list[str]
    load: Callable[[list[int]], list[pa.ChunkedArray]]  # the columns at these positions
    typed: bool = False  # cells hold exact values, not text that a person or a spreadsheet wrote
    unit: str = "line"
    first_line: int = 1
    lines: array = field(default_factory=lambda: array("q"))  # for each row, if they are not consecutive
    notes: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.name}, {self.unit} {self.lines[row] if self.lines else self.first_line + row}"


def find_header(head: list[list[str]], roles: Roles) -> tuple[int, int]:
    """The row that names the most roles, and how many. Among equals it is the fullest, then the first."""
    fits = [(roles.count(cells), sum(bool(cell.strip()) for cell in cells)) for cells in head]
    best = max(fits, default=(0, 0))
    return (fits.index(best) if fits else 0), best[0]


def table_of_rows(name: str, rows: Callable[[], Rows], layout: Layout, unit: str = "line") -> Table:
    """Skip title rows, name the columns, and load the rest in batches."""
    head = list(islice(rows(), HEAD))
    cells = [row for _, row in head]
    filled = [row for row in cells if "".join(row).strip()]
    if not filled and not layout.is_list:
        raise InputError(f"{name} is empty: it has no events and no header.")
    at, known = find_header(cells, layout.roles)
    given = layout.headerless(filled, known)
    header, skip = (given, 0) if given else ([cell.strip() for cell in cells[at]], at + 1)

    titles, doubts = _titles(name, unit, rows) if given is BASKETS else (0, [])

    def body() -> Rows:
        return (
            _basket_events(islice(_baskets(rows()), titles, None))
            if given is BASKETS
            else islice(rows(), skip, None)
        )

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        width, chunks = len(header), [[] for _ in positions]
        for batch in batches(body()):
            for line, row in batch:
                if len(row) > width and "".join(row[width:]).strip():
                    raise InputError(
                        f"{name}, {unit} {line} has {len(row)} cells, but there are {width} columns. "
                        "Put quotes around a cell that holds the separator."
                    )
                row += [""] * (width - len(row))
            table.lines.extend(line for line, _ in batch)
            for column, position in zip(chunks, positions, strict=True):
                column.append(pa.array([row[position] for _, row in batch], pa.string()))
        return [pa.chunked_array(column, pa.string()) for column in chunks]

    first_line = head[skip][0] if skip < len(head) else len(head) + 1
    table = Table(name, header, load, unit=unit, first_line=first_line)
    if given:
        reading = "one basket on each line" if given is BASKETS else f"the columns {', '.join(given)}"
        table.notes.append(f"{name} has no header, and was read as {reading}.")
    table.notes += doubts
    return table


def _baskets(rows: Rows) -> Rows:
    """The rows that have items, after an export's opening lines."""
    stripped = ((line, [item for item in map(str.strip, row) if item]) for line, row in rows)
    return dropwhile(lambda row: row[1][0].startswith(("sep=", "# ")), (row for row in stripped if row[1]))


def _titles(name: str, unit: str, rows: Callable[[], Rows]) -> tuple[int, list[str]]:
    """How many lines above the baskets are titles, and what to tell the user.

    A title shares no item with a later line. Nor does a basket of rare items, so a line is skipped only
    if it is also set apart by an empty line, or looks like no item: twice as wordy, or words among numbers.
    """
    head = list(islice(_baskets(rows()), HEAD))
    lone = head[: min(MOST_TITLES, len(head) // 2)]
    for line, items in _baskets(rows()):
        shared = (
            at for at, (above, its) in enumerate(lone) if above < line and not set(its).isdisjoint(items)
        )
        if not (lone := lone[: next(shared, None)]):
            break
    if not lone:
        return 0, []
    gaps = [at for at in range(1, len(head)) if head[at][0] > head[at - 1][0] + 1]
    titles = gaps[0] if len(gaps) == 1 and gaps[0] <= len(lone) else 0
    names = [item for _, items in head[len(lone) :] for item in items]
    longest, numbered = max(len(item.split()) for item in names), all(map(str.isdecimal, names))
    for at, (_, items) in enumerate(lone if len(names) >= FEWEST_NAMES else ()):
        if any(len(item.split()) > 2 * longest or (numbered and not item[0].isdecimal()) for item in items):
            titles = max(titles, at + 1)
    places = [f"{name}, {unit} {line}, {listed(items, 3)}," for line, items in lone]
    notes = [f"{place} was taken for a title and skipped." for place in places[:titles]]
    if not titles:
        notes.append(f"{places[0]} shares no item with the other baskets. If it is a title, remove it.")
    return titles, notes


def _basket_events(baskets: Rows) -> Rows:
    """A basket's id depends on all baskets up to it, so `update` tells a longer file from another one."""
    digest = 0
    for number, (line, items) in enumerate(baskets, 1):
        digest = zlib.crc32("\0".join(items).encode(), digest)
        visit = f"{number:09}-{digest:08x}"
        yield from ((line, [visit, item]) for item in items)


def batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    rows = iter(rows)
    while batch := list(islice(rows, BATCH)):
        yield batch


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
            return "|".join(map(id_text, value))
        return None if pd.isna(value) else id_text(value)

    return [text(value) for value in values]
