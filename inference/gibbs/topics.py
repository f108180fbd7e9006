"""Topics given persons, in JAX: LDA with persons as documents (eq. 2).

The shard's events are cut into lanes of equal length, which draw together. The counts are refreshed after
each step, so a draw misses only the other lanes' current events. One lane is the exact sampler. Topic number
Z stands for a person's own items.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .kernels import UNCHECKED, draw, indices, kernel, keys, pick, put, uniforms
from .layout import Form, Shard

BLOCK = 8  # a draw picks a block of so many topics, and then one of them
COPIES = 64  # of the topics' totals, so that an accelerator's threads do not queue to change them


class TopicPrior(NamedTuple):
    alpha: float
    beta: float
    repeat_odds: float  # 0 without repeats
    repeat_strength: float


class Task(NamedTuple):
    """One shard's part in a pass."""

    shard: Shard
    person: Array
    topic: Array
    seed: Any
    form: Form
    cuts: Any  # of the items into ranges, for a CPU's threads


Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, perhaps on several threads


class _Events(NamedTuple):
    document: Array
    item: Array
    place: Array  # in `_Counts.own`
    topic: Array
    real: Array
    base: Array  # the item's share in the population
    size: Array  # of the document


class _Counts(NamedTuple):
    by_document: Array  # [document, topic]
    by_item: Array  # [item, topic]
    totals: Array  # [copy, topic]
    own: Array  # [cell × person]
    repeats: Array  # [document]


def draw_topics(
    tasks: Sequence[Task], item_topics: Any, prior: TopicPrior, _: Spread
) -> tuple[list[Array], Array]:
    """One pass over some shards. Returns their new topics, and the new `item_topics` [item, topic].

    That table is a multiple of `BLOCK` wide, and its spare columns stay empty.
    """
    topics, item_topics = [], jax.device_put(item_topics, tasks[0].topic.device)
    for shard, person, topic, seed, form, _cuts in tasks:
        topic, item_topics = _draw_shard(shard, person, topic, item_topics, prior, seed, form)
        topics.append(topic)
    return topics, jax.device_put(item_topics, jax.local_devices()[0])


@kernel
def _draw_shard(
    shard: Shard, person: Array, topic: Array, item_topics: Array, prior: TopicPrior, seed: Array, form: Form
) -> tuple[Array, Array]:
    real, document = indices(len(topic)) < shard.account_starts[-1], shard.account * form.room + person
    documents, width = (len(shard.account_starts) - 1) * form.room, item_topics.shape[1]
    cell, repeated = shard.cells[0] if form.has_repeats else person, real & (topic == form.topics)
    place, lanes = cell * form.room + person, form.plan.topic_lanes

    def tally(size: int, index: Array, counted: Array) -> Array:
        return put(jnp.zeros(size, jnp.int32), index, 1, counted)

    def in_lanes(values: Array) -> Array:
        return jnp.pad(values, (0, -len(values) % lanes)).reshape(lanes, -1).T

    def step(counts: _Counts, given: tuple[_Events, Array]) -> tuple[_Counts, Array]:
        new = _draw(counts, *given, prior, form)
        return _changed(counts, given[0], new, form), new

    column = jnp.where(real & ~repeated, topic, width)
    counts = _Counts(
        jnp.zeros((documents, width), jnp.int32).at[document, column].add(1, mode="drop"),
        item_topics,
        jnp.zeros((COPIES, width), jnp.int32).at[0].set(item_topics.sum(0, dtype=jnp.int32)),
        tally(len(shard.cell_base) * form.room, place, repeated),
        tally(documents, document, repeated),
    )
    base, size = pick(shard.cell_base, cell), pick(tally(documents, document, real), document)
    events = _Events(*map(in_lanes, (document, shard.item, place, topic, real, base, size)))
    counts, new = lax.scan(step, counts, (events, uniforms(keys(seed, 1)[0], len(events.item), 2, lanes)))
    return new.T.ravel()[: len(topic)], counts.by_item


def _draw(counts: _Counts, events: _Events, uniform: Array, prior: TopicPrior, form: Form) -> Array:
    (items, width), totals = counts.by_item.shape, counts.totals.sum(0, dtype=jnp.int32)

    def weights(column: Array) -> Array:
        """[lane, …] for each lane's `column`, without the event itself."""
        lane = (slice(None), *[None] * (column.ndim - 1))
        itself = column == events.topic[lane]
        taste = counts.by_document.at[events.document[lane], column].get(**UNCHECKED) - itself + prior.alpha
        share = counts.by_item.at[events.item[lane], column].get(**UNCHECKED) - itself + prior.beta
        total = pick(totals, column) - itself + prior.beta * items
        return jnp.where(column < form.topics, taste * share / total, 0)

    blocks = weights(indices(width).reshape(1, -1, BLOCK)).sum(2).T
    if form.has_repeats:
        itself = events.topic == form.topics
        repeats = pick(counts.repeats, events.document) - itself
        again = pick(counts.own, events.place) - itself + prior.repeat_strength * events.base
        fresh = events.size - 1 - repeats + prior.alpha * form.topics
        blocks = jnp.vstack([blocks, prior.repeat_odds * fresh * again / (repeats + prior.repeat_strength)])
    first = BLOCK * draw(blocks, uniform[0])
    within = draw(weights(jnp.minimum(first, width - BLOCK)[:, None] + indices(BLOCK)).T, uniform[1])
    return jnp.where(events.real, jnp.where(first < width, first + within, form.topics), events.topic)


def _changed(counts: _Counts, events: _Events, new: Array, form: Form) -> _Counts:
    topic, sign = jnp.stack([events.topic, new]), jnp.array([[-1], [1]], jnp.int32)
    column = jnp.where((new != events.topic) & (topic < form.topics), topic, counts.totals.shape[1])
    rows = (events.document, events.item, indices(len(new)) % COPIES)
    shared = [table.at[row, column].add(sign, mode="drop") for table, row in zip(counts, rows, strict=False)]
    counts = _Counts._make([*shared, *counts[3:]])
    if not form.has_repeats:
        return counts
    change = (sign * (topic == form.topics)).sum(0)
    own = put(counts.own, events.place, change, change != 0)
    return counts._replace(own=own, repeats=put(counts.repeats, events.document, change, change != 0))
