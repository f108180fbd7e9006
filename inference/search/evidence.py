"""How well a group of events hangs together as one person's, with that person's parameters summed out.

Each part keeps statistics that add over events, so that any grouping is scored from their sums.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import owners, starts_of

Values = Mapping[str, float]


class Part(Protocol):
    @property
    def statistics(self) -> Any:
        """[event, feature], dense or sparse."""
        ...

    @property
    def hyperparameters(self) -> tuple[str, ...]: ...

    def evidence(self, sums: Any, values: Values) -> np.ndarray:
        """The log marginal likelihood of each row of summed statistics."""
        ...

    def evidence_given(self, sums: Any, wholes: Any, host: np.ndarray, values: Values) -> np.ndarray:
        """The log predictive of each row of `sums`, given the rest of its row `host` of `wholes`."""
        ...


class _Dense:
    """A part with a few statistics, which are cheap to copy."""

    def evidence_given(self: Any, sums: Any, wholes: Any, host: np.ndarray, values: Values) -> np.ndarray:
        return self.evidence(wholes, values)[host] - self.evidence(wholes[host] - sums, values)


def group_sums(group: np.ndarray, statistics: Any, groups: int = 0) -> Any:
    """The rows of `statistics` added up by group."""
    return membership(group, groups) @ statistics


def membership(group: np.ndarray, groups: int = 0) -> Any:
    """[group, row], 1 where the row is in the group."""
    shape = (max(groups, group.max() + 1), len(group))
    return sparse.csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)), shape).tocsr()


@dataclass(frozen=True, eq=False)
class Counts:
    """A category for each event, under a Dirichlet prior of `base` times the hyperparameter `name`."""

    category: np.ndarray  # `UNKNOWN` where the event shows none
    base: np.ndarray
    name: str

    @cached_property
    def statistics(self) -> Any:
        shown = self.category != UNKNOWN
        entries = (np.ones(shown.sum()), self.category[shown], starts_of(shown))
        return sparse.csr_array(entries, (len(shown), len(self.base)))

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        return (self.name,)

    def evidence(self, sums: Any, values: Values) -> np.ndarray:
        strength, rows = values[self.name], len(sums.indptr) - 1
        row, total = owners(sums.indptr), self._total * strength
        terms = _log_rising(self.base[sums.indices] * strength, sums.data)
        return (
            np.bincount(row, terms, rows)
            + gammaln(total)
            - gammaln(total + np.bincount(row, sums.data, rows))
        )

    def evidence_given(self, sums: Any, wholes: Any, host: np.ndarray, values: Values) -> np.ndarray:
        """It reads only the categories that a row has, where the host may have thousands."""
        strength, row, width = values[self.name], owners(sums.indptr), len(self.base)
        wholes = wholes.sorted_indices()
        places = (owners(wholes.indptr) * width + wholes.indices).searchsorted(
            host[row] * width + sums.indices
        )
        terms = _log_rising(self.base[sums.indices] * strength + (wholes.data[places] - sums.data), sums.data)
        total = self._total * strength + wholes.sum(1)[host]
        return np.bincount(row, terms, len(host)) + gammaln(total - sums.sum(1)) - gammaln(total)

    @cached_property
    def _total(self) -> float:
        return self.base.sum()


def _log_rising(prior: np.ndarray, count: np.ndarray) -> np.ndarray:
    """log Γ(prior + count) − log Γ(prior). Most counts are 1 or 2, for which a logarithm is far quicker."""
    terms = np.log(prior * np.where(count == 2, prior + 1, 1))
    rest = np.flatnonzero((count != 1) & (count != 2))
    terms[rest] = gammaln(prior[rest] + count[rest]) - gammaln(prior[rest])
    return terms


@dataclass(frozen=True, eq=False)
class Period(_Dense):
    """A Gaussian over time under a normal-inverse-gamma prior."""

    time: np.ndarray
    timed: np.ndarray
    hyperparameters = ("time_center", "time_strength", "time_dof", "time_spread")

    @cached_property
    def statistics(self) -> np.ndarray:
        return self.timed[:, None] * self.time[:, None] ** np.arange(3)

    def posterior(self, sums: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        """The center, strength, degrees of freedom and spread, given each row's events."""
        center, strength, dof, spread = (values[name] for name in self.hyperparameters)
        count, total, squares = sums.T
        mean = total / np.maximum(count, 1e-12)
        scatter = np.maximum(squares - total * mean, 0)
        pull = count / (strength + count)
        shift = mean - center
        return (
            center + pull * shift,
            strength + count,
            dof + count,
            spread + scatter + strength * pull * shift**2,
        )

    def evidence(self, sums: Any, values: Values) -> np.ndarray:
        def normaliser(sums: np.ndarray) -> np.ndarray:
            _, strength, dof, spread = self.posterior(sums, values)
            return gammaln(dof / 2) - (dof * np.log(np.pi * spread) + np.log(strength)) / 2

        return normaliser(sums) - normaliser(np.zeros((1, 3)))


@dataclass(frozen=True, eq=False)
class Seating(_Dense):
    """The Chinese restaurant's chance of a grouping. `seats` marks the events that pick a person."""

    seats: np.ndarray
    account: np.ndarray
    hyperparameters = ("concentration",)

    @property
    def statistics(self) -> np.ndarray:
        return self.seats[:, None].astype(float)

    def evidence(self, sums: Any, values: Values) -> np.ndarray:
        return np.log(values["concentration"]) + gammaln(np.maximum(sums[:, 0], 1))

    def normaliser(self, values: Values) -> float:
        """The part of the log chance that no grouping changes."""
        concentration = values["concentration"]
        return (gammaln(concentration) - gammaln(concentration + np.bincount(self.account, self.seats))).sum()
