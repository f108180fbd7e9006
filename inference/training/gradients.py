"""A blend's loss, its gradient and AdamW, in NumPy.

The network is so small that JAX would take longer to load and compile a step than to train with it.
"""

from typing import NamedTuple

import numpy as np

from ...models.ranking.blend import LAYERS, SHARPEST, Heads, Weights, attention, by_place, network
from ...models.scorer import Arrays

DECAYS = (0.9, 0.999)  # Adam's, of the gradient's mean and of its square's
LEAST_SCORE = -30  # below the best. Lower ones would make subnormal slopes, which are slow to multiply
STACK = 8  # examples in one matrix product, which is then too small for BLAS to share among threads


class Baskets(NamedTuple):
    """What attention reads: the centred roots of topic shares."""

    offered: np.ndarray  # [example, place, topic]
    held: np.ndarray  # [example, slot, topic]
    holds: np.ndarray  # [example, slot]
    taste: np.ndarray  # [example, 1, topic]

    def vectors(self, weights: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The arguments of `attention`."""
        table = weights["item_vectors"]
        return self.offered @ table, self.held @ table, self.holds, self.taste @ weights["customer_vectors"]


class Batch(NamedTuple):
    """Some of the `Examples`."""

    chances: np.ndarray
    inputs: np.ndarray
    offsets: np.ndarray
    baskets: Baskets | None = None


def mean_loss(chances: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """The targets' negative log probability within their shortlists, and its slope in each score."""
    scores, chances = scores - scores.max(1, keepdims=True), chances / chances.sum()
    shares = np.exp(np.maximum(scores, LEAST_SCORE))
    totals = shares.sum(1, keepdims=True)
    loss = (chances * (np.log(totals) - scores)).sum()
    return float(loss), shares * (chances.sum(1, keepdims=True) / totals) - chances


def forward(weights: Weights, batch: Batch) -> tuple[np.ndarray, list[np.ndarray], Heads | None]:
    """Scores [example, place], and what the network and attention made on the way."""
    scores, hidden = network(by_place(weights, batch.offsets.shape[1]), batch.inputs)
    if batch.baskets is None:
        return batch.offsets + scores, hidden, None
    terms, heads = attention(weights, *batch.baskets.vectors(weights))
    return batch.offsets + scores + terms, hidden, heads


def loss_and_gradient(weights: Weights, batch: Batch) -> tuple[float, Arrays]:
    scores, hidden, heads = forward(weights, batch)
    loss, slope = mean_loss(batch.chances, scores)
    gradient = _network_gradient(weights, [batch.inputs, *hidden], slope)
    if batch.baskets is not None and heads is not None:
        gradient |= _attention_gradient(weights, batch.baskets, heads, slope)
    return loss, gradient


def _network_gradient(weights: Weights, layers: list[np.ndarray], slope: np.ndarray) -> Arrays:
    slope, above = slope[..., None], weights["last"][:, None]
    gradient = {"last": _products(layers[-1], slope)[:, 0]}
    for name, read, given in reversed(list(zip(LAYERS, layers, layers[1:], strict=False))):
        slope = slope * above.T if above.shape[1] == 1 else slope @ np.ascontiguousarray(above.T)
        slope *= given > 0
        gradient[name], gradient[f"{name}_bias"] = _products(read, slope), slope.sum(0).sum(0)
        above = weights[name]
    return gradient


def _attention_gradient(weights: Weights, baskets: Baskets, heads: Heads, slope: np.ndarray) -> Arrays:
    """Each `by_x` is the loss's slope in x."""
    offered, held, _, who = baskets.vectors(weights)
    by_gains = heads.shares * slope[:, None, None]
    by_logits = by_gains * (heads.gains - (heads.shares * heads.gains).sum(1, keepdims=True))
    by_logits *= np.abs(heads.logits) < SHARPEST
    by_gains, by_logits = (each.reshape(*heads.keys.shape[:2], -1) for each in (by_gains, by_logits))
    by_keys = (by_logits @ offered).reshape(*held.shape[:2], -1)
    by_values = (by_gains @ (offered + who)).reshape(by_keys.shape)
    by_sum = by_gains.swapaxes(1, 2) @ heads.values  # of a candidate's vector and the customer's
    by_offered = by_sum + by_logits.swapaxes(1, 2) @ heads.keys + slope[..., None] * who
    by_held = by_keys @ weights["keys"].T + by_values @ weights["values"].T
    by_who = by_sum.sum(1, keepdims=True) + slope[:, None] @ offered
    return {
        "keys": _products(held, by_keys),
        "values": _products(held, by_values),
        "item_vectors": _products(baskets.offered, by_offered) + _products(baskets.held, by_held),
        "customer_vectors": _products(baskets.taste, by_who),
    }


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The sum of the outer products of `left` and `right` [example, row, column], over examples and rows."""
    left, right = (each.reshape(len(each) // STACK, -1, each.shape[2]) for each in (left, right))
    return (left.swapaxes(1, 2) @ right).sum(0)


class AdamW(NamedTuple):
    """The state of Adam with decoupled weight decay (Loshchilov and Hutter 2019)."""

    steps: int
    means: Arrays
    squares: Arrays

    def step(self, weights: Weights, gradient: Arrays, rate: float, decay: float) -> tuple[Arrays, "AdamW"]:
        """The weights and the state after one step."""
        (slow, slower), steps = DECAYS, int(self.steps) + 1
        moved, means, squares = {}, {}, {}
        for name, slope in gradient.items():
            means[name] = slow * self.means[name] + (1 - slow) * slope
            squares[name] = slower * self.squares[name] + (1 - slower) * slope**2
            spread = np.sqrt(squares[name] / (1 - slower**steps)) + 1e-8
            moved[name] = (1 - rate * decay) * weights[name] - rate / (1 - slow**steps) * means[name] / spread
        return moved, AdamW(steps, means, squares)
