"""A guide for any declaration: each latent site's own prior, tilted by learned pseudo-observations.

A Dirichlet(α) becomes Dirichlet(α + counts), and likewise a Beta, a Gamma and a Normal. So the guide
follows the drawn hyperparameters, a person without events costs nothing in the bound, and a site's cost,
its divergence from the prior, has a closed form. Any other site gets a normal in unconstrained space.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.distributions.transforms import ComposeTransform
from numpyro.infer import ELBO

from ...models.persons.component import Hint
from ...models.persons.distributions import TINY, LogisticNormal, LogitBeta
from ...models.persons.gamma import (
    LEAST_SHAPE,
    digamma,
    dirichlet_divergence,
    gamma_divergence,
    log_gamma_draw,
    normal,
)
from .sites import Computed, Drawn, Key, Latent, Minibatch, Take, array_shapes, total_cost

LEAST_COUNT = 0.003  # counts are learned in logs, so one that began at 0 could never grow


def guide(model: Callable[..., None], priors: Any, minibatch: Minibatch, noisy: Any = True) -> None:
    """Run the model with every prior tilted. Unless `noisy`, each site is in the middle of its guide.

    The sites' parameters and noise are cut from a few long vectors, since XLA compiles a kernel for each
    array that is drawn or optimised.
    """

    def run(take: Take) -> None:
        given = partial(model, minibatch.batch, priors)
        Computed(given, tilted_draw, minibatch.hints, take, minibatch.start.sizes)()

    seed: Any = numpyro.prng_key()
    shapes, arrays = array_shapes(run), {}
    for local, scope, source in (
        (False, "shared", seed),
        (True, "local", jax.random.fold_in(seed, minibatch.number)),
    ):
        noises, offsets = (
            {
                key: shape
                for key, shape in shapes.items()
                if key.local == local and (key.role == "noise") == noise
            }
            for noise in (True, False)
        )
        arrays |= _cut(
            jnp.where(noisy, jax.random.uniform(source, (_size(noises),), minval=1e-7), 0.5), noises
        )
        arrays |= _cut(numpyro.param(scope, jnp.zeros(_size(offsets))), offsets)
    run(lambda key, _: arrays[key])


class Bound(ELBO):
    """The evidence lower bound, with the divergences that the guide leaves on its sites."""

    def loss(self, rng_key: Any, param_map: Any, model: Any, guide: Any, *args: Any, **kwargs: Any) -> Any:
        seeded = handlers.substitute(handlers.seed(guide, rng_key), param_map)
        return total_cost(handlers.trace(seeded).get_trace(*args), *args)


def tilted_draw(site: Latent) -> Drawn:
    """A draw from a site's guide, and its divergence from the prior, or an unbiased estimate of that."""
    prior = site.prior
    if isinstance(prior, dist.Dirichlet):
        return _dirichlet(site)
    if site.shape and isinstance(prior, dist.Gamma):
        return _gamma(site)
    if prior.support is constraints.simplex:
        return _logistic_normal(site)
    if site.shape and isinstance(prior, dist.Beta | LogitBeta):
        return _beta(site)
    if site.shape and isinstance(prior, dist.Normal):
        return _normal(site)
    if (
        site.shape
        and isinstance(prior, dist.TransformedDistribution)
        and isinstance(prior.base_dist, dist.Gamma)
    ):
        return _transformed_gamma(site)
    return _unconstrained(site)


def _dirichlet(site: Latent) -> Drawn:
    counts = _counts(site, LEAST_COUNT) * jnp.exp(site.offset("counts"))
    site.notes["concentration"] = site.prior.concentration + counts
    logs, cost = _log_shares(site, site.prior.concentration, counts)
    return jnp.exp(logs) + TINY, cost


def _log_shares(site: Latent, prior: Any, counts: Any) -> Drawn:
    logs, tilted = jax.nn.log_softmax(_log_gamma(site, prior + counts)), prior + counts
    luck = counts * (
        logs - digamma(jnp.maximum(tilted, LEAST_SHAPE)) + digamma(tilted.sum(-1, keepdims=True))
    )
    return logs, dirichlet_divergence(prior, counts) + _steadying(site, luck.sum(-1))


def _log_tilted_gamma(site: Latent, prior: Any, counts: Any, exposure: Any) -> Drawn:
    shape, rate = prior.concentration + counts, prior.rate + exposure
    logs = _log_gamma(site, shape)
    luck = counts * (logs - digamma(shape)) - exposure * (jnp.exp(logs) - shape) / rate
    cost = gamma_divergence(prior.concentration, prior.rate, counts, exposure) + _steadying(site, luck)
    return logs - jnp.log(rate), cost


def _steadying(site: Latent, luck: Any) -> Any:
    """A control variate: log q − log p at the draw, less its mean.

    At a conjugate posterior it cancels the likelihood's noise, so a few draws can compare two bounds. Among
    the topics' many tiny counts it would add more noise than it took.
    """
    return jax.lax.stop_gradient(luck) if site.local else 0.0


