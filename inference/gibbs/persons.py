"""Persons given topics: the Gibbs step over visits, and the move that splits or merges persons.

Given the topics, accounts are independent, so stepping many lanes together is exact.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons import parts
from ...models.persons.parts import UNCHECKED, Part, pick
from .layout import Form, Shard


class Weights(NamedTuple):
    """The hyperparameters that these steps read."""

    concentration: Array
    discount: Array
    strengths: Array  # [1 + urn]: the topics' αZ, then each urn's
    time_prior: Array  # ν, ξ, η, ρ
    heat: Array  # 1 for the posterior; see `_parts`


# (event, log density of its visit [lane, person], sizes without the visit) -> label, what to add, a figure
Choose = Callable[[Array, Array, Array], tuple[Array, Array, Array]]


@partial(jax.jit, static_argnames="form")
def draw_persons(
    shard: Shard, person: Array, topic: Array, weights: Weights, seed: Array, form: Form
) -> tuple[Array, Array]:
    """Draw each visit's person in turn (eq. 3 and 4). Also says whether an account ran out of room."""
    link_key, heat_key, key = jax.random.split(jax.random.key(seed), 3)
    goes_on = _bonds(shard, person, link_key)
    uniform = jax.random.uniform(key, person.shape, jnp.float32)
    visit = jnp.cumsum(~goes_on, dtype=jnp.int32) - 1 if form.has_visits else None
    pinned = shard.pinned
    if visit is not None:
        pinned = pick(jnp.zeros_like(pinned).at[visit].max(pinned, **UNCHECKED), visit)
    slots = jnp.arange(form.room, dtype=jnp.int32)

    def choose(event: Array, density: Array, sizes: Array) -> tuple[Array, Array, Array]:
        occupied = (sizes > 0).sum(1, keepdims=True, dtype=jnp.float32)
        vacant = jnp.where(sizes > 0, form.room, slots).min(1, keepdims=True)
        opening = jnp.log(weights.concentration + weights.discount * occupied)
        density += jnp.where(sizes > 0, 0, jnp.where(slots == vacant, opening, -jnp.inf))
        label = _draw(density, pick(uniform, event))
        label = jnp.where(pick(pinned, event), pick(person, event), label)
        return label, (label[:, None] == slots).astype(jnp.float32), occupied[:, 0]

    model = _parts(shard, topic, weights, heat_key, form)
    tables = [each.tally(person, form.room) for part in model for each in part.statistics]
    label, occupied = _walk(model, tables, person, goes_on, shard.lane_starts, choose, form.has_visits)
    return label, occupied.max() >= form.room


