"""Adding new events to a log, and taking accounts out of it."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .building import Coded, Columns, build_log, columns_of, compact, group_codes, occurrences
from .errors import InputError
from .events import UNDONE_ROWS, EventLog
from .returns import returned
from .vocabulary import UNKNOWN, WHOLE_NUMBER


@dataclass(frozen=True, eq=False)
class Joined:
    log: EventLog
    old_events: np.ndarray  # where each of the old log's events is in `log`
    added: np.ndarray  # mask over `log`
    repeated: int  # new events that the old log already had
    new_accounts: int
    new_items: int
    undone: np.ndarray | None = None  # mask over `log`: the purchases of orders that the new log calls off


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
        both[name].codes for name in ("account", "item", "visit", *old.cues) if name in both and name in after
    ]
    for name, numbers in old.numbers.items():
        both[name] = np.append(numbers, new.numbers.get(name, np.full(len(new), np.nan)))
    if old.time is not None and new.time is not None:
        both["time"] = np.concatenate([old.time, new.time])
        keys.append(both["time"])
        if old.fold is not None or new.fold is not None:
            folds = [np.zeros(len(log), bool) if log.fold is None else log.fold for log in (old, new)]
            both["fold"] = np.concatenate(folds)
    if old.quantity is not None or new.quantity is not None:
        both["quantity"] = np.concatenate([_quantities(old), _quantities(new)])
        keys.append((both["quantity"] < 0).astype(np.int8))
    is_named = np.append(np.zeros(size, bool), np.isin(new.row, new.source.get(UNDONE_ROWS, [])))
    order = _orders(both)
    # With no order id and no time, an undone row cannot be told to be of any purchase.
    is_vague = (is_named & (order == UNKNOWN) & ("time" not in both)).astype(np.int8)
    keys.append(is_vague)
    kept = np.flatnonzero(np.append(np.ones(size, bool), _beyond(keys, size) | keep_repeated))
    is_undone = None
    if is_named.any() and not keep_repeated:
        is_undone = _undone(_lines(both, order, is_vague), size, kept, is_named)
    rows_before = _row_count(old)
    rows = rows_before + _row_count(new)
    if "category" in both:
        # An item keeps the category that it had.
        item, category = both["item"].codes, both["category"].codes
        had = np.full(len(both["item"].ids), UNKNOWN, np.int32)
        had[item[:size]] = category[:size]
        both["category"] = replace(
            both["category"], codes=np.where(had[item] == UNKNOWN, category, had[item])
        )
    source = old.source | {"rows": rows, "excluded_items": new.source.get("excluded_items", [])}
    source |= {name: new.source[name] for name in ("where", "min_duration") if name in new.source}
    log = build_log({name: column[kept] for name, column in both.items()}, source)
    origin = kept[log.row]
    added = origin >= size
    old_events = np.empty(size, np.int64)
    old_events[origin[~added]] = np.flatnonzero(~added)
    returns = new.returns and replace(new.returns, row=new.returns.row + rows_before)
    if old.returns and returns:
        returns = _together(old.returns, returns)
    row = np.concatenate([old.row, new.row + rows_before])[origin]
    log = replace(log, row=row, returns=returns or old.returns)
    undone = None if is_undone is None else is_undone[origin]
    return Joined(log, old_events, added, len(new) - int(added.sum()), *_newcomers(old, log), undone)


def _orders(both: Columns) -> np.ndarray:
    """Each event's visit, or `UNKNOWN` if that has no id."""
    if "visit" not in both:
        return np.full(len(both["item"].codes), UNKNOWN, np.int32)
    visit = both["visit"]
    has_id = np.append(pc.not_equal(visit.ids, "").to_numpy(zero_copy_only=False), False)
    return np.where(has_id[visit.codes], visit.codes, UNKNOWN)


def _lines(both: Columns, order: np.ndarray, is_vague: np.ndarray) -> np.ndarray:
    """A number for each item of an order, which goes by its id or else by its time."""
    keys = [both["account"].codes, both["item"].codes, order, is_vague]
    keys += [np.where(order == UNKNOWN, both["time"], 0)] if "time" in both else []
    keys += [(both["quantity"] < 0).astype(np.int8)] if "quantity" in both else []
    return group_codes(keys)


def _undone(line: np.ndarray, size: int, kept: np.ndarray, is_named: np.ndarray) -> np.ndarray:
    """Which of the `kept` events go, since the new ones, which follow the first `size`, name them as undone.

    As many of an order's equal lines stay as the new log has in force. If it lists fewer than the old log
    has, all stay, since one refund sent twice would look like two.
    """
    old, live, named = (
        np.bincount(each, minlength=line.max() + 1)
        for each in (line[:size], line[size:][~is_named[size:]], line[is_named])
    )
    staying, own, found = np.where(live + named < old, old, live), line[kept], np.zeros(len(line), bool)
    found[kept] = (named[own] > 0) & (occurrences([own], is_named[kept].astype(np.int8)) >= staying[own])
    return found


