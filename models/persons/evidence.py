"""A model's evidence about persons, as data that is saved with a fit; and a log as that evidence shows it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from ...data.errors import InputError
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN, Vocabulary
from .categorical import Hour, OwnItems, Week, Weekday
from .clock import DAY, HOUR
from .component import Component, Observations, Power, Readings, Table, Term
from .gaussian import Gaussian, Period
from .groups import previous, spans, starts_of
from .relative import Relative
from .seating import Seating
from .sittings import Sittings, Viewings
from .tastes import ITEMS, Tastes
from .ties import Ties

STOCK = {
    kind.__name__: kind
    for kind in (Seating, Tastes, Hour, Weekday, Week, OwnItems, Relative, Gaussian, Period)
}
NEIGHBOURS, NEAR, SAME_HOUR = (2, 3, 5, 8), 10 * DAY, 2 * HOUR  # viewings away, and seconds
CONTRAST = (0.2, 0.45)  # shares that count for nothing, as when one series gives way to the next, and in full
Kind = TypeVar("Kind", bound=Component)


@dataclass(frozen=True, eq=False)
class Observed:
    """A log as every method sees it. One person makes a whole unit, and units are sorted by account."""

    unit: np.ndarray  # [event]
    starts: np.ndarray  # [account + 1] of the units
    ties: sparse.csr_array  # [unit, unit]: the log odds on one person's having made both
    tables: dict[str, list[Table]]  # by component
    drawn: np.ndarray  # the events that draw a topic, in the order of the entries of the tastes' tables

    @property
    def units(self) -> int:
        return int(self.starts[-1])

    def per_unit(self, labels: np.ndarray) -> np.ndarray:
        """The greatest of each unit's events' `labels`, which are `UNKNOWN` where there is none."""
        found = np.full(self.units, UNKNOWN, np.int32)
        np.maximum.at(found, self.unit, labels.astype(np.int32))
        return found


@dataclass(frozen=True)
class Missing(Component):
    """Stands for a component that a user's model file defines, in a fit that was loaded without the file."""

    kind: str = ""
    saved: Any = None

    @property
    def terms(self) -> Sequence[Term]:
        return []


