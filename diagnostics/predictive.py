"""Prior and posterior predictive checks: does the model make logs like the real one?

Both checks simulate new households from the NumPyro declaration, with the lengths and visits of real
accounts. The posterior check takes the hyperparameters and topics from the fit's draws. Persons are drawn
afresh, since a replicate that reused each fitted person would copy the data and could hardly fail.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..data.baskets import DAY
from ..data.errors import InputError
from ..data.events import EventLog
from ..inference.evaluation.persons import person_rows
from ..inference.fitted import Fitted
from ..inference.runtime import exclusive_runtime
from ..models.catalog import BAYESIAN
from ..models.persons.clock import hour_of
from ..models.persons.evidence import accounts_of
from ..models.persons.gaussian import Period
from ..models.persons.groups import places
from ..models.persons.own import edits_of

logger = logging.getLogger("housemates")

WANTED = "predictive checks"
KINDS = ("prior", "posterior")
MOST_EVENTS = 4_000
MOST_ACCOUNTS = 100
TOP_ITEMS = 100  # a tenth of the catalogue, up to this many; more would hold every event of the sample
LONGEST_ACCOUNT = 400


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


def item_statistics(log: EventLog) -> dict[str, float]:
    """How accounts repeat themselves and each other. A step is two items in a row."""
    width = np.int64(len(log.items))
    counts = np.sort(np.bincount(log.item, minlength=width))[::-1]
    steps = (log.item[:-1] * width + log.item[1:])[np.diff(log.account) == 0]
    figures = {
        "share of repeats": 1 - len(np.unique(log.account * width + log.item)) / len(log),
        "share of the top items": counts[: min(-(-width // 10), TOP_ITEMS)].sum() / len(log),
    }
    if len(steps):
        figures["share of steps taken before"] = 1 - len(np.unique(steps)) / len(steps)
    return figures


def calendar_statistics(log: EventLog) -> dict[str, float]:
    """How an account's events spread over the calendar, and how they bunch."""
    follows = np.diff(log.account) == 0
    if log.time is None or not follows.any():
        return {}
    spreads = pd.Series(log.time / DAY).groupby(log.account).std()
    return {
        "days of spread in an account": float(np.nanmedian(spreads)),
        "share of gaps under a day": float(np.mean(np.diff(log.time)[follows] < DAY)),
    }


def clock_statistics(account: np.ndarray, hour: np.ndarray) -> dict[str, float]:
    """The length of an account's mean clock hand: 1 if it keeps to one hour, near 0 if it keeps to none."""
    angle = 2 * np.pi * hour / 24
    hands = np.hypot(np.bincount(account, np.cos(angle)), np.bincount(account, np.sin(angle)))
    return {"concentration by time of day": hands.sum() / len(account)}


def column_statistics(
    name: str, account: np.ndarray, values: np.ndarray, is_circular: bool
) -> dict[str, float]:
    """Where a column's values lie, and how they spread within an account. Circular ones are angles."""
    if not len(values):
        return {}
    if is_circular:
        ((title, length),) = clock_statistics(account, values * 24 / (2 * np.pi)).items()
        return {title if name == "hour" else f"concentration of {name}": length}
    spreads = pd.Series(values, dtype=float).groupby(account).std(ddof=0)
    return {
        f"mean {name}": float(values.mean()),
        f"spread of {name} in an account": float(np.median(spreads)),
    }


def why_not_checked(fit: Fitted) -> str | None:
    """Why a fit has no predictive checks, or None if it has."""
    if fit.method not in BAYESIAN:
        return f"{fit.model} is not fitted by a Bayesian method, so it has no predictive checks."
    if fit.model_file is not None:
        from ..inference.own_model import declaration_of

        try:
            declaration_of(fit, WANTED)
        except InputError as error:
            return str(error)
    return None


