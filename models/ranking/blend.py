"""The score of a shortlisted item. Training runs these functions on JAX arrays, and queries on NumPy's.

    score = log(quick score) + network(log signals) + ⟨e_s, u⟩ + ⟨e_s, a⟩ + ⟨u, a⟩

The last three are the terms of the attention FM (Ueno and Sasano) that depend on the candidate s. Its item
vectors e and its customer vector u are learned maps of topic shares, so a new item or customer has one too.
Every product is stacked by query, so that a query's score has the same bits in any batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.baskets import padded
from .history import Asking

Array = Any  # of NumPy or of JAX
ATTENDED = 16  # items of a basket that attention looks at


def logarithms(signals: np.ndarray, floor: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """Signals on the scale that the network reads, in place. None goes past the most that training saw."""
    np.minimum(signals, ceiling, out=signals)
    signals += floor
    return np.log(signals, out=signals)


def network(weights: Mapping[str, Array], inputs: Array) -> Array:
    """[query, place] from `inputs` [query, place, signal]: two hidden layers."""
    arrays = inputs.__array_namespace__()
    for layer in ("first", "second"):
        inputs = inputs @ weights[layer]
        inputs += weights[f"{layer}_bias"]
        inputs = arrays.maximum(inputs, arrays.zeros(inputs.shape[-2:], inputs.dtype))  # NumPy is slow with 0
    return inputs @ weights["last"]


def embed(shares: Array, table: Array) -> Array:
    """Vectors for items or customers, from their `shares` [..., topic]."""
    return (shares**0.5 - shares.shape[-1] ** -0.5) @ table


def attention(weights: Mapping[str, Array], offered: Array, held: Array, holds: Array, who: Array) -> Array:
    """The attention FM's terms [query, place], from vectors for the candidates, the basket and the customer.

    `offered` is [query, place, size], `held` [query, slot, size] and `who` [query, 1, size]; `holds` says
    which slots are filled. `keys` is W^K W^Qᵀ and `values` is W^V W^O, side by side for the heads.
    """
    arrays = offered.__array_namespace__()
    count, slots, size = held.shape
    keys, values = ((held @ weights[name]).reshape(count, -1, size) for name in ("keys", "values"))
    shape, across = (count, slots, keys.shape[1] // slots, -1), offered.swapaxes(1, 2)
    logits = (keys @ across).reshape(shape).clip(-30, 30)
    shares = arrays.exp(logits) * holds[:, :, None, None]
    gains = (values @ (across + who.swapaxes(1, 2))).reshape(shape)
    return (who @ across)[:, 0] + ((shares * gains).sum(1) / (shares.sum(1) + 1e-15)).sum(1)


def attended(asking: Asking) -> np.ndarray:
    """[query, slot]: the items that attention looks at, padded with -1."""
    return padded(asking.starts, asking.items, ATTENDED)
