"""Run the chains, and gather what they leave into a `Sample`."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import jax
import numpy as np
from tqdm import tqdm

from ...data.machine import usable_cores
from ...data.memory import release_memory, reuse_memory
from ...data.vocabulary import UNKNOWN
from ...models.persons.draws import Draw, Sample
from ...models.persons.groups import places
from ...models.persons.observed import Observed, topic_count
from ...models.persons.stored import narrow
from ..declaration import for_gibbs
from ..evaluation.running import HeldOutScore
from ..job import Job
from ..processes import ProcessGroup
from .chain import Sampler, State
from .checkpoint import Chain, Checkpoint
from .layout import Layout, lay_out
from .means import draw_of, person_rows
from .planning import for_accelerators, for_cpu
from .schedule import Schedule
from .start import first_persons, first_values

logger = logging.getLogger("housemates")

USUAL_CHAINS = 2
CORES = usable_cores()


def sample(job: Job) -> Sample:
    """Fit a model of persons by collapsed Gibbs."""
    processes, numbers = ProcessGroup.current(), range(job.settings.chains or USUAL_CHAINS)
    at_once = CORES if processes.size == 1 else 1  # exchanges between processes must come in one order
    with _pool(CORES) as shard_pool, _pool(at_once) as chain_pool:
        run = Run(for_gibbs(job), shard_pool, processes)
        checkpoint = Checkpoint(run.job, run.sampler) if job.checkpoint else None
        done, chains = checkpoint.resume() if checkpoint else (0, [])
        sweeps = run.schedule.sweeps
        with tqdm(desc="Sampling", total=sweeps, initial=done, unit="sweep", disable=not job.progress) as bar:
            chains = chains or [Chain(state) for state in chain_pool.map(run.start, numbers)]
            run.compile(chains[0].state)
            for sweep in range(done, sweeps):
                list(chain_pool.map(run.advance, chains, numbers, [sweep] * len(chains)))
                if checkpoint:
                    checkpoint.save_if_due(sweep + 1, chains)
                bar.update()
        if processes.size > 1:
            sent = processes.bytes_added / sweeps / len(chains)
            logger.info(f"This process sent {sent:,.0f} bytes a sweep of a chain.")
        return run.sample_of(chains)


class Run:
    """One fit. A sweep's randomness depends only on the seed, the chain and the sweep's number."""

    def __init__(self, job: Job, pool: Executor, processes: ProcessGroup) -> None:
        reuse_memory()
        self.job, self.began = job, time.perf_counter()
        self.observed: Observed = job.module.observe(job.log, job.settings)
        self.sampler = sampler_for(job, self.observed, pool, processes)
        self.layout: Layout = self.sampler.layout
        self.schedule = Schedule.of(
            job.settings, len(job.log), self.layout.has_persons, self.layout.form.has_visits
        )
        self.score = HeldOutScore(job) if job.held_out is not None and len(job.held_out) else None

    def start(self, number: int) -> State:
        job, rng = self.job, np.random.default_rng([self.job.seed, number])
        values = self.sampler.hyperpriors.start(rng, first_values(job.log, self.layout))
        person = np.zeros(len(job.log), np.int32)
        if self.layout.has_persons:
            person = first_persons(job, self.observed, values, rng, self.sampler.pool, self.sampler.processes)
            release_memory()
        topic = rng.integers(self.layout.form.topics, size=len(job.log), dtype=np.int32)
        return self.sampler.start(person, topic, values)

    def compile(self, state: State) -> None:
        """Try a small log's steps side by side. Otherwise the chains would wait for each to compile."""
        sampler = self.sampler
        if self.layout.form.plan.shards == 1 and self.layout.has_persons and sampler.processes.size == 1:
            steps = [sampler.draw_persons, sampler.draw_hyperparameters, sampler.draw_topics]
            steps[1:1] = [sampler.split_or_merge] * self.schedule.split_merge
            list(sampler.pool.map(lambda step: step(state, np.random.default_rng(0)), steps))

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
            chain.state, figures = sampler.draw_hyperparameters(state, rng)
            self._note(chain, sweep, figures)

    def draw(self, state: State) -> Draw:
        person, topic = self.sampler.whole(state.person), self.sampler.whole(state.topic)
        return draw_of(self.job.log, self.observed, person, topic, state.values, self.layout.form.topics)

    def _note(self, chain: Chain, sweep: int, figures: dict[str, float]) -> None:
        schedule, values = self.schedule, chain.state.values
        figures = {"sweep": sweep, "seconds": time.perf_counter() - self.began} | figures
        figures |= {name: values[name] for name in self.sampler.hyperpriors.learned}
        if sweep in schedule.label_sweeps:
            row, account = person_rows(self.job.log.account, self.sampler.whole(chain.state.person))
            chain.labels.append(narrow(places(account))[row])
        if self.score or sweep in schedule.whole_sweeps:
            draw = self.draw(chain.state)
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
        used = {name for term in self.sampler.terms(chains[0].state)[0] for name in term.names}
        left_out = {"sweep", "seconds", *self.sampler.hyperpriors.learned.keys() - used}
        trace = {name: each[:, kept] for name, each in figures.items() if name not in left_out}
        labels = np.array([chain.labels for chain in chains])
        return Sample([chain.draws for chain in chains], labels, trace, curves)


def sampler_for(job: Job, observed: Observed, pool: Executor, processes: ProcessGroup) -> Sampler:
    """The sampler for the hardware that JAX has."""
    log, lanes, topics = job.log, job.settings.lanes, topic_count(job.log, job.settings.topics)
    devices = jax.local_devices()
    if jax.default_backend() == "cpu":
        plan = for_cpu(log, topics, lanes, job.settings.chains or USUAL_CHAINS, processes.size)
        devices = devices[:1]
    else:
        urns = len(observed.cues) + (observed.popularity is not None)
        plan = for_accelerators(log, topics, lanes, len(devices) * processes.size, urns)
    # Views go round the processes, and each process's go round its devices.
    view = np.arange(plan.shards) % plan.views
    places = [
        devices[each // processes.size % len(devices)] if each % processes.size == processes.rank else None
        for each in view
    ]
    pinned = None if job.anchors is None else job.anchors != UNKNOWN
    layout = lay_out(log, observed, topics, plan, places, hasattr(job.priors, "concentration"), pinned)
    return Sampler(layout, job.priors, pool, processes)


@contextmanager
def _pool(threads: int) -> Iterator[Executor]:
    """Threads that drop their waiting tasks on the way out, so that Ctrl-C is heard at once."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
