"""`Fit.to_arviz`, on whichever ArviZ is installed."""

from dataclasses import replace

import arviz
import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.diagnostics import groups
from housemates.inference.configuration import plan_fit
from housemates.inference.parameters import dirichlet
from matplotlib import pyplot

# ArviZ 0.23 uses what pandas and Matplotlib have since deprecated.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Estimated shape parameter", "ignore:The inplace keyword", "ignore:Passing a dict or None"
)
IS_OLD = arviz.__version__ < "1"
SAMPLE = ["chain", "draw"]
MODEL = """
from dataclasses import dataclass
from housemates.models import kit, shared_account
from housemates.models.household import model
from housemates.models.shared_account import Settings

@dataclass(frozen=True)
class Priors(shared_account.Priors):
    cue_strength: kit.Positive = 0.3

def evidence(log, settings):
    cues = [kit.Relative(name, weeks=50) for name in log.cues]
    return kit.Evidence((kit.Seating(), kit.Tastes(topics=3), *cues))
"""
LEANING = """
import numpyro
import numpyro.distributions as dist

def model(batch, priors):
    with batch.each_person():
        lean = numpyro.sample("lean", dist.Normal(0, 3))
    chair = batch.observe("topic", dist.Bernoulli(logits=lean[batch.column("topic").account]))
    kit.events(batch, chair, *(each.sites(batch, priors) for each in batch.components))
"""


@pytest.fixture(scope="module")
def events():
    """Simulated couples, each of whom keeps to a genre and a chair. Their times say nothing."""
    rng, rows = np.random.default_rng(0), []
    for account in range(12):
        for person, genre in enumerate(rng.permutation(3)[:2]):
            rows += [(account, person, 20 * genre + item) for item in rng.permutation(20)[:12]]
    frame = pd.DataFrame(rows, columns=["account", "person", "item"])
    seconds = pd.to_timedelta(rng.integers(86400 * 300, size=len(frame)), "s")
    return frame.assign(time=pd.Timestamp("2024-01-01") + seconds, topic=frame.pop("person"))


@pytest.fixture(scope="module")
def fits(events, tmp_path_factory):
    """One model file, with and without the chair as a cue. Its column has the name of a dimension."""
    file = tmp_path_factory.mktemp("chairs") / "chairs.py"
    file.write_text(MODEL)
    options = {"sweeps": 60, "keep_draws": 5, "priors": {"concentration": 0.3}}
    return {
        "cue": housemates.fit(events, file, cues=["topic"], **options),
        "none": housemates.fit(events, file, **options),
    }


@pytest.fixture(scope="module")
def data(fits):
    return {name: each.to_arviz(draws=60) for name, each in fits.items()}


def test_loo_prefers_the_model_with_the_true_cue(data):
    table = arviz.compare(data)
    elpd = table["elpd_loo" if IS_OLD else "elpd"] / 288
    assert table.index[0] == "cue" and 288 * (elpd["cue"] - elpd["none"]) > 4 * table["dse"]["none"]
    # Who knows the genre has 9 items left to choose from, and who knows only the account's two has 17.
    assert -np.log(17) < elpd["cue"] < -np.log(9) and elpd["none"] < -np.log(17)


def test_the_summary_is_of_the_fits_own_trace(fits):
    fit = fits["cue"]
    data = fit.to_arviz(3, draws=fit.trace.sizes["draw"])
    summary = arviz.summary(data, round_to=6)
    assert summary.loc["alpha", "mean"] == pytest.approx(fit.scalars["alpha"].mean(), abs=1e-5)
    assert summary.loc["alpha", "r_hat"] == pytest.approx(float(arviz.rhat(fit.trace)["alpha"]), abs=1e-5)
    assert summary.loc["weight[3/1]", "mean"] == pytest.approx(0.5, abs=0.1)
    np.testing.assert_array_equal(data.sample_stats["lp"], fit.scalars["log_joint"])
    chairs = data.full_posterior["topic_share"].mean(SAMPLE).sel(person=["3/1", "3/2"])
    assert (chairs.max("topic_id") > 0.7).all()


