"""Which sites an edited function has, and the values of those that follow from the shared ones."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.ops.provenance import eval_provenance

from ..data.errors import InputError
from ..data.events import EventLog
from ..data.vocabulary import UNKNOWN
from ..models.persons.own import Edits, OwnEvidence
from ..models.persons.standins import Given, Run, run_model
from .draws import Draw, Sample
from .variational.compiling import compiled
from .variational.sites import Trace, is_local

logger = logging.getLogger("housemates")

DATA, PERSONS = "the data", 3
READ_BY_NAME = ("weight", "topic_weights", "topic_items", "beliefs")


@dataclass(frozen=True, eq=False)
class Probe:
    """A query that says nothing. The accounts and each table's cells are so many that a shape tells which."""

    evidence: OwnEvidence
    given: Given
    items: int
    accounts: int
    persons: int

    @classmethod
    def of(cls, evidence: OwnEvidence, log: EventLog) -> Self:
        given = Given.nothing(evidence, log, evidence.column_names(log))
        sizes = count(100 + len(log.items) + evidence.tastes.topics)
        for entries in given.tables.values():
            for term, size in zip(range(len(entries)), sizes, strict=False):
                entries[term] = entries[term]._replace(base=np.ones(size), is_spare=np.zeros(size, bool))
        return cls(evidence, given, len(log.items), next(sizes), PERSONS if evidence.seating else 1)

    def traced(self) -> tuple[Run, Trace]:
        """What the function does, and its sites. Only their shapes are worked out."""
        found = []
        jax.eval_shape(lambda data: found.append(self._run({}, data)), self._data())
        for name, site in found[0][1].items():
            if site["type"] == "param":
                raise InputError(
                    f"No method here fits a numpyro.param. Sample {name} from a prior, or fix it."
                )
            if "/" in name:
                raise InputError(
                    f"A model file cannot hold a site named {name!r}. Name it without a slash or a scope."
                )
        return found[0]

    def with_sites(self, edits: Edits, trace: Trace) -> Edits:
        """With the sites that no plate of accounts points out. Those that a fit cannot keep are named."""
        latent = {name: site for name, site in trace.items() if site["type"] == "sample" and name != "events"}
        loose = [
            name
            for name, site in trace.items()
            if site["type"] == "deterministic" and name not in READ_BY_NAME and "account" not in _plates(site)
        ]

        def values(**given: Any) -> dict[str, Any]:
            return self._values(given, given[DATA], loose)

        shapes = {
            name: jax.ShapeDtypeStruct(site["value"].shape, site["value"].dtype)
            for name, site in latent.items()
            if not site["is_observed"]
        }
        sources = eval_provenance(values, **shapes, **{DATA: self._data()}) if loose else {}
        shared = {
            name for name, site in latent.items() if not is_local(site) and "person" not in _plates(site)
        }
        derived = [name for name in loose if sources[name] and sources[name] <= shared]
        local = [name for name in loose if sources[name] - shared]
        local += [name for name, site in latent.items() if "account" in site["infer"]]
        axes = {name: np.shape(trace[name]["value"])[:2] for name in local}
        tables = {
            (len(entry.base), self.persons): (component, term)
            for component, entries in self.given.tables.items()
            for term, entry in enumerate(entries)
        }
        of_persons = [
            name for name in local if axes[name] in ((self.accounts, self.persons), (self.accounts, 1))
        ]
        if lost := [name for name in local if name not in of_persons and axes[name] not in tables]:
            logger.warning(
                f"The fit does not keep {', '.join(lost)}. It keeps the sites that all accounts share, "
                "those [account, person], and those [cell, person] of a component's table."
            )
        of_cells = [(name, *tables[axes[name]]) for name in local if axes[name] in tables]
        return edits._replace(derived=tuple(derived), of_persons=tuple(of_persons), of_cells=tuple(of_cells))

    def derived(self, shared: Mapping[str, Any]) -> dict[str, Any]:
        return self._values(shared, self._data(), self.evidence.edits.derived)

    def _data(self) -> tuple[Given, dict[str, Any], Any]:
        predictives = {each.name: np.zeros(self.persons, np.float32) for each in self.evidence.components}
        return self.given, predictives, np.int32(UNKNOWN)

    def _values(self, latent: Mapping[str, Any], data: Any, names: Any) -> dict[str, Any]:
        trace = self._run(latent, data)[1]
        return {name: jnp.asarray(trace[name]["value"], float) for name in names}

    def _run(self, latent: Mapping[str, Any], data: Any) -> tuple[Run, Trace]:
        """With no `latent` values, sites are drawn. Otherwise one that has none is not a number."""
        evidence, (given, predictives, item) = self.evidence, data
        assert evidence.module is not None and evidence.priors is not None

        def value_of(site: dict[str, Any]) -> Any:
            if not latent or site["type"] != "sample" or site["is_observed"]:
                return None
            value, shape = latent.get(site["name"]), site["fn"].shape()
            return value if value is not None and value.shape == shape else jnp.full(shape, jnp.nan)

        with (
            numpyro.validation_enabled(False),
            handlers.block(),
            handlers.trace() as trace,
            handlers.seed(rng_seed=0),
            handlers.substitute(substitute_fn=value_of),
        ):
            run = run_model(
                evidence.module.model,
                evidence.priors(),
                evidence,
                given,
                predictives,
                item,
                self.items,
                self.accounts,
            )
        return run, trace


def _plates(site: dict[str, Any]) -> set[str]:
    return {frame.name for frame in site.get("cond_indep_stack", ())}


def with_derived(log: EventLog, sample: Sample) -> Sample:
    """With the shared deterministic sites in each draw, and in the trace where they follow from it alone."""
    assert isinstance(sample.evidence, OwnEvidence)
    derived, trace = Probe.of(sample.evidence, log).derived, sample.trace
    in_draw = compiled(derived, brief=True)

    def completed(draw: Draw) -> Draw:
        found = jax.device_get(in_draw(draw.hyperparameters | {"topic_items": draw.topic_items}))
        return replace(draw, hyperparameters=draw.hyperparameters | found)

    if trace:
        found = jax.device_get(compiled(jax.vmap(jax.vmap(derived)), brief=True)(trace))
        trace = trace | {
            name: each.astype(float)
            for name, each in found.items()
            if each.ndim == 2 and np.isfinite(each).all()
        }
    return replace(sample, draws=[list(map(completed, chain)) for chain in sample.draws], trace=trace)
