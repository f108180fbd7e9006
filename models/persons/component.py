"""What a kind of evidence about persons must say of itself. Every method and every answer reads only this.

A person's sufficient statistics are sums over their events, kept in cells. So a component says what each
event adds to which cell, and how likely that is given the sums so far. The rest is the same for all.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from .arithmetic import Real
from .groups import distinct, previous, ranks

if TYPE_CHECKING:
    from ..priors import CheckedPriors
    from .plates import Plates

# log p(`amounts` | a cell's `sums`), given the cell's `base` and the hyperparameters in `prior`. It is plain
# arithmetic on what it indexes from them. Each has up to three sums and four hyperparameters.
Predictive = Callable[[Any, Any, Real, Any], Real]
Values = Mapping[str, Any]  # hyperparameters by name
BIN_BITS = 32


class Readings(NamedTuple):
    """The columns of some events, or of some queries. Either may lack any of them."""

    time: np.ndarray  # NaN where not given
    item: np.ndarray  # `UNKNOWN` where not given
    cues: Mapping[str, np.ndarray]
    numbers: Mapping[str, np.ndarray]

    @classmethod
    def of_events(cls, log: EventLog, events: np.ndarray) -> Self:
        time = np.full(len(events), np.nan) if log.time is None else log.time[events]
        return cls(time, log.item[events], log.cues_at(events), log.numbers_at(events))

    @classmethod
    def of_queries(cls, queries: Queries) -> Self:
        return cls(queries.time, np.full(len(queries), UNKNOWN), queries.cues, queries.numbers)

    def cue(self, name: str) -> np.ndarray:
        return self.cues[name] if name in self.cues else np.full(len(self.time), UNKNOWN)

    def number(self, name: str) -> np.ndarray:
        return self.numbers[name] if name in self.numbers else np.full(len(self.time), np.nan)


class Observations(NamedTuple):
    """What components count: a model's viewings, or else its single events. Arrays are [observation]."""

    readings: Readings
    account: np.ndarray
    unit: np.ndarray  # one person makes a whole unit
    link: np.ndarray  # the chance that it goes on with a sitting
    is_return: np.ndarray  # whether the account has had its item before
    contrast: np.ndarray  # from 0 to 1: how far its account has several things going on at a time
    run: np.ndarray  # a key that the viewings of one run share


@dataclass(frozen=True)
class Power:
    """The power on each observation's likelihood. By default every one counts once.

    A viewing counts for `opening` if it opens a sitting, and for `going_on` if it does not. An evening spent
    on a series says little that the evening before did not, so from the second, a run's k-th viewing counts
    for only `later` / k^`decay` of that.
    """

    opening: float = 1.0
    going_on: float = 1.0
    later: float = 1.0
    decay: float = 0.0
    by_contrast: bool = False  # whether `later` holds only as far as the account has contrast

    def of(self, seen: Observations, *keys: np.ndarray) -> np.ndarray:
        """The power of each observation. k counts those of its run that have the same `keys`."""
        power = self.opening + (self.going_on - self.opening) * seen.link
        if (self.later, self.decay, self.by_contrast) == (1, 0, False):
            return power
        later = self.later * (1.0 + ranks(seen.account, seen.run, *keys)) ** -self.decay
        later *= seen.contrast if self.by_contrast else 1
        return power * np.where(previous(seen.account, seen.run) == UNKNOWN, 1, later)


class Term(NamedTuple):
    """One factor of a component's marginal likelihood, which is a product over cells and persons."""

    predictive: Predictive
    hyperparameters: tuple[str, ...]  # the names of the priors, in the order in which it indexes them

    def prior(self, values: Values) -> list[Any]:
        return [values[name] for name in self.hyperparameters]

    def marginal(self, sums: np.ndarray, base: Real, values: Values) -> np.ndarray:
        """The log density of `sums` [sum, ...], with the parameters integrated out."""
        return self.predictive(np.zeros(len(sums)), sums, base, self.prior(values))


class Entries(NamedTuple):
    """What each observation or query adds to one term."""

    bin: np.ndarray  # which of its account's cells, from 0; `UNKNOWN` if it adds nothing
    amounts: np.ndarray  # [sum, entry]; or [sum], if every entry adds the same


