"""True draws of what Gibbs sums out, from the components' conjugate posteriors."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..data.baskets import gather
from ..data.events import EventLog
from ..models.persons.categorical import log_gammas
from ..models.persons.component import Component, Table
from ..models.persons.evidence import Evidence, Observed
from ..models.persons.groups import owners, places, starts_of
from ..models.persons.own import edits_of
from .draws import Draw

MOST_DENSE = 2_000_000  # persons × bins, past which a person's bins are only their account's own


class Parameter(NamedTuple):
    values: np.ndarray  # [person, ...]
    axes: tuple[str, ...] = ()
    labels: np.ndarray | None = None  # [bin]; or [account, place], where accounts have bins of their own


def dirichlet(mean: np.ndarray, strength: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """A draw for each row. Without a `strength`, the mean is a draw already."""
    return (
        mean
        if strength is None
        else softmax(log_gammas(mean * strength[:, None], rng), axis=1).astype(np.float32)
    )


def person_parameters(
    log: EventLog, evidence: Evidence, observed: Observed, draw: Draw, rng: np.random.Generator
) -> dict[str, Parameter]:
    """Every parameter of the draw's persons. Those that the method drew itself are as it drew them."""
    found = {
        "weight": Parameter(draw.weight),
        "topic_weights": Parameter(dirichlet(draw.tastes, draw.taste_strength, rng), ("topic",)),
    }
    person, starts = (
        observed.per_unit(draw.event_person),
        starts_of(np.bincount(draw.person_account, minlength=len(log.accounts))),
    )
    replaced = edits_of(evidence).replaced
    for component in evidence.components:
        table = observed.tables[component.name][0]
        if component is evidence.seating:
            if not draw.sites:
                found["weight"] = Parameter(_weights(table, draw, rng))
        elif component is not evidence.tastes and len(table.keys) and component.name not in replaced:
            found |= _of_component(log, component, table, person, starts, draw, rng)
    for name, each in draw.sites.items():
        found[name] = Parameter(each, tuple(f"{name}_dim_{axis}" for axis in range(each.ndim - 1)))
    for name, owner, term in edits_of(evidence).of_cells:
        component, table = (
            next(each for each in evidence.components if each.name == owner),
            observed.tables[owner][term],
        )
        axis, column, labels = _bins(log, component, table, name, term)
        offsets, who = gather(starts, table.account)
        cell, saved = owners(offsets), draw.sites[name]
        values = np.full((len(saved), labels.shape[-1], *saved.shape[2:]), np.nan, np.float32)
        values[who, column[cell]] = saved[who, places(table.account)[cell]]
        found[name] = Parameter(values, (axis, *found[name].axes[1:]), labels)
    return found


def _bins(
    log: EventLog, component: Component, table: Table, name: str, term: int = 0
) -> tuple[str, np.ndarray, np.ndarray]:
    """The axis of a site of that `name`, each cell's place along it, and a `Parameter`'s labels."""
    axis, column, labels = component.axis, table.bin, component.labels(log)
    if axis is None or term:
        labels, column = np.unique(column, return_inverse=True)
        axis = f"{name}_bin"
    labels = np.arange(column.max(initial=0) + 1) if labels is None else labels
    if len(labels) <= 24 or len(labels) * len(log.accounts) <= MOST_DENSE / 3:
        return axis, column, labels
    own = np.full((len(log.accounts), places(table.account).max() + 1), "", object)
    own[table.account, places(table.account)] = labels[column]
    return f"{name}_place", places(table.account), own


def _of_component(
    log: EventLog,
    component: Component,
    table: Table,
    person: np.ndarray,
    starts: np.ndarray,
    draw: Draw,
    rng: np.random.Generator,
) -> dict[str, Parameter]:
    offsets, who = gather(starts, table.account)
    cell, found = owners(offsets), {}
    sums = table.sums(offsets[table.cell] + person[table.unit] - starts[table.account[table.cell]], len(who))
    for name, values in component.posterior(sums, table.base[cell], draw.hyperparameters, rng).items():
        if component.axis is None:
            found[name] = Parameter(np.full(len(draw.weight), np.nan))
            found[name].values[who] = values
            continue
        axis, column, labels = _bins(log, component, table, name)
        shares = np.zeros((len(draw.weight), labels.shape[-1]), np.float32)
        shares[who, column[cell]] = values / (np.bincount(who, values)[who] + 1e-300)
        found[name] = Parameter(shares, (axis,), labels)
    return found


def _weights(table: Table, draw: Draw, rng: np.random.Generator) -> np.ndarray:
    """Each account's weights are a Dirichlet over its persons and everybody still to come."""
    account, seats = draw.person_account, table.sums(table.cell, len(table.keys))[0]
    totals = table.by_account(seats + draw.hyperparameters["concentration"] * table.base)
    known = log_gammas(draw.weight * totals[account], rng)
    to_come = log_gammas((1 - np.bincount(account, draw.weight, len(totals))) * totals, rng)
    top = to_come.copy()
    np.maximum.at(top, account, known)
    known = np.exp(known - top[account])
    return known / (np.bincount(account, known, len(totals)) + np.exp(to_come - top))[account]
