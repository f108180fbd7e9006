"""Turn a method's draws into the arrays that a fit of persons keeps."""

from typing import Any

import numpy as np

from ...data.building import group_codes
from ...data.events import EventLog
from ...data.memory import release_memory
from ...data.vocabulary import UNKNOWN
from ...models.persons.draws import Sample
from ...models.persons.groups import owners, places, starts_of
from ...models.persons.observed import Calendar
from ...models.persons.stored import arrays_of, narrow
from ...models.persons.tallies import habit_arrays
from ...models.scorer import Arrays
from .alignment import align_topics, match_persons
from .partition import estimate_partition

MOST_LABELS = 100  # draws of the labels that are summarised, over all chains
# A Dirichlet process always holds a few stray events apart. A cluster counts as a person from either size.
LEAST_SHARE, LEAST_EVENTS = 0.05, 10


def summarise(
    log: EventLog, sample: Sample, settings: dict[str, Any], numbers: np.ndarray | None = None
) -> Arrays:
    """The draws, and who made each event. `numbers` [event] are persons' earlier numbers, to be kept."""
    release_memory()
    calendar = Calendar.of(log)
    step = -(-sample.labels.shape[0] * sample.labels.shape[1] // MOST_LABELS)
    labels = sample.labels[:, ::-step]
    person, probability = estimate_partition(labels.reshape(-1, len(log)), log.starts)
    return {
        **arrays_of(log, align_topics(sample.draws)),
        **habit_arrays(log, settings, "repeat_share" in sample.draws[0][0].persons),
        **number_persons(log, person, numbers),
        "event_probability": probability,
        "person_counts": narrow(
            np.array([[count_persons(log, draw) for draw in chain] for chain in labels[:, ::-1]])
        ),
        "calendar": np.array([calendar.center, calendar.scale]),
    }


def least_events(log: EventLog) -> np.ndarray:
    """For each account, the size from which a cluster counts as a person."""
    return np.clip(LEAST_SHARE * np.diff(log.starts), 1, LEAST_EVENTS)


def count_persons(log: EventLog, labels: np.ndarray) -> np.ndarray:
    """How many persons each account has, given each event's label."""
    widths, filled = np.ones(len(log.accounts), np.int64), np.diff(log.starts) > 0
    widths[filled] += np.maximum.reduceat(labels, log.starts[:-1][filled])
    starts = starts_of(widths)
    account, sizes = owners(starts), np.bincount(starts[log.account] + labels, minlength=starts[-1])
    return np.maximum(np.bincount(account[sizes >= least_events(log)[account]], minlength=len(widths)), 1)


def number_persons(log: EventLog, labels: np.ndarray, earlier: np.ndarray | None = None) -> Arrays:
    """Number each account's persons from 1, the busiest first.

    `earlier` gives events the numbers that they had, or 0. A person keeps the one that most of their events
    had, and a new person gets one that the account has not used.
    """
    person = group_codes([log.account, labels])
    sizes = np.bincount(person)
    account = np.empty(len(sizes), np.int32)
    account[person] = log.account
    number, highest = np.zeros(len(sizes), np.int64), np.zeros(len(log.accounts), np.int64)
    if earlier is not None:
        theirs = group_codes([log.account, earlier])
        their_number = np.zeros(theirs.max() + 2, np.int64)
        their_number[theirs] = earlier
        number = their_number[match_persons(person, np.where(earlier > 0, theirs, UNKNOWN), len(sizes))]
        np.maximum.at(highest, log.account, earlier.astype(np.int64))
    fresh = np.flatnonzero(number == 0)
    fresh = fresh[np.lexsort((-sizes[fresh], account[fresh]))]
    number[fresh] = highest[account[fresh]] + 1 + places(account[fresh])
    order = np.lexsort((number, account))
    label = np.empty(len(sizes), np.int32)
    label[order] = places(account[order])
    return {
        "event_person": label[person],
        "person_starts": starts_of(np.bincount(account, minlength=len(log.accounts))),
        "person_number": number[order].astype(np.int32),
    }
