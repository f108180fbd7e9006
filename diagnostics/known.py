"""A fit's persons scored against the persons that its log names."""

from dataclasses import dataclass

import numpy as np

from ..data.errors import InputError
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN
from ..inference.evaluation.intervals import Estimate, rate
from ..inference.evaluation.persons import Calibration, calibration, matched, person_metrics
from ..inference.fitted import Fitted, why_not_scorable

TITLES = {
    "ari": "adjusted Rand index, in shared accounts",
    "accuracy": "events given to the right person",
    "count_exact": "accounts with the right number of persons",
    "count_error": "mean error in the number of persons",
    "single_kept": "single persons kept whole",
}
TITLES_FOR_ONE = {
    "ari": "adjusted Rand index",
    "accuracy": TITLES["accuracy"],
    "count_error": "error in this account's number of persons",
}


@dataclass(frozen=True, eq=False)
class PersonScores:
    """Metrics by the names in `TITLES`, and the calibration of `assign`'s probabilities."""

    events: int  # with a known person
    accounts: int  # with such an event
    metrics: dict[str, Estimate]
    calibration: Calibration

    def rows(self) -> dict[str, str]:
        """Each figure as text, by its title. Those that no account bears on are left out."""
        titles = TITLES if self.accounts > 1 else TITLES_FOR_ONE
        shown = {name: self.metrics[name] for name in titles if not np.isnan(self.metrics[name].mean)}
        rows = {titles[name]: str(each) for name, each in shown.items()}
        return rows | {"expected calibration error": f"{self.calibration.error:.3f}"}

    def __str__(self) -> str:
        lines = (f"  {title:<43}{text}" for title, text in self.rows().items())
        return "\n".join(
            [f"Against the known persons of {counted(self.events, 'event')} (95% intervals):", *lines]
        )


def why_not_scored(fit: Fitted) -> str | None:
    """Why a fit cannot be scored against known persons, or None if it can."""
    return why_not_scorable(fit.model, fit.log, fit.anchored)


def score_persons(fit: Fitted) -> PersonScores:
    """Score who made each event, over the events whose person is known."""
    if reason := why_not_scored(fit):
        raise InputError(reason)
    assert fit.log.person is not None
    account, truth, found = fit.log.account, fit.log.person, fit.labelling.label.astype(int)
    right = matched(account, truth, found)
    return PersonScores(
        events=int(np.sum(truth != UNKNOWN)),
        accounts=len(np.unique(account[truth != UNKNOWN])),
        metrics=person_metrics(account, truth, found) | {"accuracy": rate(right, account)},
        calibration=calibration(fit.labelling.probability, right, account),
    )
