"""`blend.network` of `blend.logarithms`, as queries compute it: for `LANES` places of a shortlist at once."""

from typing import NamedTuple, Self

import numpy as np

from ..compiling import kernel
from ..lanes import LANES, aligned, larger, load, logarithm, plus, product, smaller, spread, store
from .blend import LAYERS, Weights


class Layers(NamedTuple):
    """A network's weights, with a row for each unit."""

    inputs: np.ndarray  # the signals that it reads
    floor: np.ndarray
    ceiling: np.ndarray
    hidden: tuple[np.ndarray, ...]  # [unit, input + 1], with the bias last
    last: np.ndarray

    @classmethod
    def of(cls, weights: Weights, inputs: np.ndarray) -> Self:
        hidden = (np.vstack([weights[layer], weights[f"{layer}_bias"]]).T.copy() for layer in LAYERS)
        return cls(inputs, weights["floor"], weights["ceiling"], tuple(hidden), weights["last"])


@kernel(aligned, error_model="numpy")
def outputs(layers: Layers, signals: np.ndarray) -> np.ndarray:
    """[query, place], from `signals` [query, place, signal]."""
    queries, places, _ = signals.shape
    widest = len(layers.last)
    for layer in layers.hidden:
        widest = max(widest, layer.shape[1])
    below, above, last = aligned(widest + 1), aligned(widest + 1), np.empty(LANES, np.float32)
    found = np.empty((queries, places), np.float32)
    for query in range(queries):
        for first in range(0, places, LANES):
            lanes = min(LANES, places - first)
            for lane in range(lanes):
                for row in range(len(layers.inputs)):
                    below[row, lane] = signals[query, first + lane, np.uintp(layers.inputs[row])]
            for row in range(len(layers.inputs)):
                clipped = smaller(load(below[row]), spread(layers.ceiling[row]))
                store(logarithm(plus(clipped, spread(layers.floor[row]))), below[row])
            for layer in layers.hidden:
                store(spread(1.0), below[layer.shape[1] - 1])
                for unit in range(len(layer)):
                    store(larger(product(layer[unit], below), spread(0.0)), above[unit])
                below, above = above, below
            store(product(layers.last, below), last)
            for lane in range(lanes):
                found[query, first + lane] = last[lane]
    return found
