"""From a log and the user's choices to a result, for every model and method."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..data.building import group_codes
from ..data.catalogue import with_catalogue
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN
from ..data.writing import PathLike
from ..models.catalog import resolve, traits_of
from ..models.persons.groups import known_labels
from ..models.persons.own import edits_of
from .configuration import FitPlan, GivenPriors, plan_fit
from .evaluation.held_out import set_aside
from .fitted import Fitted, load_fitted, why_not_scorable
from .intake import take_in, take_in_catalogue
from .job import Job, Outcome
from .labelling.summary import summarise
from .methods import method_for
from .posterior import Posterior
from .processes import ProcessGroup
from .repeats import repeat_policy
from .resources import require_memory, with_affordable_draws
from .runtime import exclusive_runtime

logger = logging.getLogger("housemates")

RankingStage = Callable[[Job, Posterior], Outcome]


def fit_model(
    events: Any,
    arguments: dict[str, Any],
    ranking_stage: RankingStage,
    *,
    priors: GivenPriors,
    config: PathLike | None,
    catalogue: Any,
    to_score: bool,
    start_from: Fitted | PathLike | None,
    checkpoint: PathLike | None,
    progress: bool,
) -> Fitted:
    """The work of `housemates.fit`. `arguments` holds its choices, settings and reading options."""
    plan = plan_fit(arguments, priors, config)
    if ProcessGroup.current().size > 1 and not method_for(plan.model, plan.method).distributed:
        raise InputError(
            "Processes can share a fit by Gibbs or SVI, or of attention-fm or bfm. "
            f"Fit {plan.model} ({plan.method}) in one."
        )
    earlier = start_from if start_from is None or isinstance(start_from, Fitted) else load_fitted(start_from)
    log, held_out = take_in(events, plan.reading, sample=plan.sample, seed=plan.seed), None
    if plan.model_is_default and (log.time is None or not len(log.accounts)):
        logger.warning("Persons cannot be found without both accounts and times, so the model is basket.")
        plan = plan_fit(arguments | {"model": "basket"}, priors, config)
    traits = traits_of(plan.model)
    _require_fitting(log, plan, earlier)
    if to_score and (reason := why_not_scorable(plan.model, log, plan.anchors)):
        raise InputError(reason)
    if catalogue is not None:
        log = with_catalogue(log, take_in_catalogue(catalogue, log, plan.model))
    keeps_repeats = repeat_policy(log, plan.repeats)
    if plan.hold_out:
        log, held_out = set_aside(log, plan.hold_out)
        logger.info(f"Set aside {counted(len(held_out), 'event')} for `compare`.")
    settings = plan.settings
    if traits.persons and "keep_draws" not in plan.named_settings:
        settings = with_affordable_draws(log, settings)
    require_memory(log, settings, traits.persons)

    started = time.perf_counter()
    numbers = None if earlier is None else _earlier_numbers(log, earlier)
    start_labels = None if numbers is None else known_labels(log.account, numbers - 1)
    job = Job(
        log,
        plan.module,
        settings,
        plan.priors,
        plan.seed,
        progress,
        held_out,
        start_labels,
        _anchors(log, plan),
        checkpoint,
    )
    with nullcontext() if plan.method == "direct" else exclusive_runtime():
        learned = _train(job, plan, numbers, ranking_stage)
    if earlier is not None and numbers is not None:
        posterior, codes = learned["person_posterior"], earlier.log.accounts.codes(log.accounts.ids)
        highest = np.append(earlier.labelling.highest_numbers(), np.int32(0))[codes]
        learned["person_posterior"] = replace(
            posterior, labelling=posterior.labelling.above(highest, log, numbers)
        )
    chosen = {"topics": learned["person_posterior"].evidence.tastes.topics} if traits.persons else {}
    result = Fitted(
        model=plan.model,
        method=plan.method,
        log=log,
        settings=asdict(settings) | chosen,
        priors=plan.described_priors,
        keeps_repeats=keeps_repeats,
        **learned,
        held_out=held_out,
        seed=plan.seed,
        seconds=time.perf_counter() - started,
        model_file=plan.model_file,
        anchored=plan.anchors,
    )
    logger.info(f"Fitted {plan.model_file or plan.model} ({plan.method}) in {result.seconds:.1f} s.")
    return result


def _require_fitting(log: EventLog, plan: FitPlan, earlier: Fitted | None) -> None:
    traits = traits_of(plan.model)
    if not traits.baskets and not len(log.accounts):
        raise InputError(
            f"{plan.model} needs accounts, and this log has only anonymous baskets. "
            "Name the accounts with --account-column, or use --model basket."
        )
    if traits.needs_time and log.time is None:
        raise InputError(
            f"{plan.model} needs times. Name them with --time-column, or use --model basket or lda."
        )
    if not traits.persons and (plan.anchors or earlier is not None):
        raise InputError(f"{plan.model} has no persons to anchor or to start from. Fit household.")
    if plan.anchors and plan.model == "lda":
        raise InputError("lda has one person in each account, so it takes no anchors. Fit household.")


def _train(
    job: Job, plan: FitPlan, numbers: np.ndarray | None, ranking_stage: RankingStage
) -> dict[str, Any]:
    """The fields of a `Fitted` that are learned."""
    traits, run = traits_of(plan.model), resolve(method_for(plan.model, plan.method).function)
    if not traits.persons:
        return vars(run(job))
    sample = run(job)
    if edits_of(sample.evidence).derived:
        from .probing import with_derived

        sample = with_derived(job.log, sample)
    posterior = summarise(job.log, sample, numbers, job.anchors)
    scalars, curves, arrays = sample.trace, sample.curves, {}
    del sample
    if traits.ranking_stage:
        # The checkpoint stays the first stage's, which takes far longer.
        outcome = ranking_stage(replace(job, checkpoint=None), posterior)
        arrays, curves = (
            outcome.arrays,
            curves | {f"ranking_{name}": each for name, each in outcome.curves.items()},
        )
    return {"person_posterior": posterior, "arrays": arrays, "scalars": scalars, "curves": curves}


def _anchors(log: EventLog, plan: FitPlan) -> np.ndarray | None:
    if not plan.anchors:
        return None
    if log.person is None or not log.persons:
        raise InputError("Anchors need a column of known persons. Name it with --person-column.")
    logger.info(f"Anchored {counted(int((log.person != UNKNOWN).sum()), 'event')} to known persons.")
    return known_labels(log.account, log.person)


def _earlier_numbers(log: EventLog, earlier: Fitted) -> np.ndarray:
    """The number of the person who made each event in the earlier fit, or 0 for a new event."""
    earlier.require_persons("a start with the labels kept")
    old = earlier.log
    pairs = [(log.accounts.codes(old.accounts.ids)[old.account], log.account)]
    if log.time is not None and old.time is not None:
        pairs.append((old.time, log.time))
    pairs.append((log.items.codes(old.items.ids)[old.item], log.item))
    event = group_codes([np.concatenate(pair) for pair in pairs])
    number_of = np.zeros(event.max() + 1, np.int64)
    number_of[event[: len(old)]] = earlier.labelling.number[earlier.labelling.persons(old)]
    numbers = number_of[event[len(old) :]]
    if not numbers.any():
        raise InputError(
            "The fit to start from has none of these events. Give the whole log, old events included."
        )
    logger.info(f"Starting from the persons of {counted(int((numbers > 0).sum()), 'event')}.")
    return numbers
