"""What the report says of one fit as a whole."""

import re
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import replace

import numpy as np

from ...data.summary import counted
from ...inference.evaluation.convergence import r_hat_text, summary
from ...inference.fitted import Fitted
from ...serving.people import describe_persons
from .. import plots
from ..known import score_persons, why_not_scored
from ..plots.accounts import mean_topics
from ..plots.runs import losses
from ..predictive import Check, planned_checks, why_not_checked
from ..verdict import verdict
from .accounts import STRAYS
from .markup import Html, facts, folded, picture, table, tag

LEAST_ACCOUNTS = 3  # that have an item, for a topic to name it
LEAST_DISTANCE = 0.2  # in total variation, of a topic from their mean


def fit_sections(fit: Fitted, names_disputed: bool = True) -> Iterator[Html]:
    """The verdict, how the run went, and the persons found."""
    yield from _overview(fit, names_disputed)
    if run := list(_run(fit)):
        yield folded("How the run went", *run)
    if fit.traits.persons:
        yield from _persons(fit)


def topic_section(fit: Fitted, names: np.ndarray) -> Iterator[Html]:
    """The likeliest items of topics that are all alike would be noise, so those are not drawn."""
    if not fit.traits.persons:
        return
    yield tag("h3", "Topics")
    table, use = mean_topics(fit)
    if len(table) > 1 and use @ np.abs(table - use @ table).sum(axis=1) / 2 < LEAST_DISTANCE:
        yield tag(
            "p",
            f"The {len(table)} topics are nearly alike, so the fit has learned little of tastes. "
            "Topics form where many accounts have the same items.",
        )
        return
    yield picture(
        plots.topics(fit, names, least_accounts=min(LEAST_ACCOUNTS, len(fit.log.accounts))),
        "The most used topics, and the probability of their likeliest items.",
    )


def _overview(fit: Fitted, names_disputed: bool) -> Iterator[Html]:
    log, judged = fit.log, verdict(fit)
    if judged.disputed and not names_disputed:
        said = f"Runs differ on {counted(len(judged.disputed), 'account')}."
        judged = replace(judged, evidence=(*judged.evidence[:-1], said))
    about: dict[str, object] = {"model": fit.model_file or fit.model, "method": fit.method}
    about |= {"events": f"{len(log):,}", "accounts": f"{len(log.accounts):,}", "items": f"{len(log.items):,}"}
    if log.time is not None:
        about["dates"] = " to ".join(
            log.timestamps(np.array([log.time.min(), log.time.max()])).strftime("%Y-%m-%d")
        )
    if fit.held_out is not None:
        about["held out"] = f"{len(fit.held_out):,}"
    if fit.updates:
        about["updates since"] = len(fit.updates)
    yield facts(about | {"fitted in": f"{fit.seconds:,.1f} s"})
    rest = re.split(r"(--[a-z-]+)", " ".join((*judged.evidence, judged.advice)))
    rest = [tag("code", each) if at % 2 else each for at, each in enumerate(rest)]  # no line ends in a flag
    yield tag("p", tag("strong", judged.headline), " ", *rest, class_=f"verdict {judged.grade}")
    settings = {name: "automatic" if value is None else value for name, value in fit.settings.items()}
    settings |= {"seed": fit.seed, "lists may hold repeats": fit.keeps_repeats}
    priors = {name: _prior(value) for name, value in fit.priors.items() if value is not None}
    if fit.traits.persons and fit.model_file is None:  # a stock model reads only its evidence's priors
        unread = {name for name, each in fit.priors.items() if isinstance(each, float)}
        unread -= fit.evidence.hyperparameters
        priors = {name: each for name, each in priors.items() if name not in unread}
    parts = [tag("h4", "Priors"), facts(priors)] if priors else []
    yield folded("Settings and priors" if priors else "Settings", facts(settings), *parts)


def _prior(value: object) -> str:
    """A prior as it would be written in a model's file."""
    if isinstance(value, dict):
        arguments = (f"{name}={_prior(each)}" for name, each in value.items() if name != "distribution")
        return f"{value.get('distribution', '')}({', '.join(arguments)})"
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 60 else f"{text[:59]}…"


def _run(fit: Fitted) -> Iterator[Html]:
    if fit.method in ("gibbs", "nuts") and not (figures := summary(fit.scalars)).empty:
        shown = figures.map(lambda each: f"{each:,.0f}" if abs(each) >= 100 else f"{each:.3g}")
        yield table(shown.assign(r_hat=figures["r_hat"].map(r_hat_text)), row_names=True)
        yield picture(
            plots.traces(fit), "Chains that have mixed overlap on the left, and are flat on the right."
        )
    if "elbo" in fit.curves:
        yield picture(
            plots.elbo(fit), "The evidence lower bound. Restarts should level off at the same height."
        )
    elif "log_joint" in fit.curves:
        yield picture(
            plots.progress(fit), "The log joint from the start, warm-up included. It should level off."
        )
    if losses(fit):
        stage = "ranking stage's loss" if fit.traits.persons else "loss"
        yield picture(plots.training(fit), f"The {stage} in each epoch.")


def _persons(fit: Fitted) -> Iterator[Html]:
    yield tag("h3", "Persons")
    yield tag("p", describe_persons(fit))
    whose = "this account has" if len(fit.log.accounts) == 1 else "the accounts have"
    yield picture(plots.person_counts(fit), f"How many persons {whose}. {STRAYS}")
    if why_not_scored(fit) is None:
        scores = score_persons(fit)
        yield folded(
            "Against the known persons",
            facts(scores.rows()),
            picture(
                plots.calibration(scores.calibration),
                "Stated probabilities, after the best matching of labels.",
            ),
        )


def start_checks(fit: Fitted, pool: Executor) -> Iterator[Html]:
    """Begin the predictive checks in `pool`. Their section waits for them only when it is read."""
    reason = why_not_checked(fit)
    return _checks(reason or pool.submit(planned_checks(fit)))


def _checks(outcome: str | Future[list[Check]]) -> Iterator[Html]:
    yield tag("h3", "Predictive checks")
    if isinstance(outcome, str):
        yield tag("p", outcome)
        return
    prior, posterior = outcome.result()
    figures = posterior.table
    missed = "; ".join(
        f"{name} ({row['median']:.3g}, against a real {row['observed']:.3g})"
        for name, row in figures.dropna().query("not inside").iterrows()
    )
    yield tag(
        "p",
        f"Households simulated from the fit differ from the real ones in: {missed}."
        if missed
        else "Households simulated from the fit resemble the real ones in every statistic below.",
    )
    caption = (
        "Each point is a simulated copy of one sample of accounts. A line far from the posterior's points is "
        "a habit that the model lacks."
    )
    yield picture(plots.predictive(prior, posterior), caption)
