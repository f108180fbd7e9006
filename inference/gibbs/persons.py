"""Persons given topics: the Gibbs step over visits, and the move that splits or merges persons.

Given the topics, accounts are independent, so stepping many lanes together is exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons import parts
from ...models.persons.parts import UNCHECKED, Part, pick
from .layout import Form, Shard
from .walk import kernel, walk


class Weights(NamedTuple):
    """The hyperparameters that these steps read."""

    concentration: Array
    discount: Array
    strengths: Array  # [1 + urn]: the topics' αZ, then each urn's
    time_prior: Array  # ν, ξ, η, ρ


@kernel
def draw_persons(
    shard: Shard, person: Array, topic: Array, weights: Weights, seed: Array, form: Form
) -> tuple[Array, Array]:
    """Draw each visit's person in turn (eq. 3 and 4). Also says whether an account ran out of room."""
    link_key, key = jax.random.split(jax.random.key(seed))
    goes_on = _bonds(shard, person, link_key)
    uniform = jax.random.uniform(key, person.shape, jnp.float32)
    visit = jnp.cumsum(~goes_on, dtype=jnp.int32) - 1 if form.has_visits else None
    pinned = shard.pinned
    if visit is not None:
        pinned = pick(jnp.zeros_like(pinned).at[visit].max(pinned, **UNCHECKED), visit)
    slots = jnp.arange(form.room, dtype=jnp.int32)

    def choose(given: tuple, density: Array, sizes: Array) -> tuple[Array, Array, Array]:
        uniform, known = given
        occupied = (sizes > 0).sum(1, keepdims=True, dtype=jnp.float32)
        vacant = jnp.where(sizes > 0, form.room, slots).min(1, keepdims=True)
        opening = jnp.log(weights.concentration + weights.discount * occupied)
        density += jnp.where(sizes > 0, 0, jnp.where(slots == vacant, opening, -jnp.inf))
        label = jnp.where(known < 0, _draw(density, uniform), known)
        return label, (label[:, None] == slots).astype(jnp.float32), occupied[:, 0]

    model = _parts(shard, topic, weights, form)
    given = (uniform, jnp.where(pinned, person, -1))
    visits = goes_on if form.has_visits else None
    label, occupied = walk(model, form.room, person, visits, shard.lane_starts, choose, given)
    return label, occupied.max() >= form.room


