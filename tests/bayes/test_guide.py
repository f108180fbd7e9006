"""The guide of sites that no component gives a hint for."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from housemates.data.errors import InputError
from housemates.inference.variational.compiling import compiled
from housemates.inference.variational.coordinates import placed
from housemates.inference.variational.guide import tilted_draw
from housemates.inference.variational.sites import Computed, log_likelihood
from numpyro import handlers


def model():
    mean = numpyro.sample("mean", dist.Normal(70.0, 30.0))
    numpyro.sample("correlation", dist.LKJCholesky(3, 2.0))
    with numpyro.plate("account", 2):
        numpyro.sample("level", dist.Normal(mean, 15.0))
        numpyro.sample("robust", dist.Laplace(mean, 15.0))
        numpyro.sample("length", dist.LogNormal(8.0, 1.0))
    with handlers.scale(scale=0.25):
        numpyro.factor("events", -8.0)


def values(compute, shift=0.0, model=model):
    """With no noise, and every offset 0 but for that of `mean`."""

    def run(shift):
        def take(key, shape):
            return jnp.full(shape, 0.5 if key.role == "noise" else shift * (key[1:] == ("mean", "value")))

        trace = handlers.trace(Computed(model, compute, {}, take)).get_trace()
        return {name: site["value"] for name, site in trace.items()} | {"events": log_likelihood(trace)}

    return compiled(run, brief=True)(shift)


@pytest.mark.parametrize("compute", [tilted_draw, placed])
def test_sites_start_in_the_middle_of_their_priors_and_a_scale_counts(compute):
    found = values(compute)
    for name, middle in {"mean": 70, "level": 70, "robust": 70, "length": np.exp(8), "events": -2}.items():
        np.testing.assert_allclose(found[name], middle, rtol=1e-3)
    np.testing.assert_allclose(found["correlation"], np.eye(3), atol=1e-3)


def test_a_shared_mean_moves_without_the_sites_that_it_is_the_mean_of():
    """Or else their data would pin it, and it could neither travel nor be uncertain."""
    found = values(tilted_draw, 2.0)
    assert found["mean"] > 75
    np.testing.assert_allclose([found["level"], found["robust"]], 70, atol=0.2)


def test_a_scaled_prior_is_refused():
    with pytest.raises(InputError, match="mean is scaled"):
        values(tilted_draw, model=handlers.scale(model, 0.5))
