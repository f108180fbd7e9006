"""Distributions that the models of persons need and NumPyro lacks."""

# NumPyro declares `support` as a property, and itself assigns it.
# pyright: reportAssignmentType=false

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import betaln
from numpyro.distributions import constraints, distribution
from numpyro.distributions.transforms import PowerTransform

from .gamma import log_gamma_sample

# After ArviZ 1's lazy import of NumPyro, `numpyro.factor` would not find this submodule.
dist.distribution = distribution  # pyright: ignore[reportAttributeAccessIssue]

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


class LogitBeta(dist.Distribution):
    """The logit of a Beta. Under a tiny concentration, the Beta itself would round to 1."""

    arg_constraints: ClassVar[dict[str, Any]] = dict(dist.Beta.arg_constraints)
    support = constraints.real

    def __init__(
        self, concentration1: Any, concentration0: Any, *, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = jnp.broadcast_arrays(concentration1, concentration0)
        super().__init__(self.concentration1.shape, validate_args=validate_args)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        both = jnp.stack([self.concentration1, self.concentration0], axis=-1)
        logs = log_gamma_sample(key, both, (*self.shape(sample_shape), 2))
        return logs[..., 0] - logs[..., 1]

    def log_prob(self, value: Any) -> jax.Array:
        yes, no = self.concentration1, self.concentration0
        return yes * jax.nn.log_sigmoid(value) + no * jax.nn.log_sigmoid(-value) - betaln(yes, no)


def root_inverse_gamma(dof: Any, spread: Any) -> dist.Distribution:
    """A standard deviation whose square is InverseGamma(dof / 2, spread / 2)."""
    return dist.TransformedDistribution(dist.Gamma(dof / 2, spread / 2), PowerTransform(-0.5))


def stick_breaking(logits: Any) -> jax.Array:
    """Log weights. Each person takes a share of what those before left, and the last takes the rest."""
    left, whole = jnp.cumsum(jax.nn.log_sigmoid(-logits), axis=-1), jnp.zeros((*logits.shape[:-1], 1))
    return jnp.concatenate([jax.nn.log_sigmoid(logits), whole], -1) + jnp.concatenate([whole, left], -1)