def test_the_prior_is_the_declared_one(data):
    logs = np.log(data["cue"].prior["alpha"])
    assert float(logs.mean()) == pytest.approx(-2, abs=4 / np.sqrt(logs.size))
    assert float(logs.std()) == pytest.approx(1, abs=4 / np.sqrt(2 * logs.size))


def test_the_predictions_are_new_items_of_the_persons_genre(data, events):
    data = data["cue"]
    rank, item = data.observed_data["item_rank"].values, data.constant_data["item"].values
    assert (events["item"][data.observed_data["row"].values] == item).all()
    assert pd.Series(rank).value_counts().sort_index().is_monotonic_decreasing
    by_rank = item[np.unique(rank, return_index=True)[1]]
    drawn, account = (
        by_rank[np.rint(60 * data.posterior_predictive["item_rank"].values).astype(int)],
        data.constant_data["account"].values,
    )
    assert np.mean(drawn // 20 == item // 20) > 0.65 and np.mean(drawn == item) < 0.2
    assert not (np.isin(100 * account + drawn, 100 * account + item) & (drawn != item)).any()


def test_the_plots_take_the_whole_object(fits, monkeypatch):
    monkeypatch.setattr(groups, "PANELS", 6)
    data = fits["cue"].to_arviz(draws=8)
    assert data.posterior.sizes["person"] <= 4 < data.full_posterior.sizes["person"]
    pyplot.switch_backend("agg")
    arviz.plot_trace(data)
    lines = [line.get_ydata() for axes in pyplot.gcf().axes for line in axes.lines]
    assert any(np.array_equal(each, data.posterior["alpha"][0]) for each in lines)
    arviz.plot_ppc(data, num_pp_samples=3) if IS_OLD else arviz.plot_ppc_dist(
        data, num_samples=3, kind="ecdf"
    )
    assert len(pyplot.gcf().axes[0].lines) >= 4
    pyplot.close("all")


def test_a_sample_is_bounded_and_scored_as_it_is_in_the_whole(fits, data, monkeypatch):
    monkeypatch.setattr(groups, "USUAL_EVENTS", 100)
    part, other = (each.to_arviz(draws=60).log_likelihood["item_rank"] for each in fits.values())
    assert part.sizes["row"] == 96 and part["row"].equals(other["row"])
    whole = data["cue"].log_likelihood["item_rank"].sel(row=part["row"])
    assert np.abs(part.mean(SAMPLE) - whole.mean(SAMPLE)).mean() < 0.1


def test_an_item_is_one_point_however_often_it_is_had_and_a_saved_fit_gives_the_same(planted_fit, tmp_path):
    planted_fit.save(tmp_path / "fit.nc")
    data, loaded = (each.to_arviz(draws=3) for each in (planted_fit, housemates.load(tmp_path / "fit.nc")))
    pairs = planted_fit.log.to_frame().drop_duplicates(["account", "item"])
    assert data.log_likelihood.sizes["row"] == len(pairs) < len(planted_fit.log)
    assert data.log_likelihood.equals(loaded.log_likelihood) and data.posterior.equals(loaded.posterior)


def test_weights_under_a_prior_that_is_not_conjugate_are_taken_as_drawn(plant, small_log):
    fit = replace(plant(small_log, 1, 1), priors={"topic_weights": "LogisticNormal(0, 1)"})
    fit = replace(fit, priors=fit.priors | {"topic_items": fit.priors["topic_weights"]}, anchored=True)
    data, draw = fit.to_arviz(draws=1), fit.draws.draw(small_log, 0)
    event = np.argsort(small_log.row)[data.log_likelihood["row"].values]
    chances, had = draw.tastes[draw.event_person[event]] @ draw.topic_items, np.zeros((12, 48), bool)
    had[small_log.account, small_log.item] = True
    own = chances[np.arange(len(event)), small_log.item[event]]
    unseen = (chances * ~had[small_log.account[event], : chances.shape[1]]).sum(axis=1)
    np.testing.assert_allclose(
        data.log_likelihood["item_rank"][0, 0], np.log(own / (own + unseen)), atol=0.01
    )


def test_an_edited_likelihood_says_who_made_a_point(fits, data, tmp_path):
    """The chair tells as much through a function of the user's own as through a component."""
    plain, file = fits["cue"], tmp_path / "leaning.py"
    file.write_text(MODEL.replace("for name in log.cues", "for name in ()") + LEANING)
    plan = plan_fit({"model": file, "method": "svi"}, {"concentration": 0.3})
    evidence, chair = plan.module.evidence(plain.log, plan.settings), plain.log.cues["topic"].codes
    rows = np.concatenate([plain.draws.event_rows(plain.log, each) for each in range(len(plain.draws))])
    lean = 8 * np.bincount(rows, np.tile(chair, len(plain.draws))) / np.bincount(rows) - 4
    posterior = replace(
        plain.person_posterior, evidence=evidence, draws=replace(plain.draws, sites={"lean": lean})
    )
    fit = replace(plain, model_file=file.name, priors=plan.described_priors, person_posterior=posterior)
    edited = fit.to_arviz(draws=60)
    scores = [float(each.log_likelihood["item_rank"].mean()) for each in (data["none"], data["cue"], edited)]
    assert scores[2] > scores[1] - (scores[1] - scores[0]) / 10
    assert edited.prior["lean"].dims == edited.posterior["lean"].dims == ("chain", "draw", "person")
    assert float(edited.prior["lean"].std()) == pytest.approx(3, rel=4 / np.sqrt(240))
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(housemates.InputError, match=r"For to_arviz, give that file"):
        housemates.load(tmp_path / "fit.nc").to_arviz()


def test_draws_with_no_strengths_score_as_the_collapsed_ones(fits, data, altered):
    """NUTS keeps true draws of the weights, where Gibbs keeps their Dirichlets."""
    draws, rng = fits["cue"].draws, np.random.default_rng(0)
    topics = np.array(
        [dirichlet(*each, rng) for each in zip(draws.topic_items, draws.topic_strength, strict=True)]
    )
    drawn = {"tastes": dirichlet(draws.tastes, draws.taste_strength, rng), "topic_items": topics}
    found = altered(fits["cue"], "draws", **drawn, taste_strength=None, topic_strength=None).to_arviz(
        draws=60
    )
    gap = (found.log_likelihood["item_rank"] - data["cue"].log_likelihood["item_rank"]).mean(SAMPLE)
    assert abs(gap.mean()) < 0.02 and np.abs(gap).mean() < 0.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"accounts": "nobody"}, "no account 'nobody'"),
        ({"accounts": []}, "an account with events"),
        ({"draws": 0}, "`draws` must be"),
        ({"draws": 2.5}, "`draws` must be"),
        ({"seed": -1}, "The seed must be"),
    ],
)
def test_bad_requests_are_refused(planted_fit, options, words):
    with pytest.raises(housemates.InputError, match=words):
        planted_fit.to_arviz(**options)


