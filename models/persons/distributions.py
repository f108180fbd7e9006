"""Distributions that the models of persons need and NumPyro lacks."""

# NumPyro declares `support` as a property, and itself assigns it.
# pyright: reportAssignmentType=false

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from numpyro.distributions import constraints
from numpyro.distributions.transforms import PowerTransform

from .batch import Cells
from .gamma import log_gamma_sample

TINY = 1e-30  # a floor under probabilities, whose reciprocal still fits in float32


class LogisticNormal(dist.Distribution):
    """The softmax of independent normals. As a prior, scalar arguments stretch to any number of topics."""

    arg_constraints: ClassVar[dict[str, Any]] = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.simplex
    reparametrized_params: ClassVar[list[str]] = ["loc", "scale"]

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0, *, validate_args: bool | None = None) -> None:
        self.loc, self.scale = loc, scale
        shape = jnp.broadcast_shapes(np.shape(loc), np.shape(scale), (1,))
        super().__init__(shape[:-1], shape[-1:], validate_args=validate_args)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        noise = jax.random.normal(key, self.shape(sample_shape))
        return jax.nn.softmax(self.loc + self.scale * noise) + TINY

    def log_prob(self, value: Any) -> jax.Array:
        # The softmax forgets a common shift of the normals, so that shift is integrated out.
        logs = jnp.log(value)
        residual = logs - self.loc
        precision = jnp.broadcast_to(self.scale**-2.0, residual.shape)
        total = precision.sum(-1)
        shift = (precision * residual).sum(-1) / total
        terms = jnp.log(precision / (2 * jnp.pi)) - precision * (residual - shift[..., None]) ** 2
        return (terms.sum(-1) - jnp.log(total / (2 * jnp.pi))) / 2 - logs.sum(-1)


def root_inverse_gamma(dof: Any, spread: Any) -> dist.Distribution:
    """A standard deviation whose square is InverseGamma(dof / 2, spread / 2)."""
    return dist.TransformedDistribution(dist.Gamma(dof / 2, spread / 2), PowerTransform(-0.5))


class CellDirichlet(dist.Distribution):
    """For each account and person, a Dirichlet(strength · base) over that account's cells.

    The value is [cell, person], so no account is padded to the one with the most items.
    """

    pytree_data_fields = ("concentration", "cells")
    pytree_aux_fields = ("accounts",)
    support = constraints.independent(constraints.unit_interval, 2)

    def __init__(self, strength: Any, cells: Cells, accounts: int, persons: int) -> None:
        self.concentration, self.cells, self.accounts = strength * cells.base[:, None], cells, accounts
        super().__init__((), (len(cells.base), persons), validate_args=False)

    def totals(self, by_cell: Any) -> jax.Array:
        """Sums over each account's cells. Padding is left out."""
        return jax.ops.segment_sum(by_cell, self.cells.account, self.accounts, indices_are_sorted=True)

    def shares(self, logs: Any) -> jax.Array:
        """The softmax within each account."""
        account, groups = self.cells.account, self.accounts + 1
        masses = jnp.exp(logs - jax.ops.segment_max(jax.lax.stop_gradient(logs), account, groups)[account])
        return masses / jax.ops.segment_sum(masses, account, groups)[account] + TINY

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        logs = log_gamma_sample(key, self.concentration, self.shape(sample_shape))
        return jnp.vectorize(self.shares, signature="(c,p)->(c,p)")(logs)

    def log_prob(self, value: Any) -> jax.Array:
        terms = self.totals((self.concentration - 1) * jnp.log(value) - gammaln(self.concentration))
        totals = self.totals(self.concentration)
        return (terms + gammaln(jnp.where(totals > 0, totals, 1))).sum()


class Part(dist.Distribution):
    """A code that each of a row's persons may draw. The batch shape is [row, 1, person]."""

    support = constraints.nonnegative_integer

    def __init__(self, batch_shape: tuple[int, ...]) -> None:
        super().__init__(batch_shape, validate_args=False)


class Choice(Part):
    """A bin, by the `chances` [account, person, bin] of the persons of each row's `account`."""

    pytree_data_fields = ("chances", "account")

    def __init__(self, chances: Any, account: Any) -> None:
        self.chances, self.account = chances, account
        super().__init__((*account.shape, chances.shape[1]))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return draw_index(key, self.chances[self.account], sample_shape)

    def log_prob(self, value: Any) -> jax.Array:
        return jnp.log(self.chances + TINY).swapaxes(1, 2)[self.account, value[..., 0]]


class TopicMixture(Part):
    """An item from a topic, with the topic summed out. `weights` is [row, 1, person, topic]."""

    pytree_data_fields = ("weights", "topic_items")

    def __init__(self, weights: Any, topic_items: Any) -> None:
        self.weights, self.topic_items = weights, topic_items
        super().__init__(weights.shape[:-1])

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        topic_key, item_key = jax.random.split(key)
        topic, items = draw_index(topic_key, self.weights, sample_shape), self.topic_items.shape[1]
        return _draw_between(item_key, self.topic_items.ravel(), topic * items, (topic + 1) * items) % items

    def chance(self, value: Any) -> jax.Array:
        # A product over topics, so that no array is as large as events × persons × topics.
        columns = self.topic_items.T[value[..., 0]]
        return jnp.einsum("rsz,rpz->rsp", columns, self.weights[:, 0], precision="highest")

    def log_prob(self, value: Any) -> jax.Array:
        return jnp.log(self.chance(value) + TINY)


class Repeating(Part):
    """With chance `share` an item from the person's `own` [cell, person], and otherwise a `fresh` one."""

    pytree_data_fields = ("fresh", "own", "share", "cells", "account")

    def __init__(self, fresh: TopicMixture, own: Any, share: Any, cells: Cells, account: Any) -> None:
        self.fresh, self.own, self.share, self.cells, self.account = fresh, own, share, cells, account
        super().__init__(fresh.batch_shape)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        coin_key, own_key, fresh_key = jax.random.split(key, 3)
        shape, (cells, persons) = self.shape(sample_shape), self.own.shape
        first, end = (
            jnp.broadcast_to(jnp.searchsorted(self.cells.account, self.account, side)[..., None], shape)
            + cells * jnp.arange(persons)
            for side in ("left", "right")
        )
        own = jnp.asarray(self.cells.item)[_draw_between(own_key, self.own.T.ravel(), first, end) % cells]
        return jnp.where(
            jax.random.uniform(coin_key, shape) < self.share, own, self.fresh.sample(fresh_key, sample_shape)
        )

    def log_prob(self, value: Any) -> jax.Array:
        own = self.own[self.cells.of_event]
        return jnp.log(self.share * own + (1 - self.share) * self.fresh.chance(value) + TINY)


def draw_index(key: Any, chances: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
    """An index of the last axis, from one uniform number rather than one for each entry."""
    running = chances.cumsum(-1)
    uniform = jax.random.uniform(key, (*sample_shape, *chances.shape[:-1], 1))
    return (running[..., :-1] <= running[..., -1:] * uniform).sum(-1)


def _draw_between(key: Any, chances: Any, first: Any, end: Any) -> jax.Array:
    """For each `first`, an index from there to before `end`, over which `chances` sum to 1."""
    running = jnp.append(0, chances.cumsum())
    point = running[first] + jax.random.uniform(key, first.shape)
    return jnp.clip(jnp.searchsorted(running, point, "right") - 1, first, end - 1)
