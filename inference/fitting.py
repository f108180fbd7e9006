"""`fit`: from a log and the user's choices to a result, for every model and method."""

import logging
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..api import Fit, load
from ..data.building import group_codes
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN
from ..data.writing import PathLike
from ..diagnostics.known import why_not_scorable
from ..models.catalog import resolve, traits_of
from ..models.persons.groups import places
from ..models.persons.stored import labelled_persons
from ..models.scorer import Arrays
from ..serving.ranking import COMMON_REPEATS, repeat_share
from .configuration import Plan, plan_fit
from .evaluation.held_out import set_aside
from .intake import take_in
from .job import Job
from .labelling.anchors import with_visits_cut
from .labelling.doubt import with_doubt
from .labelling.summary import summarise
from .resources import require_memory, use_compilation_cache, with_affordable_draws
from .team import Team

logger = logging.getLogger("housemates")

SAMPLERS = {
    "gibbs": "inference.gibbs.run:sample",
    "svi": "inference.variational.svi:sample",
    "nuts": "inference.variational.nuts:sample",
    "em": "inference.expectation:sample",
}
TRAINERS = {
    "basket": "inference.training.basket:train",
    "attention-fm": "inference.training.factorization:train",
    "bfm": "inference.training.factorization:train",
}
SECOND_STAGES = {"household": "serving.household.training:train"}
SHARED = {"gibbs", "svi", "attention-fm", "bfm"}  # the methods and models that several processes can fit
CHECKPOINTED = ("gibbs", "svi", "gradient")


