"""The attention FM and BFM: their score, their losses and what they can learn."""

from itertools import combinations

import housemates
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from housemates.api import Fit
from housemates.data.baskets import baskets_of, padded
from housemates.data.queries import Queries
from housemates.data.simulate import simulate_log
from housemates.inference.training.descent import minimise
from housemates.inference.training.factorization import PACK, Examples, losses
from housemates.models import bfm
from housemates.models.factorization import Network
from housemates.serving.ranking import take_queries
from housemates.serving.rules import Rules
from housemates.serving.selection import best_items
from scipy.special import logsumexp, softmax


def random_weights(network, scale=0.5):
    nothing, rng = np.zeros((1, 1), int), np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0), nothing[0], nothing)["params"]
    return {name: rng.normal(0, scale, each.shape).astype(np.float32) for name, each in shapes.items()}


def equation_2(weights, account, basket, candidate):
    vectors = weights["item_vectors"]
    known = account >= 0
    u, s = weights["account_vectors"][account] * known, vectors[candidate]
    a = sum((vectors[item] for item in basket), np.zeros_like(s))
    if "to_query" in weights and len(basket):
        heads = []
        for to_query, to_key, to_value in zip(
            *(weights[f"to_{n}"] for n in ("query", "key", "value")), strict=True
        ):
            shares = softmax([(s @ to_query) @ (vectors[item] @ to_key) for item in basket])
            heads.append(
                sum(share * vectors[item] @ to_value for share, item in zip(shares, basket, strict=True))
            )
        a = np.concatenate(heads) @ np.concatenate(weights["to_output"])
    score = weights["bias"] + weights["account_bias"][account] * known + weights["item_bias"][candidate]
    score += sum(weights["item_bias"][item] for item in basket)
    return score + s @ u + s @ a + u @ a + sum(vectors[b] @ vectors[c] for b, c in combinations(basket, 2))


@pytest.mark.parametrize("heads", [0, 3])
def test_the_score_is_equation_2_whatever_the_padding_and_order(heads):
    network = Network(accounts=2, items=7, dimensions=5, heads=heads, head_size=4)
    weights = random_weights(network)
    accounts = np.array([0, 0, 1, -1, 1])
    slots = np.array([[1, 4, 6, -1, -1], [-1, 6, -1, 1, 4], [-1] * 5, [2, 3, -1, -1, -1], [0, 1, 2, 3, 4]])
    scores = jax.jit(network.apply)({"params": weights}, accounts, slots)
    expected = [
        [equation_2(weights, account, row[row >= 0], item) for item in range(7)]
        for account, row in zip(accounts, slots, strict=True)
    ]
    assert np.asarray(scores) == pytest.approx(np.array(expected), abs=1e-4)
    assert np.asarray(scores[0]) == pytest.approx(np.asarray(scores[1]), abs=1e-5)


@pytest.fixture(scope="module", params=[0, 3])
def untrained(request):
    """A fit whose catalogue ends in a part of a tile, and queries with baskets of up to six items."""
    log, rng = simulate_log(12, events=3000, items=700), np.random.default_rng(0)
    settings = {"dimensions": 5, "heads": request.param, "head_size": 4}
    weights = random_weights(bfm.network_of(settings, len(log.accounts), len(log.items)))
    for name in ("item_vectors", "item_bias"):  # ties
        weights[name][1::7] = weights[name][:-1:7]
    sizes, nobody = np.arange(42) % 7, np.full(42, -1, np.int32)
    items = np.concatenate([rng.choice(len(log.items), size, replace=False) for size in sizes])
    account = rng.integers(-1, len(log.accounts), 42, np.int32)
    queries = Queries(account, np.full(42, np.nan), nobody, np.append(0, sizes.cumsum()), items)
    return Fit("attention-fm", "gradient", log, settings, {}, weights, False), queries


def test_queries_get_the_scores_of_the_network_that_was_trained(untrained):
    fit, queries = untrained
    slots, scores = padded(queries.starts, queries.items, 6), fit.scorer.scores(queries)
    expected = jax.jit(fit.scorer.network.apply)({"params": fit.arrays}, queries.account, slots)
    np.testing.assert_allclose(scores, expected, atol=2e-5)
    some = np.random.default_rng(0).integers(len(fit.log.items), size=(len(queries), 150))
    np.testing.assert_equal(fit.scorer.scores_of(queries, some), np.take_along_axis(scores, some, 1))


def test_passing_over_tiles_changes_no_list(untrained):
    fit, queries = untrained
    items = np.arange(len(fit.log.items))
    for rules in (Rules(1), Rules(repeats=True), Rules(len(items)), Rules(banned=items % 100 > 0)):
        expected = best_items(fit.ranker.scores(queries, rules), rules.k)
        np.testing.assert_equal(fit.ranker.rank(queries, rules), expected)
        alone = fit.ranker.rank(take_queries(queries, np.array([5])), rules)
        np.testing.assert_equal(alone, [each[5:6] for each in expected])


