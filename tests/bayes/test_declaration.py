"""The NumPyro declarations are the models that Gibbs samples, and Gibbs notices when they are not."""

from dataclasses import replace
from pathlib import Path

import housemates
import numpy as np
import pytest
from housemates.data.errors import InputError
from housemates.diagnostics.replicates import log_of, simulations
from housemates.inference.declaration import check_density, for_gibbs, probe_log
from housemates.inference.job import Job
from housemates.inference.variational.layout import Layout
from housemates.models import household, lda, shared_account
from housemates.models.priors import build


def job_of(module, log, **priors):
    return Job(log, module, module.Settings(topics=2), build(module.Priors(), priors))


@pytest.mark.parametrize("module", [lda, shared_account, household])
def test_the_shipped_models_pass(module, small_log):
    job = Job(small_log, module, module.Settings(), module.Priors())
    assert for_gibbs(job).priors == job.priors


def test_uncertain_visits_beside_certain_ones_match_the_enumeration():
    log, priors = probe_log(), build(household.Priors(), {"discount": "Beta(1, 3)"})
    observed = household.observe(log, household.Settings())
    layout = Layout.of(log, replace(observed, link=np.array([0, 1, 0.3, 0.9, 0, 0, 0.99, 1], np.float32)))
    check_density(household.model, priors, layout)

    def unlinked(batch, priors):
        household.model(replace(batch, link=None), priors)

    with pytest.raises(InputError, match="site events"):
        check_density(unlinked, priors, layout)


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
        for_gibbs(job_of(shared_account, small_log, **prior))


def test_a_symmetric_dirichlet_is_a_fixed_alpha(small_log):
    priors = for_gibbs(job_of(lda, small_log, topic_weights="Dirichlet([0.25, 0.25])")).priors
    assert (priors.alpha, priors.topic_weights) == (0.25, None)


@pytest.mark.parametrize(
    ("old", "new", "site"),
    [
        ("time=dist.Normal(", "time=dist.Laplace(", "events"),
        ("rank * discount", "rank * discount + 0.01", "sticks"),
        ('hyperparameter(priors, "alpha")', 'sample("alpha", dist.Exponential())', "alpha"),
        (
            'hyperparameter(priors, "beta")',
            'hyperparameter(priors, "beta") * sample("extra", dist.Exponential())',
            "extra",
        ),
    ],
)
def test_an_edited_body_is_refused_by_name(old, new, site, small_log, tmp_path):
    source = Path(shared_account.__file__).read_text("utf-8")
    (tmp_path / "mine.py").write_text(source.replace(old, new), "utf-8")
    with pytest.raises(InputError, match=f"{site}.*--method svi"):
        housemates.fit(small_log, tmp_path / "mine.py")


def test_replicates_follow_pinned_sites_and_keep_visits_whole(small_log):
    items, settings = (
        len(small_log.items),
        household.Settings(topics=1, calendar=False, clock=False, device=False),
    )
    given = {
        "topic_items": np.eye(items)[[3, 3], None],
        "repeat_share": np.array([0.0, 1.0]),
        "repeat_strength": np.full(2, 2.0),
        "concentration": np.full(2, 3.0),
    }
    runs = simulations(household, household.Priors(), settings, small_log, 2, 0, given)
    fresh, repeating = (log_of(sites, small_log, None) for sites in runs)
    assert (fresh.item == 3).all() and fresh.person.max() > 0
    assert len(np.unique([fresh.visit, fresh.person], axis=1).T) == len(np.unique(small_log.visit))
    # An urn of strength 2 gives each person a few items of their own, and between them many.
    own = np.unique([repeating.account, repeating.person, repeating.item], axis=1)
    assert len(own.T) < len(small_log) / 3 and len(np.unique(repeating.item)) > items / 2
