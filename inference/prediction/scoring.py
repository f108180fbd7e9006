"""What a model of persons predicts: p(item | account, time, visit so far), averaged over draws."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.baskets import count_pairs, gather
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models.persons.evidence import Observed
from ...models.persons.groups import starts_of
from ..posterior import Posterior
from .candidates import TINY, Candidates, Weighed

QUERIES_AT_ONCE, PRODUCTS_AT_ONCE = 1024, 8192


class PersonScorer:
    """Eq. 11 of Kabutoya et al., with the newcomer's term and whatever evidence the model has.

    `log_probabilities` averages over the draws exactly. `scores` must be fast for a whole catalogue, so it
    averages each chain's aligned topics first, and takes own items from the labelled persons.
    """

    def __init__(self, log: EventLog, posterior: Posterior, observed: Observed | None = None) -> None:
        """`observed` is the log as the posterior's evidence shows it, if that is at hand."""
        self.log, self.draws, self.labelling = log, posterior.draws, posterior.labelling
        self.candidates = Candidates(log, posterior, observed)
        self._chains = int(self.draws.chain.max()) + 1
        self.has_repeats = bool(self.candidates.return_share)
        self.is_topical = not (
            self.has_repeats or self.candidates.edits.items
        )  # scores are one matrix product

    @cached_property
    def topic_table(self) -> np.ndarray:
        """[chain and topic, item]: each chain's mean topics, one chain after another."""
        topics, chain_of = self.draws.topic_items, self.draws.chain
        return np.concatenate([topics[chain_of == chain].mean(axis=0) for chain in range(self._chains)])

    def topic_mixture(self, queries: Queries) -> np.ndarray:
        """[query, chain and topic]: the chance that the next item comes from each row of `topic_table`."""
        return self._mixture(self.candidates.weigh(queries))

    def products(self, mixture: np.ndarray, query: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Some cells of `mixture @ topic_table`, with the bits that `scores` gives them."""
        products = np.empty(len(query), np.float32)
        for first in range(0, len(query), PRODUCTS_AT_ONCE):
            part = slice(first, first + PRODUCTS_AT_ONCE)
            products[part] = np.einsum("pt,pt->p", mixture[query[part]], self.item_table[item[part]])
        return products

    def scores(self, queries: Queries) -> np.ndarray:
        weighed = self.candidates.weigh(queries)
        if self.candidates.edits.items and weighed.pairs:
            weight = weighed.weight * (1 - self.candidates.own_shares[weighed.row])
            scores = self.candidates.edited.item_chances(queries, weighed.pairs, weight)
        else:
            scores = (self._mixture(weighed).astype(float) @ self.item_table.T).astype(np.float32)
        if self.has_repeats:
            scores += self._own_scores(queries, weighed).toarray()
        return scores

    def presence(self, queries: Queries) -> np.ndarray:
        """[query, label]: the chance that each labelled person is here. What is left of 1 is a newcomer's."""
        weighed = self.candidates.weigh(queries)
        return self._by_person(queries, weighed, weighed.weight)

    def log_probabilities(self, queries: Queries, targets: np.ndarray) -> np.ndarray:
        """log p(target | query) for each query; -inf where the target is `UNKNOWN`."""
        chances = np.empty(len(queries))
        for first in range(0, len(queries), QUERIES_AT_ONCE):
            last = first + QUERIES_AT_ONCE
            part, items = queries.between(first, last), np.maximum(targets[first:last], 0)
            if self.candidates.edits.items:
                chances[first:last] = self.scores(part)[np.arange(len(part)), items]
                continue
            weighed = self.candidates.weigh(part)
            chance = self.candidates.item_chances(part.account, items, weighed)
            chances[first:last] = np.bincount(weighed.query, weighed.weight * chance)
        return np.where(targets == UNKNOWN, -np.inf, np.log(chances))

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        """The person who adds most to each item's probability, and that person's nearest item."""
        weighed = self.candidates.weigh(queries)
        by_rank = []
        for listed in items.T:
            chance = self.candidates.item_chances(queries.account, listed, weighed)
            by_rank.append(self._by_person(queries, weighed, weighed.weight * chance).argmax(axis=1))
        persons = self.labelling.starts[queries.account, None] + np.column_stack(by_rank)
        return [
            ["popular"] * len(listed) if account == UNKNOWN else list(map(self._reason, person, listed))
            for account, person, listed in zip(queries.account, persons, items, strict=True)
        ]

    def _reason(self, person: int, item: int) -> str:
        who, span = (
            f"person {self.labelling.number[person]}",
            self._own_counts.indptr[person : person + 2],
        )
        own, counts = self._own_counts.indices[slice(*span)], self._own_counts.data[slice(*span)]
        if item in own:
            times = int(counts[own == item][0])
            return f"{who} has had it {'once' if times == 1 else f'{times} times'}"
        like = own[np.argmax(self._item_profiles[own] @ self._item_profiles[item] * np.sqrt(counts))]
        return f"{who}'s taste, like {self.log.items.ids[like]}"

    @cached_property
    def _item_profiles(self) -> np.ndarray:
        return self.item_table / (self.item_table.sum(axis=1, keepdims=True) + TINY)

    @cached_property
    def item_table(self) -> np.ndarray:
        """`topic_table` by item. A product in float32 would round a row differently alone and in a batch."""
        return self.topic_table.T.astype(float, order="C")

    @cached_property
    def _row_chain(self) -> np.ndarray:
        return self.draws.chain[self.candidates.draw]

    @cached_property
    def _own_counts(self) -> sparse.csr_array:
        shape = (len(self.labelling.number), len(self.log.items))
        return count_pairs(self.labelling.persons(self.log), self.log.item, shape)

    def _mixture(self, weighed: Weighed) -> np.ndarray:
        weight, queries = weighed.weight.astype(np.float32), len(weighed.starts) - 1
        if self.has_repeats:
            weight *= 1 - self.candidates.own_shares[weighed.row]
        group = weighed.query * self._chains + self._row_chain[weighed.row]
        starts = starts_of(np.bincount(group, minlength=queries * self._chains))
        mixing = sparse.csr_array(
            (weight, weighed.taste, starts), shape=(len(starts) - 1, len(weighed.tastes))
        )
        return (mixing @ weighed.tastes).reshape(queries, -1)

    def _by_person(self, queries: Queries, weighed: Weighed, mass: np.ndarray) -> np.ndarray:
        """[query, label]: each pair's `mass`, shared out by its candidate's events of each label."""
        cell_starts, counts = self.candidates.overlaps
        starts, cells = gather(cell_starts, weighed.row)
        sizes = starts[1:] - starts[:-1]
        width = int(sizes.max(initial=1))
        place = (weighed.query * width - cell_starts[weighed.row]).repeat(sizes) + cells
        shares = (mass / np.maximum(self.candidates.events[weighed.row], 1)).repeat(sizes) * counts[cells]
        table = np.bincount(place, shares, len(queries) * width).astype(float, copy=False).reshape(-1, width)
        if np.count_nonzero(queries.person != UNKNOWN):
            named = np.flatnonzero((queries.person != UNKNOWN) & (queries.account != UNKNOWN))
            is_asked = queries.person[named, None] == np.arange(width)
            table[named] = table[named].sum(axis=1, keepdims=True) * is_asked
        return table

    def _own_scores(self, queries: Queries, weighed: Weighed) -> sparse.csr_array:
        chances = self._by_person(queries, weighed, weighed.weight * self.candidates.own_shares[weighed.row])
        query, label = np.nonzero(chances)
        person = self.labelling.starts[queries.account[query]] + label
        shares = (chances[query, label] / self._person_events[person]).astype(np.float32)
        shape = (len(queries), len(self._person_events))
        return sparse.csr_array((shares, (query, person)), shape=shape) @ self._own_counts

    @cached_property
    def _person_events(self) -> np.ndarray:
        return np.maximum(self._own_counts.sum(axis=1), 1)
