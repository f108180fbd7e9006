"""Priors are read from Python, tables and text, checked, and written back."""

import json
from functools import partial

import housemates
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from housemates.data.errors import InputError
from housemates.models import household, lda, shared_account
from housemates.models.persons.batch import Batch
from housemates.models.priors import build, describe, simplex_prior
from numpyro import handlers


@pytest.mark.parametrize(
    "given",
    [
        dist.Gamma(2, 4),
        "Gamma(2, 4)",
        " dist.Gamma(2, rate=4)",
        {"distribution": "Gamma", "concentration": 2, "rate": 4},
    ],
)
def test_every_spelling_gives_the_same_prior(given):
    prior = build(shared_account.Priors(), {"concentration": given}).concentration
    assert (type(prior), prior.concentration, prior.rate) == (dist.Gamma, 2, 4)


@pytest.mark.parametrize("given", [3, 3.0, "3", np.float32(3)])
def test_a_number_is_a_fixed_float(given):
    alpha = build(lda.Priors(), {"alpha": given}).alpha
    assert type(alpha) is float and alpha == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"alpa": 1}, "no prior named 'alpa'. Did you mean alpha?"),
        ({"alpha": "Gama(1, 1)"}, "Did you mean Gamma?"),
        ({"alpha": "Normal(0, 1)"}, "alpha: .* positive numbers, but Normal"),
        ({"alpha": "Poisson(1)"}, "continuous"),
        ({"alpha": "Gamma([1, 2], 1)"}, r"shape \(2,\)"),
        ({"alpha": "Gamma(-1, 1)"}, "invalid concentration"),
        ({"alpha": "Gamma(shape=1)"}, r"Gamma\(concentration, rate\)"),
        ({"alpha": "Gamma(1, 1"}, "cannot read"),
        ({"alpha": "Gamma(1 + 1, 1)"}, "cannot read"),
        ({"alpha": "print(1)"}, "no distribution named 'print'"),
        ({"alpha": {"scale": 1}}, "must name its distribution"),
        ({"alpha": ["a", 1]}, "alpha"),
        ({"alpha": 0}, "positive numbers"),
        ({"alpha": float("nan")}, "positive numbers"),
        ({"alpha": True}, "neither a number"),
        ({"alpha": None}, "positive numbers"),
        ({"discount": 1}, "under 1"),
        ({"discount": "HalfNormal(1)"}, "under 1"),
        ({"time_scale": 0.1}, "must be a distribution"),
        ({"topic_weights": "LogNormal(0, 1)"}, "simplex"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        build(shared_account.Priors(), overrides)


def test_priors_come_back_from_json_with_the_same_density():
    exponential = dist.TransformedDistribution(dist.StudentT(4, -1, 2), dist.transforms.ExpTransform())
    overrides = {"alpha": exponential, "beta": "TruncatedNormal(1, 2, low=0)", "discount": "Beta(1, 4)"}
    priors = build(household.Priors(), overrides | {"topic_weights": "Dirichlet([1, 2])"})
    back = build(household.Priors(), json.loads(json.dumps(describe(priors))))
    assert describe(back) == describe(priors)
    for name, value in (("alpha", 0.3), ("beta", 0.3), ("topic_weights", np.array([0.3, 0.7]))):
        assert getattr(back, name).log_prob(value) == pytest.approx(getattr(priors, name).log_prob(value))


def test_each_cue_has_a_prior_of_its_own_and_a_misspelt_one_has_none():
    priors = build(household.Priors(), {"cue_strength": 3, "Room/Floor_strength": "Gamma(2, 4)"})
    bound = priors.for_cues(["device", "Room/Floor", "mood"])
    assert bound.named("Room/Floor_strength").rate == 4
    assert [bound.named(f"{each}_strength") for each in ("device", "mood", "huor")] == [0.25, 3, None]
    assert describe(build(household.Priors(), describe(bound))) == describe(bound)
    with pytest.raises(InputError, match=r"no prior named 'Room/Floor_strength'. Did you mean room/floor_"):
        priors.for_cues(["room/floor"])
    with pytest.raises(InputError, match=r"mood_strength: .*positive"):
        build(priors, {"mood_strength": -1})
    with pytest.raises(InputError, match="no prior named 'mood_strength'"):
        build(shared_account.Priors(), {"mood_strength": 1})


def test_a_renamed_device_given_as_a_cue_does_all_that_the_device_does(small_events, quick_fit):
    account, device = small_events[["account", "device"]].iloc[0]
    usual = quick_fit(small_events, "household")
    renamed = quick_fit(small_events.rename(columns={"device": "set"}), "household", cues=["set"])
    assert renamed.assign()[["person", "probability"]].equals(usual.assign()[["person", "probability"]])
    assert renamed.recommend(account, cues={"set": device}).equals(usual.recommend(account, device=device))


def test_a_cues_prior_is_sampled_and_saved(small_events, quick_fit, tmp_path):
    events, priors = small_events.rename(columns={"device": "Room 1"}), {"Room 1_strength": "Gamma(9, 1)"}
    quick_fit(events.assign(mood=events.index % 2), "household", cues=["Room 1", "mood"], priors=priors).save(
        tmp_path / "fit.nc"
    )
    fit = housemates.load(tmp_path / "fit.nc")
    assert fit.priors["Room 1_strength"]["concentration"] == 9 and fit.priors["mood_strength"] == 0.25
    assert fit.scalars["Room 1_strength"].std() > 0 and "mood_strength" not in fit.scalars


@pytest.mark.parametrize(
    ("override", "unused"),
    [
        ({"topic_weights": "LogisticNormal(0, 2)"}, {"alpha"}),
        ({"topic_items": "LogisticNormal(0, 2)"}, {"beta"}),
        ({"time_scale": "LogNormal(0, 1)"}, {"time_dof", "time_spread"}),
    ],
)
def test_a_prior_that_an_override_leaves_unused_is_not_sampled(override, unused, small_log):
    evidence = shared_account.evidence(small_log, shared_account.Settings(topics=2))
    batch, sites = Batch.of(small_log, evidence, evidence.observe(small_log), 2), []
    for priors in (shared_account.Priors(), build(shared_account.Priors(), override)):
        traced = handlers.trace(handlers.seed(partial(shared_account.model, batch, priors), 0))
        jax.eval_shape(traced)
        sites.append(set(traced.trace))
    assert sites[0] - sites[1] == unused


def test_a_prior_on_the_simplex_stretches_to_the_topics_or_is_refused():
    stretched = build(lda.Priors(), {"topic_weights": "LogisticNormal(0, 2)"})
    assert simplex_prior(stretched, "topic_weights", 5, "alpha").event_shape == (5,)
    with pytest.raises(InputError, match="over 2 weights, but this fit needs 5"):
        simplex_prior(
            build(lda.Priors(), {"topic_weights": "Dirichlet([1, 2])"}), "topic_weights", 5, "alpha"
        )


@pytest.mark.parametrize(
    "given", [{"topics": 0}, {"sweeps": 2.5}, {"chains": True}, {"tolerance": -1.0}, {"clock": 1}]
)
def test_a_bad_setting_is_named(given):
    with pytest.raises(InputError, match=next(iter(given))):
        household.Settings(**given)
