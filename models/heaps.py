"""Lists that kernels fill as they score. Until it is put in order, a list is a heap with its worst first."""

import numpy as np

from ..data.vocabulary import UNKNOWN
from .compiling import kernel, within_kernel
from .scorer import Exclusions


@within_kernel
def empty(items: np.ndarray, scores: np.ndarray) -> None:
    for place in range(len(items)):
        items[place], scores[place] = UNKNOWN, -np.inf


@within_kernel
def _is_worse(item: int, score: float, other: int, other_score: float) -> bool:
    """Ties go to the first in the catalogue."""
    return score < other_score or (score == other_score and item > other)


@within_kernel
def _replace_worst(items: np.ndarray, scores: np.ndarray, size: int, item: int, score: float) -> None:
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _is_worse(items[child + 1], scores[child + 1], items[child], scores[child]):
            child += 1
        if not _is_worse(items[child], scores[child], item, score):
            break
        items[place], scores[place], place = items[child], scores[child], child
    items[place], scores[place] = item, score


@within_kernel
def _spans(exclusions: Exclusions, query: int) -> tuple[int, int, int, int]:
    """Where the query's `visit_items` start and end, and its `had_items`."""
    first, last = exclusions.visit_starts[query], exclusions.visit_starts[query + 1]
    row, last = exclusions.had_row[query], last if len(exclusions.visit_items) else first
    if not len(exclusions.had_items) or row == UNKNOWN:
        return first, last, 0, 0
    return first, last, int(exclusions.had_starts[row]), int(exclusions.had_starts[row + 1])


@within_kernel
def _is_excluded(exclusions: Exclusions, query: int, item: int) -> bool:
    if len(exclusions.banned) and exclusions.banned[item]:
        return True
    first, last, low, high = _spans(exclusions, query)
    for entry in range(first, last):
        if exclusions.visit_items[entry] == item:
            return True
    had, size = exclusions.had_items, high - low
    while size > 1:
        half = size // 2
        low += half * (had[low + half] <= item)
        size -= half
    return size > 0 and had[low] == item


@within_kernel
def offer(
    items: np.ndarray, scores: np.ndarray, exclusions: Exclusions, query: int, item: int, score: float
) -> None:
    """List an item in place of the worst, if it is better and the query may list it."""
    if _is_worse(items[0], scores[0], item, score) and not _is_excluded(exclusions, query, item):
        _replace_worst(items, scores, len(items), item, score)


@within_kernel
def put_in_order(items: np.ndarray, scores: np.ndarray) -> None:
    """Best first, by heapsort."""
    for size in range(len(items) - 1, 0, -1):
        item, score = items[size], scores[size]
        items[size], scores[size] = items[0], scores[0]
        _replace_worst(items, scores, size, item, score)


@kernel()
def choose(every: np.ndarray, exclusions: Exclusions, items: np.ndarray, scores: np.ndarray) -> None:
    """Fill lists [query, rank] from the scores of `every` item [query, item], which are overwritten."""
    for query in range(len(every)):
        row, listed, best = every[query], items[query], scores[query]
        empty(listed, best)
        first, last, low, high = _spans(exclusions, query)
        for item in exclusions.visit_items[first:last]:
            row[item] = -np.inf
        for item in exclusions.had_items[low:high]:
            row[item] = -np.inf
        for item in range(len(exclusions.banned)):
            row[item] = -np.inf if exclusions.banned[item] else row[item]
        for item in range(len(row)):
            if row[item] > best[0]:
                _replace_worst(listed, best, len(listed), item, row[item])
        put_in_order(listed, best)
