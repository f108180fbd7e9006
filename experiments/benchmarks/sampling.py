"""The Gibbs kernel beside tomotopy's LDA: events per second, and time to a held-out likelihood."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from ...data.events import EventLog
from ...inference.draws import Draw
from ...inference.gibbs.chain import Chain
from ...inference.gibbs.run import CORES, Run
from ...inference.gibbs.start import BONDINGS
from ...inference.job import Job
from ...models.catalog import resolve, traits_of
from ...models.persons.settings import USUAL_CHAINS
from ..peers import LdaSettings, tomotopy_factors, tomotopy_model
from .measuring import Row, Workload, seconds

RATE = "million events a second"
SETTLING, TIMED = 60, 10  # passes before the clock starts, and on it
PERSON_SETTLING = 45  # sweeps


def rates(workload: Workload) -> Iterator[Row]:
    """One chain on every core. Whole sweeps are a default fit's, but with one pass over the topics."""
    even, usual = workload.simulated(), workload.topics[len(workload.topics) // 2]
    others = [workload.simulated(unevenness=1.5), workload.main()]
    for (name, log), topics in [*product([even], workload.topics), *product(others, [usual])]:
        peer = tomotopy_model(log, LdaSettings(topics), 0)
        peer.train(workload.scaled(SETTLING), workers=CORES)
        theirs = len(log) * TIMED / seconds(lambda peer=peer: peer.train(TIMED, workers=CORES)) / 1e6
        for model in workload.models:
            if model == "lda" or topics == usual:
                for row in _rates(name, log, model, topics, workload):
                    yield row._replace(peer=f"tomotopy, {CORES} threads", theirs=theirs)


def large(workload: Workload) -> Iterator[Row]:
    """As `rates`, with no peer, on a log that fills a GPU."""
    name, log = workload.simulated(2e7, items=10_000)
    for model in workload.models:
        yield from _rates(name, log, model, 64, workload)


def _rates(name: str, log: EventLog, model: str, topics: int, workload: Workload) -> Iterator[Row]:
    if "gibbs" not in traits_of(model).methods:
        return
    with ThreadPoolExecutor(CORES) as pool:
        run, rng = _run(log, model, topics, pool), np.random.default_rng(0)
        chain, sampler = Chain(run.start(0)), run.sampler
        count = TIMED if model == "lda" else len(BONDINGS)
        for sweep in range(workload.scaled(SETTLING if model == "lda" else PERSON_SETTLING)):
            run.advance(chain, 0, sweep)
        late = iter(range(run.schedule.warm_up // 2, run.schedule.warm_up))

        def sweeps() -> None:
            for _ in range(count):
                run.advance(chain, 0, next(late))

        def steps() -> None:
            for _ in range(count):
                sampler.draw_persons(sampler.draw_topics(chain.state, rng), rng)

        works = {"whole sweeps": sweeps} | ({} if model == "lda" else {"topics and persons": steps})
        for title, work in works.items():
            yield Row(
                f"{name}, {topics} topics", f"{model}, {title}", RATE, count * len(log) / seconds(work) / 1e6
            )


def convergence(workload: Workload) -> Iterator[Row]:
    """Seconds of sampling until a random tenth of the events is predicted as well as by tomotopy's model.

    Each tool predicts as it does for its users: tomotopy by its last state, and we by the mean over the
    draws from the second half of the usual chains.
    """
    topics, sweeps = workload.topics[len(workload.topics) // 2], workload.scaled(500)
    for name, whole in (workload.simulated(), workload.main()):
        # The first event of each item and account stays in, so that both tools know every id.
        aside = np.random.default_rng(0).random(len(whole)) < 0.1
        for codes in (whole.item, whole.account):
            aside[np.unique(codes, return_index=True)[1]] = False
        log, held = whole.take(~aside), whole.take(aside)
        peer = tomotopy_model(log, LdaSettings(topics), 0)
        theirs = seconds(lambda peer=peer: peer.train(sweeps, workers=CORES), 1)
        target = np.log(_chances(held, *tomotopy_factors(peer, log))).mean()
        work = f"lda, to a held-out {target:.3f} nats an event"
        ours = _seconds_to(target, log, held, topics, 3 * sweeps)
        yield Row(f"{name}, {topics} topics", work, "seconds", ours, f"tomotopy, {sweeps} sweeps", theirs)


def _chances(held: EventLog, tastes: np.ndarray, topic_items: np.ndarray) -> np.ndarray:
    return np.einsum("ez,ze->e", tastes[held.account], topic_items[:, held.item])


def _seconds_to(target: float, log: EventLog, held: EventLog, topics: int, most_sweeps: int) -> float:
    with ThreadPoolExecutor(CORES) as pool, ThreadPoolExecutor(CORES) as chain_pool:
        run, numbers = _run(log, "lda", topics, pool, USUAL_CHAINS), range(USUAL_CHAINS)
        chains, taken, chances = [Chain(run.start(number)) for number in numbers], 0.0, []
        run.advance(Chain(chains[0].state), 0, SETTLING - 1)  # compiles

        def advance(number: int, first: int) -> Draw:
            for sweep in range(first, first + TIMED):
                run.advance(chains[number], number, sweep)
            return run.sampler.draw(chains[number].state)

        for first in range(0, most_sweeps, TIMED):
            started = time.perf_counter()
            draws = list(chain_pool.map(advance, numbers, [first] * len(numbers)))
            taken += time.perf_counter() - started
            chances += [_chances(held, draw.tastes, draw.topic_items) for draw in draws]
            if np.log(np.mean(chances[len(chances) // 2 :], axis=0)).mean() >= target:
                return taken
    return np.inf


def _run(log: EventLog, model: str, topics: int, pool: ThreadPoolExecutor, chains: int = 1) -> Run:
    """A fit that is still warming up, so that it keeps no draws."""
    module = resolve(traits_of(model).module)
    settings = module.Settings(
        topics=topics, sweeps=3000 if model == "lda" else 400, chains=chains, topic_passes=1
    )
    return Run(Job(log, module, settings, module.Priors()), module.evidence(log, settings), pool)
