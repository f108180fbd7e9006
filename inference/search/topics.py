"""EM for topics, with whoever made the events as the documents."""

import numpy as np
from scipy import sparse

from ...data.events import EventLog

CHUNK = 4096  # events at a time, so that their rows of topics stay in the cache
SMOOTHING = 0.25  # EM lets each event vote for its own topic. With less, topics set hard around noise.


def item_chances(
    document: np.ndarray, item: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Each event's Σ_z weights[document, z] · columns[item, z]."""
    chances = np.empty(len(item), weights.dtype)
    for first in range(0, len(item), CHUNK):
        span = slice(first, first + CHUNK)
        chances[span] = np.einsum("ez,ez->e", weights.take(document[span], 0), columns.take(item[span], 0))
    return chances


def expected_counts(
    document: np.ndarray, item: np.ndarray, share: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The topic counts [document, topic] and [item, topic] of events that each count for `share`."""
    ratio = share / (item_chances(document, item, weights, columns) + 1e-30)
    ratios = sparse.coo_array((ratio.astype(weights.dtype), (document, item)), (len(weights), len(columns)))
    return weights * (ratios @ columns), columns * (ratios.T @ weights)


def shares(counts: np.ndarray, axis: int = -1) -> np.ndarray:
    return counts / counts.sum(axis, keepdims=True)


def random_topics(log: EventLog, topics: int, rng: np.random.Generator) -> np.ndarray:
    """Counts [item, topic], with each item's events dealt unevenly among the topics."""
    popularity = np.bincount(log.item, minlength=len(log.items))[:, None]
    return (popularity * shares(rng.gamma(5, size=(len(log.items), topics)))).astype(np.float32)


def learn_topics(
    document: np.ndarray, item: np.ndarray, share: np.ndarray, item_counts: np.ndarray, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Topic counts by document and by item, improving on `item_counts` [item, topic]."""
    document_counts = np.ones((document.max() + 1, item_counts.shape[1]), np.float32)
    document, item, share = document[share > 0], item[share > 0], share[share > 0]
    for _ in range(rounds):
        weights, columns = shares(document_counts + SMOOTHING), shares(item_counts + SMOOTHING, axis=0)
        document_counts, item_counts = expected_counts(document, item, share, weights, columns)
    return document_counts, item_counts


def draw_topics(
    rng: np.random.Generator, document: np.ndarray, item: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """A topic for each event."""
    topic = np.empty(len(item), np.int64)
    for first in range(0, len(item), CHUNK):
        span = slice(first, first + CHUNK)
        running = np.cumsum(weights[document[span]] * columns[item[span]], axis=1)
        topic[span] = (running < running[:, -1:] * rng.random((len(running), 1))).sum(1)
    return topic
