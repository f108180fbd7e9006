"""One chain: a pure `start` and steps over a small state. The loop lives in `run.py`."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import chain, cycle
from typing import Any

import jax
import numpy as np

from ..team import Team
from . import persons, topics, topics_cpu
from .evidence import TIME_NAMES, Term, Values, item_term, shard_terms
from .hyperparameters import Hyperpriors
from .layout import Layout
from .vectors import WIDTH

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
    and the changes are added up after each pass. With one view and one lane, the step is exact. A team's
    processes share the views out, and exchange only those changes and the likelihoods' totals.
    """

    def __init__(
        self,
        layout: Layout,
        priors: Any,
        pool: Executor,
        views: int,
        devices: list[Any] | None = None,
        team: Team | None = None,
    ) -> None:
        """With `devices`, both steps run on them in JAX. Without, topics are drawn by the CPU kernel."""
        self.layout, self.hyperpriors, self.pool, self.devices = layout, Hyperpriors(priors), pool, devices
        self.team, every = team or Team(), range(len(layout.shards))
        self.views = [every[view::views] for view in range(views)]
        self.own_views = self.views[self.team.rank :: self.team.size]
        self.own = sorted(index for view in self.own_views for index in view)
        self.shards = {index: layout.shards[index] for index in self.own}
        if devices:
            with jax.enable_x64(True):
                for index, device in zip(self.own, cycle(devices)):
                    self.shards[index] = jax.device_put(self.shards[index], device)

    def start(self, person: np.ndarray, topic: np.ndarray, values: Values) -> State:
        """A state from each event's person and topic, in the log's order."""
        layout = self.layout
        persons, topics = layout.scatter(person, np.int32), layout.scatter(topic, np.int32)
        width = -(-layout.topics // WIDTH) * WIDTH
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
            return np.asarray(counts) - state.item_topics

        change = sum(self._map(run, self.own_views), np.zeros_like(state.item_topics))
        return replace(state, topic=topic, item_topics=state.item_topics + self.team.total(change))

    def draw_persons(self, state: State, rng: np.random.Generator) -> State:
        return self._move(persons.draw_persons, state, rng)

    def split_or_merge(self, state: State, rng: np.random.Generator) -> State:
        return self._move(persons.split_or_merge, state, rng)

    def draw_hyperparameters(self, state: State, rng: np.random.Generator) -> tuple[State, float]:
        """Also returns the log joint density at the new values."""
        shared, *own = self.terms(state)

        def likelihood(name: str | None, values: Values) -> float:
            def of(terms: list[Term]) -> float:
                return math.fsum(term.log_density(values) for term in terms if name in (None, *term.names))

            return of([shared]) + float(self.team.total(of(own)))

        values = self.hyperpriors.update(state.values, likelihood, rng)
        log_joint = likelihood(None, values) + self.hyperpriors.log_densities(values).sum()
        return replace(state, values=values), float(log_joint)

    def terms(self, state: State) -> list[Term]:
        """The term of the shared counts, then those of this process's shards."""

        def of(index: int) -> list[Term]:
            person, topic = np.asarray(state.person[index]), np.asarray(state.topic[index])
            return shard_terms(self.layout, self.layout.shards[index], person, topic, state.rooms[index])

        return [item_term(state.item_topics, self.layout.topics), *chain(*self._map(of, self.own))]

    def count_persons(self, state: State) -> int:
        def of(index: int) -> int:
            slot = self.layout.shards[index].account * state.rooms[index] + np.asarray(state.person[index])
            return int(np.count_nonzero(np.bincount(slot[: len(self.layout.events[index])])))

        return int(self.team.total(sum(self._map(of, self.own))))

    def whole(self, parts: list[Any]) -> np.ndarray:
        """A state's persons or topics in the log's order, with those that other processes hold."""
        own = [each if index in self.shards else np.zeros_like(each) for index, each in enumerate(parts)]
        return self.team.total(self.layout.gather(own))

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

        person = list(state.person)

        def run(index: int) -> None:
            arguments = (self.shards[index], state.person[index], state.topic[index], weights, seeds[index])
            with jax.enable_x64(True):
                # With the same seed and more room, the step comes out as it would with no limit at all.
                while (result := kernel(*arguments, layout.form(rooms[index])))[1]:
                    rooms[index] = _grown(rooms[index])
            person[index] = np.array(result[0]) if self.devices is None else result[0]

        self._map(run, self.own)
        return replace(state, person=person, rooms=rooms)

    def _seeds(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(2**32, size=len(self.layout.shards), dtype=np.uint32)

    def _map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
        tasks = list(tasks)
        return list(self.pool.map(function, tasks) if len(tasks) > 1 else map(function, tasks))


def _grown(room: int) -> int:
    return room + 8 * max(room // 16, 1)
