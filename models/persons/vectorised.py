"""Two things that XLA needs before it vectorises the parts' arithmetic on a CPU."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

ROOT_HALF, ONE, MANTISSA = 0x3F3504F3, 0x3F800000, 23  # of a float32: the bits of √½ and of 1, and a shift


def apart(values: Any) -> Any:
    """On a CPU, has each array of a tree computed in a loop of its own.

    A look-up or a float64 among the arithmetic would slow all of it. An accelerator does best with few loops.
    """
    if jax.default_backend() != "cpu":
        return values
    return jax.tree.map(
        lambda each: lax.optimization_barrier(each) if isinstance(each, Array) else each, values
    )


def log1p(x: Array) -> Array:
    """For a float32 x ≥ 0, to a relative 10⁻⁶, in a third of the time of XLA's.

    1 + x = 2ⁿ(1 + f) with f near 0, and log(1 + f) = 2 artanh(f / (2 + f)), whose series is short.
    """
    power = (lax.bitcast_convert_type(1 + x, jnp.int32) - ROOT_HALF) >> MANTISSA
    scale = lax.bitcast_convert_type(ONE - (power << MANTISSA), jnp.float32)
    rest = x * scale + (scale - 1)
    ratio = rest / (2 + rest)
    square = ratio**2
    return power.astype(jnp.float32) * math.log(2) + ratio * (
        2 + square * (2 / 3 + square * (2 / 5 + square * 2 / 7))
    )
