"""Protocols: how a log is prepared and split, and what each model is then asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import Any, Literal

import numpy as np

from ..data import splits
from ..data.baskets import basket_codes, baskets_of
from ..data.building import build_log, columns_of, group_codes
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.queries import Queries
from ..data.splits import Split
from ..data.vocabulary import UNKNOWN, Vocabulary
from ..diagnostics.comparison import in_codes, recode_ids
from ..inference.configuration import unknown_name
from ..inference.evaluation.held_out import next_item_queries
from ..models.settings import CheckedSettings, NonNegative
from ..serving.ranking import take_queries

PREPARATIONS = {"ratings": splits.drop_rare, "baskets": splits.prepare_baskets}
HIDEABLE = ("visit", "device", "category")


@dataclass(frozen=True)
class Protocol(CheckedSettings):
    """The `[protocol]` table of an experiment."""

    prepare: Literal["none", "ratings", "baskets"] = "none"  # as the first paper does, or the second
    limits: dict[str, float] = field(default_factory=dict)  # the preparation's, such as `item_events`
    merge: int | None = None  # put 1 to this many users in each account
    shared: NonNegative | None = None  # the share of merged accounts that get more than one
    overlap: bool = False  # whether an account's users may have the same item
    hide: Sequence[str] = ()  # columns that the models do not see
    split: Literal["date", "newest", "newest-of-person", "baskets"] = "date"
    share: NonNegative = 0.1  # of the events, for each held-out part of a split at a date
    test_from: Any = None
    validation_from: Any = None
    ratio: Sequence[float] = (3, 1, 1)  # of training, validation and test baskets
    refit: bool = True  # whether the last fit also sees the validation events
    ask: Literal["next", "basket", "period"] = "next"  # the next event, a hidden item, or all that follows
    queries: int = 10_000  # at most; chosen by lot
    repeats: bool | None = None  # whether lists may hold what the account has had; None lets the log decide
    list_length: int = 10  # for coverage and diversity

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.limits, dict) or not all(
            isinstance(each, Real) for each in (*self.limits.values(), *self.ratio)
        ):
            raise InputError("In [protocol], `limits` is a table of numbers, and `ratio` a list of numbers.")
        known = list(signature(PREPARATIONS[self.prepare]).parameters)[1:] if self.prepare != "none" else []
        for name in self.limits.keys() - known:
            raise unknown_name(f"limit of the preparation {self.prepare}", name, known)
        for name in set(self.hide) - set(HIDEABLE):
            raise unknown_name("column to hide", name, HIDEABLE)
        if self.shared is not None and self.merge is None:
            raise InputError("`shared` is about merged accounts. Set `merge` too.")
        if self.split != "date" and (self.test_from is not None or self.validation_from is not None):
            raise InputError('`test_from` and `validation_from` need split = "date".')

    def prepared(self, log: EventLog) -> EventLog:
        """The log without the rare items, small baskets and so on that the preparation drops."""
        return log if self.prepare == "none" else PREPARATIONS[self.prepare](log, **self.limits)


@dataclass(frozen=True, eq=False)
class Case:
    """A training log and questions in its codes. It has no id that only held-out events have."""

    training: EventLog  # with the known persons, if any
    queries: Queries
    query: np.ndarray  # [target], rising
    target: np.ndarray  # [target] items, `UNKNOWN` where training lacks one
    person: np.ndarray | None  # [target] who made it, numbered over all accounts, or `UNKNOWN`
    unit: np.ndarray  # [target] the user in the source log, on whom intervals are clustered
    protocol: Protocol

    @cached_property
    def visible(self) -> EventLog:
        """What a model is given."""
        source = {name: each for name, each in self.training.source.items() if name == "time"}
        return replace(self.training, person=None, persons=None, source=source)


class Trial:
    """One seed's accounts and split of a log."""

    def __init__(self, source: EventLog, protocol: Protocol, seed: int = 0) -> None:
        self.source, self.protocol, self.seed = source, protocol, seed
        log = protocol.prepared(source)
        if protocol.merge is not None:
            log = splits.merge_accounts(log, seed, protocol.merge, protocol.overlap, protocol.shared)
        self.log = _without(log, protocol.hide) if protocol.hide else log
        self.split = _split(self.log, protocol, seed)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The prepared log's size, as the papers tabulate it."""
        log = self.log
        baskets = int(basket_codes(log).max()) + 1
        return {
            "accounts": len(log.accounts),
            "items": len(log.items),
            "events": len(log),
            "baskets": baskets,
        }

    @cached_property
    def validation(self) -> Case:
        """The case on which settings are chosen."""
        return self._case(self.split.training, self.split.validation, "validation")

    @cached_property
    def test(self) -> Case:
        """The case that is reported."""
        training = self.split.before_test if self.protocol.refit else self.split.training
        return self._case(training, self.split.test, "test")

    def _case(self, training: EventLog, held: EventLog, part: str) -> Case:
        asking = {"next": _next_events, "basket": _hidden_items, "period": _periods}[self.protocol.ask]
        asked = asking(held, self.protocol.queries, self.seed) if len(held) else None
        if asked is None or not len(asked[0]):
            raise InputError(f"The {part} events give nothing to ask. Use a larger log or another protocol.")
        queries, query, target, person = asked
        account = queries.account[query]
        unit = recode_ids(account, held.accounts, self.source.accounts)
        if self.protocol.merge is not None and held.persons is not None:
            unit = recode_ids(person, held.persons, self.source.accounts)
        unit = np.where(unit == UNKNOWN, -1 - query, unit)
        who = None
        if held.person is not None:
            who = np.where(person == UNKNOWN, UNKNOWN, group_codes([account, person]))
        training = _without(training, ())
        target = recode_ids(target, held.items, training.items)
        return Case(training, in_codes(queries, held, training), query, target, who, unit, self.protocol)


