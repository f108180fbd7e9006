"""Turn a method's draws into the posterior that a fit of persons keeps."""

import numpy as np

from ...data.events import EventLog
from ...data.memory import release_memory
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import narrow, numbered, owners, places, starts_of
from ..draws import Sample
from ..posterior import Draws, Labelling, Posterior
from .alignment import align_topics, match_persons
from .partition import estimate_partition

MOST_LABELS = 100  # draws of the labels that are summarised, over all chains
ENOUGH_DRAWS = 10  # whole ones, from which the numbers of persons are theirs
# A Dirichlet process always holds a few stray events apart. A cluster counts as a person from either size.
LEAST_SHARE, LEAST_EVENTS = 0.05, 100


def summarise(
    log: EventLog, sample: Sample, numbers: np.ndarray | None = None, anchors: np.ndarray | None = None
) -> Posterior:
    """The draws, and who made each event. `numbers` [event] are persons' earlier numbers, to be kept."""
    release_memory()
    draws = Draws.of(log, align_topics(sample.draws))
    return Posterior(sample.evidence, draws, labelling_of(log, draws, sample.labels, numbers, anchors))


def labelling_of(
    log: EventLog, draws: Draws, labels: np.ndarray, numbers: np.ndarray | None, anchors: np.ndarray | None
) -> Labelling:
    """One answer from `labels` [chain, draw, event], which stand in for whole `draws` where those are few."""
    labels = labels[:, :: -(-labels.shape[0] * labels.shape[1] // MOST_LABELS)]
    label, probability = estimate_partition(labels.reshape(-1, len(log)), log.starts, anchors)
    counted = draws.labels.T.reshape(len(labels), -1, len(log)) if len(draws) >= ENOUGH_DRAWS else labels
    counts = narrow(np.array([[count_persons(log, draw, anchors) for draw in chain] for chain in counted]))
    label, starts, number = number_persons(log, label, numbers)
    return Labelling(label, probability, starts, number, counts)


def least_events(log: EventLog) -> np.ndarray:
    """For each account, the size from which a cluster counts as a person."""
    return np.clip(LEAST_SHARE * np.diff(log.starts), 1, LEAST_EVENTS)


def count_persons(log: EventLog, labels: np.ndarray, anchors: np.ndarray | None = None) -> np.ndarray:
    """How many persons each account has, given each event's label. A known person counts, however small."""
    widths, filled = np.ones(len(log.accounts), np.int64), np.diff(log.starts) > 0
    widths[filled] += np.maximum.reduceat(labels, log.starts[:-1][filled])
    starts = starts_of(widths)
    account, sizes = owners(starts), np.bincount(starts[log.account] + labels, minlength=starts[-1])
    if anchors is not None:
        sizes[(starts[log.account] + labels)[anchors != UNKNOWN]] = LEAST_EVENTS
    return np.maximum(np.bincount(account[sizes >= least_events(log)[account]], minlength=len(widths)), 1)


def number_persons(log: EventLog, labels: np.ndarray, earlier: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Number each account's persons from 1, the busiest first: a `Labelling`'s label, starts and number.

    `earlier` gives events the numbers that they had, or 0. A person keeps the one that most of their events
    had, and a new person gets one above all of those.
    """
    person, account = numbered(log.account, labels)
    sizes = np.bincount(person)
    number, highest = np.zeros(len(sizes), np.int64), np.zeros(len(log.accounts), np.int64)
    if earlier is not None:
        theirs = numbered(log.account, earlier)[0]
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
    starts = starts_of(np.bincount(account, minlength=len(log.accounts)))
    return label[person], starts, number[order].astype(np.int32)
