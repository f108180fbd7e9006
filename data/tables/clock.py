"""A column of times, in any spelling, as seconds on the local clock."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..numerals import MISSING
from ..times import DAY, EPOCH, zone
from .cells import distinct, spread
from .dates import read_dates

UNIT_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": DAY, "excel": DAY}
EXCEL_EPOCH = 25569  # 1970-01-01 as a spreadsheet's day number
EXCEL_RANGE = (32874, 58440)  # 1990 to 2060
YEARS_1_TO_9999 = (-62135596800, 253402300800)
BATCH = 1 << 18
# An exponent is refused unless the digits are all there: a spreadsheet saves 1709413500 as 1.71E+09.
_NUMBER = r"^-?\d+([.,]\d+)?$|^\d\.\d{9,}e\+?\d+$"
_CLOCK = (
    r"^(?P<before>.*?)(?:^|[ ,t_]|, | at | - )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.? ?m\.?)?"
    r" ?(?P<zone>(?:utc|gmt)?[+-]\d\d?:?(?:\d\d)?|z|utc|[a-z]{2,3}t)?(?P<after> .*)?$"
)
_REWRITES = (
    (r"[\s\x{a0}\x{202f}]+", " "),
    (r" ?[(\[].*[)\]]$", ""),  # a zone's name after its offset
    (r"^(\d{4})(\d\d)(\d\d)([t ])", r"\1-\2-\3\4"),
    (r"([t ])(\d\d)(\d\d)(\d\d)($|[z+.-])", r"\1\2:\3:\4\5"),
    (r" (\d\d?) ?([ap]m)$", r" \1:00 \2"),
)


@dataclass(frozen=True)
class Times:
    seconds: np.ndarray  # NaN where blank
    rule: dict[str, Any]  # the rule given, with what the column has added to it
    notes: list[str]
    fold: np.ndarray | None = None  # as in `EventLog`


class _Pieces:
    """A column taken apart. The whole of it must be seen before dates and numbers can be understood."""

    def __init__(self, size: int) -> None:
        self.seconds = np.full(size, np.nan)  # on the written clock; infinity where unreadable
        # Made on first use. `offset` is infinite for a zone's abbreviation, `date` indexes `dates`.
        self.more = defaultdict(lambda: np.full(size, np.nan, np.float32))
        self.numbers: np.ndarray | None = None
        self.dates: dict[str, int] = {}

    def add_numbers(self, rows: slice, numbers: np.ndarray) -> None:
        if self.numbers is None:
            self.numbers = np.full(len(self.seconds), np.nan)
        self.numbers[rows] = numbers


def read_time_column(
    column: pa.ChunkedArray,
    rule: Mapping[str, Any],
    place: Callable[[int], str],
    wanted: np.ndarray | None = None,
) -> Times:
    """Read times by `rule`. An unreadable one is an error if it is in the `wanted` rows."""
    found, notes, pieces = dict(rule), [], _Pieces(len(column))
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_nested(kind) or pa.types.is_boolean(kind) or pa.types.is_duration(kind):
        raise InputError(
            f"{place(0)}: the time column holds {kind}, not times. Name another with --time-column."
        )
    if pa.types.is_timestamp(kind) and kind.tz:
        found.setdefault("clock", kind.tz)
    first = 0
    for chunk in column.chunks:
        for start in range(0, len(chunk), BATCH):
            part = chunk.slice(start, BATCH)
            _take_apart(part, kind, slice(first, first + len(part)), pieces, found)
            first += len(part)
    seconds = pieces.seconds
    if pieces.dates:
        codes = np.nan_to_num(pieces.more.pop("date"), nan=-1).astype(np.int32)
        days, order = read_dates(
            list(pieces.dates), rule.get("date_order"), lambda at: place(int(np.argmax(codes == at)))
        )
        seconds += spread(days * DAY, codes, 0)
        found |= {"date_order": order} if order else {}
    if pieces.numbers is not None:
        notes += _interpret_numbers(pieces, rule.get("time_unit"), place)
    bad = (seconds < YEARS_1_TO_9999[0]) | (seconds >= YEARS_1_TO_9999[1])
    if len(rows := np.flatnonzero(bad if wanted is None else bad & wanted)):
        order = f" ({found['date_order']})" if "date_order" in found else ""
        text = str(column[int(rows[0])].as_py())
        advice = "Correct it, or give the spelling with --time-format."
        if re.match(r"\s*\d\d?:\d\d", text):
            advice = "If dates have their own column, name it with --date-column."
        raise InputError(f"{place(int(rows[0]))}: {text!r} is not a date and time{order}. {advice}")
    seconds[bad] = np.nan
    notes += _move_to_clock(pieces, found, place)
    fold = pieces.more.get("fold")
    return Times(seconds, found, notes, None if fold is None else fold == 1)


def join_date_and_clock(dates: pa.ChunkedArray, clocks: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """One column of text, or None if `clocks` holds whole times and so needs no dates."""
    if pa.types.is_duration(clocks.type):
        clocks = clocks.cast(pa.duration("us")).cast(pa.int64()).cast(pa.time64("us"))
    clocks = pc.utf8_trim_whitespace(clocks.cast(pa.string())).fill_null("")
    clocks = pc.replace_substring_regex(
        clocks, r"^(1899-12-3[01]|1900-01-01)[ T]", ""
    )  # a spreadsheet's day 0
    head = [text for text in clocks.filter(pc.not_equal(clocks, ""))[:100].to_pylist()]
    if any(re.search(r"\d[-/.]\d+[-/.]\d|^\d{8}|[a-z]{3}.*\d{4} ", text.lower()) for text in head):
        return None
    clocks = pc.replace_substring_regex(clocks, r"^(\d\d?)[.h](\d\d)$", r"\1:\2")
    dates = pc.replace_substring_regex(dates.cast(pa.string()), r"[ T]0?0:00(:00(\.0+)?)?\s*$", "")
    joined = pc.binary_join_element_wise(dates, clocks, " ")
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(dates), ""), None, joined)


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _instants(values: pa.Array) -> np.ndarray:
    return _floats(values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())) / 1e6


def _take_apart(
    part: pa.Array, kind: pa.DataType, rows: slice, pieces: _Pieces, rule: Mapping[str, Any]
) -> None:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        pieces.seconds[rows] = _instants(part.cast(kind))
        if pa.types.is_date(kind):
            pieces.more["no_clock"][rows] = 1
        elif kind.tz:
            pieces.more["offset"][rows] = 0
        return
    if "time_format" not in rule:
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return pieces.add_numbers(rows, _floats(part.cast(kind)))
        # Arrow's casts take the two commonest spellings. They fail slowly, so a few cells are tried first.
        texts = part.cast(pa.string())
        with suppress(pa.ArrowInvalid):
            texts[:20].cast(pa.timestamp("us"))
            pieces.seconds[rows] = _instants(texts)
            if "timezone" in rule:
                pieces.more["no_clock"][rows] = _floats(pc.less_equal(pc.binary_length(texts), 10))
            return
        with suppress(pa.ArrowInvalid):
            texts[:20].cast(pa.int64())
            return pieces.add_numbers(rows, _floats(texts.cast(pa.int64())))
    codes, texts = distinct(part.cast(pa.string()))
    for name, values in _take_texts_apart(texts, pieces.dates, rule.get("time_format")).items():
        if name == "seconds":
            pieces.seconds[rows] = spread(values, codes, np.nan)
        elif name == "number" and not np.isnan(values).all():
            pieces.add_numbers(rows, spread(values, codes, np.nan))
        elif not np.isnan(values).all():
            pieces.more[name][rows] = spread(values, codes, np.nan)


def _take_texts_apart(texts: pa.Array, dates: dict[str, int], pattern: str | None) -> dict[str, np.ndarray]:
    """For each text, its time of day, offset, date and number, with NaN for what it lacks."""
    texts = pc.utf8_trim_whitespace(texts)
    if pattern:
        texts = pa.array([_by_pattern(text, pattern) for text in texts.to_pylist()], pa.string())
    texts = pc.utf8_lower(texts)
    if pc.any(
        pc.match_substring_regex(texts, "|".join(f"(?:{old})" for old, _ in _REWRITES[1:]) + r"|  |[^ -~]")
    ).as_py():
        for old, new in _REWRITES:
            texts = pc.replace_substring_regex(texts, old, new)
    is_number = pc.match_substring_regex(texts, _NUMBER)
    numbers = _floats(pc.replace_substring(pc.if_else(is_number, texts, None), ",", "."))
    texts = pc.if_else(pc.or_(is_number, pc.is_in(texts, pa.array(MISSING))), None, texts)
    parts = pc.extract_regex(texts, _CLOCK)

    def each(name: str, read: Callable[[str], float]) -> np.ndarray:
        codes, values = distinct(pc.struct_field(parts, name))
        return spread(np.array([read(text) for text in values.to_pylist()], float), codes, np.nan)

    hour, minute, second = (
        each(name, lambda text: float(text.replace(",", ".") or 0)) for name in ("hour", "minute", "second")
    )
    half = each("half", lambda text: 12 * (text[0] == "p") if text else np.nan)
    clock = np.where(np.isnan(half), hour, hour % 12 + half) * 3600 + minute * 60 + second
    clock[(minute > 59) | (second >= 61) | (clock > DAY) | ((hour > 12) & (half == 0)) | (hour > 24)] = np.inf
    around = pc.binary_join_element_wise(
        pc.struct_field(parts, "before"), pc.struct_field(parts, "after"), ""
    )
    codes, spelled = distinct(pc.utf8_trim(pc.coalesce(around, texts), " ,"))
    date = spread(
        np.array([dates.setdefault(text, len(dates)) for text in spelled.to_pylist()], float), codes, np.nan
    )
    no_clock = np.isnan(clock) & ~np.isnan(date)
    return {
        "seconds": np.where(no_clock, 0, clock),
        "no_clock": np.where(no_clock, 1, np.nan),
        "offset": each("zone", _offset),
        "date": date,
        "number": numbers,
    }


def _by_pattern(text: str, pattern: str) -> str:
    """ISO text where the user's pattern fits. Other spellings are left for the usual reading."""
    try:
        time = datetime.strptime(text, pattern)
    except (ValueError, re.error):
        return text
    return time.isoformat() if re.search("%[HIXc]", pattern) else time.date().isoformat()


