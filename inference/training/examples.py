"""Training examples for a blend: the weights of the quick score, and the shortlists that it then picks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...data.baskets import Sparse
from ...models.ranking.blend import attended
from ...models.ranking.evidence import Evidence, Shortlists
from ...models.ranking.habits import COUNT, IN_VISIT
from ...models.ranking.history import Asking

PILOT = 6000  # examples on which the quick score is fitted
HARDEST = 14  # the best items by the quick score, which are always among a target's rivals


class Fold(NamedTuple):
    """Held-out events as queries, with evidence that has counted none of them."""

    evidence: Evidence
    asking: Asking
    targets: Sparse  # [example, item]: the chance that the item is the one asked for
    groups: np.ndarray  # examples of one group are alike, so they go to one side of the validation split


class Examples(NamedTuple):
    """Targets that reached their shortlists. Each example has its targets, and a sample of their rivals."""

    inputs: np.ndarray  # the columns of the recipe's signals that `signals` has
    signals: np.ndarray  # [example, place, input]
    chances: np.ndarray  # [example, place]: that the item is the one asked for
    offsets: np.ndarray  # [example, place]: log quick score, plus the log of how many rivals one stands for
    offered: np.ndarray  # [example, place], a row of the folds' stacked item profiles
    held: np.ndarray  # [example, slot], the same, or -1
    taste: np.ndarray  # [example, topic]
    groups: np.ndarray


def walk(
    fold: Fold, quick: np.ndarray, length: int, limit: int
) -> Iterator[tuple[slice, Shortlists, np.ndarray]]:
    """The shortlists of a fold's first `limit` examples, a few at a time, with each place's chance."""
    count = min(limit, len(fold.groups))
    for first in range(0, count, 128):
        last = min(first + 128, count)
        found = fold.evidence.shortlists(fold.asking.between(first, last), quick, length)
        targets = fold.targets[first:last].tocoo()
        entry, place = np.nonzero(found.items[targets.row] == targets.col[:, None])
        chances = np.zeros(found.items.shape, np.float32)
        chances[targets.row[entry], place] = targets.data[entry]
        yield slice(first, last), found, chances


def fit_quick(fold: Fold, length: int) -> np.ndarray:
    """Non-negative weights under which the targets are likeliest, by EM for a sum of Poisson rates.

    Each weight has a Gamma prior worth one event. Items that the account has had get weights of their own,
    unless repeats are switched off: in a log of ratings those fall to nearly nothing.
    """
    recipe = fold.evidence.recipe
    prior = recipe.prior_quick
    exposure, hits, shares = np.zeros(prior.shape), [], []
    for _, found, chances in walk(fold, prior, 2 * length, PILOT):
        signals = found.signals[:, :, : prior.shape[1]]
        known = (signals[:, :, COUNT] + signals[:, :, IN_VISIT] > 0) & recipe.used[COUNT]
        sides = np.stack([~known, known]).astype(np.float32)
        exposure += sides.reshape(2, -1) @ signals.reshape(-1, prior.shape[1])
        hit = chances > 0
        hits.append(sides[:, hit].T[:, :, None] * signals[hit][:, None])
        shares.append(chances[hit])
    rates, weights = np.concatenate(hits).reshape(-1, prior.size).astype(float), prior.ravel().astype(float)
    shares = np.concatenate(shares)
    for _ in range(100):
        explained = weights * ((shares / (rates @ weights)) @ rates)
        weights = prior.ravel() * (explained + 1) / (prior.ravel() * exposure.ravel() + 1)
    return weights.reshape(prior.shape)[[0, int(recipe.used[COUNT])]].astype(np.float32)


def varying(fold: Fold, quick: np.ndarray, length: int) -> np.ndarray:
    """The columns of the signals that are switched on, and that differ among a fold's first shortlists."""
    found = fold.evidence.shortlists(fold.asking.between(0, 512), quick, length)
    signals = found.signals[found.items >= 0]
    return np.flatnonzero(fold.evidence.recipe.used & (signals != signals[:1]).any(0))


def sample_places(
    quick: np.ndarray, chances: np.ndarray, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`width` places of each shortlist, and how many each stands for. Targets and `HARDEST` always go in."""
    length, lots = quick.shape[1], rng.random(quick.shape, np.float32)
    np.put_along_axis(lots, np.argsort(-quick, axis=1)[:, :HARDEST], -1, 1)
    lots[chances > 0] = -2
    sure = np.minimum((lots < 0).sum(1, keepdims=True), width - 1)
    stands_for = np.where(np.arange(width) < sure, 1, (length - sure) / (width - sure))
    return np.argsort(lots, axis=1)[:, :width], stands_for.astype(np.float32)


def collect(
    folds: Sequence[Fold], quick: np.ndarray, length: int, width: int, rng: np.random.Generator
) -> Examples:
    """The reached targets, with a weighted sample of rivals that estimates the softmax over them all."""
    inputs, width = varying(folds[-1], quick, length), min(width, length)
    # The signals are most of a fit's memory, so they are written in place and never joined.
    kept = np.empty((sum(len(fold.groups) for fold in folds), width, len(inputs)), np.float32)
    filled, parts = 0, []
    for number, fold in enumerate(folds):
        first_row = number * len(fold.evidence.tables.category)
        held = attended(fold.asking)
        held[held >= 0] += first_row
        for part, found, chances in walk(fold, quick, length, len(fold.groups)):
            rows = np.flatnonzero(chances.any(1))
            places, stands_for = sample_places(found.signals[rows, :, -1], chances[rows], width, rng)
            signals, items, chances = (
                each[rows[:, None], places] for each in (found.signals, found.items, chances)
            )
            offsets = np.where(items < 0, np.float32(-1e4), np.log(signals[:, :, -1] * stands_for + 1e-37))
            taken = part.start + rows
            about = (held[taken], fold.asking.taste[taken], fold.groups[taken])
            signals.take(inputs, axis=2, out=kept[filled : filled + len(rows)], mode="clip")
            filled += len(rows)
            parts.append((chances, offsets, np.maximum(items, 0) + first_row, *about))
    return Examples(inputs, kept[:filled], *map(np.concatenate, zip(*parts, strict=True)))
