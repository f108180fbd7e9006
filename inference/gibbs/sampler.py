"""One chain's steps, each a pure function of a small state. The loop lives in `run.py`."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...data.errors import InputError
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.component import Values
from ...models.persons.evidence import Evidence, blocks
from ...models.persons.groups import numbered, starts_of
from ..draws import Draw
from . import persons, topics
from .luck import keys_of, new_seed
from .moves import Round
from .packing import Packing
from .streams import Events
from .tallies import Tallies, tally_topics

if TYPE_CHECKING:
    from .accelerated import Lanes

EXACT_EVENTS = 20_000  # under this, a few events in flight would be a noticeable share of a topic
MOST_CPU_TOPICS = 7992  # the kernel is compiled for their number, which Numba bounds
CPU_EVENTS, ACCELERATOR_EVENTS = 2**18, 2**23  # in a shard
STREAMS, MOST_GROUPS = 8, 4  # each group counts its accounts' topics once for every group
ACCELERATOR_STEPS = 256
LEAST_OPENNESS = 1e-80  # or a very firm account's would round to 0


@dataclass(frozen=True, eq=False)
class Shard:
    """Whole accounts that lie together in the log."""

    events: slice
    unit: np.ndarray  # [event]
    starts: np.ndarray  # [account + 1] of the units
    accounts: slice
    drawn: np.ndarray  # the events that draw a topic
    drawing: Events  # the same, with their units in place of persons and topics
    packing: Packing | None  # None with one person in each account
    lanes: "Lanes | None"  # None on a CPU

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        events: slice,
        first: int,
        log: EventLog,
        anchors: np.ndarray | None,
        on_device: bool,
    ) -> Self:
        """`log` holds the `events`, whose accounts are numbered from `first` in the whole."""
        observed, packing, lanes = evidence.observe(log, anchors), None, None
        if evidence.seating:
            pinned = (
                np.zeros(observed.units, bool) if anchors is None else observed.per_unit(anchors) != UNKNOWN
            )
            packing = Packing.of(evidence, observed, pinned)
            if on_device:
                from .accelerated import Lanes

                lanes = Lanes.of(evidence, observed, pinned, packing.packed.openness)
        drawn = observed.drawn.astype(np.int32)
        account, item, unit = (
            each[drawn].astype(np.uint32) for each in (log.account, log.item, observed.unit)
        )
        drawing = Events(
            starts_of(np.bincount(account, minlength=len(log.accounts))), account, item, unit, unit
        )
        return cls(
            events,
            observed.unit,
            observed.starts,
            slice(first, first + len(log.accounts)),
            drawn,
            drawing,
            packing,
            lanes,
        )


@dataclass(frozen=True, eq=False)
class State:
    person: list[np.ndarray]  # [shard][unit]
    topic: list[np.ndarray]  # [shard][drawn event]
    item_topics: np.ndarray  # [item, topic], with spare columns
    totals: np.ndarray  # [topic], likewise
    values: Values
    tallies: list[Tallies]  # [shard]; none with one person in each account
    openness: Sequence[np.ndarray] = ()  # [shard][account] the factor on γ under which the persons were drawn


class Sampler:
    """Each step takes its randomness from `rng` before any thread starts.

    The shards depend on the log and the settings, never on the number of threads, so a seed gives one result.
    `lanes` is the number of events whose topics are drawn at once, and 1 is the exact sampler. With
    `on_device`, JAX draws the topics and single units' persons. Blocks, splits and merges stay on the CPU.
    With `fitted_items`, topics are held as a fit to so many items left them, and accounts are independent.
    """

    def __init__(
        self,
        log: EventLog,
        evidence: Evidence,
        pool: Executor,
        anchors: np.ndarray | None = None,
        lanes: int | None = None,
        alone: bool = False,
        on_device: bool = False,
        fitted_items: int | None = None,
    ) -> None:
        self.log, self.evidence, self.pool, self.on_device = log, evidence, pool, on_device
        self.topics, self.keys, self.fitted_items = (
            evidence.tastes.topics,
            keys_of(log.accounts),
            fitted_items,
        )
        if self.topics > MOST_CPU_TOPICS and not on_device:
            raise InputError(f"On a CPU, Gibbs takes up to {MOST_CPU_TOPICS:,} topics. Lower --topics.")
        exact = lanes == 1 or (lanes is None and len(log) < EXACT_EVENTS and not on_device)
        needed = max(len(log) / (ACCELERATOR_EVENTS if on_device else CPU_EVENTS), 1)
        # A chain that is `alone` has no other to share the cores with.
        count = max(2 ** int(np.ceil(np.log2(needed))), 1 + (alone and not exact and not on_device))

        def shard(block: tuple[slice, EventLog]) -> Shard:
            events, part = block
            known = None if anchors is None else anchors[events]
            return Shard.of(evidence, events, int(log.account[events.start]), part, known, on_device)

        self.shards: list[Shard] = self._map(shard, blocks(log, -(-len(log) // count)))
        usual = max(len(log) // count // ACCELERATOR_STEPS, 1) if on_device else STREAMS
        self.lanes, groups = (
            1 if exact else lanes or usual,
            1 if exact else min(len(self.shards), MOST_GROUPS),
        )
        by_item = np.sum(
            [np.bincount(each.drawing.item, None, len(log.items)) for each in self.shards], axis=0
        )
        self.longest = max(
            int(by_item.max()), *(int(np.diff(each.drawing.starts).max()) for each in self.shards)
        )
        passed = np.cumsum(by_item)
        self.cuts = np.append(passed.searchsorted(np.arange(groups) * passed[-1] / groups), len(log.items))

    @cached_property
    def drawn(self) -> np.ndarray:
        """The events that draw topics, in the order of a state's."""
        return np.concatenate([shard.events.start + shard.drawn.astype(np.int64) for shard in self.shards])

    def work(self, topic_passes: int) -> int:
        """Of a sweep, in slots scored.

        A draw of a topic costs about two, and counts for four: where many are drawn, more sweeps gain little.
        """
        slots = sum(
            len(each.packing.packed.slot_row) + len(each.drawn) for each in self.shards if each.packing
        )
        return max(4 * topic_passes * len(self.drawn) + slots, 1)

    def start(self, person: np.ndarray, topic: np.ndarray, values: Values, others: Any = 0) -> State:
        """A state from each event's `person` and each drawn event's `topic`.

        A unit takes its greatest person. `others` [item, topic] count events that are not in this log.
        """
        width, labels = topics.width_of(self.topics), []
        for shard in self.shards:
            labels.append(np.zeros(shard.starts[-1], np.int32))
            np.maximum.at(labels[-1], shard.unit, person[shard.events].astype(np.int32))
        parts = np.split(topic.astype(np.int32), np.cumsum([len(shard.drawn) for shard in self.shards])[:-1])
        item_topics = np.zeros((len(self.log.items), width), np.int32)
        item_topics[:, : self.topics] = others
        for shard, own in zip(self.shards, parts if self.fitted_items is None else (), strict=False):
            np.add.at(item_topics.reshape(-1), shard.drawing.item * np.int64(width) + own, np.int32(1))
        state = State(labels, parts, item_topics, item_topics.sum(0, dtype=np.int32), values, [])
        return (
            self.draw_persons(state, np.random.default_rng(0), [Round(draws=False)])
            if self.evidence.seating
            else state
        )

    def draw_topics(self, state: State, rng: np.random.Generator, passes: int = 1) -> State:
        counts, totals = state.item_topics, state.totals
        events = [each._replace(topic=each.topic.copy()) for each in self._events(state)]
        # With the topics held, the shards must not matter.
        seeds = rng.integers(
            2**32, size=(passes, len(self.shards) if self.fitted_items is None else 1), dtype=np.uint64
        )
        given = (counts, totals, self.topics, state.values)
        if self.fitted_items is not None:
            for shard, own in zip(self.shards, events, strict=True):
                topics.draw_given(
                    own, *given, seeds[:, 0], STREAMS, self.keys[shard.accounts], self.fitted_items
                )
        elif self.on_device:
            from .accelerated import draw_topics

            for own, its_seeds in zip(events, seeds.T, strict=True):
                counts = draw_topics(own, counts, self.topics, state.values, its_seeds, self.lanes)
            totals = counts.sum(0, dtype=np.int32)
        else:
            counts, totals = topics.draw_topics(events, *given, seeds, self.lanes, self.cuts, self._map)
        return replace(
            state, topic=[each.topic.view(np.int32) for each in events], item_topics=counts, totals=totals
        )

    def draw_persons(
        self,
        state: State,
        rng: np.random.Generator,
        rounds: Sequence[Round] = (Round(),),
        firmness: np.ndarray | None = None,
    ) -> State:
        """`firmness` [account] is that of the ties and the charge, or None for 1."""
        keys, firm = self.keys + new_seed(rng), np.ones(len(self.keys)) if firmness is None else firmness

        def draw(at: int) -> tuple[np.ndarray, Tallies, np.ndarray]:
            shard, person, topic, left = self.shards[at], state.person[at], state.topic[at], list(rounds)
            own = keys[shard.accounts], firm[shard.accounts]
            assert shard.packing is not None
            openness = np.maximum(shard.packing.packed.openness ** own[1], LEAST_OPENNESS)
            if shard.lanes and left[0]._replace(proposals=0) == Round():
                lanes = shard.lanes.firmer(own[1], openness)
                person = lanes.draw_persons(person, topic, state.values, int(own[0][0]))
                left[0] = left[0]._replace(draws=False)
            packing = replace(shard.packing, packed=shard.packing.packed._replace(openness=openness))
            return *persons.draw_persons(packing, person, topic, state.values, *own, left), openness

        # JAX's choice of a device holds only in the thread that made it.
        person, tallies, openness = zip(
            *(map if self.on_device else self._map)(draw, range(len(self.shards))), strict=True
        )
        return replace(state, person=list(person), tallies=list(tallies), openness=openness)

    def topic_tallies(self, state: State) -> np.ndarray:
        """As `tally_topics`, over all shards, for a state that counts no other events."""

        def of_shard(events: Events) -> np.ndarray:
            found = np.zeros((3, self.longest + 1), np.int32)
            counts = np.zeros((events.person.max(initial=0) + 1, self.topics + 1), np.uint32)
            tally_topics(events, state.item_topics, counts, found)
            return found

        return np.sum(self._map(of_shard, self._events(state)), axis=0)

    def labels(self, state: State) -> np.ndarray:
        """Each event's person. They count from 0 in each account, and may have gaps."""
        return np.concatenate([own[shard.unit] for shard, own in zip(self.shards, state.person, strict=True)])

    def draw(self, state: State) -> Draw:
        """The state, with the posterior means of what the sampler sums out."""
        person, account = numbered(self.log.account, self.labels(state))
        tastes, seating, weight = self.evidence.tastes, self.evidence.seating, np.ones(len(account))
        cells = person[self.drawn] * self.topics + np.concatenate(state.topic)
        counts = np.bincount(cells, minlength=len(account) * self.topics).reshape(-1, self.topics)
        by_person = tastes.means(counts, "alpha", state.values)
        by_topic = tastes.means(state.item_topics[:, : self.topics].T, "beta", state.values)
        if seating:
            weights = []
            for shard, tallies, openness in zip(self.shards, state.tallies, state.openness, strict=True):
                assert shard.packing is not None
                weights.append(seating.weights(*tallies.seats(shard.packing.packed), openness, state.values))
            weight = np.concatenate(weights)
        values = {name: np.asarray(each) for name, each in state.values.items()}
        return Draw(
            person.astype(np.int32),
            account,
            weight,
            by_person[0],
            by_topic[0],
            values,
            by_person[1],
            by_topic[1],
        )

    def _events(self, state: State) -> list[Events]:
        """Each shard's drawn events, with their persons and topics. With no seating, every label is 0."""
        return [
            shard.drawing._replace(
                person=person.view(np.uint32).take(shard.drawing.person)
                if shard.packing
                else np.zeros(len(topic), np.uint32),
                topic=topic.view(np.uint32),
            )
            for shard, person, topic in zip(self.shards, state.person, state.topic, strict=True)
        ]

    def _map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
        tasks = list(tasks)
        return list(self.pool.map(function, tasks) if len(tasks) > 1 else map(function, tasks))
