"""Two studies of whether a model's probabilities about persons can be believed.

Each takes a log with known persons, which in a frame or a file are in `person_column`. Without any, it takes
the accounts for single users and merges them. The fits never see the known persons. `options` go to `fit`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..api import fit
from ..data.building import Coded, build_log, columns_of
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.options import ReadOptions
from ..data.reading import read_events
from ..data.splits import merge_accounts
from ..data.vocabulary import UNKNOWN
from ..diagnostics import plots
from ..diagnostics.plots.style import GREY, colour, figure, styled
from ..inference.evaluation.persons import person_rows
from ..inference.repeats import COMMON_REPEATS, repeat_share

logger = logging.getLogger("housemates")


@dataclass(frozen=True, eq=False)
class Study:
    """A tidy table, its figure, and the finding in a sentence."""

    table: pd.DataFrame
    figure: Figure
    summary: str


def calibration_study(
    events: Any, *, person_column: str | None = None, seed: int = 0, **options: Any
) -> Study:
    """How often `assign` is right at each stated probability, once labels are best matched one to one."""
    log = _read(events, person_column)
    if log.person is None:
        log = _merged(log, seed, None)
    scores = fit(log, seed=seed, anchors=False, **options).score_persons()
    found = scores.calibration
    summary = (
        f"The expected calibration error is {found.error:.3f} over {scores.events:,} events, of which "
        f"{scores.metrics['accuracy'].mean:.1%} were given to the right person."
    )
    return Study(found.bins, plots.calibration(found), summary)


def shared_share_study(
    events: Any,
    *,
    person_column: str | None = None,
    shares: Sequence[float] = (0.0, 0.1, 0.5),
    seeds: Sequence[int] = (0,),
    **options: Any,
) -> Study:
    """Merge single users so that each of `shares` of accounts is shared, and estimate that share back."""
    if not len(shares) or not len(seeds) or not all(0 <= share <= 1 for share in shares):
        raise InputError("The study needs at least one seed, and shares between 0 and 1.")
    users, rows = _single_users(_read(events, person_column)), []
    for share in shares:
        for seed in seeds:
            log = _merged(users, seed, share)
            assert log.person is not None
            truth = np.mean(np.bincount(person_rows(log.account, log.person)[1]) > 1)
            mean, low, high = fit(log, seed=seed, anchors=False, **options).shared_share()
            rows.append((share, seed, len(log.accounts), truth, mean, low, high, mean - truth))
    table = pd.DataFrame(
        rows, columns=["share", "seed", "accounts", "truth", "estimate", "low", "high", "error"]
    )
    covered = table["truth"].between(table["low"], table["high"]).sum()
    summary = (
        f"The estimated share of shared accounts was at most {100 * table['error'].abs().max():.1f} points "
        f"from the truth. Its 90% interval held the truth in {covered} of {len(table)} fits."
    )
    return Study(table, _share_plot(table), summary)


def _read(events: Any, person_column: str | None) -> EventLog:
    log = (
        events
        if isinstance(events, EventLog)
        else read_events(events, ReadOptions(person_column=person_column))
    )
    if log.person is None:
        logger.warning(
            "No column of known persons was named, so each account is taken for one user, and merged."
        )
    return log


def _single_users(log: EventLog) -> EventLog:
    """The log with each known person as an account of their own."""
    if log.person is None:
        return log
    known = log.take((log.person != UNKNOWN) & (log.account != UNKNOWN))
    assert known.person is not None
    users = person_rows(known.account, known.person)[0].astype(np.int32)
    return build_log(columns_of(replace(known, person=None)) | {"account": Coded.numbered(users)}, log.source)


def _merged(users: EventLog, seed: int, share: float | None) -> EventLog:
    """Where users never repeat an item, neither may an account, or each repeat would betray a second user."""
    return merge_accounts(users, seed, overlap=repeat_share(users) >= COMMON_REPEATS, shared=share)


@styled()
def _share_plot(table: pd.DataFrame) -> Figure:
    made, ((axes,),) = figure(width=4.4, height=4.2)
    top = min(table[["truth", "high"]].to_numpy().max() + 0.1, 1.02)
    axes.plot([0, top], [0, top], color=GREY, linestyle=":", label="perfect")
    axes.vlines(table["truth"], table["low"], table["high"], color=colour(0))
    axes.plot(
        table["truth"],
        table["estimate"],
        "o",
        color=colour(0),
        markersize=4,
        label="estimate, with 90% interval",
    )
    axes.set(xlabel="true share of shared accounts", ylabel="estimated share", aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="lower right")
    return made
