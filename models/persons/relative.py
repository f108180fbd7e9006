"""A cue such as the device, which a person likes more or less than the account does at that time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .arithmetic import Real, log, log_rising
from .categorical import log_gammas
from .clock import week_of
from .component import Component, Entries, Hint, Observations, Readings, Table, Term, Values
from .groups import numbered, owners

if TYPE_CHECKING:
    from ..priors import CheckedPriors
    from .plates import Plates

ONE_USE = np.array([1.0, 0.0])
LEAST_SHARE = 0.02  # of the account's use at a time, under which a value is taken not to be on offer


def gamma_poisson(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    """Counts n against exposures e, under a rate with the prior Gamma(strength, strength)."""
    shape, rate = prior[0] + sums[0], prior[0] + sums[1]
    return log_rising(shape, amounts[0]) + shape * log(rate) - (shape + amounts[0]) * log(rate + amounts[1])


@dataclass(frozen=True)
class Relative(Component):
    """A person's uses of each value are Poisson, with mean liking · what the account's shares predict.

    Those shares are of the surrounding `weeks`. An old phone and the new one never compete, so using one
    after the other is no sign of a second person. `name` is the cue's column.
    """

    weeks: float = 3.0  # the standard deviation of the window

    @property
    def strength(self) -> str:
        """The name of its prior."""
        return f"{self.name}_strength"

    @property
    def axis(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return f"{self.name}_id"

    @property
    def terms(self) -> Sequence[Term]:
        return [Term(gamma_poisson, (self.strength,))]

    def entries(self, readings: Readings) -> Sequence[Entries]:
        """A query has a count and no exposure: a person's likings average about 1 over what is on offer."""
        return [Entries(readings.cue(self.name), ONE_USE)]

    def labels(self, log: EventLog) -> np.ndarray | None:
        names = log.cues[self.name].vocabulary
        return names.labels(np.arange(len(names)))

    def tables(self, seen: Observations) -> list[Table]:
        value = seen.readings.cue(self.name)
        power = self.power.of(seen, value)
        shown = np.flatnonzero((value != UNKNOWN) & (power > 0))
        account, unit, value, power = (each[shown] for each in (seen.account, seen.unit, value, power))
        shares, week = self._shares(account, week_of(seen.readings.time[shown]), value, power)
        # A unit's exposures are added up here, since each viewing has one for every value on offer.
        units, own = np.unique(unit, return_inverse=True)
        exposure: Any = sparse.csr_array((power, (own, week)), shape=(len(units), shares.shape[0])) @ shares
        exposed, unit_account = owners(exposure.indptr), np.zeros(len(units), account.dtype)
        unit_account[own] = account
        amounts = np.zeros((2, len(shown) + len(exposed)))
        amounts[0, : len(shown)], amounts[1, len(shown) :] = power, exposure.data
        entries, owner = Entries(np.append(value, exposure.indices), amounts), np.append(own, exposed)
        return [Table.of(self.terms[0], unit_account[owner], units[owner], entries)]

    def _shares(
        self, account: np.ndarray, week: np.ndarray, value: np.ndarray, power: np.ndarray
    ) -> tuple[Any, np.ndarray]:
        """[account's week, value]: the shares around each week that an account uses; and each one's row."""
        week = week - week.min(initial=0)
        row, owner = numbered(account, week)
        when, reach = np.zeros(len(owner)), int(2.5 * self.weeks)
        when[row] = week
        here = np.arange(len(owner)).repeat(2 * reach + 1)
        near = here + np.tile(np.arange(-reach, reach + 1), len(owner))
        inside = (near >= 0) & (near < len(owner))
        here, near = here[inside], near[inside]
        weight = np.exp(-(((when[here] - when[near]) / self.weeks) ** 2) / 2) * (owner[here] == owner[near])
        window = sparse.csr_array((weight, (here, near)), shape=(len(owner), len(owner)))
        uses = sparse.csr_array((power, (row, value)), shape=(len(owner), value.max(initial=0) + 1))
        shares: Any = window @ uses
        for least in (LEAST_SHARE, 0):
            shares.data /= shares.sum(axis=1)[owners(shares.indptr)]
            shares.data[shares.data < least] = 0
            shares.eliminate_zeros()
        return shares, row

    def sites(self, batch: "Plates", priors: "CheckedPriors") -> Any:
        import jax.numpy as jnp
        import numpyro.distributions as dist

        from ..priors import hyperparameter
        from .distributions import TINY

        (table,), strength = batch.tables[self.name], hyperparameter(priors, self.strength)
        liking = batch.sample_cells(f"{self.name}_liking", table, dist.Gamma(strength, strength))[table.cell]
        count, exposure = table.amounts[..., None]
        return batch.by_unit(table, count * jnp.log(liking + TINY) - exposure * liking)

    def posterior(
        self, sums: np.ndarray, base: np.ndarray, values: Values, rng: np.random.Generator
    ) -> Values:
        """The liking times the exposure: in proportion to the person's expected uses."""
        strength = values[self.strength]
        return {
            self.name: np.exp(log_gammas(strength + sums[0], rng)) / (strength + sums[1]) * (sums[1] + 1e-9)
        }

    def hints(self, tables: Sequence[Table], sums: Sequence[np.ndarray], values: Values) -> dict[str, Hint]:
        return {f"{self.name}_liking": Hint(sums[0][1], sums[0][0])}
