"""BFM, the basket-sensitive factorization machine (Le, Lauw and Fang 2017), and how it answers queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from ..data.baskets import Sparse, baskets_of, gather, padded, united
from ..data.events import EventLog
from ..data.queries import Queries
from ..data.vocabulary import UNKNOWN
from .factorization import Network
from .scorer import Arrays, Exclusions
from .settings import CheckedSettings, NonNegative, Range
from .tiles import Tiles, list_best, score_all, score_some

SLOTS = 64  # basket places that an accelerator ranks against the catalogue in one matrix product
MOST_JOINED = 32  # blocks of scores; every one is an argument of the compiled join
WORTH_SAYING = 0.2  # the least lift to a score that counts as a reason


@dataclass(frozen=True)
class Settings(CheckedSettings):
    dimensions: int = 64
    loss: Literal["softmax", "logistic"] = "softmax"  # softmax is over a corrected sample of the catalogue
    optimiser: Literal["adam", "sgd"] = "adam"  # either way the learning rate falls to 0 by the last epoch
    learning_rate: NonNegative = 0.02
    item_penalty: NonNegative = 0.02  # L2, for each use of a vector
    account_penalty: NonNegative = 0.02
    recency: NonNegative = 2.0  # how many times an example's weight halves from the log's end to its start
    negatives: int = 64  # items drawn to set against each target
    batch_size: int = 2048  # targets
    epochs: int | None = None  # at most; None chooses by the log's size
    validation: Annotated[float, Range(0, 0.5)] = 0.05  # the share of baskets that decide when to stop
    patience: int = 3  # epochs without a better validation loss


# The paper gives the optimiser and the labels. The loss, the sizes and the rates are our reading of it.
PAPER = {
    "dimensions": 16,
    "loss": "logistic",
    "optimiser": "sgd",
    "learning_rate": 1.0,
    "item_penalty": 0.0,
    "account_penalty": 0.0,
    "recency": 0.0,
    "negatives": 2,
    "batch_size": 256,
}


def network_of(settings: dict[str, Any], accounts: int, items: int) -> Network:
    """The network that a BFM's or an attention FM's settings describe."""
    dimensions, heads = settings["dimensions"], settings.get("heads", 0)
    head_size = settings.get("head_size") or max(dimensions // max(heads, 1), 1)
    return Network(accounts, items, dimensions, heads, head_size)


def widths_of(sizes: np.ndarray) -> np.ndarray:
    """Basket sizes rounded up to a few shapes, each of which is compiled once. An empty one has no slots."""
    return (1 << np.frexp(np.maximum(sizes, 4) - 1)[1]) * (sizes > 0)


@partial(jax.jit, static_argnums=(0, 1))
def _run(network: Network, method: str, weights: Any, *inputs: np.ndarray) -> Any:
    with jax.default_matmul_precision("highest"):
        return network.apply({"params": weights}, *inputs, method=method)


_join = jax.jit(jnp.concatenate)


def _baskets(queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Accounts, starts and distinct items, in fixed types so that the kernels are compiled once."""
    return queries.account.astype(np.int32), *united((queries.starts, queries.items))


