"""A fit's draws as xarray data sets, which every version of ArviZ takes as they are."""

import numpy as np
import xarray as xr
from scipy.special import softmax

from ..data.baskets import count_pairs
from ..data.events import EventLog
from ..inference.labelling.summary import count_persons
from ..models.persons.draws import Draw
from ..models.persons.groups import heaviest, owners
from ..models.persons.stored import draws_of, labelled_persons
from ..models.scorer import Arrays

AXES = {"topic_weights": "topic", "hour": "hour_bin", "weekday": "day", "device": "device_id"}
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def trace_of(scalars: Arrays) -> xr.Dataset:
    return _indexed(xr.Dataset({name: (("chain", "draw"), each) for name, each in scalars.items()}))


def posterior_of(log: EventLog, arrays: Arrays) -> xr.Dataset:
    """The kept draws. In each, a labelled person is the draw's person who made most of their events."""
    rng, labelled = np.random.default_rng(0), labelled_persons(log, arrays)
    chains = [[_variables(log, draw, labelled, rng) for draw in chain] for chain in draws_of(log, arrays)]
    variables = {}
    for name, (axes, _) in chains[0][0].items():
        values = np.array([[draw[name][1] for draw in chain] for chain in chains])
        # A fixed number is not a posterior, and a constant has no R-hat.
        if axes or np.ptp(values) > 0:
            variables[name] = (("chain", "draw", *axes), values)
    account, number = owners(arrays["person_starts"]), arrays["person_number"]
    coordinates = {
        "account": log.accounts.labels(np.arange(len(log.accounts))),
        "item": log.items.labels(np.arange(len(log.items))),
        "person": log.accounts.ids[account] + "/" + number.astype(str).astype(object),
        "person_account": ("person", log.accounts.labels(account)),
        "person_number": ("person", number),
    }
    posterior = xr.Dataset(variables, coordinates)
    if "day" in posterior.dims:
        posterior.coords["day"] = DAYS
    if "hour_bin" in posterior.dims:
        posterior.coords["hour_bin"] = np.linspace(0, 24, posterior.sizes["hour_bin"], endpoint=False)
    if "device_id" in posterior.dims and (cue := log.cues.get("device")):
        posterior.coords["device_id"] = cue.vocabulary.labels(np.arange(posterior.sizes["device_id"]))
    center, scale = arrays["calendar"]
    return _indexed(posterior).assign_attrs(calendar_center_seconds=center, calendar_scale_seconds=scale)


def _indexed(data: xr.Dataset) -> xr.Dataset:
    return data.assign_coords(
        {axis: np.arange(size) for axis, size in data.sizes.items() if axis not in data.coords}
    )


def _variables(
    log: EventLog, draw: Draw, labelled: np.ndarray, rng: np.random.Generator
) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    shared = count_pairs(labelled, draw.event_person, (labelled.max() + 1, len(draw.person_account)))
    row = shared.indices[heaviest(owners(shared.indptr), shared.data, labelled.max() + 1)]
    topic_items = draw.topic_items
    if "topic_items" in draw.strengths:
        topic_items = _dirichlet(topic_items, draw.strengths["topic_items"], rng)
    labels = draw.event_person - np.searchsorted(draw.person_account, log.account)
    return {
        **{name: (("topic",)[: each.ndim], each) for name, each in draw.hyperparameters.items()},
        "persons": (("account",), count_persons(log, labels)),
        "topic_items": (("topic", "item"), topic_items),
        **{
            name: (("person", AXES.get(name, f"{name}_bin"))[: each.ndim], each[row])
            for name, each in person_parameters(draw, rng).items()
        },
    }


def person_parameters(draw: Draw, rng: np.random.Generator) -> Arrays:
    """True draws of what Gibbs sums out, from the conjugate posteriors of which it keeps the means."""
    persons, hyper = dict(draw.persons), draw.hyperparameters
    for name in [name for name in draw.strengths if name in persons]:
        mean, strength = persons[name], draw.strengths[name]
        if name == "weight":
            persons[name] = _weights(mean, strength, draw.person_account, rng)
        else:
            persons[name] = _dirichlet(mean, strength, rng)
    if "repeat_share" in persons:
        persons["own_share"] = persons.pop("repeat_share")  # a hyperparameter has that name
    dof = persons.pop("time_dof", None)
    if dof is not None and np.isfinite(dof).all():
        # The Student-t has η′ = η + n degrees of freedom and squared scale ρ′(ξ′ + 1) / (ξ′η′), ξ′ = ξ + n.
        strength = hyper["time_strength"] + np.maximum(dof - hyper["time_dof"], 0)
        scale = persons["time_scale"] * np.sqrt(dof * strength / (strength + 1) / rng.chisquare(dof))
        persons |= {
            "time_scale": scale,
            "time_mean": rng.normal(persons["time_mean"], scale / np.sqrt(strength)),
        }
    return persons


def _log_gammas(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gamma(a) is Gamma(a + 1) · U^(1/a), whose log does not underflow when a is tiny."""
    shape = np.maximum(shape, 1e-30, dtype=float)
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape


def _dirichlet(mean: np.ndarray, strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return softmax(_log_gammas(mean * strength[:, None], rng), axis=1).astype(np.float32)


def _weights(
    mean: np.ndarray, strength: np.ndarray, account: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each account's weights are a Dirichlet over its persons and everybody still to come."""
    known = np.exp(_log_gammas(mean * strength, rng))
    totals = np.zeros(account.max() + 1)
    totals[account] = strength
    to_come = np.exp(_log_gammas((1 - np.bincount(account, mean)) * totals, rng))
    return known / (np.bincount(account, known) + to_come)[account]
