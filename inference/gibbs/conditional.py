"""Some accounts' persons, with the hyperparameters and the other accounts' topics held as a fit has them."""

from dataclasses import dataclass, replace

import numpy as np

from ...data.events import EventLog
from ...data.machine import usable_cores
from ...models.persons.evidence import Evidence
from ...models.persons.settings import PersonSettings
from ..draws import Sample
from .chain import Chain, threads
from .sampler import Sampler
from .schedule import Schedule
from .start import first_state

SWEEPS, TOPIC_PASSES, CHUNK = 40, 2, 4096


@dataclass(frozen=True, eq=False)
class Given:
    """What one chain takes from a fit."""

    topic_items: np.ndarray  # [topic, item] posterior means
    topic_strength: np.ndarray  # [topic]
    values: dict[str, float]


def sample_given(
    log: EventLog,
    evidence: Evidence,
    chains: list[Given],
    settings: PersonSettings,
    seed: int,
    earlier: np.ndarray,
    anchors: np.ndarray | None,
    pieces: int,
) -> Sample:
    """The sampler of a fit, run on `log`. Events with an `earlier` label are in the topics' counts already.

    Every other chain starts from those labels. The rest start as a fit does, so a wrong reading can be left.
    `pieces` is as in `first_state`.
    """
    settings = replace(settings, sweeps=max(SWEEPS, 2 * settings.keep_draws), topic_passes=TOPIC_PASSES)

    def run(number: int) -> Chain:
        given, rng = chains[number], np.random.default_rng([seed, number, len(log)])
        counts = np.maximum(given.topic_items.T * given.topic_strength - given.values["beta"], 0)
        counted = np.bincount(item[earlier[drawn] >= 0], minlength=len(counts))
        others = counts * np.clip(1 - counted / (counts.sum(axis=1) + 1e-9), 0, 1)[:, None]
        topic, start = (
            _topics_of(item, given.topic_items.T * given.topic_strength, rng),
            None if number % 2 else earlier,
        )
        others += rng.random(others.shape)
        chain = Chain(first_state(sampler, given.values, rng, start, anchors, topic, others, pieces))
        for sweep in range(schedule.sweeps):
            chain.advance(sampler, schedule, sweep, [seed, len(log), number])
            chain.keep(sampler, schedule, sweep)
        return chain

    with threads(usable_cores()) as shard_pool, threads(usable_cores()) as pool:
        sampler = Sampler(log, evidence, shard_pool, anchors)
        schedule, drawn = replace(Schedule.of(settings, sampler), every_sweep=True), sampler.drawn
        item = log.item[drawn]
        found = list(pool.map(run, range(len(chains))))
    return Sample(
        evidence, [chain.draws for chain in found], np.array([chain.labels for chain in found]), {}, {}
    )


def _topics_of(item: np.ndarray, masses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A topic for each event, by its item's `masses` [item, topic], so that topics keep their meanings."""
    running = masses.cumsum(axis=1)
    parts = (running[each] for each in np.split(item, range(CHUNK, len(item), CHUNK)))
    return np.concatenate(
        [(each[:, :-1] < each[:, -1:] * rng.random((len(each), 1))).sum(axis=1) for each in parts]
    )
