"""The sweep's draws in JAX, for accelerators: many lanes take a step together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...models.persons.component import Table, Term, Values
from ...models.persons.evidence import Evidence, Observed
from ...models.persons.groups import owners, places
from ...models.persons.seating import opening
from ...models.persons.ties import firmer
from .streams import Events

COPIES = 64  # of the topics' totals, so that an accelerator's threads do not queue to change them
MOST_LANES = 2**14


def _draw(weights: Array, uniform: Array) -> Array:
    """An index of the last axis. An accelerator does not add in order, so empty places are ruled out."""
    running = weights.cumsum(axis=-1)
    top = jnp.where(weights > 0, running, 0).max(axis=-1, keepdims=True)
    return ((running >= uniform[..., None] * top) & (weights > 0)).argmax(axis=-1).astype(jnp.int32)


def draw_topics(
    events: Events, item_topics: np.ndarray, topics: int, values: Values, seeds: np.ndarray, lanes: int
) -> np.ndarray:
    """A pass for each of `seeds`, which changes `events.topic`. Returns the new counts [item, topic]."""
    room = 1 << int(events.person.max(initial=0)).bit_length()
    document = events.account.astype(np.int32) * room + events.person.astype(np.int32)
    given = (document, events.item.view(np.int32), events.topic.view(np.int32), item_topics)
    sizes = ((len(events.starts) - 1) * room, topics, min(lanes, max(len(document), 1)))
    topic, counts = topic_passes(*given, values["alpha"], values["beta"], seeds.astype(np.uint32), *sizes)
    events.topic[:] = topic
    return np.asarray(counts)


@partial(jax.jit, static_argnums=(7, 8, 9))
def topic_passes(
    document: Array, item: Array, topic: Array, by_item: Array, alpha: float, beta: float, seeds: Array,
    documents: int, topics: int, lanes: int,
) -> tuple[Array, Array]:  # fmt: skip
    """Equation 2. The counts are refreshed after each step, so a draw misses only the other lanes' events."""
    (items, width), size = by_item.shape, len(topic)
    by_document = jnp.zeros((documents, width), jnp.int32).at[document, topic].add(1)
    totals = jnp.zeros((COPIES, width), jnp.int32).at[0].set(by_item.sum(0, dtype=jnp.int32))

    def in_lanes(values: Array) -> Array:
        return jnp.pad(values, (0, -size % lanes), constant_values=width).reshape(lanes, -1).T

    def step(counts: list[Array], given: tuple[Array, ...]) -> tuple[list[Array], Array]:
        (by_document, by_item, totals), (document, item, old, uniform) = counts, given
        itself = jnp.arange(width) == old[:, None]
        weights = (by_document[document] - itself + alpha) * (by_item[item] - itself + beta)
        weights /= totals.sum(0) - itself + beta * items
        new = jnp.where(old < width, _draw(weights * (jnp.arange(width) < topics), uniform), old)
        column, sign = jnp.where(new != old, jnp.stack([old, new]), width), jnp.array([[-1], [1]], jnp.int32)
        rows = (document, item, jnp.arange(lanes) % COPIES)
        return [
            each.at[row, column].add(sign, mode="drop") for each, row in zip(counts, rows, strict=True)
        ], new

    def one_pass(state: Any, seed: Array) -> tuple[Any, None]:
        uniform = jax.random.uniform(jax.random.key(seed), state[1].shape)
        return lax.scan(step, state[0], (in_lanes(document), in_lanes(item), state[1], uniform)), None

    counts, topic = lax.scan(one_pass, ([by_document, by_item, totals], in_lanes(topic)), seeds)[0]
    return topic.T.ravel()[:size], counts[1]


class Stepped(NamedTuple):
    """Entries or ties, by the step at which their unit is drawn. Spare ones add 0 to a lane past the last."""

    lane: Any  # [step, place]
    target: Any  # [step, place] the cell, or the other unit
    amounts: Any  # [step, sum, place]