@dataclass(frozen=True, eq=False)
class Table:
    """A term's cells in a log, and what each unit adds to them. Cells are sorted by account and bin."""

    term: Term
    keys: np.ndarray  # [cell] the account, and below it the bin
    base: np.ndarray  # [cell] a number that the term's formula is given
    unit: np.ndarray  # [entry]
    cell: np.ndarray  # [entry]
    amounts: np.ndarray  # [sum, entry]

    @classmethod
    def of(cls, term: Term, account: np.ndarray, unit: np.ndarray, entries: Entries, power: Real = 1) -> Self:
        """A cell for each bin that an account uses, with a base of 1."""
        kept = np.flatnonzero((entries.bin != UNKNOWN) & (power > 0))
        bins = entries.bin[kept]
        width = np.int64(bins.max(initial=0)) + 1
        keys, cell = distinct(account[kept] * width + bins)
        amounts = (entries.amounts.reshape(len(entries.amounts), -1) * (power * np.ones(len(unit))))[:, kept]
        return cls(term, cell_keys(*np.divmod(keys, width)), np.ones(len(keys)), unit[kept], cell, amounts)

    @property
    def account(self) -> np.ndarray:
        return self.keys >> BIN_BITS

    @property
    def bin(self) -> np.ndarray:
        return self.keys & ((1 << BIN_BITS) - 1)

    def by_account(self, by_cell: np.ndarray) -> np.ndarray:
        """[account, ...], for a table with at most one cell in each."""
        found = np.zeros((self.account.max(initial=0) + 1, *by_cell.shape[1:]))
        found[self.account] = by_cell
        return found

    def sums(self, place: np.ndarray, size: int) -> np.ndarray:
        """[sum, place]: the totals of the entries at each `place` [entry]."""
        return np.array([np.bincount(place, each, size) for each in self.amounts], float)

    def by_person(self, person: np.ndarray, persons: int) -> np.ndarray:
        """[sum, cell, person]: the sufficient statistics, given each unit's `person`."""
        sums = self.sums(self.cell * np.int64(persons) + person[self.unit], len(self.keys) * persons)
        return sums.reshape(len(self.amounts), len(self.keys), persons)


def cell_keys(account: np.ndarray, bin: np.ndarray | int) -> np.ndarray:
    return (account.astype(np.int64) << BIN_BITS) + bin


class Hint(NamedTuple):
    """Where SVI and NUTS start a site."""

    value: Any  # for a site on the simplex, counts; for a Gamma, the exposure
    weight: Any = None  # the count behind a fraction or a Gamma, or else a precision in unconstrained space


@dataclass(frozen=True)
class Component:
    """A kind of evidence. Its fields are saved with a fit, so they are numbers, text and `Power`s."""

    name: str
    power: Power = Power()

    axis: ClassVar[str | None] = None  # ArviZ's name for its bins, if it has more than one

    @property
    def terms(self) -> Sequence[Term]:
        raise NotImplementedError

    def entries(self, readings: Readings) -> Sequence[Entries]:
        """For each term, what each of some events or queries adds to it."""
        raise NotImplementedError

    def tables(self, seen: Observations) -> list[Table]:
        """For each term, its sufficient statistics in a log."""
        power, pairs = self.power.of(seen), zip(self.terms, self.entries(seen.readings), strict=True)
        return [Table.of(term, seen.account, seen.unit, entries, power) for term, entries in pairs]

    def sites(self, batch: "Plates", priors: "CheckedPriors") -> Any:
        """Sample each person's parameters in NumPyro, and return the log-likelihoods [unit, person]."""
        raise NotImplementedError

    def posterior(
        self, sums: np.ndarray, base: np.ndarray, values: Values, rng: np.random.Generator
    ) -> Values:
        """A draw of the parameters, by name, for each of the first term's `sums` [sum, cell and person]."""
        return {}

    def labels(self, log: EventLog) -> np.ndarray | None:
        """What ArviZ calls each bin along `axis`."""
        return None

    def hints(self, tables: Sequence[Table], sums: Sequence[np.ndarray], values: Values) -> dict[str, Hint]:
        """Where its sites start, given each table's `sums` [sum, cell, person]. Any site may go without."""
        return {}

    def point_predictive(self, parameters: Values, entries: Entries) -> np.ndarray | None:
        """A query's log-likelihood under `parameters` from SVI, NUTS or EM; None to use the predictive."""
        return None

    def simulate(self, sites: Values, table: Table, person: np.ndarray, rng: np.random.Generator) -> Real:
        """A value for each entry of the first table, made by its `person`; None if it is not simulated."""
        return None
