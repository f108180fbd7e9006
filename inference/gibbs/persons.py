"""Persons given topics: each visit's person is drawn in turn.

Given the topics, accounts are independent, so each lane takes one account after another. Most draws leave a
visit where it is, and so change nothing for the next. A lane therefore draws a whole window of visits at
once, and keeps the draws up to the first that moves. That is the chain of one draw at a time, exactly.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons.vectorised import apart
from .kernels import fold, indices, kernel, keys, pick, put, uniforms
from .layout import PINNED, Form, Shard
from .statistics import Events, Model, Tables, Weights
from .visits import Visits, bonds
from .window import Scratch, Window, draw_window

# A look-up costs the same for any word, so these join each event's flags, and its person follows them.
GOES_ON, FOLLOWED, FLAG_BITS = 8, 16, 5


class _State(NamedTuple):
    account: Array  # [lane]
    at: Array  # [lane] the next event
    taken: Array  # accounts that have left the queue
    steps: Array
    label: Array  # [event]
    tables: Tables
    unfinished: Any  # of the visit that ended each lane's window: its opener, its sums and its pinned events
    scratch: Scratch
    full: Array


@kernel
def draw_persons(
    shard: Shard, person: Array, topic: Array, weights: Weights, seed: Array, form: Form
) -> tuple[Array, Array]:
    """Also says whether an account ran out of room."""
    link_key, key = keys(seed, 2)
    model, starts, lanes = Model(shard, topic, weights, form), shard.account_starts, form.plan.lanes
    flags = shard.flags + (person << FLAG_BITS)
    if form.has_visits:
        goes_on = bonds(shard, person, link_key).astype(jnp.int32)
        flags += GOES_ON * goes_on + FOLLOWED * apart(jnp.roll(goes_on, -1))
    events, uniform = model.events._replace(flags=flags), uniforms(key, len(person))
    tables, idle = model.tally(person), model.accounts - 1  # the last account is the padding

    # Long accounts go first, so that the lanes finish together. But a CPU's step weighs only as many persons
    # as its most crowded lane has, so there the crowded ones do.
    crowd = (tables.sums[: model.slots].reshape(-1, form.room) > 0).sum(1, dtype=jnp.int32)
    queue = indices(len(crowd)) if form.plan.accelerated else jnp.argsort(-crowd).astype(jnp.int32)
    queue = jnp.where(pick(crowd, queue) > 0, queue, idle)

    def step(state: _State) -> _State:
        end, event = pick(starts, state.account + 1), state.at + indices(form.plan.window, 1)
        luck = jax.random.fold_in(key, state.steps) if form.plan.accelerated else pick(uniform, event)
        state = _advance(model, state, pick(events, event), luck, end)
        free = state.at == end
        turn = state.taken + jnp.cumsum(free, dtype=jnp.int32)
        account = jnp.where(free, pick(queue, jnp.minimum(turn - 1, idle)), state.account)
        at = jnp.where(free, pick(starts, account), state.at)
        return state._replace(account=account, at=at, taken=turn[-1], steps=state.steps + 1)

    account = pick(queue, jnp.minimum(indices(lanes), idle))
    unfinished = (person, (model.part(events).amounts, person)) if form.has_visits else None
    scratch = ((form.room, form.plan.window, lanes), (form.room, lanes))
    state = _State(
        account=account,
        at=pick(starts, account),
        taken=jnp.int32(lanes),
        steps=jnp.int32(0),
        label=person,
        tables=tables,
        unfinished=jax.tree.map(lambda each: jnp.zeros(lanes, each.dtype), unfinished),
        scratch=Scratch(*(jnp.zeros(shape, jnp.float32) for shape in scratch)),
        full=jnp.array(False),
    )
    state = lax.while_loop(lambda state: (state.account < idle).any(), step, state)
    return state.label, state.full


def _advance(model: Model, state: _State, events: Events, luck: Array, end: Array) -> _State:
    """Take each lane past its first visit that moves, or else through its window."""
    at, tables, size = state.at, state.tables, model.form.plan.window
    window = Window(model, tables, state.account, events, events.flags >> FLAG_BITS, model.part(events))
    offset, pinned = indices(size, 1), events.flags & PINNED
    so_far, opener, visits, marks, in_cells = window.amounts, at + offset, None, [], []
    if model.form.has_visits:
        visits = Visits.of(at, events.flags & GOES_ON > 0, state.unfinished[0])
        sums, pinned = totals = visits.totals((window.part.amounts, pinned), state.unfinished[1])
        marks = [(cell + 1) * model.words - 1 for cell in events.cells]
        in_cells = [visits.in_cell(tables.bins, mark) for mark in marks]
        so_far, opener = (sums, [each.astype(jnp.float32) for each in in_cells]), visits.opener
        state = state._replace(unfinished=jax.tree.map(lambda each: each[-1], (opener, totals)))
    label, scratch, full = draw_window(window, so_far, visits, luck, state.scratch)

    moves = (label != window.own) & (pinned == 0) & (events.flags & FOLLOWED == 0) & (at + offset < end)
    first = apart(fold(jnp.minimum, jnp.where(moves, offset, size)))
    reached = jnp.minimum(at + jnp.minimum(first + 1, size), end)
    if visits:
        tables = tables._replace(bins=visits.mark(tables.bins, marks, in_cells, at + offset < reached))
    place = jnp.minimum(first, size - 1) * len(at) + indices(len(at))
    opener, *persons = pick([each.ravel() for each in (opener, window.own, label)], place)
    state = state._replace(at=reached, tables=tables, scratch=scratch, full=state.full | full)
    return _move(model, state, *apart((jnp.where(first < size, opener, reached), jnp.stack(persons))))


def _move(model: Model, state: _State, first: Array, persons: Array) -> _State:
    """Give each lane's events, from `first` to where it has reached, from one of `persons` to the other."""

    def one(offset: Array, moved: tuple[Array, Tables]) -> tuple[Array, Tables]:
        moves, event = first + offset < state.at, jnp.minimum(first + offset, state.at)
        tables = model.move(moved[1], state.account, persons, pick(model.events, event), moves)
        return put(moved[0], event, persons[1], moves, "set"), tables

    moved, zero, longest = (state.label, state.tables), jnp.int32(0), (state.at - first).max()
    label, tables = lax.fori_loop(zero, longest, one, moved) if model.form.has_visits else one(zero, moved)
    return state._replace(label=label, tables=tables)
