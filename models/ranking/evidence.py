"""The signals of one model: which there are, the switches that govern them, and how to get their values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.events import EventLog
from ...data.memory import release_memory
from ..baselines.neighbours import pack, unpack
from ..scorer import Arrays
from .catalogue import FACTS, categories_of, item_facts, leaders, newcomers
from .habits import CIRCUMSTANCES, DESCRIPTIONS, FAVOURITES, HABITS, RECENT
from .history import Asking, History
from .partners import PARTNER_SIGNALS
from .saved import PREFIX, STRONGEST
from .seasons import season_leaders
from .shortlist import (
    CATEGORIES,
    CATEGORY_SIGNALS,
    LIST_LENGTH,
    LISTS,
    OWN_CATEGORIES,
    SEASON,
    TOPIC_SIGNALS,
    Tables,
    gather,
)
from .topics import Topics, profiles

NO_SCORES = np.empty((0, 0), np.float32)


class Link(NamedTuple):
    """One of a query's lists, followed through a table. Its signals are the sum and the strongest term."""

    name: str
    source: int
    table: str
    prior: float = 0.1  # the sum's weight in the quick score, before the log has had its say


CATALOGUE_LINKS = (
    Link("titled like the latest items", RECENT, "titles"),
    Link("titled like favourites", FAVOURITES, "titles"),
    Link("new in a usual category", OWN_CATEGORIES, "newcomers"),
    Link("new in a category of the visit", CATEGORIES, "newcomers"),
)
SEASON_LINK = Link("leads the season", SEASON, "season_leaders")


@dataclass(frozen=True)
class Recipe:
    """What a model ranks by."""

    links: tuple[Link, ...]
    without: frozenset[str]  # signals and links that are switched off
    moment: int  # the list whose topics are those of the moment
    skip_visit: bool
    more_facts: tuple[str, ...] = ()  # of each item, beside `FACTS`

    @cached_property
    def followed(self) -> list[Link]:
        """The links that are switched on."""
        return [link for link in self.links if link.name not in self.without]

    @cached_property
    def facts(self) -> list[str]:
        """The columns of the table of facts."""
        return [*FACTS, *(name for name in self.more_facts if name not in self.without)]

    @cached_property
    def names(self) -> list[str]:
        """The signals, in the order in which `gather` writes them."""
        links = [link.name + suffix for link in self.followed for suffix in ("", STRONGEST)]
        rest = (*TOPIC_SIGNALS, *CATEGORY_SIGNALS, *CIRCUMSTANCES, *PARTNER_SIGNALS, "quick score")
        return [*HABITS, *links, *self.facts, *rest]

    @cached_property
    def used(self) -> np.ndarray:
        """[signal]: whether it is switched on."""
        return np.array([name not in self.without for name in self.names])

    @property
    def prior_quick(self) -> np.ndarray:
        """Quick weights [new or known to the account, signal] for a log too small to teach any."""
        habits = [0 if name in DESCRIPTIONS else 0.03 if "share" in name else 0.002 for name in HABITS]
        links = [link.prior * each for link in self.followed for each in (1, 0.1)]
        weights = np.array([*habits, *links, 0.1], np.float32)
        weights[:-1] *= self.used[: len(weights) - 1]
        return np.stack([weights, weights])

    def needs(self, table: str) -> bool:
        """Whether any link that is switched on goes through `table`."""
        return any(link.table == table for link in self.followed)


def lacking(log: EventLog) -> frozenset[str]:
    """The links that need a catalogue, or titles in it, which `log` does not have."""
    if log.catalogue is None:
        return frozenset(link.name for link in CATALOGUE_LINKS)
    return frozenset(link.name for link in CATALOGUE_LINKS if link.table == "titles" and log.titles is None)


def switched_off(switches: Mapping[str, tuple[str, ...]], settings: Mapping[str, object]) -> frozenset[str]:
    """The signals governed by a switch that `settings` turns off."""
    return frozenset(name for switch, names in switches.items() if not settings[switch] for name in names)


