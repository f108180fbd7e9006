"""The conjugate parts from which Gibbs builds a person.

Every sufficient statistic is a sum over a person's events, so adding and removing an event is the same
code for all parts. A part only says what an event adds, and what it predicts from the sums. All of it is
elementwise, so the same lines score one event or a window of them, under one person or many.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from .vectorised import apart, log1p


class Chance(NamedTuple):
    """factor · exp(exponent). Logarithms cost, so each part gives whichever it has."""

    factor: Any = 1.0
    exponent: Any = 0.0

    def log(self) -> Array:
        return jnp.log(jnp.maximum(self.factor, jnp.finfo(jnp.float32).tiny)) + self.exponent


class Sums(NamedTuple):
    """What a person's events add up to, or what one event adds."""

    counts: Sequence[Array]  # float32
    moments: Sequence[Array] = ()  # float64


class Part(NamedTuple):
    """A part, for some events. `predict` takes a person's sums, and their count in each event's cells."""

    amounts: Sums
    predict: Callable[[Sums, Sequence[Array]], Chance]


def seating(weighed: Array, discount: Array) -> Part:
    """The Chinese restaurant process, without the factor that opens a new person."""

    def predict(sums: Sums, _: Sequence[Array]) -> Chance:
        (size,) = sums.counts
        return Chance(jnp.where(weighed & (size > 0), size - discount, 1))

    return Part(Sums([weighed.astype(jnp.float32)]), predict)


def urn(drawn: Array, slot: int, mass: Array, strength: Array) -> Part:
    """A Dirichlet-categorical part, whose bin is the event's cell number `slot`."""

    def predict(sums: Sums, bins: Sequence[Array]) -> Chance:
        return Chance(jnp.where(drawn, (bins[slot] + mass) * (1 / (sums.counts[0] + strength)), 1))

    return Part(Sums([drawn.astype(jnp.float32)]), predict)


def gaussian(timed: Array, time: Array, prior: Array) -> Part:
    """Calendar time under the normal-inverse-gamma prior (ν, ξ, η, ρ), whose predictive is a Student-t.

    Its constant, 1 / √π, is the same for every person and is left out.
    """
    center, strength, dof, spread = prior
    offset = jnp.where(timed, time - center, 0)

    def predict(sums: Sums, _: Sequence[Array]) -> Chance:
        (count,), (total, squares) = sums
        # ρ' is the small difference of two large numbers.
        scatter = squares * (strength.astype(float) + count) - total**2
        total, scatter = apart((total.astype(jnp.float32), scatter.astype(jnp.float32)))
        share, half_dof = 1 / (strength + count), (dof + count) / 2
        precision = 1 / ((1 + share) * (spread + jnp.maximum(scatter, 0) * share))
        height = jnp.sqrt(_squared_gamma_ratio(half_dof) * precision)
        fall = (half_dof + 0.5) * log1p((offset - total * share) ** 2 * precision)
        return Chance(jnp.where(timed, height, 1), jnp.where(timed, -fall, 0))

    return Part(Sums([timed.astype(jnp.float32)], [offset.astype(float), offset.astype(float) ** 2]), predict)


def together(parts: Sequence[Part]) -> Part:
    """One part that holds all their sums, in order, and predicts their product."""

    def predict(sums: Sums, bins: Sequence[Array]) -> Chance:
        factor, exponent, remaining = 1.0, 0.0, [iter(kind) for kind in sums]
        for part in parts:
            own = ([next(kind) for _ in wanted] for kind, wanted in zip(remaining, part.amounts, strict=True))
            chance = part.predict(Sums(*own), bins)
            factor, exponent = factor * chance.factor, exponent + chance.exponent
        return Chance(factor, exponent)

    kinds = zip(*(part.amounts for part in parts), strict=True)
    return Part(Sums(*([each for amounts in kind for each in amounts] for kind in kinds)), predict)


def _squared_gamma_ratio(x: Array) -> Array:
    """(Γ(x + ½) / Γ(x))², to a relative 10⁻⁴ at worst: the series about x + 2, brought down two steps."""
    w = x + 1.75
    inverse = 1 / w
    steps = x * (x + 1) / ((x + 0.5) * (x + 1.5))
    return steps**2 * (w + inverse * (1 / 32 - 9 / 2048 * inverse**2))
