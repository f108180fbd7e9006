"""A shard's counts, reduced where they lie to how often each occurs. That is all the hyperparameters need."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .kernels import indices, kernel, pick
from .layout import Form, Shard
from .statistics import Model, Weights

MOST_COPIES = 256


class Census(NamedTuple):
    """The first four are indexed by a count less one, and say how often that count occurs."""

    counts: list[Any]  # for each count among `Tables.sums`
    bins: Any  # laid out by `Homes`, and multiplied by the count
    crowds: Any  # accounts by their number of persons
    lengths: Any  # accounts by their number of weighed events
    stays: Any  # the log of the links' factor
    times: list[Any]  # [account × person] the number, sum and sum of squares


@kernel
def take_census(shard: Shard, person: Array, topic: Array, weights: Weights, form: Form) -> Census:
    model = Model(shard, topic, weights, form)
    tables, real = model.tally(person), shard.account < model.accounts - 1

    def occurrences(values: Array, size: int, home: Any = 0) -> Array:
        """An accelerator's threads would queue at the common counts, so they get copies of the table."""
        copies = max(min(len(values) // size, MOST_COPIES), 1) if form.plan.accelerated else 1
        place = jnp.where(values > 0, indices(len(values)) % copies * size + home + values - 1, copies * size)
        return jnp.zeros(copies * size, jnp.int32).at[place].add(1, mode="drop").reshape(-1, size).sum(0)

    cells, bins, listed = model.events.cells, 0, len(shard.cell_home)
    for cell, count in zip(cells, model.in_cells(tables, cells, person, person >> 1), strict=True):
        home = jnp.where(cell < listed, pick(shard.cell_home, jnp.minimum(cell, listed - 1)), 0)
        bins += occurrences(count.astype(jnp.int32) * (real & (cell >= model.accounts)), form.homes, home)
    sums = list(tables.sums.reshape(-1, model.slots)[:, : -form.room])
    counts = [each.astype(jnp.int32) for each in sums[: model.counts]]
    sizes = counts[0].reshape(-1, form.room)
    stays = (shard.link < 1) & (person == jnp.roll(person, 1)) & form.has_visits
    return Census(
        [occurrences(each, form.longest) for each in counts],
        bins,
        occurrences((sizes > 0).sum(1), form.room),
        occurrences(sizes.sum(1), form.longest),
        -jnp.log1p(-shard.link * stays).sum(dtype=float),
        sums[-3:] if form.has_time else [],
    )


@partial(jax.jit, static_argnames="size")
def time_moments(times: list[Array], size: int) -> tuple[Array, Array, Array]:
    """The number, mean and scatter of the times of each person who has any, and then zeros."""
    (slot,) = jnp.nonzero(times[0], size=size, fill_value=len(times[0]))
    count, total, squares = (each.at[slot].get(mode="fill", fill_value=0) for each in times)
    mean = total / jnp.maximum(count, 1)
    return count, mean, jnp.maximum(squares - total * mean, 0)
