"""Match persons, and topics, between draws that label them differently."""

from dataclasses import replace

import numpy as np

from ...data.baskets import count_pairs
from ...data.vocabulary import UNKNOWN
from ..draws import Draw


def match(left: np.ndarray, right: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """Pair nodes one to one along the edges given, heaviest first.

    Returns the partner of each of `count` left nodes, or `UNKNOWN`. An edge that is the heaviest left at both
    its ends is one that the greedy order would take, so each round takes all of those, in every account.
    """
    order = np.argsort(-weight, kind="stable")
    left, right = left[order], right[order]
    partner = np.full(count, UNKNOWN)
    taken = np.zeros(right.max(initial=0) + 1, bool)
    while len(left):
        leading = _firsts(left, count) & _firsts(right, len(taken))
        partner[left[leading]] = right[leading]
        taken[right[leading]] = True
        free = (partner[left] == UNKNOWN) & ~taken[right]
        left, right = left[free], right[free]
    return partner


def _firsts(nodes: np.ndarray, count: int) -> np.ndarray:
    edges, first = np.arange(len(nodes)), np.full(count, len(nodes))
    np.minimum.at(first, nodes, edges)
    return first[nodes] == edges


def match_persons(ours: np.ndarray, theirs: np.ndarray, count: int) -> np.ndarray:
    """For each of our `count` persons, the one of theirs with whom they share most events, one to one.

    Both give each event's person, counted over the whole log. Theirs may be `UNKNOWN`.
    """
    shared = count_pairs(theirs, ours, (theirs.max(initial=0) + 1, count)).tocoo()
    return match(shared.col, shared.row, shared.data, count)


def align_topics(chains: list[list[Draw]]) -> list[list[Draw]]:
    """Reorder each draw's topics to match the earlier draws of its chain, and so the first chain's."""
    aligned, topics = [], len(chains[0][0].topic_items)
    ours, theirs = np.divmod(np.arange(topics**2), topics)
    for chain in chains:
        reference = np.sqrt(chains[0][0].topic_items, dtype=np.float32)
        aligned.append([])
        for number, draw in enumerate(chain):
            roots = np.sqrt(draw.topic_items, dtype=np.float32)  # products are Bhattacharyya coefficients
            order = match(ours, theirs, (reference @ roots.T).ravel(), topics)
            reference = reference + roots[order] if number else roots[order]
            aligned[-1].append(_reorder(draw, order))
    return aligned


def _reorder(draw: Draw, order: np.ndarray) -> Draw:
    hyperparameters = dict(draw.hyperparameters)
    if np.ndim(hyperparameters.get("alpha", 0)):
        hyperparameters["alpha"] = hyperparameters["alpha"][order]
    return replace(
        draw,
        tastes=draw.tastes[:, order],
        topic_items=draw.topic_items.astype(np.float32, copy=False)[order],
        topic_strength=None if draw.topic_strength is None else draw.topic_strength[order],
        hyperparameters=hyperparameters,
    )
