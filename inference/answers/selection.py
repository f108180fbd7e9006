"""Choosing lists from scores. Each function gives items [query, rank], padded with `UNKNOWN`, and scores."""

import numpy as np

from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import places

Lists = tuple[np.ndarray, np.ndarray]
LOWEST = np.finfo(np.float32).min


def floor_of_best(scores: np.ndarray, k: int) -> np.ndarray:
    """[query, 1]: a finite score that the best `k` of each row reach, and few others do.

    It is the k-th best of the maxima of some groups of items, which takes one pass and no sort of a row.
    """
    size = scores.shape[1]
    groups = min(size, max(4 * k, 128, size // 64))
    maxima = scores[:, : size - size % groups].reshape(len(scores), -1, groups).max(axis=1)
    place = max(groups - k, 0)
    maxima.partition(place, axis=1)
    return np.maximum(maxima[:, place, None], LOWEST)


def best_items(scores: np.ndarray, k: int) -> Lists:
    """Each row's best `k` items, leaving out those at -inf."""
    cells = np.flatnonzero(scores >= floor_of_best(scores, k))
    query, item = np.divmod(cells, scores.shape[1])
    return best_of(query, item, scores[query, item], len(scores), k)


def best_of(query: np.ndarray, item: np.ndarray, score: np.ndarray, queries: int, k: int) -> Lists:
    """The best `k` of each query's entries, which come sorted by query and item. Ties go to the first."""
    bits = (0 - score).view(np.int32)  # flipping the negative ones makes floats sort as integers
    key = (query << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))
    order = key.argsort(kind="stable")
    return _laid_out(query, item[order], score[order], queries, k)


def _laid_out(query: np.ndarray, item: np.ndarray, score: np.ndarray, queries: int, k: int) -> Lists:
    bounds = query.searchsorted(np.arange(queries + 1))
    entries = bounds[:-1, None] + np.arange(k)
    entries[entries >= bounds[1:, None]] = len(query)
    return np.concatenate([item, [UNKNOWN]])[entries], np.concatenate([score, [-np.inf]], dtype=np.float32)[
        entries
    ]


def take_turns(lists: Lists, query: np.ndarray, queries: int) -> Lists:
    """Merge the lists of each `query`, which is sorted: all their first items, then all their second..."""
    items, scores = lists
    source, rank = np.nonzero(items != UNKNOWN)
    turns = np.argsort(query[source] * items.shape[1] + rank, kind="stable")
    source, rank = source[turns], rank[turns]
    first = np.sort(np.unique(query[source] << 32 | items[source, rank], return_index=True)[1])
    first = first[places(query[source[first]]) < items.shape[1]]
    source, rank = source[first], rank[first]
    return _laid_out(query[source], items[source, rank], scores[source, rank], queries, items.shape[1])


def diversify(lists: Lists, vectors: np.ndarray, diversity: float, k: int) -> Lists:
    """Pick `k` of each list by maximal marginal relevance (Carbonell and Goldstein, 1998).

    Relevance is the score scaled to 0..1 within the list, and likeness is the product of items' `vectors`.
    """
    items, scores = lists
    free, rows = items != UNKNOWN, np.arange(len(items))
    low = np.min(scores, axis=1, keepdims=True, where=free, initial=-LOWEST)
    relevance = np.where(free, scores, low).astype(float) - low
    relevance /= np.maximum(relevance[:, :1], 1e-30)
    listed, likeness = vectors[items], np.zeros(items.shape)
    picked, picked_scores = np.full((len(items), k), UNKNOWN), np.full((len(items), k), -np.inf, np.float32)
    for rank in range(k):
        pick = np.where(free, (1 - diversity) * relevance - diversity * likeness, -np.inf).argmax(axis=1)
        found = free[rows, pick]
        picked[found, rank], picked_scores[found, rank] = items[rows, pick][found], scores[rows, pick][found]
        free[rows, pick] = False
        likeness = np.maximum(likeness, np.einsum("qcd,qd->qc", listed, listed[rows, pick]))
    return picked, picked_scores
