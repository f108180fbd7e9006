"""User-based collaborative filtering (Resnick et al. 1994), as eq. 14 and 15 of Kabutoya et al."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.baskets import Sparse
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ..scorer import Arrays
from ..settings import CheckedSettings
from .base import POPULAR, Baseline, popularity_of
from .neighbours import blocks


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """There are none: every other account is a neighbour."""


def learn(log: EventLog, settings: Settings) -> Arrays:
    """Count each item's events. Similarities are worked out for each query, from the log."""
    return popularity_of(log)


class Scorer(Baseline):
    """r_ui is 1 if the account has had the item or its visit holds it, and r̄_u is the mean over all items."""

    @cached_property
    def _has(self) -> Sparse:
        return self.counts.sign()

    @cached_property
    def _holders(self) -> Sparse:
        return self._has.T.tocsr().astype(np.float64)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(self.counts.indptr).astype(np.float64)

    def similarities(self, queries: Queries) -> np.ndarray:
        """Eq. 14, Pearson's correlation [query, account]. It is 0 with itself and with a constant row."""
        return self._similarities(queries, self.history(queries))

    def _similarities(self, queries: Queries, history: Sparse) -> np.ndarray:
        items, others = len(self.log.items), self._sizes
        own = (history.indptr[1:] - history.indptr[:-1]).astype(np.float64)[:, None]
        covariance = np.subtract((self._has @ history.toarray().T).T, own * others / items, order="C")
        spread = np.sqrt(own * (1 - own / items)) * np.sqrt(others * (1 - others / items))
        similarity = np.divide(covariance, spread, out=np.zeros_like(spread), where=spread > 0)
        known = np.flatnonzero(queries.account != UNKNOWN)
        similarity[known, queries.account[known]] = 0
        return similarity

    def scores(self, queries: Queries) -> np.ndarray:
        items = len(self.log.items)
        scores = np.empty((len(queries), items))
        for rows in blocks(np.full(len(queries), len(self.log.accounts))):
            some = queries.between(rows.start, rows.stop)
            history = self.history(some)
            similarity = self._similarities(some, history)
            total = np.abs(similarity).sum(1, keepdims=True)
            votes = (self._holders @ similarity.T).T - (similarity * self._sizes / items).sum(1)[:, None]
            mean = (history.indptr[1:] - history.indptr[:-1])[:, None] / items
            scores[rows] = np.where(total > 0, mean + votes / np.where(total > 0, total, 1), self.popularity)
        return scores

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        alike = (self.similarities(queries) > 0).astype(np.float64)
        counts = (self._holders[listed] @ row for listed, row in zip(items, alike, strict=True))
        words = {0: POPULAR, 1: "had by a similar account"}
        return [[words.get(count, f"had by {count:.0f} similar accounts") for count in row] for row in counts]
