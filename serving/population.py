"""What a fit knows of all accounts together, without any one of them."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..data.events import Cue, EventLog
from ..data.reading import settled_facts
from ..data.vocabulary import Vocabulary
from ..inference.fitted import Fitted
from ..inference.gibbs.conditional import Given
from ..inference.posterior import Draws, Posterior
from ..models.ranking.saved import PREFIX

AnyFit = TypeVar("AnyFit", bound=Fitted)
TASTES = f"{PREFIX}tastes"  # the one array of the ranking stage that has a row for each person
# The parts of a log's `source` by which more events are read. The rest may name a file, a row or an id.
READING_RULES = (
    *("columns", "ignored_roles", "item_separator", "plain", "time", "guests"),
    *("excluded_items", "where", "min_duration"),
)
NONE = np.zeros(0, np.int64)


def without_accounts(fit: AnyFit) -> AnyFit:
    """A fit of persons with its items and shared parameters, and no event, account or person."""
    posterior = fit.person_posterior or fit.require_persons("`label`")
    labelling = posterior.labelling.at(event=NONE, account=NONE, person=NONE, account_edge=slice(1))
    draws = posterior.draws.at(event=NONE, account=NONE, row=NONE)
    return replace(
        fit,
        log=_without_events(fit.log),
        arrays={name: each[NONE] if name == TASTES else each for name, each in fit.arrays.items()},
        held_out=None,
        person_posterior=Posterior(
            posterior.evidence, draws, replace(labelling, starts=labelling.starts.copy())
        ),
    )


def _without_events(log: EventLog) -> EventLog:
    empty, nobody = log.take(NONE), Vocabulary(np.zeros(0, object))
    return replace(
        empty,
        accounts=nobody,
        visits=None if log.visits is None else nobody,
        persons=None if log.persons is None else nobody,
        cues={name: Cue(cue.codes, nobody) for name, cue in empty.cues.items()},
        returns=None,
        source={name: log.source[name] for name in READING_RULES if name in log.source} | settled_facts(log),
    )


def topic_strengths(draws: Draws, events: int) -> np.ndarray:
    """[draw, topic]. Topics that are true draws have none, and so get an even share of the `events`."""
    shape = draws.topic_items.shape[:2]
    return np.full(shape, events / shape[1]) if draws.topic_strength is None else draws.topic_strength


def last_draws(draws: Draws, events: int) -> list[Given]:
    """The shared parameters as each chain left them, in a fit of so many `events`."""
    strengths = topic_strengths(draws, events)
    return [
        Given(
            draws.topic_items[last],
            strengths[last],
            {name: float(each[last].mean()) for name, each in draws.hyperparameters.items()},
        )
        for last in np.flatnonzero(np.diff(draws.chain, append=-1))
    ]
