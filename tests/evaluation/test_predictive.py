"""Prior and posterior predictive checks."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from housemates import InputError, plots, predictive_check
from housemates.diagnostics.predictive import (
    calendar_statistics,
    clock_statistics,
    item_statistics,
    planned_checks,
)
from housemates.diagnostics.report import sections
from pytest import approx


def test_statistics_worked_by_hand(small_log):
    columns = {"account": [0, 0, 0, 0, 1, 1], "item": [1, 2, 1, 3, 1, 2], "time": [0, 0, 0, 4 * 86400, 0, 0]}
    log = replace(small_log.take(np.arange(6)), **{name: np.array(each) for name, each in columns.items()})
    assert list(item_statistics(log).values()) == approx([1 / 6, 1, 1 / 4])
    assert list(calendar_statistics(log).values()) == approx([(2 + 0) / 2, 3 / 4])
    hours = np.array([0, 6, 12, 18, 9, 9])
    assert list(clock_statistics(log.account, hours).values()) == approx([2 / 6])


@pytest.fixture(scope="module")
def checked(plant, small_log, altered):
    """A fit whose topics hold only two items, and whose prior on the concentration is far from its draws."""
    fit = plant(small_log)
    topics = np.zeros_like(fit.draws.topic_items)
    topics[..., :2] = 0.5
    fit = replace(altered(fit, "draws", topic_items=topics), priors={"concentration": 1e-4})
    return fit, {check.kind: check for check in planned_checks(fit)()}


def test_the_prior_check_follows_the_priors_and_the_posterior_check_the_draws(checked):
    fit, checks = checked
    prior, posterior = checks["prior"].table, checks["posterior"].table
    assert prior.loc["persons in an account", "median"] == 1
    assert posterior.loc["share of the top items", "low"] == 1
    assert prior.loc["share of the top items", "median"] < 0.9
    assert not posterior.loc["share of repeats", "inside"]
    assert posterior.loc["share of repeats", "observed"] == approx(
        fit.log.to_frame().duplicated(["account", "item"]).mean()
    )
    assert not posterior.loc["concentration by time of day", "inside"]  # shared-account has no clock


def test_the_checks_are_plotted_and_reported(checked, monkeypatch):
    fit, checks = checked
    prior, posterior, observed = plots.predictive(*checks.values()).axes[0].lines
    assert posterior.get_xdata().tolist() == checks["posterior"].simulated["share of repeats"].tolist()
    assert (
        len(prior.get_xdata()) == 24
        and observed.get_xdata()[0] == checks["prior"].observed["share of repeats"]
    )
    monkeypatch.setattr(sections, "planned_checks", lambda _: lambda: [checks["prior"], checks["posterior"]])
    with ThreadPoolExecutor(1) as pool:
        assert "differ from the real ones in: share of repeats" in "".join(sections.start_checks(fit, pool))


def test_a_fit_without_a_declaration_has_no_checks(planted_fit, unigram_fit):
    with pytest.raises(InputError, match="not fitted by a Bayesian method"):
        predictive_check(unigram_fit)
    with pytest.raises(InputError, match=r"mine\.py"):
        predictive_check(replace(planted_fit, model_file="mine.py"))
