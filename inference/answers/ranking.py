"""From any model's scores to lists: which items may be listed, and for whom. No pandas here."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ...data.baskets import baskets_of, count_pairs, gather
from ...data.building import group_codes
from ...data.errors import InputError
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import owners, places
from ...models.persons.scoring import PersonScorer
from .selection import Lists, best_items, best_of, diversify, floor_of_best, take_turns

if TYPE_CHECKING:
    from ..result import Fit

COMMON_REPEATS = 0.03  # from this share of repeats, lists keep the items that an account has had
CELLS = 1 << 21  # scores held at once
ROUNDING, PRODUCTS = 1 - 1e-4, 8192  # more than a float32 sum can lose, and precise scores made at once
POOL = 5  # a diverse list is chosen from this many times as many items


def repeat_share(log: EventLog) -> float:
    """The share of events in which an account goes back to an item. Duplicate rows are not repeats."""
    known = log.take(log.account != UNKNOWN) if log.starts[0] else log
    if not len(known):
        return 0.0
    occasion = known.time if known.time is not None else known.visit
    pairs = np.sort(known.account.astype(np.int64) * len(log.items) + known.item)
    distinct = np.count_nonzero(pairs[1:] != pairs[:-1]) + 1
    occasions = (
        len(known) if occasion is None else group_codes([known.account, occasion, known.item]).max() + 1
    )
    return float(1 - distinct / occasions)


@dataclass(frozen=True, eq=False)
class Rules:
    """What a list may hold."""

    k: int = 10
    repeats: bool | None = None  # None follows the fit's policy
    banned: np.ndarray | None = None  # [item]
    diversity: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.k, Integral) or self.k < 1:
            raise InputError(f"k must be a whole number from 1, not {self.k!r}.")
        if not 0 <= self.diversity <= 1:
            raise InputError(f"The diversity must lie between 0 and 1, not {self.diversity}.")


def take_queries(queries: Queries, which: np.ndarray) -> Queries:
    """The queries at some indices."""
    starts, entries = gather(queries.starts, which)
    columns = (queries.account[which], queries.time[which], queries.person[which], queries.device[which])
    return Queries(*columns, starts, queries.items[entries])


class Ranker:
    """A fit's lists."""

    def __init__(self, fit: "Fit") -> None:
        self.log, self.scorer, self.keeps_repeats = fit.log, fit.scorer, fit.keeps_repeats
        self.completes, self.person_starts = fit.traits.completes, fit.arrays.get("person_starts")
        self.at_once = int(np.clip(CELLS // len(self.log.items), 64, 2048))

    def scores(self, queries: Queries, rules: Rules) -> np.ndarray:
        """[query, item], with -inf for what may not be listed."""
        return self._forbid(self.scorer.scores(queries).astype(np.float32, copy=False), queries, rules)

    def rank(self, queries: Queries, rules: Rules) -> Lists:
        """Items [query, rank] and their scores. A list is short only if too few items are eligible."""
        if rules.k > len(self.log.items):
            rules = replace(rules, k=len(self.log.items))
        if self.person_starts is None or not np.isnan(queries.time).any():
            return self._in_parts(queries, rules)
        # Nothing says who is here, so each person in turn chooses an item.
        blind = (
            np.isnan(queries.time) & (queries.device == UNKNOWN) & (queries.starts[1:] == queries.starts[:-1])
        )
        each, source = self.for_each_person(queries, blind)
        lists = self._in_parts(each, rules)
        return lists if len(each) == len(queries) else take_turns(lists, source, len(queries))

    def for_each_person(self, queries: Queries, which: np.ndarray) -> tuple[Queries, np.ndarray]:
        """Repeat the queries at a mask for each person of a shared account; and where each came from."""
        assert self.person_starts is not None
        persons = self.person_starts[queries.account + 1] - self.person_starts[queries.account]
        shared = which & (persons > 1) & (queries.person == UNKNOWN)
        source = np.arange(len(queries)).repeat(np.where(shared, persons, 1))
        each = take_queries(queries, source)
        return replace(
            each, person=np.where(shared[source], places(source), each.person).astype(np.int32)
        ), source

    def _in_parts(self, queries: Queries, rules: Rules) -> Lists:
        if 0 < len(queries) <= self.at_once:
            return self._choose(queries, rules)
        items, scores = (
            np.empty((len(queries), rules.k), np.int64),
            np.empty((len(queries), rules.k), np.float32),
        )
        for first in range(0, len(queries), self.at_once):
            last = first + self.at_once
            items[first:last], scores[first:last] = self._choose(queries.between(first, last), rules)
        return items, scores

    def _choose(self, queries: Queries, rules: Rules) -> Lists:
        k = POOL * rules.k if rules.diversity else rules.k
        if isinstance(self.scorer, PersonScorer) and not self.scorer.has_repeats:
            lists = self._best_products(self.scorer, queries, rules, k)
        else:
            lists = best_items(self.scores(queries, rules), k)
        return diversify(lists, self._item_vectors, rules.diversity, rules.k) if rules.diversity else lists

    def _best_products(self, scorer: PersonScorer, queries: Queries, rules: Rules, k: int) -> Lists:
        """The lists that `scorer.scores` gives, at twice the speed.

        A product in float32, whose rounding depends on the batch, finds the few items that can make a list.
        Only those are then scored precisely.
        """
        mixture = scorer.topic_mixture(queries)
        rough = self._forbid(mixture @ scorer.topic_table, queries, rules)
        query, item = np.divmod(np.flatnonzero(rough >= floor_of_best(rough, k) * ROUNDING), rough.shape[1])
        precise = np.empty(len(query), np.float32)
        for first in range(0, len(query), PRODUCTS):
            part = slice(first, first + PRODUCTS)
            precise[part] = np.einsum("pt,pt->p", mixture[query[part]], scorer.item_table[item[part]])
        return best_of(query, item, precise, len(queries), k)

    def _forbid(self, scores: np.ndarray, queries: Queries, rules: Rules) -> np.ndarray:
        repeats = self.keeps_repeats if rules.repeats is None else rules.repeats
        if not repeats and len(self.log.accounts):
            starts, entries = gather(self._had.indptr, queries.account)
            scores[owners(starts), self._had.indices[entries]] = -np.inf
        if len(queries.items) and (self.completes or not repeats):
            scores[owners(queries.starts), queries.items] = -np.inf
        if rules.banned is not None:
            np.copyto(scores, -np.inf, where=rules.banned)
        return scores

    @cached_property
    def _had(self) -> sparse.csr_array:
        return count_pairs(self.log.account, self.log.item, (len(self.log.accounts), len(self.log.items)))

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        """Unit vectors, near for items that share accounts and baskets: the leading singular vectors."""
        holders = sparse.vstack([self._had > 0, baskets_of(self.log).matrix], format="csr")
        holders = holders @ sparse.diags_array(1 / np.sqrt(np.maximum(holders.sum(axis=0), 1)))
        vectors = np.random.default_rng(0).standard_normal((len(self.log.items), 32))
        for _ in range(5):
            vectors = holders.T @ (holders @ np.linalg.qr(vectors)[0])
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
