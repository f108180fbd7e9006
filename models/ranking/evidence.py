"""The signals of one model: which there are, the switches that govern them, and how to get their values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.events import EventLog
from ...data.memory import release_memory
from ..baselines.neighbours import pack
from ..scorer import Arrays
from .catalogue import FACTS, categories_of, item_facts, leaders
from .habits import CIRCUMSTANCES, HABITS
from .history import Asking, History
from .shortlist import CATEGORY_SIGNALS, LIST_LENGTH, LISTS, TOPIC_SIGNALS, Tables, gather
from .topics import Topics, profiles

PREFIX = "ranking_"
NO_SCORES = np.empty((0, 0), np.float32)


class Link(NamedTuple):
    """One of a query's lists, followed through a table. Its signals are the sum and the strongest term."""

    name: str
    source: int
    table: str


@dataclass(frozen=True)
class Recipe:
    """What a model ranks by."""

    links: tuple[Link, ...]
    without: frozenset[str]  # signals and links that are switched off
    moment: int  # the list whose topics are those of the moment
    skip_visit: bool

    @cached_property
    def followed(self) -> list[Link]:
        """The links that are switched on."""
        return [link for link in self.links if link.name not in self.without]

    @cached_property
    def names(self) -> list[str]:
        """The signals, in the order in which `gather` writes them. A link's two columns share its name."""
        links = [link.name for link in self.followed for _ in range(2)]
        return [*HABITS, *links, *FACTS, *TOPIC_SIGNALS, *CATEGORY_SIGNALS, *CIRCUMSTANCES, "quick score"]

    @cached_property
    def used(self) -> np.ndarray:
        """[signal]: whether it is switched on."""
        return np.array([name not in self.without for name in self.names])

    def needs(self, table: str) -> bool:
        """Whether any link that is switched on goes through `table`."""
        return any(link.table == table for link in self.followed)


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
) -> Arrays:
    """Everything counted from the events (`items`, `days`), as arrays to save. `log` gives the catalogue."""
    category, category_count = categories_of(log.item_category, len(log.items))
    ages = np.zeros(len(days)) if FACTS[0] in recipe.without else days.max() - days
    facts = item_facts(items, ages, owners, category)
    arrays = {
        "facts": facts,
        "last_day": days.max(keepdims=True),
        "tastes": topics.tastes,
        "topic_items": topics.items,
    }
    for name, table in {**tables, **leaders(facts, topics, category, category_count)}.items():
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
