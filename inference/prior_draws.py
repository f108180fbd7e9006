"""Draws from a site's prior that compile quickly."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions.transforms import ComposeTransform

from ..models.persons.gamma import log_gamma_sample
from .variational.sites import by_person, prior_of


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


def saved_or_drawn(site: dict[str, Any], saved: Any, is_saved: Any) -> Any:
    """A site [account or cell, person, ...]. A newcomer, or a spare cell, is from the prior."""
    new = quick_draw(site)
    new = by_person(site, site["fn"].sample(numpyro.prng_key()) if new is None else new)
    is_saved = is_saved.reshape(*is_saved.shape, *[1] * (new.ndim - 2)) & ~jnp.isnan(saved)
    return jnp.where(is_saved, saved, new)[:, : new.shape[1]].reshape(site["fn"].shape())
