"""Reading an event log from a file or a frame."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .building import Coded, build_log
from .errors import InputError
from .events import EventLog
from .lists import read_ids
from .moments import moment
from .numerals import MISSING
from .options import DATE_ORDERS, TIME_UNITS, ReadOptions
from .returns import returned
from .tables.columns import Columns
from .tables.names import EVENT_ROLES, PROFILE, QUERY_ROLES, Roles, listed, plain_name, tiers_of
from .tables.opening import open_table
from .tables.table import BASKETS, Layout, Table
from .times import DAY, zone
from .vocabulary import UNKNOWN, one_or_many

ONE_ACCOUNT = "all"
YEAR = 365.25 * DAY
LARGEST = np.finfo(np.float32).max


def read_events(source: Any, options: ReadOptions | None = None, like: EventLog | None = None) -> EventLog:
    """Read a path, `-` for standard input, or a pandas, Polars or Arrow frame.

    With `like`, that log's columns, time rule and excluded items apply unless `options` say otherwise.
    The log's `source` records the columns taken, the rows skipped and any notes for the user.
    """
    options = options or ReadOptions()
    earlier = like.source if like else {}
    rule = _time_rule(options, earlier.get("time", {}))
    excluded = earlier.get("excluded_items", [])
    if options.exclude_items is not None:
        excluded = list(dict.fromkeys([*excluded, *read_ids(options.exclude_items)]))
    cues, numbers = _extra_columns(options, like)
    roles = _roles(options, earlier, cues, numbers)
    with open_table(source, options, Layout(roles, _headerless)) as table:
        columns = Columns(table, _pick(table, roles))
        rows = _Rows(columns.filled())
        events: dict[str, Any] = {"item": columns.ids("item")}
        rows.skip("no item", events["item"].codes == UNKNOWN)
        # In this order, the times' text is gone before the many ids of visits need room.
        times = columns.times(rule, rows.kept)
        roles_left = [role for role in ("account", *cues, "category", "person", "visit") if role in columns]
        events |= {role: columns.ids(role) for role in roles_left}
        notes = [*table.notes, *_doubts_about_ids(events, table, rows.kept)]
        notes += _skip_items(events["item"], excluded, rows, aloud=options.exclude_items is not None)
        _settle_accounts(events, rows, options.keep_anonymous)
        if times:
            events["time"], rule = times.seconds, times.rule
            notes += times.notes
            _skip_times(events["time"], rows, moment(options.until, rule, "--until"))
        elif options.until is not None:
            raise InputError(f"--until needs times, and {table.name} has none. Name them with --time-column.")
        del times
        for name in [name for name in numbers if name in columns]:
            try:
                events[name] = columns.numbers(name, rows.kept, "Correct it, or leave the column out.")
            except InputError as error:
                if name in roles.named or name in roles.earlier:
                    raise
                notes.append(f"The column {columns.names.pop(name)!r} was not used. {error}")
        returns = None
        if "quantity" in columns:
            advice = "Correct it, or give --quantity-column none."
            quantity = columns.numbers("quantity", rows.kept, advice)
            events["quantity"] = np.clip(quantity, -LARGEST, LARGEST).astype(np.float32)
            del quantity
            returns = _skip_quantities(events, rows, options.keep_returns)
    if not rows.kept.any():
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in rows.skipped.items())
        raise InputError(
            f"{table.name} has no events" + (f" that can be used ({reasons})." if reasons else ".")
        )
    if returns is not None:
        aside = {role: column[returns] for role, column in events.items()}
        returns = build_log(aside | {"row": returns}, {"time": rule})
    if not rows.kept.all():
        for role in events:
            events[role] = events[role][rows.kept]
        events["row"] = np.flatnonzero(rows.kept)
    about = {
        "name": table.name,
        "rows": columns.size,
        "columns": columns.names,
        "unused_columns": [name for name in table.header if name and name not in columns.names.values()],
        "ignored_roles": [role for role in roles.named if role not in columns.names],
        "time": rule,
        "excluded_items": excluded,
        "skipped": rows.skipped,
        "notes": notes,
    }
    return replace(build_log(events, about), returns=returns)


class _Rows:
    """Which rows are still events, and why the others are not. A row counts under its first reason."""

    def __init__(self, kept: np.ndarray) -> None:
        self.kept = kept
        self.skipped: dict[str, int] = {}

    def skip(self, reason: str, which: np.ndarray) -> None:
        if count := int(np.count_nonzero(which & self.kept)):
            self.skipped[reason] = count
            self.kept &= ~which


def _time_rule(options: ReadOptions, earlier: dict[str, Any]) -> dict[str, Any]:
    for name, choices in (("date_order", DATE_ORDERS), ("time_unit", TIME_UNITS)):
        if getattr(options, name) not in (None, *choices):
            raise InputError(f"--{name.replace('_', '-')} must be one of {', '.join(choices)}.")
    names = ("timezone", "date_order", "time_format", "time_unit")
    rule = earlier | {name: getattr(options, name) for name in names if getattr(options, name)}
    if options.timezone:
        zone(options.timezone)
        rule["clock"] = options.timezone
    return rule


def _extra_columns(options: ReadOptions, like: EventLog | None) -> tuple[list[str], list[str]]:
    """The names of the cues to look for, and of the numeric columns."""
    cues = ["device", *(like.cues if like else ()), *map(str, one_or_many(options.cues or ()))]
    numbers = ["duration", *(like.numbers if like else ()), *map(str, one_or_many(options.numbers or ()))]
    for option, (own, *names) in (("--cue", cues), ("--number", numbers)):
        for name in set(names) - {own}:
            if name in ("", "row", *EVENT_ROLES, *QUERY_ROLES):
                raise InputError(
                    f"{option} {name!r}: that name is kept for a role of its own in logs and queries. "
                    "Rename the column."
                )
    if both := sorted(set(cues) & set(numbers)):
        raise InputError(f"The column {both[0]!r} cannot be both a --cue and a --number.")
    return list(dict.fromkeys(cues)), list(dict.fromkeys(numbers))


def _roles(options: ReadOptions, earlier: dict[str, Any], cues: list[str], numbers: list[str]) -> Roles:
    given = {role: getattr(options, f"{role}_column", None) for role in EVENT_ROLES}
    named = {role: str(name) for role, name in given.items() if name is not None}
    if named.get("time", "-").casefold() in ("", "none"):
        named.setdefault("date", "none")
    named = dict.fromkeys(earlier.get("ignored_roles", ()), "none") | named
    flags = {
        str(name): flag
        for flag, names in (("--cue", options.cues), ("--number", options.numbers))
        for name in one_or_many(names or ())
    }
    tiers = EVENT_ROLES | {name: tiers_of(name) for name in (*cues, *numbers)}
    return Roles(tiers, named | {name: name for name in flags}, earlier.get("columns", {}), options=flags)


def _headerless(rows: list[list[str]], known: int) -> list[str] | None:
    """MovieLens's ratings, and baskets: rows of many lengths with no dates in them."""
    if known > 1:
        return None
    ratings = [bool(re.fullmatch(r"\d+,\d+,\d(\.\d)?,\d{9,10}", ",".join(row).strip(" ,"))) for row in rows]
    if ratings[0] and sum(ratings) > len(rows) / 2:
        return ["account", "item", "rating", "time"]
    lengths = Counter(max(at for at, cell in enumerate(row) if cell.strip()) for row in rows)
    dated = sum(bool(re.search(r"\d+[-/.]\d+[-/.]\d+|\d:\d\d|\b1\d{9}\b", " ".join(row))) for row in rows)
    sets = [{cell.strip() for cell in row} - {""} for row in rows]
    openings = (0, next((at for at, cells in enumerate(sets) if len(cells) > 1), 0))  # a title has one cell
    recurs = any(sets[at] & other for at in openings for other in sets[at + 1 :])  # a header's names do not
    no_header = recurs or len(lengths) > 5
    ragged = max(lengths.values()) < 0.8 * len(rows)
    return BASKETS if no_header and ragged and dated < len(rows) / 2 else None


