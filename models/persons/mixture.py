"""The last step of every generative story: persons make events. Who made which is summed out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from .batch import Batch

TINY = 1e-30  # a floor under probabilities, whose reciprocal still fits in float32


class TopicMixture(dist.Distribution):
    """An item from a topic, with the topic summed out. `weights` is [row, 1, person, topic]."""

    pytree_data_fields = ("weights", "topic_items")
    support = constraints.nonnegative_integer

    def __init__(self, weights: Any, topic_items: Any) -> None:
        self.weights, self.topic_items = weights, topic_items
        super().__init__(weights.shape[:-1], validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        logits = jnp.log(self.weights @ self.topic_items)
        return jax.random.categorical(key, logits, shape=self.shape(sample_shape))

    def log_prob(self, value: Any) -> jax.Array:
        # A product over topics, so that no array is as large as events × persons × topics.
        columns = self.topic_items.T[value[..., 0]]
        return jnp.log(jnp.einsum("rsz,rpz->rsp", columns, self.weights[:, 0], precision="highest") + TINY)


def stick_breaking(sticks: Any) -> jax.Array:
    """Each person takes a share of what those before left, and the last takes all that remains."""
    left = jnp.exp(jnp.cumsum(jnp.log(1 - sticks + TINY), axis=-1))
    whole = jnp.ones((*sticks.shape[:-1], 1))
    return jnp.concatenate([sticks, whole], axis=-1) * jnp.concatenate([whole, left], axis=-1)


def events(batch: Batch, weights: Any, **parts: dist.Distribution) -> None:
    """Each event picks a person by `weights` [account, person], who draws every part, such as `item`.

    A part's batch shape is [row, 1, person]. With values, this adds their likelihood and records the
    `chances` [row, slot, person] of who made each event. Without, it draws `who` and the parts.
    """
    weights = numpyro.deterministic("weights", weights)
    shape = (*batch.present.shape, weights.shape[-1])
    if not batch.values:
        person = numpyro.sample("who", dist.Categorical(weights[batch.account]).expand(shape[:-1]))
        for name, part in parts.items():
            candidates = jnp.asarray(numpyro.sample(f"{name}_by_person", part.expand(shape)))
            numpyro.deterministic(name, jnp.take_along_axis(candidates, person[..., None], axis=-1)[..., 0])
        return
    joint = jnp.log(weights + TINY)[batch.account]
    for name, part in parts.items():
        joint = joint + part.log_prob(batch.values[name][..., None])
    numpyro.deterministic("chances", jax.nn.softmax(joint))
    numpyro.factor("events", jnp.where(batch.present, jax.nn.logsumexp(joint, axis=-1), 0).sum())
