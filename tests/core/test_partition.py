"""The point estimate of who made each event, against a search of every partition."""

from collections import Counter

import numpy as np
import pytest
from housemates.inference.labelling import partition
from housemates.inference.labelling.alignment import match
from housemates.inference.labelling.partition import PARTING, estimate_partition


def partitions(size):
    if size == 1:
        return [[0]]
    return [[*each, label] for each in partitions(size - 1) for label in range(max(each) + 2)]


def entropy(*columns):
    shares = np.array(list(Counter(zip(*columns, strict=True)).values())) / len(columns[0])
    return -(shares * np.log(shares)).sum()


def expected_loss(guess, draws):
    parted = [entropy(guess, draw) - entropy(draw) for draw in draws]
    joined = [entropy(guess, draw) - entropy(guess) for draw in draws]
    return PARTING * np.mean(parted) + np.mean(joined)


def noisy(truth, draws, noise, rng):
    wrong = np.where(
        rng.random((draws, len(truth))) < noise, rng.integers(5, size=(draws, len(truth))), truth
    )
    return np.array([rng.permutation(5)[row] for row in wrong])


def test_the_search_finds_the_least_expected_variation_of_information():
    rng = np.random.default_rng(0)
    accounts = [noisy(rng.integers(3, size=5), 8, 0.15, rng) for _ in range(6)]
    found = estimate_partition(np.hstack(accounts), np.arange(7) * 5)[0].reshape(6, 5)
    for draws, guess in zip(accounts, found, strict=True):
        least = min(expected_loss(np.array(each), draws) for each in partitions(5))
        assert expected_loss(guess, draws) == pytest.approx(least)


def test_a_cluster_that_comes_and_goes_is_no_person():
    draws = np.zeros((20, 40), int)
    draws[np.arange(20), np.arange(20)] = 1  # every draw has two clusters
    person, probability = estimate_partition(draws, np.array([0, 40]))
    assert len(set(person)) == 1
    np.testing.assert_allclose(probability, [0.95] * 20 + [1] * 20)


def test_a_small_person_whom_the_draws_agree_on_is_kept():
    truth = np.array([0] * 60 + [1] * 3)
    person, _ = estimate_partition(noisy(truth, 30, 0.02, np.random.default_rng(0)), np.array([0, 63]))
    assert np.array_equal(person == person[0], truth == 0)


def test_probabilities_count_the_draws_that_agree_whatever_their_labels():
    draws = np.array(
        [[0, 0, 0, 0, 1, 1, 1], [1, 1, 1, 1, 0, 0, 0], [2, 2, 2, 2, 0, 0, 0], [1, 1, 1, 0, 0, 0, 0]]
    )
    np.testing.assert_allclose(estimate_partition(draws, np.array([0, 7]))[1], [1, 1, 1, 0.75, 1, 1, 1])


def test_blocks_and_accounts_without_events_change_nothing(monkeypatch):
    rng = np.random.default_rng(1)
    draws, starts = noisy(rng.integers(3, size=90), 12, 0.1, rng), np.array([0, 0, 30, 30, 31, 70, 90, 90])
    whole = estimate_partition(draws, starts)
    monkeypatch.setattr(partition, "BLOCK", 200)
    np.testing.assert_equal(estimate_partition(draws, starts), whole)


def test_matching_is_one_to_one_and_takes_the_heaviest_edge_first():
    left, right = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 1, 0])
    assert match(left, right, np.array([5, 4, 9, 1, 2]), 4).tolist() == [1, 0, -1, -1]


def test_anchored_persons_stay_apart_however_unsure_the_other_events():
    anchors = np.append(np.arange(3), np.full(60, -1))
    labels = np.where(anchors < 0, np.random.default_rng(0).integers(3, size=(20, 63)), anchors)
    free, anchored = (estimate_partition(labels, np.array([0, 63]), each) for each in (None, anchors))
    assert len(set(free[0][:3])) == 1
    assert len(set(anchored[0][:3])) == 3
