"""Doubt that the draws do not have: whether two persons are one, and whether a day was someone else's.

A model counts each event of a day as fresh evidence, so its draws are far too sure of both. Here each
question's Bayes factor is tempered, so that the events of a week, or of that day, count as one. The
answers lower the probabilities in `assign` and widen the posterior over the number of persons.
No label changes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from ...data.baskets import gather
from ...data.building import group_codes
from ...data.memory import release_memory
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import owners, spans, starts_of
from ...models.persons.habits import day_of, week_of
from ...models.persons.observed import Observed
from ...models.persons.stored import labelled_persons, named, narrow
from ...models.scorer import Arrays
from ..job import Job
from ..search.evidence import Counts, Part, Period, Seating, Values, membership
from .summary import least_events

BLOCK_EVENTS = 2**16
GRID, SUREST = 1000, 0.999
ITEM_STRENGTH, LOG_STRENGTHS = "item_strength", (0.0, 12.0)


def with_doubt(job: Job, arrays: Arrays) -> Arrays:
    """`arrays`, with `event_probability` and `person_counts` tempered."""
    log, values = job.log, {name: each.mean() for name, each in named(arrays, "hyper_").items()}
    if "concentration" not in values or log.time is None:
        return arrays
    observed: Observed = job.module.observe(log, job.settings)
    release_memory()
    person, probability = labelled_persons(log, arrays), arrays["event_probability"].copy()
    account, sizes = owners(arrays["person_starts"]), np.bincount(person)
    known = np.zeros(len(log), bool) if job.anchors is None else job.anchors != UNKNOWN
    merge_odds, topic_of = np.zeros(len(sizes)), arrays["topic_items"][0].argmax(axis=0)
    for span in spans(log.starts, BLOCK_EVENTS):
        seen = observed.between(*span)
        events = seen.order
        parts = _parts(
            seen, log.account[events], log.item[events], topic_of, arrays["topic_items"].shape[1], values
        )
        first, last = person[events].min(), person[events].max() + 1
        who = person[events] - first
        day = group_codes([who, day_of(log.time[events])])
        week = group_codes([who, week_of(log.time[events])])
        members = membership(who)
        totals = [members @ part.statistics for part in parts]
        if ITEM_STRENGTH not in values:  # the first block is enough to learn one number
            values[ITEM_STRENGTH] = _item_strength(parts, totals)
        odds = _merge_odds(parts, totals, values, who, week, account[first:last] - account[first])
        merge_odds[first:last] = odds * (np.bincount(who, known[events]) == 0)
        odds = np.maximum(
            merge_odds[person[events]], _guest_odds(parts, totals, values, who, day)[day] * ~known[events]
        )
        probability[events] = np.minimum(probability[events], 1 / (1 + odds))

    counts, rng = arrays["person_counts"].astype(np.int32), np.random.default_rng(job.seed)
    doubted = np.flatnonzero((merge_odds > 1e-4) & (sizes >= least_events(log)[account]))
    for draw in counts.reshape(-1, counts.shape[-1]):
        merged = rng.random(len(doubted)) * (1 + merge_odds[doubted]) < merge_odds[doubted]
        np.subtract.at(draw, account[doubted[merged]], 1)
    return arrays | {"event_probability": probability, "person_counts": narrow(_pooled(counts, rng))}


def _pooled(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Counts [chain, draw, account] given that accounts have one chance of being shared, with a flat prior.

    Where few accounts are clearly shared, the doubtful ones are then more likely to be one person's.
    """
    own = np.minimum((counts > 1).mean(axis=(0, 1)), SUREST)
    levels, accounts = np.unique(own, return_counts=True)
    grid = (np.arange(GRID) + 0.5) / GRID
    density = softmax(np.log(np.outer(grid, levels) + np.outer(1 - grid, 1 - levels)) @ accounts)
    for draw in counts.reshape(-1, len(own)):
        share = rng.choice(grid, p=density)
        shared = rng.random(len(own)) * (share * own + (1 - share) * (1 - own)) < share * own
        draw[:] = np.where(shared, np.maximum(draw, 2), 1)
    return counts


