"""The last step of every generative story: persons make events. Who made which is summed out."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from .batch import Batch
from .distributions import TINY, draw_index


def stick_breaking(sticks: Any) -> jax.Array:
    """Each person takes a share of what those before left, and the last takes all that remains."""
    left = jnp.exp(jnp.cumsum(jnp.log(jnp.maximum(1 - sticks, TINY)), axis=-1))
    whole = jnp.ones((*sticks.shape[:-1], 1))
    return jnp.concatenate([sticks, whole], axis=-1) * jnp.concatenate([whole, left], axis=-1)


def events(batch: Batch, weights: Any, **parts: dist.Distribution) -> None:
    """Events pick persons by `weights` [account, person], and the person draws every part, such as `item`.

    A part's batch shape is [row, 1, person]. If the batch has values, this adds their likelihood. If not,
    it simulates `event_person`, `event_item` and so on.
    """
    numpyro.deterministic("weight", weights)
    scores = _where_shown(batch, "person", jnp.log(weights + TINY)[batch.account])
    if batch.values:
        for name, part in parts.items():
            scores += _where_shown(batch, name, part.log_prob(batch.values[name][..., None]))
        if batch.known is not None:
            known = batch.known[..., None]
            scores = jnp.where((known < 0) | (known == jnp.arange(batch.persons)), scores, -1e30)
        beliefs, likelihood = _sum_out(batch, scores)
        numpyro.deterministic("beliefs", beliefs)
        numpyro.factor("events", likelihood)
        return
    person = draw_persons(numpyro.prng_key(), batch, _sum_out(batch, scores)[0])
    numpyro.deterministic("event_person", person)
    for name, part in parts.items():
        candidates = jnp.asarray(part.sample(numpyro.prng_key(), (person.shape[1],)))[:, :, 0].swapaxes(0, 1)
        numpyro.deterministic(f"event_{name}", jnp.take_along_axis(candidates, person[..., None], -1)[..., 0])


def draw_persons(key: Any, batch: Batch, beliefs: Any) -> jax.Array:
    """Who made each event, [row, slot], drawn jointly from the `beliefs` that `events` records."""
    fresh_key, stay_key = jax.random.split(key)
    person = draw_index(fresh_key, beliefs)
    if batch.link is not None:
        # Backward sampling: an event keeps the person of the one after it, or else draws afresh.
        def step(after: Any, event: Any) -> tuple[Any, Any]:
            belief, fresh, link, uniform = event
            stay = link * belief[after]
            person = jnp.where(uniform * (1 - link + stay) <= stay, after, fresh)
            return person, person

        next_link = jnp.append(batch.link.ravel()[1:], 0)
        uniform = jax.random.uniform(stay_key, person.shape, minval=TINY)
        events = (beliefs, person, next_link, uniform)
        if _in_parallel():
            # A step is a table from the next event's person to this one's, and composing is associative.
            tables = jax.vmap(lambda event: step(jnp.arange(batch.persons), event)[0])(events)
            person = _accumulated(_compose, tables[::-1])[::-1, 0]
        else:
            person = jax.lax.scan(step, person[-1], events, reverse=True)[1]
    return person.reshape(batch.present.shape) if batch.opener is None else person[batch.opener]


def _where_shown(batch: Batch, name: str, scores: Any) -> jax.Array:
    return jnp.where(batch.shown.get(name, batch.present)[..., None], scores, 0)


def _sum_out(batch: Batch, scores: Any) -> tuple[jax.Array, jax.Array]:
    """Each event's belief in each person, given the events up to it, and the log-likelihood of them all."""
    scores, opens = scores.reshape(-1, scores.shape[-1]), batch.present.ravel()
    if batch.opener is not None:
        scores = jax.ops.segment_sum(scores, batch.opener.ravel(), len(scores))
        opens = opens & (batch.opener.ravel() == jnp.arange(len(scores)))
    peak = jax.lax.stop_gradient(scores.max(-1))
    chances = jnp.exp(scores - peak[:, None])
    if batch.link is None:
        total = chances.sum(-1)
        return chances / total[:, None], jnp.where(opens, peak + jnp.log(total), 0).sum()

    # The forward algorithm. An account's first link is 0, so one pass serves the whole batch.
    def step(belief: Any, event: Any) -> tuple[Any, Any]:
        chance, link = event
        joint = chance * (1 - link + link * belief)
        return joint / joint.sum(), joint

    link = batch.link.ravel()
    if _in_parallel():
        before = jnp.roll(_beliefs_by_products(chances, link), 1, axis=0)
        joint = jax.vmap(step)(before, (chances, link))[1]
    else:
        joint = jax.lax.scan(step, chances[0], (chances, link))[1]
    total = joint.sum(-1)
    return joint / total[:, None], jnp.where(
        opens, peak + jnp.log(total / jnp.where(opens, 1 - link, 1)), 0
    ).sum()


def _in_parallel() -> bool:
    """An accelerator would launch kernels for each event of a loop, and gladly does more work in fewer."""
    return jax.default_backend() != "cpu"


def _accumulated(combine: Callable[[Any, Any], Any], values: Any) -> jax.Array:
    """As `lax.associative_scan`, by doubling. Its levels have one shape, so only one is compiled."""
    index = jnp.arange(len(values))

    def level(values: Any, reach: Any) -> tuple[Any, None]:
        combined = combine(values[jnp.maximum(index - reach, 0)], values)
        return jnp.where((index >= reach).reshape(-1, *[1] * (values.ndim - 1)), combined, values), None

    return jax.lax.scan(jax.checkpoint(level), values, 2 ** jnp.arange((len(values) - 1).bit_length()))[0]  # pyright: ignore[reportPrivateImportUsage]


def _compose(later: Any, earlier: Any) -> jax.Array:
    return jnp.take_along_axis(earlier, later, axis=-1)


def _beliefs_by_products(chances: Any, link: Any) -> jax.Array:
    """The forward algorithm's beliefs. Up to scale, a step multiplies by a [person, person] matrix."""

    def product(earlier: Any, later: Any) -> jax.Array:
        both = (later[..., None] * earlier[:, None]).sum(2)
        return both / both.sum((1, 2), keepdims=True)

    link = link[:, None, None]
    steps = chances[..., None] * (1 - link + link * jnp.eye(chances.shape[1]))
    beliefs = _accumulated(product, steps).sum(2)
    return beliefs / beliefs.sum(1, keepdims=True)
