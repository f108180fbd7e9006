"""Say who made the events that were folded in, and leave every old event with the person it had."""

import numpy as np

from ...data.baskets import count_pairs, gather
from ...data.events import EventLog
from ...inference.labelling.partition import estimate_partition
from ...inference.labelling.summary import count_persons, number_persons
from ...models.persons.groups import heaviest, owners, starts_of
from ...models.persons.stored import labelled_persons, narrow
from ...models.scorer import Arrays

# A draw's cluster stands for no labelled person if it is mostly new and has under this share of their events.
STRAY = 0.1


def name_new_events(log: EventLog, arrays: Arrays, added: np.ndarray) -> Arrays:
    """Each draw votes for a labelled person, or for somebody new. The new are then told apart as in a fit."""
    labels, nobody = arrays["event_draw_labels"], len(arrays["person_number"])
    touched = gather(log.starts, np.unique(log.account[added]))[1]
    old, new = touched[~added[touched]], np.flatnonzero(added)
    person = labelled_persons(log, arrays)
    sizes = np.bincount(person[old], minlength=nobody + 1)
    votes = np.empty((len(new), labels.shape[1]), np.int64)
    for draw, rows in enumerate(arrays["draw_sizes"].T):
        first = starts_of(rows)
        old_rows, new_rows = (first[log.account[each]] + labels[each, draw] for each in (old, new))
        shared = count_pairs(old_rows, person[old], (first[-1], nobody))
        best = heaviest(owners(shared.indptr), shared.data, first[-1])
        whose, events = np.append(shared.indices, nobody)[best], np.append(shared.data, 0)[best]
        stray = (events < STRAY * sizes[whose]) & (events < np.bincount(new_rows, minlength=first[-1]))
        votes[:, draw] = np.where(stray, nobody, whose)[new_rows]
    tally = count_pairs(np.arange(len(new)).repeat(votes.shape[1]), votes.ravel(), (len(new), nobody + 1))
    best = heaviest(owners(tally.indptr), tally.data, len(new))
    person[new], probability = tally.indices[best], arrays["event_probability"].copy()
    probability[new] = tally.data[best] / votes.shape[1]

    numbers = np.append(arrays["person_number"], 0)[person]
    strangers = np.flatnonzero(numbers == 0)
    apart, agreement = estimate_partition(labels[strangers].T, log.take(strangers).starts)
    person[strangers] += apart
    probability[strangers] *= agreement
    return (
        arrays
        | number_persons(log, person, numbers)
        | {
            "event_probability": probability,
            "person_counts": _counts(log, arrays, touched, old),
        }
    )


def _counts(log: EventLog, arrays: Arrays, events: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The draws of each account's number of persons, each moved as far as one of the kept draws has moved."""
    counts, labels = arrays["person_counts"], arrays["event_draw_labels"]
    now, before = log.take(events), log.take(old)
    gains = [
        count_persons(now, labels[events, draw]) * (np.diff(now.starts) > 0)
        - count_persons(before, labels[old, draw]) * (np.diff(before.starts) > 0)
        for draw in range(labels.shape[1])
    ]
    which = np.arange(counts.shape[0] * counts.shape[1]).reshape(counts.shape[:2]) % len(gains)
    return narrow(np.maximum(counts + np.array(gains, np.int32)[which], 1))