@dataclass(frozen=True, eq=False)
class _Given(Counts):
    """Divides by the chance of a coarser category, which leaves that of a finer one given it."""

    def evidence(self, sums: Any, values: Values) -> np.ndarray:
        return -super().evidence(sums, values)

    def evidence_given(self, sums: Any, wholes: Any, host: np.ndarray, values: Values) -> np.ndarray:
        return -super().evidence_given(sums, wholes, host, values)


def _parts(
    seen: Observed, account: np.ndarray, item: np.ndarray, topic_of: np.ndarray, topics: int, values: Values
) -> list[Part]:
    """A person draws an item's main topic and then, where persons repeat, the item within that topic."""
    parts: list[Part] = [Seating(seen.weighed, account), Counts(topic_of[item], np.ones(topics), "alpha")]
    if seen.popularity is not None:
        parts.append(Counts(item, seen.popularity, ITEM_STRENGTH))
        if "alpha" in values:
            parts.append(
                _Given(topic_of[item], np.bincount(topic_of, seen.popularity, topics), ITEM_STRENGTH)
            )
    parts += [Counts(cue.bins, cue.base, f"{name}_strength") for name, cue in seen.cues.items()]
    parts += [Period(seen.time, seen.timed)] if seen.timed.any() else []
    return [part for part in parts if set(part.hyperparameters) <= {*values, ITEM_STRENGTH}]


def _item_strength(parts: list[Part], totals: list[Any]) -> float:
    """The likeliest for the persons found. The model's `repeat_strength` fits only events that repeat."""
    pairs = [pair for pair in zip(parts, totals, strict=True) if ITEM_STRENGTH in pair[0].hyperparameters]

    def loss(logarithm: float) -> float:
        return -sum(part.evidence(sums, {ITEM_STRENGTH: np.exp(logarithm)}).sum() for part, sums in pairs)

    best: Any = minimize_scalar(loss, bounds=LOG_STRENGTHS, options={"xatol": 0.05})
    return float(np.exp(best.x))


def _merge_odds(
    parts: list[Part],
    totals: list[Any],
    values: Values,
    who: np.ndarray,
    week: np.ndarray,
    account: np.ndarray,
) -> np.ndarray:
    """For each person, the odds that they are the likeliest of the account's larger persons."""
    sizes = np.bincount(who)
    starts, larger = gather(starts_of(np.bincount(account)), account)
    smaller = owners(starts)
    rank = sizes - np.arange(len(sizes)) / len(sizes)
    smaller, larger = (each[rank[smaller] < rank[larger]] for each in (smaller, larger))
    gain = np.zeros(len(smaller))
    for part, sums in zip(parts, totals, strict=True):
        alone = part.evidence(sums, values)
        gain += part.evidence(sums[smaller] + sums[larger], values) - alone[smaller] - alone[larger]
    week_size, odds = np.bincount(who, np.bincount(week)[week]) / sizes, np.zeros(len(sizes))
    np.maximum.at(odds, smaller, np.exp(np.minimum(gain / week_size[smaller], 0)))
    return odds


def _guest_odds(
    parts: list[Part], totals: list[Any], values: Values, who: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """For each day of a person, the odds that a newcomer made it. Most of a person's events define them."""
    sizes, host = np.bincount(day), np.empty(day.max() + 1, np.int64)
    host[day] = who
    host_sizes = np.bincount(who)[host]
    minor, gain = np.flatnonzero(2 * sizes < host_sizes), np.zeros(len(sizes))
    members = membership(day)[minor]
    for part, whole in zip(parts, totals, strict=True):
        days = members @ part.statistics
        gain[minor] += part.evidence(days, values) - part.evidence_given(days, whole, host[minor], values)
    odds = np.zeros(len(sizes))
    odds[minor] = np.exp(np.minimum(gain[minor] / sizes[minor], 0))
    return odds