def fit(
    events: Any,
    model: PathLike | None = None,
    *,
    method: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    priors: Any = None,
    seed: int | None = None,
    hold_out: float | None = None,
    repeats: bool | None = None,
    anchors: bool | None = None,
    to_score: bool = False,
    start_from: Fit | PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Fit:
    """Fit a model to `events`: a pandas, Polars or Arrow frame, a path, or an `EventLog`.

    `model` is a name (household if not given) or the path of an edited copy of a model's file. `priors` maps
    names to numbers or NumPyro distributions. `hold_out` is a share of each account's newest visits to set
    aside. `repeats` says whether lists may hold items that the account has had; left out, the log decides.
    With `anchors`, events keep their known persons. With `to_score`, a fit that `score_persons` would refuse
    is refused before it starts. `start_from` is an earlier fit whose persons keep their numbers. A long fit
    by Gibbs, SVI or gradients keeps its progress in the file `checkpoint`, and goes on from it.
    `options` are the model's settings, such as `topics`, and the reader's, such as `until`.
    """
    choices = {"model": model, "method": method, "preset": preset, "seed": seed, "hold_out": hold_out}
    arguments = choices | {"repeats": repeats, "anchors": anchors} | options
    plan = plan_fit(arguments, priors, config)
    if Team.current().size > 1 and not {plan.method, plan.model} & SHARED:
        raise InputError(
            "Processes can share a fit by Gibbs or SVI, or of attention-fm or bfm. "
            f"Fit {plan.model} ({plan.method}) in one."
        )
    earlier = start_from if start_from is None or isinstance(start_from, Fit) else load(start_from)
    log, held_out = take_in(events, plan.reading), None
    if plan.model_is_default and (log.time is None or not len(log.accounts)):
        logger.warning("Persons cannot be found without both accounts and times, so the model is basket.")
        plan = plan_fit(arguments | {"model": "basket"}, priors, config)
    traits = traits_of(plan.model)
    _require_fitting(log, plan, earlier)
    if to_score and (reason := why_not_scorable(plan.model, log, plan.anchors)):
        raise InputError(reason)
    keeps_repeats = _repeat_policy(log, plan.repeats)
    if plan.hold_out:
        log, held_out = set_aside(log, plan.hold_out)
        logger.info(f"Set aside {counted(len(held_out), 'event')} for `compare`.")
    settings = plan.settings
    if traits.persons and "keep_draws" not in plan.named_settings:
        settings = with_affordable_draws(log, settings)
    require_memory(log, settings, traits.persons)

    started = time.perf_counter()
    numbers = None if earlier is None else _earlier_numbers(log, earlier)
    start_labels = None if numbers is None else _labels(log, numbers - 1)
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
    arrays, scalars, curves = _train(job, plan, numbers)
    chosen = {"topics": arrays["topic_items"].shape[1]} if traits.persons else {}
    result = Fit(
        model=plan.model,
        method=plan.method,
        log=log,
        settings=asdict(settings) | chosen,
        priors={} if plan.priors is None else resolve("models.priors:describe")(plan.priors),
        arrays=arrays,
        keeps_repeats=keeps_repeats,
        scalars=scalars,
        curves=curves,
        held_out=held_out,
        seed=plan.seed,
        seconds=time.perf_counter() - started,
        model_file=plan.model_file,
        anchored=plan.anchors,
    )
    logger.info(f"Fitted {plan.model_file or plan.model} ({plan.method}) in {result.seconds:.1f} s.")
    return result


def _require_fitting(log: EventLog, plan: Plan, earlier: Fit | None) -> None:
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


def _repeat_policy(log: EventLog, asked: bool | None) -> bool:
    if not len(log.accounts):
        return bool(asked)
    if asked is None and len(log.accounts) == 1 and not log.starts[0]:
        logger.info("The log has one account, which has had every item, so lists hold items that it has had.")
        return True
    share = repeat_share(log)
    keeps = share >= COMMON_REPEATS if asked is None else asked
    outcome = "may hold" if keeps else "leave out"
    cause = f" (--repeats {'drop' if keeps else 'keep'} changes that)" if asked is None else ", as asked"
    logger.info(f"{share:.1%} of events are repeats. Lists {outcome} items that the account has had{cause}.")
    return keeps


def _train(job: Job, plan: Plan, numbers: np.ndarray | None) -> tuple[Arrays, Arrays, Arrays]:
    """The fit's arrays, scalars and curves."""
    if plan.method == "direct":
        return plan.module.learn(job.log, job.settings), {}, {}
    use_compilation_cache()
    if plan.method == "gradient":
        outcome = resolve(TRAINERS[plan.model])(job)
        return outcome.arrays, {}, outcome.curves
    first = replace(job, log=with_visits_cut(job.log)) if plan.anchors else job
    sample = resolve(SAMPLERS[plan.method])(first)
    arrays, scalars, curves = (
        with_doubt(first, summarise(job.log, sample, asdict(job.settings), numbers)),
        sample.trace,
        sample.curves,
    )
    del sample
    if plan.model in SECOND_STAGES:
        # The checkpoint stays the first stage's, which takes far longer.
        outcome = resolve(SECOND_STAGES[plan.model])(replace(job, checkpoint=None), arrays)
        arrays |= outcome.arrays
        curves = curves | {f"ranking_{name}": each for name, each in outcome.curves.items()}
    return arrays, scalars, curves


def _anchors(log: EventLog, plan: Plan) -> np.ndarray | None:
    if not plan.anchors:
        return None
    if log.person is None or not log.persons:
        raise InputError("Anchors need a column of known persons. Name it with --person-column.")
    logger.info(f"Anchored {counted(int((log.person != UNKNOWN).sum()), 'event')} to known persons.")
    return _labels(log, log.person)


def _labels(log: EventLog, person: np.ndarray) -> np.ndarray:
    """Renumber persons from 0 in each account, leaving `UNKNOWN` as it is."""
    known, labels = person != UNKNOWN, np.full(len(log), UNKNOWN, np.int32)
    codes = group_codes([log.account[known], person[known]])
    account = np.empty(codes.max(initial=-1) + 1, np.int32)
    account[codes] = log.account[known]
    labels[known] = places(account)[codes]
    return labels


def _earlier_numbers(log: EventLog, earlier: Fit) -> np.ndarray:
    """The number of the person who made each event in the earlier fit, or 0 for a new event."""
    earlier.require_persons("a start with the labels kept")
    old = earlier.log
    pairs = [(log.accounts.codes(old.accounts.ids)[old.account], log.account)]
    if log.time is not None and old.time is not None:
        pairs.append((old.time, log.time))
    pairs.append((log.items.codes(old.items.ids)[old.item], log.item))
    event = group_codes([np.concatenate(pair) for pair in pairs])
    number_of = np.zeros(event.max() + 1, np.int64)
    number_of[event[: len(old)]] = earlier.arrays["person_number"][labelled_persons(old, earlier.arrays)]
    numbers = number_of[event[len(old) :]]
    if not numbers.any():
        raise InputError(
            "The fit to start from has none of these events. Give the whole log, old events included."
        )
    logger.info(f"Starting from the persons of {counted(int((numbers > 0).sum()), 'event')}.")
    return numbers
