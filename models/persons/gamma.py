"""Gamma and Dirichlet arithmetic for inner loops.

JAX's gamma sampler and trigamma loop over elements, which would be nearly all of a step's cost. These are
straight-line formulas in logs, since draws with a small shape underflow. Their derivatives are written
out, so that XLA fuses each into a kernel or two.
"""

from typing import Any

import jax
import jax.numpy as jnp

LEAST_SHAPE = 1e-15  # under which a draw is as good as 0, and its slope would overflow


def normal(uniform: Any) -> jax.Array:
    """A standard normal number from a uniform one."""
    return 2**0.5 * jax.lax.erf_inv(2 * uniform - 1)


def log_gamma_draw(noise: Any, shape: Any) -> jax.Array:
    """The log of a Gamma(shape, 1) draw, from uniform `noise` [1 + steps, ...].

    G(a) = G(a + 1) · U^(1/a) exactly, so each step raises the shape, and the cube root of a Gamma with a
    large shape is nearly normal (Wilson and Hilferty). With two steps the CDF is off by under 0.005.
    """
    fixed, steps = jax.lax.stop_gradient(shape), len(noise) - 1
    inverse = 1 / (fixed + steps)
    shift = jnp.sqrt(inverse) * jnp.maximum(normal(noise[0]), -3.9) / 3
    root = 1 - inverse / 9 + shift
    draw, slope = jnp.log((fixed + steps) * root**3), inverse * (1 + (inverse / 3 - 1.5 * shift) / root)
    for step in range(steps):
        factor = jnp.log(noise[1 + step]) / (fixed + step)
        draw, slope = draw + factor, slope - factor / (fixed + step)
    return draw + slope * (shape - fixed)


def log_gamma_sample(key: Any, shape: Any, size: tuple[int, ...]) -> jax.Array:
    """`log_gamma_draw` with enough steps for simulation: its CDF is off by under 0.001."""
    return log_gamma_draw(jax.random.uniform(key, (9, *size), minval=1e-7), jnp.maximum(shape, LEAST_SHAPE))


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
    return counts * digamma(prior + counts) - _log_gamma(prior + counts) + _log_gamma(prior)


@shape_divergence.defjvp
def _shape_divergence_slopes(values: tuple[Any, Any], changes: tuple[Any, Any]) -> tuple[Any, Any]:
    prior, counts = values
    by_counts = counts * _trigamma(prior + counts + 1) + counts / (prior + counts) / (prior + counts)
    by_prior = by_counts - digamma(prior + counts) + digamma(prior)
    return shape_divergence(prior, counts), by_prior * changes[0] + by_counts * changes[1]


def _log_gamma(x: Any) -> jax.Array:
    """Stirling's series at x + 3, less its constant, stepped back by Γ(x + 1) = x Γ(x)."""
    y = x + 3
    return (y - 0.5) * jnp.log(y) - y + (1 - 1 / (30 * y * y)) / (12 * y) - jnp.log(x * (x + 1) * (x + 2))


def digamma(x: Any) -> jax.Array:
    y = x + 3
    return jnp.log(y) - 0.5 / y - (1 - 0.1 / (y * y)) / (12 * y * y) - 1 / x - 1 / (x + 1) - 1 / (x + 2)


def _trigamma(x: Any) -> jax.Array:
    """For x from 1."""
    y = x + 2
    return (1 + (0.5 + (1 - 0.2 / (y * y)) / (6 * y)) / y) / y + 1 / x**2 + 1 / (x + 1) ** 2