def _gamma(site: Latent) -> Drawn:
    prior, (exposure, counts) = site.prior, site.hint or Hint(1.0, 1.0)
    counts = (counts + LEAST_COUNT / 10) * jnp.exp(site.offset("count"))
    exposure = (exposure + LEAST_COUNT / 10) * jnp.exp(site.offset("exposure"))
    logs, cost = _log_tilted_gamma(site, prior, counts, exposure)
    return jnp.exp(logs), cost


def _beta(site: Latent) -> Drawn:
    concentration, counts = site.as_dirichlet(1.0)
    # Beside a tiny concentration, the least count would cost as much as a person.
    counts = jnp.where(
        counts > LEAST_COUNT, counts, LEAST_COUNT * jnp.minimum(jax.lax.stop_gradient(concentration), 1)
    )
    logs, cost = _log_shares(site, concentration, counts * jnp.exp(site.take("counts", (*site.shape, 2))))
    return site.from_logs(logs), cost


def _transformed_gamma(site: Latent) -> Drawn:
    gamma, transform = site.prior.base_dist, ComposeTransform(site.prior.transforms)
    value, weight = site.hint or Hint(transform(1.0), 1.0)
    # The weight is for a standard deviation, whose log is half as uncertain as its precision's.
    more_shape = (weight / 4 + LEAST_COUNT) * jnp.exp(site.offset("count"))
    more_rate = more_shape * jnp.exp(site.offset("value")) / transform.inv(value)
    logs, cost = _log_tilted_gamma(site, gamma, more_shape, more_rate)
    return transform(jnp.exp(jnp.clip(logs, -30, 30))), cost


def _normal(site: Latent) -> Drawn:
    prior = site.prior
    value, weight = site.hint or Hint(site.origin().center, site.narrow / site.origin().spread ** 2)
    target = (value + _stride(site, weight) * site.offset("value") - prior.loc) / prior.scale
    tilt = (weight * prior.scale**2 + LEAST_COUNT) * jnp.exp(site.offset("precision"))
    variance = 1 / (1 + tilt)
    mean = target * (1 - variance)
    noise = _noise(site)
    standard = mean + jnp.sqrt(variance) * noise
    luck = (standard**2 - noise**2 - mean**2 - variance + 1) / 2
    return prior.loc + prior.scale * standard, (mean**2 + variance - 1 + jnp.log1p(tilt)) / 2 + _steadying(
        site, luck
    )


def _logistic_normal(site: Latent) -> Drawn:
    counts = _counts(site, 0.3)
    loc, scale = jnp.log(counts) + site.offset("value"), jnp.exp(site.offset("scale")) / jnp.sqrt(1 + counts)
    draw = jax.nn.softmax(loc + scale * _noise(site)) + TINY
    return draw, LogisticNormal(loc, scale).log_prob(draw) - site.prior.log_prob(draw)


def _unconstrained(site: Latent) -> Drawn:
    transform = biject_to(site.prior.support)
    start, weight = site.free_start(transform)
    site = replace(site, shape=transform.inverse_shape(site.shape))
    scale = (1 if site.hint else site.origin().spread) * jnp.exp(site.offset("scale")) / jnp.sqrt(1 + weight)
    noise = _noise(site)
    free = start + _stride(site, weight) * site.offset("value") + scale * noise
    draw = transform(free)
    entropy = (jnp.log(scale * jnp.sqrt(2 * jnp.pi)) + noise**2 / 2).sum(
        tuple(range(-transform.domain.event_dim, 0))
    )
    return draw, -entropy - transform.log_abs_det_jacobian(free, draw) - site.prior.log_prob(draw)


def _counts(site: Latent, least: float) -> Any:
    return 1.0 if site.hint is None else site.hint.value + least


def _noise(site: Latent) -> Any:
    return normal(site.take("noise", site.shape))


def _log_gamma(site: Latent, shape: Any) -> Any:
    return log_gamma_draw(site.take("noise", (3, *shape.shape)), jnp.maximum(shape, LEAST_SHAPE))


def _stride(site: Latent, precision: Any) -> Any:
    """A location's unit. A sitting of minutes in a log of years needs far finer steps than the log's."""
    if site.hint:
        return jnp.clip(3 / jnp.sqrt(1 + precision), max=1)
    # A trial has a few steps in which a person's site must cross its prior. A shared one has the whole fit.
    spread = site.origin().spread
    return spread / 2 if site.local else jnp.sqrt(spread)


def _size(shapes: dict[Key, tuple[int, ...]]) -> int:
    return sum(map(math.prod, shapes.values()))


def _cut(vector: Any, shapes: dict[Key, tuple[int, ...]]) -> dict[Key, Any]:
    pieces = jnp.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()], dtype=int))
    return {
        key: piece.reshape(shape) for (key, shape), piece in zip(shapes.items(), pieces[:-1], strict=True)
    }
