"""A person's own shares of some bins, such as the hours of the day, under a Dirichlet prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .arithmetic import Real, log_rising
from .clock import hour_of, week_of, weekday_of
from .component import Component, Entries, Hint, Observations, Readings, Table, Term, Values, cell_keys

if TYPE_CHECKING:
    from ..priors import CheckedPriors
    from .plates import Plates

FIRST_WEEK = -(2**20)  # bins count from 0, and times may be before 1970
OTHER_ITEMS = 2**31 - 1  # the bin of all that an account has not had
ITEM_MASS, ONE = 0.015, np.ones(1)
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def in_bin(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    """The numerator of a Pólya urn that starts with strength · base in the bin."""
    return log_rising(sums[0] + prior[0] * base, amounts[0])


def in_all_bins(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    """Its denominator, whose cell holds all of a person's bins."""
    return -in_bin(sums, amounts, base, prior)


def log_gammas(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gamma(a) is Gamma(a + 1) · U^(1/a), whose log does not underflow when a is tiny."""
    shape = np.maximum(shape, 1e-30, dtype=float)
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape


@dataclass(frozen=True)
class Categorical(Component):
    """Shares ~ Dirichlet(`NAME_strength` · the account's own shares). A subclass says what the `bins` are.

    So a person is unusual only against their housemates, and one account teaches nothing of another.
    """

    @property
    def strength(self) -> str:
        """The name of its prior."""
        return f"{self.name}_strength"

    def bins(self, readings: Readings) -> np.ndarray:
        """The bin of each event or query, from 0, or `UNKNOWN`."""
        raise NotImplementedError

    @property
    def terms(self) -> Sequence[Term]:
        return [Term(in_bin, (self.strength,)), Term(in_all_bins, (self.strength,))]

    def entries(self, readings: Readings) -> Sequence[Entries]:
        bins = self.bins(readings)
        return [Entries(bins, ONE), Entries(np.minimum(bins, 0), ONE)]

    def tables(self, seen: Observations) -> list[Table]:
        bins, totals = super().tables(seen)
        counts, owner = (
            bins.sums(bins.cell, len(bins.keys))[0] + 0.1,
            totals.account.searchsorted(bins.account),
        )
        return [replace(bins, base=counts / np.bincount(owner, counts)[owner]), totals]

    def sites(self, batch: "Plates", priors: "CheckedPriors") -> Any:
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        from ..priors import hyperparameter
        from .distributions import TINY

        # Accounts have different bins, so the Dirichlet is written as shares of independent Gammas.
        table, strength = batch.tables[self.name][0], hyperparameter(priors, self.strength)
        masses = (
            batch.sample_cells(f"{self.name}_mass", table, dist.Gamma(strength * table.base[:, None])) + TINY
        )
        shares = numpyro.deterministic(self.name, masses / batch.account_totals(table, masses))
        return batch.by_unit(table, table.amounts[0, :, None] * jnp.log(shares)[table.cell])

    def posterior(
        self, sums: np.ndarray, base: np.ndarray, values: Values, rng: np.random.Generator
    ) -> Values:
        return {self.name: np.exp(log_gammas(sums[0] + values[self.strength] * base, rng))}

    def hints(self, tables: Sequence[Table], sums: Sequence[np.ndarray], values: Values) -> dict[str, Hint]:
        totals, owner = tables[1], tables[1].account.searchsorted(tables[0].account)
        exposure = sums[1][0][owner] / (values[self.strength] * totals.base[owner, None])
        return {f"{self.name}_mass": Hint(exposure, sums[0][0])}

    def simulate(self, sites: Values, table: Table, person: np.ndarray, rng: np.random.Generator) -> Real:
        shares, first = (
            sites[self.name][: len(table.keys)],
            table.account.searchsorted(table.account)[table.cell],
        )
        running = np.append(0, shares.T.cumsum(dtype=float))
        point = running[person * len(shares) + first] + rng.random(len(first)) * (1 - 1e-4)
        return table.bin[(running.searchsorted(point, "right") - 1).clip(max=shares.size - 1) % len(shares)]


def _where_timed(readings: Readings, bins_of: Any) -> np.ndarray:
    timed = readings.time == readings.time
    return (
        bins_of(readings.time)
        if timed.all()
        else np.where(timed, bins_of(np.nan_to_num(readings.time)), UNKNOWN)
    )


@dataclass(frozen=True)
class Hour(Categorical):
    name: str = "hour"
    axis: ClassVar[str | None] = "hour_bin"

    def bins(self, readings: Readings) -> np.ndarray:
        return _where_timed(readings, hour_of)

    def labels(self, log: EventLog) -> np.ndarray | None:
        return np.arange(24.0)


@dataclass(frozen=True)
class Weekday(Categorical):
    name: str = "weekday"
    axis: ClassVar[str | None] = "day"

    def bins(self, readings: Readings) -> np.ndarray:
        return _where_timed(readings, weekday_of)

    def labels(self, log: EventLog) -> np.ndarray | None:
        return np.array(DAYS)


@dataclass(frozen=True)
class Week(Categorical):
    """The weeks in which a person is there."""

    name: str = "week"

    def bins(self, readings: Readings) -> np.ndarray:
        return _where_timed(readings, lambda time: week_of(time) - FIRST_WEEK)

    def posterior(
        self, sums: np.ndarray, base: np.ndarray, values: Values, rng: np.random.Generator
    ) -> Values:
        return {}  # past weeks say who made past events, and no more


@dataclass(frozen=True)
class OwnItems(Categorical):
    """The items that a person goes back to, as a Dirichlet process over all that there are.

    Each item that the account has had starts with a small mass in the urn, whose whole mass is that under
    which so many viewings would show so many items. `repeat_strength` multiplies both.
    """

    name: str = "own_items"

    @property
    def strength(self) -> str:
        return "repeat_strength"

    def bins(self, readings: Readings) -> np.ndarray:
        return readings.item

    def tables(self, seen: Observations) -> list[Table]:
        items, totals = Component.tables(self, seen)
        owner = totals.account.searchsorted(items.account)
        had, viewings = np.bincount(owner), np.bincount(totals.cell)
        mass = had.astype(float)
        for _ in range(12):  # a Dirichlet process shows about mass · log(1 + n / mass) items in n draws
            mass = had / np.log1p(viewings / mass)
        keys = np.append(items.keys, cell_keys(totals.account, OTHER_ITEMS))
        order = np.argsort(keys, kind="stable")
        base = np.append(np.full(len(owner), ITEM_MASS), mass - ITEM_MASS * had)[order]
        return [
            replace(items, keys=keys[order], base=base, cell=items.cell + owner[items.cell]),
            replace(totals, base=mass),
        ]

    def posterior(
        self, sums: np.ndarray, base: np.ndarray, values: Values, rng: np.random.Generator
    ) -> Values:
        return {}