@dataclass(frozen=True, eq=False)
class Lanes:
    """A shard's units in lanes of whole accounts. Given the topics, accounts are independent."""

    tables: list[Table]
    tastes: int  # the place of the table whose cells are the topics
    lane: np.ndarray  # [unit]
    stepped: list[Stepped]  # the tables, and then the ties
    fixed: tuple[np.ndarray, ...]  # the unit at each step and lane; its account; whether pinned; openness

    @classmethod
    def of(cls, evidence: Evidence, observed: Observed, pinned: np.ndarray, openness: np.ndarray) -> Self:
        tables, account = (
            [table for each in observed.tables.values() for table in each],
            owners(observed.starts),
        )
        lane = observed.starts[account] // max(
            np.diff(observed.starts).max(), -(-observed.units // MOST_LANES)
        )
        unit = np.full((places(lane).max() + 1, lane.max() + 1), observed.units)  # a spare, which is pinned
        unit[places(lane), lane] = np.arange(observed.units)
        ties = (owners(observed.ties.indptr), observed.ties.indices, observed.ties.data[None])
        stepped = [by_step(lane, each.unit, each.cell, each.amounts) for each in tables] + [
            by_step(lane, *ties)
        ]
        fixed = (unit, np.append(account, len(openness)), np.append(pinned, True), np.append(openness, 1))
        return cls(tables, tables.index(observed.tables[evidence.tastes.name][0]), lane, stepped, fixed)

    def firmer(self, firmness: np.ndarray, openness: np.ndarray) -> Self:
        """With each account's ties so much firmer, and another factor on its γ."""
        *tables, ties = self.stepped
        odds = firmer(ties.amounts, firmness[self.fixed[1][ties.target]][:, None])
        fixed = (*self.fixed[:-1], np.append(openness, 1))
        return replace(self, stepped=[*tables, ties._replace(amounts=odds)], fixed=fixed)

    def draw_persons(self, person: np.ndarray, topic: np.ndarray, values: Values, seed: int) -> np.ndarray:
        """Each unit's person, drawn in turn."""
        tastes, stepped = self.tables[self.tastes], list(self.stepped)
        stepped[self.tastes] = by_step(self.lane, tastes.unit, tastes.cell + topic, tastes.amounts)
        terms, bases = tuple(table.term for table in self.tables), [table.base for table in self.tables]
        given = (
            np.append(person, 0),
            stepped,
            bases,
            self.fixed,
            {name: float(values[name]) for name in values},
        )
        room = max(8, 2 << int(person.max()).bit_length())
        with jax.enable_x64(True):
            # With the same seed and more room, the step comes out as it would with no limit at all.
            while (found := person_pass(*given, seed % 2**31, terms, room))[1]:
                room *= 2
        return np.asarray(found[0][:-1], np.int32)


def by_step(lane: np.ndarray, unit: np.ndarray, target: np.ndarray, amounts: np.ndarray) -> Stepped:
    """A unit's amounts for one target are added up. The shapes are from before, so no draw changes them."""
    step, width = places(lane), np.int64(target.max(initial=0)) + 1
    shape = (step.max() + 1, np.bincount(step[unit]).max(initial=1))
    keys, entry = np.unique(unit * width + target, return_inverse=True)
    order = np.argsort(step[keys // width], kind="stable")
    unit, target = np.divmod(keys[order], width)
    at = (step[unit], places(step[unit]))
    found = Stepped(
        np.full(shape, lane.max() + 1), np.zeros(shape, int), np.zeros((shape[0], len(amounts), shape[1]))
    )
    found.lane[at], found.target[at] = lane[unit], target
    found.amounts[at[0], :, at[1]] = np.column_stack(
        [np.bincount(entry, each, len(keys))[order] for each in amounts]
    )
    return found


@partial(jax.jit, static_argnums=(6, 7))
def person_pass(
    person: Array, stepped: list[Stepped], bases: list[Array], fixed: tuple[Array, ...], values: Values,
    seed: int, terms: Sequence[Term], room: int,
) -> tuple[Array, Array]:  # fmt: skip
    """Equations 3 and 4. Also says whether an account ran out of room."""
    units, accounts, pinned, openness = fixed
    lanes, bases = units.shape[1], [jnp.append(base, 1.0) for base in bases]

    def given(sums: Sequence[Array], tables: Sequence[Stepped], label: Array, sign: int) -> list[Array]:
        """The `sums` [cell, person, sum], with each lane's unit added to or taken from its `label`."""
        return [
            own.at[target, jnp.take_along_axis(label, lane, -1, "clip")].add(sign * amounts.swapaxes(-1, -2))
            for own, (lane, target, amounts) in zip(sums, tables, strict=True)
        ]

    def step(state: Any, at: Any) -> tuple[Any, Array]:
        (person, sums, members), (unit, (*tables, ties), uniform) = state, at
        old, account = person[unit], accounts[unit]
        sums, members = given(sums, tables, old, -1), members.at[account, old].add(-1)
        scores = jnp.zeros((lanes + 1, room)).at[ties.lane, person[ties.target]].add(ties.amounts[0])
        taken = members[account] > 0
        for term, own, base, (lane, cell, amounts) in zip(terms, sums, bases, tables, strict=True):
            before = jnp.moveaxis(own[cell], -1, 0) * taken[lane]  # or rounding would leave a ghost
            scores = scores.at[lane].add(
                term.predictive(before, amounts[..., None], base[cell, None], term.prior(values))
            )
        newcomer = opening(values["concentration"] * openness[account], values["discount"], taken.sum(1))
        is_new = ~taken & ((~taken).cumsum(1) == 1)
        scores = jnp.where(taken | is_new, scores[:-1] + is_new * newcomer[:, None], -jnp.inf)
        new = jnp.where(pinned[unit], old, _draw(jax.nn.softmax(scores), uniform))
        state = (person.at[unit].set(new), given(sums, tables, new, 1), members.at[account, new].add(1))
        return state, (taken.all(1) & ~pinned[unit]).any()

    empty = [
        jnp.zeros((len(base), room, each.amounts.shape[1]))
        for base, each in zip(bases, stepped, strict=False)
    ]
    members = jnp.zeros((len(openness), room), int).at[accounts, person].add(1)
    state = (person, given(empty, stepped[:-1], person[units], 1), members)
    state, full = lax.scan(
        step, state, (units, stepped, jax.random.uniform(jax.random.key(seed), units.shape))
    )
    return state[0], full.any()
