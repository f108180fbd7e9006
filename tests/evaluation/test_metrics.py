"""Every metric on a case worked by hand."""

import numpy as np
import pytest
from housemates.data.events import EventLog
from housemates.data.vocabulary import Vocabulary
from housemates.inference.evaluation import metrics
from housemates.inference.evaluation.intervals import estimate, rate, sign_test
from housemates.inference.evaluation.persons import account_scores, calibration, matched, person_metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, stats

RANKS = np.array([1, 3, 6, np.inf])


@pytest.fixture
def log():
    """Item 0 is held by accounts 0 and 1, item 1 by 0 (twice), item 2 by 2, and item 3 by none."""
    accounts, items = (Vocabulary(np.array(list(ids), object)) for ids in ("abc", "wxyz"))
    return EventLog(accounts, items, np.array([0, 0, 0, 1, 2]), np.array([0, 1, 1, 0, 2]), np.arange(5))


def test_a_target_ranks_behind_every_tie():
    scores = np.array([[3.0, 2, 2, 1], [3, 2, 2, 1], [0, 0, 0, 0], [3, 2, 2, 1]])
    assert metrics.target_ranks(scores, np.array([1, 2, 0, 0])).tolist() == [3, 3, 4, 1]


def test_unlistable_targets_have_no_rank_and_nan_never_helps():
    scores = np.array([[-np.inf, 1, 0], [0, 1, 2], [np.nan, 1, 0], [np.nan, 1, 0], [-np.inf, 1, 0]])
    ranks = metrics.target_ranks(scores, np.array([0, -1, 0, 1, 2]))
    assert ranks.tolist() == [np.inf, np.inf, np.inf, 2, 2]


def test_metrics_of_one_target_a_query():
    found = metrics.ranking_metrics(RANKS, n=3)
    assert found["hit@3"].tolist() == [1, 1, 0, 0]
    assert found["ndcg@3"] == approx([1, 1 / 2, 0, 0])
    assert found["mrr"] == approx([1, 1 / 3, 1 / 6, 0])
    assert found["hlu"] == approx([100, 100 * 2**-0.4, 50, 0])


def test_metrics_of_several_targets_a_query():
    query = np.array([0, 0, 0, 1])
    assert metrics.recall(RANKS, 3, query) == approx([2 / 3, 0])
    assert metrics.reciprocal_rank(RANKS, query) == approx([1, 0])
    assert metrics.ndcg(RANKS, 3, query) == approx([(1 + 1 / 2) / (1 + 1 / np.log2(3) + 1 / 2), 0])
    assert metrics.ndcg(RANKS, 1, query) == approx([1, 0])


def test_repeats_are_an_accounts_own_items(log):
    repeat = metrics.is_repeat(log, np.array([0, 1, 2, -1, 1]), np.array([1, 1, 2, 0, -1]))
    assert repeat.tolist() == [True, False, True, False, False]


def test_coverage_and_diversity(log):
    lists = np.array([[0, 1, 2], [0, 1, -1], [2, -1, -1]])
    assert metrics.coverage(lists, 4) == 3 / 4
    assert metrics.diversity(lists, log) == approx([1 - 0.5**0.5 / 3, 1 - 0.5**0.5, np.nan], nan_ok=True)
    assert metrics.diversity(np.array([[0, 3]]), log) == approx([1])


def test_a_person_with_one_hit_is_served():
    assert metrics.unserved(RANKS, np.array([7, 9, 9, 8]), n=3).tolist() == [0, 1, 0]


def test_independent_values_get_the_t_interval():
    found = estimate(np.array([1, 2, 3, 6, np.nan]))
    assert (found.mean, found.error) == approx((3, np.sqrt(14 / 3 / 4)))
    assert (found.low, found.high) == approx(stats.t.interval(0.95, 3, 3, found.error))


def test_copies_within_a_cluster_add_no_certainty():
    values = np.array([1.0, 2, 3, 6])
    copied = estimate(np.repeat(values, 5), np.repeat([9, 4, 7, 5], 5))
    assert vars(copied) == approx(vars(estimate(values)))


