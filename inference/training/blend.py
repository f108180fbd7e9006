"""Learning a blend: the Flax module, and its training under a softmax loss."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import flax.linen as nn
import jax
import numpy as np
import optax
from scipy.special import log_softmax

from ...models.ranking.blend import Array, attention, embed, logarithms, network
from ...models.ranking.evidence import Recipe
from ...models.ranking.saved import BLEND, names_to_array
from ...models.scorer import Arrays
from ..checkpoint import CheckpointFile
from ..data_parallel import Tree
from ..job import Job, Outcome
from .examples import Examples, Fold, collect, fit_quick
from .loop import minimise

BATCH, HIDDEN, WEIGHT_DECAY = 128, (48, 16), 0.5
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


class Weights(nn.Module):
    """The weights that `models.ranking.blend` reads. At first they add nothing to the quick score."""

    plan: Plan
    signals: int
    topics: int

    @nn.compact
    def __call__(self) -> None:
        spread, zeros = nn.initializers.lecun_normal(), nn.initializers.zeros
        (first, second), heads, size = HIDDEN, self.plan.heads, self.plan.dimensions
        self.param("first", spread, (self.signals, first))
        self.param("first_bias", zeros, (first,))
        self.param("second", spread, (first, second))
        self.param("second_bias", zeros, (second,))
        self.param("last", zeros, (second,))
        if heads:
            self.param("item_vectors", spread, (self.topics, size))
            self.param("customer_vectors", zeros, (self.topics, size))
            self.param("keys", spread, (size, heads * size))
            self.param("values", zeros, (size, heads * size))


def logits(weights: Tree, batch: tuple[Array, ...]) -> Array:
    """[example, place] for a batch of `Examples`, with profiles in place of items."""
    _, inputs, offsets, *vectors = batch
    total = offsets + network(weights, inputs)
    if vectors:
        offered, held, holds, taste = vectors
        table, who = weights["item_vectors"], embed(taste[:, None], weights["customer_vectors"])
        total += attention(weights, embed(offered, table), embed(held, table), holds, who)
    return total


def loss(weights: Tree, batch: tuple[Array, ...]) -> jax.Array:
    """The targets' negative log probability within their shortlists."""
    return -(batch[0] * jax.nn.log_softmax(logits(weights, batch))).sum() / batch[0].sum()


def mean_loss(chances: np.ndarray, scores: np.ndarray) -> float:
    """The same in NumPy, since validating on another shape would compile the network again."""
    return float(-(chances * log_softmax(scores, axis=1)).sum() / chances.sum())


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
    """Train on nine groups in ten, and keep the epoch that does best on the tenth, if it helps there.

    One device does it all: the examples are few, and a step is briefer than an exchange of its gradient.
    """
    floor, ceiling, center, scale = standardise(examples)
    groups = np.unique(examples.groups, return_inverse=True)[1]
    aside = rng.permutation(groups.max() + 1)[groups] % 10 == 9
    training = np.flatnonzero(~aside)
    steps = max(len(training) // BATCH, 1)

    def batch(rows: np.ndarray) -> tuple[np.ndarray, ...]:
        scored = examples.chances[rows], examples.signals[rows], examples.offsets[rows]
        if not plan.heads:
            return scored
        held = examples.held[rows]
        vectors = profiles[examples.offered[rows]], profiles[held], held >= 0, examples.taste[rows]
        return *scored, *vectors

    def batches() -> Iterator[tuple[np.ndarray, ...]]:
        return map(batch, np.resize(rng.permutation(training), (steps, BATCH)))

    validation = batch(np.flatnonzero(aside))

    def validate(weights: Tree) -> float:
        return mean_loss(validation[0], logits(jax.device_get(weights), validation))

    module = Weights(plan, len(examples.inputs), profiles.shape[1])
    start = jax.jit(module.init)(jax.random.key(job.seed, impl="rbg"))["params"]
    schedule = optax.cosine_decay_schedule(plan.learning_rate, steps * plan.epochs, 0.02)
    weights, curves = minimise(
        loss,
        start,
        optax.adamw(schedule, weight_decay=WEIGHT_DECAY),
        batches,
        epochs=plan.epochs,
        validate=validate if aside.any() else None,
        patience=3,
        progress=job.progress,
        checkpoint=checkpoint,
        rng=rng,
    )
    if aside.any() and curves["validation_loss"].min() >= mean_loss(validation[0], validation[2]):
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
