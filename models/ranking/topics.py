"""Topics counted from given events only, so that a training example's own item never reaches them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..compiling import kernel

TASTE_PRIOR = 2.0  # imagined events of each owner, spread over the topics
ITEM_PRIOR = 1.0  # and of each item


class Topics(NamedTuple):
    """An owner is a customer or a person. The chance of an item is `tastes[owner] @ items[item]`."""

    tastes: np.ndarray  # [owner, topic], rows summing to 1
    items: np.ndarray  # [item, topic], columns summing to 1


def recount(counts: sparse.csr_array, start: np.ndarray, steps: int) -> Topics:
    """Run EM on `counts` [owner, item], from even tastes and the topics `start` [item, topic].

    Each step counts the events anew, so `start` decides what each topic is about, but adds no count.
    """
    return _em(counts, (start / start.sum(0)).astype(np.float32, order="C"), steps, holds_topics=False)


def tastes_under(counts: sparse.csr_array, items: np.ndarray, steps: int) -> np.ndarray:
    """[owner, topic]: `recount` with the topics `items` held, so that no owner bears on another."""
    return _em(counts, np.require(items, np.float32, ["C", "W"]), steps, holds_topics=True).tastes


def _em(counts: sparse.csr_array, items: np.ndarray, steps: int, holds_topics: bool) -> Topics:
    topics = items.shape[1]
    tastes = np.full((counts.shape[0], topics), 1 / topics, np.float32)  # type: ignore[index]
    entries = (
        counts.indptr.astype(np.int64),
        counts.indices.astype(np.int32, copy=False),
        counts.data.astype(np.float32, copy=False),
    )
    for _ in range(steps if topics > 1 else min(steps, 1)):  # a lone topic is settled at once
        owner_counts, item_counts = np.zeros_like(tastes), np.zeros_like(items)
        _expected_counts(*entries, tastes, items, owner_counts, item_counts)
        tastes = owner_counts
        tastes += TASTE_PRIOR / topics
        tastes /= tastes.sum(1, keepdims=True)
        if not holds_topics:
            items = item_counts
            items += ITEM_PRIOR / topics
            items /= items.sum(0, dtype=np.float64).astype(np.float32)
    return Topics(tastes, items)


def profiles(items: np.ndarray) -> np.ndarray:
    """[item, topic]: how each item divides among the topics."""
    return items / items.sum(1, keepdims=True)


@kernel(fastmath=True, error_model="numpy")
def _expected_counts(
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    tastes: np.ndarray,
    items: np.ndarray,
    owner_counts: np.ndarray,
    item_counts: np.ndarray,
) -> None:
    for owner in range(len(tastes)):
        for entry in range(starts[owner], starts[owner + 1]):
            item, total = columns[entry], np.float32(1e-30)
            for topic in range(tastes.shape[1]):
                total += tastes[owner, topic] * items[item, topic]
            scale = counts[entry] / total
            for topic in range(tastes.shape[1]):
                share = scale * tastes[owner, topic] * items[item, topic]
                owner_counts[owner, topic] += share
                item_counts[item, topic] += share
