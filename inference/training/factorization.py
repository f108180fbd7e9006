"""Training of the attention FM and BFM: every item of a basket is predicted from the others."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...data.baskets import Baskets, baskets_of
from ...data.vocabulary import UNKNOWN
from ...models.bfm import Settings, network_of
from ...models.factorization import Network
from ..checkpoint import CheckpointFile
from ..data_parallel import Replicas
from ..job import Job, Outcome
from .descent import minimise

PACK = 32  # targets that share their negatives, and the most items of a basket that are seen together
STEPS_AN_EPOCH = 16  # a small log gets smaller batches, so as to have this many
EPOCHS, STEPS = (5, 40), 1000  # unless told, the epochs within these bounds that make this many steps
VALIDATION_BASKETS = (20, 1000)  # fewer say nothing, and more are better trained on
RANKED_AMONG = 1024  # negatives from which a validation target's rank is estimated


class Packs(NamedTuple):
    """Baskets laid end to end and cut into packs. Each slot is a target, and context for its basket's rest.

    A basket that spans a cut becomes two, which wastes no slots and also trains the model on short baskets.
    """

    item: np.ndarray  # [pack, slot]
    basket: np.ndarray  # [pack, slot], `UNKNOWN` in padding
    account: np.ndarray  # [pack, slot]
    weight: np.ndarray  # [pack, slot], 0 in padding
    negatives: np.ndarray  # items: [pack, negative] for the softmax, [pack, negative, slot] for logistic
    expected: np.ndarray  # for each negative, how often a pack draws that item on average
    bought: np.ndarray | None  # for each negative, whether the slot's account has had it; logistic only


class Examples:
    """Deals baskets into batches of one shape, with negatives."""

    def __init__(
        self, baskets: Baskets, training: np.ndarray, settings: Settings, seed: int, replicas: int = 1
    ) -> None:
        self.baskets, self.settings, self.rng = baskets, settings, np.random.default_rng(seed)
        age = np.zeros(len(baskets))
        if baskets.time is not None:
            age = (baskets.time.max() - baskets.time) / max(np.ptp(baskets.time), 1)
        weights = 0.5 ** (settings.recency * age)
        self.weights = (weights / weights[baskets.basket].mean()).astype(np.float32)
        seen = baskets.take(training)
        self.own_counts = seen.own_counts
        self.popularity = seen.matrix.T @ self.weights[training].astype(float) + 0.5
        # The softmax is cheapest to estimate from likely items. The paper's negatives are all alike.
        chances = np.sqrt(self.popularity) if settings.loss == "softmax" else np.ones(baskets.item_count)
        self.chances = chances / chances.sum()
        packs = max(min(settings.batch_size, len(seen.items) // STEPS_AN_EPOCH) // PACK, 1)
        self.packs = packs + -packs % replicas
        self.steps = -(-len(seen.items) // (self.packs * PACK))

    def batches(self, which: np.ndarray, count: int) -> Iterator[Packs]:
        """One pass over the baskets at a mask, in a new order, with `count` negatives for each target."""
        baskets, rng = self.baskets, self.rng
        entries = np.flatnonzero(which[baskets.basket])
        places = rng.permutation(len(baskets))[baskets.basket[entries]] + rng.random(len(entries))
        padding = np.full(-len(entries) % (self.packs * PACK), UNKNOWN)
        entries = np.append(entries[np.argsort(places)], padding).reshape(-1, self.packs, PACK)
        logistic = self.settings.loss == "logistic"
        shape = (len(entries), self.packs, count, *[PACK] * logistic)
        counts = rng.multinomial(math.prod(shape), self.chances)
        draws = rng.permutation(np.repeat(np.arange(len(counts), dtype=np.int32), counts)).reshape(shape)
        for some, negatives in zip(entries, draws, strict=True):
            basket = np.where(some == UNKNOWN, UNKNOWN, baskets.basket[some])
            account, weight = baskets.account[basket], self.weights[basket] * (some != UNKNOWN)
            expected = count * self.chances[negatives]
            bought = self._bought(account, negatives) if logistic else None
            yield Packs(baskets.items[some], basket, account, weight, negatives, expected, bought)

    def _bought(self, account: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        accounts = np.broadcast_to(account[:, None], negatives.shape)
        bought = accounts != UNKNOWN
        if bought.any():
            bought[bought] = self.own_counts[accounts[bought], negatives[bought]] > 0
        return bought


def _together(packs: Packs) -> Any:
    return packs.basket[:, :, None] == packs.basket[:, None]


def _scores(network: Network, weights: Any, packs: Packs, holds: Any, others: Any) -> tuple[Any, Any]:
    """Of each slot's own item, and of the `others`, given the rest of what the slot `holds`."""
    itself = jnp.eye(PACK, dtype=bool)
    inputs = (packs.account, packs.item, holds & ~itself, jnp.concatenate([packs.item, others], 1))
    table: Any = network.apply({"params": weights}, *inputs, method="packed")
    return (table[..., :PACK] * itself).sum(-1), table[..., PACK:]


