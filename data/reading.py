"""Reading an event log from files or a frame."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .building import Coded, build_log
from .choosing import Wishes, choose, wishes_of
from .completing import complete_accounts, complete_orders, is_of_orders, read_items
from .errors import InputError
from .events import UNDONE_ROWS, EventLog
from .exports import CANCELLED, ORDER_SKIPS, UNPAID, Skip, positions
from .lists import read_ids
from .moments import moment
from .numerals import MISSING
from .options import DATE_ORDERS, TIME_UNITS, ReadOptions
from .orders import blank, times_from_gaps
from .overlaps import COPY, Histories, Overlaps, copies, fingerprints
from .skipping import (
    Condition,
    Selection,
    is_recent,
    skip_by_rules,
    skip_items,
    skip_quantities,
    skip_times,
    skip_where,
)
from .tables.cells import read_number_column
from .tables.names import listed
from .tables.opening import open_table
from .tables.table import Table
from .times import zone
from .vocabulary import UNKNOWN, one_or_many

ONE_ACCOUNT = "all"
LARGEST = np.finfo(np.float32).max


def read_events(source: Any, options: ReadOptions | None = None, like: EventLog | None = None) -> EventLog:
    """Read a log.

    Args:
        source: A file, a folder, a list of them, `-` for standard input, a pandas, Polars or Arrow frame,
            or a list of baskets.
        options: What the reader should not choose by itself.
        like: A log whose columns, time rule and choice of rows apply, unless `options` say otherwise.

    Returns:
        The log. Its `source` records the columns taken, the rows skipped and any notes for the user.

    Example:
        >>> len(read_events([["tea", "jam"], ["tea"]]).visits)
        2
    """
    request = Request.of(options or ReadOptions(), like)
    with open_table(source, request.options, request.wishes.layout()) as table:
        return Reading(table, request).log()


@dataclass(frozen=True)
class Request:
    """All that is known of a log before its table is opened."""

    options: ReadOptions
    like: EventLog | None
    wishes: Wishes
    about: dict[str, Any]  # the start of its `source`

    @classmethod
    def of(cls, options: ReadOptions, like: EventLog | None) -> Self:
        wishes = wishes_of(options, like)
        return cls(options, like, wishes, _choices(options, wishes))

    @property
    def conditions(self) -> list[Condition]:
        return list(map(Condition.of, self.about["where"]))

    @property
    def other_columns(self) -> str:
        """Those that say which rows are events, as `a|b`."""
        return "|".join([*(each.column for each in self.conditions), *(skip.columns for skip in ORDER_SKIPS)])


def settled_facts(log: EventLog) -> dict[str, bool]:
    """What a whole log shows of how to read more of it, and a few events may not. It goes in a `source`."""
    facts = {
        "has_clock": log.has_clock,
        "recent": log.time is not None and is_recent(log.time),
        "guests_settled": log.accounts.code(0) != UNKNOWN,
    }
    return facts | {name: True for name in facts if log.source.get(name)}


def _choices(options: ReadOptions, wishes: Wishes) -> dict[str, Any]:
    """The part of `source` that is known before the table is: the earlier log's choices, and the user's."""
    earlier = wishes.earlier
    excluded = [] if options.exclude_items is None else read_ids(options.exclude_items)
    where = earlier.get("where", []) if options.where is None else one_or_many(options.where)
    return {
        "time": _time_rule(options, earlier.get("time", {})),
        "excluded_items": list(dict.fromkeys([*earlier.get("excluded_items", []), *excluded])),
        "where": [str(Condition.of(each)) for each in where],
        "min_duration": earlier.get("min_duration")
        if options.min_duration is None
        else float(options.min_duration),
        "plain": wishes.plain,
    }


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


class Reading:
    """One table on its way to a log. `events` has a value for every row until the last step."""

    def __init__(self, table: Table, request: Request) -> None:
        chosen = self.chosen = choose(table, request.wishes, request.other_columns)
        self.wishes, self.options, self.about = request.wishes, request.options, dict(request.about)
        self.columns, self.table, self.export = chosen.columns, chosen.columns.table, chosen.export
        self.rows = Selection(self.columns.filled())
        self.events: dict[str, Any] = {}
        self.notes = list(self.table.notes)
        self.absences: list[str] = []  # notes on what the options name, and no row has
        self.guests = np.zeros(self.columns.size, bool)
        self._read_columns(request.like)
        self._skip_rows(request.conditions, request.like)
        self.undone = self._settle_orders(request.conditions)

    def _read_columns(self, like: EventLog | None) -> None:
        events, columns, kept = self.events, self.columns, self.rows.kept
        events["item"] = read_items(self.chosen, kept, self.notes)
        # In this order, the times' text is gone before the many ids of visits need room.
        self._read_times(kept & (events["item"].codes != UNKNOWN))
        roles = ("account", *self.wishes.cues, "category", "person", "visit")
        events |= {role: columns.ids(role) for role in roles if role in columns}
        if (
            self.export.order_gaps
            and "account" in events
            and not {"time", "date"} & {*events, *self.chosen.roles.named}
        ):
            self._make_times()
        if self.wishes.plain:
            return
        complete_orders(events, self.wishes.cues, kept, self.notes)
        if "account" in events:
            earlier = self.wishes.earlier
            settled = earlier.get("guests_settled") or (like is not None and like.accounts.code(0) != UNKNOWN)
            had = bool(earlier.get("guests")) if settled or earlier.get("guests") else None
            self.guests = complete_accounts(events, self.chosen, kept, had, self.notes)
            self.about["guests"] = bool(self.guests.any())

    def _read_times(self, wanted: np.ndarray) -> None:
        rule = ({"clock": "UTC"} if self.export.utc else {}) | self.about["time"]
        if "has_clock" in self.wishes.earlier:
            rule["may_be_dates"] = not self.wishes.earlier["has_clock"]
        if times := self.columns.times(rule, wanted):
            times.rule.pop("may_be_dates", None)
            self.events["time"], self.about["time"] = times.seconds, times.rule
            self.events |= {} if times.fold is None else {"fold": times.fold}
            self.notes += times.notes

    def _make_times(self) -> None:
        columns, kept = self.columns, self.rows.kept
        numbers = [
            read_number_column(columns.other(found[0]), self.table, kept, "Correct it.")
            if (found := positions(name, self.table.header))
            else np.zeros(columns.size)
            for name in self.export.order_gaps
        ]
        numbers = [np.where(kept, each, np.nan) for each in numbers]
        self.events["time"] = times_from_gaps(self.events["account"].codes, *numbers)
        self.notes.append(
            "The dates are made up. Only weekdays, hours and the days between orders are given."
        )

    def _skip_rows(self, conditions: list[Condition], like: EventLog | None) -> None:
        events, columns, rows, options = self.events, self.columns, self.rows, self.options
        visit = events["visit"].codes if "visit" in events else None
        self.absences += skip_where(conditions, columns, visit, rows, strict=options.where is not None)
        skip_by_rules(self._unless_chosen(self.export.skips, conditions), columns, visit, rows)
        rows.skip("no item", events["item"].codes == UNKNOWN)
        self.notes += _doubts_about_ids(events, self.table, rows.kept)
        aloud = options.exclude_items is not None
        self.absences += skip_items(events["item"], self.about["excluded_items"], rows, aloud)
        self._settle_accounts(like)
        if "time" in events:
            until = moment(options.until, self.about["time"], "--until")
            skip_times(events["time"], rows, until, self.wishes.earlier.get("recent", False))
        elif options.until is not None:
            raise InputError(
                f"--until needs times, and {self.table.name} has none. Name them with --time-column."
            )
        self._read_numbers()
        self._skip_short_plays()

    def _settle_orders(self, conditions: list[Condition]) -> np.ndarray:
        """Skip the orders that were never paid, which undo nothing. Returns the rows of cancelled orders.

        Those are skipped last, since a return may be of one of them.
        """
        events, rows = self.events, Selection(np.ones(self.columns.size, bool))
        if not self.wishes.plain and is_of_orders(self.chosen):
            visit = events["visit"].codes if "visit" in events else None
            # A refund that has a negative quantity is a return, and cancels a purchase as any other does.
            spared = "quantity" in events and events["quantity"] < 0
            skips = self._unless_chosen(ORDER_SKIPS, conditions)
            skip_by_rules([skip for skip in skips if skip is UNPAID], self.columns, visit, self.rows)
            skip_by_rules([skip for skip in skips if skip is not UNPAID], self.columns, visit, rows, spared)
        return ~rows.kept

    def _unless_chosen(self, skips: tuple[Skip, ...], conditions: list[Condition]) -> list[Skip]:
        """A user's condition on a column takes the place of the reason that looks at it."""
        names = [each.column for each in conditions]
        replaced = {skip.reason for skip in skips if positions(skip.columns, names)}
        return [skip for skip in skips if skip.reason not in replaced]

    def _settle_accounts(self, like: EventLog | None) -> None:
        """Without an account column, visits are anonymous unless the log is known to be one account's."""
        events, rows = self.events, self.rows
        no_visit = events["visit"].codes == UNKNOWN if "visit" in events else True
        known = "person" in events or self.export.one_account or "account" in self.chosen.roles.named
        if like is not None and "account" not in like.source.get("columns", ["account"]):
            known = len(like.accounts) > 0 or not len(like)  # a model of persons may have forgotten all
        if "account" in events:
            nobody = (events["account"].codes == UNKNOWN) & (
                no_visit if self.options.keep_anonymous else True
            )
            rows.skip("guest", nobody & self.guests)
            rows.skip("no account", nobody)
        elif "visit" in events and not known:
            rows.skip("no visit", np.asarray(no_visit))
        else:
            events["account"] = Coded(np.zeros(len(rows.kept), np.int32), pa.array([ONE_ACCOUNT]))

    def _read_numbers(self) -> None:
        columns, kept, roles = self.columns, self.rows.kept, self.chosen.roles
        for name in [name for name in self.wishes.numbers if name in columns]:
            try:
                self.events[name] = columns.numbers(name, kept, "Correct it, or leave the column out.")
            except InputError as error:
                if (
                    name in roles.named
                    or name in roles.earlier
                    or self.export.name
                    or self.about["min_duration"]
                ):
                    raise
                self.notes.append(f"The column {columns.names.pop(name)!r} was not used. {error}")
        if "quantity" in columns:
            quantity = columns.numbers("quantity", kept, "Correct it, or give --quantity-column none.")
            self.events["quantity"] = np.clip(quantity, -LARGEST, LARGEST).astype(np.float32)

    def _skip_short_plays(self) -> None:
        least = self.export.min_duration if self.about["min_duration"] is None else self.about["min_duration"]
        if "duration" in self.events:
            self.rows.skip(f"shorter than {least:g} seconds", self.events["duration"] < least)
            if self.export.time_is_end:
                del self.events["duration"]
        elif self.options.min_duration:
            raise InputError(
                f"--min-duration needs durations, and {self.table.name} has none. "
                "Name them with --duration-column."
            )

    def source(self) -> dict[str, Any]:
        """The log's `source`, but for the `absences`."""
        table, names = self.table, self.columns.names
        lacking = [
            f"Some files, such as {table.lacking[name]}, have no column {name!r}, so it is blank there."
            for name in names.values()
            if name in table.lacking and not self.export.name
        ]
        return self.about | {
            "name": table.name,
            "export": self.export.name,
            "files": max(len(table.starts) - 1, 1),
            "rows": self.columns.size,
            "columns": names,
            "unused_columns": [name for name in table.header if name and name not in names.values()],
            "ignored_roles": [role for role in self.chosen.roles.named if role not in names],
            "item_separator": self.chosen.separator,
            "skipped": self.rows.skipped,
            "notes": [*self.notes, *lacking],
        }

    def marks(self, overlaps: Overlaps) -> tuple[np.ndarray, ...]:
        """In a log of several files, each kept row's fingerprint and file. `overlaps` takes note of them."""
        events, names, kept = self.events, self.columns.names, np.flatnonzero(self.rows.kept)
        if len(self.table.origins) < 2:
            return ()
        roles = ("account", "item", "time", "visit", "person", *self.wishes.cues)
        alike = [role for role in roles if role in events and names.get(role) not in self.table.lacking]
        is_return = events["quantity"] < 0 if "quantity" in events else np.zeros(self.columns.size, bool)
        marks = fingerprints([*(events[role] for role in alike), is_return])[kept], self.table.origin(kept)
        in_visit = events["visit"].codes[kept] != UNKNOWN if "visit" in alike else np.zeros(len(kept), bool)
        overlaps.add(*marks, events["time"][kept] if "time" in events else np.where(in_visit, 0, np.nan))
        return marks

    def log(self) -> EventLog:
        self.columns.others.clear()
        source, overlaps = self.source(), Overlaps(self.table.origins)
        marks = self.marks(overlaps)
        histories = overlaps.histories()
        skip_copies(self.events, self.rows, self.undone, marks, histories)
        del marks, overlaps
        log = settle(self.events, self.rows, self.undone, source, self.options.keep_returns)
        require_events(len(log), source)
        source["notes"] += [*self.absences, *histories.notes]
        return log


