"""NUTS runs the declaration, so it checks Gibbs by a wholly different route."""

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.errors import InputError
from housemates.data.reading import read_events
from housemates.data.simulate import simulate_log
from housemates.data.vocabulary import UNKNOWN
from housemates.inference.gibbs import run as gibbs
from housemates.inference.job import Job
from housemates.inference.variational import nuts
from housemates.models import household, shared_account
from housemates.models.persons.groups import known_labels

DRAWS, BATCHES = 600, 12


def predictions(draw):
    """For the person of each account's first event: p(item), and the chance of making the last event too."""
    first, last = draw.event_person[[0, 5]], draw.event_person[[4, 8]]
    return [
        *(draw.tastes[first] @ draw.topic_items).ravel(),
        *(first == last),
        draw.hyperparameters["concentration"],
    ]


def test_gibbs_and_nuts_agree_on_a_tiny_log():
    events = {"account": list("aaaaabbbb"), "item": list("xxyzzyyyx"), "time": [1, 2, 4, 8, 9, 3, 4, 6, 7]}
    log = read_events(pd.DataFrame(events).assign(time=lambda frame: pd.to_datetime(frame["time"], unit="D")))
    numbers = {"alpha": 0.5, "beta": 0.3, "time_strength": 0.5, "time_dof": 6, "time_spread": 2}
    priors = shared_account.Priors(concentration="Gamma(4, 10)", **numbers)
    settings = shared_account.Settings(
        topics=2, chains=1, sweeps=2 * DRAWS, keep_draws=DRAWS, truncation=8, lanes=1
    )
    means, variances = [], []
    for method in (gibbs, nuts):
        (draws,) = method.sample(Job(log, shared_account, settings, priors)).draws
        batches = [
            np.mean(each, axis=0) for each in np.array_split([predictions(draw) for draw in draws], BATCHES)
        ]
        means.append(np.mean(batches, axis=0))
        variances.append(np.var(batches, axis=0, ddof=1) / BATCHES)
    error = np.sqrt(sum(variances))
    assert error[:6].max() < 0.025 and np.ptp(means[0][:6]) > 0.3
    assert (np.abs(means[0] - means[1]) < 4 * error).all()


def test_household_keeps_its_anchors(misplaced):
    log = simulate_log(accounts=3, events=90, items=12, genres=2)
    anchors = known_labels(log.account, np.where(log.visit % 2, UNKNOWN, log.person))
    settings = household.Settings(topics=2, chains=1, sweeps=30, truncation=8)
    found = nuts.sample(Job(log, household, settings, household.Priors(), anchors=anchors))
    known, log_joint = anchors != UNKNOWN, found.trace["log_joint"]
    assert np.isfinite(log_joint).all() and len(np.unique(log_joint)) > 10
    for labels in found.labels[0]:
        assert misplaced(log.take(known), labels[known]) == 0


def test_a_large_log_is_refused():
    with pytest.raises(InputError, match=r"NUTS takes at most .* --method gibbs"):
        housemates.fit(simulate_log(accounts=30), "shared-account", method="nuts")
