"""The counted tables, against direct computations."""

import numpy as np
import pandas as pd
import pytest
from housemates.data.baskets import baskets_of, count_pairs
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.models.ranking.association import (
    lifting,
    most_popular,
    pair_counts,
    same_customers,
    successors,
    together,
)
from housemates.models.ranking.catalogue import FACTS, item_facts
from housemates.models.ranking.cycles import cycle_facts, later_total, rarity_then
from housemates.models.ranking.likeness import like_titles, near_ids
from housemates.models.ranking.prices import price_facts
from housemates.models.ranking.seasons import season_leaders, season_of
from housemates.models.ranking.selection import largest
from housemates.models.ranking.topics import recount
from housemates.models.ranking.variants import variants


@pytest.mark.parametrize("seed", range(20))
def test_largest_takes_the_top_positive_values(seed):
    rng = np.random.default_rng(seed)
    values = (rng.lognormal(0, 3, 60) * rng.choice([-1, 0, 1, 1], 60)).astype(np.float32)
    chosen = np.empty(rng.integers(1, 50), np.int32)
    taken = chosen[: largest(values, chosen)]
    assert len(set(taken)) == min(len(chosen), (values > 0).sum())
    assert values[taken].min() > 0
    assert np.delete(values, taken).max() <= values[taken].min() * (1 + 1 / 16)


@pytest.mark.parametrize("diagonal", [False, True])
def test_pair_counts_match_a_double_loop(diagonal):
    rng = np.random.default_rng(0)
    items, groups = rng.integers(9, size=200), np.sort(rng.integers(25, size=200))
    weights, lags, scale = rng.random(200), rng.random(7), rng.random(9) + 0.5
    expected = np.zeros((9, 9))
    for one in range(200):
        for other in range(max(one - 3, 0), min(one + 4, 200)):
            if groups[one] == groups[other] and (diagonal or items[one] != items[other]):
                expected[items[one], items[other]] += weights[one] * lags[3 + other - one]
    found = pair_counts(items, groups, weights, lags, scale, 9, diagonal)
    np.testing.assert_allclose(found.toarray(), expected * scale, rtol=1e-5)