@dataclass(frozen=True)
class Evidence:
    """What a model reads of a log. Without `sittings`, each event is an observation and a unit of its own."""

    components: tuple[Component, ...]
    sittings: Sittings | None = None
    ties: Ties = Ties()

    def __post_init__(self) -> None:
        names = [component.name for component in self.components]
        if len(set(names)) < len(names):
            raise InputError(
                f"Two kinds of evidence are named {max(names, key=names.count)!r}. Rename the column."
            )
        if not any(isinstance(component, Tastes) for component in self.components):
            raise InputError("A model's evidence must have Tastes, from which its lists come.")

    def find(self, kind: type[Kind]) -> Kind | None:
        """The first component of a kind."""
        return next((component for component in self.components if isinstance(component, kind)), None)

    @cached_property
    def tastes(self) -> Tastes:
        return next(component for component in self.components if isinstance(component, Tastes))

    @cached_property
    def seating(self) -> Seating | None:
        """None in a model with one person in each account."""
        return self.find(Seating)

    @property
    def hyperparameters(self) -> set[str]:
        """The names of the priors that it reads."""
        terms = [*ITEMS, *(term for component in self.components for term in component.terms)]
        return {name for term in terms for name in term.hyperparameters}

    def require_code(self, wanted: str) -> None:
        if missing := self.find(Missing):
            raise InputError(
                f"This fit's evidence {missing.name!r} is a {missing.kind}, from its own model file. "
                f"For {wanted}, give that file with --model-file, or load(path, model_file=...)."
            )

    def observe(self, log: EventLog, known: np.ndarray | None = None) -> Observed:
        """The log's statistics. No unit holds two `known` persons' events. No account depends on another."""
        self.require_code("this")
        if self.sittings is None:
            event = unit = of_event = np.arange(len(log))
            run, link, contrast, pairs = log.item, np.zeros(len(log)), np.ones(len(log)), None
        else:
            viewings = self.sittings.viewings(log, known)
            event, of_event, link = viewings.event, viewings.of_event, self.sittings.links(viewings)
            run = self.ties.runs(viewings)
            unit = self.ties.units(viewings, run, link, None if known is None else known[event])
            contrast, pairs = _contrast(viewings), self.ties.pairs(viewings, run, link)
        account, units = log.account[event], int(unit.max(initial=UNKNOWN)) + 1
        is_return = (
            previous(account, log.item[event]) != UNKNOWN if self.sittings else np.zeros(len(log), bool)
        )
        seen = Observations(Readings.of_events(log, event), account, unit, link, is_return, contrast, run)
        owner = np.zeros(units, np.int32)
        owner[unit] = account
        return Observed(
            unit[of_event].astype(np.int32),
            starts_of(np.bincount(owner, minlength=len(log.accounts))),
            sparse.csr_array((units, units)) if pairs is None else pairs.between(unit, units),
            {component.name: component.tables(seen) for component in self.components},
            event[self.tastes.drawn(seen)],
        )

    def describe(self) -> dict[str, Any]:
        """The evidence as JSON."""
        components = [
            each.saved if isinstance(each, Missing) else {"kind": _kind(each), "fields": asdict(each)}
            for each in self.components
        ]
        return asdict(replace(self, components=(self.tastes,))) | {"components": components}

    @classmethod
    def from_description(cls, described: dict[str, Any], module: ModuleType | None = None) -> Self:
        """What `describe` was given. Only the stock components and those of `module` are made."""

        def component(saved: dict[str, Any]) -> Component:
            kind, given = saved["kind"], saved["fields"] | {"power": Power(**saved["fields"]["power"])}
            own = kind.removeprefix("own:")
            if kind == own:
                return STOCK[kind](**given)
            if module is None:
                return Missing(given["name"], kind=own, saved=saved)
            made = getattr(module, own, None)
            if not (isinstance(made, type) and issubclass(made, Component)) or {*given} != _names(made):
                raise InputError(f"The model file does not define the {own} that this fit was made with.")
            return made(**given)

        sittings = described["sittings"] and Sittings(**described["sittings"])
        return cls(
            tuple(map(component, described["components"])),
            sittings and replace(sittings, chances=tuple(sittings.chances)),
            Ties(**described["ties"]),
        )


def _kind(component: Component) -> str:
    name = type(component).__name__
    return name if STOCK.get(name) is type(component) else f"own:{name}"


def _names(kind: type[Component]) -> set[str]:
    return {field.name for field in fields(kind)}


def _contrast(viewings: Viewings) -> np.ndarray:
    """For each viewing, how far its account has several things going on at a time.

    That is the share of viewings a few apart that differ in item, and in screen or hour. Someone who watches
    one series after another has none: all that changes, changes with the date.
    """
    unlike, compared = np.ones((2, viewings.account.max(initial=0) + 1))
    for step in NEIGHBOURS:
        columns = (viewings.account, viewings.item, viewings.screen, viewings.start)
        account, item, screen, gap = (each[step:] - each[:-step] for each in columns)
        near = (account == 0) & (gap <= NEAR)
        differs = (item != 0) & ((screen != 0) | (np.abs((gap + DAY / 2) % DAY - DAY / 2) > SAME_HOUR))
        unlike += np.bincount(viewings.account[step:], near & differs, len(unlike))
        compared += np.bincount(viewings.account[step:], near, len(unlike))
    return np.interp(unlike / compared, CONTRAST, (0, 1))[viewings.account]


def accounts_of(log: EventLog, accounts: np.ndarray, events: np.ndarray | slice) -> EventLog:
    """The log of some sorted `accounts`, counted from 0, whose events are at `events`."""
    part = log.take(events)  # pyright: ignore[reportArgumentType]
    names = Vocabulary(log.accounts.ids[accounts], log.accounts.integer)
    return replace(part, account=accounts.searchsorted(part.account).astype(np.int32), accounts=names)


def blocks(log: EventLog, events: int) -> list[tuple[slice, EventLog]]:
    """The log in blocks of whole accounts, of about so many `events`, and where each lies."""
    return [
        (slice(first, last), accounts_of(log, np.unique(log.account[first:last]), slice(first, last)))
        for first, last in spans(log.starts, events)
    ]