@partial(jax.jit, static_argnames="form")
def split_or_merge(
    shard: Shard, person: Array, topic: Array, weights: Weights, seed: Array, form: Form
) -> tuple[Array, Array]:
    """One sequentially allocated split or merge (Dahl and Newcomb) in every account.

    Two visits are picked. If one person made both, that person's visits are dealt between the two in turn.
    If not, the two persons are merged, and the same walk gives the chance of dealing them as they are.
    """
    link_key, heat_key, pair_key, deal_key, accept_key = jax.random.split(jax.random.key(seed), 5)
    goes_on = _bonds(shard, person, link_key)
    account, starts = jnp.asarray(shard.account), jnp.asarray(shard.account_starts)
    lengths, index = jnp.diff(starts), jnp.arange(len(person), dtype=jnp.int32)
    pair = starts[:-1] + jax.random.randint(
        pair_key, (2, len(lengths)), 0, jnp.maximum(lengths, 1), jnp.int32
    )
    left, right = person[pair]
    splitting = left == right

    # The two visits go first, so that each side starts from one.
    opener = lax.cummax(jnp.where(goes_on, 0, index)) if form.has_visits else index
    firsts = opener[pair]
    distinct = firsts[0] != firsts[1]
    seeds = (opener == firsts[:, account]) & distinct[account]
    sizes = jax.ops.segment_sum(seeds.T.astype(jnp.int32), account, len(lengths)).T[:, account]
    ahead = starts[account] + index - opener
    later = index + (sizes * (index < firsts[:, account])).sum(0, dtype=jnp.int32)
    place = jnp.where(seeds[0], ahead, jnp.where(seeds[1], ahead + sizes[0], later))
    order = jnp.zeros_like(index).at[place].set(index, unique_indices=True, **UNCHECKED)

    involved = ((person == left[account]) | (person == right[account])) & distinct[account]
    is_right = person == right[account]
    forced = jnp.where(seeds.any(0), seeds[1], jnp.where(splitting[account], -1, is_right))[order]
    seeded, counted = seeds.any(0)[order], involved[order]
    uniform = jax.random.uniform(deal_key, person.shape, jnp.float32)

    def choose(event: Array, density: Array, _: Array) -> tuple[Array, Array, Array]:
        """The columns are the left person, the right one, and the two merged."""
        either = jnp.logaddexp(density[:, 0], density[:, 1])
        dealt = (pick(uniform, event) < jnp.exp(density[:, 1] - either)).astype(jnp.int32)
        side = jnp.where(pick(forced, event) < 0, dealt, pick(forced, event)).astype(jnp.int32)
        apart = jnp.where(pick(seeded, event), jnp.where(side, density[:, 1], density[:, 0]), either)
        added = (jnp.arange(3) != 1 - side[:, None]) & pick(counted, event)[:, None]
        return side, added.astype(jnp.float32), jnp.where(pick(counted, event), apart - density[:, 2], 0)

    per_event = ("link", "weighed", "time", "timed", "cell")
    moved = shard._replace(**{name: pick(jnp.asarray(getattr(shard, name)), order) for name in per_event})
    model = _parts(moved, topic[order], weights, heat_key, form)
    tables = [each.empty(3) for part in model for each in part.statistics]
    side, gain = _walk(model, tables, None, goes_on[order], shard.lane_starts, choose, form.has_visits)
    leaves = involved & (side[place] == 1)

    occupied = jnp.zeros((len(lengths), form.room), bool).at[account, person].set(True, **UNCHECKED)
    merged = occupied.sum(1) - ~splitting
    odds = jax.ops.segment_sum(gain, account, len(lengths))
    odds += jnp.log(weights.concentration + weights.discount * merged)
    accept = jnp.log(jax.random.uniform(accept_key, odds.shape)) < jnp.where(splitting, odds, -odds)
    accept &= distinct & ~jnp.zeros_like(accept).at[account].max(leaves & shard.pinned, **UNCHECKED)
    target = jnp.where(splitting, jnp.argmin(occupied, axis=1), left).astype(person.dtype)
    full = (accept & splitting & occupied.all(1)).any()
    return jnp.where(leaves & accept[account], target[account], person), full


def _bonds(shard: Shard, person: Array, key: Array) -> Array:
    """Which events move with the one before. Given these Swendsen-Wang bonds, the links say no more."""
    return (person == jnp.roll(person, 1)) & (jax.random.uniform(key, person.shape, jnp.float32) < shard.link)


def _parts(shard: Shard, topic: Array, weights: Weights, key: Array, form: Form) -> list[Part]:
    """The model's parts, with the seating first.

    Below heat 1, as in early warm-up, only that share of events shows its cues or, inside a visit, is
    weighed. Persons then form around items, and not around the weeks, which would trap them in eras.
    """
    account, accounts, cells = jnp.asarray(shard.account), len(shard.account_starts) - 1, len(shard.cell_base)
    cell, weighed = jnp.asarray(shard.cell), jnp.asarray(shard.weighed)
    from_topic = (topic < form.topics) & (account < accounts - 1)
    if form.has_repeats:
        shown = jax.random.uniform(key, topic.shape, jnp.float32) < weights.heat
        cell = jnp.concatenate([cell[:, :1] * ~from_topic[:, None], cell[:, 1:] * shown[:, None]], axis=1)
        weighed &= shown | (shard.link < 1)
    topic_cell = jnp.where(from_topic, cells + account * form.topics + topic, 0)
    even = jnp.full((len(topic), 1), 1 / form.topics, jnp.float32)
    mass = jnp.concatenate([even, pick(jnp.asarray(shard.cell_base), cell)], axis=1) * weights.strengths
    cell, cells = jnp.concatenate([topic_cell[:, None], cell], axis=1), cells + accounts * form.topics
    model = [
        parts.seating(account, weighed, accounts, weights.discount),
        parts.urns(account, cell, mass, weights.strengths, accounts, cells),
    ]
    if form.has_time:
        time, timed = jnp.asarray(shard.time), jnp.asarray(shard.timed)
        model.append(parts.gaussian(account, time, timed, accounts, weights.time_prior))
    return model