def test_one_cluster_has_a_mean_but_no_interval():
    found = estimate(np.array([1.0, 3]), np.array([0, 0]))
    assert found.mean == 2 and np.isnan([found.error, found.low, found.high]).all()


def test_sign_test():
    first, second = np.array([1, 1, 1, 1, 1, 0, 1]), np.array([0, 0, 0, 0, 0, 1, 1])
    assert vars(sign_test(first, second)) == approx({"wins": 5, "losses": 1, "p_value": 2 * 7 / 64})
    by_account = sign_test(first, second, np.array([0, 0, 0, 1, 2, 2, 3]))
    assert vars(by_account) == approx({"wins": 2, "losses": 0, "p_value": 0.5})
    assert sign_test(first, first).p_value == 1


ACCOUNT = np.array([0] * 6 + [1] * 3 + [2] * 2 + [5] * 3)
TRUTH = np.array([0, 0, 0, 1, 1, 1, 4, 4, 4, 0, 0, 0, 1, -1])
FOUND = np.array([0, 0, 1, 1, 2, 2, 0, 0, 0, 0, 1, 1, 0, 2])


def test_scores_of_each_account():
    table = account_scores(ACCOUNT, TRUTH, FOUND)
    assert table.index.tolist() == [0, 1, 2, 5]
    assert table.true_persons.tolist() == [2, 1, 1, 2]
    assert table.found_persons.tolist() == [3, 1, 2, 2]
    # Of account 0's 15 pairs, 6 are together in truth, 3 as found, and 2 in both.
    assert table.ari.tolist() == approx([(2 - 6 * 3 / 15) / (4.5 - 6 * 3 / 15), 1, 0, 1])


def test_means_over_accounts():
    means = {name: each.mean for name, each in person_metrics(ACCOUNT, TRUTH, FOUND).items()}
    assert means == approx(
        {"ari": (8 / 33 + 1) / 2, "count_error": 0.5, "count_exact": 0.5, "single_kept": 0.5}
    )


def test_matching_is_one_to_one_and_not_greedy():
    truth, found = np.repeat([0, 1, 0, -1], [3, 2, 2, 1]), np.repeat([0, 0, 1, 1], [3, 2, 2, 1])
    assert matched(np.zeros(8, int), truth, found) == approx([0, 0, 0, 1, 1, 1, 1, np.nan], nan_ok=True)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
def test_matching_is_the_best_in_every_account(events):
    account, truth, found = np.array(events).T
    tables = np.zeros((3, 4, 4))
    np.add.at(tables, (account, truth, found), 1)
    best = [table[optimize.linear_sum_assignment(table, maximize=True)].sum() for table in tables]
    assert np.bincount(account, matched(account, truth, found), 3).tolist() == best


def test_calibration():
    found = calibration(np.array([0.55, 0.57, 1, 1, 0.94, 0.2]), np.array([1, 0, 1, 1, 0, np.nan]))
    assert found.bins.events.tolist() == [2, 3]
    assert found.bins.probability.tolist() == approx([0.56, 0.98])
    assert found.bins.accuracy.tolist() == approx([1 / 2, 2 / 3])
    assert found.error == approx((2 * 0.06 + 3 * (0.98 - 2 / 3)) / 5)


def test_a_rates_interval_is_wilsons_and_has_width_without_hits():
    hits = np.arange(4000) < 20
    found, wilson = rate(hits), stats.binomtest(20, 4000).proportion_ci(method="wilson")
    assert (found.low, found.high) == approx(tuple(wilson), rel=1e-3)
    assert vars(rate(np.repeat(100 * hits, 3), np.arange(4000).repeat(3), most=100)) == approx(
        {name: 100 * each for name, each in vars(found).items()}
    )
    assert str(rate(np.zeros(500), np.arange(500) // 5)) == "0.000 (0.000 to 0.038)"
    assert str(rate(np.arange(400) % 2)) == "0.500 ± 0.049"


def test_a_rates_interval_stays_within_its_bounds():
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 30, 200):
        found = rate(rng.random(size) < rng.random(), np.arange(size) % rng.integers(2, 9))
        assert 0 <= found.low <= found.mean <= found.high <= 1 and found.low < found.high
