"""Tables of items that look alike. They need no events, so they reach new and rare items too."""

import re

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ...data.baskets import count_pairs
from ...data.events import EventLog
from ..baselines.neighbours import entry_rows, overlaps, pack, strongest
from ..scorer import Arrays
from .catalogue import LEADERS, categories_of
from .evidence import Recipe
from .saved import PREFIX

LIKENESSES = ("near_ids", "variants", "titles")  # the names of the tables
NEAR_IDS = 16  # on each side
LIKE_TITLES = 48  # kept for each item
CONTENT_PENALTY = 30.0  # items that must share a word before it says much of a topic
COMMON_WORD = 1000  # a word in more titles than this says little, and would make the work quadratic


def likenesses(log: EventLog, recipe: Recipe, known: np.ndarray | None = None) -> Arrays:
    """Those of the tables below that `recipe` follows, as arrays to save. `near_ids` takes `known`."""
    arrays = {}
    if recipe.needs("near_ids"):
        arrays |= pack(f"{PREFIX}near_ids", near_ids(log.items.ids, known))
    if recipe.needs("titles") and log.titles is not None:
        arrays |= pack(f"{PREFIX}titles", like_titles(log.titles))
    return arrays


def near_ids(ids: np.ndarray, known: np.ndarray | None = None) -> sparse.csr_array:
    """[item, item]: falls with the distance between two ids, when all, or the `known`, are sorted as text."""
    order = np.argsort(ids).astype(np.int32)
    order = order if known is None else order[known[order]]
    steps = np.delete(np.arange(-NEAR_IDS, NEAR_IDS + 1), NEAR_IDS)
    others = np.arange(len(order))[:, None] + steps
    place, step = np.nonzero((others >= 0) & (others < len(order)))
    values = (np.abs(steps) ** -1.5 / 4).astype(np.float32)
    return sparse.csr_array((values[step], (order[place], order[others[place, step]])), shape=(len(ids),) * 2)


def words_of(titles: np.ndarray) -> sparse.csr_array:
    """[item, word]: 1 where the title has the word."""
    codes: dict[str, int] = {}
    pairs = [
        (item, codes.setdefault(word, len(codes)))
        for item, title in enumerate(titles)
        for word in dict.fromkeys(re.findall(r"\w+", title.casefold()))
    ]
    item, word = np.array(pairs, np.int32).reshape(-1, 2).T
    return count_pairs(item, word, (len(titles), len(codes)))


def topic_newcomers(log: EventLog, items: np.ndarray, topic_items: np.ndarray) -> sparse.csr_array:
    """[topic, item]: the chance that an item with no events would have in each topic.

    It is a ridge regression on title words and categories, learned from the events' `items`.
    """
    size = len(log.items)
    category, categories = categories_of(log.item_category, size)
    described = [count_pairs(np.arange(size), category, (size, categories))]
    described += [] if log.titles is None else [words_of(log.titles)]
    features, seen = sparse.csr_array(sparse.hstack(described)), np.bincount(items, minlength=size) > 0
    known, rows = features[seen], []
    for chances in topic_items[seen].T.astype(float):
        slopes = lsqr(known, chances - chances.mean(), CONTENT_PENALTY**0.5, atol=1e-3, btol=1e-3)[0]
        guesses = np.maximum(chances.mean() + features @ slopes, 0) * ~seen
        rows.append(strongest(sparse.csr_array(guesses[None]), 4 * LEADERS))
    return sparse.csr_array(sparse.vstack(rows))


def like_titles(titles: np.ndarray) -> sparse.csr_array:
    """[item, item]: the cubed cosine of two titles' words, where rare words count more."""
    words = words_of(titles)
    uses = np.bincount(words.indices)
    words.data = (np.log1p(len(titles) / uses) * (uses <= COMMON_WORD))[words.indices]
    words.eliminate_zeros()
    words.data /= np.sqrt(words.power(2).sum(1))[entry_rows(words)]
    parts = []
    for rows, cosines in overlaps(words, words.T.tocsr()):
        cosines.data = cosines.data**3 / 4 * (cosines.indices != rows.start + entry_rows(cosines))
        parts.append(strongest(cosines, LIKE_TITLES))
    return sparse.csr_array(sparse.vstack(parts))
