"""The move that splits a person or merges two, by sequential allocation (Dahl and Newcomb)."""

from operator import add
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons.vectorised import apart
from .kernels import draw, indices, kernel, keys, pick, put, running, totals_by, uniforms
from .layout import PINNED, Form, Shard
from .statistics import Events, Model, Weights
from .visits import bonds

# Beside an event's flags: whether it opens its account's turn, opens or closes a visit, and is of a seed.
STARTS, OPENS, CLOSES, SEEDS = 8, 16, 32, 64
CELL_WORDS = 4  # a cell's left and right counts, the last visit there, and its count, which is in neither yet


class _Turns(NamedTuple):
    """What the dealing reads of each event."""

    events: Events
    opener: Array
    uniform: Array  # under 0 or over 1 where the side is settled


@kernel
def split_or_merge(
    shard: Shard, person: Array, topic: Array, weights: Weights, seed: Array, form: Form
) -> tuple[Array, Array]:
    """One proposal in every account. Also says whether an account ran out of room.

    Two visits are picked. If one person made both, that person's visits are dealt between the two in turn.
    If not, the two persons are merged, and the same dealing gives the chance of splitting them as they are.
    """
    link_key, power_key, person_key, event_key, deal_key, accept_key = keys(seed, 6)
    model, account, index = Model(shard, topic, weights, form), shard.account, indices(len(person))
    accounts, starts = model.accounts, shard.account_starts
    members = totals_by(account * form.room + person, 1, accounts * form.room).reshape(accounts, -1).T

    # Events are picked evenly, which favours large persons, or persons are, which finds the small ones.
    evenly = jax.random.bernoulli(power_key)
    appeal = apart(jnp.where(evenly, members > 0, members).astype(jnp.float32))
    pair = draw(appeal, uniforms(person_key, 2, accounts))
    sizes, splitting = jnp.take_along_axis(members, pair, 0), pair[0] == pair[1]
    sides = [person == pick(each, account) for each in pair]
    ranks = jnp.minimum((uniforms(event_key, 2, accounts) * sizes).astype(jnp.int32), sizes - 1) + 1
    seen = [running(add, side) for side in sides]
    pairs = zip(seen, ranks, strict=True)
    picked = jnp.stack([jnp.searchsorted(count, _before(count, starts[:-1]) + rank) for count, rank in pairs])

    opener, opens, closes = index, True, True
    if form.has_visits:
        opens = ~bonds(shard, person, link_key)
        opener, closes = running(jnp.maximum, index * opens), apart(jnp.roll(opens, -1))
    firsts = pick(opener, picked.astype(jnp.int32))
    distinct = (firsts[0] != firsts[1]) & (jnp.diff(starts) > 0)
    involved = (sides[0] | sides[1]) & pick(distinct, account)
    order, bounds, seeds = _order(account, starts, opener, involved, firsts)

    settled = jnp.where(seeds[0] | seeds[1], seeds[1], sides[1])
    uniform = jnp.where(
        pick(splitting, account) & ~seeds[0] & ~seeds[1], uniforms(deal_key, len(person)), 2.0 - 3 * settled
    )
    flags = shard.flags + (
        STARTS * (seeds[0] & opens) + OPENS * opens + CLOSES * closes + SEEDS * (seeds[0] | seeds[1])
    ).astype(jnp.uint8)
    side, gain = _deal(
        model, _Turns(model.events._replace(flags=flags), opener, uniform.astype(jnp.float32)), order, bounds
    )
    leaves = involved & (pick(side, opener) > 0)

    persons = (members > 0).sum(0, dtype=jnp.float32) + splitting
    odds = totals_by(account, gain, accounts, float) + jnp.log(
        weights.concentration + weights.discount * (persons - 1)
    )
    # The chance of picking the same two events in the split state, against that in the merged one.
    whole, half = (sizes[0] + ~splitting * sizes[1]).astype(float), totals_by(account, leaves, accounts)
    odds += evenly * jnp.log(whole**2 / (half * (whole - half)) * ((persons - 1) / persons) ** 2)
    accept = distinct & (jnp.log(uniforms(accept_key, accounts)) < jnp.where(splitting, odds, -odds))
    accept &= totals_by(account, leaves & (shard.flags & PINNED > 0), accounts) == 0
    target = jnp.where(accept, jnp.where(splitting, jnp.argmin(members, axis=0), pair[0]), -1)
    label = pick(target.astype(jnp.int32), account)
    return jnp.where(leaves & (label >= 0), label, person), (accept & (persons > form.room)).any()


