"""Some accounts' persons, with the hyperparameters and the other accounts' topics held as a fit has them."""

from dataclasses import dataclass, replace

import numpy as np

from ...data.events import EventLog
from ...data.machine import usable_cores
from ...models.persons.evidence import Evidence
from ...models.persons.settings import PersonSettings
from ..draws import Sample
from .chain import Chain, threads
from .luck import new_seed, uniforms
from .sampler import Sampler, State
from .schedule import Schedule
from .start import PERIODS, first_state

SWEEPS, TOPIC_PASSES, CHUNK = 72, 1, 4096
APART_SWEEPS, APART_LABELS, APART_DRAWS = 36, 9, 6


@dataclass(frozen=True, eq=False)
class Given:
    """What one chain takes from a fit."""

    topic_items: np.ndarray  # [topic, item] posterior means
    topic_strength: np.ndarray  # [topic]
    values: dict[str, float]

    def counts(self) -> np.ndarray:
        """[item, topic]"""
        return np.maximum(self.topic_items.T * self.topic_strength - self.values["beta"], 0)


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

    def start(sampler: Sampler, number: int) -> State:
        given, rng, item = chains[number], np.random.default_rng([seed, number]), log.item[sampler.drawn]
        counts = given.counts()
        counted = np.bincount(item[earlier[sampler.drawn] >= 0], minlength=len(counts))
        others = counts * np.clip(1 - counted / (counts.sum(axis=1) + 1e-9), 0, 1)[:, None]
        topic, others = (
            _topics_of(sampler, counts + given.values["beta"], rng),
            others + rng.random(others.shape),
        )
        return first_state(
            sampler, given.values, rng, None if number % 2 else earlier, anchors, topic, others, pieces
        )

    with threads(usable_cores()) as shard_pool, threads(usable_cores()) as pool:
        sampler = Sampler(log, evidence, shard_pool, anchors)
        schedule = Schedule.of(settings, sampler)
        found = pool.map(
            lambda number: _run(sampler, schedule, start(sampler, number), [seed, len(log), number]),
            range(len(chains)),
        )
        return _sample_of(evidence, list(found))


def sample_apart(
    log: EventLog,
    evidence: Evidence,
    chains: list[Given],
    seed: int,
    anchors: np.ndarray | None = None,
    pieces: int = PERIODS,
    split_merge: bool = True,
) -> Sample:
    """The sampler of a fit, on one thread and with the topics held, so that each account is on its own.

    An account's luck comes from the seed and its id. `log.items` begins with the fit's items. The draws'
    topics are those `given`, and give any later item nothing.
    """
    fitted, found = chains[0].topic_items.shape[1], []
    more = len(log.items) - fitted
    schedule = Schedule(
        APART_SWEEPS, TOPIC_PASSES, split_merge, bool(evidence.seating), APART_DRAWS, APART_LABELS
    )
    with threads(1) as pool:
        sampler = Sampler(log, evidence, pool, anchors, fitted_items=fitted)
        for number, given in enumerate(chains):
            rng = np.random.default_rng([seed, number])
            counts = np.pad(
                given.counts() + rng.random(given.topic_items.T.shape), ((0, more), (0, 0))
            ).astype(np.int32)
            topic = _topics_of(sampler, counts + given.values["beta"], rng)
            state = first_state(sampler, given.values, rng, None, anchors, topic, counts, pieces)
            chain, topic_items = (
                _run(sampler, schedule, state, [seed, number]),
                np.pad(given.topic_items, ((0, 0), (0, more))),
            )
            chain.draws = [
                replace(each, topic_items=topic_items, topic_strength=given.topic_strength)
                for each in chain.draws
            ]
            found.append(chain)
    return _sample_of(evidence, found)


def _run(sampler: Sampler, schedule: Schedule, state: State, key: list[int]) -> Chain:
    chain = Chain(state)
    for sweep in range(schedule.sweeps):
        chain.advance(sampler, schedule, sweep, key)
        chain.keep(sampler, schedule, sweep)
    return chain


def _sample_of(evidence: Evidence, chains: list[Chain]) -> Sample:
    return Sample(
        evidence, [chain.draws for chain in chains], np.array([chain.labels for chain in chains]), {}, {}
    )


def _topics_of(sampler: Sampler, masses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each drawn event's, by its item's `masses` [item, topic], so that topics keep their meanings."""
    running, item = masses.cumsum(axis=1), sampler.log.item[sampler.drawn]
    lots = uniforms(sampler.keys + new_seed(rng), sampler.log.account[sampler.drawn]) * running[item, -1]
    parts = (slice(first, first + CHUNK) for first in range(0, len(item) + 1, CHUNK))
    return np.concatenate([(running[item[each], :-1] < lots[each, None]).sum(axis=1) for each in parts])
