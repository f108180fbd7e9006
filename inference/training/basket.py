"""Training `basket`: its newest baskets are completed from what was known before them."""

import math
from dataclasses import asdict, replace

import numpy as np
from scipy import sparse

from ...data.baskets import Baskets, Sparse, baskets_of, gather, ones_at
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models import basket as model
from ...models.ranking.likeness import likenesses
from ...models.ranking.saved import OPENING, PREFIX
from ...models.scorer import Arrays
from ..job import Job, Outcome
from .blend import Plan, learn_blend
from .examples import Fold

FOLDS, HELD_OUT = 5, 0.5  # at most; a long log gives enough examples in one short fold
HORIZON = 2  # periods that a fold foresees, since queries may come long after a fit
MOST_PER_BASKET = 24
OPENING_PLACES = 64  # an empty basket has many targets


def train(job: Job) -> Outcome:
    """Learn the two blends on a few successive periods, then count everything again on the whole log."""
    log, settings, rng = job.log, job.settings, np.random.default_rng(job.seed)
    baskets, recipe = baskets_of(log), model.recipe_of(asdict(settings), log)
    topic_count = settings.topics if settings.taste or settings.attention else 1
    topics = rng.gamma(20.0, size=(len(log.items), topic_count))
    alike = likenesses(log, recipe)
    folds, opening_folds = held_out_folds(log, baskets, settings, topics, alike, rng)
    plan = Plan(settings.shortlist, settings.epochs, settings.learning_rate)
    opening_plan = replace(plan, places=OPENING_PLACES, prefix=OPENING)
    # The checkpoint is for the other blend, which takes longer.
    opening = learn_blend(replace(job, checkpoint=None), recipe, opening_folds, opening_plan)
    heads = settings.heads if settings.attention else 0
    blend = learn_blend(job, recipe, folds, replace(plan, heads=heads, dimensions=settings.dimensions))
    counted = model.count(log, baskets, settings, *topics_after(folds, topics))
    return Outcome(counted | alike | blend.arrays | opening.arrays, blend.curves)


def held_out_folds(
    log: EventLog,
    baskets: Baskets,
    settings: model.Settings,
    topics: np.ndarray,
    alike: Arrays,
    rng: np.random.Generator,
) -> tuple[list[Fold], list[Fold]]:
    """The baskets after each cut, to complete and to foresee whole, with evidence from those before it."""
    ordered = baskets.take(np.lexsort((rng.random(len(baskets)), model.seconds_of(baskets))))
    edges, folds, opening_folds = cuts(ordered, settings.examples // 2), [], []
    recipe = model.recipe_of(asdict(settings), log)
    for number, first in enumerate(edges[:-1]):
        last = edges[min(number + HORIZON, len(edges) - 1)]
        past, period = ordered.take(slice(first)), ordered.take(slice(first, last))
        if log.catalogue is None:  # a fit then knows no item before its first sale, so neither may a fold
            period, alike = only(period, past.popularity > 0), likenesses(log, recipe, past.popularity > 0)
        if not len(period):
            continue
        arrays = model.count(log, past, settings, *topics_after(folds, topics)) | alike
        evidence = model.evidence_of(log, past, arrays, asdict(settings))
        # A basket lies in several folds, each of which hides only its share of the items.
        items = np.minimum(period.sizes, MOST_PER_BASKET).sum() * (edges[number + 1] - first) / (last - first)
        most = settings.examples // (len(edges) - 1) + 1
        examples = completions(period, min(most, math.ceil(items)), rng), openings(period, most // 3 + 1, rng)
        for kind, (queries, targets, basket) in zip((folds, opening_folds), examples, strict=True):
            asking = model.ask(queries, arrays[f"{PREFIX}tastes"], log.time is not None)
            kind.append(Fold(evidence, asking, targets, period.first[basket]))
    return folds, opening_folds


def only(baskets: Baskets, known: np.ndarray) -> Baskets:
    """The baskets with their `known` [item] items alone, and without those that this empties."""
    kept = known[baskets.items]
    fewer = replace(baskets, items=baskets.items[kept], starts=np.append(0, np.cumsum(kept))[baskets.starts])
    return fewer.take(fewer.sizes > 0)


def topics_after(folds: list[Fold], random: np.ndarray) -> tuple[np.ndarray, int]:
    """Where EM starts, and its steps. Topics are handed on, so that attention's maps fit every period."""
    return (
        (folds[-1].evidence.tables.topic_items, model.LATER_STEPS) if folds else (random, model.FIRST_STEPS)
    )


def cuts(baskets: Baskets, most: int) -> np.ndarray:
    """Where each fold starts, then where the last ends. Baskets of one moment stay on one side of a cut."""
    room = int(HELD_OUT * len(baskets))
    held_out = min(room, most)
    folds = min(max((held_out + 1) * FOLDS // (room + 1), 1), held_out)
    firsts = len(baskets) - np.linspace(held_out, 0, folds, endpoint=False).astype(int)
    if baskets.time is not None and baskets.time[0] < baskets.time[-held_out]:
        firsts = np.searchsorted(baskets.time, baskets.time[firsts])
    return np.unique(np.append(firsts, len(baskets)))


def completions(baskets: Baskets, count: int, rng: np.random.Generator) -> tuple[Queries, Sparse, np.ndarray]:
    """About `count` queries that each hide one item, with that item and its basket, in a random order.

    Most show the rest of the basket. Some show a part of it, since users ask that too.
    """
    shuffled = baskets.items[np.argsort(baskets.basket + rng.random(len(baskets.items)) / 2)]
    turns = np.arange(len(shuffled)) - baskets.starts[baskets.basket]
    hidden = np.flatnonzero(turns < MOST_PER_BASKET)
    hidden = rng.permutation(hidden[np.argsort(turns[hidden] + rng.random(len(hidden)))[:count]])
    basket = baskets.basket[hidden]
    starts, entries = gather(baskets.starts, basket)
    query = np.repeat(np.arange(len(hidden)), np.diff(starts))
    shown = np.where(rng.random(len(hidden)) < 0.85, 1, rng.uniform(0.1, 1, len(hidden)))
    kept = (entries != hidden[query]) & (rng.random(len(entries)) < shown[query])
    starts = np.searchsorted(query[kept], np.arange(len(hidden) + 1))
    targets = ones_at(np.arange(len(hidden) + 1), shuffled[hidden], baskets.item_count)
    return questions(baskets, basket, starts, shuffled[entries[kept]], rng), targets, basket


def openings(baskets: Baskets, count: int, rng: np.random.Generator) -> tuple[Queries, Sparse, np.ndarray]:
    """The same for at most `count` baskets while still empty. Each item is as likely to be asked for."""
    basket = rng.permutation(len(baskets))[:count]
    targets = sparse.diags_array(1 / baskets.sizes[basket]) @ baskets.matrix[basket]
    return questions(baskets, basket, np.zeros(len(basket) + 1, int), baskets.items[:0], rng), targets, basket


def questions(
    baskets: Baskets, basket: np.ndarray, starts: np.ndarray, items: np.ndarray, rng: np.random.Generator
) -> Queries:
    """A query about each `basket`, which shows `items`. A few hide the customer or the time."""
    nobody = np.full(len(basket), UNKNOWN, np.int32)
    return Queries(
        account=np.where(rng.random(len(basket)) < 0.03, nobody, baskets.account[basket]),
        time=np.where(rng.random(len(basket)) < 0.1, np.nan, model.seconds_of(baskets)[basket]),
        person=nobody,
        starts=starts,
        items=items,
    )
