"""Which rows are events, and why the others are not."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .building import Coded
from .errors import InputError
from .exports import Skip, positions
from .orders import order_field
from .returns import returned
from .tables.cells import cell_texts, spread
from .tables.columns import Columns
from .tables.names import listed
from .times import DAY
from .vocabulary import UNKNOWN, plain_id

YEAR = 365.25 * DAY


class Selection:
    """The rows that are still events. A row counts under its first reason."""

    def __init__(self, kept: np.ndarray) -> None:
        self.kept = kept
        self.skipped: dict[str, int] = {}

    def skip(self, reason: str, which: np.ndarray) -> None:
        if count := int(np.count_nonzero(which & self.kept)):
            self.skipped[reason] = self.skipped.get(reason, 0) + count
            self.kept &= ~which


@dataclass(frozen=True)
class Condition:
    """One `--where`. It compares text, and evaluates nothing."""

    column: str
    equal: bool
    value: str

    @classmethod
    def of(cls, text: object) -> "Condition":
        if not (match := re.fullmatch(r"([^=]*?[^=!\s])\s*(!=|==?)(.*)", str(text), re.DOTALL)):
            raise InputError(f"--where must be COLUMN=VALUE or COLUMN!=VALUE, not {text!r}.")
        return cls(match[1].strip(), match[2] != "!=", match[3].strip())

    def __str__(self) -> str:
        return f"{self.column}{'=' if self.equal else '!='}{self.value}"


def skip_where(
    conditions: Sequence[Condition], columns: Columns, visit: np.ndarray | None, rows: Selection, strict: bool
) -> list[str]:
    """A row must have one of the values that a column may equal, and none that it may not."""
    table, notes, groups = columns.table, [], {}
    for condition in conditions:
        found = [table.header.index(condition.column)] if condition.column in table.header else []
        if found := found or positions(condition.column, table.header):
            groups.setdefault((found[0], condition.equal), []).append(condition)
        elif strict:
            raise InputError(
                f"{table.name} has no column {condition.column!r} for --where. It has {listed(table.header)}."
            )
        else:
            notes.append(
                f"{table.name} has no column {condition.column!r}, so --where {condition} was not applied."
            )
    for (at, equal), group in groups.items():
        values = {plain_id(each.value).casefold() for each in group}
        fits = _rows_that(lambda text, values=values: plain_id(text).casefold() in values, columns, at, visit)
        rows.skip(f"left out by --where {' '.join(map(str, group))}", fits != equal)
        if strict and not fits.any():
            notes.append(
                f"No row has {listed([each.value for each in group]) or 'a blank'} in {table.header[at]!r}."
            )
    return notes


def skip_by_rules(
    skips: Iterable[Skip], columns: Columns, visit: np.ndarray | None, rows: Selection, spared: Any = False
) -> None:
    for skip in skips:
        pattern = re.compile(skip.pattern, re.IGNORECASE | re.DOTALL)
        for at in positions(skip.columns, columns.table.header):
            rows.skip(skip.reason, _rows_that(pattern.fullmatch, columns, at, visit) & np.logical_not(spared))


def _rows_that(
    test: Callable[[str], object], columns: Columns, at: int, visit: np.ndarray | None
) -> np.ndarray:
    codes, texts = cell_texts(columns.other(at))
    codes = np.where(spread(np.array(list(map(bool, texts)), bool), codes, False), codes, UNKNOWN)
    return spread(
        np.array([bool(test(text)) for text in texts], bool), order_field(visit, codes), bool(test(""))
    )


def skip_items(item: Coded, excluded: list[str], rows: Selection, aloud: bool) -> list[str]:
    if not excluded:
        return []
    codes = item.vocabulary().codes(excluded)
    rows.skip("excluded item", np.isin(item.codes, codes[codes != UNKNOWN]))
    absent = [name for name, code in zip(excluded, codes, strict=True) if code == UNKNOWN]
    return [f"These items to exclude are not in the log: {listed(absent, 5)}."] if absent and aloud else []


def skip_times(time: np.ndarray, rows: Selection, until: float, recent: bool) -> None:
    """`recent` says that the log is known to be mostly after 1980."""
    rows.skip("no time", np.isnan(time))
    # Systems write day 0 of their calendar, or its last year, for a time that they do not know.
    stand_in = (np.abs(time) <= DAY) | (time < -69.9 * YEAR) | (time > 8000 * YEAR)
    if stand_in.any() and (recent or is_recent(time[rows.kept])):
        rows.skip("placeholder date, such as 1970-01-01", stand_in)
    rows.skip("not before --until", time >= until)


def is_recent(time: np.ndarray) -> bool:
    """Whether most times are after 1980."""
    return bool(np.count_nonzero(time > 10 * YEAR) > len(time) / 2)


def skip_quantities(events: dict[str, Any], rows: Selection, keep_returns: bool) -> np.ndarray | None:
    """The rows of accounts' returns and of the purchases that they cancel, if any were skipped."""
    quantity = events["quantity"]
    owned = rows.kept & (events["account"].codes != UNKNOWN if "account" in events else False)
    returns = owned & (quantity < 0)
    rows.skip("quantity of zero or less", (quantity <= 0) & ~(returns & keep_returns))
    if keep_returns or not returns.any():
        return None
    counted = np.where(owned, quantity, np.nan)
    cancelled = returned(events["account"].codes, events["item"].codes, events.get("time"), counted)
    rows.skip("returned in full", cancelled)
    return np.flatnonzero(returns | cancelled)
