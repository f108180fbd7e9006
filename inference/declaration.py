"""Gibbs's check that the declared model is the one that it samples.

Gibbs never runs a model's function: it has the conjugate equations built in. So before each fit the
function is run on a tiny log, and every site's density is held against those equations.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, NoReturn

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from scipy.special import gammaln, logsumexp

from ..data.building import Coded, build_log
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.vocabulary import UNKNOWN
from ..models.persons.observed import topic_count
from ..models.priors import describe
from .job import Job
from .variational.compiling import compiled
from .variational.layout import Layout

PERSONS, TOPICS = 3, 2
SCALES = (0.002, 0.5, 30.0)  # of the learned hyperparameters, at each point tried
SYMMETRIC = {"topic_weights": "alpha", "topic_items": "beta"}
Arrays = dict[str, Any]

_passed: set[tuple[Callable[..., None], str]] = set()


def for_gibbs(job: Job) -> Job:
    """The job with its priors as Gibbs reads them. Whatever Gibbs would ignore is refused by name."""
    priors = _conjugate(job)
    switches = {name: each for name, each in vars(job.settings).items() if isinstance(each, bool)}
    key = (job.module.model, json.dumps([describe(priors), switches]))
    if key not in _passed:
        log = probe_log()
        check_density(job.module.model, priors, Layout.of(log, job.module.observe(log, job.settings)))
        _passed.add(key)
    return replace(job, priors=priors)


def _conjugate(job: Job) -> Any:
    """The priors, with a symmetric Dirichlet turned into its fixed concentration."""
    priors: Any = job.priors
    sizes = {"topic_weights": topic_count(job.log, job.settings.topics), "topic_items": len(job.log.items)}
    for name in ("topic_items", "topic_weights", "time_scale"):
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


def probe_log() -> EventLog:
    """Two accounts, with everything that a model of persons can read."""
    columns = {
        "account": [0, 0, 0, 0, 0, 1, 1, 1],
        "item": [0, 1, 0, 2, 0, 3, 1, 3],
        "visit": [0, 0, 0, 1, 2, 3, 4, 4],
        "device": [0, 0, 1, 1, 0, 1, 0, 0],
    }
    hours = np.array([9.0, 9.1, 10.3, 44.0, 400.5, 20.0, 230.0, 230.2])
    coded = {name: Coded.numbered(np.array(codes, np.int32)) for name, codes in columns.items()}
    return build_log(coded | {"time": 3600 * hours})


def check_density(model: Callable[..., None], priors: Any, layout: Layout) -> None:
    """Refuse a model whose density on `layout`, a log of a few events, is not the one that Gibbs samples."""
    batch = layout.batch(0, PERSONS if hasattr(priors, "concentration") else 1, TOPICS)
    learned = {name: each for name, each in vars(priors).items() if isinstance(each, dist.Distribution)}
    fixed = {name: each for name, each in vars(priors).items() if isinstance(each, float)}

    def declared(values: Arrays) -> Arrays:
        def value_at(site: dict[str, Any]) -> Any:
            name = site["name"]
            if site["type"] != "sample" or site["is_observed"]:
                return None
            if name not in values or site["fn"].shape() != values[name].shape:
                _refuse(f"it has no site like the model's {name}")
            if name in learned and site["fn"] is not learned[name]:
                _refuse(f"the model draws {name} from something other than its prior in Priors")
            return values[name]

        trace = handlers.trace(handlers.substitute(model, substitute_fn=value_at)).get_trace(batch, priors)
        sites = {
            name: site for name, site in trace.items() if site["type"] == "sample" and name not in learned
        }
        return {
            name: (1.0 if site["scale"] is None else site["scale"]) * site["fn"].log_prob(site["value"]).sum()
            for name, site in sites.items()
        }

    rng, run = np.random.default_rng(0), compiled(declared, brief=True)
    for scale in SCALES:
        drawn = {name: np.array(scale * rng.uniform(0.5, 1)) for name in learned}
        drawn |= {
            name: drawn[name] / (1 + drawn[name]) for name in drawn.keys() & {"discount", "repeat_share"}
        }
        values, expected = _gibbs_density(layout, batch.persons, fixed | drawn, rng)
        with jax.enable_x64(True):
            found = jax.device_get(run(drawn | values))
        for name in (*expected, *found):
            if not np.isclose(found.get(name, np.nan), expected.get(name, np.nan), rtol=1e-6, atol=1e-6):
                _refuse(f"the model's function has been edited at or before the site {name}")


def _refuse(reason: str) -> NoReturn:
    raise InputError(
        f"Gibbs cannot fit this model: {reason}. Use --method svi, which runs the model as written."
    )


def _gibbs_density(
    layout: Layout, persons: int, hyper: Arrays, rng: np.random.Generator
) -> tuple[Arrays, Arrays]:
    """A random value for each site that Gibbs sums out, and each site's log density under Gibbs's model."""
    observed, accounts = layout.observed, layout.accounts[0]
    shape, values, densities = (len(accounts), persons), {}, {}
    account = np.argsort(accounts)[layout.log.account]

    def dirichlet(name: str, rows: tuple[int, ...], concentration: np.ndarray) -> np.ndarray:
        value = values[name] = rng.dirichlet(np.ones(concentration.shape[-1]), rows)
        terms = (concentration - 1) * np.log(value) - gammaln(concentration)
        densities[name] = densities.get(name, 0) + (terms.sum(-1) + gammaln(concentration.sum(-1))).sum()
        return value

    topics = dirichlet("topic_items", (TOPICS,), np.full(len(layout.log.items), hyper["beta"]))
    tastes = dirichlet("topic_weights", shape, np.full(TOPICS, hyper["alpha"]))
    chances = (tastes @ topics)[account, :, layout.item]  # [event, person]
    if (cells := layout.cells) is not None:
        spans = [slice(*cells.starts[each : each + 2]) for each in accounts]
        own = np.empty((len(cells.base), persons))
        for span in spans:
            own[span] = dirichlet("own_items", (persons,), hyper["repeat_strength"] * cells.base[span]).T
        values["own_items"] = own[layout.batch_cells[0]]
        chances += hyper["repeat_share"] * (own[cells.of_event] - chances)
    scores = np.log(chances)
    for name, cue in observed.cues.items():
        table = dirichlet(name, shape, hyper[f"{name}_strength"] * cue.base)
        scores += np.log(table[account, :, cue.bins]) * (cue.bins != UNKNOWN)[:, None]
    if persons > 1:
        onward = hyper["concentration"] + hyper["discount"] * np.arange(1, persons)
        breaks = np.column_stack([np.full(persons - 1, 1 - hyper["discount"]), onward])
        sticks = values["sticks"] = dirichlet("sticks", (len(accounts), persons - 1), breaks)[..., 0]
        left = np.pad(np.cumprod(1 - sticks, axis=1), ((0, 0), (1, 0)), constant_values=1)
        scores += np.log(-np.diff(left, append=0))[account] * observed.weighed[:, None]
    if persons > 1 and observed.timed.any():
        mean, scale = values["time_mean"], values["time_scale"] = (
            rng.normal(size=shape),
            rng.uniform(0.5, 2, shape),
        )
        half_dof, rate = hyper["time_dof"] / 2, hyper["time_spread"] / 2 / scale**2
        densities["time_scale"] = (
            half_dof * np.log(rate) - rate - gammaln(half_dof) + np.log(2 / scale)
        ).sum()
        densities["time_mean"] = _normal(
            mean, hyper["time_center"], scale / np.sqrt(hyper["time_strength"])
        ).sum()
        scores += _normal(observed.time[:, None], mean[account], scale[account]) * observed.timed[:, None]
    densities["events"] = sum(
        _over_labellings(scores[account == each], observed.link[account == each])
        for each in range(len(accounts))
    )
    return values, densities


def _normal(value: np.ndarray, mean: Any, scale: np.ndarray) -> np.ndarray:
    return -(((value - mean) / scale) ** 2 + np.log(2 * np.pi * scale**2)) / 2


def _over_labellings(scores: np.ndarray, link: np.ndarray) -> Any:
    """One account's log-likelihood, as a sum over every way of giving its events to persons."""
    events, persons = scores.shape
    labels = np.array(list(product(range(persons), repeat=events)))
    stays, link = np.diff(labels) == 0, link[1:].astype(float)
    totals = scores[np.arange(events), labels].sum(1) - stays @ np.log1p(-link * (link < 1))
    return logsumexp(totals[stays[:, link == 1].all(1)])
