"""The score of a shortlisted item. Training and queries both run these functions.

    score = log(quick score) + network(log signals) + ⟨e_s, u⟩ + ⟨e_s, a⟩ + ⟨u, a⟩

The last three are the terms of the attention FM (Ueno and Sasano) that depend on the candidate s. Its item
vectors e and its customer vector u are learned maps of topic shares, so a new item or customer has one too.
Every product is stacked by query, so that a query's score has the same bits in any batch.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...data.baskets import padded
from .history import Asking

Weights = Mapping[str, np.ndarray]

LAYERS = ("first", "second")
SHARPEST = 30  # the bound on a logit of attention
ATTENDED = 16  # items of a basket that attention looks at


def logarithms(signals: np.ndarray, floor: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """Signals on the scale that the network reads, in place. None goes past the most that training saw."""
    np.minimum(signals, ceiling, out=signals)
    signals += floor
    return np.log(signals, out=signals)


def network(weights: Weights, inputs: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The output [query, place] for `inputs` [query, place, signal], and what each hidden layer gave."""
    hidden = []
    for layer in LAYERS:
        inputs = inputs @ weights[layer]
        inputs += weights[f"{layer}_bias"]
        # NumPy is slow with a scalar 0.
        hidden.append(np.maximum(inputs, np.zeros(inputs.shape[-2:], inputs.dtype), out=inputs))
    return inputs @ weights["last"], hidden


def by_place(weights: Weights, places: int) -> Weights:
    """The weights, with vectors repeated for each place, since NumPy broadcasts short rows slowly."""
    names = {"floor", "ceiling", *(f"{layer}_bias" for layer in LAYERS)}
    return {name: each[None].repeat(places, 0) if name in names else each for name, each in weights.items()}


def centred_roots(shares: np.ndarray) -> np.ndarray:
    """What an item's or a customer's vector is a linear map of, from their `shares` [..., topic]."""
    return shares**0.5 - shares.shape[-1] ** -0.5


class Heads(NamedTuple):
    """What attention made on its way, which its gradient needs."""

    keys: np.ndarray  # [query, slot and head, size]
    values: np.ndarray
    logits: np.ndarray  # [query, slot, head, place]
    shares: np.ndarray  # the same, summing to 1 over the filled slots
    gains: np.ndarray  # the same: what the slot would add, if it had all of the head's attention


def attention(
    weights: Weights, offered: np.ndarray, held: np.ndarray, holds: np.ndarray, who: np.ndarray
) -> tuple[np.ndarray, Heads]:
    """The attention FM's terms [query, place], from vectors for the candidates, the basket and the customer.

    `offered` is [query, place, size], `held` [query, slot, size] and `who` [query, 1, size]; `holds` says
    which slots are filled. `keys` is W^K W^Qᵀ and `values` is W^V W^O, side by side for the heads.
    """
    count, slots, size = held.shape
    keys, values = ((held @ weights[name]).reshape(count, -1, size) for name in ("keys", "values"))
    shape, across = (count, slots, keys.shape[1] // slots, -1), offered.swapaxes(1, 2)
    logits = (keys @ across).reshape(shape).clip(-SHARPEST, SHARPEST)
    shares = np.exp(logits) * holds[:, :, None, None]
    shares /= shares.sum(1, keepdims=True) + 1e-15
    gains = (values @ (across + who.swapaxes(1, 2))).reshape(shape)
    terms = (who @ across)[:, 0] + (shares * gains).sum(1).sum(1)
    return terms, Heads(keys, values, logits, shares, gains)


def attended(asking: Asking) -> np.ndarray:
    """[query, slot]: the items that attention looks at, padded with -1."""
    return padded(asking.starts, asking.items, ATTENDED)
