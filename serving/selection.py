"""Choosing lists from scores. Each function gives items [query, rank], padded with `UNKNOWN`, and scores."""

import numpy as np

from ..data.vocabulary import UNKNOWN

Lists = tuple[np.ndarray, np.ndarray]
LOWEST = np.finfo(np.float32).min


def floor_of_best(scores: np.ndarray, k: int) -> np.ndarray:
    """[query, 1]: a finite score that the best `k` of each row reach, and few others do.

    It is the k-th best of the maxima of some groups of items, which takes one pass and no sort of a row.
    """
    size = scores.shape[1]
    groups = min(size, max(4 * k, 128, size // 64))
    maxima = np.maximum.reduce(scores[:, : size - size % groups].reshape(len(scores), -1, groups), 1)
    place = max(groups - k, 0)
    maxima.partition(place, axis=1)
    return np.maximum(maxima[:, place, None], LOWEST)


def best_items(scores: np.ndarray, k: int) -> Lists:
    """Each row's best `k` items, leaving out those at -inf."""
    cells = (scores >= floor_of_best(scores, k)).ravel().nonzero()[0]
    query, item = np.divmod(cells, scores.shape[1])
    return best_of(query, item, scores.take(cells), len(scores), k)


def best_of(query: np.ndarray, item: np.ndarray, score: np.ndarray, queries: int, k: int) -> Lists:
    """The best `k` of each query's entries, which come sorted by query and item. Ties go to the first."""
    key = 0 - score
    if queries > 1:
        bits = key.view(np.int32)  # flipping the negative ones makes floats sort as integers
        key = (query << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))
    return _laid_out(query, key.argsort(kind="stable"), item, score, queries, k)


def _laid_out(
    query: np.ndarray, order: np.ndarray, item: np.ndarray, score: np.ndarray, queries: int, k: int
) -> Lists:
    """The first `k` entries of each query. `order` has the entries, and `query` is theirs and is sorted."""
    if queries == 1 and len(order) >= k:
        listed = order[None, :k]
    else:
        bounds = query.searchsorted(np.arange(queries + 1))
        places = bounds[:-1, None] + np.arange(k)
        if np.count_nonzero(missing := places >= bounds[1:, None]):
            places[missing], order = len(order), np.append(order, len(item))
            item, score = np.append(item, UNKNOWN), np.append(score, np.float32(-np.inf))
        listed = order[places]
    return item[listed].astype(np.int64, copy=False), score[listed]


def take_turns(lists: Lists, query: np.ndarray, queries: int) -> Lists:
    """Merge the lists of each `query`, which is sorted: all their first items, then all their second..."""
    k, item, score = lists[0].shape[1], lists[0].ravel(), lists[1].ravel()
    if queries == 1:  # a single query spends most of its time on the overhead of NumPy's calls
        found: dict[int, float] = {}
        for each, its_score in zip(lists[0].T.ravel().tolist(), lists[1].T.ravel().tolist(), strict=True):
            if each != UNKNOWN:
                found.setdefault(each, its_score)
            if len(found) == k:
                return np.array([list(found)]), np.array([list(found.values())], np.float32)
    turns = (query[:, None] * k + np.arange(k)).ravel().argsort(kind="stable")
    query = query.repeat(k)
    pairs = query << 32 | item[turns]  # padding stays `UNKNOWN`, and sorts first
    order = pairs.argsort(kind="stable")
    pairs = np.concatenate([[UNKNOWN], pairs[order]])
    first = order[pairs[1:] != pairs[:-1]]
    first.sort()
    return _laid_out(query[first], turns[first], item, score, queries, k)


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
