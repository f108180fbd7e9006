"""The papers' ways to prepare a log, and to split one into training, validation and test events."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .baskets import basket_codes, baskets_of
from .building import Coded, build_log, columns_of, compact, group_codes
from .errors import InputError
from .events import EventLog
from .moments import moment
from .queries import Queries
from .times import iso
from .vocabulary import UNKNOWN

TRAINING, VALIDATION, TEST = range(3)


@dataclass(frozen=True, eq=False)
class Split:
    """A log in three parts. All keep the whole log's codes, so an id may have no training events."""

    log: EventLog
    part: np.ndarray  # [event] TRAINING, VALIDATION or TEST

    def __post_init__(self) -> None:
        for name, part in (("training", TRAINING), ("test", TEST)):
            if part not in self.part:
                raise InputError(f"The split leaves no {name} events. Use a larger log or another protocol.")

    @property
    def training(self) -> EventLog:
        return self.log.take(self.part == TRAINING)

    @property
    def validation(self) -> EventLog:
        return self.log.take(self.part == VALIDATION)

    @property
    def test(self) -> EventLog:
        return self.log.take(self.part == TEST)

    @property
    def before_test(self) -> EventLog:
        """Training and validation events, for the last fit once the settings are chosen."""
        return self.log.take(self.part != TEST)


def drop_rare(log: EventLog, item_events: int = 10, account_events: int = 5) -> EventLog:
    """Kabutoya et al.'s preparation: drop items with too few events, and then accounts with too few."""
    log = log.take((log.account != UNKNOWN) & (np.bincount(log.item)[log.item] >= item_events))
    return _prepared(log.take(np.bincount(log.account)[log.account] >= account_events))


def merge_accounts(
    log: EventLog, seed: int = 0, most: int = 5, overlap: bool = False, shared: float | None = None
) -> EventLog:
    """Make shared accounts of 1 to `most` random users, who become the known persons.

    Where two users of an account have the same item, one of them keeps it, by lot, unless `overlap` is set.
    With `shared`, that share of the accounts get 2 to `most` users, and the others one.
    """
    if most < 1 or not len(log.accounts):
        raise InputError("Merging needs a log with accounts, and room for at least one user in each.")
    if shared is not None and not (0 <= shared <= 1 and most > 1):
        raise InputError(
            "The share of shared accounts must lie from 0 to 1, with room for two users in each."
        )
    log, rng, users = log.take(log.account != UNKNOWN), np.random.default_rng(seed), len(log.accounts)
    sizes = rng.integers(1 if shared is None else 2, most + 1, users)
    if shared is not None:
        sizes[np.diff(np.floor(np.arange(users + 1) * shared)) == 0] = 1
    places = np.repeat(np.arange(users, dtype=np.int32), sizes)[:users]
    account = rng.permutation(places)[log.account]
    columns = columns_of(log)
    columns |= {"person": columns["account"], "account": Coded.numbered(account)}
    if log.visit is not None:
        columns["visit"] = Coded.numbered(rng.permutation(log.visit.max() + 1).astype(np.int32)[log.visit])
    if not overlap:
        joint, own = group_codes([account, log.item]), group_codes([log.account, log.item])
        lot = rng.permutation(own.max() + 1)[own]
        winner = np.zeros(joint.max() + 1, lot.dtype)
        np.maximum.at(winner, joint, lot)
        columns = {name: column[lot == winner[joint]] for name, column in columns.items()}
    return build_log(columns, log.source)


def split_newest(log: EventLog, seed: int = 0) -> Split:
    """Each account's newest event is its test, and the second newest its validation.

    Ties are settled by lot. Every account keeps a training event.
    """
    time = _times(log)
    order = np.lexsort((np.random.default_rng(seed).random(len(log)), time, log.account))
    place, part = np.arange(len(log)), np.full(len(log), TRAINING, np.int8)
    newer = log.starts[log.account + 1] - 1 - place
    held = (log.account != UNKNOWN) & (place > log.starts[log.account]) & (newer < 2)
    part[order[held]] = np.where(newer[held] == 0, TEST, VALIDATION)
    return Split(log, part)


