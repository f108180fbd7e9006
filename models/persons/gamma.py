"""Gamma and Dirichlet arithmetic for inner loops.

JAX's gamma sampler and trigamma loop over elements, which would be nearly all of a step's cost. These are
straight-line formulas in logs, since draws with a small shape underflow. Their derivatives are written
out, so that XLA fuses each into a kernel or two.
"""

from typing import Any

import jax
import jax.numpy as jnp


def normal(uniform: Any) -> jax.Array:
    """A standard normal number from a uniform one."""
    return 2**0.5 * jax.lax.erf_inv(2 * uniform - 1)


def log_gamma_draw(noise: Any, shape: Any) -> jax.Array:
    """The log of a Gamma(shape, 1) draw, from three arrays of uniform noise. Its CDF is off by under 0.005.

    G(a) = G(a + 2) · U^(1/a) · V^(1/(a + 1)) exactly, and the cube root of G(a + 2) is nearly normal
    (Wilson and Hilferty).
    """
    fixed = jax.lax.stop_gradient(shape)
    inverse = 1 / (fixed + 2)
    shift = jnp.sqrt(inverse) * jnp.maximum(normal(noise[0]), -3.9) / 3
    root = 1 - inverse / 9 + shift
    first, second = jnp.log(noise[1]) / fixed, jnp.log(noise[2]) / (fixed + 1)
    slope = inverse * (1 + (inverse / 3 - 1.5 * shift) / root) - first / fixed - second / (fixed + 1)
    return jnp.log((fixed + 2) * root**3) + first + second + slope * (shape - fixed)


def dirichlet_divergence(prior: Any, counts: Any) -> jax.Array:
    """KL(Dirichlet(prior + counts) ‖ Dirichlet(prior)), over the last axis."""
    return shape_divergence(prior, counts).sum(-1) - shape_divergence(prior.sum(-1), counts.sum(-1))


def gamma_divergence(shape: Any, rate: Any, more_shape: Any, more_rate: Any) -> jax.Array:
    """KL(Gamma(shape + more_shape, rate + more_rate) ‖ Gamma(shape, rate))."""
    rates = shape * jnp.log1p(more_rate / rate) - (shape + more_shape) * more_rate / (rate + more_rate)
    return shape_divergence(shape, more_shape) + rates


@jax.custom_jvp
def shape_divergence(prior: Any, counts: Any) -> jax.Array:
    """counts · ψ(prior + counts) - log Γ(prior + counts) + log Γ(prior)."""
    return counts * _digamma(prior + counts) - _log_gamma(prior + counts) + _log_gamma(prior)


@shape_divergence.defjvp
def _shape_divergence_slopes(values: tuple[Any, Any], changes: tuple[Any, Any]) -> tuple[Any, Any]:
    prior, counts = values
    by_counts = counts * _trigamma(prior + counts)
    by_prior = by_counts - _digamma(prior + counts) + _digamma(prior)
    return shape_divergence(prior, counts), by_prior * changes[0] + by_counts * changes[1]


def _log_gamma(x: Any) -> jax.Array:
    """Stirling's series at x + 3, less its constant, stepped back by Γ(x + 1) = x Γ(x)."""
    y = x + 3
    return (y - 0.5) * jnp.log(y) - y + (1 - 1 / (30 * y * y)) / (12 * y) - jnp.log(x * (x + 1) * (x + 2))


def _digamma(x: Any) -> jax.Array:
    y = x + 3
    return jnp.log(y) - 0.5 / y - (1 - 0.1 / (y * y)) / (12 * y * y) - 1 / x - 1 / (x + 1) - 1 / (x + 2)


def _trigamma(x: Any) -> jax.Array:
    y = x + 3
    return (
        (1 + (0.5 + (1 - 0.2 / (y * y)) / (6 * y)) / y) / y + 1 / x**2 + 1 / (x + 1) ** 2 + 1 / (x + 2) ** 2
    )
