"""Coordinates in which NUTS can move: each site as a smooth map of free numbers, with its exact density."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from numpyro.distributions import biject_to

from ...models.persons.component import Hint
from ...models.persons.distributions import TINY, LogitBeta
from .sites import Drawn, Latent


def placed(site: Latent) -> Drawn:
    """A site's value, and minus the log prior density of its coordinates."""
    prior = site.prior
    if isinstance(prior, dist.Dirichlet):
        logs, cost = _log_gammas(
            site, prior.concentration, site.shape, 0.0 if site.hint is None else site.hint.value
        )
        return jax.nn.softmax(logs) + TINY, cost
    if site.shape and isinstance(prior, dist.Gamma):
        exposure, counts = site.hint or Hint(0.0, 0.0)
        logs, cost = _log_gammas(site, prior.concentration, site.shape, counts / (1 + exposure / prior.rate))
        return jnp.exp(logs) / jnp.asarray(prior.rate), cost
    if site.shape and isinstance(prior, dist.Beta | LogitBeta):
        concentration, counts = site.as_dirichlet(0.0)
        logs, cost = _log_gammas(site, concentration, (*site.shape, 2), counts)
        return site.from_logs(logs), cost
    if site.shape and isinstance(prior, dist.Normal):
        # Centred for a person with many events, and not for one with none, who would make a funnel.
        value, weight = site.hint or Hint(0.0, 0.0)
        variance = 1 / (1 + weight * site.prior.scale**2)
        standard = (1 - variance) * (value - prior.loc) / prior.scale + jnp.sqrt(variance) * site.offset(
            "value"
        )
        return prior.loc + prior.scale * standard, (standard**2 + jnp.log(2 * jnp.pi / variance)) / 2
    transform = biject_to(prior.support)
    free = site.free_start(transform)[0] + site.take("value", transform.inverse_shape(site.shape))
    value = transform(free)
    return value, -prior.log_prob(value) - transform.log_abs_det_jacobian(free, value)


def _log_gammas(site: Latent, concentration: Any, shape: tuple[int, ...], counts: Any) -> Drawn:
    """Logs of Gamma(concentration, 1) numbers, whose shares are a Dirichlet's.

    With a small concentration a, such a log has a wall near 0 and a tail of length 1/a. The map
    x − softplus(log a − x) / a stretches the left side alone, so that one step size serves both.
    """
    free = site.take("value", shape) + jnp.log(concentration + counts)
    below = jnp.log(concentration) - free
    logs = free - jax.nn.softplus(below) / concentration
    density = concentration * logs - jnp.exp(logs) - gammaln(concentration)
    return logs, -density - jnp.log1p(jax.nn.sigmoid(below) / concentration)
