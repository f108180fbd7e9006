"""What a protocol shows a model, and what it asks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from housemates import InputError
from housemates.data.reading import read_events
from housemates.experiments.measures import metric_named
from housemates.experiments.protocol import Protocol, Trial
from housemates.experiments.results import pooled

PROTOCOLS = [
    Protocol(),
    Protocol(ask="period"),
    Protocol(merge=3, split="newest"),
    Protocol(merge=3, split="newest-of-person"),
    Protocol(split="baskets", ask="basket", refit=False),
]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_held_out_event_and_no_true_person_reaches_a_model(small_log, protocol):
    trial = Trial(small_log, protocol, seed=1)
    test, validation = set(trial.split.test.row), set(trial.split.validation.row)
    assert test and validation
    assert not set(trial.validation.visible.row) & (test | validation)
    assert not set(trial.test.visible.row) & test
    assert (validation <= set(trial.test.visible.row)) == protocol.refit
    assert trial.test.visible.person is None


@pytest.mark.parametrize("protocol", [PROTOCOLS[0], PROTOCOLS[1]])
def test_other_test_answers_leave_the_training_log_as_it_was(small_log, protocol):
    trial = Trial(small_log, protocol)
    other = replace(small_log, item=np.where(trial.split.part == 2, 0, small_log.item))
    assert Trial(other, protocol).test.visible.to_frame().equals(trial.test.visible.to_frame())


def test_an_item_that_only_the_test_has_is_not_in_the_catalogue():
    frame = pd.DataFrame({"account": "ann", "item": list("abcz"), "time": pd.date_range("2024", periods=4)})
    case = Trial(read_events(frame), Protocol(split="newest")).test
    assert case.visible.items.ids.tolist() == list("abc")
    assert case.target.tolist() == [-1]


def test_a_hidden_item_is_not_in_its_query_and_belongs_to_its_person(small_log):
    trial = Trial(small_log, Protocol(merge=3, overlap=True, split="baskets", ask="basket"))
    case = trial.test
    assert not np.any(case.queries.items == np.repeat(case.target, np.diff(case.queries.starts)))
    had = set(zip(small_log.account, small_log.items.ids[small_log.item], strict=True))
    known = case.target >= 0
    assert set(zip(case.unit[known], case.training.items.ids[case.target[known]], strict=True)) <= had


def test_each_person_is_asked_for_their_newest_event(small_log):
    case = Trial(small_log, Protocol(merge=3, overlap=True, split="newest-of-person")).test
    assert sorted(case.unit) == list(range(len(small_log.accounts)))
    assert np.array_equal(case.queries.time, small_log.time[small_log.starts[1:] - 1][case.unit])


def test_hidden_columns_are_gone(small_log):
    seen = Trial(small_log, Protocol(hide=["visit", "category"])).test.visible
    assert seen.visit is None and seen.item_category is None and "device" in seen.cues


def test_an_empty_validation_part_is_refused(small_log):
    with pytest.raises(InputError, match="validation events give nothing to ask"):
        _ = Trial(small_log, Protocol(split="baskets", ratio=(3, 0, 1))).validation


# Query 0 has targets at ranks 1 and 6, by persons 0 and 1. Query 1 has one at rank 3, and one not listed.
CELL = {
    "rank": np.array([1, 6, 3, np.inf]),
    "query": np.array([0, 0, 1, 1]),
    "unit": np.array([7, 7, 8, 8]),
    "repeat": np.array([True, False, False, False]),
    "person": np.array([0, 1, 2, -1]),
    "account": np.arange(3),
    "true_persons": np.array([1, 2, 3]),
    "found_persons": np.array([1, 4, 3]),
    "ari": np.array([1, 0.2, 0.6]),
}
PERFECT = 1 + 1 / np.log2(3)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hit@2", [1, 0]),
        ("recall@6", [1, 0.5]),
        ("ndcg@3", [1 / PERFECT, 0.5 / PERFECT]),
        ("mrr", [1, 1 / 3]),
        ("hlu", [75, 50 * 2**-0.4]),
        ("repeat hit@2", [1]),
        ("new mrr", [1 / 6, 1 / 3]),
        ("unserved@3", [0, 1, 0]),
        ("ari", [0.2, 0.6]),
        ("count_error", [0, 2, 0]),
        ("count_exact", [1, 0, 1]),
        ("single_kept", [1]),
    ],
)
def test_metrics_by_hand(name, expected):
    assert metric_named(name).values(CELL)[0] == pytest.approx(expected)


def test_repeating_the_same_users_on_more_seeds_does_not_narrow_the_interval():
    one = (np.array([0.0, 1, 1, 0, 0]), np.arange(5))
    assert pooled([one] * 10).high == pytest.approx(pooled([one]).high)


def test_seeds_that_disagree_widen_the_interval():
    seeds = [(np.full(4, float(seed % 2)), np.arange(4)) for seed in range(6)]
    assert pooled(seeds).error == pytest.approx(np.std([0, 1] * 3, ddof=1) / np.sqrt(6))
