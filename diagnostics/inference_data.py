"""A fit's draws as xarray data sets, which every version of ArviZ takes as they are."""

from typing import Any

import numpy as np
import xarray as xr

from ..data.baskets import count_pairs
from ..data.events import EventLog
from ..inference.labelling.summary import count_persons
from ..inference.parameters import dirichlet, person_parameters
from ..inference.posterior import Posterior
from ..models.persons.gaussian import Period
from ..models.persons.groups import heaviest, owners
from ..models.scorer import Arrays


def trace_of(scalars: Arrays) -> xr.Dataset:
    return _indexed(xr.Dataset({name: (("chain", "draw"), each) for name, each in scalars.items()}))


def posterior_of(log: EventLog, posterior: Posterior) -> xr.Dataset:
    """The kept draws. In each, a labelled person is the draw's person who made most of their events."""
    evidence, draws, labelling = posterior.evidence, posterior.draws, posterior.labelling
    evidence.require_code("the posterior")
    rng, labelled, observed = (
        np.random.default_rng(0),
        labelling.persons(log),
        evidence.observe(log, labelling.label),
    )
    account, number = owners(labelling.starts), labelling.number
    coordinates: dict[str, Any] = {
        "account": log.accounts.labels(np.arange(len(log.accounts))),
        "item": log.items.labels(np.arange(len(log.items))),
        "person": log.accounts.ids[account] + "/" + number.astype(str).astype(object),
    }
    # A fixed number is not a posterior, and a constant has no R-hat.
    variables: dict[str, tuple[tuple[str, ...], Any]] = {
        name: (tuple(f"{name}_dim_{axis}" for axis in range(each.ndim - 1)), each)
        for name, each in draws.hyperparameters.items()
        if np.ptp(each, axis=0).any()
    }
    variables |= {"persons": (("account",), []), "topic_items": (("topic", "item"), [])}
    for draw in (draws.draw(log, each) for each in range(len(draws))):
        shared = count_pairs(labelled, draw.event_person, (len(number), len(draw.person_account)))
        row = shared.indices[heaviest(owners(shared.indptr), shared.data, len(number))]
        variables["persons"][1].append(
            count_persons(log, draw.event_person - draw.person_account.searchsorted(log.account))
        )
        variables["topic_items"][1].append(dirichlet(draw.topic_items, draw.topic_strength, rng))
        for name, (values, axes, labels) in person_parameters(log, evidence, observed, draw, rng).items():
            variables.setdefault(name, (("person", *axes), []))[1].append(values[row])
            if labels is not None:
                coordinates |= (
                    {axes[0]: labels} if labels.ndim == 1 else {f"{name}_id": (("account", *axes), labels)}
                )
    chains = draws.chain.max() + 1
    data = {
        name: (("chain", "draw", *axes), np.reshape(values, (chains, -1, *np.shape(values[0]))))
        for name, (axes, values) in variables.items()
    }
    found, period = _indexed(xr.Dataset(data, coordinates)), evidence.find(Period)
    return (
        found.assign_attrs(calendar_center_seconds=period.center, calendar_scale_seconds=period.scale)
        if period
        else found
    )


def _indexed(data: xr.Dataset) -> xr.Dataset:
    return data.assign_coords(
        {axis: np.arange(size) for axis, size in data.sizes.items() if axis not in data.coords}
    )
