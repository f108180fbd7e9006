"""Learning a blend: the quick score's weights, and then the network's, under a softmax loss."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.memory import reuse_memory
from ...models.ranking.blend import centred_roots, logarithms
from ...models.ranking.evidence import Recipe
from ...models.ranking.saved import BLEND, names_to_array
from ...models.scorer import Arrays
from ..checkpoint import CheckpointFile
from ..job import Job, Outcome
from .examples import Examples, Fold, collect, fit_quick
from .gradients import AdamW, Baskets, Batch, forward, loss_and_gradient, mean_loss
from .loop import run_epochs

BATCH, HIDDEN, WEIGHT_DECAY = 128, (48, 16), 0.5
LAST_RATE = 0.02  # of the first, from which the learning rate falls along a cosine
FEWEST = 200  # examples below which a network would only learn noise


@dataclass(frozen=True)
class Plan:
    """The sizes of a blend, and how long to train it. With no heads it has no attention FM."""

    shortlist: int
    epochs: int
    learning_rate: float
    heads: int = 0
    dimensions: int = 0
    places: int = 36  # of each shortlist, that training reads
    prefix: str = BLEND  # of the arrays that it is saved in


def first_weights(plan: Plan, signals: int, topics: int, rng: np.random.Generator) -> Arrays:
    """The weights that `models.ranking.blend` reads. At first they add nothing to the quick score."""
    (first, second), width, size = HIDDEN, plan.heads * plan.dimensions, plan.dimensions
    drawn = {"first": (signals, first), "second": (first, second)}
    zeros = {"first_bias": (first,), "second_bias": (second,), "last": (second,)}
    if plan.heads:
        drawn |= {"item_vectors": (topics, size), "keys": (size, width)}
        zeros |= {"customer_vectors": (topics, size), "values": (size, width)}
    weights = {
        name: rng.standard_normal(shape, np.float32) / shape[0] ** 0.5 for name, shape in drawn.items()
    }
    return weights | {name: np.zeros(shape, np.float32) for name, shape in zeros.items()}


def learn_blend(job: Job, recipe: Recipe, folds: Sequence[Fold], plan: Plan) -> Outcome:
    """The quick score's weights and the blend's. A log with few examples gets the quick score alone."""
    rng, checkpoint = np.random.default_rng(job.seed), CheckpointFile(job, "step", BATCH)
    quick = fit_quick(folds[-1], plan.shortlist) if folds else recipe.prior_quick
    weights, curves, inputs = {}, {}, []
    if folds and len((examples := collect(folds, quick, plan.shortlist, plan.places, rng)).groups) >= FEWEST:
        profiles = np.concatenate([fold.evidence.tables.profiles for fold in folds])
        weights, curves = descend(job, examples, profiles, plan, rng, checkpoint)
        inputs = [recipe.names[column] for column in examples.inputs]
    weights |= {
        "quick": quick,
        "quick_signals": names_to_array(recipe.names[: quick.shape[1]]),
        "input_signals": names_to_array(inputs),
        "shortlist": np.array([plan.shortlist]),
    }
    return Outcome({plan.prefix + name: each for name, each in weights.items()}, curves)


def descend(
    job: Job,
    examples: Examples,
    profiles: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
    checkpoint: CheckpointFile,
) -> tuple[Arrays, dict[str, np.ndarray]]:
    """Train on nine groups in ten, and keep the epoch that does best on the tenth, if it helps there."""
    floor, ceiling, center, scale = standardise(examples)
    groups = np.unique(examples.groups, return_inverse=True)[1]
    aside = rng.permutation(groups.max() + 1)[groups] % 10 == 9
    training, validation = np.flatnonzero(~aside), np.flatnonzero(aside)
    steps, roots = max(len(training) // BATCH, 1), centred_roots(profiles)

    def batch(rows: np.ndarray) -> Batch:
        scored = Batch(examples.chances[rows], examples.signals[rows], examples.offsets[rows])
        if not plan.heads:
            return scored
        held, taste = examples.held[rows], centred_roots(examples.taste[rows, None])
        return scored._replace(baskets=Baskets(roots[examples.offered[rows]], roots[held], held >= 0, taste))

    def batches() -> Iterator[Batch]:
        return map(batch, np.resize(rng.permutation(training), (steps, BATCH)))

    def step(weights: Arrays, state: AdamW, batch: Batch) -> tuple[Arrays, AdamW, float]:
        falling = (1 + math.cos(math.pi * state.steps / (steps * plan.epochs))) / 2
        rate = plan.learning_rate * (LAST_RATE + (1 - LAST_RATE) * falling)
        loss, gradient = loss_and_gradient(weights, batch)
        return *state.step(weights, gradient, rate, WEIGHT_DECAY), loss

    def validate(weights: Arrays) -> float:
        parts = np.split(validation, range(BATCH, len(validation), BATCH))
        scores = np.concatenate([forward(weights, batch(rows))[0] for rows in parts])
        return mean_loss(examples.chances[validation], scores)[0]

    reuse_memory()
    start = first_weights(plan, len(examples.inputs), profiles.shape[1], rng)
    zeros = {name: np.zeros_like(each) for name, each in start.items()}
    with np.errstate(all="ignore"):  # the loop refuses a run that diverges
        weights, curves = run_epochs(
            step,
            start,
            AdamW(0, zeros, zeros),
            batches,
            epochs=plan.epochs,
            validate=validate if len(validation) else None,
            patience=3,
            progress=job.progress,
            checkpoint=checkpoint,
            rng=rng,
        )
    unaided = examples.chances[validation], examples.offsets[validation]
    if len(validation) and curves["validation_loss"].min() >= mean_loss(*unaided)[0]:
        logging.getLogger("housemates").info(
            "The network did not help on held-out events, so it is left out."
        )
        return {}, curves
    # Queries skip the standardising, since the first layer can take it over.
    first = weights["first"] * scale[:, None]
    folded = {"first": first, "first_bias": weights["first_bias"] - center @ first}
    return weights | folded | {"floor": floor, "ceiling": ceiling}, curves


def standardise(examples: Examples) -> tuple[np.ndarray, ...]:
    """Put the signals on the network's scale, in place, and return the floor, ceiling, centre and scale.

    A signal's floor is one of its small positive values, so that 0 lies just below them. One that hardly
    varies gets the scale 0.
    """
    signals = examples.signals
    step = len(signals) // 1000 + 1
    sample = signals[::step][examples.offsets[::step] > -1e4]
    floor = np.array([np.quantile(each[each > 0], 0.1) if each.any() else 1 for each in sample.T], np.float32)
    floor, ceiling = np.maximum(floor, 1e-3 * sample.mean(0)), sample.max(0)
    logarithms(sample, floor, ceiling)
    center, spread = sample.mean(0, np.float64).astype(np.float32), sample.std(0, np.float64)
    scale = ((spread > 1e-4) / np.maximum(spread, 0.3)).astype(np.float32)
    logarithms(signals, floor, ceiling)
    signals -= center
    signals *= scale
    return floor, ceiling, center, scale
