"""Every site of an edited function is saved and shown."""

import housemates
import numpy as np
import pandas as pd
import pytest

SAMPLE = ("chain", "draw")
HEAD = """
from dataclasses import dataclass, replace
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from housemates.models import kit
from housemates.models.lda import Priors, Settings

def evidence(log, settings):
    return kit.Evidence((kit.Tastes(topics=2), *[kit.Hour()] * log.has_clock))
"""
SITES = """
def model(batch, priors):
    spread = numpyro.sample("spread", dist.LogNormal(0.5, 0.3))
    numpyro.deterministic("variance", spread**2)
    numpyro.deterministic("both", jnp.stack([spread, -spread]))
    with numpyro.plate("account", batch.accounts):
        level = numpyro.sample("level", dist.Normal())
    numpyro.deterministic("twice", 2 * level[:, None])
    numpyro.deterministic("in_batch", level.mean())
    table = batch.tables["hour"][0]
    mass = jnp.exp(batch.sample_cells("pull", table, dist.Normal(0, spread)))
    share = numpyro.deterministic("share", mass / batch.account_totals(table, mass))
    clock = batch.by_unit(table, table.amounts[0, :, None] * jnp.log(share)[table.cell])
    kit.events(batch, clock, batch["topic_weights"].sites(batch, priors))
"""
BREADTH = """
def model(batch, priors):
    alpha = kit.hyperparameter(priors, "alpha")
    numpyro.deterministic("breadth", 2 * alpha)
    with numpyro.handlers.block(hide=["alpha"]), numpyro.handlers.substitute(data={"alpha": alpha}):
        kit.events(batch, batch["topic_weights"].sites(batch, priors))
"""
COUNTS = np.zeros((4, 24))
COUNTS[0, [3, 20]], COUNTS[1, [1, 3, 9]], COUNTS[2, 7], COUNTS[3, [9, 22]] = (32, 8), (4, 8, 28), 30, (9, 21)


@pytest.fixture(scope="module")
def events():
    account, hour = (each.repeat(COUNTS[COUNTS > 0].astype(int)) for each in COUNTS.nonzero())
    day = np.arange(len(hour))
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(24 * day + hour, "h")
    return pd.DataFrame({"account": account, "item": day % 5 + account, "time": time})


def test_svi_keeps_sites_of_cells_and_deterministic_ones(events, tmp_path, caplog):
    (file := tmp_path / "mine.py").write_text(HEAD + SITES)
    quick = {"method": "svi", "chains": 1, "sweeps": 120, "batch_events": 70}
    housemates.fit(events, file, **quick).save(tmp_path / "fit.nc")
    assert "does not keep in_batch" in caplog.text
    fit = housemates.load(tmp_path / "fit.nc", file)
    found = fit.posterior
    assert found["pull"].dims == (*SAMPLE, "person", "hour_bin")
    np.testing.assert_array_equal(found["pull"].notnull().all(SAMPLE), COUNTS > 0)
    shares = found["share"].mean(SAMPLE).fillna(0)
    np.testing.assert_allclose(shares, COUNTS / COUNTS.sum(axis=1, keepdims=True), atol=0.1)
    np.testing.assert_allclose(found["twice"], 2 * found["level"], rtol=1e-5)
    np.testing.assert_allclose(found["both"][..., 1], -found["spread"], rtol=1e-5)
    for each in (found, fit.trace):
        np.testing.assert_allclose(each["variance"], each["spread"] ** 2, rtol=1e-5)

    data = fit.to_arviz([1, 3], draws=len(fit.draws))
    np.testing.assert_array_equal(data.full_posterior["pull"], found["pull"][:, :, [1, 3]])
    assert "variance" in data.prior and np.isfinite(data.log_likelihood["item_rank"]).all()


def test_gibbs_keeps_a_shared_deterministic_site(events, tmp_path):
    (file := tmp_path / "mine.py").write_text(HEAD + BREADTH)
    fit = housemates.fit(events[["account", "item"]], file, sweeps=20)
    for each in (fit.posterior, fit.trace):
        np.testing.assert_allclose(each["breadth"], 2 * each["alpha"], rtol=1e-5)
