"""Topics given persons, in JAX: LDA with persons as documents (eq. 2).

Lanes draw together and the shared counts are refreshed after each step, so an event misses only the other
lanes' current events. One lane is the exact sampler. Topic number Z stands for a person's own items.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons.parts import UNCHECKED, pick
from .layout import Form, Shard
from .walk import kernel


class TopicPrior(NamedTuple):
    alpha: float
    beta: float
    repeat_odds: float  # 0 without repeats
    repeat_strength: float


@kernel
def draw_topics(
    shard: Shard, person: Array, topic: Array, item_topics: Array, prior: TopicPrior, seed: Array, form: Form
) -> tuple[Array, Array]:
    """One pass over a shard. Returns the new topics, and `item_topics` [item, topic] brought up to date.

    That table may have spare columns, which stay empty.
    """
    items, topics, room, padding = len(item_topics), form.topics, form.room, len(topic) - 1
    starts, item = jnp.asarray(shard.lane_starts), jnp.asarray(shard.item)
    real = (jnp.arange(len(topic)) < starts[-1]).astype(jnp.int32)
    document = jnp.asarray(shard.account) * room + person
    cell = jnp.asarray(shard.cell[:, 0]) if form.has_repeats else jnp.zeros_like(topic)
    own_mass = prior.repeat_strength * pick(jnp.asarray(shard.cell_base), cell)
    own_place = cell * room + person
    uniform = jax.random.uniform(jax.random.key(seed), topic.shape, jnp.float32)

    def count(tables: tuple, event: Array, chosen: Array, sign: int) -> tuple:
        by_document, by_item, totals, own = tables
        change = sign * pick(real, event)
        shared, column = change * (chosen < topics), jnp.minimum(chosen, topics - 1)
        return (
            by_document.at[pick(document, event), chosen].add(change, **UNCHECKED),
            by_item.at[pick(item, event), column].add(shared, **UNCHECKED),
            totals + (shared[:, None] * (column[:, None] == jnp.arange(topics))).sum(0, dtype=jnp.int32),
            own.at[pick(own_place, event)].add(change - shared, **UNCHECKED),
        )

    def step(offset: Array, state: tuple) -> tuple:
        topic, tables = state
        event = jnp.where(starts[:-1] + offset < starts[1:], starts[:-1] + offset, padding)
        tables = by_document, by_item, totals, own = count(tables, event, pick(topic, event), -1)
        mine = pick(by_document, pick(document, event))
        taste = mine[:, :topics] + prior.alpha
        shared = (
            taste
            * (pick(by_item, pick(item, event))[:, :topics] + prior.beta)
            / (totals + prior.beta * items)
        )
        again = pick(own, pick(own_place, event)) + pick(own_mass, event)
        again *= prior.repeat_odds * taste.sum(1) / (mine[:, topics] + prior.repeat_strength)
        running = jnp.cumsum(shared, axis=1)
        threshold = pick(uniform, event) * (running[:, -1] + again)
        chosen = (running <= threshold[:, None]).sum(1, dtype=jnp.int32)
        chosen = jnp.minimum(chosen, jnp.where(again > 0, topics, topics - 1))
        return topic.at[event].set(chosen, **UNCHECKED), count(tables, event, chosen, 1)

    documents = (len(shard.account_starts) - 1) * room
    by_document = jnp.zeros((documents, topics + 1), jnp.int32).at[document, topic].add(real)
    own = jnp.zeros(len(shard.cell_base) * room, jnp.int32).at[own_place].add(real * (topic == topics))
    tables = (by_document, item_topics, item_topics[:, :topics].sum(0, dtype=jnp.int32), own)
    topic, tables = lax.fori_loop(0, jnp.diff(starts).max(), step, (topic, tables))
    return topic, tables[1]
