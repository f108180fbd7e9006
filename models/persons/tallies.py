"""What the draws keep no table of, looked up in the log itself."""

from typing import Any

import numpy as np

from ...data.baskets import gather
from ...data.building import group_codes
from ...data.events import EventLog
from ..scorer import Arrays
from .groups import owners, spans
from .habits import BLOCK_EVENTS, GAP_EDGES, continuation, holder_shares

ENDS = np.arange(2)

ENDS = np.arange(2)


def habit_arrays(log: EventLog, settings: dict[str, Any], repeats: bool) -> Arrays:
    """What `household` learns from the whole log before any sampling, for its queries to read."""
    arrays = {}
    if settings.get("visits") and log.has_clock:
        arrays["links"] = continuation(log)
    if repeats:
        arrays["popularity"] = holder_shares(log).astype(np.float32)
    return arrays


class Tally:
    """Each account's events by some key, such as the item, with the persons that the draws give them."""

    def __init__(self, log: EventLog, labels: np.ndarray, key: np.ndarray) -> None:
        counts, examples = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
        for first, last in spans(log.starts, BLOCK_EVENTS):
            kind = group_codes([log.account[first:last], key[first:last], *labels[first:last].T])
            counts.append(np.bincount(kind).astype(np.int32))
            examples.append(np.empty(len(counts[-1]), np.int32))
            examples[-1][kind] = np.arange(first, last)
        self.counts, example = np.concatenate(counts), np.concatenate(examples)
        self.keys, self.labels = (log.account[example].astype(np.int64) << 32) + key[example], labels[example]

    def per_pair(self, account: np.ndarray, key: np.ndarray, first: np.ndarray, pairs: int) -> np.ndarray:
        """How many events with its query's key each pair's candidate made.

        `first` [query, draw] is the pair that holds the first of the query's candidates in each draw.
        """
        wanted = (account.astype(np.int64) << 32) + key
        bounds = self.keys.searchsorted((wanted[:, None] + ENDS).ravel())
        if len(key) == 1:
            entries = slice(*bounds.tolist())
        else:
            found, entries = gather(bounds, np.arange(0, len(bounds), 2))
            first = first[owners(found)]
        made_by = first + self.labels[entries]
        return np.bincount(made_by.ravel(), self.counts[entries].repeat(first.shape[1]), pairs)


class Neighbours:
    """The events just before and after a moment in an account."""

    def __init__(self, log: EventLog, links: np.ndarray) -> None:
        assert log.time is not None
        reach = 2 * GAP_EDGES[-1]
        first, last = (log.time.min(), log.time.max()) if len(log) else (0.0, 0.0)
        self.earliest, self.latest = first - reach, last + reach
        # Accounts lie one after another on one line, too far apart for a link to join two of them.
        self.span = self.latest - self.earliest
        self.line = np.concatenate([[-np.inf], log.time, [np.inf]])
        self.line -= self.earliest
        self.line[1:-1] += log.account * self.span
        self.log_odds = -np.log1p(-np.minimum(links, 1 - 1e-6))

    def around(self, account: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Queries, the events that they may continue or lead to, and the log-odds on the same person."""
        point = account * self.span + (
            np.minimum(np.maximum(time, self.earliest), self.latest) - self.earliest
        )
        beside = self.line.searchsorted(point, "right")[:, None] - ENDS[::-1]
        log_odds = self.log_odds[GAP_EDGES.searchsorted(np.abs(self.line[beside] - point[:, None]), "right")]
        query, side = log_odds.nonzero()
        return query, beside[query, side] - 1, log_odds[query, side]
