"""The studies of calibration and of the shared share, run on fits whose errors are known."""

from dataclasses import replace

import numpy as np
import pytest
from housemates import InputError
from housemates.data.simulate import simulate_log
from housemates.experiments import person_studies
from housemates.inference.evaluation.persons import person_rows
from housemates.models.persons.groups import places
from pytest import approx


@pytest.fixture
def fitting(monkeypatch, plant):
    """Replace `fit` by one that finds the true persons, or `at_most` so many, and note what it was given."""
    calls = []

    def fit(log, at_most=5, **options):
        calls.append((log, options))
        rows, account = person_rows(log.account, log.person)
        found = replace(log, person=np.minimum(places(account)[rows], at_most - 1))
        return replace(plant(found, chains=1, draws=2, noise=0), log=log)

    monkeypatch.setattr(person_studies, "fit", fit)
    return calls


def test_a_fit_that_is_sure_and_wrong_is_badly_calibrated(fitting, small_events):
    largest = small_events.groupby(["account", "person"]).size().groupby("account").max().sum()
    wrong = 1 - largest / len(small_events)
    assert "error is 0.000" in person_studies.calibration_study(small_events, person_column="person").summary
    study = person_studies.calibration_study(small_events, person_column="person", at_most=1)
    assert study.table[["probability", "accuracy"]].to_numpy().tolist() == [approx([1, 1 - wrong])]
    assert f"{wrong:.3f}" in study.summary and f"{wrong:.3f}" in study.figure.axes[0].get_title("left")
    assert not any(options["anchors"] for _, options in fitting)


def test_a_log_without_known_persons_is_merged_first(fitting, small_log, caplog):
    person_studies.calibration_study(replace(small_log, person=None, persons=None))
    merged = fitting[0][0]
    assert "taken for one user" in caplog.text
    assert len(merged.accounts) < len(merged.persons) == len(small_log.accounts)


def test_the_share_is_planted_among_the_known_persons_and_found_again(fitting):
    log = simulate_log(accounts=50, events=6000, items=48, genres=6)
    study = person_studies.shared_share_study(log, seeds=(0, 1))
    assert study.table.truth.tolist() == approx([0, 0, 0.1, 0.1, 0.5, 0.5], abs=0.03)
    assert study.table.estimate.tolist() == approx(study.table.truth.tolist(), abs=0.03)
    assert study.table.accounts[0] == len(person_rows(log.account, log.person)[1])
    assert all(len(merged) == len(log) for merged, _ in fitting)
    blind = person_studies.shared_share_study(log, shares=(0.5,), at_most=1)
    assert blind.table.error[0] == approx(-0.5, abs=0.03) and "in 0 of 1 fits" in blind.summary


def test_a_share_must_be_a_share(small_log):
    with pytest.raises(InputError, match="between 0 and 1"):
        person_studies.shared_share_study(small_log, shares=(10,))
