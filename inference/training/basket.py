"""Training `basket`: its newest baskets are completed from what was known before them."""

import math
from dataclasses import asdict
from itertools import pairwise

import numpy as np

from ...data.baskets import Baskets, baskets_of, gather
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models import basket as model
from ...models.ranking.evidence import PREFIX
from ..job import Job, Outcome
from .blend import Plan, learn_blend
from .examples import Fold

FOLDS, FOLD_SHARE = 3, 0.15  # at most; a long log gives enough examples in one short fold
MOST_PER_BASKET = 8


def train(job: Job) -> Outcome:
    """Learn the blend on a few successive periods, then count everything again on the whole log."""
    log, settings, rng = job.log, job.settings, np.random.default_rng(job.seed)
    baskets = baskets_of(log)
    topics = rng.gamma(20.0, size=(len(log.items), settings.topics))
    folds = held_out_folds(log, baskets, settings, topics, rng)
    heads = settings.heads if settings.attention else 0
    plan = Plan(settings.shortlist, settings.epochs, settings.learning_rate, heads, settings.dimensions)
    blend = learn_blend(job, model.recipe_of(asdict(settings)), folds, plan)
    counted = model.count(log, baskets, settings, *topics_after(folds, topics))
    return Outcome(counted | blend.arrays, blend.curves)


def held_out_folds(
    log: EventLog, baskets: Baskets, settings: model.Settings, topics: np.ndarray, rng: np.random.Generator
) -> list[Fold]:
    """Each period's baskets as examples, with evidence counted from the baskets before that period."""
    ordered = baskets.take(np.lexsort((rng.random(len(baskets)), model.seconds_of(baskets))))
    edges, folds = cuts(ordered, settings.examples // 2), []
    for first, last in pairwise(edges):
        past, period = ordered.take(slice(first)), ordered.take(slice(first, last))
        arrays = model.count(log, past, settings, *topics_after(folds, topics))
        queries, targets, basket = completions(period, settings.examples // (len(edges) - 1) + 1, rng)
        asking = model.ask(queries, arrays[f"{PREFIX}tastes"], log.time is not None)
        folds.append(
            Fold(model.evidence_of(log, past, arrays, asdict(settings)), asking, targets, first + basket)
        )
    return folds


def topics_after(folds: list[Fold], random: np.ndarray) -> tuple[np.ndarray, int]:
    """Where EM starts, and its steps. Topics are handed on, so that attention's maps fit every period."""
    return (
        (folds[-1].evidence.tables.topic_items, model.LATER_STEPS) if folds else (random, model.FIRST_STEPS)
    )


def cuts(baskets: Baskets, most: int) -> np.ndarray:
    """Where each fold starts, then where the last ends. Baskets of one moment stay on one side of a cut."""
    held_out = min(int(FOLDS * FOLD_SHARE * len(baskets)), most)
    folds = min(math.ceil(held_out / (FOLD_SHARE * len(baskets))), FOLDS, held_out)
    firsts = len(baskets) - np.linspace(held_out, 0, folds, endpoint=False).astype(int)
    if baskets.time is not None and baskets.time[0] < baskets.time[-held_out]:
        firsts = np.searchsorted(baskets.time, baskets.time[firsts])
    return np.unique(np.append(firsts, len(baskets)))


def completions(
    baskets: Baskets, count: int, rng: np.random.Generator
) -> tuple[Queries, np.ndarray, np.ndarray]:
    """About `count` queries that each hide one item, with that item and its basket, in a random order.

    Most show the rest of the basket. Some show a part or none of it, and some hide the customer or the time,
    since users ask those too.
    """
    shuffled = baskets.items[np.argsort(baskets.basket + rng.random(len(baskets.items)) / 2)]
    turns = np.arange(len(shuffled)) - baskets.starts[baskets.basket]
    hidden = np.flatnonzero(turns < MOST_PER_BASKET)
    hidden = rng.permutation(hidden[np.argsort(turns[hidden] + rng.random(len(hidden)))[:count]])
    basket = baskets.basket[hidden]
    starts, entries = gather(baskets.starts, basket)
    query = np.repeat(np.arange(len(hidden)), np.diff(starts))
    shown = np.where(rng.random(len(hidden)) < 0.8, 1, rng.uniform(-0.3, 1, len(hidden)))
    kept = (entries != hidden[query]) & (rng.random(len(entries)) < shown[query])
    nobody = np.full(len(hidden), UNKNOWN, np.int32)
    queries = Queries(
        account=np.where(rng.random(len(hidden)) < 0.03, nobody, baskets.account[basket]),
        time=np.where(rng.random(len(hidden)) < 0.1, np.nan, model.seconds_of(baskets)[basket]),
        person=nobody,
        starts=np.searchsorted(query[kept], np.arange(len(hidden) + 1)),
        items=shuffled[entries[kept]],
    )
    return queries, shuffled[hidden], basket
