"""Lists for accounts that a fit does not hold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...data.baskets import count_pairs
from ...data.events import EventLog
from ...data.moments import moment
from ...inference.fitted import Fitted
from ...inference.posterior import Posterior
from ...models.persons.groups import ranks
from ...models.ranking.saved import PREFIX
from ...models.ranking.topics import tastes_under
from ..household.scorer import TOPIC_STEPS
from ..population import TASTES
from ..ranking import Ranker
from ..recommending import ask, list_tables
from ..rules import rules_of

NUDGE = 1e-6  # seconds


@dataclass(frozen=True)
class Listing:
    """The options of `recommend` that `label` takes."""

    k: int = 10
    at: Any = None
    per_person: bool = False
    new_only: bool = False

    def check(self, population: Fitted) -> None:
        rules_of(population, self.k)
        moment(self.at, population.log.source.get("time"))

    def table(self, population: Fitted, log: EventLog, posterior: Posterior) -> pd.DataFrame:
        """The lists of `log`'s accounts, whose item codes begin with the fit's. Only those are listed."""
        fit = _with_histories(population, log, posterior)
        rules = rules_of(fit, self.k, new_only=self.new_only)
        asked, time = ask(fit), moment(self.at, population.log.source.get("time"))
        asked = replace(asked, queries=replace(asked.queries, time=np.full(len(asked.queries), time)))
        tables = list_tables(Ranker(fit), asked, rules, self.per_person)
        return pd.concat(tables, ignore_index=True).drop(columns=["query", "known_account"])


def _with_histories(population: Fitted, log: EventLog, posterior: Posterior) -> Fitted:
    """The fit, holding these accounts' events with the items that it knows."""
    like, known = population.log, log.item < len(population.log.items)
    of_items = {name: getattr(like, name) for name in ("items", "item_category", "categories", "catalogue")}
    log, posterior = replace(log.take(known), **of_items), posterior.of_events(known)
    if log.time is not None:
        # The ranking stage shuffles the events of one moment by their places in the whole log.
        log = replace(log, time=log.time + NUDGE * ranks(log.account, log.time))
    assert population.person_posterior is not None
    shared, own = population.person_posterior.draws, posterior.draws
    kept = min(np.bincount(each.chain).min() for each in (shared, own))
    theirs, ours = (
        np.flatnonzero((ranks(each.chain[::-1])[::-1] < kept) & (each.chain <= own.chain[-1]))
        for each in (shared, own)
    )
    topics = shared.topic_items if len(theirs) == len(shared) else shared.topic_items[theirs]
    posterior = replace(posterior, draws=replace(own.some(ours), topic_items=topics))
    arrays = population.arrays
    if TASTES in arrays:
        shape = len(posterior.labelling.number), len(like.items)
        counts = count_pairs(posterior.labelling.persons(log), log.item, shape)
        arrays = arrays | {TASTES: tastes_under(counts, arrays[f"{PREFIX}topic_items"], TOPIC_STEPS)}
    return replace(population, log=log, arrays=arrays, person_posterior=posterior)