def _without(log: EventLog, hidden: Sequence[str]) -> EventLog:
    """The log without some columns, and without the ids that none of its events uses."""
    return build_log({name: each for name, each in columns_of(log).items() if name not in hidden}, log.source)


def _split(log: EventLog, protocol: Protocol, seed: int) -> Split:
    if protocol.split == "date":
        return splits.split_at_date(log, protocol.test_from, protocol.validation_from, protocol.share)
    if protocol.split == "baskets":
        return splits.split_baskets(log, seed, tuple[Any, ...](protocol.ratio))
    if protocol.split == "newest":
        return splits.split_newest(log, seed)
    if log.person is None:
        raise InputError("The split newest-of-person needs known persons. Set `merge` or `person_column`.")
    person = group_codes([log.account, log.person])
    order = np.argsort(person, kind="stable")
    apart = replace(log.take(order), account=person[order], accounts=Vocabulary(np.arange(person.max() + 1)))
    return Split(log, splits.split_newest(apart, seed).part[np.argsort(order)])


# Queries, and for each target its query, its item and its person within the account.
Questions = tuple[Queries, np.ndarray, np.ndarray, np.ndarray]


def _persons(held: EventLog) -> np.ndarray:
    return np.full(len(held), UNKNOWN) if held.person is None else held.person


def _some(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng([seed, 1]).permutation(count)[:most])


def _next_events(held: EventLog, most: int, seed: int) -> Questions:
    queries, asked = next_item_queries(held, most)
    return queries, np.arange(len(asked)), held.item[asked], _persons(held)[asked]


def _hidden_items(held: EventLog, most: int, seed: int) -> Questions:
    queries, hidden = splits.basket_queries(held, seed)
    baskets = baskets_of(held)
    person = _persons(held)[baskets.first[baskets.sizes > 1]]
    some = _some(len(queries), most, seed)
    return take_queries(queries, some), np.arange(len(some)), hidden[some], person[some]


def _periods(held: EventLog, most: int, seed: int) -> Questions:
    accounts = np.unique(held.account[held.account != UNKNOWN])
    accounts = accounts[_some(len(accounts), most, seed)]
    firsts = np.unique(group_codes([held.account, held.item]), return_index=True)[1]
    firsts = firsts[np.isin(held.account[firsts], accounts)]
    time = np.full(len(accounts), np.nan if held.time is None else held.time.min())
    nobody = np.full(len(accounts), UNKNOWN, np.int32)
    queries = Queries(accounts, time, nobody, np.zeros(len(accounts) + 1, np.int64), nobody[:0])
    return queries, np.searchsorted(accounts, held.account[firsts]), held.item[firsts], _persons(held)[firsts]
