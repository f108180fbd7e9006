"""What the JAX kernels share: how they are compiled, and the forms of common steps that XLA runs fast.

Arrays keep their lanes on the last axis, which is the one that a CPU vectorises.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons.vectorised import apart

# By default XLA hands a CPU's tiny steps to other threads, by splitting them or by running them side by side,
# though the cores are better spent on other shards. It also drops the barriers that `apart` puts up.
kernel = partial(
    jax.jit,
    static_argnames="form",
    compiler_options={
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner,cse_barrier_expander",
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    },
)

# Every index is made in range, and checking costs a third of a step.
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def indices(size: int, axes: int = 0) -> Array:
    """0 to `size`, followed by so many `axes` of length 1."""
    return jnp.arange(size, dtype=jnp.int32).reshape(size, *[1] * axes)


def pick(values: Any, index: Array) -> Any:
    """Each flat array of a tree at `index`."""
    flat = apart(apart(index).ravel())
    return jax.tree.map(lambda each: apart(each.at[flat].get(**UNCHECKED)).reshape(index.shape), values)


def put(table: Array, index: Any, values: Any, wanted: Array, how: str = "add") -> Array:
    """A flat table with `values` added at `index` where `wanted`, or as `how` says. Lists are stacked.

    An accelerator's threads would queue to add nothing to one place, so the rest are dropped.
    """
    index, values = (apart(jnp.stack(apart(x))) if isinstance(x, list) else x for x in (index, values))
    index = jnp.where(wanted, index, len(table))
    values = jnp.broadcast_to(jnp.asarray(values, table.dtype), index.shape)
    update = getattr(table.at[apart(index).ravel()], how)
    return update(apart(values).ravel(), mode="drop", wrap_negative_indices=False)


def totals_by(index: Array, values: Any, size: int, kind: Any = jnp.int32) -> Array:
    return jnp.zeros(size, kind).at[index].add(jnp.asarray(values, kind), **UNCHECKED)


def fold(function: Callable[[Any, Any], Any], rows: Iterable[Any]) -> Array:
    """A reduction over a short first axis. Written out, it is ten times as fast as XLA's."""
    return reduce(function, rows)


def running(values: Array, highest: bool = False) -> Array:
    """The running total, or maximum. XLA's own are slow on a CPU; the scan is slow to compile elsewhere."""
    values = apart(values.astype(jnp.int32))
    if jax.default_backend() == "cpu":
        return lax.associative_scan(jnp.maximum if highest else jnp.add, values)
    return lax.cummax(values) if highest else lax.cumsum(values)


def keys(seed: Array, count: int) -> Array:
    """Philox costs a third of what JAX's default generator does."""
    return jax.random.split(jax.random.key(seed, impl="philox2x32"), count)


def uniforms(key: Array, *shape: int) -> Array:
    return jax.random.uniform(key, shape, jnp.float32)


def draw(weights: Iterable[Array], uniform: Array) -> Array:
    """One of the rows, by the inverse of the running sum, so that spare rows never change a draw."""
    *sums, total = accumulate(weights)
    threshold, none = uniform * total, jnp.zeros(uniform.shape, jnp.int32)
    return apart(sum(((each <= threshold) & (each < total) for each in sums), none))


def race(weights: Array, key: Array) -> Array:
    """As `draw`, by exponential clocks. It takes more random numbers, but an accelerator stores no weight."""
    uniform = jax.random.uniform(key, weights.shape, jnp.float32, minval=2.0**-24)
    return lax.argmax(weights / -jnp.log(uniform), 0, jnp.int32)
