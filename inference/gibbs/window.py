"""The conditional of a visit's person (eq. 3 and 4), for a window of events in each lane at once.

Arrays are [person, event, lane], or their last axes.
"""

from operator import add, sub
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons.parts import Chance, Part
from ...models.persons.vectorised import apart
from .kernels import draw, fold, indices, race
from .statistics import Events, Model, Tables
from .visits import Visits

SURE = 60.0  # nats by which another person may beat a visit's own. More would overflow, and decide nothing


class Window(NamedTuple):
    model: Model
    tables: Tables
    account: Array  # [lane]
    events: Events
    own: Array  # each event's person
    part: Part

    def statistics(self, person: Array, word: Array) -> Any:
        sums = self.model.sums(self.tables, self.account, person)
        return sums, self.model.in_cells(self.tables, self.events.cells, person, word)

    @property
    def amounts(self) -> Any:
        """What each event adds to `statistics`."""
        return self.part.amounts, [1] * len(self.events.cells)


class Scratch(NamedTuple):
    """Rows past the most crowded lane's persons hold old values, and mean nothing."""

    weights: Array
    odds: Array  # [person, lane] the log odds against its own person, of the visit that ends the window


def draw_window(
    window: Window, so_far: Any, visits: Visits | None, luck: Array, scratch: Scratch
) -> tuple[Array, Scratch, Array]:
    """For each event, a person for its visit up to there. Also says whether an account is out of room.

    `so_far` is what those events add to the statistics. Under another person, each is predicted given the
    ones before it. Its own person loses them one by one, which by exchangeability gives the same product.
    `luck` is a uniform number for each event, or on an accelerator a key.
    """
    model, own, room = window.model, window.own, window.model.form.room
    without = jax.tree.map(sub, window.statistics(own, own >> 1), so_far)
    staying, earlier = window.part.predict(*without), jax.tree.map(sub, so_far, window.amounts)
    against = apart(Chance(1.0, -staying.log()) if visits else Chance(1 / staying.factor, -staying.exponent))

    # A person who made this visit alone stands for the newcomer.
    persons = indices(room, 1)
    occupied = model.sums(window.tables, window.account, persons).counts[0] > 0
    vacant = apart(fold(jnp.minimum, jnp.where(occupied, room, persons)))
    alone, crowd = without[0].counts[0] == 0, apart(fold(jnp.add, occupied.astype(jnp.float32)))
    opening = model.weights.concentration + model.weights.discount * (crowd - alone)
    newcomer, opening = apart((jnp.where(alone, own, vacant), opening))

    def weigh(first: Array, pairs: int, scratch: Scratch) -> Scratch:
        """For the persons of so many words from the `first`."""
        word, (weights, odds) = first + indices(pairs, 3), scratch
        person = apart(2 * word + indices(2, 2))
        found = window.statistics(person, word)
        if visits:
            single = window.part.predict(*jax.tree.map(add, found, earlier)).log() + against.exponent
            carried = apart(lax.dynamic_slice_in_dim(odds, 2 * first, 2 * pairs))
            factor, exponent = 1.0, visits.totals(single, carried.reshape(pairs, 2, -1))
            odds = _with_rows(odds, exponent[:, :, -1], 2 * first)
        else:
            leaving = window.part.predict(*found)
            factor, exponent = leaving.factor * against.factor, leaving.exponent + against.exponent
        weight = jnp.where(person == own, 1, factor * jnp.exp(jnp.minimum(exponent, SURE)))
        weight = jnp.where(person == newcomer, opening * weight, jnp.where(found[0].counts[0] > 0, weight, 0))
        return Scratch(_with_rows(weights, weight, 2 * first), odds)

    if model.form.plan.accelerated:  # where a loop of unknown length waits for the host at each turn
        weighed = weigh(jnp.int32(0), room // 2, scratch)
        label, scratch = race(weighed.weights, luck), scratch._replace(odds=weighed.odds)
    else:
        last = jnp.minimum(jnp.maximum(fold(jnp.maximum, occupied * persons), vacant).max(), room - 1)
        scratch = lax.fori_loop(jnp.int32(0), last // 2 + 1, lambda word, old: weigh(word, 1, old), scratch)
        label = draw(scratch.weights, luck, last)
    return label, scratch, (vacant == room).any()


def _with_rows(table: Array, pairs: Array, first: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(table, apart(pairs).reshape(-1, *table.shape[1:]), first, 0)
