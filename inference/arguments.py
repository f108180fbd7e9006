"""A log as the arguments of a model's function, for NumPyro's own tools."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.errors import InputError
from ..data.writing import PathLike
from ..models.catalog import BAYESIAN, DEFAULT_MODEL, traits_of
from ..models.persons.batch import Batch, same_shape
from ..models.persons.groups import compact, places
from ..models.priors import CheckedPriors
from .configuration import GivenPriors, plan_fit
from .intake import take_in

ROOM, FIRST_PERSONS = 8, 4


def numpyro_model(
    events: Any, model: PathLike = DEFAULT_MODEL, *, priors: GivenPriors = None, **options: Any
) -> tuple[Callable[[Batch, Any], None], tuple[Batch, CheckedPriors]]:
    """Turn a log into the arguments of a model's function, for `MCMC`, `Predictive` and `render_model`.

    Args:
        events: Anything that `housemates.fit` takes. The whole log is one batch.
        model: household, shared-account, lda, or the path of an edited copy.
        priors: As for `housemates.fit`.
        **options: The model's settings and the reader's. `truncation` is the most persons in an account, 8.

    Returns:
        The function, and its arguments: the batch and the priors.

    Example:
        >>> model, (batch, priors) = housemates.numpyro_model(events, "shared-account", topics=4)
        >>> batch.accounts, batch.persons
        (12, 8)
    """
    plan = plan_fit({"model": model} | options, priors)
    traits = traits_of(plan.model)
    if traits.methods != BAYESIAN or plan.priors is None:
        raise InputError(f"{plan.model} is not a NumPyro model. Choose household, shared-account or lda.")
    if plan.anchors or plan.hold_out:
        raise InputError("`anchors` and `hold_out` are options of `fit` alone.")
    log = take_in(events, plan.reading)
    if not len(log.accounts) or (traits.needs_time and log.time is None):
        raise InputError(
            f"{plan.model} needs accounts{' and times' * traits.needs_time}, which this log lacks."
        )
    evidence = plan.module.evidence(log, plan.settings)
    observed = evidence.observe(log)
    room = max(vars(plan.settings).get("truncation") or ROOM, 2) if evidence.seating else 1
    # Single units seldom open a person, so each screen starts as one, or else each stretch of the log.
    if evidence.sittings and evidence.sittings.screen:
        start = compact(log.account, evidence.sittings.screens(log))
    else:
        start = places(log.account) * FIRST_PERSONS // np.diff(log.starts)[log.account]
    batch = replace(Batch.of(log, evidence, observed, room), start=observed.per_unit(start) % room)
    return plan.module.model, (same_shape([batch])[0], plan.priors.for_cues(log.cues))