def _pick(table: Table, roles: Roles) -> dict[str, int]:
    picked = roles.pick(table.header, table.name)

    def lacks(role: str, more: str = "") -> InputError:
        return InputError(
            f"{table.name} has no {role} column. It has {listed(table.header)}. "
            f"Name it with --{role}-column{more}."
        )

    if "item" not in picked:
        unnamed = (
            ""
            if picked or table.typed
            else " (or, if the file has no header, give --columns or --format baskets)"
        )
        raise lacks("item", unnamed)
    profile = picked.pop("profile", None)
    if "account" not in picked and profile is not None and "person" not in roles.named:
        picked["person"] = profile  # a viewing export
    elif not {"account", "visit"} & set(picked) and "account" not in roles.named:
        unused = any(name for at, name in enumerate(table.header) if at not in picked.values())
        # The user or the training log may have given the profile's column to the person already.
        by_profile = "person" in picked and plain_name(table.header[picked["person"]]) in PROFILE
        if unused and not by_profile:
            raise lacks("account", ", or give --account-column none if all events are one account's")
    return picked


def _doubts_about_ids(events: dict[str, Any], table: Table, kept: np.ndarray) -> list[str]:
    notes = []
    for role in [role for role in ("account", "item", "visit") if role in events]:
        ids = events[role].ids
        if len(rounded := ids.filter(pc.match_substring_regex(ids, r"^\d[.,]\d+E\+\d+$"))):
            notes.append(
                f"Some {role} ids, such as {rounded[0].as_py()!r}, look rounded by a spreadsheet, so "
                "different ids may have merged. Export that column as text."
            )
        if role != "account":
            continue
        suspects = pc.indices_nonzero(pc.is_in(pc.utf8_lower(ids), pa.array(MISSING))).to_pylist()
        if odd := [ids[code].as_py() for code in suspects if kept[events[role].codes == code].any()]:
            notes.append(
                f"{listed(odd)} in {table.name} was taken as an account. If it means that "
                "there is none, leave those cells blank."
            )
    return notes


