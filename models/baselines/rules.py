"""Association rules: one or two items in the basket imply another."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy import sparse

from ...data.baskets import Sparse, baskets_of, count_pairs, ones_at, query_matrix
from ...data.events import EventLog
from ...data.queries import Queries
from ..scorer import Arrays
from ..settings import CheckedSettings, NonNegative, Range
from .base import POPULAR, Baseline, popularity_of
from .neighbours import blocks, entry_rows, overlaps, pack, strongest, terms, unpack


@dataclass(frozen=True)
class Settings(CheckedSettings):
    min_support: int = 2  # baskets that must hold all of a rule's items
    pairs: Annotated[int, Range(0)] = 5000  # the most frequent pairs are antecedents, beside single items
    consequents: int = 100  # rules kept for each antecedent
    smoothing: NonNegative = 10.0  # confidence is support / (the antecedent's baskets + smoothing)


def frequent_pairs(matrix: Sparse, settings: Settings) -> np.ndarray:
    """[pair, 2] items, the most frequent pairs first."""
    pairs, supports = np.zeros((0, 2), np.int64), np.zeros(0)
    for rows, shared in overlaps(matrix.T.tocsr(), matrix):
        first = entry_rows(shared) + rows.start
        kept = (first < shared.indices) & (shared.data >= settings.min_support)
        pairs = np.concatenate([pairs, np.column_stack([first[kept], shared.indices[kept]])])
        supports = np.concatenate([supports, shared.data[kept]])
        best = np.argsort(np.negative(supports), kind="stable")[: settings.pairs]
        pairs, supports = pairs[best], supports[best]
    return pairs


def satisfied(matrix: Sparse, members: Sparse, sizes: np.ndarray) -> Sparse:
    """[basket, antecedent], 1 where the basket holds all `sizes` of the `members` [item, antecedent]."""
    parts = []
    for _, held in overlaps(matrix, members):
        held.data = (held.data == sizes[held.indices]).astype(np.float32)
        held.eliminate_zeros()
        parts.append(held.sorted_indices())
    return sparse.vstack(parts, format="csr")


def learn(log: EventLog, settings: Settings) -> Arrays:
    """Mine the rules. Antecedents are rows: first every item, then the frequent pairs."""
    matrix, items = baskets_of(log).matrix, len(log.items)
    pairs = frequent_pairs(matrix, settings)
    rows = np.concatenate([np.arange(items), items + np.arange(len(pairs)).repeat(2)])
    antecedents = count_pairs(rows, np.append(np.arange(items), pairs), (items + len(pairs), items))
    holders = satisfied(matrix, antecedents.T.tocsr(), np.diff(antecedents.indptr)).T.tocsr()
    tables = []
    for some, support in overlaps(holders, matrix):
        support = support - support.multiply(antecedents[some])  # an antecedent does not imply its own items
        baskets = np.diff(holders.indptr)[some][entry_rows(support)]
        support.data *= (support.data >= settings.min_support) / (baskets + settings.smoothing)
        tables.append(strongest(support, settings.consequents))
    confidence = sparse.vstack(tables, format="csr")
    return popularity_of(log) | pack("antecedents", antecedents) | pack("confidence", confidence)


class Scorer(Baseline):
    """An item scores the best confidence of the rules that the basket fires. The account plays no part."""

    @cached_property
    def _antecedents(self) -> Sparse:
        return unpack("antecedents", self.arrays, len(self.log.items))

    @cached_property
    def _members(self) -> tuple[Sparse, np.ndarray]:
        return self._antecedents.T.tocsr(), np.diff(self._antecedents.indptr)

    @cached_property
    def _confidence(self) -> Sparse:
        return unpack("confidence", self.arrays, len(self.log.items))

    @cached_property
    def _load(self) -> int:
        """The most rules that one item of a basket can take part in."""
        return int((self._members[0] @ (np.diff(self._confidence.indptr) + 1.0)).max())

    def _fired(self, queries: Queries) -> Sparse:
        """[query, antecedent], 1 where the basket holds all of its items."""
        members, sizes = self._members
        cells = terms(query_matrix(queries, len(self.log.items)), members)[0]
        cells, held = np.unique(cells, return_counts=True)
        query, antecedent = np.divmod(cells[held == sizes[cells % len(sizes)]], len(sizes))
        return ones_at(query.searchsorted(np.arange(len(queries) + 1)), antecedent, len(sizes))

    def scores(self, queries: Queries) -> np.ndarray:
        scores = np.zeros((len(queries), len(self.log.items)), np.float32)
        for rows in blocks(np.diff(queries.starts) * self._load):
            fired = self._fired(queries.between(rows.start, rows.stop))
            np.maximum.at(scores[rows].reshape(-1), *terms(fired, self._confidence))
        return self.then_popular(scores)

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        fired, reasons = self._fired(queries), []
        for query, listed in enumerate(items):
            rules = fired.indices[fired.indptr[query] : fired.indptr[query + 1]]
            confidences = self._confidence[rules][:, listed].toarray().T
            reasons.append([self._rule(rules, row) if row.any() else POPULAR for row in confidences])
        return reasons

    def _rule(self, rules: np.ndarray, confidences: np.ndarray) -> str:
        table, best = self._antecedents, rules[confidences.argmax()]
        names = self.log.items.labels(table.indices[table.indptr[best] : table.indptr[best + 1]])
        return f"goes with {' and '.join(names)} (confidence {confidences.max():.2f})"
