"""Prior and posterior predictive checks: does the model make logs like the real one?

Both checks simulate new households from the NumPyro declaration, with the lengths and visits of real
accounts. The posterior check takes the hyperparameters and topics from the fit's draws. Persons are drawn
afresh, since a replicate that reused each fitted person would copy the data and could hardly fail.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from ...data.baskets import DAY
from ...data.errors import InputError
from ...data.events import EventLog
from ...models.catalog import BAYESIAN, resolve
from ...models.persons.groups import places
from ...models.persons.observed import Calendar
from ...models.persons.stored import named
from .persons import person_rows

if TYPE_CHECKING:
    from ..result import Fit

MOST_EVENTS = 8_000
MOST_ACCOUNTS = 100
LONGEST_ACCOUNT = 1_000
PERSONS = "persons in an account"


@dataclass(frozen=True, eq=False)
class Check:
    """Statistics of real accounts, and of each simulated copy of them."""

    kind: str  # "prior" or "posterior"
    observed: dict[str, float]
    simulated: pd.DataFrame  # [copy, statistic]

    @property
    def table(self) -> pd.DataFrame:
        """For each statistic: the observed value, the copies' range, and whether that holds it."""
        table = pd.DataFrame(
            {"observed": pd.Series(self.observed, index=self.simulated.columns, dtype=float)}
        )
        table = table.assign(
            low=self.simulated.min(), median=self.simulated.median(), high=self.simulated.max()
        )
        inside = table["observed"].between(table["low"], table["high"]).astype("boolean")
        return table.assign(inside=inside.mask(table["observed"].isna())).rename_axis("statistic")


def statistics(log: EventLog, *, calendar: bool, clock: bool) -> dict[str, float]:
    """What a model of households ought to reproduce. `log` is sorted by account and time."""
    width = np.int64(len(log.items))
    counts = np.sort(np.bincount(log.item, minlength=width))[::-1]
    follows = log.account[1:] == log.account[:-1]
    figures = {
        "share of repeats": 1 - len(np.unique(log.account * width + log.item)) / len(log),
        "share of the top tenth of items": counts[: -(-width // 10)].sum() / len(log),
    }
    if follows.any():
        steps = (log.item[:-1] * width + log.item[1:])[follows]
        figures["share of steps taken before"] = 1 - len(np.unique(steps)) / len(steps)
    if log.time is None or not follows.any():
        return figures
    if calendar:
        spread = pd.Series(log.time / DAY).groupby(log.account).std()
        figures["days of spread in an account"] = spread.median()
        figures["share of gaps under a day"] = np.mean(np.diff(log.time)[follows] < DAY)
    if clock:
        angle = 2 * np.pi * log.time / DAY
        hands = np.hypot(np.bincount(log.account, np.cos(angle)), np.bincount(log.account, np.sin(angle)))
        figures["concentration by time of day"] = hands.sum() / len(log)
    return figures


def why_not_checked(fit: "Fit") -> str | None:
    """Why a fit has no predictive checks, or None if it has."""
    if fit.method not in BAYESIAN:
        return f"{fit.model} is not fitted by a Bayesian method, so it has no predictive checks."
    if fit.model_file is not None:
        return f"Predictive checks run the model's code, and a fit does not hold that of {fit.model_file}."
    return None


def predictive_check(
    fit: "Fit", kind: Literal["prior", "posterior"] = "posterior", *, copies: int = 40, seed: int = 0
) -> Check:
    """Simulate `copies` of some of the fit's accounts, and set their statistics beside the real ones'."""
    if reason := why_not_checked(fit):
        raise InputError(reason)
    if kind not in ("prior", "posterior") or copies < 1:
        raise InputError("A predictive check is of kind prior or posterior, with at least one copy.")
    module, log = resolve(fit.traits.module), _some_accounts(fit.log)
    given = None
    if kind == "posterior":
        draws = np.arange(copies) * len(fit.arrays["draw_chain"]) // copies
        shared = named(fit.arrays, "hyper_") | {"topic_items": fit.arrays["topic_items"]}
        given = {name: each[draws] for name, each in shared.items()}
    priors = resolve("models.priors:build")(module.Priors(), fit.priors)
    simulated = resolve("inference.replicates:replicates")(
        module,
        priors,
        module.Settings(**fit.settings),
        log,
        copies,
        seed,
        given,
        Calendar(*fit.arrays["calendar"]),
    )
    parts = {
        "calendar": "row_time_mean" in fit.arrays,
        "clock": fit.log.has_clock and "row_time_mean" in fit.arrays,
    }
    rows = [statistics(each, **parts) | _persons(each) for each in simulated]
    return Check(kind, statistics(log, **parts) | _persons(log), pd.DataFrame(rows))


def _persons(log: EventLog) -> dict[str, float]:
    if log.person is None or log.person.min() < 0:
        return {}
    return {PERSONS: len(person_rows(log.account, log.person)[1]) / len(np.unique(log.account))}


def _some_accounts(log: EventLog) -> EventLog:
    """Accounts chosen by lot, few and short enough that a check costs the same for any log."""
    order = np.random.default_rng(0).permutation(len(log.accounts))[:MOST_ACCOUNTS]
    totals = np.cumsum(np.minimum(np.diff(log.starts), LONGEST_ACCOUNT)[order])
    chosen = log.take(np.isin(log.account, order[totals <= MOST_EVENTS]))
    return chosen.take(places(chosen.account) < LONGEST_ACCOUNT)
