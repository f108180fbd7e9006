"""What the baselines' scorers share."""

from functools import cached_property
from typing import Any

import numpy as np

from ...data.baskets import Sparse, count_pairs, gather, ones_at, united
from ...data.events import EventLog
from ...data.queries import Queries
from ..scorer import Arrays

POPULAR = "popular"


def popularity_of(log: EventLog) -> Arrays:
    """Each item's share of all events."""
    return {"popularity": np.bincount(log.item, minlength=len(log.items)) / max(len(log), 1)}


def counts_of(log: EventLog) -> Sparse:
    """[account, item] events."""
    return count_pairs(log.account, log.item, (len(log.accounts), len(log.items)))


class Baseline:
    """A scorer with the accounts' histories, and popularity for where they say nothing."""

    def __init__(self, log: EventLog, arrays: Arrays, settings: dict[str, Any]) -> None:
        self.log, self.arrays, self.settings = log, arrays, settings
        self.popularity = arrays["popularity"]

    @cached_property
    def counts(self) -> Sparse:
        """[account, item] events."""
        return counts_of(self.log)

    @cached_property
    def _tie_break(self) -> np.ndarray:
        return (1e-6 * self.popularity).astype(np.float32)

    def history(self, queries: Queries, account: np.ndarray | None = None) -> Sparse:
        """[query, item], 1 for what the visit holds or the `account`, by default the query's, has had."""
        starts, entries = gather(self.counts.indptr, queries.account if account is None else account)
        had = (starts, self.counts.indices[entries])
        held = united(had, (queries.starts, queries.items)) if len(queries.items) else had
        return ones_at(*held, len(self.log.items))

    def then_popular(self, scores: np.ndarray) -> np.ndarray:
        """Order the items that a model leaves at zero by popularity, in place."""
        scores += self._tie_break
        return scores

    def goes_with(self, sources: Sparse, links: Sparse, items: np.ndarray) -> list[list[str]]:
        """Name the two of each query's `sources` with the strongest `links` to each of its `items`."""
        reasons = []
        for query, listed in enumerate(items):
            held = sources.indices[sources.indptr[query] : sources.indptr[query + 1]]
            strengths = links[held][:, listed].toarray().T
            best = np.argsort(-strengths, axis=1, kind="stable")[:, :2]
            names = (
                self.log.items.labels(held[top[row[top] > 0]])
                for row, top in zip(strengths, best, strict=True)
            )
            reasons.append([f"goes with {' and '.join(each)}" if len(each) else POPULAR for each in names])
        return reasons