@pytest.mark.parametrize("habits", [False, True])
def test_in_one_account_a_point_is_an_event(habits, plant):
    """Two simulated persons, each with a screen, a half of the year, and six items of their own."""
    rng, person = np.random.default_rng(0), np.arange(240) // 120
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(24 * np.arange(240) + 12 * person, "h")
    frame = pd.DataFrame({"item": 6 * person + rng.integers(6, size=240), "time": time, "person": person})
    frame = frame.assign(account="all", device=person, category=person)
    fit = plant(read_events(frame, ReadOptions(person_column="person")), noise=0, habits=habits)
    data = fit.to_arviz(draws=30)
    loo, drawn = arviz.loo(data), data.posterior_predictive["item_rank"].values
    # Who cannot tell them apart has 12 items to choose from, and only one who peeks has under 6.
    assert data.log_likelihood.sizes["row"] == 240
    # Counting the item twice among the possible ones would give 1 in 7.
    assert -np.log(6.8) < (loo.elpd_loo if IS_OLD else loo.elpd) / 240 < -np.log(6)
    assert np.isin(drawn[..., :120], data.observed_data["item_rank"][:120]).mean() > 0.9


def test_a_fit_with_no_draws_is_refused(unigram_fit):
    with pytest.raises(housemates.InputError, match="has no draws"):
        unigram_fit.to_arviz()