def first_pack(log, **settings):
    """A pack's losses, and for each of its targets the account, the rest of the basket and the item."""
    baskets = baskets_of(log)
    everything = np.ones(len(baskets), bool)
    examples = Examples(baskets, everything, bfm.Settings(batch_size=PACK, **settings), seed=0)
    pack = next(examples.batches(everything, settings["negatives"]))
    network = Network(baskets.account_count, baskets.item_count, 4, heads=2, head_size=2)
    weights = random_weights(network)
    items, basket = pack.item[0], pack.basket[0]
    rests = [items[(basket == each) & (items != item)] for each, item in zip(basket, items, strict=True)]
    found = np.asarray(jax.jit(losses, static_argnums=0)(network, weights, pack))[0]
    return found, weights, pack, list(zip(pack.account[0], rests, items, strict=True))


def test_the_sampled_softmax_approaches_the_whole_one(small_log):
    found, weights, _, targets = first_pack(small_log, negatives=20_000)
    for loss, (account, rest, item) in list(zip(found, targets, strict=True))[:6]:
        scores = np.array([equation_2(weights, account, rest, each) for each in range(len(small_log.items))])
        # The estimate's relative error is about 1.3 / √20,000, and this is four times that.
        assert loss == pytest.approx(logsumexp(np.delete(scores, rest)) - scores[item], abs=0.04)


def test_the_papers_negatives_are_what_the_account_never_bought(small_log):
    found, weights, pack, targets = first_pack(small_log, loss="logistic", negatives=2)
    for slot, (account, rest, item) in enumerate(targets):
        expected = np.logaddexp(0, -equation_2(weights, account, rest, item))
        for items in pack.negatives[0]:
            never = ~np.isin(items, small_log.item[small_log.account == account])
            others = items[never & (pack.basket[0] == pack.basket[0, slot]) & (np.arange(PACK) != slot)]
            expected += never[slot] * np.logaddexp(0, equation_2(weights, account, others, items[slot]))
        assert found[slot] == pytest.approx(expected, abs=1e-4)


DRINKS, FOODS = ("tea", "wine"), ("cake", "fish")


@pytest.fixture(scope="module")
def pair_fits():
    """Fits to baskets in which a drink and a food decide the third item, and neither says anything alone."""
    kinds = [
        [drink, food, "AB"[(d + f) % 2]] for d, drink in enumerate(DRINKS) for f, food in enumerate(FOODS)
    ]
    frame = pd.DataFrame({"item": kinds * 300}).explode("item").rename_axis("visit").reset_index()
    settings = {"dimensions": 16, "epochs": 15, "validation": 0, "item_penalty": 0, "negatives": 16}
    return kinds, {model: housemates.fit(frame, model, **settings) for model in ("attention-fm", "bfm")}


def test_attention_learns_a_pair_that_bfm_cannot(pair_fits):
    kinds, fits = pair_fits
    right = {
        model: sum(fit.top_items(None, items=kind[:2], k=1) == kind[2:] for kind in kinds)
        for model, fit in fits.items()
    }
    assert right["attention-fm"] == 4
    assert right["bfm"] < 4


@pytest.fixture(scope="module")
def two_tastes():
    """Even accounts buy from items 0 to 9 and odd ones from 10 to 19, in pairs of neighbours."""
    rng = np.random.default_rng(0)
    visit = np.repeat(np.arange(600), 2)
    item = 2 * rng.integers(5, size=600)[visit] + np.arange(1200) % 2 + 10 * (visit % 2)
    return housemates.fit(
        pd.DataFrame({"account": visit % 40, "visit": visit, "item": item}), "bfm", dimensions=16
    )


def test_a_list_follows_the_basket_and_the_account_and_says_so(two_tastes):
    best = two_tastes.recommend(0, items=[4], k=1, explain=True)
    assert best["item"].tolist() == [5]
    assert best.iloc[0, -1].startswith("goes with 4")
    assert max(two_tastes.top_items(0, k=5)) < 10 <= min(two_tastes.top_items(1, k=5))
    assert len(two_tastes.curves["validation_loss"]) == len(two_tastes.curves["loss"])


def test_an_update_places_new_accounts_and_items(two_tastes):
    new = pd.DataFrame({"account": -7, "visit": [-1, -1, -2, -2, -2], "item": [12, 13, 16, 17, -5]})
    updated = two_tastes.update(new)
    assert min(set(updated.top_items(-7, k=4)) - {-5}) >= 10
    assert updated.top_items(0, items=[4], k=3) == two_tastes.top_items(0, items=[4], k=3)
    near, far = (updated.recommend("nobody", items=[item], k=30) for item in (16, 2))
    assert near["item"].tolist().index(-5) < far["item"].tolist().index(-5)


def test_training_returns_the_best_epoch_and_stops_after_it():
    # Each epoch takes x from 0 halfway to 8, and validation likes 6 best.
    best, curves = minimise(
        lambda x, _: (x - 8) ** 2,
        np.float32(0),
        optax.sgd(0.25),
        lambda: [0],
        epochs=20,
        validate=lambda x: abs(x - 6),
        patience=2,
    )
    assert best == 6
    assert curves["validation_loss"].tolist() == [2, 0, 1, 1.5]


def test_a_loss_that_diverges_is_an_error():
    with pytest.raises(housemates.InputError, match=r"NaN.*learning_rate"):
        minimise(lambda x, _: x**2, np.float32(1), optax.sgd(1e6), lambda: [0] * 9, epochs=3)
