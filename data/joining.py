"""Adding new events to a log, and taking accounts out of it."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .building import Coded, Columns, build_log, columns_of, compact, group_codes
from .errors import InputError
from .events import EventLog
from .vocabulary import UNKNOWN


@dataclass(frozen=True, eq=False)
class Joined:
    log: EventLog
    old_events: np.ndarray  # where each of the old log's events is in `log`
    added: np.ndarray  # mask over `log`
    repeated: int  # new events that the old log already had
    new_accounts: int
    new_items: int


def join(old: EventLog, new: EventLog, keep_repeated: bool = False) -> Joined:
    """The old log with the events that it lacks, in the old log's columns.

    Equal events are counted: if the old log has an event twice and the new one three times, one is added.
    With `keep_repeated`, as for two parts of one log, all three are.
    The new events' `row` goes on from the old input's last.
    """
    if old.time is not None and new.time is None:
        raise InputError("The new events have no times, and the model's have. Name them with --time-column.")
    if old.source.get("time", {}).get("timezone") != new.source.get("time", {}).get("timezone"):
        raise InputError("The new events must be read with the same --timezone as the model's.")
    if not len(old.accounts) and new.visit is None:
        raise InputError(
            "The new events have no baskets, and the model's have. Name them with --visit-column."
        )
    before, after, size = columns_of(old), columns_of(new), len(old)
    both: Columns = {name: _stacked(before[name], after.get(name), len(new)) for name in old.id_columns()}
    keys = [
        both[name].codes for name in ("account", "item", "visit", "device") if name in both and name in after
    ]
    if old.time is not None and new.time is not None:
        both["time"] = np.concatenate([old.time, new.time])
        keys.append(both["time"])
    kept = np.flatnonzero(np.append(np.ones(size, bool), _beyond(keys, size) | keep_repeated))
    rows_before = max(old.source.get("rows", 0), int(old.row.max(initial=-1)) + 1)
    rows = rows_before + max(new.source.get("rows", 0), int(new.row.max(initial=-1)) + 1)
    if "category" in both:
        # An item keeps the category that it had.
        item, category = both["item"].codes, both["category"].codes
        had = np.full(len(both["item"].ids), UNKNOWN, np.int32)
        had[item[:size]] = category[:size]
        both["category"] = replace(
            both["category"], codes=np.where(had[item] == UNKNOWN, category, had[item])
        )
    source = old.source | {"rows": rows, "excluded_items": new.source.get("excluded_items", [])}
    log = build_log({name: column[kept] for name, column in both.items()}, source)
    origin = kept[log.row]
    added = origin >= size
    old_events = np.empty(size, np.int64)
    old_events[origin[~added]] = np.flatnonzero(~added)
    log = replace(log, row=np.concatenate([old.row, new.row + rows_before])[origin])
    return Joined(
        log,
        old_events,
        added,
        repeated=len(new) - int(added.sum()),
        new_accounts=int(np.count_nonzero(old.accounts.codes(log.accounts.ids) == UNKNOWN)),
        new_items=int(np.count_nonzero(old.items.codes(log.items.ids) == UNKNOWN)),
    )


def forget(log: EventLog, accounts: Iterable[object]) -> tuple[EventLog, np.ndarray]:
    """The log without these accounts or any id that only they used, and a mask of the events kept."""
    accounts = list(accounts)
    codes = log.accounts.codes(accounts)
    if UNKNOWN in codes:
        name = accounts[int(np.argmin(codes))]
        twin = log.accounts.apart_from_zeros(name)
        hint = "" if twin is None else f" It has {twin!r}, which differs by leading zeros."
        raise InputError(f"The model has no account {name!r}, so nothing was forgotten.{hint}")
    kept = ~np.isin(log.account, codes)
    if not kept.any():
        raise InputError("Forgetting these accounts would leave no events. Delete the model file instead.")
    return replace(compact(log.take(kept)), source=log.source | {"notes": []}), kept


def _stacked(old: Coded, new: Coded | None, size: int) -> Coded:
    """One column after the other. A new id that finds an old one takes its spelling."""
    if new is None:
        return replace(old, codes=np.append(old.codes, np.full(size, UNKNOWN, np.int32)))
    found = pc.index_in(new.ids, old.ids).fill_null(UNKNOWN).to_numpy().copy()
    missing = np.flatnonzero(found == UNKNOWN)
    if len(missing):
        found[missing] = old.vocabulary().codes(new.ids.take(missing).to_pylist())
    spelled = pc.coalesce(old.ids.take(pa.array(found, mask=found == UNKNOWN)), new.ids)
    ids = pa.concat_arrays([old.ids, spelled])
    merged = pc.if_else(pc.equal(ids, ""), None, ids).dictionary_encode()  # blank visits are listed as ""
    renumbered = np.append(merged.indices.fill_null(UNKNOWN).to_numpy(), np.int32(UNKNOWN))
    codes = np.concatenate([renumbered[old.codes], renumbered[len(old.ids) :][new.codes]])
    whole = pc.all(pc.match_substring_regex(spelled, r"^(0|-?[1-9]\d{0,17})$"), min_count=0).as_py()
    return Coded(codes, merged.dictionary, old.integer and (new.integer or whole))


def _beyond(keys: list[np.ndarray], size: int) -> np.ndarray:
    """Which of the events after the first `size` outnumber their equals among those."""
    group = group_codes(keys)
    had = np.bincount(group[:size], minlength=group.max() + 1)
    order = np.argsort(group[size:], kind="stable")
    ordered = group[size:][order]
    beyond = np.empty(len(order), bool)
    beyond[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered) >= had[ordered]
    return beyond
