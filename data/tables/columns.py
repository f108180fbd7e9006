"""A table's columns by the role that they play."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..building import Coded
from ..errors import InputError
from ..vocabulary import UNKNOWN, Vocabulary
from .cells import as_text, distinct, read_id_column, read_number_column, spread
from .clock import Times, join_date_and_clock, read_time_column
from .table import Table

MEASURED = ("time", "date", "quantity", "duration")  # the roles that can have a unit
UNIT, NO_UNIT = re.compile(r"\D*"), re.compile(r"[\s\-–—]*")


def _seconds_in_unit(name: str) -> float:
    """A duration's unit is seconds, unless its name gives another, as `msPlayed` and `length_min` do."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
    return (
        0.001 if words & {"ms", "millis", "milliseconds"} else 60 if words & {"min", "mins", "minutes"} else 1
    )


class Columns:
    """Loads the picked columns, and hands each over once, so that its memory is freed as reading goes on."""

    def __init__(self, table: Table, picked: Mapping[str, int], others: Sequence[int] = ()) -> None:
        """`others` are columns without a role that will be wanted, and so are loaded in the same pass."""
        positions = sorted({*picked.values(), *others})
        loaded = dict(zip(positions, table.load(positions), strict=True))
        self.table, self.picked = table, dict(picked)
        self.others = {at: loaded[at] for at in others}
        self.cells = {role: loaded[at] for role, at in picked.items()}
        self.names = {role: table.header[at] for role, at in picked.items()}
        self.size = len(loaded[positions[0]])

    def __contains__(self, role: str) -> bool:
        return role in self.cells

    def other(self, at: int) -> pa.ChunkedArray:
        """A column by its position."""
        return self.others[at] if at in self.others else self.table.load([at])[0]

    def filled(self) -> np.ndarray:
        """False for a file's empty rows, repeated headers and units, which are no data. A frame has none."""
        if self.table.typed and self.table.unit == "row":
            return np.ones(self.size, bool)
        empty, header = np.ones(self.size, bool), np.full(self.size, len(self.cells) > 1)
        for role, column in self.cells.items():
            first = 0
            for chunk in column.chunks:
                rows = slice(first, first := first + len(chunk))
                if pa.types.is_nested(chunk.type):
                    empty[rows] &= chunk.is_null().to_numpy(zero_copy_only=False)
                elif empty[rows].any() or header[rows].any():
                    codes, values = distinct(chunk)
                    texts = pc.utf8_trim(as_text(values), " \t\xa0\ufeff")
                    empty[rows] &= spread(pc.equal(texts, "").to_numpy(zero_copy_only=False), codes, True)
                    named = pc.equal(texts, self.names[role]).to_numpy(zero_copy_only=False)
                    header[rows] &= spread(named, codes, False)
        filled = ~(empty | header)
        if not self.table.typed and filled.any() and self._has_units(first := int(filled.argmax())):
            self.table.notes.append(f"{self.table.place(first)} was taken for a row of units and skipped.")
            filled[first] = False
        return filled

    def _has_units(self, row: int) -> bool:
        """Whether a row has no more than dashes for its ids, and no digit in its times and quantities."""
        return all(
            (UNIT if role in MEASURED else NO_UNIT).fullmatch(column[row].as_py() or "")
            for role, column in self.cells.items()
        )

    def id_lists(self, role: str, known: Vocabulary) -> tuple[np.ndarray, Coded]:
        """Each id's row, and the ids, of cells that are lists or are joined by `|`."""
        if pa.types.is_nested(self.cells[role].type):
            lists = self.cells.pop(role).combine_chunks()
        else:
            cells = self.ids(role)
            texts = cells.ids.take(pa.array(cells.codes, mask=cells.codes == UNKNOWN))
            is_one = pc.is_in(texts, pa.array(known.ids, pa.string()))  # an id may hold a bar itself
            lists = pc.if_else(is_one, pc.split_pattern(texts, "\0"), pc.split_pattern(texts, "|"))
        ids = read_id_column(pc.list_flatten(lists), self.table, "item")
        given = ids.codes != UNKNOWN
        return pc.list_parent_indices(lists).to_numpy()[given], ids[given]

    def ids(self, role: str) -> Coded:
        if self.names[role] in self.table.rounded:
            raise InputError(
                f"The {role} ids in {self.table.name} are numbers of over 15 digits, which a workbook "
                "rounds, so different ids may have merged. Export that column again, as text."
            )
        ids = read_id_column(self.cells.pop(role), self.table, role)
        pa.default_memory_pool().release_unused()
        return ids

    def numbers(self, role: str, wanted: np.ndarray, advice: str) -> np.ndarray:
        numbers = read_number_column(self.cells.pop(role), self.table, wanted, advice, role == "duration")
        return numbers * _seconds_in_unit(self.names[role]) if role == "duration" else numbers

    def times(self, rule: Mapping[str, Any], wanted: np.ndarray | None = None) -> Times | None:
        """From the time column, the date column, or the two together."""
        if "time" in self and "date" in self:
            joined = join_date_and_clock(self.cells["date"], self.cells["time"])
            if joined is None:  # each is a whole time, and one that the user named was picked first
                spare = [role for role in self.cells if role in ("time", "date")][1]
                del self.cells[spare], self.names[spare]
            else:
                self.cells["time"] = joined
                del self.cells["date"], joined
        role = next((role for role in ("time", "date") if role in self), None)
        times = role and read_time_column(self.cells.pop(role), rule, self.table.place, wanted)
        pa.default_memory_pool().release_unused()
        return times or None
