"""The one place where columns become an event log, in its canonical order."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .events import PER_EVENT, VOCABULARIES, Cue, EventLog
from .vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of ids, as positions in a list of distinct texts that may be unsorted or unused."""

    codes: np.ndarray  # int32, `UNKNOWN` where blank
    ids: pa.Array
    integer: bool = False

    @classmethod
    def of(cls, codes: np.ndarray, vocabulary: Vocabulary) -> Self:
        return cls(codes, pa.array(vocabulary.ids, pa.string()), vocabulary.integer)

    @classmethod
    def numbered(cls, codes: np.ndarray) -> Self:
        """A column whose ids are its codes."""
        return cls(codes, pa.array(np.arange(codes.max(initial=-1) + 1)).cast(pa.string()), integer=True)

    def __getitem__(self, which: np.ndarray) -> Self:
        return replace(self, codes=self.codes[which])

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.ids.to_numpy(zero_copy_only=False), self.integer)

    def codes_in(self, vocabulary: Vocabulary) -> np.ndarray:
        """Each cell's code in another vocabulary."""
        return np.append(vocabulary.codes(self.ids.to_pylist()), np.int32(UNKNOWN))[self.codes]

    def tidy(self) -> Self:
        """The same column with only the ids in use, sorted as text."""
        used = np.zeros(len(self.ids) + 1, bool)
        used[self.codes] = True
        kept = np.flatnonzero(used[:-1])
        kept = kept[pc.sort_indices(self.ids.take(kept)).to_numpy()]
        renumbered = np.full(len(used), UNKNOWN, np.int32)
        renumbered[kept] = np.arange(len(kept))
        return replace(self, codes=renumbered[self.codes], ids=self.ids.take(kept))


Columns = dict[str, Any]  # `Coded` for ids, plain arrays for the rest


def build_log(columns: Columns, source: dict[str, Any] | None = None) -> EventLog:
    """Sort events and their ids. Only `item` is required.

    The keys are `account`, `item`, `time`, `fold`, `row`, `visit`, `person`, `category` and `quantity`.
    Under any other key, a `Coded` column is a cue and a plain array is a numeric column.
    The dictionary is emptied on the way, so that a large log is never held twice.
    """
    size = len(columns["item"].codes)
    columns.setdefault("account", Coded.numbered(np.full(size, UNKNOWN, np.int32)))
    events, ids = {}, {}
    others = sorted(columns.keys() - {*PER_EVENT, *VOCABULARIES})
    cue_names = [name for name in others if isinstance(columns[name], Coded)]
    number_names = [name for name in others if name not in cue_names]
    for name in [name for name in VOCABULARIES if name in columns] + cue_names:
        column = columns.pop(name).tidy()
        if name == "visit":
            column = _visits_within_accounts(column, events["account"], columns.get("time"))
        events[name], ids[name] = column.codes, replace(column, codes=np.zeros(0, np.int32))
    del column
    pa.default_memory_pool().release_unused()
    item_category = None
    if "category" in events:
        item_category = np.full(len(ids["item"].ids), UNKNOWN, np.int32)
        np.maximum.at(item_category, events["item"], events.pop("category"))
    events |= {name: columns.pop(name) for name in list(columns)}
    keys = ("account", "time", "visit", "item", *cue_names, "person", "fold", *number_names)
    order = sort_order([events[name] for name in keys if name in events])
    for name in events:
        events[name] = events[name][order]
    events.setdefault("row", order)
    del order
    pa.default_memory_pool().release_unused()
    events |= {
        "cues": {name: Cue(events.pop(name), ids.pop(name).vocabulary()) for name in cue_names},
        "numbers": {name: events.pop(name).astype(float, copy=False) for name in number_names},
    }
    vocabularies = {VOCABULARIES[name]: each.vocabulary() for name, each in ids.items()}
    return EventLog(**vocabularies, **events, item_category=item_category, source=source or {})


def columns_of(log: EventLog) -> Columns:
    """A log's events as `build_log` takes them."""
    columns: Columns = {name: Coded.of(*pair) for name, pair in log.id_columns().items()}
    return (
        columns
        | log.numbers
        | {
            name: each
            for name in ("row", "time", "fold", "quantity")
            if (each := getattr(log, name)) is not None
        }
    )


def compact(log: EventLog) -> EventLog:
    """The same events without the ids that none of them uses. Codes change."""
    return build_log(columns_of(log), log.source)


def sort_order(keys: Sequence[np.ndarray]) -> np.ndarray:
    """The stable order by the first key, then the second, and so on.

    Keys are packed into one integer while they fit, and only ties go on to the remaining keys, which is
    several times faster than `np.lexsort`.
    """
    size = len(keys[0])
    packed, room, taken = np.zeros(size, np.int64), 2**63, 0
    for key in keys if size else ():
        if key.dtype.kind == "f" and not (np.ptp(key) < 2**31 and np.array_equal(key, np.floor(key))):
            key = np.unique(key, return_inverse=True)[1]
        lowest = int(key.min())
        span = int(key.max()) - lowest + 1
        if span > room:
            break
        packed *= span
        np.add(packed, key, out=packed, dtype=np.int64, casting="unsafe")
        packed -= lowest
        room, taken = room // span, taken + 1
    if room >= size:
        # The position fits as well, so a plain sort of the values is enough.
        packed *= size
        packed += np.arange(size)
        packed.sort()
        order = packed % max(size, 1)
        if taken == len(keys):
            return order
        packed -= order
    else:
        order = np.argsort(packed)
        packed.sort()
    same = packed[1:] == packed[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    run, among = packed[tied], order[tied]
    del packed
    run = np.cumsum(np.diff(run, prepend=-1) != 0)
    rest = [run, *(key[among] for key in keys[taken:]), among]
    order[tied] = among[sort_order(rest) if taken > 1 else np.lexsort(rest[::-1])]
    return order


def group_codes(keys: Sequence[np.ndarray]) -> np.ndarray:
    """Number the distinct combinations of `keys` from 0, in sorted order."""
    order = sort_order(keys)
    differs = np.zeros(len(order), bool)
    for key in keys:
        ordered = key[order]
        differs[1:] |= ordered[1:] != ordered[:-1]
    codes = np.empty(len(order), np.int32)
    codes[order] = np.cumsum(differs, dtype=np.int32)
    return codes


def occurrences(keys: Sequence[np.ndarray], *by: np.ndarray) -> np.ndarray:
    """How many rows with the same `keys` come before each, in the order of `by` and then of the rows."""
    group = group_codes(keys)
    order, found = sort_order([group, *by]), np.empty(len(group), np.int32)
    found[order] = np.arange(len(group)) - group[order].searchsorted(group[order])
    return found


def _visits_within_accounts(visit: Coded, account: np.ndarray, time: np.ndarray | None) -> Coded:
    """Give each account its own visits. Events with a blank visit share one if they share their time."""
    owner = np.empty(len(visit.ids) + 1, np.int32)
    owner[visit.codes] = account
    if UNKNOWN not in visit.codes and np.array_equal(owner[visit.codes], account):
        return visit
    keys = [visit.codes, account]
    if time is not None and visit.codes.min(initial=0) == UNKNOWN:
        keys.append(np.where(visit.codes == UNKNOWN, time, time.min()))
    codes = group_codes(keys)
    named = np.empty(codes.max(initial=-1) + 1, np.int32)
    named[codes] = visit.codes
    blank = named == UNKNOWN
    ids = visit.ids.take(pa.array(named, mask=blank)).fill_null("")
    return Coded(codes, ids, visit.integer and not blank.any())
