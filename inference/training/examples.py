"""Training examples for a blend: the weights of the quick score, and the shortlists that it then picks."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ...data.baskets import Sparse
from ...data.machine import usable_cores
from ...data.memory import reuse_memory
from ...models.persons.groups import owners
from ...models.ranking.blend import attended
from ...models.ranking.evidence import Evidence, Shortlists
from ...models.ranking.habits import COUNT, IN_VISIT
from ...models.ranking.history import Asking

PILOT = 6000  # examples on which the quick score is fitted
HARDEST = 14  # the best items by the quick score, which are always among a target's rivals
AT_ONCE = 64  # examples whose shortlists a thread holds

Digest = TypeVar("Digest")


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
    fold: Fold,
    quick: np.ndarray,
    length: int,
    limit: int,
    digest: Callable[[int, Shortlists, np.ndarray], Digest],
) -> Iterator[Digest]:
    """Digests of a fold's first `limit` examples, made a few at a time on every core, and given in order.

    `digest` gets the index of the first example, the shortlists, and each place's chance.
    """
    count, targets = min(limit, len(fold.groups)), fold.targets

    def digested(first: int) -> Digest:
        last = min(first + AT_ONCE, count)
        found = fold.evidence.shortlists(fold.asking.between(first, last), quick, length)
        starts = targets.indptr[first : last + 1]
        example, entries = owners(starts - starts[0]), slice(starts[0], starts[-1])
        entry, place = np.nonzero(found.items[example] == targets.indices[entries, None])
        chances = np.zeros(found.items.shape, np.float32)
        chances[example[entry], place] = targets.data[entries][entry]
        return digest(first, found, chances)

    _ = fold.evidence.tables  # stacked once, and not by each thread
    reuse_memory()
    with ThreadPoolExecutor(usable_cores()) as pool:
        yield from pool.map(digested, range(0, count, AT_ONCE))


def fit_quick(fold: Fold, length: int) -> np.ndarray:
    """Non-negative weights under which the targets are likeliest, by EM for a sum of Poisson rates.

    Each weight has a Gamma prior worth one event. Items that the account has had get weights of their own,
    unless repeats are switched off: in a log of ratings those fall to nearly nothing.
    """
    recipe = fold.evidence.recipe
    prior = recipe.prior_quick

    def digest(_: int, found: Shortlists, chances: np.ndarray) -> tuple[np.ndarray, ...]:
        signals = found.signals[:, :, : prior.shape[1]]
        known = (signals[:, :, COUNT] + signals[:, :, IN_VISIT] > 0) & recipe.used[COUNT]
        sides, hit = np.stack([~known, known], axis=1).astype(np.float32), chances > 0
        rates = sides.swapaxes(1, 2)[hit][:, :, None] * signals[hit][:, None]
        return (sides @ signals).sum(0, float)[None], rates, chances[hit]

    exposures, rates, shares = map(
        np.concatenate, zip(*walk(fold, prior, 2 * length, PILOT, digest), strict=True)
    )
    exposure, weights = exposures.sum(0), prior.ravel().astype(float)
    rates = rates.reshape(-1, prior.size).astype(float)
    for _ in range(100):
        explained = weights * ((shares / (rates @ weights)) @ rates)
        weights = prior.ravel() * (explained + 1) / (prior.ravel() * exposure.ravel() + 1)
    return weights.reshape(prior.shape)[[0, int(recipe.used[COUNT])]].astype(np.float32)


def varying(fold: Fold, quick: np.ndarray, length: int) -> np.ndarray:
    """The columns of the signals that are switched on, and that differ among a fold's first shortlists."""

    def digest(_: int, found: Shortlists, __: np.ndarray) -> np.ndarray:
        signals = found.signals[found.items >= 0]
        return np.stack([signals.min(0, initial=np.inf), signals.max(0, initial=-np.inf)])

    ranges = np.stack(list(walk(fold, quick, length, 512, digest)))
    return np.flatnonzero(fold.evidence.recipe.used & (ranges[:, 0].min(0) < ranges[:, 1].max(0)))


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

    def digest(seed: int, first: int, found: Shortlists, chances: np.ndarray) -> tuple[np.ndarray, ...]:
        rows, lots = np.flatnonzero(chances.any(1)), np.random.default_rng([seed, first])
        places, stands_for = sample_places(found.signals[rows, :, -1], chances[rows], width, lots)
        signals, items, chances = (
            each[rows[:, None], places] for each in (found.signals, found.items, chances)
        )
        offsets = np.where(items < 0, np.float32(-1e4), np.log(signals[:, :, -1] * stands_for + 1e-37))
        return first + rows, signals.take(inputs, axis=2, mode="clip"), chances, offsets, np.maximum(items, 0)

    for number, fold in enumerate(folds):
        first_row = number * len(fold.evidence.tables.category)
        held, sampled = attended(fold.asking), partial(digest, int(rng.integers(2**63)))
        held[held >= 0] += first_row
        for taken, signals, chances, offsets, items in walk(fold, quick, length, len(fold.groups), sampled):
            kept[filled : filled + len(taken)] = signals
            filled += len(taken)
            about = (held[taken], fold.asking.taste[taken], fold.groups[taken])
            parts.append((chances, offsets, items + first_row, *about))
    return Examples(inputs, kept[:filled], *map(np.concatenate, zip(*parts, strict=True)))