class Scorer:
    """Ranks the whole catalogue by `tiles`. Reasons and an accelerator use the network that was trained."""

    def __init__(self, log: EventLog, arrays: Arrays, settings: dict[str, Any]) -> None:
        self.log, self.arrays, self.tiles = log, arrays, Tiles.of(arrays)
        self.network = network_of(settings, len(log.accounts), len(log.items))

    @cached_property
    def weights(self) -> Any:
        return jax.tree.map(jnp.asarray, self.arrays)

    def scores(self, queries: Queries) -> np.ndarray:
        scores = np.empty((len(queries), len(self.log.items)), np.float32)
        score_all(self.tiles, *_baskets(queries), scores)
        return scores

    def scores_of(self, queries: Queries, items: np.ndarray) -> np.ndarray:
        return score_some(self.tiles, *_baskets(queries), items)

    def fill_lists(
        self, queries: Queries, exclusions: Exclusions, items: np.ndarray, scores: np.ndarray
    ) -> None:
        list_best(self.tiles, *_baskets(queries), exclusions, items, scores)

    def blocks(self, queries: Queries, rows: int) -> Iterator[tuple[np.ndarray, jax.Array]]:
        _, starts, items = _baskets(queries)
        widths = widths_of(starts[1:] - starts[:-1])
        for width in set(widths.tolist()):
            which, step = (widths == width).nonzero()[0], max(SLOTS // width, 1) if width else SLOTS
            inner, entries = gather(starts, which)
            filled = np.arange(-(-len(which) // step) * step).reshape(-1, step) % len(which)
            accounts, slots = queries.account[which[filled]], padded(inner, items[entries], width)[filled]
            joined = min(max(rows // step, 1), MOST_JOINED)
            for first in range(0, len(slots), joined):
                made = [
                    _run(self.network, "__call__", self.weights, accounts[at], slots[at])
                    for at in range(first, min(first + joined, len(slots)))
                ]
                block = made[0] if joined == 1 else _join(made + made[-1:] * (joined - len(made)))
                yield which[first * step : (first + joined) * step], block

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        _, starts, distinct = _baskets(queries)
        held = np.split(distinct, starts[1:-1])
        return [self._reasons(*each) for each in zip(queries.account, held, items, strict=False)]

    def _reasons(self, account: int, basket: np.ndarray, listed: np.ndarray) -> list[str]:
        """Take away each basket item and then the account, and see how far the listed items fall."""
        width = int(widths_of(np.array(len(basket))))
        slots = padded(np.array([0, len(basket)]), basket, width)
        holds = (slots != UNKNOWN) & ~np.eye(width + 2, width, dtype=bool)
        accounts = np.where(np.arange(width + 2) == width, UNKNOWN, account)
        # Half of the score's terms move every item alike, so a fall is measured against other items'.
        others = np.linspace(0, len(self.log.items) - 1, SLOTS).astype(np.int32)
        inputs = (accounts[None], slots, holds[None], np.append(listed, others)[None])
        scores = np.asarray(_run(self.network, "packed", self.weights, *inputs))[0]
        scores = scores[:, : len(listed)] - scores[:, len(listed) :].mean(1, keepdims=True)
        reasons = []
        for falls in (scores[-1] - scores[:-1]).T:
            best = [slot for slot in np.argsort(-falls[: len(basket)])[:2] if falls[slot] > WORTH_SAYING]
            parts = [f"goes with {' and '.join(self.log.items.ids[basket[best]])}"] if best else []
            parts += ["suits this account"] if falls[width] > WORTH_SAYING else []
            reasons.append("; ".join(parts) or "popular")
        return reasons


def refresh(old_log: EventLog, new_log: EventLog, arrays: Arrays, settings: dict[str, Any]) -> Arrays:
    """The weights for an updated log, without training. A refit does better once much has changed.

    A new item lies halfway to the items that it was bought with, and has the bias of an old one that is as
    popular. An account moves as a ridge regression, from the old accounts' histories to their vectors, says.
    """
    old, new = baskets_of(old_log), baskets_of(new_log)
    item, account = old_log.items.codes(new_log.items.ids), old_log.accounts.codes(new_log.accounts.ids)

    def moved(name: str, codes: np.ndarray) -> np.ndarray:
        return (arrays[name][codes].T * (codes != UNKNOWN)).T

    def mean_vectors(sets: Sparse, vectors: np.ndarray) -> np.ndarray:
        return sets @ vectors / np.maximum(sets.sum(1), 1)[:, None]

    vectors, biases, unseen = moved("item_vectors", item), moved("item_bias", item), item == UNKNOWN
    vectors[unseen] = mean_vectors(new.matrix[:, unseen].T.tocsr(), mean_vectors(new.matrix, vectors)) / 2
    biases[unseen] = np.interp(new.popularity[unseen], np.sort(old.popularity), np.sort(arrays["item_bias"]))
    fresh = {"item_vectors": vectors, "item_bias": biases}
    if len(account):
        before = mean_vectors(old.own_counts, arrays["item_vectors"])
        ridge = before.T @ before + np.eye(before.shape[1])
        slope = np.linalg.solve(ridge, before.T @ arrays["account_vectors"][: len(before)])
        change = mean_vectors(new.own_counts, vectors)
        change[account != UNKNOWN] -= before[account[account != UNKNOWN]]
        fresh["account_vectors"] = (moved("account_vectors", account) + change @ slope).astype(np.float32)
        fresh["account_bias"] = moved("account_bias", account)
    else:
        fresh |= {name: np.zeros_like(arrays[name][:1]) for name in ("account_vectors", "account_bias")}
    return arrays | fresh
