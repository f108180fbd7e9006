"""MAP-EM for `fixed-persons`. The result is one point estimate."""

import time
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp
from tqdm import tqdm

from ..data.errors import InputError
from ..data.events import EventLog
from ..models.persons.draws import Draw, Sample
from ..models.persons.groups import places
from ..models.persons.observed import observe_events, topic_count
from ..models.persons.stored import narrow
from .job import Job
from .search.evidence import Period, group_sums
from .search.grouping import Grouping, number_groups
from .search.topics import expected_counts, item_chances, random_topics, shares

LABEL_DRAWS = 40  # of who made each event, given the estimate
LEAST_CHANCE = 1e-4  # under this, an event adds nothing to a person's topic counts


class Estimate(NamedTuple):
    """A slot is an account and a person."""

    weight: np.ndarray  # [slot]
    mean: np.ndarray  # [slot]
    variance: np.ndarray  # [slot]
    topic_weights: np.ndarray  # [slot, topic]
    columns: np.ndarray  # [item, topic]


class Problem:
    """A log, with the two steps of EM."""

    def __init__(self, log: EventLog, settings: Any) -> None:
        self.log, self.settings, self.observed = log, settings, observe_events(log)
        self.slots = log.account[:, None].astype(np.int64) * settings.persons + np.arange(settings.persons)
        self.period = Period(self.observed.time, self.observed.timed)
        self.time_prior = {"time_center": 0.0} | {
            name: getattr(settings, name) for name in Period.hyperparameters[1:]
        }

    def start(self, rng: np.random.Generator) -> Estimate:
        """Random topics, and each account cut at its longest gaps."""
        log, persons, topics = self.log, self.settings.persons, topic_count(self.log, self.settings.topics)
        grouping = Grouping(log.account, self.observed.link, np.full(len(log), -1))
        chances = np.eye(persons)[grouping.cut_at_gaps(self.observed.time, persons)]
        even = np.full((len(log.accounts) * persons, topics), 1 / topics, np.float32)
        return self.maximise(chances, even, shares(random_topics(log, topics, rng) + 1e-3, axis=0))

    def expect(self, estimate: Estimate) -> tuple[np.ndarray, float]:
        """Each person's chance of having made each event, and the log joint up to a constant."""
        settings, (weight, mean, variance, topic_weights, columns) = self.settings, estimate
        scores = np.log(
            [item_chances(slot, self.log.item, topic_weights, columns) for slot in self.slots.T]
        ).T
        scores = scores + np.log(weight / np.sqrt(2 * np.pi * variance))[self.slots]
        scores -= (self.observed.time[:, None] - mean[self.slots]) ** 2 / (2 * variance[self.slots])
        totals: Any = logsumexp(scores, axis=1, keepdims=True)
        prior = settings.person_smoothing * np.log(weight).sum()
        prior += settings.topic_smoothing * np.log(topic_weights).sum(dtype=float)
        prior += settings.item_smoothing * np.log(columns).sum(dtype=float)
        squares = settings.time_spread + settings.time_strength * mean**2
        prior -= ((settings.time_dof + 3) * np.log(variance) + squares / variance).sum() / 2
        return np.exp(scores - totals), float(totals.sum() + prior)

    def maximise(self, chances: np.ndarray, topic_weights: np.ndarray, columns: np.ndarray) -> Estimate:
        """The mode, given the `chances` and the topics from which they came."""
        settings, (event, person) = self.settings, np.nonzero(chances > LEAST_CHANCE)
        slot, share = self.slots[event, person], chances[event, person]
        by_slot, by_item = expected_counts(slot, self.log.item[event], share, topic_weights, columns)
        moments = group_sums(slot, share[:, None] * self.period.statistics[event], len(topic_weights))
        mean, _, dof, spread = self.period.posterior(moments, self.time_prior)
        weight = shares(moments[:, 0].reshape(-1, settings.persons) + settings.person_smoothing).ravel()
        topic_weights = shares(by_slot + settings.topic_smoothing)
        return Estimate(
            weight, mean, spread / (dof + 3), topic_weights, shares(by_item + settings.item_smoothing, 0)
        )


def sample(job: Job) -> Sample:
    """Fit `fixed-persons`."""
    if job.anchors is not None or job.start_labels is not None:
        raise InputError(
            "fixed-persons takes neither anchors nor an earlier fit. Use shared-account or household."
        )
    began, log, settings, rng = time.perf_counter(), job.log, job.settings, np.random.default_rng(job.seed)
    problem = Problem(log, settings)
    estimate = problem.start(rng)
    chances, log_joint = problem.expect(estimate)
    climb, seconds = [log_joint], [time.perf_counter() - began]
    for _ in tqdm(range(settings.sweeps), "EM", unit="round", disable=not job.progress):
        estimate = problem.maximise(chances, estimate.topic_weights, estimate.columns)
        chances, log_joint = problem.expect(estimate)
        climb.append(log_joint)
        seconds.append(time.perf_counter() - began)
        # Random topics are near a saddle, which EM leaves slowly: a small gain counts only once gains fall.
        gains = np.diff(climb[-3:])
        if len(gains) == 2 and gains[1] < min(gains[0], settings.tolerance * len(log)):
            break

    labels, running = [], chances.cumsum(axis=1)[:, :-1]
    for _ in range(LABEL_DRAWS):
        person, account = number_groups(log.account, (running < rng.random((len(log), 1))).sum(axis=1))
        labels.append(narrow(places(account))[person])
    curves = {"seconds": np.array([seconds]), "log_joint": np.array([climb])}
    return Sample([[_draw_of(problem, estimate, chances)]], np.array([labels]), {}, curves)


def _draw_of(problem: Problem, estimate: Estimate, chances: np.ndarray) -> Draw:
    """The persons who are the likeliest for some event. They share all their account's weight."""
    slot, event_person = np.unique(problem.slots[:, 0] + chances.argmax(axis=1), return_inverse=True)
    account, weight = slot // problem.settings.persons, estimate.weight[slot]
    persons = {
        "weight": weight / np.bincount(account, weight)[account],
        "topic_weights": estimate.topic_weights[slot],
        "time_mean": estimate.mean[slot],
        "time_scale": np.sqrt(estimate.variance[slot]),
        "time_dof": np.full(len(slot), np.inf),
    }
    numbers = problem.time_prior | {
        "alpha": problem.settings.topic_smoothing,
        "beta": problem.settings.item_smoothing,
    }
    hyperparameters = {name: np.asarray(each) for name, each in numbers.items()}
    return Draw(event_person, account, persons, estimate.columns.T, hyperparameters)
