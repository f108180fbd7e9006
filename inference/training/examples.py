"""Training examples for a blend: the weights of the quick score, and the shortlists that it then picks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...models.ranking.blend import attended
from ...models.ranking.evidence import Evidence, Recipe, Shortlists
from ...models.ranking.habits import COUNT, HABITS, IN_VISIT
from ...models.ranking.history import Asking

PILOT = 3000  # examples on which the quick score is fitted
HARDEST, THINNING = 12, 5  # rivals of a target: the best by the quick score, and one in five of the rest


class Fold(NamedTuple):
    """Held-out events as queries, with evidence that has counted none of them."""

    evidence: Evidence
    asking: Asking
    targets: np.ndarray
    groups: np.ndarray  # examples of one group are alike, so they go to one side of the validation split


class Examples(NamedTuple):
    """Targets that reached their shortlists. Place 0 has the target and the others its rivals."""

    signals: np.ndarray  # [example, place, signal]
    offsets: np.ndarray  # [example, place]: log quick score, plus the log of how many rivals one stands for
    offered: np.ndarray  # [example, place], a row of the folds' stacked item profiles
    held: np.ndarray  # [example, slot], the same, or -1
    taste: np.ndarray  # [example, topic]
    groups: np.ndarray


def prior_quick(recipe: Recipe) -> np.ndarray:
    """Quick weights [new or known to the account, signal] for a log too small to teach any."""
    habits = [0.05 if "share" in name else 0.002 for name in HABITS]
    habits[HABITS.index("days known")] = 0
    weights = np.array([*habits, *[0.1, 0.01] * len(recipe.followed), 0.1], np.float32)
    weights[:-1] *= recipe.used[: len(weights) - 1]
    return np.stack([weights, weights])


def walk(fold: Fold, quick: np.ndarray, length: int, limit: int) -> Iterator[tuple[slice, Shortlists]]:
    """The shortlists of a fold's first `limit` examples, a few at a time."""
    count = min(limit, len(fold.targets))
    for first in range(0, count, 128):
        last = min(first + 128, count)
        yield slice(first, last), fold.evidence.shortlists(fold.asking.between(first, last), quick, length)


def fit_quick(fold: Fold, length: int) -> np.ndarray:
    """Non-negative weights under which the targets are likeliest, by EM for a sum of Poisson rates.

    Each weight has a Gamma prior worth one event. Items that the account has had get weights of their own,
    unless repeats are switched off: in a log of ratings those fall to nearly nothing.
    """
    recipe = fold.evidence.recipe
    prior = prior_quick(recipe)
    exposure, hits = np.zeros(prior.shape), []
    for part, found in walk(fold, prior, 2 * length, PILOT):
        signals = found.signals[:, :, : prior.shape[1]]
        known = (signals[:, :, COUNT] + signals[:, :, IN_VISIT] > 0) & recipe.used[COUNT]
        sides = np.stack([~known, known]).astype(np.float32)
        exposure += sides.reshape(2, -1) @ signals.reshape(-1, prior.shape[1])
        hit = found.items == fold.targets[part, None]
        hits.append(sides[:, hit].T[:, :, None] * signals[hit][:, None])
    rates, weights = np.concatenate(hits).reshape(-1, prior.size).astype(float), prior.ravel().astype(float)
    for _ in range(100):
        explained = weights * ((1 / (rates @ weights)) @ rates)
        weights = prior.ravel() * (explained + 1) / (prior.ravel() * exposure.ravel() + 1)
    return weights.reshape(prior.shape)[[0, int(recipe.used[COUNT])]].astype(np.float32)


def collect(folds: Sequence[Fold], quick: np.ndarray, length: int, rng: np.random.Generator) -> Examples:
    """Each reached target, with a weighted sample of rivals that estimates the softmax over them all."""
    thinned = np.arange(HARDEST, length, THINNING)
    stands_for = np.log(np.concatenate([np.ones(1 + min(HARDEST, length)), np.full(len(thinned), THINNING)]))
    # The signals are most of a fit's memory, so they are written in place and never joined.
    shape = (sum(len(fold.targets) for fold in folds), len(stands_for), len(folds[0].evidence.recipe.names))
    kept, filled, parts = np.empty(shape, np.float32), 0, []
    for number, fold in enumerate(folds):
        first_row = number * len(fold.evidence.tables.category)
        held = attended(fold.asking)
        held[held >= 0] += first_row
        for part, found in walk(fold, quick, length, len(fold.targets)):
            rows, target = np.nonzero(found.items == fold.targets[part, None])
            order = np.argsort(-found.signals[rows, :, -1], axis=1)
            later = np.minimum(thinned + rng.integers(THINNING, size=(len(rows), 1)), length - 1)
            places = np.column_stack([target, order[:, :HARDEST], np.take_along_axis(order, later, 1)])
            signals, items = found.signals[rows[:, None], places], found.items[rows[:, None], places]
            offsets = np.log(signals[:, :, -1] + 1e-37) + stands_for.astype(np.float32)
            offsets[:, 1:][(places[:, 1:] == target[:, None]) | (items[:, 1:] < 0)] = -1e4
            taken = part.start + rows
            about = (held[taken], fold.asking.taste[taken], fold.groups[taken])
            kept[filled : filled + len(rows)] = signals
            filled += len(rows)
            parts.append((offsets, np.maximum(items, 0) + first_row, *about))
    return Examples(kept[:filled], *map(np.concatenate, zip(*parts, strict=True)))
