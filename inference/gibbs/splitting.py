"""The move that splits a person or merges two, by sequential allocation (Dahl and Newcomb)."""

import jax
import jax.numpy as jnp
from jax import Array

from ...models.persons.vectorised import apart
from .dealing import CLOSES, OPENS, SEEDS, STARTS, Turns, deal
from .kernels import draw, indices, kernel, keys, pick, put, running, totals_by, uniforms
from .layout import PINNED, Form, Shard
from .statistics import Model, Weights
from .visits import bonds


@kernel
def split_or_merge(
    shard: Shard, person: Array, topic: Array, weights: Weights, seed: Array, form: Form
) -> tuple[Array, Array]:
    """One proposal in every account. Also says whether an account ran out of room.

    Two visits are picked. If one person made both, that person's visits are dealt between the two in turn.
    If not, the two persons are merged, and the same dealing gives the chance of splitting them as they are.
    """
    link_key, way_key, person_key, event_key, deal_key, accept_key = keys(seed, 6)
    model, account, index = Model(shard, topic, weights, form), shard.account, indices(len(person))
    accounts, starts = model.accounts, shard.account_starts
    members = totals_by(account * form.room + person, 1, model.slots).reshape(accounts, -1).T

    # Events are picked evenly, which favours large persons, or persons are, which finds the small ones.
    by_person = jax.random.bernoulli(way_key)
    appeal = apart(jnp.where(by_person, members > 0, members).astype(jnp.float32))
    pair = draw(appeal[:, None], uniforms(person_key, 2, accounts))
    sizes, splitting = jnp.take_along_axis(members, pair, 0), pair[0] == pair[1]
    sides = [person == pick(each, account) for each in pair]
    ranks = jnp.minimum((uniforms(event_key, 2, accounts) * sizes).astype(jnp.int32), sizes - 1)
    picked = jnp.stack([_nth(side, starts, rank) for side, rank in zip(sides, ranks, strict=True)])

    opener, opens, closes = index, True, True
    if form.has_visits:
        opens = ~bonds(shard, person, link_key)
        opener, closes = running(index * opens, highest=True), apart(jnp.roll(opens, -1))
    firsts = pick(opener, picked)
    distinct = (firsts[0] != firsts[1]) & (jnp.diff(starts) > 0)
    involved = (sides[0] | sides[1]) & pick(distinct, account)
    order, bounds, seeds = _order(account, starts, opener, involved, firsts)

    seeded = seeds[0] | seeds[1]
    settled = jnp.where(jnp.where(seeded, seeds[1], sides[1]), jnp.float32(-1), 2)
    uniform = jnp.where(pick(splitting, account) & ~seeded, uniforms(deal_key, len(person)), settled)
    flags = shard.flags + STARTS * (seeds[0] & opens) + OPENS * opens + CLOSES * closes + SEEDS * seeded
    side, gain = deal(model, Turns(model.events._replace(flags=flags), opener, uniform), order, bounds)
    leaves = involved & (pick(side, opener) > 0)

    persons = (members > 0).sum(0, dtype=jnp.float32) + splitting
    odds = totals_by(account, gain, accounts, float)
    odds += jnp.log(weights.concentration + weights.discount * (persons - 1))
    # The chance of picking the same two events in the split state, against that in the merged one.
    whole, half = (sizes[0] + ~splitting * sizes[1]).astype(float), totals_by(account, leaves, accounts)
    odds += by_person * jnp.log(whole**2 / (half * (whole - half)) * ((persons - 1) / persons) ** 2)
    accept = distinct & (jnp.log(uniforms(accept_key, accounts)) < jnp.where(splitting, odds, -odds))
    accept &= put(jnp.zeros_like(half), account, 1, leaves & (shard.flags & PINNED > 0)) == 0
    target = jnp.where(accept, jnp.where(splitting, jnp.argmin(members, axis=0), pair[0]), -1)
    label = pick(target.astype(jnp.int32), account)
    return jnp.where(leaves & (label >= 0), label, person), (accept & (persons > form.room)).any()


def _nth(marked: Array, starts: Array, rank: Array) -> Array:
    """Each account's marked event of that rank, from 0."""
    count = running(marked)
    return jnp.searchsorted(count, _before(count, starts[:-1]) + rank + 1).astype(jnp.int32)


def _before(running_count: Array, event: Array) -> Array:
    return jnp.where(event > 0, pick(running_count, jnp.maximum(event - 1, 0)), 0)


def _order(
    account: Array, starts: Array, opener: Array, involved: Array, firsts: Array
) -> tuple[Array, Array, list[Array]]:
    """The involved events, with each account's two picked visits first, so that each side starts from one.

    Also returns where each account's turn starts, and which events are of each picked visit.
    """
    index, count = indices(len(account)), running(involved)
    bounds, first = _before(count, starts), [pick(each, account) for each in firsts]
    seeds = [involved & (opener == each) for each in first]
    sizes = [pick(put(jnp.zeros_like(starts), account, 1, each), account) for each in seeds]
    ahead = pick(bounds, account) + index - opener + seeds[1] * sizes[0]
    later = count - 1 + (index < first[0]) * sizes[0] + (index < first[1]) * sizes[1]
    place = jnp.where(seeds[0] | seeds[1], ahead, jnp.where(involved, later, len(index)))
    return jnp.zeros_like(index).at[place].set(index, mode="drop"), bounds, seeds
