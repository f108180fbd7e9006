"""An update under an edited likelihood, which only the fit's own method can follow."""

import logging

import numpy as np

from ...data.errors import InputError
from ...data.events import EventLog
from ...inference.fitted import Fitted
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

logger = logging.getLogger("housemates")


def refit(
    fit: Fitted, log: EventLog, posterior: Posterior, added: np.ndarray, anchors: np.ndarray | None
) -> Posterior:
    """The whole log again, from the earlier persons, who keep their numbers. `added` marks the new events."""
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
    return summarise(log, sample, numbers, anchors)
