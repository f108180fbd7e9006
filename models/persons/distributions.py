"""Distributions that the models of persons need and NumPyro lacks."""

# NumPyro declares `support` as a property, and itself assigns it.
# pyright: reportAssignmentType=false

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.transforms import PowerTransform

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


def stick_breaking(sticks: Any) -> jax.Array:
    """Each person takes a share of what those before left, and the last takes all that remains."""
    left = jnp.exp(jnp.cumsum(jnp.log(jnp.maximum(1 - sticks, TINY)), axis=-1))
    whole = jnp.ones((*sticks.shape[:-1], 1))
    return jnp.concatenate([sticks, whole], axis=-1) * jnp.concatenate([whole, left], axis=-1)