def _before(running_count: Array, event: Array) -> Array:
    return jnp.where(event > 0, pick(running_count, jnp.maximum(event - 1, 0)), 0)


def _order(
    account: Array, starts: Array, opener: Array, involved: Array, firsts: Array
) -> tuple[Array, Array, list[Array]]:
    """The involved events, with each account's two picked visits first, so that each side starts from one.

    Also returns where each account's turn starts, and which events are of each picked visit.
    """
    index, count = indices(len(account)), running(add, involved)
    bounds, first = _before(count, starts), [pick(each, account) for each in firsts]
    seeds = [involved & (opener == each) for each in first]
    sizes = [pick(totals_by(account, each, len(starts)), account) for each in seeds]
    ahead = pick(bounds, account) + index - opener + seeds[1] * sizes[0]
    later = count - 1 + (index < first[0]) * sizes[0] + (index < first[1]) * sizes[1]
    place = jnp.where(seeds[0] | seeds[1], ahead, jnp.where(involved, later, len(index)))
    return jnp.zeros_like(index).at[place].set(index, mode="drop"), bounds, seeds


def _deal(model: Model, turns: _Turns, order: Array, bounds: Array) -> tuple[Array, Array]:
    """At each visit's opener: its side, and the log of its density apart over that merged.

    Lanes take runs of whole accounts. Arrays are [left, right and the two merged; lane].
    """
    lanes, size, column = model.form.plan.lanes, len(order), indices(3, 1)
    cuts = pick(
        bounds, jnp.searchsorted(bounds, indices(lanes + 1, 0) * (bounds[-1] / lanes) - 0.5).astype(jnp.int32)
    )

    def step(offset: Array, state: tuple) -> tuple:
        sums, visit, density, cells, sides, gains = state
        active = cuts[:-1] + offset < cuts[1:]
        event = jnp.where(active, pick(order, jnp.minimum(cuts[:-1] + offset, size - 1)), size - 1)
        events, opener, uniform = pick(turns, event)
        starts, opens, closes, seeds = (events.flags & flag > 0 for flag in (STARTS, OPENS, CLOSES, SEEDS))
        part = model.part(events)

        # A visit's counts wait in its cells, and join its side when the next visit comes there.
        places = apart(jnp.stack(events.cells)) * CELL_WORDS + indices(CELL_WORDS, 2)
        left, right, last, waiting = pick(cells, places)
        ours = last == opener
        went_right = pick(sides, last)
        left, right = (
            each + ~ours * waiting * went for each, went in ((left, 1 - went_right), (right, went_right))
        )
        left, right, waiting = apart((left, right, ours * waiting))
        cells = put(cells, places, [left, right, jnp.broadcast_to(opener, left.shape), waiting + 1], "set")
        bins = (column != 1) * left[:, None] + (column != 0) * right[:, None] + waiting[:, None]

        sums = apart(jax.tree.map(lambda each: jnp.where(starts, 0, each), sums))
        visit = apart(jax.tree.map(lambda each: jnp.where(opens, 0, each), visit))
        chance = part.predict(jax.tree.map(add, sums, visit), list(apart(bins.astype(jnp.float32))))
        density = apart(jnp.where(opens, 0, density) + chance.log())
        either = apart(jnp.logaddexp(density[0], density[1]))
        side = apart((uniform < jnp.exp(density[1] - either)).astype(jnp.int32))
        gain = jnp.where(seeds, jnp.where(side, density[1], density[0]), either) - density[2]
        visit = apart(jax.tree.map(add, visit, part.amounts))
        sums = jax.tree.map(lambda old, new: old + (closes & (column != 1 - side)) * new, sums, visit)
        return sums, visit, density, cells, put(sides, opener, side, "set"), put(gains, opener, gain, "set")

    def blank(*shape: int) -> Any:
        return jax.tree.map(lambda each: jnp.zeros(shape, each.dtype), model.part(model.events).amounts)

    cells = jnp.zeros(model.cells * CELL_WORDS, jnp.int32)
    state = (
        blank(3, lanes),
        blank(lanes),
        jnp.zeros((3, lanes), jnp.float32),
        cells,
        jnp.zeros_like(order),
        jnp.zeros(size, jnp.float32),
    )
    return lax.fori_loop(jnp.int32(0), jnp.diff(cuts).max(), step, state)[-2:]
