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

from .kernels import UNCHECKED, draw, indices, kernel, keys, pick, uniforms
from .layout import Form, Shard

BLOCK = 8  # a draw picks a block of so many topics, and then one of them
COPIES = 64  # of the topics' totals, so that an accelerator's threads do not queue to change them


class TopicPrior(NamedTuple):
    alpha: Any  # [topic] float32, and 0 in spare columns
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


class _Counts(NamedTuple):
    by_document: Array  # [document, topic]
    by_item: Array  # [item, topic]
    totals: Array  # [copy, topic]
    own: Array  # [cell × person]
    repeats: Array  # [document]


def draw_topics(
    tasks: Sequence[Task], item_topics: Any, prior: TopicPrior, _: Spread
) -> tuple[list[Array], Array]:
    """One pass over some shards. Returns their new topics, and `item_topics` [item, topic] brought up to date.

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
    (items, width), topics, lanes = item_topics.shape, form.topics, form.plan.topic_lanes
    real, document = indices(len(topic)) < shard.account_starts[-1], shard.account * form.room + person
    documents, cell = (
        (len(shard.account_starts) - 1) * form.room,
        shard.cells[0] if form.has_repeats else person,
    )
    place, repeated = cell * form.room + person, real & (topic == topics)

    def count(counts: _Counts, event: tuple, chosen: Array, change: Array) -> _Counts:
        document, item, place = event
        column = jnp.where(
            change != 0, chosen + width * (chosen == topics), width
        )  # past the end, it is dropped
        rows = (document, item, indices(chosen.shape[-1]) % COPIES)
        shared = [
            table.at[row, column].add(change, mode="drop") for table, row in zip(counts, rows, strict=False)
        ]
        if not form.has_repeats:
            return _Counts(*shared, *counts[3:])
        change *= chosen == topics
        return _Counts(
            *shared,
            *(
                table.at[row].add(change.sum(0), **UNCHECKED)
                for table, row in zip(counts[3:], (place, document), strict=True)
            ),
        )

    def step(counts: _Counts, given: tuple) -> tuple[_Counts, Array]:
        (document, item, place), old, real, base, size, uniform = given
        totals = counts.totals.sum(0, dtype=jnp.int32)

        def weights(column: Array) -> Array:
            """[lane, …] for each lane's `column`, without the event itself."""
            lane = (slice(None), *[None] * (column.ndim - 1))
            itself = column == old[lane]
            taste, share = (
                table.at[row[lane], column].get(**UNCHECKED) - itself
                for table, row in ((counts.by_document, document), (counts.by_item, item))
            )
            weight = (
                (taste + pick(prior.alpha, column))
                * (share + prior.beta)
                / (pick(totals, column) - itself + prior.beta * items)
            )
            return jnp.where(column < topics, weight, 0)

        blocks = list(weights(indices(width).reshape(1, -1, BLOCK)).sum(2).T)
        if form.has_repeats:
            repeats = pick(counts.repeats, document) - (old == topics)
            again = pick(counts.own, place) - (old == topics) + prior.repeat_strength * base
            again *= (
                prior.repeat_odds
                * (size - 1 - repeats + prior.alpha.sum())
                / (repeats + prior.repeat_strength)
            )
            blocks.append(again)
        first = BLOCK * draw(blocks, uniform[0])
        within = draw(weights(jnp.minimum(first, width - BLOCK)[:, None] + indices(BLOCK)).T, uniform[1])
        new = jnp.where(real, jnp.where(first < width, first + within, topics), old)
        change = jnp.array([[-1], [1]], jnp.int32) * (new != old)
        return count(counts, (document, item, place), jnp.stack([old, new]), change), new

    def in_lanes(values: Array) -> Array:
        return jnp.pad(values, (0, -len(values) % lanes)).reshape(lanes, -1).T

    def tally(size: int, index: Array, counted: Array) -> Array:
        return jnp.zeros(size, jnp.int32).at[jnp.where(counted, index, size)].add(1, mode="drop")

    counts = _Counts(
        jnp.zeros((documents, width), jnp.int32)
        .at[document, jnp.where(real & ~repeated, topic, width)]
        .add(1, mode="drop"),
        item_topics,
        jnp.zeros((COPIES, width), jnp.int32).at[0].set(item_topics.sum(0, dtype=jnp.int32)),
        tally(len(shard.cell_base) * form.room, place, repeated),
        tally(documents, document, repeated),
    )
    columns = (topic, real, pick(shard.cell_base, cell), pick(tally(documents, document, real), document))
    events = tuple(map(in_lanes, (document, shard.item, place)))
    given = (events, *map(in_lanes, columns), uniforms(keys(seed, 1)[0], len(events[0]), 2, lanes))
    counts, new = lax.scan(step, counts, given)
    return new.T.ravel()[: len(topic)], counts.by_item
