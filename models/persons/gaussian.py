"""A number that is normal around each person's own mean, such as the time of their events."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .arithmetic import Real, log, log_rising
from .component import Component, Entries, Hint, Observations, Readings, Table, Term, Values
from .groups import places

if TYPE_CHECKING:
    from ..priors import CheckedPriors
    from .plates import Plates

LOG_PI = math.log(math.pi)
PRIORS = ("center", "strength", "dof", "spread")  # the paper's ν, ξ, η and ρ


def updated(count: Real, total: Real, squares: Real, prior: Any) -> tuple[Real, Real, Real, Real]:
    """The normal-inverse-gamma posterior ν', ξ', η' and ρ', from the values' count, sum and squares."""
    center, strength = prior[0], prior[1] + count
    shift = total - count * center
    scatter = squares - center * (total + shift) - shift * shift / strength
    return center + shift / strength, strength, prior[2] + count, prior[3] + scatter * (scatter > 0)


def student(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    """For one value, the paper's Student-t."""
    _, strength, dof, spread = updated(sums[0], sums[1], sums[2], prior)
    after = updated(sums[0] + amounts[0], sums[1] + amounts[1], sums[2] + amounts[2], prior)
    widening = dof * log(spread) - after[2] * log(after[3]) - log(after[1] / strength)
    return log_rising(dof / 2, amounts[0] / 2) + (widening - amounts[0] * LOG_PI) / 2


def student_curves(sums: np.ndarray, prior: Any) -> np.ndarray:
    """[cell, 4]: all of `student` that one new value leaves alone, for `on_curves` to finish."""
    center, strength, dof, spread = updated(sums[0], sums[1], sums[2], prior)
    _, _, dof, widening = updated(1, 1, 1, (0, strength, dof, 0))  # by a value 1 from the center
    peak = student(sums, (1, center, center**2), 1, prior)
    return np.column_stack([peak, center, spread / widening, dof / 2])


def on_curves(curves: np.ndarray, values: np.ndarray) -> np.ndarray:
    peak, center, width, power = curves.T
    return peak - power * np.log(1 + (values - center) ** 2 / width)


def normal(amounts: Any, mean: Real, scale: Real) -> Real:
    """The log-likelihood of `amounts` given the parameters. It is centred first, for float32's sake."""
    count, value = amounts[0], amounts[1] / (amounts[0] + 1e-30)
    return -count * (log(scale) + (LOG_PI + math.log(2) + ((value - mean) / scale) ** 2) / 2)


@dataclass(frozen=True)
class Gaussian(Component):
    """variance ~ InverseGamma(`NAME_dof` / 2, `NAME_spread` / 2), mean ~ Normal(`NAME_center`, variance /
    `NAME_strength`). Its values are the log's numeric column `name`, unless a subclass says otherwise.
    """

    def values(self, readings: Readings) -> np.ndarray:
        """The number of each event or query, or NaN."""
        return readings.number(self.name)

    @property
    def terms(self) -> Sequence[Term]:
        return [Term(student, tuple(f"{self.name}_{each}" for each in PRIORS))]

    def entries(self, readings: Readings) -> Sequence[Entries]:
        values = self.values(readings)
        given = np.isfinite(values)
        values = np.where(given, values, 0)
        return [Entries(np.where(given, 0, UNKNOWN), np.array([given, values, values * values]))]

    def sites(
        self, batch: "Plates", priors: "CheckedPriors", mean_prior: Callable[..., Any] | None = None
    ) -> Any:
        """`mean_prior` takes the center and the scale. A prior `NAME_scale` replaces the inverse-gamma."""
        import numpyro
        import numpyro.distributions as dist

        from ..priors import hyperparameter
        from .distributions import root_inverse_gamma

        center, strength, dof, spread = self.terms[0].hyperparameters
        (table,), own = batch.tables[self.name], getattr(priors, f"{self.name}_scale", None)
        center, strength = hyperparameter(priors, center), hyperparameter(priors, strength)
        own = own or root_inverse_gamma(hyperparameter(priors, dof), hyperparameter(priors, spread))
        with batch.each_person():
            scale: Any = numpyro.sample(f"{self.name}_scale", own)
            mean = numpyro.sample(
                f"{self.name}_mean", (mean_prior or dist.Normal)(center, scale * strength**-0.5)
            )
        return batch.by_unit(
            table, normal(table.amounts[..., None], table.at_entries(mean), table.at_entries(scale))
        )

    def posterior(
        self, sums: np.ndarray, base: np.ndarray, values: Values, rng: np.random.Generator
    ) -> Values:
        center, strength, dof, spread = updated(sums[0], sums[1], sums[2], self.terms[0].prior(values))
        scale = np.sqrt(spread / rng.chisquare(dof))
        return {
            f"{self.name}_mean": rng.normal(center, scale / np.sqrt(strength)),
            f"{self.name}_scale": scale,
        }

    def hints(self, tables: Sequence[Table], sums: Sequence[np.ndarray], values: Values) -> dict[str, Hint]:
        (count, total, squares), prior = sums[0], self.terms[0].prior(values)
        _, _, dof, spread = updated(count, total, squares, prior)
        # The guide adds the prior itself, so these are the values' own mean and spread.
        scale = np.sqrt(np.maximum(spread - prior[3], prior[3] / 100) / np.maximum(count, 1e-3))
        mean = total / np.maximum(count, 1e-9)
        hints = {"scale": (scale, 2 * count), "mean": (mean, count * dof / spread)}
        return {f"{self.name}_{name}": Hint(*map(tables[0].by_account, each)) for name, each in hints.items()}

    def point_predictive(self, parameters: Values, entries: Entries) -> np.ndarray | None:
        if f"{self.name}_mean" not in parameters or f"{self.name}_scale" not in parameters:
            return None
        return normal(entries.amounts, parameters[f"{self.name}_mean"], parameters[f"{self.name}_scale"])

    def simulate(self, sites: Values, table: Table, person: np.ndarray, rng: np.random.Generator) -> Real:
        mean, scale = (
            sites[f"{self.name}_{each}"][table.account[table.cell], person] for each in ("mean", "scale")
        )
        return rng.normal(mean, scale)


@dataclass(frozen=True)
class Period(Gaussian):
    """The time in which a person is active. Times are standardised by `center` and `scale`, in seconds."""

    name: str = "time"
    center: float = 0.0
    scale: float = 1.0
    step: float = 0.0  # to which the log rounds its times

    @classmethod
    def of(cls, log: EventLog, **fields: Any) -> Self:
        """Standardised by the log's own mean and standard deviation."""
        assert log.time is not None
        gaps = np.diff(np.unique(log.time))
        step = float(gaps.min()) if len(gaps) else 1.0
        return cls(center=float(log.time.mean()), scale=float(log.time.std()) or 1.0, step=step, **fields)

    def values(self, readings: Readings) -> np.ndarray:
        return (readings.time - self.center) / self.scale

    def tables(self, seen: Observations) -> list[Table]:
        """Times are spread evenly over their step, or a variance could shrink until a date was a person."""
        offsets = (places(seen.account) * (np.sqrt(5) - 1) / 2) % 1 - 0.5
        readings = seen.readings._replace(time=seen.readings.time + self.step * offsets)
        return super().tables(seen._replace(readings=readings))
