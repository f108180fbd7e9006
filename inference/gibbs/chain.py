"""One chain: a pure `start` and steps over a small state. The loop lives in `run.py`."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import jax
import numpy as np

from ...data.errors import InputError
from ..processes import ProcessGroup
from . import persons, splitting, topics, topics_cpu
from .census import take_census
from .evidence import TIME_NAMES, Term, Values, item_term, shard_terms
from .hyperparameters import Hyperpriors
from .layout import Form, Layout
from .statistics import Weights
from .vectors import WIDTH

MOST_COUNTS = 2**31  # in one shard's table, whose indices have 32 bits


@dataclass(frozen=True, eq=False)
class State:
    """`person`, `topic` and `rooms` have an entry for each of this process's shards."""

    person: dict[int, Any]
    topic: dict[int, Any]
    rooms: dict[int, int]
    item_topics: Any  # [item, topic], with spare columns; on an accelerator if there is one
    values: Values


class Sampler:
    """The steps of a sweep. Each takes its randomness from `rng` before any thread starts.

    In the topic step, each device or process has a view: a copy of the shared counts for its own shards. The
    changes are added up after each pass. With one view and one lane, the step is exact. Processes exchange
    only those changes and the likelihoods' totals.
    """

    def __init__(
        self, layout: Layout, priors: Any, pool: Executor, processes: ProcessGroup | None = None
    ) -> None:
        self.layout, self.hyperpriors, self.pool = layout, Hyperpriors(priors), pool
        self.processes, plan = processes or ProcessGroup(), layout.form.plan
        self.views = [range(view, plan.shards, plan.views) for view in range(plan.views)]

    def start(self, person: np.ndarray, topic: np.ndarray, values: Values) -> State:
        """A state from each event's person and topic, in the log's order."""
        layout, number = self.layout, self.layout.form.topics
        width = -(-number // WIDTH) * WIDTH
        item_topics = np.zeros((layout.items, width), np.int32)
        for index, events in layout.events.items():
            shared = np.flatnonzero(topic[events] < number)
            item = np.asarray(layout.shards[index].item)[shared].astype(np.int64)
            np.add.at(item_topics.reshape(-1), item * width + topic[events[shared]], np.int32(1))
        rooms = dict.fromkeys(layout.shards, layout.form.plan.room if layout.has_persons else 2)
        for index, events in layout.events.items():
            while rooms[index] <= person[events].max(initial=0):
                rooms[index] = self._grown(index, rooms[index])
        return State(
            layout.scatter(person), layout.scatter(topic), rooms, self.processes.total(item_topics), values
        )

    def draw_topics(self, state: State, rng: np.random.Generator) -> State:
        layout, values, seeds, topic = self.layout, state.values, self._seeds(rng), dict(state.topic)
        share = min(values["repeat_share"], 1 - 1e-9) if layout.form.has_repeats else 0.0
        strength = values.get("repeat_strength", 1.0)
        prior = topics.TopicPrior(values["alpha"], values["beta"], share / (1 - share), strength)
        kernel = topics.draw_topics if layout.form.plan.accelerated else topics_cpu.draw_topics
        views = [view for view in self.views if view[0] in layout.shards]

        def task(index: int) -> topics.Task:
            form = self._form(state.rooms[index])
            return topics.Task(
                layout.shards[index], state.person[index], topic[index], seeds[index], form, layout.cuts
            )

        def run(view: range) -> Any:
            # A pool's thread must not wait for the same pool.
            drawn, counts = kernel(
                list(map(task, view)), state.item_topics, prior, map if views[1:] else self._map
            )
            topic.update(zip(view, drawn, strict=True))
            return counts

        found = self._map(run, views)
        if len(self.views) == self.processes.size == 1:
            return replace(state, topic=topic, item_topics=found[0])
        change = sum(found) - len(found) * state.item_topics
        return replace(state, topic=topic, item_topics=state.item_topics + self.processes.total(change))

    def draw_persons(self, state: State, rng: np.random.Generator) -> State:
        return self._move(persons.draw_persons, state, rng)

    def split_or_merge(self, state: State, rng: np.random.Generator) -> State:
        return self._move(splitting.split_or_merge, state, rng)

    def draw_hyperparameters(self, state: State, rng: np.random.Generator) -> tuple[State, dict[str, float]]:
        """Also returns the log joint density at the new values, and the number of persons."""
        (shared, *own), number = self.terms(state)

        def likelihood(name: str | None, values: Values) -> float:
            def of(terms: list[Term]) -> float:
                return math.fsum(term.log_density(values) for term in terms if name in (None, *term.names))

            return of([shared]) + float(self.processes.total(of(own)))

        values = self.hyperpriors.update(state.values, likelihood, rng)
        figures = {
            "log_joint": float(likelihood(None, values) + self.hyperpriors.log_densities(values).sum())
        }
        if self.layout.has_persons:
            figures["persons"] = int(self.processes.total(number))
        return replace(state, values=values), figures

    def terms(self, state: State) -> tuple[list[Term], int]:
        """The term of the shared counts and then those of this process's shards; and their persons."""
        layout, weights = self.layout, self._weights({**state.values, "time_center": 0.0})

        def of(index: int) -> tuple[list[Term], int]:
            arguments = (*self._shard(state, index), weights)
            with jax.enable_x64(True):
                census = take_census(*arguments, self._form(state.rooms[index]))
            return shard_terms(layout, layout.homes[index], census), int(np.asarray(census.counts[0]).sum())

        found = self._map(of, layout.shards)
        shared = item_term(np.asarray(state.item_topics), layout.form.topics)
        return [shared, *chain(*(terms for terms, _ in found))], sum(number for _, number in found)

    def whole(self, parts: dict[int, Any]) -> np.ndarray:
        """A state's persons or topics in the log's order, with those that other processes hold."""
        return self.processes.total(self.layout.gather(parts))

    def _move(self, kernel: Callable[..., Any], state: State, rng: np.random.Generator) -> State:
        weights, seeds, person, rooms = self._weights(state.values), self._seeds(rng), {}, dict(state.rooms)

        def run(index: int) -> None:
            arguments = (*self._shard(state, index), weights, seeds[index])
            with jax.enable_x64(True):
                # With the same seed and more room, the step comes out as it would with no limit at all.
                while (result := kernel(*arguments, self._form(rooms[index])))[1]:
                    rooms[index] = self._grown(index, rooms[index])
            person[index] = result[0]

        self._map(run, self.layout.shards)
        return replace(state, person=person, rooms=rooms)

    def _shard(self, state: State, index: int) -> tuple[Any, ...]:
        """The CPU's topic step leaves NumPy arrays, for which a kernel would be compiled again."""
        person = state.person[index]
        return self.layout.shards[index], person, jax.device_put(state.topic[index], person.device)

    def _weights(self, values: Values) -> Weights:
        """A model without persons lacks their hyperparameters, and never reads them."""
        layout = self.layout
        strengths = [
            values["alpha"] * layout.form.topics,
            *(values[f"{urn.name}_strength"] for urn in layout.urns),
        ]
        scalars = (values.get(name, 0.0) for name in ("concentration", "discount"))
        numbers: Any = (*scalars, strengths, [values.get(name, 0.0) for name in TIME_NAMES])
        return Weights(*(np.array(each, np.float32) for each in numbers))  # pyright: ignore[reportArgumentType]

    def _form(self, room: int) -> Form:
        return self.layout.form._replace(room=room)

    def _grown(self, index: int, room: int) -> int:
        shard, form = self.layout.shards[index], self.layout.form
        grown, listed = room + 8 if room < 32 else 2 * room, len(shard.cell_base)
        words = (listed + len(shard.account_starts) * form.topics) * (grown // 2 + 1)
        if max(words, listed * grown * form.has_repeats) >= MOST_COUNTS:
            raise InputError(
                f"An account has reached {room:,} persons, all that a log of this size has room for. "
                "Lower the concentration, or remove accounts that are not households."
            )
        return grown

    def _seeds(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(2**32, size=self.layout.form.plan.shards, dtype=np.uint32)

    def _map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
        tasks = list(tasks)
        return list(self.pool.map(function, tasks) if len(tasks) > 1 else map(function, tasks))
