"""The loop of a split or merge: visits are dealt between two persons in turn, each given those before it.

Lanes take runs of whole accounts. Arrays are [left, right and the two merged; lane].
"""

from operator import add
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons.parts import Sums
from ...models.persons.vectorised import apart
from .kernels import indices, pick, put
from .statistics import Events, Model

# Beside an event's flags: whether it opens its account's turn, opens or closes a visit, and is of a seed.
STARTS, OPENS, CLOSES, SEEDS = 8, 16, 32, 64
CELL_WORDS = 4  # a cell's left and right counts, the last visit there, and its count, which is in neither yet


class Turns(NamedTuple):
    """What the dealing reads of each event."""

    events: Events
    opener: Array
    uniform: Array  # under 0 or over 1 where the side is settled


class _State(NamedTuple):
    sums: Sums
    visit: Sums  # [lane] of the visit so far
    density: Array  # of the same
    cells: Array
    sides: Array  # [event]
    gains: Array  # [event]


def deal(model: Model, turns: Turns, order: Array, bounds: Array) -> tuple[Array, Array]:
    """At each visit's opener: its side, and the log of its density apart over that merged.

    `order` lists the events to deal, and `bounds` says where each account's begin in it.
    """
    # A lane has one event here, not a window, so an accelerator has threads for more.
    lanes = model.form.plan.lanes * (2 if model.form.plan.accelerated else 1)
    size, column = len(order), indices(3, 1)
    cuts = bounds[jnp.searchsorted(bounds, jnp.arange(lanes + 1, dtype=jnp.int64) * bounds[-1] // lanes)]

    def step(offset: Array, state: _State) -> _State:
        place = cuts[:-1] + offset
        active = place < cuts[1:]
        events, opener, uniform = pick(turns, pick(order, jnp.minimum(place, size - 1)))
        starts, opens, closes, seeds = (events.flags & flag > 0 for flag in (STARTS, OPENS, CLOSES, SEEDS))
        part, (cells, bins) = model.part(events), _enter(state, events, opener, active)
        sums = apart(jax.tree.map(lambda each: jnp.where(starts, 0, each), state.sums))
        visit = apart(jax.tree.map(lambda each: jnp.where(opens, 0, each), state.visit))
        chance = part.predict(jax.tree.map(add, sums, visit), bins)
        density = apart(jnp.where(opens, 0, state.density) + chance.log())

        either = apart(jnp.logaddexp(density[0], density[1]))
        side = apart((uniform < jnp.exp(density[1] - either)).astype(jnp.int32))
        gain = jnp.where(seeds, jnp.where(side, density[1], density[0]), either) - density[2]
        visit = apart(jax.tree.map(add, visit, part.amounts))
        sums = jax.tree.map(lambda old, new: old + (closes & (column != 1 - side)) * new, sums, visit)
        sides = put(state.sides, opener, side, active & closes, "set")
        return _State(
            sums, visit, density, cells, sides, put(state.gains, opener, gain, active & closes, "set")
        )

    def blank(*shape: int) -> Sums:
        return jax.tree.map(lambda each: jnp.zeros(shape, each.dtype), model.part(model.events).amounts)

    state = _State(
        blank(3, lanes),
        blank(lanes),
        jnp.zeros((3, lanes), jnp.float32),
        jnp.zeros(model.cells * CELL_WORDS, jnp.int32),
        jnp.zeros(size, jnp.int32),
        jnp.zeros(size, jnp.float32),
    )
    state = lax.fori_loop(jnp.int32(0), jnp.diff(cuts).max(), step, state)
    return state.sides, state.gains


def _enter(state: _State, events: Events, opener: Array, active: Array) -> tuple[Array, list[Array]]:
    """The cells with each lane's event added, and the counts that it found in them.

    A visit's counts wait in its cells, and join its side when the next visit comes there.
    """
    places, column = apart(jnp.stack(events.cells)) * CELL_WORDS + indices(CELL_WORDS, 2), indices(3, 1)
    left, right, last, waiting = pick(state.cells, places)
    settled, side = waiting * (last != opener), pick(state.sides, last)
    left, right, waiting = apart((left + settled * (1 - side), right + settled * side, waiting - settled))
    cells = put(
        state.cells, places, [left, right, jnp.broadcast_to(opener, left.shape), waiting + 1], active, "set"
    )
    found = (column != 1) * left[:, None] + (column != 0) * right[:, None] + waiting[:, None]
    return cells, list(apart(found.astype(jnp.float32)))