def prepare_baskets(
    log: EventLog, item_share: float = 0.05, basket_items: int = 3, account_baskets: int = 3
) -> EventLog:
    """Ueno and Sasano's preparation, with each basket as a visit of distinct items.

    In this order it drops items in over `item_share` of the baskets, small baskets, and accounts with few
    baskets. Anonymous baskets stay.
    """
    basket = basket_codes(log)
    rows = np.unique(group_codes([basket, log.item]), return_index=True)[1]
    rows = rows[np.bincount(log.item[rows])[log.item[rows]] <= item_share * (basket.max() + 1)]
    rows = rows[np.bincount(basket[rows])[basket[rows]] >= basket_items]
    owners = log.account[rows[np.unique(basket[rows], return_index=True)[1]]]
    enough = np.bincount(owners + 1, minlength=len(log.accounts) + 1) >= account_baskets
    rows = rows[(log.account[rows] == UNKNOWN) | enough[log.account[rows] + 1]]
    if log.visit is None:
        visit = Coded.numbered(basket.astype(np.int32))
        log = replace(log, visit=visit.codes, visits=visit.vocabulary())
    return _prepared(log.take(rows))


def split_baskets(log: EventLog, seed: int = 0, ratio: tuple[float, float, float] = (3, 1, 1)) -> Split:
    """Deal whole baskets at random to training, validation and test, in this ratio."""
    if len(ratio) != 3 or min(ratio) < 0 or not sum(ratio):
        raise InputError(f"The ratio needs three sizes, for training, validation and test, not {ratio}.")
    basket = basket_codes(log)
    count = basket.max() + 1
    ends = np.round(np.cumsum(ratio) / sum(ratio) * count)
    parts = np.searchsorted(ends, np.random.default_rng(seed).permutation(count), side="right")
    return Split(log, parts.astype(np.int8)[basket])


def split_at_date(
    log: EventLog, test_from: Any = None, validation_from: Any = None, share: float = 0.1
) -> Split:
    """Events from `test_from` on are the test, and those from `validation_from` up to it the validation.

    A date left out is set so that about `share` of the events fall in its part. A visit that spans a date
    goes whole to the later side.
    """
    if not 0 < share < 0.5:
        raise InputError(f"The share of events to hold out must lie between 0 and 0.5, not {share}.")
    time, rule = _times(log), log.source.get("time")
    if log.visit is not None:
        ends = np.full(log.visit.max() + 1, -np.inf)
        np.maximum.at(ends, log.visit, time)
        time = ends[log.visit]
    ordered, size = np.sort(time), max(1, round(share * len(log)))
    test = ordered[-size] if test_from is None else moment(test_from, rule, "test_from")
    if not ordered[0] < test <= ordered[-1]:
        raise InputError(
            f"Cannot split at {iso(test)}: the log runs from {iso(ordered[0])} to {iso(ordered[-1])}."
        )
    if validation_from is None:
        validation = ordered[max(np.searchsorted(ordered, test) - size, 0)]
        validation = validation if validation > ordered[0] else test
    elif (validation := moment(validation_from, rule, "validation_from")) > test:
        raise InputError(f"validation_from must not be later than test_from, which is {iso(test)}.")
    return Split(log, np.searchsorted([validation, test], time, side="right").astype(np.int8))


def basket_queries(held: EventLog, seed: int = 0) -> tuple[Queries, np.ndarray]:
    """Hide one item, by lot, of each basket with two or more. Returns the queries and the hidden items."""
    baskets = baskets_of(held)
    baskets = baskets.take(baskets.sizes > 1)
    hidden = baskets.starts[:-1] + np.random.default_rng(seed).integers(baskets.sizes)
    time = np.full(len(baskets), np.nan) if baskets.time is None else baskets.time
    nobody = np.full(len(baskets), UNKNOWN, np.int32)
    starts = baskets.starts - np.arange(len(baskets) + 1)
    queries = Queries(baskets.account, time, nobody, starts, np.delete(baskets.items, hidden))
    return queries, baskets.items[hidden]


def _times(log: EventLog) -> np.ndarray:
    if log.time is None:
        raise InputError("This split needs times, and the log has none. Split its baskets at random instead.")
    return log.time


def _prepared(log: EventLog) -> EventLog:
    if not len(log):
        raise InputError("The preparation's limits leave no events. Lower them, or use a larger log.")
    return compact(log)
