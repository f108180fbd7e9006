"""Dates in any spelling. The order of day and month is settled by the whole column, never by one cell."""

import re
from collections.abc import Callable
from datetime import date, datetime

import numpy as np

from ..errors import InputError
from ..options import DATE_ORDERS
from ..times import EPOCH

_NUMERIC = re.compile(r"(?:[^\W\d]+\.?,? )?(\d{4}|\d\d?)[-/. 年년]+(\d\d?)[-/. 月월]+(\d{4}|\d\d?)[.日일]?")
_YEAR_MONTH_DAY: dict[str, tuple[int, ...]] = dict(
    zip(DATE_ORDERS, [(2, 1, 0), (2, 0, 1), (0, 1, 2)], strict=True)
)


def read_dates(
    texts: list[str], order: str | None, where: Callable[[int], str]
) -> tuple[np.ndarray, str | None]:
    """Days since 1970 (infinity where unreadable), and the order taken. `where` locates one of `texts`."""
    days = np.empty(len(texts))
    open_to_order: dict[int, tuple[str, ...]] = {}
    for at, text in enumerate(texts):
        match = _NUMERIC.fullmatch(text)
        if match and len(match[1]) < 4:
            open_to_order[at] = match.groups()
        else:
            days[at] = _from_parts(match.groups(), "year-first") if match else _from_words(text)
    if open_to_order:
        places = list(open_to_order)
        readings = {
            each: np.array([_from_parts(parts, each) for parts in open_to_order.values()])
            for each in ([order] if order else DATE_ORDERS)
        }
        if order is None:
            order = _settle(readings, lambda at: (where(places[at]), texts[places[at]]))
        days[places] = readings[order or DATE_ORDERS[0]]
    return days, order


def _settle(readings: dict[str, np.ndarray], example: Callable[[int], tuple[str, str]]) -> str | None:
    """The only order that fits, or None if it makes no difference."""
    readable = np.isfinite(list(readings.values())).any(axis=0)
    if not readable.any():
        return None
    fitting = {order: days[readable] for order, days in readings.items() if np.isfinite(days[readable]).all()}
    if not fitting:
        day_first, month_first = (
            example(int(np.argmax(readable & np.isinf(readings[other]))))
            for other in ("month-first", "day-first")
        )
        raise InputError(
            f"{day_first[0]} has {day_first[1]!r} and {month_first[0]} has {month_first[1]!r}, so the dates "
            "are in more than one order. Write them all in one, best as 2024-03-25."
        )
    # Two-digit years nearly always allow a year-first reading, but it scatters a log over decades.
    rivals = [np.ptp(days) for order, days in fitting.items() if order != "year-first"]
    if "year-first" in fitting and rivals and np.ptp(fitting["year-first"]) >= min(rivals):
        del fitting["year-first"]
    first, *others = fitting.values()
    differs = np.flatnonzero(np.any([first != other for other in others], axis=0))
    if len(differs):
        place, text = example(int(np.flatnonzero(readable)[differs[0]]))
        ways = " or ".join(f"--date-order {order}" for order in fitting)
        raise InputError(
            f"{place}: day and month cannot be told apart in dates such as {text!r}. Give {ways}."
        )
    return None if others else next(iter(fitting))


def _from_parts(parts: tuple[str, ...], order: str) -> float:
    year, month, day = (parts[at] for at in _YEAR_MONTH_DAY[order])
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as in POSIX
    try:
        return (
            (date(century + int(year), int(month), int(day)) - EPOCH.date()).days if len(year) > 1 else np.inf
        )
    except ValueError:
        return np.inf


def _from_words(text: str) -> float:
    """A date with its month's English name. Two defaults show whether the text left any part out."""
    from dateutil.parser import parse

    try:
        first, second = (
            parse(text, default=default, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 9))
        )
    except (ValueError, OverflowError):
        return np.inf
    named = re.search(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text.lower())
    return (first - EPOCH).days if named and first == second and first.time() == EPOCH.time() else np.inf