def _margins(network: Network, weights: Any, packs: Packs) -> jax.Array:
    """[pack, slot, negative]: how far each negative scores above the target. Its own basket's never do."""
    together = _together(packs)
    target, others = _scores(network, weights, packs, together, packs.negatives)
    drawn_again = packs.item[:, :, None] == packs.negatives[:, None]
    in_basket = jnp.matmul(together.astype(jnp.float32), drawn_again.astype(jnp.float32)) > 0
    return jnp.where(in_basket, -1e30, others - target[..., None])


def losses(network: Network, weights: Any, packs: Packs) -> jax.Array:
    """Each target's loss [pack, slot]."""
    if packs.bought is None:
        # Dividing by the expected count makes the sum an unbiased estimate of the other items' Σ exp(score).
        corrected = _margins(network, weights, packs) - jnp.log(packs.expected)[:, None]
        return jax.nn.softplus(jax.nn.logsumexp(corrected, -1))
    together, nothing = _together(packs), packs.item[:, :0]

    # A negative example is a basket of the same size, made of items that the account has never had.
    def against(items: Any, bought: Any) -> jax.Array:
        score = _scores(network, weights, packs._replace(item=items), together & ~bought[:, None], nothing)[0]
        return jax.nn.softplus(score) * ~bought

    target = _scores(network, weights, packs, together, nothing)[0]
    return jax.nn.softplus(-target) + jax.vmap(against, 1)(packs.negatives, packs.bought).sum(0)


def rank_losses(network: Network, weights: Any, packs: Packs) -> jax.Array:
    """One minus each target's reciprocal rank, estimated from the negatives.

    Validation goes by this, since the softmax loss rises from overconfidence while the lists still improve.
    """
    return 1 - 1 / (1 + ((_margins(network, weights, packs) >= 0) / packs.expected[:, None]).sum(-1))


def objective(network: Network, settings: Settings, weights: Any, packs: Packs) -> jax.Array:
    """The mean loss of a batch, with the penalties."""
    items = (weights["item_vectors"][packs.item] ** 2).sum(-1)
    accounts = (weights["account_vectors"][packs.account] ** 2).sum(-1) * (packs.account != UNKNOWN)
    penalties = settings.item_penalty * items + settings.account_penalty * accounts
    return ((losses(network, weights, packs) + penalties) * packs.weight).mean()


def validation_baskets(count: int, share: float, seed: int) -> np.ndarray:
    """A mask of baskets chosen by lot. The newest would be too much to lose, since they predict best."""
    fewest, most = VALIDATION_BASKETS
    size = min(int(share * count), most)
    return np.random.default_rng([seed, 1]).permutation(count) < (size if size >= fewest else 0)


def train(job: Job) -> Outcome:
    """Fit the network to the job's baskets."""
    baskets, settings, replicas = baskets_of(job.log), job.settings, Replicas.every()
    aside = validation_baskets(len(baskets), settings.validation, job.seed)
    examples = Examples(baskets, ~aside, settings, job.seed, len(replicas))
    network = network_of(asdict(settings), baskets.account_count, baskets.item_count)
    nothing = np.zeros((1, 1), np.int32)
    weights = dict(jax.jit(network.init)(jax.random.key(job.seed), nothing[0], nothing, nothing)["params"])
    if settings.loss == "softmax":
        weights["item_bias"] = np.log(examples.popularity / examples.popularity.mean()).astype(np.float32)

    judge, count = (rank_losses, RANKED_AMONG) if settings.loss == "softmax" else (losses, settings.negatives)
    checks = list(examples.batches(aside, count)) if aside.any() else []

    @jax.jit
    def check(weights: Any, packs: Packs) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return (judge(network, weights, packs) * packs.weight).sum()

    def validate(weights: Any) -> float:
        return sum(float(check(weights, each)) for each in checks) / sum(each.weight.sum() for each in checks)

    epochs = settings.epochs or int(np.clip(STEPS // examples.steps, *EPOCHS))
    rate = optax.linear_schedule(settings.learning_rate, 0.0, epochs * examples.steps)
    weights, curves = minimise(
        partial(objective, network, settings),
        weights,
        optax.adam(rate) if settings.optimiser == "adam" else optax.sgd(rate),
        partial(examples.batches, ~aside, settings.negatives),
        epochs=epochs,
        validate=validate if checks else None,
        patience=settings.patience,
        progress=job.progress,
        replicas=replicas,
        checkpoint=CheckpointFile(job, "step", examples.packs),
        rng=examples.rng,
    )
    # An account that training never met keeps its random start, which is worse than knowing nothing.
    met = np.bincount(baskets.account[~aside] + 1, minlength=len(weights["account_bias"]) + 1)[1:] > 0
    return Outcome(weights | {"account_vectors": weights["account_vectors"] * met[:, None]}, curves)
