"""Logs simulated by a model's declaration, for predictive checks and simulation-based calibration."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.distributions import constraints

from ..data.building import sort_order
from ..data.events import EventLog
from ..inference.prediction.edited import item_table
from ..inference.prior_draws import quick_draw
from ..inference.variational.compiling import compiled
from ..models.persons.batch import Batch, same_shape
from ..models.persons.evidence import Evidence, Observed
from ..models.persons.gaussian import Gaussian, Period
from ..models.persons.groups import numbered, owners
from ..models.persons.own import OwnEvidence, WithColumns, edits_of
from ..models.persons.standins import Given
from ..models.priors import CheckedPriors

PERSONS = 12  # the truncation
OWN_ITEMS = "items by person"  # [account, person, item], where a model has edited their likelihood


class Copied(NamedTuple):
    """A column that a model observes: its real values and simulated ones, in the model's own units."""

    account: Any  # [entry]
    real: Any
    copy: Any
    is_circular: Any = False


@dataclass(frozen=True, kw_only=True)
class _Simulating(Batch):
    copies: dict[str, Copied]  # with a copy [entry, person] for whoever made the entry

    def observe(self, name: str, distribution: Any, values: Any = None) -> Any:
        column = self.column(name)
        copy = distribution.expand((len(column.value), self.persons)).sample(numpyro.prng_key())
        real = column.value if values is None else values
        self.copies[name] = Copied(column.account, real, copy, distribution.support is constraints.circular)
        return super().observe(name, distribution, values)


@dataclass(frozen=True, eq=False)
class Replicate:
    """One run of a model on accounts with the lengths, units and returns of real ones."""

    sites: dict[str, np.ndarray]
    log: EventLog  # with the true persons, and with simulated times if every event has one
    values: dict[str, np.ndarray]  # for each component that simulates, those of its first table's entries
    columns: dict[str, Copied]  # those of `Batch.observe`, and of Gaussian components other than the period


def replicates(
    model: Callable[..., None],
    priors: CheckedPriors,
    evidence: Evidence,
    log: EventLog,
    draws: int,
    seed: int,
    given: Mapping[str, Any] | None = None,
    turns: Sequence[bool] = (True,),
    persons: int = PERSONS,
) -> Iterator[Replicate]:
    """So many `draws` of the model's sites, and of events given them. Ties play no part.

    `given` holds values [draw, ...] for some of the shared sites. Each draw is run once for each of `turns`,
    which say whether to use those values. So the prior's runs and the posterior's share one compiled program.
    """
    observed, rng = evidence.observe(log), np.random.default_rng(seed)
    (batch,) = same_shape([Batch.of(log, evidence, observed, persons if evidence.seating else 1)])

    def simulate(
        seed: int, pinned: dict[str, Any], is_pinned: Any, batch: Batch
    ) -> tuple[dict[str, Any], ...]:
        batch = _Simulating(**vars(batch), copies={})
        drawn = handlers.substitute(model, substitute_fn=partial(_pinned_or_drawn, pinned, is_pinned))
        trace = handlers.trace(handlers.seed(drawn, jax.random.key(seed, impl="philox4x32"))).get_trace(
            batch, priors
        )
        sites = {
            name: site["value"]
            for name, site in trace.items()
            if site["type"] != "plate" and name != "beliefs"
        }
        if isinstance(evidence, OwnEvidence) and evidence.edits.items:
            sites[OWN_ITEMS] = item_table(
                evidence, trace, Given.nothing(evidence, log, evidence.edits.columns)
            )
        return sites, batch.copies

    run = compiled(simulate, brief=len(log) * draws < 100_000)
    for draw in range(draws):
        pinned = {name: each[draw] for name, each in (given or {}).items()}
        run_seed = rng.integers(2**31, dtype=np.int32)
        for is_pinned in turns:
            sites, copies = jax.device_get(run(run_seed, pinned, is_pinned, batch))
            yield _replicate(sites, copies, evidence, observed, log, rng)


def _replicate(
    sites: dict[str, np.ndarray],
    copies: dict[str, Copied],
    evidence: Evidence,
    observed: Observed,
    like: EventLog,
    rng: np.random.Generator,
) -> Replicate:
    def pick(chances: np.ndarray, row: np.ndarray) -> np.ndarray:
        """A column for each `row` of `chances`."""
        running = np.cumsum(chances / chances.sum(axis=1, keepdims=True, dtype=float))
        found = running.searchsorted(row + rng.random(len(row))) - row * chances.shape[1]
        return found.clip(0, chances.shape[1] - 1)

    tastes, drawn = sites["topic_weights"], observed.drawn
    person = pick(sites.get("weight", np.ones((len(tastes), 1))), owners(observed.starts))
    maker, item = like.account[drawn] * tastes.shape[1] + person[observed.unit[drawn]], like.item.copy()
    if OWN_ITEMS in sites:
        item[drawn] = pick(sites[OWN_ITEMS].reshape(-1, len(like.items)), maker)
    else:
        item[drawn] = pick(sites["topic_items"], pick(tastes.reshape(-1, tastes.shape[2]), maker))
    if not evidence.tastes.returns:  # a return is to the item that was simulated for its first viewing
        pair = numbered(like.account, like.item)[0]
        first = np.zeros(pair.max() + 1, np.int32)
        first[pair], first[pair[drawn]] = like.item, item[drawn]
        item = first[pair]
    values, columns = {}, {}
    for name, (_, real, copy, is_circular) in copies.items():
        assert isinstance(observed, WithColumns)
        account, unit = observed.columns[name][:2]
        entries = np.arange(len(unit))
        columns[name] = Copied(account, real[entries], copy[entries, person[unit]], is_circular)
    for component in evidence.components:
        table = observed.tables[component.name][0]
        if component.name in edits_of(evidence).changed:
            continue
        if (found := component.simulate(sites, table, person[table.unit], rng)) is not None:
            values[component.name] = found
            if isinstance(component, Gaussian) and not isinstance(component, Period):
                real = table.amounts[1] / table.amounts[0]
                columns[component.name] = Copied(table.account[table.cell], real, found)
    log, period = (
        replace(like, item=item, person=person[observed.unit].astype(np.int32), persons=None),
        evidence.find(Period),
    )
    if period and period.name in values and evidence.sittings is None:
        time = period.center + period.scale * values[period.name]
        log = replace(log, time=time).take(sort_order([log.account, time]))
    return Replicate(sites, log, values, columns)


def _pinned_or_drawn(pinned: dict[str, Any], is_pinned: Any, site: dict[str, Any]) -> Any:
    if site["name"] not in pinned:
        return quick_draw(site)
    value = jnp.asarray(pinned[site["name"]], float)
    if site["type"] != "sample":
        return jnp.where(is_pinned, value, site["value"])

    def draw(key: Any) -> jax.Array:
        with handlers.seed(rng_seed=key):
            drawn = quick_draw(site)
        return jnp.asarray(site["fn"].sample(key) if drawn is None else drawn, float)

    # A branch, since drawing the topics of a large catalogue takes longer than all the rest.
    return jax.lax.cond(
        is_pinned, lambda _: jnp.broadcast_to(value, site["fn"].shape()), draw, numpyro.prng_key()
    )