def _offset(text: str) -> float:
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", text):
        return (1 if match[1] == "+" else -1) * (int(match[2]) * 3600 + int(match[3] or 0) * 60)
    return 0 if text in ("z", "utc", "gmt") else np.inf if text else np.nan


def _interpret_numbers(pieces: _Pieces, unit: str | None, place: Callable[[int], str]) -> list[str]:
    """Numbers are Unix times, digits such as 20240325, or a spreadsheet's day numbers, by their size."""
    numbers, notes = pieces.numbers, []
    assert numbers is not None
    given = ~np.isnan(numbers)
    if not given.any():
        return notes
    typical = np.median(numbers[given][:: max(1, given.sum() // 10_001)])
    digits = len(f"{typical:.0f}")
    if unit is None and digits in (8, 12, 14) and 1900 <= typical / 10 ** (digits - 4) < 2100:
        whole = np.clip(np.nan_to_num(numbers), 0, 1e15).astype(np.int64) * 10 ** (14 - digits)
        texts = pa.array(whole).cast(pa.string())
        times = pc.strptime(texts, "%Y%m%d%H%M%S", "s", error_is_null=True)
        same_day = _floats(pc.day(times)) == whole // 10**6 % 100  # strptime lets 30 February roll over
        numbers = np.where(same_day & (whole // 10**13 > 0), _instants(times), np.inf)
        pieces.more["no_clock"][given] = digits == 8
    elif unit is None and typical >= 1e8:
        for _ in ("ms", "us", "ns"):
            np.divide(numbers, 1000, out=numbers, where=numbers >= 1e11)
        pieces.more["offset"][given] = 0
    else:
        if unit is None and not EXCEL_RANGE[0] <= typical <= EXCEL_RANGE[1]:
            row = int(np.argmax(given))
            raise InputError(
                f"{place(row)}: the time {numbers[row]:g} is too small for a Unix time. Say what it "
                f"counts with --time-unit ({', '.join(UNIT_SECONDS)}), or name another --time-column."
            )
        if unit is None:
            unit, notes = (
                "excel",
                ["Times were read as a spreadsheet's day numbers. --time-unit overrides that."],
            )
        if UNIT_SECONDS[unit] == DAY:
            pieces.more["no_clock"][given] = (numbers[given] % 1 == 0).all()
            numbers = np.round((numbers - EXCEL_EPOCH * (unit == "excel")) * DAY)
        else:
            numbers /= round(1 / UNIT_SECONDS[unit])
            pieces.more["offset"][given] = 0
    np.copyto(pieces.seconds, numbers, where=given)
    pieces.numbers = None
    return notes


def _move_to_clock(pieces: _Pieces, rule: dict[str, Any], place: Callable[[int], str]) -> list[str]:
    """Move times with an offset to the rule's clock. A column with one offset throughout sets that clock."""
    if "offset" not in pieces.more and "timezone" not in rule:
        return []
    seconds, offset = pieces.seconds, pieces.more["offset"]
    if "timezone" in rule:
        # Midnight throughout means dates, which belong to no zone.
        only_dates = rule.get("may_be_dates", len(seconds) > 1) and not np.nan_to_num(seconds % DAY).any()
        offset[np.isnan(offset) & (pieces.more["no_clock"] != 1) & (not only_dates)] = 0
    moved = ~np.isnan(offset) & ~np.isnan(seconds)
    if not moved.any():
        return []
    lowest, highest = offset[moved].min(), offset[moved].max()
    if "clock" not in rule:
        if lowest == highest and abs(lowest) < DAY:
            name = datetime.now(timezone(timedelta(seconds=float(lowest)))).isoformat()[-6:]
            rule["clock"] = name if lowest else "UTC"
            return []
        return [
            "Times have different offsets, and each keeps its own local clock. --timezone puts all on one."
        ]
    if np.isinf(highest):
        raise InputError(
            f"{place(int(np.argmax(moved & np.isinf(offset))))}: a zone's abbreviation can mean several "
            f"zones, so this time cannot be moved to {rule['clock']}. Write an offset, such as -05:00."
        )
    # Zones change their offset on the quarter hour, so each quarter is looked up once.
    instants = seconds[moved] - offset[moved]
    codes, quarters = distinct(pa.array(np.clip(instants, 0, YEARS_1_TO_9999[1] - 2 * DAY) // 900))
    target, start = zone(rule["clock"]), EPOCH.replace(tzinfo=UTC)
    local = [
        (start + timedelta(seconds=900 * quarter)).astimezone(target) for quarter in quarters.to_pylist()
    ]
    instants += np.array([(time.utcoffset() or timedelta()).total_seconds() for time in local])[codes]
    seconds[moved] = instants
    if "timezone" in rule and any(time.fold for time in local):
        pieces.more["fold"][moved] = np.array([time.fold for time in local])[codes]
    return []
