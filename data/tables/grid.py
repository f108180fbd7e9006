"""Rows of text cells as a table: where its header is, if it has one."""

import re
from collections.abc import Callable
from itertools import islice

import numpy as np
import pyarrow as pa

from ..errors import InputError
from .basket_lines import BASKETS, basket_rows, heads_baskets
from .names import Roles, listed
from .table import HEAD, Batches, Layout, Rows, Table, batches, one_batch

_TIME = re.compile(r"(\d{1,4}([-/.])\d\d?\2\d{2,4}|\d\d?:\d\d|\d\d? \w{3} \d{4})([ T:,].*)?|1\d{9}(\d{3})?")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
MANY_ROWS = 10


def find_header(head: list[list[str]], roles: Roles) -> tuple[int, int]:
    """The row that names the most roles, and how many. Among equals it is the fullest, then the first."""
    fits, above = [], []
    for cells in head:
        filled = list(filter(None, map(str.strip, cells)))
        count = roles.count(filled)
        fits.append((0 if _is_data(filled, count, above) else count, len(filled)))
        above = [*above, len(filled)] if filled else []
    best = max(fits, default=(0, 0))
    return (fits.index(best) if fits else 0), best[0]


def _is_data(cells: list[str], roles: int, above: list[int]) -> bool:
    """Whether a row only happens to hold a word such as "Basket". `above` has the widths of rows over it."""
    alike = sum(width >= len(cells) > 1 for width in above)
    if roles >= min(3, len(cells)):
        return roles < 3 and alike >= MANY_ROWS
    return alike > 1 or any(_TIME.fullmatch(cell) or (alike and _NUMBER.fullmatch(cell)) for cell in cells)


def table_of_rows(name: str, rows: Callable[[], Rows], layout: Layout, unit: str = "line") -> Table:
    """Skip title rows, name the columns, and load the rest in batches."""
    head = list(islice(rows(), HEAD))
    cells = [row for _, row in head]
    filled = [row for row in cells if "".join(row).strip()]
    if not filled and not layout.is_list:
        raise InputError(f"{name} is empty: it has no events and no header.")
    at, known = find_header(cells, layout.roles)
    given = layout.headerless(filled, known)
    first = next((at for at, row in enumerate(cells) if _width(row) > 1), at)
    if (given is BASKETS or (not given and known < 2)) and cells:
        wide = [row for row in (first, at) if heads_baskets(cells[row], cells[row + 1 :], cells[first:row])]
        at, known, given = (wide[0], 1, None) if wide else (at, known, given)
    header, skip = (given, 0) if given else ([cell.strip() for cell in cells[at]], at + 1)
    body, notes = lambda: islice(rows(), skip, None), []
    if given is BASKETS:
        body, notes = basket_rows(name, unit, rows)
    elif given:
        notes = [f"{name} has no header, and was read as the columns {', '.join(given)}."]
    elif not known and any(map(_TIME.fullmatch, header)):
        way_out = "Name its columns with --columns A,B,..." if layout.roles.has_options else "Add one."
        raise InputError(f"{name} has no header: {unit} {head[at][0]} is {listed(header)}. {way_out}")
    elif any(_width(row) >= _width(header) > 1 for row in cells[:at]):
        notes = [
            f"{name}, {unit} {head[at][0]} was taken for the header, and the rows above it were skipped."
        ]

    def stream(positions: list[int]) -> Batches:
        return row_batches(table, body(), positions)

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return one_batch(stream(positions), len(positions))

    first_line = head[skip][0] if skip < len(head) else len(head) + 1
    table = Table(name, header, load, unit=unit, first_line=first_line, stream=stream, notes=notes)
    return table


def row_batches(table: Table, rows: Rows, positions: list[int], first: int = 0) -> Batches:
    """The cells of a table's `rows`, which start at the row `first`. The table learns their lines."""
    width, (jump_rows, jump_lines), last_line = len(table.header), table.jumps, -1
    for batch in batches(rows):
        for line, row in batch:
            if len(row) > width and "".join(row[width:]).strip():
                raise InputError(
                    f"{table.name}, {table.unit} {line} has {len(row)} cells, but there are {width} columns. "
                    "Put quotes around a cell that holds the separator."
                )
            row += [""] * (width - len(row))
        lines = np.array([line for line, _ in batch])
        jumps = np.flatnonzero(np.diff(lines, prepend=last_line) != 1)
        jumps = jumps[first + jumps > (jump_rows[-1] if jump_rows else -1)]  # it may have been read before
        jump_rows.extend((first + jumps).tolist())
        jump_lines.extend(lines[jumps].tolist())
        first, last_line = first + len(batch), lines[-1]
        yield [pa.chunked_array([[row[at] for _, row in batch]], pa.string()) for at in positions]


def _width(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
