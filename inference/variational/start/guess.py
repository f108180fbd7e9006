"""The first guess: topics by EM, persons by a greedy search, and hyperparameters at their mode."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ....data.vocabulary import UNKNOWN
from ...job import Job
from ...search.evidence import Counts, Part, Period, Seating, Values, group_sums
from ...search.grouping import Grouping, number_groups
from ...search.habits import MOVE_ROUNDS, search_habits
from ...search.topics import draw_topics, learn_topics, random_topics, shares
from ..layout import Layout
from .hyperparameters import first_values, improve

ROUGH_ROUNDS, TOPIC_ROUNDS = 25, 200  # of EM, before and after the persons are found
SEARCHES = 3


@dataclass(frozen=True, eq=False)
class Guess:
    """Per-event arrays follow `Observed.order`."""

    label: np.ndarray  # [event], from 0 in each account, the largest person first
    repeated: np.ndarray  # [event] whether it came from the person's own items
    person_topics: np.ndarray  # [person, topic] counts, with persons in the order of accounts and labels
    item_topics: np.ndarray  # [item, topic] counts
    values: dict[str, float]  # the hyperparameters

    def packed(self, chain: int) -> dict[str, Any]:
        """Named arrays, to save or to send."""
        values = json.dumps({name: float(each) for name, each in self.values.items()})
        return {f"guess {chain}/{name}": each for name, each in (vars(self) | {"values": values}).items()}

    @classmethod
    def unpacked(cls, chain: int, arrays: Mapping[str, Any]) -> Self:
        found = {field.name: arrays[f"guess {chain}/{field.name}"] for field in fields(cls)}
        return cls(**found | {"values": json.loads(str(found["values"]))})


def first_guess(job: Job, layout: Layout, topics: int, room: int, rng: np.random.Generator) -> Guess:
    """A guess from `room` seeds in each account. Persons that the job gives come on top of those."""
    account, item, priors = job.log.account, layout.item, job.priors
    values = first_values(priors)
    repeated = _repeated(layout, rng)
    at_random = random_topics(job.log, topics, rng)

    def topics_by(document: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray, Counts]:
        by_document, by_item = learn_topics(document, item, ~repeated, at_random, rounds)
        topic = draw_topics(rng, document, item, by_document + 1e-3, shares(by_item + 1e-3, axis=0))
        return by_document, by_item, Counts(np.where(repeated, UNKNOWN, topic), np.ones(topics), "alpha")

    label = np.zeros(len(item), np.int64)
    if room > 1:
        # Topics learned from whole accounts do not lean towards any one grouping.
        urns = [topics_by(account, ROUGH_ROUNDS)[2]]
        if layout.observed.popularity is not None:
            urns.append(
                Counts(np.where(repeated, item, UNKNOWN), layout.observed.popularity, "repeat_strength")
            )
        label, values = _find_persons(job, layout, urns, values, room, rng)

    group = number_groups(account, label)[0]
    person_topics, item_topics, tastes = topics_by(group, TOPIC_ROUNDS)
    values = _improve(priors, values, group, [tastes])
    items = Counts(np.where(repeated, UNKNOWN, item), np.ones(len(job.log.items)), "beta")
    values = _improve(priors, values, np.maximum(tastes.category, 0), [items])
    if layout.cells is not None:
        own, rest = repeated.sum(), (~repeated).sum()

        def evidence(values: Values) -> float:
            share = np.clip(values["repeat_share"], 1e-6, 1 - 1e-6)
            return own * np.log(share) + rest * np.log1p(-share)

        values = improve(priors, values, ("repeat_share",), evidence)
    return Guess(label, repeated, person_topics, item_topics, values)


def _repeated(layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Items that an account had more than once are its own, and so is a like share of the others."""
    if layout.cells is None:
        return np.zeros(len(layout.log), bool)
    again = np.bincount(layout.cells.of_event)[layout.cells.of_event] > 1
    return again | (rng.random(len(again)) < again.mean())


def _find_persons(
    job: Job,
    layout: Layout,
    urns: list[Counts],
    values: dict[str, float],
    room: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, float]]:
    account, observed = job.log.account, layout.observed
    anchors = np.full(len(account), UNKNOWN) if job.anchors is None else job.anchors[observed.order]
    grouping = Grouping(account, observed.link, anchors)
    cues = [Counts(cue.bins, cue.base, f"{name}_strength") for name, cue in observed.cues.items()]
    parts: list[Part] = [Seating(observed.weighed, account), *urns, *cues]
    if observed.timed.any():
        parts.append(Period(observed.time, observed.timed))

    def learn(label: np.ndarray) -> dict[str, float]:
        return _improve(job.priors, values, number_groups(account, label)[0], parts)

    by_habit = observed.popularity is not None and job.start_labels is None
    label = np.zeros(len(account), np.int64) if by_habit else grouping.cut_at_gaps(observed.time, room)
    for given in (job.start_labels, job.anchors):
        if given is not None:
            label = grouping.impose(label, given[observed.order])
    if by_habit:
        label = search_habits(grouping, layout.item, observed, label, values, rng)
        return label, learn(label)
    for _ in range(SEARCHES):
        values = learn(label)
        label = grouping.merge(label, parts, values)
        if cues:
            label = grouping.move(label, urns + cues, observed.weighed, values, MOVE_ROUNDS, rng)
    label = grouping.merge(label, parts, learn(label))
    return label, learn(label)


def _improve(priors: Any, values: dict[str, float], group: np.ndarray, parts: list[Part]) -> dict[str, float]:
    for part in parts:
        sums = group_sums(group, part.statistics)

        def evidence(values: Values, part: Part = part, sums: Any = sums) -> float:
            return part.evidence(sums, values).sum() + (
                part.normaliser(values) if isinstance(part, Seating) else 0
            )

        values = improve(priors, values, part.hyperparameters, evidence)
    return values