class _Cursor(NamedTuple):
    """Where each lane is. A visit is walked once to score it, and again to settle it on its person."""

    event: Array
    opener: Array
    settling: Array
    density: Array  # [lane, person] of the visit so far
    weighed: Array  # events of the visit so far
    label: Array
    added: Array  # [lane, person]


def _walk(
    model: list[Part],
    tables: list[Array],
    person: Array | None,
    goes_on: Array,
    lane_starts: Array,
    choose: Choose,
    has_visits: bool,
) -> tuple[Array, Array]:
    """Take every visit from its `person`, score it under each column, and add it where `choose` says.

    While a visit is scored, its events are added to every other column, so that each is predicted given the
    ones before it. Its own column loses them one by one, which by exchangeability gives the same product.
    Returns each event's label, and `choose`'s figure at each visit's last event.
    """
    statistics = [each for part in model for each in part.statistics]
    room, lanes, padding = tables[0].shape[-1], len(lane_starts) - 1, len(goes_on) - 1
    ends, closes = lane_starts[1:], ~jnp.roll(goes_on, -1)

    def step(state: tuple) -> tuple:
        at, tables, labels, figures = state
        event = jnp.where(at.event < ends, at.event, padding)
        own = jnp.zeros((lanes, room), jnp.float32)
        if person is not None:
            own += pick(person, event)[:, None] == jnp.arange(room, dtype=jnp.int32)
        settling = at.settling[:, None] if has_visits else jnp.zeros((lanes, 1), bool)
        removal = jnp.where(settling, own - 1, -own)
        pairs = zip(statistics, tables, strict=True)
        sums = [each.add(each.read(table, event), event, removal) for each, table in pairs]
        remaining = iter(sums)
        density = sum(part.predict(event, *(next(remaining) for _ in part.statistics)) for part in model)
        sizes = sums[0][:, 0]
        if has_visits:
            density, sizes = density + at.density, sizes - at.weighed[:, None] * (1 - own)
        label, added, figure = choose(event, jnp.asarray(density), sizes)
        if has_visits:
            closing = pick(closes, event)
            label, figure = jnp.where(at.settling, at.label, label), jnp.where(closing, figure, 0)
            added = jnp.where(settling, at.added, jnp.where(closing[:, None], added, 1 - own))
            scoring = ~closing & ~at.settling
            rewinds = closing & (at.opener < at.event) & (at.event < ends)
            finishes = at.settling & pick(closes, jnp.minimum(event + 1, padding))
            following = jnp.where(rewinds, at.opener, at.event + 1 + finishes)
            at = _Cursor(
                following,
                jnp.where(scoring, at.opener, following),
                rewinds | (at.settling & ~finishes),
                jnp.where(scoring[:, None], density, 0),
                jnp.where(scoring, at.weighed + pick(statistics[0].amount, event)[:, 0], 0),
                label,
                added,
            )
        else:
            at = at._replace(event=at.event + 1)
        triples = zip(statistics, tables, sums, strict=True)
        tables = [each.write(table, event, each.add(sum_, event, added)) for each, table, sum_ in triples]
        labels = labels.at[event].set(label, **UNCHECKED)
        return at, tables, labels, figures.at[event].set(figure, **UNCHECKED)

    first, blank = lane_starts[:-1], jnp.zeros((lanes, room), jnp.float32)
    cursor = _Cursor(first, first, jnp.zeros(lanes, bool), blank, blank[:, 0], jnp.zeros_like(first), blank)
    state = (cursor, tables, jnp.zeros(len(goes_on), jnp.int32), jnp.zeros(len(goes_on), jnp.float32))
    _, _, labels, figures = lax.while_loop(lambda state: (state[0].event < ends).any(), step, state)
    return labels.at[padding].set(0), figures.at[padding].set(0)


def _draw(log_weights: Array, uniform: Array) -> Array:
    """By the inverse of the running sum, so that more room never changes a draw. XLA's cumsum is slow."""
    weights = jnp.exp(log_weights - log_weights.max(1, keepdims=True))
    running = [weights[:, 0]]
    for column in range(1, weights.shape[1]):
        running.append(running[-1] + weights[:, column])
    threshold = uniform * running[-1]
    return sum(((each <= threshold) & (each < running[-1])).astype(jnp.int32) for each in running[:-1])  # pyright: ignore[reportReturnType]
