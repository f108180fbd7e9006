"""An update under an edited likelihood, which only the fit's own method can follow."""

import logging
from dataclasses import replace

import numpy as np

from ...data.errors import InputError
from ...data.events import EventLog
from ...inference.job import Job
from ...inference.labelling.summary import summarise
from ...inference.methods import method_for
from ...inference.own_model import examined
from ...inference.posterior import Posterior
from ...inference.probing import with_derived
from ...inference.runtime import exclusive_runtime
from ...models.catalog import resolve
from ...models.persons.groups import known_labels
from ...models.persons.own import OwnEvidence
from ...models.ranking.saved import PREFIX
from ..population import AnyFit

logger = logging.getLogger("housemates")


def refit(
    fit: AnyFit, log: EventLog, posterior: Posterior, added: np.ndarray, anchors: np.ndarray | None
) -> tuple[AnyFit, Posterior]:
    """The whole log again, from the earlier persons, who keep their numbers. `added` marks the new events.

    The fit comes back with this run's trace and curves.
    """
    evidence, labelling = posterior.evidence, posterior.labelling
    assert isinstance(evidence, OwnEvidence) and evidence.module is not None and evidence.priors is not None
    if not len(fit.log):
        raise InputError(f"{evidence.file} has a likelihood of its own, so an update needs the fit's events.")
    logger.warning(f"{evidence.file} has a likelihood of its own, so the whole log is fitted again.")
    numbers, priors = np.zeros(len(log), np.int64), evidence.priors()
    numbers[~added] = labelling.number[labelling.persons(log)[~added]]
    module, start = (
        examined(evidence.module, priors, fit.method, False),
        known_labels(log.account, numbers - 1),
    )
    job = Job(
        log, module, module.Settings(**fit.settings), priors, fit.seed, start_labels=start, anchors=anchors
    )
    with exclusive_runtime():
        sample = resolve(method_for(fit.model, fit.method).function)(job)
        sample = with_derived(log, sample) if evidence.edits.derived else sample
    curves = {name: each for name, each in fit.curves.items() if name.startswith(PREFIX)} | sample.curves
    return replace(fit, scalars=sample.trace, curves=curves), summarise(log, sample, numbers, anchors)
