"""Simulation-based calibration of Gibbs, on a log drawn from the declaration.

With the hyperparameters fixed, accounts share only the topics, so each of a large log's is a replicate.
"""

import pytest
from housemates.experiments.sbc import coverage, ranks_of, uniformity
from housemates.models.shared_account import Priors

NUMBERS = {
    "concentration": 0.6,
    "alpha": 0.5,
    "beta": 0.5,
    "time_strength": 0.15,
    "time_dof": 5,
    "time_spread": 0.6,
}
ACCOUNTS = 400


def ranks(**wrong):
    found = ranks_of("gibbs", Priors(**NUMBERS), 1, 200, ACCOUNTS, 6, fitted_priors=Priors(**NUMBERS | wrong))
    return {name: each.T for name, each in found.items()}


def test_the_truth_ranks_uniformly_among_gibbs_draws():
    for name, each in ranks().items():
        assert uniformity(each) > 0.001, name
        assert coverage(each) == pytest.approx(0.9, abs=4 * (0.9 * 0.1 / ACCOUNTS) ** 0.5), name


def test_a_fit_under_the_wrong_prior_fails():
    assert uniformity(ranks(concentration=1.5)["persons"]) < 1e-6
