"""What the JAX kernels share: how they are compiled, and the forms of common steps that XLA runs fast.

Arrays keep their lanes on the last axis, which is the one that a CPU vectorises.
"""

from collections.abc import Iterable
from functools import partial, reduce
from itertools import accumulate, starmap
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
MOST_WRITTEN_OUT = 32  # rows; more would take long to compile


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


def fold(function: Any, rows: Iterable[Any]) -> Array:
    """A ufunc's reduction over the first axis. Written out, it is ten times as fast as XLA's."""
    is_long = isinstance(rows, Array) and len(rows) > MOST_WRITTEN_OUT
    return function.reduce(rows) if is_long else reduce(function, rows)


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


def draw(weights: Array, uniform: Array, last: Array | None = None) -> Array:
    """One of the rows up to the `last`, by the inverse of the running sum, so spare rows change no draw."""

    def counted(index: Any, rows: Array) -> Array:
        return rows if last is None else jnp.where(index <= last, rows, 0)

    if len(weights) > MOST_WRITTEN_OUT:
        weights = counted(indices(len(weights), weights.ndim - 1), weights)
        sums = jnp.cumsum(weights, 0)
        # These sums are not added in order, so an empty row's may exceed the one before.
        return lax.argmax(
            (sums >= uniform * jnp.where(weights > 0, sums, 0).max(0)) & (weights > 0), 0, jnp.int32
        )
    *sums, total = accumulate(starmap(counted, enumerate(weights)))
    threshold, none = uniform * total, jnp.zeros(uniform.shape, jnp.int32)
    return apart(sum(((each <= threshold) & (each < total) for each in sums), none))


def race(weights: Array, key: Array) -> Array:
    """As `draw`, by exponential clocks. It takes more random numbers, but an accelerator stores no weight."""
    uniform = jax.random.uniform(key, weights.shape, jnp.float32, minval=2.0**-24)
    return lax.argmax(weights / -jnp.log(uniform), 0, jnp.int32)
