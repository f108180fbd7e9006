"""Gibbs's check that the declared model is the one that it samples.

Gibbs never runs a model's function: it reads its components' formulas. So before each fit the function is
traced on a few events, beside one that only samples every component's own sites.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any, NoReturn

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers

from ..data.errors import InputError
from ..models.persons.batch import Batch, same_shape
from ..models.persons.component import Component
from ..models.persons.evidence import Evidence, accounts_of
from ..models.persons.mixture import events
from ..models.priors import CheckedPriors
from .job import Job
from .variational.compiling import compiled

EVENTS, PERSONS = 12, 3
SPREADS = (0.3, 1.0, 3.0)  # of the sites' values in unconstrained space, at each point tried
SYMMETRIC = {"topic_weights": "alpha", "topic_items": "beta"}
Model = Callable[[Batch, Any], None]


def for_gibbs(job: Job, evidence: Evidence) -> Job:
    """The job with its priors as Gibbs reads them. Whatever Gibbs would ignore is refused by name."""
    priors = _conjugate(job, evidence)
    for component in evidence.components:
        if _definer(component, "sites") < _definer(component, "terms"):
            _refuse(
                f"the evidence {component.name!r} has sites of its own, but not the terms that sum them out"
            )
    # Tracing costs more than a small fit, and a function with the very same steps needs none.
    if _is_plain(job.module.model) and all(
        priors.named(name) is not None for name in evidence.hyperparameters
    ):
        return replace(job, priors=priors)
    first = job.log.account[:EVENTS]
    log = accounts_of(job.log, np.unique(first), slice(len(first)))
    persons = PERSONS if evidence.seating else 1
    check_density(
        job.module.model, priors, same_shape([Batch.of(log, evidence, evidence.observe(log), persons)])[0]
    )
    return replace(job, priors=priors)


def _is_plain(model: Model) -> bool:
    return (
        isinstance(model, FunctionType)
        and _steps(model.__code__) == _steps(of_components.__code__)
        and model.__globals__.get("events") is events
    )


def _steps(code: CodeType) -> list[Any]:
    inner = [_steps(each) for each in code.co_consts if isinstance(each, CodeType)]
    return [code.co_code, code.co_names, *inner]


def _definer(component: Component, name: str) -> int:
    """How far up its classes an attribute is defined."""
    return next(place for place, kind in enumerate(type(component).__mro__) if name in vars(kind))


def _conjugate(job: Job, evidence: Evidence) -> CheckedPriors:
    """The priors, with a symmetric Dirichlet turned into its fixed concentration."""
    priors, sizes = job.priors, {"topic_weights": evidence.tastes.topics, "topic_items": len(job.log.items)}
    assert priors is not None
    for name in (*SYMMETRIC, *(f"{component.name}_scale" for component in evidence.components)):
        prior = getattr(priors, name, None)
        if prior is None:
            continue
        if not (isinstance(prior, dist.Dirichlet) and np.ptp(np.asarray(prior.concentration)) == 0):
            _refuse(f"it sums out {name}, and this {type(prior).__name__} prior on it is not one that it can")
        if prior.event_shape != (sizes[name],):
            raise InputError(
                f"The prior on {name} must be over {sizes[name]} weights, not {prior.event_shape[0]}."
            )
        priors = replace(priors, **{name: None, SYMMETRIC[name]: float(np.mean(prior.concentration))})
    return priors


def of_components(batch: Batch, priors: Any) -> None:
    """The model that Gibbs samples."""
    events(batch, *(component.sites(batch, priors) for component in batch.components))


def check_density(model: Model, priors: CheckedPriors, batch: Batch) -> None:
    """Refuse a model whose density on a batch is not that of the batch's components."""

    def densities(function: Model) -> Callable[[Batch, Any], dict[str, Any]]:
        def run(batch: Batch, spread: Any) -> dict[str, Any]:
            def value_at(site: dict[str, Any]) -> Any:
                if site["type"] != "sample" or site["is_observed"] or site["fn"].is_discrete:
                    return None
                transform, rng = (
                    dist.biject_to(site["fn"].support),
                    np.random.default_rng(zlib.crc32(site["name"].encode())),
                )
                return transform(spread * rng.normal(size=transform.inverse_shape(site["fn"].shape())))

            with numpyro.validation_enabled(False):
                traced = handlers.trace(
                    handlers.substitute(handlers.seed(function, 0), substitute_fn=value_at)
                )
                sites = {
                    name: site
                    for name, site in traced.get_trace(batch, priors).items()
                    if site["type"] == "sample"
                }
                order.extend(sites)
                return {
                    name: (1.0 if site["scale"] is None else site["scale"])
                    * site["fn"].log_prob(site["value"]).sum()
                    for name, site in sites.items()
                }

        return run

    order: list[str] = []
    declared, sampled = densities(model), densities(of_components)
    with jax.enable_x64(True):
        # Equal programs need no compiling.
        if str(jax.make_jaxpr(declared)(batch, 1.0)) == str(jax.make_jaxpr(sampled)(batch, 1.0)):
            return
        both = compiled(lambda *given: (declared(*given), sampled(*given)), brief=True)
        for found, expected in (jax.device_get(both(batch, spread)) for spread in SPREADS):
            for name in order:
                if name not in expected:
                    _refuse(f"it has no site like the model's {name}")
                if not np.isclose(found.get(name, np.nan), expected[name], rtol=1e-6, atol=1e-6):
                    _refuse(f"the model's function has been edited at or before the site {name}")


def _refuse(reason: str) -> NoReturn:
    raise InputError(
        f"Gibbs cannot fit this model: {reason}. Use --method svi, which runs the model as written."
    )