def _skip_items(item: Coded, excluded: list[str], rows: _Rows, aloud: bool) -> list[str]:
    if not excluded:
        return []
    codes = item.vocabulary().codes(excluded)
    rows.skip("excluded item", np.isin(item.codes, codes[codes != UNKNOWN]))
    absent = [name for name, code in zip(excluded, codes, strict=True) if code == UNKNOWN]
    return [f"These items to exclude are not in the log: {listed(absent, 5)}."] if absent and aloud else []


def _settle_accounts(events: dict[str, Any], rows: _Rows, keep_anonymous: bool) -> None:
    """Without an account column, a log with visits is anonymous, and any other is one account's."""
    no_visit = events["visit"].codes == UNKNOWN if "visit" in events else True
    if "account" in events:
        rows.skip("no account", (events["account"].codes == UNKNOWN) & (no_visit if keep_anonymous else True))
    elif "visit" in events and "person" not in events:
        rows.skip("no visit", np.asarray(no_visit))
    else:
        events["account"] = Coded(np.zeros(len(rows.kept), np.int32), pa.array([ONE_ACCOUNT]))


def _skip_times(time: np.ndarray, rows: _Rows, until: float) -> None:
    rows.skip("no time", np.isnan(time))
    # Systems write day 0 of their calendar, or its last year, for a time that they do not know.
    stand_in = (np.abs(time) <= DAY) | (time < -69.9 * YEAR) | (time > 8000 * YEAR)
    if stand_in.any() and np.count_nonzero(rows.kept & (time > 10 * YEAR)) > np.count_nonzero(rows.kept) / 2:
        rows.skip("placeholder date, such as 1970-01-01", stand_in)
    rows.skip("not before --until", time >= until)


def _skip_quantities(events: dict[str, Any], rows: _Rows, keep_returns: bool) -> np.ndarray | None:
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
