"""The NumPyro declarations are the models that Gibbs samples, and Gibbs notices when they are not."""

from dataclasses import dataclass, replace
from pathlib import Path

import housemates
import numpy as np
import pytest
from housemates.data.errors import InputError
from housemates.diagnostics.replicates import replicates
from housemates.inference.declaration import for_gibbs
from housemates.inference.job import Job
from housemates.models import household, kit, lda, shared_account
from housemates.models.priors import build


def checked(module, log, *components, **priors):
    """The priors as Gibbs reads them."""
    job = Job(log, module, module.Settings(topics=2), build(module.Priors(), priors))
    evidence = module.evidence(log, job.settings)
    return for_gibbs(job, replace(evidence, components=evidence.components + components)).priors


@pytest.mark.parametrize("module", [lda, shared_account, household])
def test_the_shipped_models_pass(module, small_log):
    assert checked(module, small_log) == module.Priors()


@pytest.mark.parametrize(
    "prior",
    [
        {"topic_weights": "LogisticNormal(0, 1)"},
        {"topic_weights": "Dirichlet([1, 2])"},
        {"time_scale": "HalfNormal(1)"},
    ],
)
def test_a_prior_that_gibbs_sums_out_is_refused_by_name(prior, small_log):
    with pytest.raises(InputError, match=f"{next(iter(prior))}.*--method svi"):
        checked(shared_account, small_log, **prior)


def test_a_symmetric_dirichlet_is_a_fixed_alpha(small_log):
    priors = checked(lda, small_log, topic_weights="Dirichlet([0.25, 0.25])")
    assert (priors.alpha, priors.topic_weights) == (0.25, None)


def test_a_component_with_other_sites_than_its_formulas_is_refused_by_name(small_log):
    @dataclass(frozen=True)
    class Doubled(kit.Hour):
        def sites(self, batch, priors):
            return 2 * super().sites(batch, priors)

    with pytest.raises(InputError, match=r"'hour' has sites of its own.*--method svi"):
        checked(shared_account, small_log, Doubled())


def test_a_component_without_its_prior_is_refused_by_name(small_log):
    with pytest.raises(InputError, match="needs a prior named hour_strength"):
        checked(lda, small_log, kit.Hour())
    with pytest.raises(InputError, match="needs a prior named night_strength"):
        checked(household, small_log, kit.Hour("night"))


def edited(tmp_path, old, new):
    source = Path(shared_account.__file__).read_text("utf-8")
    assert old in source
    (tmp_path / "mine.py").write_text("import numpyro\n" + source.replace(old, new), "utf-8")
    return tmp_path / "mine.py"


@pytest.mark.parametrize(
    ("old", "new", "site"),
    [
        ("dist.Normal(center,", "dist.Laplace(center,", "time_mean"),
        ("person, time, item)", "person, 0.9 * time, item)", "events"),
        ("time, item)", 'time, item * numpyro.sample("extra", dist.Exponential()))', "extra"),
    ],
)
def test_an_edited_body_is_refused_by_name(old, new, site, small_log, tmp_path):
    with pytest.raises(InputError, match=f"{site}.*--method svi"):
        housemates.fit(small_log, edited(tmp_path, old, new))


def test_an_edit_that_keeps_the_density_is_fitted(small_log, tmp_path):
    path, quick = edited(tmp_path, "person, time, item)", "item, time + person)"), {"sweeps": 4, "topics": 2}
    fits = [housemates.fit(small_log, model, **quick) for model in (path, "shared-account")]
    assert fits[0].assign().equals(fits[1].assign())


def test_an_edited_models_new_sites_are_in_its_posterior_and_trace(periods, tmp_path):
    body = """level = numpyro.sample("level", dist.Normal(3.0, 0.1))
    with batch.each_person():
        numpyro.sample("mood", dist.Normal(level, 0.1))
    with numpyro.plate("account", batch.accounts, dim=-2):
        numpyro.sample("climate", dist.Normal(-level, 0.1))
    events(batch,"""
    path = edited(tmp_path, "events(batch,", body)
    fit = housemates.fit(periods, path, method="svi", topics=3, chains=1, sweeps=150)
    assert fit.trace["level"].mean() == pytest.approx(3, abs=0.2) and fit.trace["level"].std() > 0
    for name, mean in {"level": 3, "mood": 3, "climate": -3}.items():
        assert fit.posterior[name].mean() == pytest.approx(mean, abs=0.2)
    assert fit.posterior["mood"].dims == ("chain", "draw", "person")


def test_replicates_follow_pinned_sites_and_keep_visits_whole(small_log):
    settings = household.Settings(topics=1, calendar=False, clock=False, device=False, own_items=False)
    evidence = household.evidence(small_log, settings)
    evidence = replace(evidence, components=(kit.Seating(), kit.Tastes(topics=1)))
    given = {"topic_items": np.eye(len(small_log.items))[[3, 3], None], "concentration": np.array([3, 1e-6])}
    crowded, alone = (
        run.log for run in replicates(household.model, household.Priors(), evidence, small_log, 2, 0, given)
    )
    drawn = evidence.observe(small_log).drawn
    assert (crowded.item[drawn] == 3).all() and crowded.person.max() > 0 and not alone.person.any()
    assert len(np.unique([crowded.visit, crowded.person], axis=1).T) == len(np.unique(small_log.visit))
