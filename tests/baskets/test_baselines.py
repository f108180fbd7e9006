"""Each baseline against its definition, worked out the slow way."""

from itertools import combinations

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.asking import one_query
from housemates.data.baskets import baskets_of
from housemates.models.baselines import neighbours


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Make every computation span several blocks, as it does on a large log."""
    monkeypatch.setattr(neighbours, "BLOCK", 30)


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    visit = rng.integers(40, size=110)
    return pd.DataFrame({"account": visit % 9, "visit": visit, "item": rng.integers(14, size=110)})


def has(log):
    table = np.zeros((len(log.accounts), len(log.items)))
    table[log.account, log.item] = 1
    return table


def scores(fit, account=None, items=()):
    """By codes."""
    name = None if account is None else fit.log.accounts.ids[account]
    return fit.scorer.scores(one_query(fit.log, name, None, fit.log.items.ids[list(items)]).queries)[0]


def test_unigram_is_each_items_share_of_events(events):
    fit = housemates.fit(events, "unigram")
    expected = events["item"].value_counts(normalize=True)[fit.log.items.labels(np.arange(14))]
    assert scores(fit, 0) == pytest.approx(expected.to_numpy())


def test_own_counts_come_before_popularity():
    rows = (
        [("ann", "jam")] * 2
        + [("ann", "tea")]
        + [("bob", "egg")] * 5
        + [("bob", "tea")] * 3
        + [("bob", "ham")]
    )
    fit = housemates.fit(pd.DataFrame(rows, columns=["account", "item"]), "own-counts", repeats=True)
    assert fit.top_items("ann") == ["jam", "tea", "egg", "ham"]
    assert fit.top_items("stranger") == ["egg", "tea", "jam", "ham"]


def test_user_cf_is_equations_14_and_15(events):
    fit = housemates.fit(events, "user-cf")
    table = has(fit.log)
    means, similarity = table.mean(1), np.corrcoef(table)
    for account in range(len(table)):
        others = [other for other in range(len(table)) if other != account]
        votes = sum(similarity[account, other] * (table[other] - means[other]) for other in others)
        expected = means[account] + votes / np.abs(similarity[account, others]).sum()
        assert scores(fit, account) == pytest.approx(expected)


@pytest.mark.parametrize("power", [0, 0.75, 1])
def test_damib_is_the_best_over_all_subsets(events, power):
    fit = housemates.fit(events, "damib", power=power)
    table = has(fit.log)
    unit = table / np.linalg.norm(table, axis=0)
    similarity = unit.T @ unit * (1 - np.eye(14))
    history = np.flatnonzero(table[0])
    subsets = [list(each) for size in range(len(history)) for each in combinations(history, size + 1)]
    expected = np.max([similarity[each].sum(0) / len(each) ** power for each in subsets], axis=0)
    assert scores(fit, 0) == pytest.approx(expected, abs=1e-5)


def test_damib_keeps_the_nearest_neighbours(events):
    whole, cut = (
        neighbours.unpack(
            "similarity", housemates.fit(events, "damib", neighbours=count).arrays, 14
        ).toarray()
        for count in (14, 3)
    )
    assert np.array_equal(np.sort(cut)[:, -3:], np.sort(whole)[:, -3:])
    assert (np.count_nonzero(cut, axis=1) == 3).all()


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(events):
    fit = housemates.fit(events, "ease", penalty=3)
    table, weights = baskets_of(fit.log).matrix.toarray(), np.zeros((14, 14))
    for item in range(14):
        rest = np.arange(14) != item
        inputs = table[:, rest]
        weights[rest, item] = np.linalg.solve(inputs.T @ inputs + 3 * np.eye(13), inputs.T @ table[:, item])
    assert scores(fit, 0, [2, 5]) == pytest.approx(weights[[2, 5]].sum(0), abs=1e-5)
    assert scores(fit, 0) == pytest.approx(has(fit.log)[0] @ weights, abs=1e-5)


def test_ease_on_the_commonest_items_links_only_them(events):
    fit = housemates.fit(events, "ease", max_items=5, rows="accounts")
    linked = np.flatnonzero(neighbours.unpack("weights", fit.arrays, 14).toarray().any(0))
    holders = has(fit.log).sum(0)
    assert len(linked) == 5
    assert holders[linked].min() >= np.delete(holders, linked).max()


def test_ease_refuses_a_solve_that_is_too_large():
    wide = pd.DataFrame({"account": np.arange(100_000) % 7, "item": np.arange(100_000)})
    with pytest.raises(housemates.InputError, match=r"needs 41 GB for 100,000 items.*max_items"):
        housemates.fit(wide, "ease")


def test_rules_give_the_best_confidence_of_one_or_two_items(events):
    fit = housemates.fit(events, "rules", smoothing=1)
    table = baskets_of(fit.log).matrix.toarray()
    basket = np.flatnonzero(table[table.sum(1).argmax()])
    expected = np.zeros(14)
    for antecedent in [*combinations(basket, 1), *combinations(basket, 2)]:
        holding = table[table[:, antecedent].all(1)]
        support = holding.sum(0) * ~np.isin(np.arange(14), antecedent)
        expected = np.maximum(expected, support * (support >= 2) / (len(holding) + 1))
    assert scores(fit, None, basket) == pytest.approx(expected, abs=1e-5)


def test_a_rule_on_a_pair_is_found_and_named():
    baskets = [["gin", "tonic", "lime"]] * 6 + [["gin", "olive"]] * 9 + [["tonic", "olive"]] * 9
    frame = pd.DataFrame({"item": baskets}).explode("item").rename_axis("visit").reset_index()
    best = housemates.fit(frame, "rules", smoothing=0).recommend(items=["gin", "tonic"], k=1, explain=True)
    assert best.iloc[0, -1] == "goes with gin and tonic (confidence 1.00)"
    assert housemates.fit(frame, "rules", pairs=0).top_items(None, items=["gin", "tonic"], k=1) == ["olive"]


@pytest.mark.parametrize("model", ["user-cf", "own-counts", "rules", "ease", "damib"])
def test_with_nothing_to_go_on_the_list_is_the_popular_one(events, model):
    assert housemates.fit(events, model).top_items("new") == housemates.fit(events, "unigram").top_items(
        "new"
    )


@pytest.mark.parametrize(
    ("model", "setting"),
    [("ease", {"rows": "users"}), ("ease", {"max_items": 2.5}), ("damib", {"power": -1})],
)
def test_a_bad_setting_is_named(events, model, setting):
    with pytest.raises(housemates.InputError, match=next(iter(setting))):
        housemates.fit(events, model, **setting)
