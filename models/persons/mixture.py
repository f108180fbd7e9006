"""The last step of every generative story: persons make units. Who made which is summed out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro

from .batch import Batch

ROUNDS = 8  # of mean field


def events(batch: Batch, *likelihoods: Any) -> None:
    """Add the likelihood of a batch, from its components' log-likelihoods [unit, person].

    Without ties the sum over persons is exact. Ties join units in loops, so then it is the mean-field bound.
    """
    scores, ties = batch.total(likelihoods), batch.ties
    scores = jnp.where(
        (batch.known[:, None] < 0) | (batch.known[:, None] == jnp.arange(batch.persons)), scores, -1e30
    )

    def pull(beliefs: jax.Array) -> jax.Array:
        return jax.ops.segment_sum(ties.log_odds[:, None] * beliefs[ties.other], ties.unit, len(beliefs))

    def improved(_: int, beliefs: jax.Array) -> jax.Array:
        # All units move at once, so they take half a step, or two that are tied could swap for ever.
        return (beliefs + jax.nn.softmax(jax.lax.stop_gradient(scores) + pull(beliefs))) / 2

    if len(ties.unit):
        field = pull(jax.lax.fori_loop(0, ROUNDS, improved, jax.nn.one_hot(batch.start, batch.persons)))
        beliefs = jax.nn.softmax(jax.lax.stop_gradient(scores) + field)
        bound = jax.nn.logsumexp(scores + field, axis=1) + (beliefs * (pull(beliefs) / 2 - field)).sum(axis=1)
    else:
        beliefs, bound = jax.nn.softmax(scores), jax.nn.logsumexp(scores, axis=1)
    numpyro.deterministic("beliefs", beliefs)
    numpyro.factor("events", jnp.where(batch.present, bound, 0).sum())


def draw_persons(key: jax.Array, beliefs: jax.Array) -> jax.Array:
    """Who made each unit, from the `beliefs` that `events` records. It takes one random number a unit."""
    running = beliefs.cumsum(axis=1)
    return (running[:, :-1] <= running[:, -1:] * jax.random.uniform(key, (len(beliefs), 1))).sum(axis=1)
