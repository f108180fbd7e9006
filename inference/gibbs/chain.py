"""One chain: a pure `start` and steps over a small state. The loop lives in `run.py`."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from . import persons, topics, topics_cpu
from .evidence import TIME_NAMES, Term, Values, item_term, shard_terms
from .hyperparameters import Hyperpriors
from .layout import Layout

FIRST_ROOM = 8


@dataclass(frozen=True, eq=False)
class State:
    """`person` and `topic` have an array for each shard, on the device that steps it."""

    person: list[Any]
    topic: list[Any]
    rooms: list[int]
    item_topics: np.ndarray  # [item, topic], with spare columns
    values: Values


class Sampler:
    """The steps of a sweep. Each takes its randomness from `rng` before any thread starts.

    In the topic step, shards fall into `views` groups. A group runs on its own copy of the shared counts,
    and the changes are added up after each pass. With one view and one lane, the step is exact.
    """

    def __init__(
        self, layout: Layout, priors: Any, pool: Executor, views: int, devices: list[Any] | None = None
    ) -> None:
        """With `devices`, both steps run on them in JAX. Without, topics are drawn by the CPU kernel."""
        self.layout, self.hyperpriors, self.pool, self.devices = layout, Hyperpriors(priors), pool, devices
        self.indices = range(len(layout.shards))
        self.views = [self.indices[view::views] for view in range(views)]
        with jax.enable_x64(True):
            self.shards = [self._place(shard, index) for index, shard in enumerate(layout.shards)]

    def start(self, person: np.ndarray, topic: np.ndarray, values: Values) -> State:
        """A state from each event's person and topic, in the log's order."""
        layout = self.layout
        persons, topics = layout.scatter(person, np.int32), layout.scatter(topic, np.int32)
        width = -(-layout.topics // topics_cpu.WIDTH) * topics_cpu.WIDTH
        item_topics = np.zeros((layout.items, width), np.int32)
        for shard, drawn, events in zip(layout.shards, topics, layout.events, strict=True):
            shared = np.flatnonzero(drawn[: len(events)] < layout.topics)
            np.add.at(
                item_topics.reshape(-1),
                shard.item[shared].astype(np.int64) * width + drawn[shared],
                np.int32(1),
            )
        room = FIRST_ROOM if layout.has_persons else 1
        while layout.has_persons and room <= person.max():
            room = _grown(room)
        return State(persons, topics, [room] * len(persons), item_topics, values)

    def draw_topics(self, state: State, rng: np.random.Generator) -> State:
        values, seeds, topic = state.values, self._seeds(rng), list(state.topic)
        share = min(values["repeat_share"], 1 - 1e-9) if self.layout.has_repeats else 0.0
        prior = topics.TopicPrior(
            values["alpha"], values["beta"], share / (1 - share), values.get("repeat_strength", 1.0)
        )
        kernel: Any = topics_cpu.draw_topics if self.devices is None else topics.draw_topics

        def run(view: range) -> np.ndarray:
            counts = state.item_topics.copy()
            for index in view:
                form = self.layout.form(state.rooms[index])
                topic[index], counts = kernel(
                    self.shards[index], state.person[index], topic[index], counts, prior, seeds[index], form
                )
            return np.asarray(counts)

        first, *others = self._map(run, self.views)
        for counts in others:
            first = first + (counts - state.item_topics)
        return replace(state, topic=topic, item_topics=first)

    def draw_persons(self, state: State, rng: np.random.Generator) -> State:
        return self._move(persons.draw_persons, state, rng)

    def split_or_merge(self, state: State, rng: np.random.Generator) -> State:
        return self._move(persons.split_or_merge, state, rng)

    def draw_hyperparameters(self, state: State, rng: np.random.Generator) -> tuple[State, float]:
        """Also returns the log joint density at the new values."""
        terms = self.terms(state)

        def likelihood(name: str, values: Values) -> float:
            return sum(term.log_density(values) for term in terms if name in term.names)

        values = self.hyperpriors.update(state.values, likelihood, rng)
        log_joint = (
            sum(term.log_density(values) for term in terms) + self.hyperpriors.log_densities(values).sum()
        )
        return replace(state, values=values), float(log_joint)

    def terms(self, state: State) -> list[Term]:
        def of(index: int) -> list[Term]:
            person, topic = np.asarray(state.person[index]), np.asarray(state.topic[index])
            return shard_terms(self.layout, self.layout.shards[index], person, topic, state.rooms[index])

        by_shard = self._map(of, self.indices)
        return [
            item_term(state.item_topics, self.layout.topics),
            *(term for each in by_shard for term in each),
        ]

    def _move(self, kernel: Callable[..., Any], state: State, rng: np.random.Generator) -> State:
        layout, values, seeds, rooms = self.layout, state.values, self._seeds(rng), list(state.rooms)
        strengths = [
            values["alpha"] * layout.topics,
            *(values[f"{urn.name}_strength"] for urn in layout.urns),
        ]
        weights: Any = persons.Weights(
            *(np.float32(values["concentration"]), np.float32(values["discount"])),
            strengths=np.array(strengths, np.float32),  # pyright: ignore[reportArgumentType]
            time_prior=np.array([values[name] for name in TIME_NAMES]),  # pyright: ignore[reportArgumentType]
        )

        def run(index: int) -> Any:
            arguments = (self.shards[index], state.person[index], state.topic[index], weights, seeds[index])
            with jax.enable_x64(True):
                # With the same seed and more room, the step comes out as it would with no limit at all.
                while (result := kernel(*arguments, layout.form(rooms[index])))[1]:
                    rooms[index] = _grown(rooms[index])
            return np.array(result[0]) if self.devices is None else result[0]

        return replace(state, person=self._map(run, self.indices), rooms=rooms)

    def _seeds(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(2**32, size=len(self.indices), dtype=np.uint32)

    def _place(self, arrays: Any, index: int) -> Any:
        return (
            arrays
            if self.devices is None
            else jax.device_put(arrays, self.devices[index % len(self.devices)])
        )

    def _map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
        tasks = list(tasks)
        return list(self.pool.map(function, tasks) if len(tasks) > 1 else map(function, tasks))


def _grown(room: int) -> int:
    return room + 8 * max(room // 16, 1)