def knowledge(
    log: EventLog,
    recipe: Recipe,
    items: np.ndarray,
    days: np.ndarray,
    owners: sparse.csr_array,
    topics: Topics,
    tables: Mapping[str, sparse.csr_array],
    more_facts: Mapping[str, np.ndarray],
) -> Arrays:
    """Everything counted from the events (`items`, `days`), as arrays to save. `log` gives the catalogue."""
    category, category_count = categories_of(log.item_category, len(log.items))
    ages = np.zeros(len(days)) if FACTS[0] in recipe.without else days.max() - days
    facts = item_facts(items, ages, owners, category)
    arrays = {
        "facts": np.column_stack([facts, *(more_facts[name] for name in recipe.facts[len(FACTS) :])]).astype(
            np.float32
        ),
        "last_day": days.max(keepdims=True),
        "tastes": topics.tastes,
        "topic_items": topics.items,
    }
    tables = {**tables, **leaders(facts, topics, category, category_count)}
    if recipe.needs("season_leaders"):
        tables["season_leaders"] = season_leaders(items, days, len(log.items))
    if recipe.needs("newcomers"):
        tables["newcomers"] = newcomers(items, category, category_count)
    for name, table in tables.items():
        arrays |= pack(name, table)
    return {PREFIX + name: each for name, each in arrays.items()}


class Shortlists(NamedTuple):
    """The items that go on to the blend, for some queries."""

    items: np.ndarray  # [query, place], padded with -1
    signals: np.ndarray  # [query, place, signal]
    keys: np.ndarray  # [query, list, entry]: what the links were followed from
    weights: np.ndarray  # [query, list, entry], 0 past a list's end


class Evidence:
    """A history and the `knowledge` counted from it, ready for queries."""

    def __init__(self, log: EventLog, recipe: Recipe, history: History, arrays: Arrays) -> None:
        self.recipe, self.history = recipe, history
        self._categories = categories_of(log.item_category, len(log.items))
        self._tables: Arrays | Tables = arrays

    @property
    def tables(self) -> Tables:
        """Stacked on first use, by when training has let go of all that the examples were made from."""
        if not isinstance(tables := self._tables, Tables):
            release_memory()
            tables = self._tables = self._stacked(tables)
            release_memory()
        return tables

    def _stacked(self, arrays: Arrays) -> Tables:
        recipe, (category, category_count) = self.recipe, self._categories
        names = list(dict.fromkeys(link.table for link in recipe.followed))
        if f"{PREFIX}related_categories_starts" in arrays:
            names.append("related_categories")
        else:
            category, category_count = np.zeros_like(category), 1
        partner_mass = np.zeros(0, np.float32)
        if f"{PREFIX}partners_starts" in arrays:
            names.append("partners")
            partner_mass = unpack(f"{PREFIX}partners", arrays, len(category)) @ np.ones(
                len(category), np.float32
            )
        starts, columns, values = (
            [arrays[f"{PREFIX}{name}_{part}"] for name in names] for part in ("starts", "columns", "values")
        )
        first_rows = dict(zip(names, np.cumsum([0, *(len(each) - 1 for each in starts)]), strict=False))
        facts = np.array(arrays[f"{PREFIX}facts"], np.float32, order="C")
        topic_items = np.require(arrays[f"{PREFIX}topic_items"], np.float32, ["C", "W"])
        return Tables(
            starts=np.cumsum(np.concatenate([[0], *map(np.diff, starts)]), dtype=np.int64),
            columns=np.concatenate(columns, dtype=np.int32),
            values=np.concatenate(values, dtype=np.float32),
            routes=np.array([(link.source, first_rows[link.table]) for link in recipe.followed], np.int64),
            related_categories=int(first_rows.get("related_categories", 0)),
            partners=int(first_rows.get("partners", -1)),
            partner_mass=partner_mass,
            category=category,
            category_count=category_count,
            topic_items=topic_items,
            profiles=profiles(topic_items),
            rarity=np.log1p(0.05 / facts[:, 3]) / np.float32(4),
            facts=facts,
            popularity=facts[:, 0].copy(),
            last_day=float(arrays[f"{PREFIX}last_day"][0]),
            moment=recipe.moment,
            skip_visit=recipe.skip_visit,
        )

    def shortlists(
        self, asking: Asking, quick: np.ndarray, length: int, scores: np.ndarray | None = None
    ) -> Shortlists:
        """The `length` best items by the `quick` weights. `scores` [query, item] gets each quick score."""
        count = len(asking.account)
        found = Shortlists(
            np.empty((count, length), np.int32),
            np.zeros((count, length, len(self.recipe.names)), np.float32),
            np.zeros((count, LISTS, LIST_LENGTH), np.int32),
            np.zeros((count, LISTS, LIST_LENGTH), np.float32),
        )
        gather(self.history, self.tables, asking, quick, *found, NO_SCORES if scores is None else scores)
        return found
