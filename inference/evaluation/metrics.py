"""Ranking metrics.

A rank counts from 1, and is infinite for a target that cannot be listed. Most functions give one value for
each target or query, so that `intervals` can average them with errors clustered by account.
"""

import numpy as np
from scipy import special

from ...data.baskets import count_pairs
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN

HALF_LIFE = 5
HLU_MOST = 100
LEAST_PROBABILITY = 1e-30


def target_ranks(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's rank in its row of `scores` [query, item], behind every item that ties with it.

    A score of -inf marks an item that may not be listed. A NaN counts against the model.
    """
    own = scores[np.arange(len(targets)), targets]
    ranks = scores.shape[1] - np.count_nonzero(scores < own[:, None], axis=1)
    return np.where((targets != UNKNOWN) & (own > -np.inf), ranks, np.inf)


def hits(ranks: np.ndarray, n: int = 10) -> np.ndarray:
    """1 for a target in the top `n`. The mean is top-n accuracy."""
    return (ranks <= n).astype(float)


def half_life_utility(ranks: np.ndarray) -> np.ndarray:
    """100 for a target in first place, halving every five places."""
    return HLU_MOST * 2 ** ((1 - ranks) / HALF_LIFE)


def reciprocal_rank(ranks: np.ndarray, query: np.ndarray | None = None) -> np.ndarray:
    """For each query, one over its best target's rank. `query` numbers each target's query from 0."""
    query = _own_queries(ranks, query)
    best = np.zeros(query.max(initial=-1) + 1)
    np.maximum.at(best, query, 1 / ranks)
    return best


def recall(ranks: np.ndarray, n: int = 10, query: np.ndarray | None = None) -> np.ndarray:
    """For each query, the share of its targets in the top `n`."""
    query = _own_queries(ranks, query)
    return np.bincount(query, hits(ranks, n)) / np.bincount(query)


def ndcg(ranks: np.ndarray, n: int = 10, query: np.ndarray | None = None) -> np.ndarray:
    """For each query, its discounted gain in the top `n` over that of a perfect list."""
    query = _own_queries(ranks, query)
    perfect = np.cumsum(1 / np.log2(np.arange(n) + 2))
    gain = np.bincount(query, hits(ranks, n) / np.log2(ranks + 1))
    return gain / perfect[np.minimum(np.bincount(query), n) - 1]


def _own_queries(ranks: np.ndarray, query: np.ndarray | None) -> np.ndarray:
    return np.arange(len(ranks)) if query is None else query


def ranking_metrics(ranks: np.ndarray, n: int = 10) -> dict[str, np.ndarray]:
    """The usual metrics by name, for queries with one target each. Recall then equals the hit rate."""
    return {
        f"hit@{n}": hits(ranks, n),
        f"ndcg@{n}": ndcg(ranks, n),
        "mrr": reciprocal_rank(ranks),
        "hlu": half_life_utility(ranks),
    }


def is_repeat(log: EventLog, account: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Whether each account already has its item in `log`, to report repeat and new targets apart."""
    width = np.int64(len(log.items))
    known = (account != UNKNOWN) & (item != UNKNOWN)
    return known & np.isin(account * width + item, log.account * width + log.item)


def coverage(lists: np.ndarray, item_count: int) -> float:
    """The share of the catalogue that is in any of `lists` [query, rank], padded with `UNKNOWN`."""
    return len(np.unique(lists[lists != UNKNOWN])) / item_count


def diversity(lists: np.ndarray, log: EventLog) -> np.ndarray:
    """For each list, one minus its pairs' mean similarity; NaN for a list of under two items.

    Two items' similarity is the cosine of the sets of accounts that have them in `log`. Where the log has
    no accounts, visits stand in for them.
    """
    holder = log.visit if log.visit is not None and np.all(log.account == UNKNOWN) else log.account
    holders = count_pairs(holder, log.item, (int(holder.max(initial=0)) + 1, len(log.items))).sign()
    counts = holders.sum(axis=0)
    unit = holders.multiply(1 / np.sqrt(np.maximum(counts, 1), dtype=float)).T.tocsr()
    listed = lists != UNKNOWN
    members = count_pairs(np.nonzero(listed)[0], lists[listed], (len(lists), len(log.items)))
    # Σ over ordered pairs of ⟨u, v⟩ is |Σu|² - Σ|u|². Blocks bound the [list, account] product.
    block = max(1, 2**24 // unit.shape[1])
    squares = [(members[at : at + block] @ unit).power(2).sum(axis=1) for at in range(0, len(lists), block)]
    sizes = listed.sum(axis=1)
    pairs = np.where(sizes > 1, sizes * (sizes - 1), np.nan)
    return 1 - (np.concatenate(squares) - members @ (counts > 0)) / pairs


def unserved(ranks: np.ndarray, person: np.ndarray, n: int = 10) -> np.ndarray:
    """For each person, in sorted order, 1 if none of their targets is in the top `n`.

    `person` names who made each target, and must tell apart persons of different accounts.
    """
    return (np.bincount(np.unique(person, return_inverse=True)[1], hits(ranks, n)) == 0).astype(float)


def log_probabilities(scores: np.ndarray, targets: np.ndarray, logits: bool) -> np.ndarray:
    """Each target's log-probability once its row sums to 1 over the items that may be listed."""
    own = scores[np.arange(len(targets)), targets].astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):  # in a row where nothing may be listed
        if logits:
            return own - special.logsumexp(scores, axis=1)
        total = np.maximum(scores, 0).sum(axis=1, dtype=float)
        return np.log(np.fmax(own / total, LEAST_PROBABILITY))
