"""The conjugate parts from which Gibbs builds a person.

Every sufficient statistic is a sum over a person's events, so adding and removing an event is the same
code for all parts. A part only says what an event adds, and what it predicts from the sums.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

# Every index below is made in range, and checking costs a third of the step.
UNCHECKED = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def pick(values: Array, index: Array) -> Array:
    return values.at[index].get(**UNCHECKED)


class Entry(NamedTuple):
    """What events add to a part's table of sums, which has a column for each person."""

    row: Array  # [event] if a row holds all the fields, else [event, field]
    amount: Array  # [event, field]
    given: Any  # whatever else `predict` needs of each event

    def read(self, table: Array) -> Array:
        """[event, field, person]"""
        return pick(table, self.row)

    def add(self, sums: Array, times: Array) -> Array:
        """`sums` with each event added `times` [event, person]; −1 removes it."""
        return sums + self.amount[:, :, None] * times[:, None, :]

    def write(self, table: Array, sums: Array) -> Array:
        return table.at[self.row].set(sums, **UNCHECKED)

    def credit(self, table: Array, person: Array, times: int) -> Array:
        """`table` with each event added to its `person` so many `times`."""
        fields, room = self.amount.shape[1], table.shape[-1]
        cell = (
            self.row
            if self.row.ndim == 2
            else self.row[:, None] * fields + jnp.arange(fields, dtype=jnp.int32)
        )
        place = cell * room + person[:, None]
        return table.ravel().at[place].add(times * self.amount, **UNCHECKED).reshape(table.shape)


class Part(NamedTuple):
    entries: Entry
    rows: int
    predict: Callable[[Entry, Array], Array]  # from the sums without the event: log density [event, person]

    def empty(self, room: int) -> Array:
        row, amount, _ = self.entries
        return jnp.zeros((self.rows, *amount.shape[row.ndim :], room), amount.dtype)

    def tally(self, person: Array, room: int) -> Array:
        return self.entries.credit(self.empty(room), person, 1)


class Urns(NamedTuple):
    """Dirichlet-categorical parts, side by side. Each predicts (n_bin + mass) / (n + strength)."""

    cell: Array  # [event, urn] the account's bin, from 1; 0 where the event draws nothing from that urn
    mass: Array  # [event, urn]
    strength: Array  # [urn]
    cells: int


def counts(account: Array, accounts: int, weighed: Array, discount: Array, urns: Urns) -> Part:
    """The Chinese restaurant process, without the factor that opens a new person, times the urns.

    They share a table, so that one look-up serves all. Field 0 is the person's size, then come the urns'
    totals, then their bins.
    """
    number, drawn = len(urns.strength), urns.cell > 0
    totals = urns.cells + account[:, None] * (number + 1) + jnp.arange(number + 1, dtype=jnp.int32)
    amount = jnp.concatenate([weighed[:, None], drawn, drawn], axis=1).astype(jnp.float32)

    def predict(entry: Entry, sums: Array) -> Array:
        size = sums[:, 0]
        chance = jnp.where(entry.amount[:, :1] * size > 0, size - discount, 1)
        for urn in range(number):
            ratio = (sums[:, 1 + number + urn] + entry.given[:, urn, None]) / (
                sums[:, 1 + urn] + urns.strength[urn]
            )
            chance *= jnp.where(entry.amount[:, 1 + urn, None] > 0, ratio, 1)
        return jnp.log(jnp.maximum(chance, jnp.finfo(jnp.float32).tiny))

    entries = Entry(jnp.concatenate([totals, urns.cell], axis=1), amount, urns.mass)
    return Part(entries, urns.cells + accounts * (number + 1), predict)


def gaussian(account: Array, accounts: int, time: Array, timed: Array, prior: Array) -> Part:
    """Calendar time under the normal-inverse-gamma prior (ν, ξ, η, ρ), whose predictive is a Student-t.

    The sums are float64: ρ' is the small difference of two large numbers.
    """
    center, strength, dof, spread = prior
    offset = timed * (time - center)

    def predict(entry: Entry, sums: Array) -> Array:
        count, total, squares = sums[:, 0], sums[:, 1], sums[:, 2]
        mean = total / (strength + count)
        scatter = jnp.maximum(squares - total * mean, 0).astype(jnp.float32)
        distance = (entry.amount[:, 1:2] - mean).astype(jnp.float32)
        weight, half_dof = (strength + count).astype(jnp.float32), ((dof + count) / 2).astype(jnp.float32)
        precision = weight / ((weight + 1) * (spread.astype(jnp.float32) + scatter))
        height = 0.5 * jnp.log(_squared_gamma_ratio(half_dof) * precision)
        density = height - (half_dof + 0.5) * jnp.log1p(distance**2 * precision)
        return jnp.where(entry.amount[:, :1] > 0, density, 0)

    return Part(Entry(account, jnp.stack([timed, offset, offset**2], axis=1), None), accounts, predict)


def _squared_gamma_ratio(x: Array) -> Array:
    """(Γ(x + ½) / Γ(x))², to a relative 10⁻⁴ at worst: the series about x + 2, brought down two steps."""
    w = x + 1.75
    inverse = 1 / w
    steps = x * (x + 1) / ((x + 0.5) * (x + 1.5))
    return steps**2 * (w + inverse * (1 / 32 - 9 / 2048 * inverse**2))
