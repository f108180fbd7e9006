"""Run the chains, and gather what they leave into a `Sample`."""

import time
from collections import ChainMap
from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from ...data.events import EventLog
from ...data.machine import usable_cores
from ...data.memory import release_memory, reuse_memory
from ...models.persons.evidence import Evidence
from ...models.persons.settings import USUAL_CHAINS
from ..checkpoint import CheckpointFile
from ..declaration import for_gibbs
from ..draws import Sample
from ..evaluation.agreement import Agreement
from ..evaluation.convergence import has_mixed, summary
from ..evaluation.running import HeldOutScore
from ..job import Job
from ..processes import ProcessGroup
from .chain import Chain, threads
from .density import Density
from .hyperparameters import SPARSE, Hyperpriors
from .sampler import Sampler, State
from .schedule import Schedule
from .start import first_state

STRIDE_EVENTS = 500_000  # that a chain sweeps before it waits for the others
CORES = usable_cores()
BETA_SHARE, SMOOTHEST_BETA = 0.3, 0.3  # of an item's mean count in a topic, and at most


def sample(job: Job) -> Sample:
    """Fit a model of persons by collapsed Gibbs. Each process and accelerator takes chains of its own.

    Unless the sweeps are given, the run doubles in length until it has converged or its budget has ended.
    """
    processes, count = ProcessGroup.current(), job.settings.chains or USUAL_CHAINS
    evidence, numbers = (
        job.module.evidence(job.log, job.settings),
        range(processes.rank, count, processes.size),
    )
    with threads(CORES) as shard_pool, threads(CORES) as chain_pool:
        run = Run(for_gibbs(job, evidence), evidence, shard_pool)
        sampler, budget = run.sampler, run.schedule

        def everyones(chains: list[Chain]) -> ChainMap[str, Any]:
            mine = ChainMap(
                *(chain.packed(sampler, number) for chain, number in zip(chains, numbers, strict=True))
            )
            return ChainMap(*map(dict, processes.exchange(mine)))

        def all_chains(chains: list[Chain]) -> list[Chain]:
            if processes.size == 1:
                return chains
            arrays = everyones(chains)
            return [Chain.unpacked(sampler, number, arrays) for number in range(count)]

        def advance(chain: Chain, number: int, sweeps: range) -> None:
            for sweep in sweeps:
                run.advance(chain, number, sweep)

        checkpoint = CheckpointFile(job, "sweep", sampler.on_device)
        done, saved = checkpoint.resume()
        stride = max(min(STRIDE_EVENTS // len(job.log), budget.sweeps // 50), 1)
        stages = (
            [budget] if job.settings.sweeps else [each for each in budget.stages() if each.sweeps >= done]
        )
        with tqdm(
            desc="Sampling", total=budget.sweeps, initial=done, unit="sweep", disable=not job.progress
        ) as bar:
            chains = [Chain.unpacked(sampler, number, saved) for number in numbers if done]
            chains = chains or [Chain(state) for state in chain_pool.map(run.start, numbers)]
            release_memory()
            while True:
                run.schedule = stages.pop(0)
                while sweeps := range(done, min(done + stride, run.schedule.sweeps)):
                    list(chain_pool.map(advance, chains, numbers, [sweeps] * len(chains)))
                    done = sweeps.stop
                    if checkpoint.is_due():
                        checkpoint.save(done, dict(everyones(chains)))
                    bar.update(len(sweeps))
                found = run.sample_of(all_chains(chains))
                if not stages or _has_converged(job.log, found):
                    bar.total = done
                    return found


def _has_converged(log: EventLog, found: Sample) -> bool:
    """By the tests of a fit's verdict."""
    if not has_mixed(summary(found.trace)):
        return False
    agreed = Agreement.of(log.account, [[draw.event_person for draw in each] for each in found.draws])
    return agreed is None or agreed.close


class Run:
    """One fit. A sweep's randomness depends only on the seed, the chain and the sweep's number."""

    def __init__(self, job: Job, evidence: Evidence, pool: Executor) -> None:
        reuse_memory()
        self.job, self.began, settings = job, time.perf_counter(), job.settings
        assert job.priors is not None
        self.hyperpriors, self.devices = (
            Hyperpriors(job.priors, evidence.hyperparameters),
            jax.local_devices(),
        )
        on_device = jax.default_backend() != "cpu"
        self.sampler = Sampler(
            job.log, evidence, pool, job.anchors, settings.lanes, settings.chains == 1, on_device
        )
        self.schedule = Schedule.of(settings, self.sampler)
        self.score = HeldOutScore(job, evidence) if job.held_out is not None and len(job.held_out) else None

    def start(self, number: int) -> State:
        job, sampler, wanted = self.job, self.sampler, SPARSE
        if not self.schedule.has_persons:
            # Whole accounts need a smoother β than persons do, or items settle in meaningless topics.
            mean_count = len(job.log) / len(job.log.items) / sampler.topics
            wanted = SPARSE | {
                "beta": float(np.clip(BETA_SHARE * mean_count, SPARSE["beta"], SMOOTHEST_BETA))
            }
        rng = np.random.default_rng([job.seed, number])
        with self._device(number):
            return first_state(
                sampler, self.hyperpriors.start(rng, wanted), rng, job.start_labels, job.anchors
            )

    def advance(self, chain: Chain, number: int, sweep: int) -> None:
        sampler, schedule = self.sampler, self.schedule
        between = partial(self._learn, names=SPARSE) if schedule.learns(sweep) else None
        with self._device(number):
            rng = chain.advance(sampler, schedule, sweep, [self.job.seed, number], between)
        if schedule.records(sweep):
            density = Density(sampler, chain.state)
            chain.state = replace(
                chain.state, values=self.hyperpriors.update(chain.state.values, density, rng)
            )
            self._record(chain, density, sweep)
        elif schedule.learns(sweep):
            chain.state = self._learn(chain.state, rng, self.hyperpriors.learned)
        chain.keep(sampler, schedule, sweep)

    def _learn(self, state: State, rng: np.random.Generator, names: Collection[str]) -> State:
        density = Density(self.sampler, state, names)
        return replace(state, values=self.hyperpriors.update(state.values, density, rng, names))

    def _record(self, chain: Chain, density: Density, sweep: int) -> None:
        sampler, hyperpriors, values = self.sampler, self.hyperpriors, chain.state.values
        figures = {"sweep": sweep, "seconds": time.perf_counter() - self.began}
        figures["log_joint"] = density(None, values) + hyperpriors.log_density(values)
        figures |= {"persons": density.persons} if self.schedule.has_persons else {}
        figures |= {name: values[name] for name in hyperpriors.learned}
        figures |= {"held_out": self.score(sampler.draw(chain.state))} if self.score else {}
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
        trace = {name: each[:, kept] for name, each in figures.items() if name not in ("sweep", "seconds")}
        labels = np.array([chain.labels for chain in chains])
        return Sample(self.sampler.evidence, [chain.draws for chain in chains], labels, trace, curves)

    def _device(self, number: int) -> Any:
        return jax.default_device(self.devices[number // ProcessGroup.current().size % len(self.devices)])
