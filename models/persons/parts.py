"""The conjugate parts from which Gibbs builds a person.

Every sufficient statistic is a sum over a person's events, so adding and removing an event is the same
code for all parts. A part only says what an event adds, and what it predicts from the sums.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

# Every index below is made in range, and checking costs a third of the step.
UNCHECKED = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def pick(values: Array, index: Array) -> Array:
    return values.at[index].get(**UNCHECKED)


class Statistic(NamedTuple):
    """A table of sums with a column for each person. Read at an event, it gives [field, person]."""

    row: Array  # [event] if a row holds all the fields, else [event, field]
    amount: Array  # [event, field]
    rows: int

    def empty(self, room: int) -> Array:
        fields = self.amount.shape[1:] if self.row.ndim == 1 else ()
        return jnp.zeros((self.rows, *fields, room), self.amount.dtype)

    def tally(self, person: Array, room: int) -> Array:
        fields = (jnp.arange(self.amount.shape[1]),) if self.row.ndim == 1 else ()
        place = (self.row.reshape(len(person), -1), *fields, person[:, None])
        return self.empty(room).at[place].add(self.amount, **UNCHECKED)

    def read(self, table: Array, event: Array) -> Array:
        return pick(table, pick(self.row, event))

    def add(self, sums: Array, event: Array, times: Array) -> Array:
        """`sums` [lane, field, person] with the event added `times` [lane, person]; −1 removes it."""
        return sums + pick(self.amount, event)[:, :, None] * times[:, None, :]

    def write(self, table: Array, event: Array, sums: Array) -> Array:
        return table.at[pick(self.row, event)].set(sums, **UNCHECKED)


class Part(NamedTuple):
    statistics: tuple[Statistic, ...]
    predict: Callable[..., Array]  # (event [lane], each statistic's sums) -> log density [lane, person]


def seating(account: Array, weighed: Array, accounts: int, discount: Array) -> Part:
    """The Chinese restaurant process, without the factor that opens a new person."""
    sizes = Statistic(account, weighed[:, None].astype(jnp.float32), accounts)

    def predict(event: Array, sums: Array) -> Array:
        size = sums[:, 0]
        return jnp.log(jnp.where((size > 0) & pick(weighed, event)[:, None], size - discount, 1))

    return Part((sizes,), predict)


def urns(account: Array, cell: Array, mass: Array, strength: Array, accounts: int, cells: int) -> Part:
    """Dirichlet-categorical parts, side by side: (n_bin + mass) / (n + strength) for each.

    `cell` [event, urn] numbers the account's bin, and is 0 where the event draws nothing from that urn.
    """
    drawn = (cell > 0).astype(jnp.float32)

    def predict(event: Array, counts: Array, totals: Array) -> Array:
        ratio = (counts + pick(mass, event)[:, :, None]) / (totals + strength[:, None])
        ratio = jnp.where(pick(drawn, event)[:, :, None] > 0, ratio, 1)
        product = ratio[:, 0]
        for urn in range(1, len(strength)):
            product *= ratio[:, urn]
        return jnp.log(jnp.maximum(product, jnp.finfo(jnp.float32).tiny))

    return Part((Statistic(cell, drawn, cells), Statistic(account, drawn, accounts)), predict)


def gaussian(account: Array, time: Array, timed: Array, accounts: int, prior: Array) -> Part:
    """Calendar time under the normal-inverse-gamma prior (ν, ξ, η, ρ), whose predictive is a Student-t.

    The sums are float64: ρ' is the small difference of two large numbers.
    """
    center, strength, dof, spread = prior
    offset = time - center
    moments = Statistic(account, jnp.stack([timed, timed * offset, timed * offset**2], axis=1), accounts)

    def predict(event: Array, sums: Array) -> Array:
        count, total, squares = sums[:, 0], sums[:, 1], sums[:, 2]
        mean = total / (strength + count)
        scatter = jnp.maximum(squares - total * mean, 0).astype(jnp.float32)
        distance = (pick(offset, event)[:, None] - mean).astype(jnp.float32)
        weight, half_dof = (strength + count).astype(jnp.float32), ((dof + count) / 2).astype(jnp.float32)
        precision = weight / ((weight + 1) * (spread.astype(jnp.float32) + scatter))
        height = 0.5 * jnp.log(_squared_gamma_ratio(half_dof) * precision)
        density = height - (half_dof + 0.5) * jnp.log1p(distance**2 * precision)
        return jnp.where(pick(timed, event)[:, None], density, 0)

    return Part((moments,), predict)


def _squared_gamma_ratio(x: Array) -> Array:
    """(Γ(x + ½) / Γ(x))², to a relative 10⁻⁴ at worst: the series about x + 2, brought down two steps."""
    w = x + 1.75
    inverse = 1 / w
    steps = x * (x + 1) / ((x + 0.5) * (x + 1.5))
    return steps**2 * (w + inverse * (1 / 32 - 9 / 2048 * inverse**2))