def predictive_check(
    fit: Fitted, kind: Literal["prior", "posterior"] = "posterior", *, copies: int = 24, seed: int = 0
) -> Check:
    """Simulate copies of some of a fit's accounts, and set their statistics beside the real ones'.

    Args:
        fit: A fit by a Bayesian method.
        kind: Whether the hyperparameters and topics come from the "prior" or the "posterior".
        copies: How many times to simulate the accounts.
        seed: For the simulation.

    Returns:
        A `Check`, whose `table` says which statistics lie within the copies' range.

    Example:
        >>> housemates.predictive_check(fit, "prior").table  # doctest: +SKIP
    """
    return planned_checks(fit, [kind], copies, seed)()[0]


def planned_checks(
    fit: Fitted, kinds: Sequence[str] = KINDS, copies: int = 24, seed: int = 0
) -> Callable[[], list[Check]]:
    """The work of a check of each of `kinds`, for any thread to do. Most of it is XLA's compiling."""
    if reason := why_not_checked(fit):
        raise InputError(reason)
    if set(kinds) - set(KINDS) or copies < 1:
        raise InputError("A predictive check is of kind prior or posterior, with at least one copy.")
    from ..inference.own_model import declaration_of
    from .replicates import replicates

    (model, priors), log, evidence = declaration_of(fit, WANTED), _some_accounts(fit.log), fit.evidence
    edits = edits_of(evidence)
    draws = np.arange(copies) * len(fit.draws) // copies
    shared = fit.draws.hyperparameters | {"topic_items": fit.draws.topic_items}
    # Lists of views, since a draw of the topics can be 100 MB.
    given: dict[str, Any] = {name: [each[at] for at in draws] for name, each in shared.items()}
    period = evidence.find(Period)
    is_timed = evidence.sittings is None and period is not None and period.name not in edits.changed
    clock = None if "hour" in edits.changed else evidence.observe(log).tables.get("hour", [None])[0]

    def statistics(copy: EventLog, hour: np.ndarray | None = None) -> dict[str, float]:
        figures = item_statistics(copy) | (calendar_statistics(copy) if is_timed else {})
        if clock is not None:
            figures |= clock_statistics(
                clock.account[clock.cell], clock.bin[clock.cell] if hour is None else hour
            )
        elif is_timed and "hour" not in edits.columns and log.has_clock and copy.time is not None:
            # A prior may simulate times far past any calendar.
            figures |= clock_statistics(copy.account, hour_of(copy.time % DAY))
        return figures | (_persons(copy) if evidence.seating else {})

    @exclusive_runtime()
    def checks() -> list[Check]:
        turns = [kind == "posterior" for kind in kinds]
        rows, real, columns = [], statistics(log), {}
        for run in replicates(model, priors, evidence, log, copies, seed, given, turns):
            rows.append(statistics(run.log, run.values.get("hour")))
            for name, each in (columns := run.columns).items():
                rows[-1] |= column_statistics(name, each.account, each.copy, each.is_circular)
        for name, each in columns.items():
            real |= column_statistics(name, each.account, each.real, each.is_circular)
        if left_out := {*edits.changed, *edits.columns} - {*columns, evidence.tastes.name}:
            logger.warning(
                f"The predictive checks cannot simulate what {fit.model_file} makes of "
                f"{', '.join(sorted(left_out))}. They can for a likelihood that is given to `batch.observe`."
            )
        tables = [pd.DataFrame(rows[turn :: len(kinds)]) for turn in range(len(kinds))]
        return [Check(kind, real, table) for kind, table in zip(kinds, tables, strict=True)]

    return checks


def _persons(log: EventLog) -> dict[str, float]:
    if log.person is None or log.person.min() < 0:
        return {}
    return {
        "persons in an account": len(person_rows(log.account, log.person)[1]) / len(np.unique(log.account))
    }


def _some_accounts(log: EventLog) -> EventLog:
    """Accounts chosen by lot, few and short enough that a check costs the same for any log."""
    order = np.random.default_rng(0).permutation(len(log.accounts))[:MOST_ACCOUNTS]
    totals = np.cumsum(np.minimum(np.diff(log.starts), LONGEST_ACCOUNT)[order])
    accounts = np.sort(order[totals <= MOST_EVENTS])
    return accounts_of(
        log, accounts, np.isin(log.account, accounts) & (places(log.account) < LONGEST_ACCOUNT)
    )
