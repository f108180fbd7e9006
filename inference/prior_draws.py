"""Draws from a site's prior that compile quickly."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions.transforms import ComposeTransform

from ..models.persons.gamma import log_gamma_sample
from .variational.sites import prior_of


def quick_draw(site: dict[str, Any]) -> Any:
    """A draw of a Dirichlet, Beta or Gamma site, whose own sampler takes XLA seconds to compile."""
    if site["type"] != "sample":
        return None
    prior, shape = prior_of(site), site["fn"].shape()
    if isinstance(prior, dist.Dirichlet):
        return jax.nn.softmax(log_gamma_sample(numpyro.prng_key(), prior.concentration, shape))
    if isinstance(prior, dist.Beta):
        yes, no = (
            log_gamma_sample(numpyro.prng_key(), each, shape)
            for each in (prior.concentration1, prior.concentration0)
        )
        return jax.nn.sigmoid(yes - no)
    gamma: Any = prior.base_dist if isinstance(prior, dist.TransformedDistribution) else prior
    if not isinstance(gamma, dist.Gamma):
        return None
    value = jnp.exp(
        jnp.maximum(log_gamma_sample(numpyro.prng_key(), gamma.concentration, shape), -60)
    ) / jnp.asarray(gamma.rate)
    return value if gamma is prior else ComposeTransform(prior.transforms)(value)
