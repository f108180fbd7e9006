"""MAP-EM for `fixed-persons`. The result is one point estimate."""

import time
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from tqdm import tqdm

from ..data.errors import InputError
from ..data.events import EventLog
from ..models.persons.evidence import Evidence
from ..models.persons.gaussian import Period, normal, updated
from ..models.persons.groups import compact, numbered
from ..models.persons.seating import Seating
from ..models.persons.settings import topic_count
from ..models.persons.tastes import Tastes
from .draws import Draw, Sample
from .gibbs.start import cut_at_gaps
from .job import Job

CHUNK = 4096  # events at a time, so that their rows of topics stay in the cache
CLOSED = 1e-12  # the concentration with which `update` adds no person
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
        period, self.topics = Period.of(log), topic_count(log, settings.topics)
        self.log, self.settings = log, settings
        self.evidence = Evidence((Seating(), Tastes(topics=self.topics), period))
        self.slots = log.account[:, None].astype(np.int64) * settings.persons + np.arange(settings.persons)
        self.times = self.evidence.observe(log).tables[period.name][0].amounts
        numbers = (0.0, settings.time_strength, settings.time_dof, settings.time_spread)
        self.time_prior = dict(zip(period.terms[0].hyperparameters, numbers, strict=True))

    def start(self, rng: np.random.Generator) -> Estimate:
        """Random topics, and each account cut at its longest gaps."""
        log, persons, topics = self.log, self.settings.persons, self.topics
        even = np.full((len(log.accounts) * persons, topics), 1 / topics, np.float32)
        popularity = np.bincount(log.item, minlength=len(log.items))[:, None]
        counts = (popularity * shares(rng.gamma(5, size=(len(log.items), topics)))).astype(np.float32)
        return self.maximise(np.eye(persons)[cut_at_gaps(log, persons)], even, shares(counts + 1e-3, axis=0))

    def expect(self, estimate: Estimate) -> tuple[np.ndarray, float]:
        """Each person's chance of having made each event, and the log joint up to a constant."""
        settings, (weight, mean, variance, topic_weights, columns) = self.settings, estimate
        scores = np.log(
            [item_chances(slot, self.log.item, topic_weights, columns) for slot in self.slots.T]
        ).T
        scores = scores + np.log(weight)[self.slots]
        scores += normal(self.times[..., None], mean[self.slots], np.sqrt(variance)[self.slots])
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
        count, total, squares = (
            np.bincount(slot, share * each[event], len(topic_weights)) for each in self.times
        )
        mean, _, dof, spread = updated(count, total, squares, list(self.time_prior.values()))
        weight = shares(count.reshape(-1, settings.persons) + settings.person_smoothing).ravel()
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
        labels.append(compact(log.account, (running < rng.random((len(log), 1))).sum(axis=1)))
    curves = {"seconds": np.array([seconds]), "log_joint": np.array([climb])}
    return Sample(problem.evidence, [[_draw_of(problem, estimate, chances)]], np.array([labels]), {}, curves)


def _draw_of(problem: Problem, estimate: Estimate, chances: np.ndarray) -> Draw:
    """The persons who are the likeliest for some event. They share all their account's weight."""
    likeliest, settings = chances.argmax(axis=1), problem.settings
    event_person, account = numbered(problem.log.account, likeliest)
    slot = np.unique(problem.slots[:, 0] + likeliest)
    weight = estimate.weight[slot] / np.bincount(account, estimate.weight[slot])[account]
    numbers = problem.time_prior | {"alpha": settings.topic_smoothing, "beta": settings.item_smoothing}
    numbers = {
        name: np.asarray(each)
        for name, each in (numbers | {"concentration": CLOSED, "discount": 0.0}).items()
    }
    sites = {"time_mean": estimate.mean[slot], "time_scale": np.sqrt(estimate.variance[slot])}
    return Draw(
        event_person, account, weight, estimate.topic_weights[slot], estimate.columns.T, numbers, sites=sites
    )


def item_chances(
    document: np.ndarray, item: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Each event's Σ_z weights[document, z] · columns[item, z]."""
    chances = np.empty(len(item), weights.dtype)
    for first in range(0, len(item), CHUNK):
        span = slice(first, first + CHUNK)
        chances[span] = np.einsum("ez,ez->e", weights.take(document[span], 0), columns.take(item[span], 0))
    return chances


def expected_counts(
    document: np.ndarray, item: np.ndarray, share: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The topic counts [document, topic] and [item, topic] of events that each count for `share`."""
    ratio = share / (item_chances(document, item, weights, columns) + 1e-30)
    ratios = sparse.coo_array((ratio.astype(weights.dtype), (document, item)), (len(weights), len(columns)))
    return weights * (ratios @ columns), columns * (ratios.T @ weights)


def shares(counts: np.ndarray, axis: int = -1) -> np.ndarray:
    return counts / counts.sum(axis, keepdims=True)
