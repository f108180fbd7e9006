"""A chain's state with what has been noted of it, and both as arrays, to save or to send."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ...models.persons.groups import compact
from ..draws import Draw
from ..posterior import Draws
from .luck import new_seed, uniform_at
from .sampler import Sampler, State
from .schedule import Schedule

HELD_SWEEPS = 9
GOLDEN = (5**0.5 - 1) / 2  # steps of this cover a prior evenly, however few there are
Step = Callable[[State, np.random.Generator], State]


@dataclass
class Chain:
    state: State
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    labels: list[np.ndarray] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)

    def advance(
        self, sampler: Sampler, schedule: Schedule, sweep: int, key: list[int], between: Step | None = None
    ) -> np.random.Generator:
        """Draw the topics, then the persons. Returns the sweep's generator, seeded by the chain's `key`.

        `between` is taken between passes over the topics. Each account's firmness comes from its prior,
        and is held while the persons settle to it.
        """
        rng, spread, firmness = np.random.default_rng([*key, sweep + 1]), sampler.evidence.ties.spread, None
        passes, turns = schedule.topic_passes, schedule.turns if between else 1
        for turn in range(turns):
            state = between(self.state, rng) if turn and between else self.state
            self.state = sampler.draw_topics(state, rng, (passes + turn) // turns)
        if spread != 1:
            first = uniform_at(sampler.keys + new_seed(np.random.default_rng([*key, 0])))
            quantile = (first + GOLDEN * ((schedule.sweeps - 1 - sweep) // HELD_SWEEPS)) % 1
            firmness = spread ** (2 * quantile - 1)
        if schedule.has_persons:
            self.state = sampler.draw_persons(self.state, rng, schedule.rounds(sweep), firmness)
        return rng

    def keep(self, sampler: Sampler, schedule: Schedule, sweep: int) -> None:
        """Keep the labels or the whole draw, if this sweep's are wanted, in place of a shorter run's."""
        if sweep == schedule.warm_up:
            self.labels, self.draws = [], []
        if sweep in schedule.label_sweeps:
            self.labels.append(compact(sampler.log.account, sampler.labels(self.state)))
        if sweep in schedule.whole_sweeps:
            self.draws.append(sampler.draw(self.state))

    def packed(self, sampler: Sampler, number: int) -> dict[str, Any]:
        arrays = {"person": sampler.labels(self.state), "topic": np.concatenate(self.state.topic)}
        arrays |= {
            "kept_labels": np.array(self.labels),
            "notes": json.dumps([self.state.values, self.figures]),
        }
        if self.draws:
            draws = Draws.of(sampler.log, [self.draws])
            arrays |= draws.arrays() | {f"value {name}": each for name, each in draws.hyperparameters.items()}
        return {f"{number}/{name}": each for name, each in arrays.items()}

    @classmethod
    def unpacked(cls, sampler: Sampler, number: int, arrays: Mapping[str, Any]) -> Self:
        values, figures = json.loads(str(arrays[f"{number}/notes"]))
        state = sampler.start(arrays[f"{number}/person"], arrays[f"{number}/topic"], values)
        chain = cls(state, defaultdict(list, figures), list(arrays[f"{number}/kept_labels"]))
        if f"{number}/chain" in arrays:
            saved = {name: arrays[f"{number}/{name}"] for name in Draws.dimensions()}
            draws = Draws(
                **saved, hyperparameters={name: arrays[f"{number}/value {name}"] for name in values}
            )
            chain.draws = [draws.draw(sampler.log, each) for each in range(len(draws))]
        return chain


@contextmanager
def threads(count: int) -> Iterator[Executor]:
    """A pool that drops its waiting tasks on the way out, so that Ctrl-C is heard at once."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
