"""Who comes next: the Chinese restaurant process, or with a discount the Pitman-Yor process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .arithmetic import Real, log, log_rising
from .component import Component, Entries, Hint, Observations, Readings, Table, Term, Values
from .groups import places

if TYPE_CHECKING:
    from ..priors import CheckedPriors
    from .plates import Plates

EMPTY = 1e-9  # seats; less is what rounding leaves of a person who has gone
USUAL_SIZE = 500  # observations in an account
LEAST_CHARGE = 2.5  # nats, so that a few events, which cannot tell, are one person's


def seats(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    """A person with n seats has the factor Γ(n − d) / Γ(1 − d). Under one seat the discount d shrinks too."""
    discount, is_new, total = prior[1], sums[0] < EMPTY, sums[0] + amounts[0]
    start = sums[0] - discount * _at_most_one(sums[0]) + is_new * (1 - discount)
    return log_rising(
        start, total - discount * _at_most_one(total) + (total < EMPTY) * (1 - discount) - start
    )


def _at_most_one(x: Real) -> Real:
    return x - (x > 1) * (x - 1)


def opening(concentration: Real, discount: Real, persons: Real) -> Real:
    """The factor for a new person in an account that has so many."""
    return log(concentration + discount * persons)


def _opened(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    return opening(prior[0] * base, prior[1], amounts[0])


def _all_seats(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    return -log_rising(prior[0] * base, amounts[0])


@dataclass(frozen=True)
class Seating(Component):
    """An account's persons have stick-breaking weights, and each observation picks one by them.

    Whatever the model misses about one person adds up with the length of their history, and looks like a
    second. So an account's concentration is γ · exp(−`charge` · √(observations / 500)), its base.
    """

    name: str = "weight"
    charge: float = 0.0

    @property
    def terms(self) -> Sequence[Term]:
        return [Term(seats, ("concentration", "discount"))]

    def entries(self, readings: Readings) -> Sequence[Entries]:
        return [Entries(np.zeros(len(readings.time), np.int32), np.ones(1))]

    def tables(self, seen: Observations) -> list[Table]:
        (table,) = super().tables(seen)
        sizes = np.bincount(seen.account)[table.account]
        nats = np.clip(self.charge * np.sqrt(sizes / USUAL_SIZE), min(self.charge, LEAST_CHARGE), 60)
        return [replace(table, base=np.exp(-nats))]

    def partition(self, cell: np.ndarray, sizes: np.ndarray, base: np.ndarray) -> list[tuple[Term, Any, Any]]:
        """The marginal's other terms, with their sums and bases, from each person's `cell` and seats."""
        names, earlier = self.terms[0].hyperparameters, places(cell)
        return [
            (Term(_opened, names), earlier[None], base[cell]),
            (Term(_all_seats, names), np.bincount(cell, sizes, len(base))[None], base),
        ]

    def weights(self, cell: np.ndarray, sizes: np.ndarray, base: np.ndarray, values: Values) -> np.ndarray:
        """Each person's chance of the account's next seat. What is left of 1 is a newcomer's."""
        totals = np.bincount(cell, sizes, len(base)) + values["concentration"] * base
        return (sizes - values["discount"] * _at_most_one(sizes)) / totals[cell]

    def sites(self, batch: "Plates", priors: "CheckedPriors") -> Any:
        import jax.numpy as jnp
        import numpyro

        from ..priors import hyperparameter
        from .distributions import LogitBeta, stick_breaking

        concentration, discount = hyperparameter(priors, "concentration"), hyperparameter(priors, "discount")
        (table,) = batch.tables[self.name]
        own = concentration * jnp.ones(batch.accounts).at[table.account].set(table.base, mode="drop")
        with numpyro.plate("account", batch.accounts, dim=-2), numpyro.plate("break", batch.persons - 1):
            onward = own[:, None] + discount * jnp.arange(1, batch.persons)
            sticks = numpyro.sample("sticks", LogitBeta(1 - discount, onward))
        # With a floor under a weight, a unit that takes little of a seat would go to an empty person.
        log_weights = stick_breaking(sticks)
        numpyro.deterministic(self.name, jnp.exp(log_weights))
        return batch.by_unit(table, table.amounts[0, :, None] * table.at_entries(log_weights))

    def hints(self, tables: Sequence[Table], sums: Sequence[np.ndarray], values: Values) -> dict[str, Hint]:
        sizes = tables[0].by_account(sums[0][0]) + EMPTY
        onward = np.cumsum(sizes[:, ::-1], axis=1)[:, ::-1]
        return {"sticks": Hint((sizes / onward)[:, :-1], onward[:, :-1])}
