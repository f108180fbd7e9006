"""Which events a fit sets aside, and the queries that test it on them.

Nothing here depends on a fit's seed or model, so two fits of one log are tested on the same events.
"""

import numpy as np

from ...data.baskets import gather
from ...data.errors import InputError
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN

CONTEXT = 100  # a query carries at most this many of its visit's items, so that long visits stay linear


def occasions(log: EventLog) -> np.ndarray:
    """Each event's occasion, counted from 0: its visit, or else its account and instant, or else itself."""
    opens = np.ones(len(log), bool)
    if log.time is not None:
        opens[1:] = (np.diff(log.account) != 0) | (np.diff(log.time) != 0) | (log.account[1:] == UNKNOWN)
    key = np.cumsum(opens)
    if log.visit is not None:
        key = np.where(log.visit == UNKNOWN, key, len(log) + 1 + log.visit.astype(np.int64))
    return np.unique(key, return_inverse=True)[1]


def set_aside(log: EventLog, share: float) -> tuple[EventLog, EventLog]:
    """Split a log into training events and the newest `share` of each account's occasions.

    Counts are rounded up or down by lot, so that short accounts are tested too, and every account keeps its
    first occasion. Anonymous events are never set aside, since only some models read them, unless the log
    has no others. Without times the occasions are chosen by lot.
    """
    if not 0 < share < 1:
        raise InputError(f"The share to hold out must lie between 0 and 1, such as 0.1, not {share}.")
    anonymous = log.account == UNKNOWN
    open_to_choice = ~anonymous | anonymous.all()
    aside = np.zeros(len(log), bool)
    aside[open_to_choice] = _newest(log.take(open_to_choice), share)
    if not aside.any():
        raise InputError(
            f"A share of {share} holds out no events: each account keeps its first visit, and too few have "
            "more. Raise the share, or fit without holding any out."
        )
    return log.take(~aside), log.take(aside)


def _newest(log: EventLog, share: float) -> np.ndarray:
    lot = np.random.default_rng(0)
    occasion = occasions(log)
    first = np.unique(occasion, return_index=True)[1]
    account, counts = np.unique(log.account[first], return_inverse=True, return_counts=True)[1:]
    time = np.zeros(len(first)) if log.time is None else log.time[first]
    order = np.lexsort((lot.random(len(first)), time, account))
    taken = np.minimum(np.floor(share * counts + lot.random(len(counts))), counts - 1)
    chosen = np.empty(len(first), bool)
    chosen[order] = np.arange(len(first)) >= (np.cumsum(counts) - taken)[account[order]]
    return chosen[occasion]


def next_item_queries(events: EventLog, limit: int | None = None) -> tuple[Queries, np.ndarray]:
    """Queries that each ask for one of `events`, given its visit so far; and which event each asks for.

    Events at one instant are put in order by lot, for the log's own order would give away the item. At
    most `limit` events are asked for, also chosen by lot.
    """
    lot = np.random.default_rng(0)
    occasion = occasions(events)
    time = np.full(len(events), np.nan) if events.time is None else events.time
    order = np.lexsort((lot.random(len(events)), time, occasion))
    asked = np.sort(lot.permutation(len(events))[:limit])
    place = np.argsort(order)[asked]
    opening = np.maximum(np.searchsorted(occasion[order], occasion[asked]), place - CONTEXT)
    known = events.item[order] != UNKNOWN
    known_before = np.cumsum(known) - known
    spans = np.column_stack([known_before[opening], known_before[place]]).ravel()
    starts, entries = gather(spans, np.arange(0, len(spans), 2))
    nobody = np.full(len(asked), UNKNOWN, np.int32)
    items = events.item[order][known][entries]
    # Numbers, such as a play's length, are not known until the event is over.
    return Queries(events.account[asked], time[asked], nobody, starts, items, events.cues_at(asked)), asked
