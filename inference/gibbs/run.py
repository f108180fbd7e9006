"""Run the chains, and gather what they leave into a `Sample`."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import jax
import numpy as np
import psutil
from tqdm import tqdm

from ...data.vocabulary import UNKNOWN
from ...models.persons.draws import Draw, Sample
from ...models.persons.groups import places
from ...models.persons.observed import Observed, topic_count
from ...models.persons.stored import narrow
from ..declaration import for_gibbs
from ..evaluation.running import HeldOutScore
from ..job import Job
from .chain import Sampler, State
from .layout import Layout, lay_out, shape_for
from .means import draw_of, person_rows
from .schedule import Schedule
from .start import first_persons

USUAL_CHAINS = 2


@dataclass
class Chain:
    """A chain's state, and what has been noted of it."""

    state: State
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    labels: list[np.ndarray] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)


def sample(job: Job) -> Sample:
    """Fit a model of persons by collapsed Gibbs."""
    with ThreadPoolExecutor(_cores()) as shard_pool, ThreadPoolExecutor(_cores()) as chain_pool:
        run = Run(for_gibbs(job), shard_pool)
        numbers = range(job.settings.chains or USUAL_CHAINS)
        chains = [Chain(state) for state in chain_pool.map(run.start, numbers)]
        for sweep in tqdm(range(run.schedule.sweeps), "Sampling", unit="sweep", disable=not job.progress):
            list(chain_pool.map(run.advance, chains, numbers, [sweep] * len(chains)))
    return run.sample_of(chains)


class Run:
    """One fit. A sweep's randomness depends only on the seed, the chain and the sweep's number."""

    def __init__(self, job: Job, pool: ThreadPoolExecutor) -> None:
        self.job, self.began = job, time.perf_counter()
        self.observed: Observed = job.module.observe(job.log, job.settings)
        self.sampler = sampler_for(job, self.observed, pool)
        self.layout: Layout = self.sampler.layout
        self.schedule = Schedule.of(job.settings, len(job.log), self.layout.has_persons)
        self.score = HeldOutScore(job) if job.held_out is not None and len(job.held_out) else None

    def start(self, number: int) -> State:
        job, rng = self.job, np.random.default_rng([self.job.seed, number])
        values = self.sampler.hyperpriors.start(rng)
        person = np.zeros(len(job.log), np.int32)
        if self.layout.has_persons:
            person = first_persons(job, self.observed, values, rng, self.sampler.pool)
        topic = rng.integers(self.layout.topics, size=len(job.log), dtype=np.int32)
        return self.sampler.start(person, topic, values)

    def advance(self, chain: Chain, number: int, sweep: int) -> None:
        sampler, schedule, state = self.sampler, self.schedule, chain.state
        rng = np.random.default_rng([self.job.seed, number, sweep + 1])
        for _ in range(schedule.passes(sweep)):
            state = sampler.draw_topics(state, rng)
        if self.layout.has_persons:
            for _ in range(schedule.proposals(sweep)):
                state = sampler.split_or_merge(state, rng)
            state = sampler.draw_persons(state, rng)
        chain.state = state
        if schedule.learns(sweep):
            chain.state, log_joint = sampler.draw_hyperparameters(state, rng)
            self._note(chain, sweep, log_joint)

    def _note(self, chain: Chain, sweep: int, log_joint: float) -> None:
        log, layout, schedule, values = self.job.log, self.layout, self.schedule, chain.state.values
        figures = {"sweep": sweep, "seconds": time.perf_counter() - self.began, "log_joint": log_joint}
        figures |= {name: values[name] for name in self.sampler.hyperpriors.learned}
        if layout.has_persons or self.score or sweep in schedule.whole_sweeps:
            person = layout.gather(chain.state.person)
            row, account = person_rows(log.account, person)
            if layout.has_persons:
                figures["persons"] = len(account)
            if sweep in schedule.label_sweeps:
                chain.labels.append(narrow(places(account))[row])
            if self.score or sweep in schedule.whole_sweeps:
                draw = draw_of(
                    log, self.observed, person, layout.gather(chain.state.topic), values, layout.topics
                )
                if self.score:
                    figures["held_out"] = self.score(draw)
                if sweep in schedule.whole_sweeps:
                    chain.draws.append(draw)
        for name, value in figures.items():
            chain.figures[name].append(value)

    def sample_of(self, chains: list[Chain]) -> Sample:
        figures = {
            name: np.array([chain.figures[name] for chain in chains], float) for name in chains[0].figures
        }
        kept = figures["sweep"][0] >= self.schedule.warm_up
        curves = {
            name: figures[name] for name in ("sweep", "seconds", "log_joint", "held_out") if name in figures
        }
        # A part that this log lacks leaves its hyperparameter to follow the prior, which is of no interest.
        used = {name for term in self.sampler.terms(chains[0].state) for name in term.names}
        left_out = {"sweep", "seconds", *self.sampler.hyperpriors.learned.keys() - used}
        trace = {name: each[:, kept] for name, each in figures.items() if name not in left_out}
        labels = np.array([chain.labels for chain in chains])
        return Sample([chain.draws for chain in chains], labels, trace, curves)


def sampler_for(job: Job, observed: Observed, pool: ThreadPoolExecutor) -> Sampler:
    """The sampler for the hardware that JAX has."""
    log, lanes, topics = job.log, job.settings.lanes, topic_count(job.log, job.settings.topics)
    devices = None if jax.default_backend() == "cpu" else jax.local_devices()
    shape = shape_for(log, topics, lanes, len(devices or ()))
    pinned = None if job.anchors is None else job.anchors != UNKNOWN
    layout = lay_out(log, observed, topics, shape, hasattr(job.priors, "concentration"), pinned)
    # Each view copies the shared counts, which must not cost more than its share of the pass.
    affordable = max(min(4 * len(log) // (len(log.items) * topics), 16), 2)
    views = shape[0] if devices else min(shape[0], lanes or 1 << affordable.bit_length() - 1)
    return Sampler(layout, job.priors, pool, views, devices)


def _cores() -> int:
    return psutil.cpu_count() or 1
