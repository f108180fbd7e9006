"""A fit's draws as xarray data sets, which every version of ArviZ takes as they are."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from ..data.baskets import count_pairs
from ..data.events import EventLog
from ..inference.draws import Draw
from ..inference.labelling.summary import count_persons
from ..inference.parameters import dirichlet, person_parameters
from ..inference.posterior import Posterior
from ..models.persons.gaussian import Period
from ..models.persons.groups import heaviest, owners
from ..models.scorer import Arrays
from .pointwise import lumped

SAMPLE = ("chain", "draw")


def trace_of(scalars: Arrays) -> xr.Dataset:
    return indexed(xr.Dataset({name: (SAMPLE, each) for name, each in scalars.items()}))


def posterior_of(
    log: EventLog, posterior: Posterior, repeats: Iterable[int] | None = None, items: np.ndarray | None = None
) -> xr.Dataset:
    """The kept draws. In each, a labelled person is the draw's person who made most of their events.

    `repeats` says how often each is given, with what it sums out drawn anew. Topics show only `items`.
    """
    evidence, draws, labelling = posterior.evidence, posterior.draws, posterior.labelling
    evidence.require_code("the posterior")
    rng, labelled = np.random.default_rng(0), labelling.persons(log)
    observed, items = (
        evidence.observe(log, labelling.label),
        np.arange(len(log.items)) if items is None else items,
    )
    repeats = [1] * len(draws) if repeats is None else list(repeats)
    account, number = owners(labelling.starts), labelling.number
    coordinates: dict[str, Any] = {
        "account": log.accounts.labels(np.arange(len(log.accounts))),
        "item": log.items.labels(items),
        "person": log.accounts.ids[account] + "/" + number.astype(str).astype(object),
    }
    # A fixed number is not a posterior, and a constant has no R-hat.
    variables: dict[str, tuple[tuple[str, ...], Any]] = {
        name: (tuple(f"{name}_dim_{axis}" for axis in range(each.ndim - 1)), each.repeat(repeats, axis=0))
        for name, each in draws.hyperparameters.items()
        if np.ptp(each, axis=0).any()
    }
    variables |= {"persons": (("account",), []), "topic_items": (("topic", "item"), [])}
    for draw, count in repeated(log, posterior, repeats):
        shared = count_pairs(labelled, draw.event_person, (len(number), len(draw.person_account)))
        row = shared.indices[heaviest(owners(shared.indptr), shared.data, len(number))]
        persons = count_persons(log, draw.event_person - draw.person_account.searchsorted(log.account))
        topics = lumped(draw.topic_items, items)
        for _ in range(count):
            variables["persons"][1].append(persons)
            variables["topic_items"][1].append(dirichlet(topics, draw.topic_strength, rng)[:, :-1])
            for name, (values, axes, labels) in person_parameters(log, evidence, observed, draw, rng).items():
                variables.setdefault(name, (("person", *axes), []))[1].append(values[row])
                if labels is not None and labels.ndim == 1:
                    coordinates[axes[0]] = labels
                elif labels is not None:
                    coordinates[f"{name}_id"] = (("account", axes[0]), labels)
    chains = draws.chain.max() + 1
    taken = {*SAMPLE, *(axis for axes, _ in variables.values() for axis in axes)}  # a cue may be `topic`
    data = {
        f"{name}_share" if name in taken else name: (
            (*SAMPLE, *axes),
            np.reshape(values, (chains, -1, *np.shape(values[0]))),
        )
        for name, (axes, values) in variables.items()
    }
    found, period = indexed(xr.Dataset(data, coordinates)), evidence.find(Period)
    return (
        found.assign_attrs(calendar_center_seconds=period.center, calendar_scale_seconds=period.scale)
        if period
        else found
    )


def repeated(log: EventLog, posterior: Posterior, repeats: Iterable[int]) -> Iterator[tuple[Draw, int]]:
    """Each kept draw that is wanted, and how often."""
    return ((posterior.draws.draw(log, at), count) for at, count in enumerate(repeats) if count)


def indexed(data: xr.Dataset) -> xr.Dataset:
    return data.assign_coords(
        {axis: np.arange(size) for axis, size in data.sizes.items() if axis not in data.coords}
    )
