"""How far the runs of one fit agree on who made each event."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import fdtri

from ...data.events import EventLog
from ..labelling.alignment import match_persons
from ..posterior import Posterior
from .persons import matched

MOST_DISAGREEMENT = 0.05  # of events, between runs, beyond that between draws of one run
FALSE_ALARMS = 0.001  # the level of the F test in each account
EVENTS_COMPARED, RUNS_COMPARED = 100_000, 4


@dataclass(frozen=True)
class Agreement:
    """The share of events on whose person two draws agree, after the best matching of labels."""

    between: float  # draws of different runs
    within: float  # a run's first and last draws, which differ by the posterior's own spread

    @classmethod
    def of(cls, account: np.ndarray, runs: Sequence[Sequence[np.ndarray]]) -> Self | None:
        """From each run's kept labels [draw][event]. None with one run, or one draw of each."""
        if len(runs) < 2 or len(runs[0]) < 2:
            return None

        def share(*pair: np.ndarray) -> float:
            return float(matched(*(each[:EVENTS_COMPARED].astype(int) for each in (account, *pair))).mean())

        between = [share(one[-1], other[-1]) for one, other in combinations(runs[:RUNS_COMPARED], 2)]
        within = [share(each[0], each[-1]) for each in runs[:RUNS_COMPARED]]
        return cls(float(np.mean(between)), float(np.mean(within)))

    @property
    def close(self) -> bool:
        return self.within - self.between <= MOST_DISAGREEMENT

    def __str__(self) -> str:
        return (
            f"Draws from different runs agree on who made {self.between:.0%} of events, "
            f"and draws from one run on {self.within:.0%}."
        )


def disputed_accounts(log: EventLog, posterior: Posterior) -> np.ndarray:
    """The accounts that some run reads in another way than the rest, the most disputed first.

    Each draw gives some share of an account's events to the persons that users are shown. Runs disagree
    where their means of that share are far apart, and by more than each run's own spread explains.
    """
    draws, shown = posterior.draws, posterior.labelling.persons(log)
    runs, sizes = int(draws.chain.max()) + 1, np.maximum(np.diff(log.starts), 1)
    if runs == 1 or len(draws) < 2 * runs or not draws.labels.any():
        return np.zeros(0, int)

    def share(number: int) -> np.ndarray:
        rows = draws.event_rows(log, number)
        partner = match_persons(rows, shown, len(draws.weight))
        return np.bincount(log.account, partner[rows] == shown, len(sizes)) / sizes

    shares = np.array([share(number) for number in range(len(draws))]).reshape(runs, -1, len(sizes))
    means = shares.mean(axis=1)
    limit = fdtri(runs - 1, len(draws) - runs, 1 - FALSE_ALARMS) * runs / len(draws)
    stands_out = means.var(axis=0, ddof=1) > limit * shares.var(axis=1, ddof=1).mean(axis=0)
    apart = np.ptp(means, axis=0) * stands_out
    return np.argsort(-apart, kind="stable")[: np.count_nonzero(apart > MOST_DISAGREEMENT)]
