"""What a user can tell the reader. This module imports nothing heavy."""

# ruff: noqa: RUF009  (`_option` returns a dataclass field)

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from math import inf
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from .errors import InputError

FORMATS = ("csv", "parquet", "jsonl", "excel", "baskets")
DATE_ORDERS = ("day-first", "month-first", "year-first")
TIME_UNITS = ("s", "ms", "us", "ns", "days", "excel")


def _option(text: str, metavar: str | None = None, **parsing: Any) -> Any:
    return field(default=None, metadata={"help": text, "metavar": metavar, **parsing})


def _repeatable(flag: str, text: str, metavar: str) -> Any:
    return _option(f"{text}; may be repeated", metavar, flag=flag, action="append")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field with help text is also a command-line option. None leaves the choice to the reader."""

    account_column: str | None = _option("the column of accounts; 'none' if all is one account's", "NAME")
    item_column: str | None = _option("the column of items", "NAME")
    time_column: str | None = _option("the column of times; 'none' to read no times", "NAME")
    date_column: str | None = _option("the column of dates, where times of day have their own", "NAME")
    visit_column: str | None = _option("the column of baskets, orders or sessions, or 'none'", "NAME")
    category_column: str | None = _option("the column of item categories, or 'none'", "NAME")
    device_column: str | None = _option("the column of devices, or 'none'", "NAME")
    duration_column: str | None = _option("the column of plays' lengths, in seconds or H:MM:SS", "NAME")
    quantity_column: str | None = _option("the column of quantities, or 'none'", "NAME")
    person_column: str | None = _option("the column of known persons, which may have blanks", "NAME")
    cues: Sequence[str] | None = _repeatable("--cue", "a column that tells persons apart", "COLUMN")
    numbers: Sequence[str] | None = _repeatable("--number", "a numeric column for an edited model", "COLUMN")
    columns: Sequence[str] | None = _option("names for the columns of a file that has no header", "A,B,...")
    format: str | None = _option("how to read the file, if its contents mislead", choices=FORMATS)
    separator: str | None = _option("what separates cells, such as ';' or 'tab'", "TEXT")
    encoding: str | None = _option("the text encoding, such as cp1250", "NAME")
    sheet: str | None = _option("the sheet of a workbook, or the files in a zip or a folder", "NAME")
    date_order: str | None = _option("how to read a date such as 01/02/2024", choices=DATE_ORDERS)
    time_format: str | None = _option("a strptime pattern for times in an unusual spelling", "PATTERN")
    time_unit: str | None = _option("what times given as numbers count", choices=TIME_UNITS)
    timezone: str | None = _option("the local zone, such as Europe/Paris, of a log kept in UTC", "ZONE")
    until: str | date | float | None = _option("use only the events before this time", "TIME")
    where: Sequence[str] | None = _repeatable("--where", "which rows are events; also !=", "COLUMN=VALUE")
    min_duration: float | None = _option("skip shorter plays", "SECONDS", type=float)
    export: str | None = _option(
        "'none' reads a known export, or any orders, as a plain table", choices=("none",)
    )
    exclude_items: Path | Collection[object] | None = _option(
        "a file of items to drop, one on each line", "FILE"
    )
    keep_anonymous: bool = False  # keep the rows that have a visit but no account
    keep_returns: bool = False  # keep returns, what they cancel and cancelled orders, for `update` to settle

    def __post_init__(self) -> None:
        kinds: dict[str, Any] = dict.fromkeys(
            ("separator", "encoding", "sheet", "time_format", "timezone"), str
        )
        kinds |= dict.fromkeys(("columns", "cues", "numbers", "where"), Iterable)
        for name, kind in (kinds | {"exclude_items": Iterable | PathLike}).items():
            if not isinstance(value := getattr(self, name), kind | None):
                wanted = "text" if kind is str else "text or a list"
                raise InputError(f"`{name}` must be {wanted}, not {value!r}.")
        if not isinstance(self.min_duration, Real | None) or not 0 <= float(self.min_duration or 0) < inf:
            raise InputError(f"--min-duration must be a number of seconds, not {self.min_duration!r}.")
        if self.export not in (None, "none"):
            raise InputError("Exports are told by their columns, so the only choice of --export is none.")