def skip_copies(
    events: dict[str, Any],
    rows: Selection,
    undone: np.ndarray,
    marks: Sequence[np.ndarray],
    histories: Histories,
) -> None:
    """Skip the rows that overlapping files share. It needs whole accounts."""
    if histories.of_file is None:
        return
    kept, found = np.flatnonzero(rows.kept), np.zeros_like(rows.kept)
    blanks = np.zeros(len(kept), np.int16)
    for column in events.values():
        blanks += blank(column.codes if isinstance(column, Coded) else column)[kept]
    # The fingerprints leave out a person or a cue that some file lacks.
    details = [
        column.codes[kept]
        for role, column in events.items()
        if isinstance(column, Coded) and role not in ("account", "item", "visit", "category")
    ]
    found[kept] = copies(marks[0], marks[1], histories.of_file, details, undone[kept], blanks)
    rows.skip(COPY, found)


def settle(
    events: dict[str, Any], rows: Selection, undone: np.ndarray, source: dict[str, Any], keep_returns: bool
) -> EventLog:
    """The log of the `rows` that are left after returns and `undone` orders. It needs whole accounts."""
    returns, aside = skip_quantities(events, rows, keep_returns) if "quantity" in events else None, None
    if keep_returns and undone[rows.kept].any():
        source[UNDONE_ROWS] = np.flatnonzero(undone & rows.kept).tolist()
    else:
        rows.skip(CANCELLED, undone)
    if returns is not None:
        aside = {role: column[returns] for role, column in events.items()}
        aside = build_log({"row": returns} | aside, {"time": source["time"]})
    if not rows.kept.all():
        for role in events:
            events[role] = events[role][rows.kept]
        events.setdefault("row", np.flatnonzero(rows.kept))
    return replace(build_log(events, source), returns=aside)


def require_events(count: int, source: dict[str, Any]) -> None:
    if not count:
        reasons = "; ".join(f"{reason}: {rows:,}" for reason, rows in source["skipped"].items())
        raise InputError(
            f"{source['name']} has no events" + (f" that can be used ({reasons})." if reasons else ".")
        )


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