@dataclass(frozen=True, eq=False)
class Settled:
    remaining: EventLog  # the old log without the purchases that have now been returned
    kept: np.ndarray  # mask over the old log
    joined: Joined  # of `remaining` and the new events
    returns: int  # that the old log did not have
    unsure: int  # of them, those that may undo a purchase whose quantity is not known


def join_and_settle(old: EventLog, new: EventLog) -> Settled:
    """`join`, after which returns, and then cancelled orders, undo purchases as they would in one file.

    `new` may hold its returns as events. Those that `old` has already count once, as other events do.
    """
    before, after = (_together(log, log.returns) if log.returns else log for log in (old, new))
    joined = join(before, after)
    whole, quantity = joined.log, joined.log.quantity
    quantity = np.ones(len(whole)) if quantity is None else quantity
    if joined.undone is None and not (quantity < 0).any():
        return Settled(old, np.ones(len(old), bool), joined, 0, 0)
    counted = np.where(whole.account == UNKNOWN, np.nan, quantity)
    gone = (quantity < 0) | returned(whole.account, whole.item, whole.time, counted)
    returns = replace(compact(whole.take(gone)), source={"time": whole.source.get("time", {})})
    returns, gone = returns if gone.any() else None, gone if joined.undone is None else gone | joined.undone
    kept = ~np.isin(old.row, whole.row[gone])
    if not kept.any():
        raise InputError("These rows cancel every event that the model has. Fit again on the whole log.")
    remaining = old if kept.all() else compact(old.take(kept))
    log = replace(compact(whole.take(~gone)), returns=returns)
    by_row = np.argsort(log.row)
    old_events, added = by_row[log.row[by_row].searchsorted(remaining.row)], np.ones(len(log), bool)
    added[old_events] = False
    pair, fresh = whole.account.astype(np.int64) << 32 | whole.item, joined.added & (quantity < 0)
    return Settled(
        remaining,
        kept,
        Joined(log, old_events, added, joined.repeated, *_newcomers(old, log)),
        int(fresh.sum()),
        int(np.isin(pair[fresh], pair[np.isnan(quantity)]).sum()),
    )


def _together(first: EventLog, second: EventLog) -> EventLog:
    """All events of two parts of one input, with the rows that they have and without their `returns`."""
    joined = join(replace(first, returns=None), replace(second, returns=None), keep_repeated=True)
    row = joined.log.row - joined.added * _row_count(first)
    return replace(joined.log, row=row, source=first.source)


def _row_count(log: EventLog) -> int:
    return max(log.source.get("rows", 0), int(log.row.max(initial=-1)) + 1)


def _quantities(log: EventLog) -> np.ndarray:
    """Without the column, a row is one unit. Older model files had the column, but did not keep it."""
    if log.quantity is not None:
        return log.quantity
    return np.full(len(log), np.nan if "quantity" in log.source.get("columns", ()) else 1, np.float32)


def _newcomers(old: EventLog, log: EventLog) -> tuple[int, int]:
    """How many of `log`'s accounts, and of its items, `old` lacks."""
    accounts, items = old.accounts.codes(log.accounts.ids), old.items.codes(log.items.ids)
    return int(np.count_nonzero(accounts == UNKNOWN)), int(np.count_nonzero(items == UNKNOWN))


def forget(log: EventLog, accounts: Iterable[object]) -> tuple[EventLog, np.ndarray]:
    """The log without these accounts or any id that only they used, and a mask of the events kept."""
    accounts = list(accounts)
    codes, returns = log.accounts.codes(accounts), log.returns
    unknown = codes == UNKNOWN
    if returns:
        theirs = returns.accounts.codes(accounts)
        unknown &= theirs == UNKNOWN  # an account may have returned all that it bought
        others = ~np.isin(returns.account, theirs)
        returns = compact(returns.take(others)) if others.any() else None
    if unknown.any():
        name = accounts[int(np.argmax(unknown))]
        twin = log.accounts.apart_from_zeros(name)
        hint = "" if twin is None else f" It has {twin!r}, which differs by leading zeros."
        raise InputError(f"The model has no account {name!r}, so nothing was forgotten.{hint}")
    kept = ~np.isin(log.account, codes[codes != UNKNOWN])
    if not kept.any():
        raise InputError("Forgetting these accounts would leave no events. Delete the model file instead.")
    return replace(compact(log.take(kept)), source=log.source | {"notes": []}, returns=returns), kept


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
    whole = pc.all(pc.match_substring_regex(spelled, WHOLE_NUMBER), min_count=0).as_py()
    return Coded(codes, merged.dictionary, old.integer and (new.integer or whole))


def _beyond(keys: list[np.ndarray], size: int) -> np.ndarray:
    """Which of the events after the first `size` outnumber their equals among those."""
    group = group_codes(keys)
    had = np.bincount(group[:size], minlength=group.max() + 1)
    return occurrences([group[size:]]) >= had[group[size:]]
