"""R-hat, effective sample size and the verdict."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from housemates.diagnostics.verdict import agreement
from housemates.inference.evaluation.convergence import summary
from pytest import approx
from scipy import signal


def chains(count=2, draws=1000, memory=0.0, seed=0):
    """Autoregressive chains with unit variance."""
    noise = np.random.default_rng(seed).normal(0, np.sqrt(1 - memory**2), (count, draws))
    return signal.lfilter([1], [1, -memory], noise)


def test_the_summary_is_the_installed_arviz_s_on_the_fits_trace(planted_fit):
    import arviz

    fit = replace(
        planted_fit,
        scalars={
            "slow": chains(3, 401, 0.8),
            "apart": chains(3, 401) + np.array([[0], [0], [1]]),
            "counts": chains(3, 401, 0.9).round(),
            "wider": chains(3, 401) * np.array([[1], [1], [3]]),
        },
    )
    table = summary(fit.trace)
    for name in fit.scalars:
        assert table.loc[name, "r_hat"] == approx(float(arviz.rhat(fit.trace)[name]))
        assert table.loc[name, "ess_bulk"] == approx(float(arviz.ess(fit.trace)[name]))
        assert table.loc[name, "mcse_mean"] == approx(float(arviz.mcse(fit.trace)[name]))
        tail = arviz.ess(fit.trace, method="tail", prob=(0.05, 0.95))
        assert table.loc[name, "ess_tail"] == approx(float(tail[name]))


def test_the_summary_agrees_with_theory():
    table = summary({"slow": chains(4, 5000, 0.5), "apart": chains(2, 5000) + np.array([[0], [1]])})
    assert table.loc["slow", "ess_bulk"] == approx(20_000 * (1 - 0.5) / (1 + 0.5), rel=0.1)
    assert table.loc["slow", "r_hat"] == approx(1, abs=0.005)
    # Four half chains with means 0, 0, 1, 1 add a variance of 1/3.
    assert table.loc["apart", "r_hat"] == approx(np.sqrt(4 / 3), abs=0.02)


def test_fixed_and_unscored_quantities_are_left_out():
    scalars = {"fixed": np.ones((2, 50)), "unscored": np.full((2, 50), np.nan), "free": chains(2, 50)}
    assert summary(scalars).index.tolist() == ["free"]


@pytest.mark.parametrize(
    ("scalars", "grade", "said"),
    [
        ({"log_joint": chains()}, "good", "over 2 chains"),
        ({"log_joint": chains(1, 999)}, "good", "halves of one chain"),
        ({"log_joint": chains(), "alpha": chains(memory=0.99)}, "fair", "(alpha)"),
        ({"log_joint": chains() + np.array([[0], [3]])}, "fair", "Settled"),
        ({"log_joint": chains(), "persons": np.repeat([[3], [4]], 1000, axis=1)}, "fair", "(persons)"),
        ({"log_joint": chains() + np.linspace(0, 9, 1000)}, "poor", "still rising"),
        ({"log_joint": chains(1) + np.linspace(0, 9, 1000)}, "poor", "still rising"),
        ({"log_joint": chains(), "diverging": np.eye(2, 1000)}, "poor", "2 of the transitions diverged"),
        ({"log_joint": chains() - np.linspace(0, 9, 1000)}, "poor", "still falling"),
        ({"log_joint": chains(2, 12)}, "poor", "too few"),
        ({"log_joint": chains(2, 3)}, "unchecked", "--sweeps"),
    ],
)
def test_the_verdict_on_chains(planted_fit, scalars, grade, said):
    verdict = replace(planted_fit, scalars=scalars).verdict()
    assert verdict.grade == grade and said in str(verdict)
    assert verdict.good is {"good": True, "unchecked": None}.get(grade, False)


@pytest.fixture
def split_fit(planted_fit, altered):
    """A fit whose second chain gives every account to one person."""
    labels = planted_fit.draws.labels * (planted_fit.draws.chain == 0)
    return altered(planted_fit, "draws", labels=labels)


def test_agreement_ignores_labels_and_sees_other_persons(planted_fit, split_fit):
    assert agreement(planted_fit).between > 0.9 and agreement(planted_fit).close
    assert agreement(split_fit).between < 0.8 < agreement(split_fit).within
    assert "different persons" in str(split_fit.verdict())


def test_one_draw_of_each_chain_cannot_show_that_they_disagree(plant, small_log):
    assert plant(small_log, draws=1, noise=0.2).verdict().good


def test_the_accounts_on_which_chains_disagree_are_named(plant, small_log, altered):
    planted_fit = plant(small_log, draws=10)
    log, draws = planted_fit.log, planted_fit.draws
    shared = np.flatnonzero(np.diff(planted_fit.labelling.starts) > 1)[:2]
    labels = draws.labels * ~(np.isin(log.account, shared)[:, None] & (draws.chain == 1))
    verdict, ids = altered(planted_fit, "draws", labels=labels).verdict(), log.accounts.ids[shared]
    assert set(verdict.disputed) == set(ids) and all(each in str(verdict) for each in ids)
    assert planted_fit.verdict().disputed == ()


def test_svi_is_judged_by_its_elbo_and_restarts_and_never_by_r_hat(planted_fit, split_fit):
    def judge(fit, *curves, **others):
        elbo = np.array(curves) * len(fit.log)
        verdict = replace(
            fit, method="svi", scalars={"x": chains() + np.array([[0], [9]])}, curves={"elbo": elbo} | others
        ).verdict()
        assert "R-hat" not in str(verdict)
        return verdict.grade

    level = -5 - np.exp(-np.arange(100) / 5)
    assert judge(planted_fit, level, np.where(np.arange(100) < 70, level, np.nan)) == "good"
    assert judge(planted_fit, level) == "fair"
    assert judge(planted_fit, level, level - 0.2) == "fair"
    assert judge(split_fit, level, level) == "fair"
    assert judge(planted_fit, level, np.linspace(-6, -5, 100)) == "poor"
    assert judge(planted_fit, level, level, moves=np.array([[3, 0, np.nan], [2, 1, 0]])) == "good"
    assert judge(planted_fit, level, level, moves=np.array([[3, 1, np.nan], [2, 1, 0]])) == "poor"


@pytest.mark.parametrize(
    ("method", "curves", "grade"),
    [
        ("gradient", {"loss": [5, 4, 3], "validation_loss": [5, 4, 4.5]}, "good"),
        ("gradient", {"loss": [5, 4, 3], "validation_loss": [5, 4.5, 4]}, "fair"),
        ("gradient", {"loss": [5, 4, 4]}, "fair"),
        ("gradient", {}, "unchecked"),
        ("em", {"log_joint": [[-9000.0, -5000, -5000]]}, "good"),
        ("em", {"log_joint": [[-9000.0, -7000, -5000]]}, "poor"),
        ("direct", {}, "unchecked"),
    ],
)
def test_the_verdict_on_curves(planted_fit, method, curves, grade):
    curves = {name: np.array(each) for name, each in curves.items()}
    assert replace(planted_fit, method=method, curves=curves).verdict().grade == grade


def test_the_verdict_loads_no_heavy_library(planted_fit, tmp_path):
    planted_fit.save(tmp_path / "fit.nc")
    script = (
        "import sys, housemates; assert housemates.load('fit.nc').verdict().good;"
        "print(*{'arviz', 'flax', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert loaded.stdout.split() == []