def test_a_row_keeps_its_strongest_partners():
    items = np.array([0, 1] * 8 + [0, 2] * 4 + [0, 3] * 2 + [0, 4])
    table = together(items, np.arange(len(items)) // 2, 5, np.ones(3), keep=2)
    assert np.flatnonzero(table.toarray()[0]).tolist() == [1, 2]


def test_successors_solve_the_ridge_regression():
    rng = np.random.default_rng(1)
    items, groups = rng.integers(7, size=120), np.sort(rng.integers(10, size=120))
    decay, head = np.array([1.0, 0.5, 0.25]), most_popular(items, 5)
    inputs, outputs = [], []
    for group in np.unique(groups):
        events = np.eye(7)[items[groups == group]][:, head]
        inputs.append(np.column_stack([np.convolve(each, [0, *decay]) for each in events.T]))
        outputs.append(np.pad(events, ((0, 3), (0, 0))))
    x, y = np.concatenate(inputs), np.concatenate(outputs)
    expected = np.linalg.solve(x.T @ x + 2 * np.eye(5), x.T @ y)
    np.testing.assert_allclose(successors(items, groups, head, 7, decay, 2.0), expected, atol=1e-5)


def test_topics_keep_no_count_from_their_start():
    """Item 4 has no events, so however the start favours it, it ends like item 5."""
    counts = count_pairs(np.repeat([0, 1], 100), np.repeat([0, 1, 2, 3], 50), (2, 6))
    start = np.array([[5, 1], [5, 1], [1, 5], [1, 5], [50, 1], [1, 1]], float)
    tastes, items = recount(counts, start, 10)
    np.testing.assert_allclose(items[4], items[5])
    chances = tastes @ items.T
    assert chances[0, :2].sum() > 0.9 and chances[1, 2:4].sum() > 0.9


def test_facts_tell_a_rising_item_from_a_fading_one():
    items, ages = np.repeat([0, 1], 2000), np.linspace(200, 0, 4000)
    facts = dict(
        zip(
            FACTS, item_facts(items, ages, count_pairs(items, items, (2, 2)), np.zeros(2, int)).T, strict=True
        )
    )
    assert facts["popularity, last weeks"][1] > 0.85
    np.testing.assert_allclose(facts["popularity"], 0.5)
    np.testing.assert_allclose(
        [facts["days on offer"], facts["days unsold"]], [[200, 100], [100, 0]], atol=0.1
    )


@pytest.mark.parametrize("seed", range(5))
def test_later_totals_match_a_loop(seed):
    rng = np.random.default_rng(seed)
    account, weights = rng.integers(-1, 4, 30), rng.random(30)
    expected = [
        weights[at + 1 :][account[at + 1 :] == own].sum() * (own >= 0) for at, own in enumerate(account)
    ]
    np.testing.assert_allclose(later_total(account, weights), expected, atol=1e-12)


def daily_log(rows, **options):
    events = pd.DataFrame(rows, columns=["account", "item", "day", "price"])
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(events.pop("day"), "D")
    return read_events(events.assign(time=times), ReadOptions(**options))


def test_cycles_tell_milk_from_soap_and_from_a_kettle():
    cycles = {"kettle": 100, "milk": 2, "soap": 20}
    rows = [
        (each, item, day, 1) for each in range(40) for item in cycles for day in range(0, 61, cycles[item])
    ]
    baskets = baskets_of(daily_log(rows))
    facts = cycle_facts(baskets, (baskets.time.max() - baskets.time) / 86400, np.arange(3))
    np.testing.assert_allclose(facts["days between purchases"][1:], [2, 20], rtol=0.01)
    np.testing.assert_allclose(facts["chance of coming back"], [0, 1, 0.1], atol=0.02)


def test_rarity_is_of_the_events_own_time():
    items, seconds = np.array([0, 0, 0, 1, 0, 1]), np.array([0, 0, 0, 0, 1e6, 1e6])
    np.testing.assert_allclose(rarity_then(items, seconds), [4 / 3, 4 / 3, 4 / 3, 4, 2, 2])


def test_a_promotion_shows_only_once_it_has_begun():
    rows = [(day, "jam", day, 2.0 if day < 30 else 1.5) for day in range(40)]
    log = daily_log([*rows, (0, "tea", 0, 0.0), (1, "tea", 1, np.nan)], numbers=["price"])
    baskets = baskets_of(log)
    before, during = (
        price_facts(log, each)["price against the usual, last days"]
        for each in (baskets.take(slice(30)), baskets)
    )
    np.testing.assert_allclose([*before, during[1]], 1, rtol=1e-6)
    assert during[0] < 0.5


def test_a_season_is_led_by_what_sold_then_in_earlier_years_only():
    days = np.arange(0, 700, 0.1)
    items = np.where(abs(days - 100) < 7, 1, np.where(days > 680, 2, 0))
    table = season_leaders(items, days, 3).toarray()
    assert table[int(season_of(100 + 2 * 365))].argmax() == 1
    assert not table[int(season_of(250)), 1] and not table[:, 2].any()


def test_near_ids_follow_the_text_not_the_codes():
    table = near_ids(np.array(["b7", "z", "a1", "b8", "c"], object)).toarray()
    assert np.argsort(-table[1]).tolist() == [4, 3, 0, 2, 1]
    np.testing.assert_array_equal(table, table.T)


def test_near_ids_step_over_unknown_items():
    ids, known = np.array(["b7", "z", "a1", "b8", "c"], object), np.array([True, True, True, False, True])
    table = near_ids(ids, known).toarray()
    np.testing.assert_array_equal(table[known][:, known], near_ids(ids[known]).toarray())
    assert not table[3].any() and not table[:, 3].any()


@pytest.mark.parametrize("in_pairs", [True, False])
def test_variants_never_bought_together_are_linked_only_if_others_are(in_pairs):
    """`30a` and `30b` each sold once, apart. `29b` sorts as near to `30a`, but is another product's."""
    rows = [(f"{each}{'' if in_pairs else kind}", f"{each}{kind}") for each in range(10, 30) for kind in "ab"]
    rows = [(f"{visit}-{turn}", item) for visit, item in rows for turn in range(5)]
    log = read_events(pd.DataFrame([*rows, ("x", "30a"), ("y", "30b")], columns=["visit", "item"]))
    table = variants(log.items.ids, baskets_of(log), np.zeros(len(log.items), int)).toarray()
    asked, variant, stranger = log.items.codes(np.array(["30a", "30b", "29b"], object))
    # θ = (100 + 0.01) / (50.5 + 10), the pair's exposure is 1/2, and the prior's share is 15/16.
    assert table[asked, variant] == pytest.approx((100 * in_pairs + 0.01) / 60.5 / 2 * 15 / 16, abs=1e-3)
    assert table[asked, stranger] < 1e-3 and not table.diagonal().any()


def test_the_same_customers_link_items_that_never_shared_a_basket():
    customer, item = np.array([[0, 0, 0, 0, 1, 1, 2, 2], [0, 1, 1, 1, 0, 2, 3, 4]])
    table = same_customers(count_pairs(customer, item, (4, 5)), np.ones(9), 4).toarray()
    assert table[0, 1] == pytest.approx(table[0, 2]) and table[0, 1] > 0  # a customer counts once
    assert not table[:3, 3:].any() and not table[1, 2]


def test_lifting_keeps_the_largest_positive_weights_under_the_heads_codes():
    weights = np.array([[0, 3, 1, 2], [-5, 0, 1, -1], [1, 1, 0, 1], [-1, -1, -1, 0]], np.float32)
    table = lifting(weights, 2, np.array([0, 2, 3, 5]), 6).toarray()
    np.testing.assert_array_equal(table[[0, 2]], [[0, 0, 3, 0, 0, 2], [0, 0, 0, 1, 0, 0]])
    assert table[3].sum() == 2 and not table[[1, 4, 5]].any()


def test_titles_are_alike_by_their_rarer_words():
    table = like_titles(
        np.array(["Red teapot", "TEAPOT, blue", "red mug", "red bag", "", "?!"], object)
    ).toarray()
    assert table[0, 1] > table[0, 2] > 0
    assert not table[4:].any() and not table.diagonal().any() and not table[1, 2]
