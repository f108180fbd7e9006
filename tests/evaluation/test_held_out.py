"""The events that a fit sets aside, and the queries made from them."""

from dataclasses import replace

import numpy as np
import pytest
from housemates.data.errors import InputError
from housemates.data.events import EventLog
from housemates.data.vocabulary import Vocabulary
from housemates.inference.evaluation.held_out import CONTEXT, next_item_queries, set_aside


def log_of(account, item, **columns):
    ids = Vocabulary(np.arange(1000).astype(str).astype(object))
    columns = {name: np.array(values) for name, values in columns.items()}
    return EventLog(ids, ids, np.array(account), np.array(item), np.arange(len(item)), **columns)


@pytest.fixture
def log():
    """Three anonymous visits, then 300 accounts of four visits, each of two events."""
    visit = np.repeat(np.arange(1203), 2)
    return log_of((visit + 1) // 4 - 1, np.arange(2406) % 7, time=np.arange(2406.0), visit=visit)


def test_the_newest_whole_visits_are_set_aside(log):
    training, held_out = set_aside(log, 0.1)
    assert sorted([*training.row, *held_out.row]) == log.row.tolist()
    assert not set(training.visit) & set(held_out.visit)
    assert (held_out.time > training.time[training.starts[held_out.account + 1] - 1]).all()
    # Each account gives up one visit with chance 0.4.
    assert len(held_out) / 2 == pytest.approx(120, abs=3 * np.sqrt(300 * 0.4 * 0.6))


def test_every_account_keeps_its_first_visit(log):
    assert (np.diff(set_aside(log, 0.99)[0].starts)[:300] == 2).all()


def test_a_model_that_drops_anonymous_events_sets_aside_the_same(log):
    named = log.take(log.account >= 0)
    assert set_aside(named, 0.3)[1].row.tolist() == set_aside(log, 0.3)[1].row.tolist()


def test_an_instant_is_never_cut_in_two():
    log = log_of([0] * 6, range(6), time=[0.0, 0, 0, 1, 1, 1])
    assert set_aside(log, 0.5)[1].row.tolist() == [3, 4, 5]


def test_logs_without_times_or_accounts_are_split_too(log):
    assert len(set_aside(replace(log.take(log.account >= 0), time=None, visit=None), 0.25)[1]) == 600
    assert len(set_aside(replace(log, account=np.full(len(log), -1), time=None), 1 / 3)[1]) == 802


@pytest.mark.parametrize("share", [0, 1, 10, float("nan")])
def test_a_share_must_be_a_share(log, share):
    with pytest.raises(InputError, match="between 0 and 1"):
        set_aside(log, share)


def test_a_log_of_first_visits_is_refused():
    with pytest.raises(InputError, match="holds out no events"):
        set_aside(log_of([0, 1], [0, 1], time=[0.0, 1]), 0.5)


def contexts(queries):
    return [each.tolist() for each in np.split(queries.items, queries.starts[1:-1])]


def test_a_query_knows_only_its_own_visit_so_far():
    log = log_of([0] * 6, [5, 6, 7, -1, 8, 9], time=np.arange(6.0), visit=[1, 0, 1, 1, 0, 1])
    queries, asked = next_item_queries(log)
    assert asked.tolist() == queries.time.tolist() == list(range(6))
    assert contexts(queries) == [[], [], [5], [5, 7], [6], [5, 7]]


def test_the_order_within_an_instant_gives_nothing_away():
    log = log_of([0] * 300, range(300), time=[0.0] * 300)
    queries, asked = next_item_queries(log, limit=200)
    told = contexts(queries)
    assert len(asked) == 200 and max(map(len, told)) == CONTEXT
    assert not any(item in context for item, context in zip(asked, told, strict=True))
    assert 0.4 < np.mean(queries.items < np.repeat(asked, np.diff(queries.starts))) < 0.6