@kernel
def split_or_merge(
    shard: Shard, person: Array, topic: Array, weights: Weights, seed: Array, form: Form
) -> tuple[Array, Array]:
    """One sequentially allocated split or merge (Dahl and Newcomb) in every account.

    Two visits are picked. If one person made both, that person's visits are dealt between the two in turn.
    If not, the two persons are merged, and the same walk gives the chance of dealing them as they are.
    """
    link_key, power_key, person_key, event_key, deal_key, accept_key = jax.random.split(
        jax.random.key(seed), 6
    )
    goes_on = _bonds(shard, person, link_key)
    account, starts = jnp.asarray(shard.account), jnp.asarray(shard.account_starts)
    accounts, index = len(starts) - 1, jnp.arange(len(person), dtype=jnp.int32)
    members = jnp.zeros((accounts, form.room), jnp.float32).at[account, person].add(1, **UNCHECKED)
    # Events are picked evenly, which favours large persons, or persons are, which finds the small ones.
    power = jax.random.bernoulli(power_key).astype(jnp.float32)
    appeal = jnp.where(members > 0, members ** (1 - power), 0)
    left, right = (_draw(jnp.log(appeal), each) for each in jax.random.uniform(person_key, (2, accounts)))
    lots = (jax.random.bits(event_key, (2, len(person)), jnp.uint32).astype(jnp.int64) >> 1 << 32) + index
    lots = jnp.where(person == jnp.stack([left[account], right[account]]), lots, 0)
    pair = jnp.stack([jnp.zeros(accounts, jnp.int64).at[account].max(each, **UNCHECKED) for each in lots])
    pair = pair.astype(jnp.int32)
    splitting = left == right

    # The two visits go first, so that each side starts from one.
    opener = lax.cummax(jnp.where(goes_on, 0, index)) if form.has_visits else index
    firsts = opener[pair]
    distinct = (firsts[0] != firsts[1]) & (jnp.diff(starts) > 0)
    seeds = (opener == firsts[:, account]) & distinct[account]
    sizes = jax.ops.segment_sum(seeds.T.astype(jnp.int32), account, accounts).T[:, account]
    ahead = starts[account] + index - opener
    later = index + (sizes * (index < firsts[:, account])).sum(0, dtype=jnp.int32)
    place = jnp.where(seeds[0], ahead, jnp.where(seeds[1], ahead + sizes[0], later))
    order = jnp.zeros_like(index).at[place].set(index, unique_indices=True, **UNCHECKED)

    involved = ((person == left[account]) | (person == right[account])) & distinct[account]
    is_right = person == right[account]
    forced = jnp.where(seeds.any(0), seeds[1], jnp.where(splitting[account], -1, is_right))[order]
    uniform = jax.random.uniform(deal_key, person.shape, jnp.float32)
    given = (uniform, forced.astype(jnp.int32), seeds.any(0)[order], involved[order])

    def choose(given: tuple, density: Array, _: Array) -> tuple[Array, Array, Array]:
        """The columns are the left person, the right one, and the two merged."""
        uniform, forced, seeded, counted = given
        either = jnp.logaddexp(density[:, 0], density[:, 1])
        side = jnp.where(forced < 0, uniform < jnp.exp(density[:, 1] - either), forced).astype(jnp.int32)
        apart = jnp.where(seeded, jnp.where(side, density[:, 1], density[:, 0]), either)
        added = (jnp.arange(3) != 1 - side[:, None]) & counted[:, None]
        return side, added.astype(jnp.float32), jnp.where(counted, apart - density[:, 2], 0)

    per_event = ("weighed", "time", "timed", "cell")
    moved = shard._replace(**{name: pick(jnp.asarray(getattr(shard, name)), order) for name in per_event})
    model = _parts(moved, topic[order], weights, form)
    visits = goes_on[order] if form.has_visits else None
    side, gain = walk(model, 3, None, visits, shard.lane_starts, choose, given)
    leaves = involved & (side[place] == 1)

    occupied, rows = members > 0, jnp.arange(accounts)
    odds = jax.ops.segment_sum(gain, account, accounts)
    odds += jnp.log(weights.concentration + weights.discount * (occupied.sum(1) - ~splitting))
    # The chance of picking the same two events in the split state, against that in the merged one.
    whole = members[rows, left] + ~splitting * members[rows, right]
    half = jax.ops.segment_sum(leaves.astype(jnp.float32), account, accounts)
    persons = occupied.sum(1) + splitting
    odds += power * jnp.log(whole**2 / (half * (whole - half)) * ((persons - 1) / persons) ** 2)
    accept = jnp.log(jax.random.uniform(accept_key, odds.shape)) < jnp.where(splitting, odds, -odds)
    accept &= distinct & ~jnp.zeros_like(accept).at[account].max(leaves & shard.pinned, **UNCHECKED)
    target = jnp.where(splitting, jnp.argmin(occupied, axis=1), left).astype(person.dtype)
    full = (accept & splitting & occupied.all(1)).any()
    return jnp.where(leaves & accept[account], target[account], person), full


def _bonds(shard: Shard, person: Array, key: Array) -> Array:
    """Which events move with the one before. Given these Swendsen-Wang bonds, the links say no more."""
    return (person == jnp.roll(person, 1)) & (jax.random.uniform(key, person.shape, jnp.float32) < shard.link)


def _parts(shard: Shard, topic: Array, weights: Weights, form: Form) -> list[Part]:
    account, accounts, cells = jnp.asarray(shard.account), len(shard.account_starts) - 1, len(shard.cell_base)
    cell, weighed = jnp.asarray(shard.cell), jnp.asarray(shard.weighed)
    from_topic = (topic < form.topics) & (account < accounts - 1)
    if form.has_repeats:
        cell = cell.at[:, 0].multiply(~from_topic)
    topic_cell = jnp.where(from_topic, cells + account * form.topics + topic, 0)
    even = jnp.full((len(topic), 1), 1 / form.topics, jnp.float32)
    urns = parts.Urns(
        jnp.concatenate([topic_cell[:, None], cell], axis=1),
        jnp.concatenate([even, pick(jnp.asarray(shard.cell_base), cell)], axis=1) * weights.strengths,
        weights.strengths,
        cells + accounts * form.topics,
    )
    model = [parts.counts(account, accounts, weighed, weights.discount, urns)]
    if form.has_time:
        time, timed = jnp.asarray(shard.time), jnp.asarray(shard.timed)
        model.append(parts.gaussian(account, accounts, time, timed, weights.time_prior))
    return model


def _draw(log_weights: Array, uniform: Array) -> Array:
    """By the inverse of the running sum, so that more room never changes a draw. XLA's cumsum is slow."""
    weights = jnp.exp(log_weights - log_weights.max(1, keepdims=True))
    running = [weights[:, 0]]
    for column in range(1, weights.shape[1]):
        running.append(running[-1] + weights[:, column])
    threshold = uniform * running[-1]
    return sum(((each <= threshold) & (each < running[-1])).astype(jnp.int32) for each in running[:-1])  # pyright: ignore[reportReturnType]
