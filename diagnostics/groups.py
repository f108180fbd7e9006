"""All the groups that ArviZ reads, for a bounded sample of a fit's accounts."""

import logging
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpyro.distributions import Distribution

from ..data.baskets import count_pairs, gather
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.vocabulary import UNKNOWN
from ..inference.fitted import Fitted
from ..inference.own_model import declaration_of
from ..inference.posterior import Posterior
from ..inference.runtime import exclusive_runtime
from ..models.persons.evidence import Evidence, Observed, accounts_of
from ..models.persons.own import OwnEvidence, edits_of
from ..models.priors import read_prior
from ..serving.people import account_codes
from .inference_data import SAMPLE, indexed, posterior_of, repeated, trace_of
from .own_sites import OwnSites
from .pointwise import Points, Scored, blind_to_items

logger = logging.getLogger("housemates")

USUAL_DRAWS, MOST_DRAWS = 400, 20_000  # over all chains
USUAL_ACCOUNTS, USUAL_EVENTS = 50, 10_000
MOST_VALUES = 10**8  # draws × events
SHOWN_ITEMS = 100
JITTER = 1e-9  # ArviZ 1's `loo` raises an error if a point's lowest log-likelihoods are all equal
PANELS = 40  # ArviZ 1 refuses to draw more


def to_arviz(fit: Fitted, accounts: Any, draws: int | None, seed: int) -> Any:
    """The work of `Fit.to_arviz`."""
    import arviz

    whole = fit.require_persons("draws")
    whole.evidence.require_code("the posterior")
    chains = int(whole.draws.chain.max()) + 1
    draws = -(-USUAL_DRAWS // chains) if draws is None else draws
    if not isinstance(draws, Integral) or not 1 <= draws <= MOST_DRAWS // chains:
        raise InputError(f"`draws` must be a whole number from 1 to {MOST_DRAWS // chains:,}, not {draws!r}.")
    if not isinstance(seed, Integral) or not 0 <= seed < 2**31:
        raise InputError(f"The seed must be a whole number from 0 to {2**31 - 1}, not {seed!r}.")
    codes = _sample(fit.log, seed) if accounts is None else account_codes(fit.log, accounts)
    codes = codes[np.diff(fit.log.starts)[codes] > 0]
    if not len(codes):
        raise InputError("ArviZ needs an account with events. Name one, or leave `accounts` out.")
    log, posterior = _of_accounts(fit.log, whole, codes)
    if chains * draws * len(log) > MOST_VALUES:
        raise InputError(
            f"{chains * draws:,} draws for {len(log):,} events are too many. Ask for fewer accounts or draws."
        )
    kept = len(posterior.draws) // chains
    repeats = np.tile(np.bincount(np.arange(draws) * kept // draws, minlength=kept), chains)
    shown = np.sort(np.argsort(-np.bincount(log.item), kind="stable")[:SHOWN_ITEMS])
    trace = _trace(fit, chains, draws)
    full = posterior_of(log, posterior, repeats, shown)
    full = full.assign({name: trace[name] for name in trace if name in full and name != "persons"})
    accounts_with = np.bincount(
        count_pairs(fit.log.account, fit.log.item, (len(fit.log.accounts), len(log.items))).indices,
        minlength=len(log.items),
    )
    had = np.diff(count_pairs(log.account, log.item, (len(log.accounts), len(log.items))).indptr)
    has_choice = had < np.count_nonzero(accounts_with)
    by_event, width = not has_choice.any(), int(posterior.draws.sizes.max()) + 1
    evidence = blind_to_items(posterior.evidence) if by_event else posterior.evidence
    observed = evidence.observe(log, posterior.labelling.label)
    popularity = np.bincount(fit.log.item, minlength=len(log.items)) if by_event else accounts_with
    readable, own = _readable(full, posterior, accounts is not None), _own_sites(fit, log, observed, width)
    with exclusive_runtime():
        prior = _prior(fit, readable, own, chains * draws, seed)
        points = _points(fit, log, evidence, observed, width, own, by_event)
        pointwise = _pointwise(fit, points, has_choice | by_event, popularity, posterior, repeats, seed)
    groups: dict[str, Any] = {
        "posterior": readable,
        "full_posterior": full,
        "sample_stats": trace.drop_vars(posterior.draws.hyperparameters, errors="ignore"),
        "prior": prior,
        **pointwise,
    }
    # `from_dict` differs between the versions, and on 0.23 the new form gives wrong data with no error.
    return arviz.InferenceData(**groups) if arviz.__version__ < "1" else xr.DataTree.from_dict(groups)


def _sample(log: EventLog, seed: int) -> np.ndarray:
    """Accounts by lot, as many as there is room for, or else the shortest. It depends on the log alone."""
    sizes = np.diff(log.starts)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    order = order[sizes[order] <= max(USUAL_EVENTS, sizes[order].min(initial=len(log)))][:USUAL_ACCOUNTS]
    return np.sort(order[: max(sizes[order].cumsum().searchsorted(USUAL_EVENTS, "right"), 1)])


def _of_accounts(log: EventLog, posterior: Posterior, accounts: np.ndarray) -> tuple[EventLog, Posterior]:
    draws, events = posterior.draws, gather(log.starts, accounts)[1]
    rows = gather(draws.row_starts[:: len(draws)], accounts)[1]
    starts, persons = gather(posterior.labelling.starts, accounts)
    labelling = replace(posterior.labelling.at(event=events, person=persons, account=accounts), starts=starts)
    return accounts_of(log, accounts, events), replace(
        posterior, draws=draws.at(account=accounts, event=events, row=rows), labelling=labelling
    )


def _trace(fit: Fitted, chains: int, draws: int) -> xr.Dataset:
    """The fit's trace, evenly thinned or repeated, under ArviZ's names."""
    names = {"log_joint": "lp", "log_likelihood": "total_log_likelihood"}
    found = {
        names.get(name, name): each[:, np.arange(draws) * each.shape[1] // draws]
        for name, each in fit.scalars.items()
        if len(each) == chains
    }
    return trace_of({name: each > 0 if name == "diverging" else each for name, each in found.items()})


def _readable(full: xr.Dataset, posterior: Posterior, is_chosen: bool) -> xr.Dataset:
    """What ArviZ can show at once: no table of topics or bins, and the persons of only a few accounts."""
    own = {*posterior.draws.hyperparameters, *posterior.draws.sites}
    own -= {name for name, *_ in edits_of(posterior.evidence).of_cells}
    names = [
        name
        for name, each in full.items()
        if name in own or (each.dims == (*SAMPLE, "person") and each.std(SAMPLE).any())
    ]
    found = full[names or ["topic_weights"]]
    if is_chosen or "person" not in found.dims:
        return found
    shared = sum(each[0, 0].size for each in found.values() if "person" not in each.dims)
    each_person = sum(each[0, 0, 0].size for each in found.values() if "person" in each.dims)
    ends = posterior.labelling.starts[1:]
    return found.isel(person=slice(ends[shared + each_person * ends <= PANELS].max(initial=ends[0])))


def _own_sites(fit: Fitted, log: EventLog, observed: Observed, width: int) -> OwnSites | None:
    """None unless the model's function was edited. Only an edited likelihood cannot do without its file."""
    evidence = fit.evidence
    if not isinstance(evidence, OwnEvidence) or not evidence.edits.model:
        return None
    if evidence.module is None and not evidence.edits.likelihood:
        return None
    model, priors = declaration_of(fit, "to_arviz")
    return OwnSites(lambda batch: model(batch, priors), log, evidence, observed, width)


def _prior(fit: Fitted, shown: xr.Dataset, own: OwnSites | None, draws: int, seed: int) -> xr.Dataset:
    """Of the learned hyperparameters, and of an edited function's sites, laid out as `shown` has them."""
    found, rng = own.prior(draws, seed) if own else {}, np.random.default_rng(seed)
    for name in sorted(fit.priors.keys() & shown.keys() - found.keys(), key=str):
        with suppress(InputError):  # a prior may be of a class that only its file has
            if (
                isinstance(prior := read_prior(fit.priors[name]), Distribution)
                and name in fit.draws.hyperparameters
            ):
                found[name] = np.asarray(prior.sample(jax.random.key(rng.integers(2**31)), (draws,)))
    arrays = {}
    for name in (each for each in found if each in shown):
        like = shown[name].isel(chain=0, draw=0, drop=True)
        axes = [axis for axis in like.dims if axis != "person"]
        if found[name].shape[1:] == tuple(like.sizes[axis] for axis in axes):
            drawn = xr.DataArray(found[name][None].astype(float), dims=(*SAMPLE, *axes))
            arrays[name] = drawn.broadcast_like(like).transpose(*shown[name].dims)
    return indexed(xr.Dataset(arrays))


def _points(
    fit: Fitted,
    log: EventLog,
    evidence: Evidence,
    observed: Observed,
    width: int,
    own: OwnSites | None,
    by_event: bool,
) -> Points:
    known = log.person if fit.anchored and log.person is not None else np.full(len(log), UNKNOWN)
    overridden = frozenset(name for name in ("topic_weights", "topic_items") if fit.priors.get(name))
    pinned, is_whole = observed.per_unit(known) != UNKNOWN, len(log) == len(fit.log)
    edited = own.scores if own and edits_of(fit.evidence).likelihood else None
    return Points(log, evidence, observed, pinned, is_whole, overridden, width, edited, by_event)


def _pointwise(
    fit: Fitted,
    points: Points,
    is_scored: np.ndarray,
    popularity: np.ndarray,
    posterior: Posterior,
    repeats: np.ndarray,
    seed: int,
) -> dict[str, xr.Dataset]:
    """The groups with a value for each point of the scored accounts. An item is shown by its rank."""
    log, rng = points.log, np.random.default_rng(seed)
    is_open = is_scored[log.account[points.event]]
    if edits_of(fit.evidence).items:
        logger.warning(
            f"{fit.model_file} has its own likelihood of items, which leave-one-out cannot sum out, so "
            "ArviZ gets no log_likelihood, posterior_predictive or observed_data."
        )
        return {}
    likelihoods, predictions, event = [], [], points.event[is_open]
    for draw, count in repeated(log, posterior, repeats):
        likelihoods.append(points.log_likelihoods(draw, count, rng))
        predictions.append(points.predictions(draw, count, rng)[:, is_open])
    scores = Scored(*np.concatenate(likelihoods, axis=1)).left_out()[:, is_open]
    scores += JITTER * rng.standard_normal(scores.shape)
    rank = np.argsort(np.argsort(-popularity, kind="stable")) / len(popularity)
    shape, rows = (posterior.draws.chain.max() + 1, -1, len(event)), log.row[event]
    found = {
        "log_likelihood": ((*SAMPLE, "row"), scores.reshape(shape)),
        "posterior_predictive": ((*SAMPLE, "row"), rank[np.concatenate(predictions)].reshape(shape)),
        "observed_data": (("row",), rank[log.item[event]]),
    }
    groups = {name: indexed(xr.Dataset({"item_rank": each}, {"row": rows})) for name, each in found.items()}
    named = {
        "account": ("row", log.accounts.labels(log.account[event])),
        "item": ("row", log.items.labels(log.item[event])),
    }
    return groups | {"constant_data": xr.Dataset(named, {"row": rows})}
