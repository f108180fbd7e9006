"""The events on which some fits can fairly be compared."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas import util

from ..data.errors import InputError
from ..data.events import EventLog
from ..data.options import ReadOptions
from ..data.reading import read_events
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN
from ..inference.fitted import Fitted


def event_keys(log: EventLog) -> np.ndarray:
    """A hash of each event's account id, item id and time, which is the same in any log's codes."""
    hashing: Any = util  # its functions are loaded lazily, and so have no types
    columns = {
        "account": np.append(hashing.hash_array(log.accounts.ids), np.uint64(0))[log.account],
        "item": hashing.hash_array(log.items.ids)[log.item],
        "time": np.zeros(len(log)) if log.time is None else log.time,
    }
    return hashing.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy()


def read_by_all(log: EventLog) -> EventLog:
    """The events that every model reads: all but the anonymous ones, unless there are no others."""
    return log.take(log.account != UNKNOWN) if len(log.accounts) else log


def _odd_one_out(logs: Mapping[str, EventLog]) -> str | None:
    """The name of a log whose events are not those of the first."""
    first, *others = logs
    keys = np.sort(event_keys(logs[first]))
    return next((name for name in others if not np.array_equal(keys, np.sort(event_keys(logs[name])))), None)


def fair_events(
    fits: Mapping[str, Fitted], events: Any = None, options: ReadOptions | None = None
) -> EventLog:
    """Events that no fit saw: `events`, or else those that all the fits set aside.

    The fits must have learned from the same events, or the one that had more would win for that alone.
    """
    first = next(iter(fits))
    if events is None:
        for name, fit in fits.items():
            if fit.held_out is None:
                raise InputError(
                    f"{name} holds no events out, so there is nothing fair to test it on. Fit with "
                    "--hold-out 0.1, or give later events with --events."
                )
    trained = {name: read_by_all(fit.log) for name, fit in fits.items()}
    if odd := _odd_one_out(trained):
        raise InputError(
            f"{first} and {odd} learned from different events ({len(trained[first]):,} and "
            f"{len(trained[odd]):,}), so comparing them would be unfair. Fit both to the same log, with the "
            "same --hold-out, --until and --exclude-items."
        )
    if events is None:
        held = {name: fit.held_out for name, fit in fits.items() if fit.held_out is not None}
        if odd := _odd_one_out(held):
            raise InputError(f"{first} and {odd} hold out different events. Fit both to the same log.")
        return held[first]
    if not isinstance(events, EventLog):
        options = replace(options or ReadOptions(), keep_anonymous=not len(trained[first].accounts))
        events = read_events(events, options, like=trained[first])
    _refuse_if_seen(events, trained[first])
    return events


def _refuse_if_seen(events: EventLog, trained: EventLog) -> None:
    """Without times, an event that recurs cannot be told from one that was seen, unless all recur."""
    timed = events.time is not None and trained.time is not None
    keys = [event_keys(log if timed else replace(log, time=None)) for log in (events, trained)]
    seen = int(np.isin(keys[0], keys[1]).sum())
    if seen == len(events) or (timed and seen):
        raise InputError(
            f"The fits learned from {seen:,} of the {counted(len(events), 'event')} to be tested on. "
            "Give only events that they never saw, or fit with --until."
        )
