"""From any model's scores to lists: which items may be listed, and for whom. No pandas here."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ..data.baskets import baskets_of, count_pairs, gather
from ..data.machine import usable_cores
from ..data.queries import Queries
from ..data.vocabulary import UNKNOWN
from ..inference.fitted import Fitted
from ..inference.prediction.scoring import PersonScorer
from ..models.persons.groups import owners
from ..models.scorer import Exclusions, JaxScorer, Lister, Scorer
from .rules import Rules
from .scorers import scorer_of
from .selection import Lists, best_items, best_of, diversify, floor_of_best, take_turns

if TYPE_CHECKING:
    from .accelerator import Accelerator

CELLS = 1 << 21  # scores held at once
THREAD_QUERIES = 512  # the most that a thread takes at once
ROUNDING = 1 - 1e-4  # more than a float32 sum can lose
SLACK = 1e-3  # the same for a logit, whose terms may cancel
LARGE_QUERIES, LARGE_CELLS = 256, 1 << 24  # a batch under either stays on the host
START_CELLS = 1 << 30  # scores that the host makes in about the time that JAX and a GPU take to start
WIDEST = 1024  # the most places in an accelerator's shortlist
NO_CODES, NO_BANS = np.zeros(0, np.int32), np.zeros(0, bool)


@cache
def has_accelerator() -> bool:
    """Whether JAX has a GPU or a TPU. Without a plug-in for one, JAX is not imported to find out."""
    if not any(map(find_spec, ("jax_plugins", "libtpu"))):
        return False
    import jax

    return jax.default_backend() != "cpu"


def take_queries(queries: Queries, which: np.ndarray) -> Queries:
    """The queries at some indices."""
    if not len(queries.items):
        return queries.with_visits(which, np.zeros(len(which) + 1, np.int64), queries.items)
    starts, entries = gather(queries.starts, which)
    return queries.with_visits(which, starts, queries.items[entries])


def _blind(queries: Queries) -> np.ndarray:
    """[query]: whether it has no time, visit or cue."""
    blind = np.isnan(queries.time)
    if len(queries.items):
        blind &= queries.starts[1:] == queries.starts[:-1]
    for codes in queries.cues.values():
        blind &= codes == UNKNOWN
    return blind


def _empty_lists(queries: int, length: int) -> Lists:
    return np.empty((queries, length), np.int64), np.empty((queries, length), np.float32)


def _in_parts(
    choose: Callable[[Queries, Rules], Lists], queries: Queries, rules: Rules, step: int, run: Any = map
) -> Lists:
    """The first part goes alone, and makes what the scorer keeps for later. `run` maps over the rest."""
    if 0 < len(queries) <= step:
        return choose(queries, rules)
    items, scores = _empty_lists(len(queries), rules.k)

    def fill(first: int) -> None:
        last = first + step
        items[first:last], scores[first:last] = choose(queries.between(first, last), rules)

    firsts = range(0, len(queries), step)
    list(map(fill, firsts[:1]))
    list(run(fill, firsts[1:]))
    return items, scores


class Ranker:
    """A fit's lists, by its own scorer unless another is given."""

    def __init__(self, fit: Fitted, scorer: Scorer | None = None) -> None:
        self.fit, self.log, self.keeps_repeats = fit, fit.log, fit.keeps_repeats
        self.scorer = scorer = scorer or scorer_of(fit)
        self.completes, self.person_starts = (
            fit.traits.completes,
            fit.labelling.starts if fit.traits.persons else None,
        )
        self.at_once = int(np.clip(CELLS // len(self.log.items), 64, 2048))
        self._topics = scorer if isinstance(scorer, PersonScorer) and scorer.is_topical else None
        self._lister = scorer if isinstance(scorer, Lister) else None
        self._large_cells = 0

    @cached_property
    def person_scorer(self) -> PersonScorer:
        """The generative model's own predictions, without any ranking stage."""
        posterior = self.fit.require_persons("who is here")
        if isinstance(self.scorer, PersonScorer):
            return self.scorer
        return PersonScorer(self.log, posterior)

    def scores(self, queries: Queries, rules: Rules) -> np.ndarray:
        """[query, item], with -inf for what may not be listed."""
        return self._forbid(self.scorer.scores(queries).astype(np.float32, copy=False), queries, rules)

    def rank(self, queries: Queries, rules: Rules) -> Lists:
        """Items [query, rank] and their scores. A list is short only if too few items are eligible."""
        if rules.k > len(self.log.items):
            rules = replace(rules, k=len(self.log.items))
        if rules.new_to_person and len(named := np.flatnonzero(queries.person != UNKNOWN)) < len(queries):
            items, scores = self.rank(queries, replace(rules, new_to_person=False))
            if len(named):
                items[named], scores[named] = self.rank(take_queries(queries, named), rules)
            return items, scores
        if self.person_starts is None or not np.count_nonzero(blind := _blind(queries)):
            return self._lists(queries, rules)
        # Nothing says who is here, so each person in turn chooses an item.
        each, source = self.for_each_person(queries, blind)
        lists = self._lists(each, rules)
        return lists if len(each) == len(queries) else take_turns(lists, source, len(queries))

    def for_each_person(self, queries: Queries, which: np.ndarray) -> tuple[Queries, np.ndarray]:
        """Repeat the queries at a mask for each person of a shared account; and where each came from."""
        persons = self._persons.take(queries.account)
        if (
            len(queries) == 1 and which[0] and persons[0] > 1 and queries.person[0] == UNKNOWN
        ):  # as in `gather`
            each = take_queries(queries, source := np.zeros(persons[0], int))
            each.person[:] = np.arange(len(source))
            return each, source
        shared = which & (persons > 1) & (queries.person == UNKNOWN)
        source = np.arange(len(queries)).repeat(np.where(shared, persons, 1))
        each = take_queries(queries, source)
        np.copyto(each.person, np.arange(len(source)) - source.searchsorted(source), where=shared[source])
        return each, source

    def _lists(self, queries: Queries, rules: Rules) -> Lists:
        if len(queries) == 1:
            return self._on_host(queries, rules)
        if self._is_for_accelerator(len(queries), rules):
            from ..inference.runtime import compilation_cache

            with compilation_cache():
                return _in_parts(self._on_accelerator, queries, rules, self._accelerator.rows)
        step = min(self.at_once, THREAD_QUERIES)
        if self._lister is None or len(queries) <= 2 * step:
            return _in_parts(self._on_host, queries, rules, self.at_once)
        with ThreadPoolExecutor(usable_cores()) as pool:  # kernels have no threads of their own, as BLAS has
            return _in_parts(self._on_host, queries, rules, step, pool.map)

    def _is_for_accelerator(self, queries: int, rules: Rules) -> bool:
        items = len(self.log.items)
        if queries < LARGE_QUERIES or queries * items < LARGE_CELLS or rules.width > min(items, WIDEST):
            return False
        if self._topics is None and not isinstance(self.scorer, JaxScorer):
            return False
        # A long table comes in several batches, so it is their total that must pay for the start.
        self._large_cells += queries * items
        return ("jax" in sys.modules or self._large_cells >= START_CELLS) and has_accelerator()

    def _on_host(self, queries: Queries, rules: Rules) -> Lists:
        if self._lister is not None:
            lists = _empty_lists(len(queries), min(rules.pool, len(self.log.items)))
            self._lister.fill_lists(queries, self._exclusions(queries, rules), *lists)
            return self._finish(lists, rules)
        if self._topics is None:
            return self._finish(best_items(self.scores(queries, rules), rules.pool), rules)
        # A product in float32, whose rounding depends on the batch, finds the few items that can make a list.
        mixture = self._topics.topic_mixture(queries)
        rough = self._forbid(mixture @ self._topics.topic_table, queries, rules)
        cells = (rough >= floor_of_best(rough, rules.pool) * ROUNDING).ravel().nonzero()[0]
        query, item = np.divmod(cells, rough.shape[1])
        precise = self._topics.products(mixture, query, item)
        return self._finish(best_of(query, item, precise, len(queries), rules.pool), rules)

    def _on_accelerator(self, queries: Queries, rules: Rules) -> Lists:
        """The very lists that `_on_host` gives, from the accelerator's shortlists."""
        if self._topics is None:
            assert isinstance(self.scorer, JaxScorer)
            items, rough = self._shortlists(
                self.scorer.blocks(queries, self._accelerator.rows), queries, rules
            )
            floor = floor_of_best(rough, rules.pool).astype(float)
            near = rough >= floor - SLACK * (1 + np.abs(floor))
            precise = self.scorer.scores_of(queries, items)[near]
        else:
            mixture = self._topics.topic_mixture(queries)
            items, rough = self._shortlists(self._accelerator.products(mixture), queries, rules)
            near = rough >= floor_of_best(rough, rules.pool) * ROUNDING
            precise = self._topics.products(mixture, near.nonzero()[0], items[near])
        lists = self._finish(
            best_of(near.nonzero()[0], items[near], precise, len(queries), rules.pool), rules
        )
        # Where ties fill a shortlist, an item outside it may belong in the list.
        if len(tied := np.flatnonzero(near.all(axis=1))):
            again = _in_parts(self._on_host, take_queries(queries, tied), rules, self.at_once)
            lists[0][tied], lists[1][tied] = again
        return lists

    def _shortlists(self, blocks: Iterable[tuple[np.ndarray, Any]], queries: Queries, rules: Rules) -> Lists:
        items, scores = _empty_lists(len(queries), rules.width)
        for which, block in blocks:
            forbidden = self._forbidden(take_queries(queries, which), rules)
            found = self._accelerator.shortlists(block, forbidden, rules.banned, rules.width)
            items[which], scores[which] = (each[: len(which)] for each in found)
        return items, scores

    def _finish(self, pool: Lists, rules: Rules) -> Lists:
        return diversify(pool, self._item_vectors, rules.diversity, rules.k) if rules.diversity else pool

    def _exclusions(self, queries: Queries, rules: Rules) -> Exclusions:
        repeats = self.keeps_repeats if rules.repeats is None else rules.repeats
        if rules.new_to_person and self.person_starts is not None:
            row, had = self.person_starts[queries.account] + queries.person, self._own
            row[queries.account == UNKNOWN] = UNKNOWN
        else:
            row, had = queries.account, self._had if not repeats and len(self.log.accounts) else None
        return Exclusions(
            row.astype(np.int32),
            *((NO_CODES, NO_CODES) if had is None else (had.indptr, had.indices)),
            queries.starts.astype(np.int64),
            queries.items.astype(np.int32) if self.completes or not repeats else NO_CODES,
            NO_BANS if rules.banned is None else rules.banned,
        )

    def _forbidden(self, queries: Queries, rules: Rules) -> list[tuple[np.ndarray, np.ndarray]]:
        """Queries and the items that they may not list, beside those that are banned for all."""
        exclusions, pairs = self._exclusions(queries, rules), []
        if len(exclusions.had_items):
            starts, entries = gather(exclusions.had_starts, exclusions.had_row)
            pairs.append((owners(starts), exclusions.had_items[entries]))
        if len(exclusions.visit_items):
            pairs.append((owners(exclusions.visit_starts), exclusions.visit_items))
        return pairs

    def _forbid(self, scores: np.ndarray, queries: Queries, rules: Rules) -> np.ndarray:
        scores = np.ascontiguousarray(scores)
        for query, item in self._forbidden(queries, rules):
            scores.ravel()[query * scores.shape[1] + item] = -np.inf
        if rules.banned is not None:
            np.copyto(scores, -np.inf, where=rules.banned)
        return scores

    @cached_property
    def _accelerator(self) -> "Accelerator":
        from .accelerator import Accelerator

        return Accelerator(len(self.log.items), None if self._topics is None else self._topics.topic_table)

    @cached_property
    def _persons(self) -> np.ndarray:
        """How many persons each account has, and then 0 for an unknown one."""
        assert self.person_starts is not None
        return np.append(np.diff(self.person_starts), 0)

    @cached_property
    def _had(self) -> sparse.csr_array:
        return count_pairs(self.log.account, self.log.item, (len(self.log.accounts), len(self.log.items)))

    @cached_property
    def _own(self) -> sparse.csr_array:
        """[person, item]: what each person has had."""
        shape = len(self.fit.labelling.number), len(self.log.items)
        return count_pairs(self.fit.labelling.persons(self.log), self.log.item, shape)

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        """Unit vectors, near for items that share accounts and baskets: the leading singular vectors."""
        holders = sparse.vstack([self._had > 0, baskets_of(self.log).matrix], format="csr")
        holders = holders @ sparse.diags_array(1 / np.sqrt(np.maximum(holders.sum(axis=0), 1)))
        vectors = np.random.default_rng(0).standard_normal((len(self.log.items), 32))
        for _ in range(5):
            vectors = holders.T @ (holders @ np.linalg.qr(vectors)[0])
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
