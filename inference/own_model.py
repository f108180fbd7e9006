"""A user's own model file, as the methods take it: its evidence knows the file, and what has been edited."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..data.errors import InputError
from ..data.events import EventLog
from ..models.catalog import resolve
from ..models.persons.angles import AsDirections
from ..models.persons.batch import Batch, same_shape
from ..models.persons.component import Component
from ..models.persons.evidence import Evidence, accounts_of
from ..models.persons.own import Edits, OwnEvidence
from ..models.priors import CheckedPriors, restore
from .declaration import Model, check_density, of_components
from .fitted import Fitted
from .prediction.edited import require_saved_sites
from .probing import Probe

logger = logging.getLogger("housemates")

EVENTS = 12  # on which the function is traced


def examined(module: ModuleType, priors: CheckedPriors, method: str, ranks: bool) -> ModuleType:
    """The module, with an `evidence` that returns an `OwnEvidence`. A fit that `ranks` asks queries."""

    def evidence(log: EventLog, settings: Any) -> OwnEvidence:
        plain: Evidence = module.evidence(log, settings)
        for component in plain.components:
            if type(component).terms is Component.terms:
                raise InputError(
                    f"{type(component).__name__} has no `terms` that sum its sites out. Derive it from "
                    "Nonconjugate, or from the component that it replaces, such as Hour."
                )
        own = OwnEvidence(
            plain.components,
            plain.sittings,
            plain.ties,
            file=Path(str(module.__file__)).name,
            digest=module.DIGEST,
            module=module,
            priors=partial(priors.for_cues, tuple(log.cues)),
        )
        return _with_edits(own, log, method, ranks)

    def model(batch: Batch, priors: CheckedPriors) -> None:
        with AsDirections():
            module.model(batch, priors)

    made = ModuleType(module.__name__)
    vars(made).update(vars(module), evidence=evidence, model=module.model if method == "gibbs" else model)
    return made


def declaration_of(fit: Fitted, wanted: str) -> tuple[Model, CheckedPriors]:
    """The NumPyro function and the priors that were fitted, or a refusal of what is `wanted`."""
    evidence, stock = fit.evidence, resolve(fit.traits.module)
    if not isinstance(evidence, OwnEvidence):
        if fit.model_file is not None:
            raise InputError(
                f"This fit does not say how {fit.model_file} was edited. For {wanted}, fit again."
            )
        return stock.model, restore(stock.Priors(), fit.priors).for_cues(fit.log.cues)
    if evidence.module is not None and evidence.priors is not None:
        return evidence.module.model, evidence.priors().for_cues(fit.log.cues)
    if not evidence.needs_file:
        with suppress(InputError):  # a prior may be of a class that only the file has
            return of_components, restore(CheckedPriors(), fit.priors).for_cues(fit.log.cues)
    raise InputError(evidence.refusal(wanted))


def _with_edits(evidence: OwnEvidence, log: EventLog, method: str, ranks: bool) -> OwnEvidence:
    names = [each.name for each in evidence.components]
    probe = Probe.of(evidence, log)
    found, trace = probe.traced()
    passed = [id(each) for each in found.likelihoods or ()]
    as_handed = [name for name, each in found.handed.items() if passed.count(id(each)) == 1]
    sites = [name for name, site in trace.items() if site["type"] == "sample" and name != "events"]
    items = evidence.tastes.name not in as_handed or found.reads_items
    edits = Edits(
        model=True,
        likelihood=items or not len(as_handed) == len(passed) == len(names),
        items=items,
        changed=tuple(name for name in names if name not in as_handed),
        replaced=tuple(name for name in names if name not in found.handed),
        columns=tuple(dict.fromkeys(found.columns)),
    )
    # Gibbs goes on to refuse any function whose density is not its components'.
    if not (sites or edits.replaced or edits.columns) and (
        method == "gibbs" or (not edits.likelihood and _is_conjugate(evidence, log, probe.persons))
    ):
        return evidence
    evidence = replace(evidence, edits=probe.with_sites(edits, trace))
    if edits.likelihood:
        try:
            require_saved_sites(evidence, trace, log)
        except InputError as error:
            if ranks:
                raise
            logger.warning(error)
    return evidence


def _is_conjugate(evidence: OwnEvidence, log: EventLog, persons: int) -> bool:
    """Whether the function has the density of its components' conjugate sites, priors and all."""
    assert evidence.module is not None and evidence.priors is not None
    for kind in map(type, evidence.components):
        if "terms" not in vars(next(each for each in kind.__mro__ if {"sites", "terms"} & {*vars(each)})):
            return False
    first = log.account[:EVENTS]
    part = accounts_of(log, np.unique(first), slice(len(first)))
    (batch,) = same_shape([Batch.of(part, evidence, evidence.observe(part), persons)])
    try:
        check_density(evidence.module.model, evidence.priors(), batch)
    except InputError:
        return False
    return True
