"""Reading a log of any size, a piece at a time, by the rules of `read_events`."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pandas.util import hash_array

from .building import Coded
from .errors import InputError
from .events import EventLog
from .exports import positions
from .memory import release_memory
from .options import ReadOptions
from .overlaps import Histories, Overlaps
from .reading import Reading, Request, settle, skip_copies
from .skipping import Selection, is_recent
from .tables.cells import distinct, one_spelling, spread
from .tables.opening import open_table
from .tables.pieces import filled_columns, pieces_of
from .tables.reshaping import may_be_wide
from .tables.table import Table
from .vocabulary import UNKNOWN, plain_id

KEY, UNDONE = "__key__", "__undone__"  # columns beside the events' own
MARKS = ("__fingerprint__", "__file__")  # and in a log of several files
_COUNTED = re.compile(r"(.*: )([\d,]+)\.", re.DOTALL)


@dataclass(eq=False)
class Description:
    """What the pieces so far say of the whole log."""

    source: dict[str, Any] = field(default_factory=dict)
    integer: dict[str, bool] = field(default_factory=dict)  # whether each column's ids all came as integers
    histories: Histories = field(default_factory=Histories)  # once all pieces are read

    def log(self, events: pa.Table, unused: Collection[str] = ()) -> EventLog:
        """The log of whole accounts' `events`. Only copies, returns and undone orders count as skipped.

        The `unused` columns help to tell copies from other rows, and are then left out.
        """
        columns: dict[str, Any] = {}
        for name in [name for name in events.column_names if name not in (KEY, UNDONE, *MARKS)]:
            if name not in self.integer:
                columns[name] = events[name].to_numpy()
                continue
            codes, ids = distinct(events[name])
            merged, ids = distinct(one_spelling(ids, numbers=name == "account"))
            columns[name] = Coded(spread(merged, codes, UNKNOWN), ids, self.integer[name])
        if "fold" in columns and not columns["fold"].any():
            del columns["fold"]
        rows = Selection(np.ones(len(events), bool))
        source = self.source | {"skipped": rows.skipped}
        undone, marks = (
            events[UNDONE].to_numpy(),
            [events[name].to_numpy() for name in MARKS if name in events.column_names],
        )
        skip_copies(columns, rows, undone, marks, self.histories)
        columns = {name: column for name, column in columns.items() if name not in unused}
        return settle(columns, rows, undone, source, keep_returns=False)


class Stream:
    """A log's events as Arrow tables with one schema, in the input's order.

    Each event has a `KEY`, which is a hash of its account's id, or of its visit's if it has no account.
    """

    def __init__(
        self,
        events: Any,
        options: ReadOptions,
        like: EventLog | None = None,
        seed: int = 0,
        needs: tuple[str, ...] = ("account",),
    ) -> None:
        """A log without the roles that it `needs` is refused at its first piece."""
        self.events, self.request, self.seed, self.needs = events, Request.of(options, like), seed, needs
        self.description = Description()
        self._notes: dict[str, int | None] = {}  # each one's opening, and the count that ends it
        self._absences: list[str] = []
        self._schema: pa.Schema | None = None

    def __iter__(self) -> Iterator[pa.Table]:
        layout = replace(self.request.wishes.layout(), streamed=True)
        with open_table(self.events, self.request.options, layout) as table:
            overlaps = Overlaps(table.origins)
            for piece in self._pieces(table):
                reading = Reading(piece, self.request)
                for role in [role for role in self.needs if self._lacks(reading, role)]:
                    raise InputError(f"{table.name} has no {role}s. Name them with --{role}-column.")
                events = self._events(reading, overlaps)
                self._learn(reading)
                del piece, reading
                pa.default_memory_pool().release_unused()
                release_memory()
                yield events
        self.description.histories = overlaps.histories()
        self.description.source["notes"] += self.description.histories.notes

    def _lacks(self, reading: Reading, role: str) -> bool:
        """A log with no account column is one account's, but not where an earlier one had such a column."""
        is_one = reading.export.one_account or role in reading.chosen.roles.named
        had = role == "account" and role in self.request.wishes.earlier.get("columns", ())
        return role not in reading.events or (had and not is_one and role not in reading.columns.names)

    def _pieces(self, table: Table) -> Iterator[Table]:
        header, wishes = table.header, self.request.wishes
        export = wishes.export_of(header)
        if export.one_account or export.order_gaps:  # their items and dates come from whole histories
            return iter([table])
        roles = wishes.roles_in(export)
        wanted = {at for role in roles.tiers for at in replace(roles, named={}).matches(role, header)}
        wanted |= {at for role in roles.named for at in roles.matches(role, header)}
        wanted |= {at for at, name in enumerate(header) if name in roles.named.values()}
        known = frozenset(roles.earlier.values()) | frozenset(roles.named.values())
        filled = known | filled_columns(table, sorted(at for at in wanted if header[at] not in known))
        wanted |= set(positions(f"{self.request.other_columns}|{export.other_columns}", header))
        wanted |= {
            at for at, name in enumerate(header) if name in [c.column for c in self.request.conditions]
        }
        if may_be_wide(header, roles) or not wanted:
            wanted = set(range(len(header)))
        visit = next((at for at in roles.matches("visit", header) if header[at] in filled), None)
        return pieces_of(replace(table, filled=filled), sorted(wanted), visit)

    def _events(self, reading: Reading, overlaps: Overlaps) -> pa.Table:
        kept, integer = np.flatnonzero(reading.rows.kept), self.description.integer
        columns = {"row": self.description.source.get("rows", 0) + kept, UNDONE: reading.undone[kept]}
        key = np.zeros(len(reading.undone), np.uint64)
        for name in [name for name in ("visit", "account") if name in reading.events]:
            column = reading.events[name]
            if name == "account" or self.request.options.keep_anonymous:
                key = np.where(column.codes == UNKNOWN, key, spread(self._hashes(column), column.codes, 0))
        for name, column in reading.events.items():
            if isinstance(column, Coded):
                codes = column.codes[kept]
                columns[name] = column.ids.take(pa.array(codes, mask=codes == UNKNOWN))
                if (codes != UNKNOWN).any() or name not in integer:
                    integer[name] = integer.get(name, True) and column.integer
            else:
                columns[name] = column[kept]
        if "timezone" in reading.about["time"]:
            columns.setdefault("fold", np.zeros(len(kept), bool))
        columns |= {KEY: key[kept], **dict(zip(MARKS, reading.marks(overlaps), strict=False))}
        schema = self._schema = self._schema or pa.table(columns).schema
        return pa.table(
            [columns.get(each.name, pa.nulls(len(kept), each.type)) for each in schema], schema=schema
        )

    def _hashes(self, column: Coded) -> np.ndarray:
        ids = np.array(list(map(plain_id, column.ids.to_pylist())), object)
        return cast(Any, hash_array)(ids, hash_key=f"{self.seed:016}", categorize=False)

    def _learn(self, reading: Reading) -> None:
        """Add a piece to the description, and hold later pieces to what it has settled."""
        before, own, request = self.description.source, reading.source(), self.request
        self._absences = [each for each in reading.absences if not before or each in self._absences]
        for note in own["notes"]:
            counted = _COUNTED.fullmatch(note)
            start = counted[1] if counted else note
            self._notes[start] = counted and (self._notes.get(start) or 0) + int(counted[2].replace(",", ""))
        notes = [start if count is None else f"{start}{count:,}." for start, count in self._notes.items()]
        rule = own["time"] | before.get("time", {})
        if own["time"].get("clock") != rule.get("clock") or "clock" not in before.get("time", rule):
            rule.pop("clock", None)  # offsets differ, so each time keeps its own local clock
        events = reading.events
        facts = {
            "guests": own.get("guests"),
            "guests_settled": "account" in events and _has_account_0(events["account"]),
            "recent": "time" in events and is_recent(events["time"][reading.rows.kept]),
        }
        settled = {name: True for name, holds in facts.items() if holds}
        source = self.description.source = (own | before | settled) | {
            "time": rule,
            "files": own["files"],
            "rows": before.get("rows", 0) + own["rows"],
            "skipped": dict(Counter(before.get("skipped")) + Counter(own["skipped"])),
            "notes": [*notes[:20], *self._absences],
        }
        settled |= {name: source[name] for name in ("columns", "item_separator")}
        roles = replace(request.wishes.roles, earlier=source["columns"])
        wishes = replace(request.wishes, roles=roles, earlier=request.wishes.earlier | settled)
        order = {"date_order": rule["date_order"]} if "date_order" in rule else {}
        about = request.about | {"time": request.about["time"] | order}
        self.request = replace(request, wishes=wishes, about=about)


def _has_account_0(account: Coded) -> bool:
    code = account.ids.index("0").as_py()
    return code != UNKNOWN and bool((account.codes == code).any())
