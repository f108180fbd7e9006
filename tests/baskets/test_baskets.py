"""How events become baskets."""

import numpy as np
import pandas as pd
import pytest
from housemates.data.baskets import baskets_of, padded, rows_of
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events

EVENTS = pd.DataFrame(
    [
        ("ann", "tea", "2024-01-02 09:00", "v2"),
        ("ann", "tea", "2024-01-02 09:00", "v2"),
        ("ann", "jam", "2024-01-02 23:59", "v3"),
        ("ann", "egg", "2024-01-03 00:01", "v3"),
        ("bob", "tea", "2024-01-01 12:00", "v1"),
        ("bob", "egg", "2024-01-01 12:00", "v1"),
    ],
    columns=["account", "item", "time", "visit"],
)


def contents(frame):
    log = read_events(frame, ReadOptions(keep_anonymous=True))
    baskets = baskets_of(log)
    return [
        " ".join(sorted(log.items.labels(each))) for each in np.split(baskets.items, baskets.starts[1:-1])
    ]


@pytest.mark.parametrize(
    ("dropped", "expected"),
    [
        ([], ["egg tea", "tea", "egg jam"]),
        (["visit"], ["egg tea", "jam tea", "egg"]),
        (["account"], ["egg tea", "tea", "egg jam"]),
    ],
)
def test_baskets_are_visits_or_else_an_accounts_dates_oldest_first(dropped, expected):
    assert contents(EVENTS.drop(columns=dropped)) == expected


def test_without_times_or_visits_an_account_is_one_basket():
    assert sorted(contents(EVENTS[["account", "item"]])) == ["egg jam tea", "egg tea"]


def test_an_anonymous_basket_counts_for_items_but_for_no_account():
    log = read_events(EVENTS.replace({"bob": None}), ReadOptions(keep_anonymous=True))
    baskets, tea = baskets_of(log), log.items.code("tea")
    assert baskets.account.tolist() == [-1, 0, 0]
    assert baskets.popularity[tea] == 2
    assert rows_of(baskets.own_counts, np.array([-1, 0])).toarray()[:, tea].tolist() == [0, 1]


def test_taking_baskets_keeps_their_items_and_times():
    baskets = baskets_of(read_events(EVENTS))
    taken = baskets.take(np.array([2, 0]))
    assert np.array_equal(taken.matrix.toarray(), baskets.matrix.toarray()[[2, 0]])
    assert np.array_equal(taken.time, baskets.time[[2, 0]])


def test_padding_fills_short_rows_and_keeps_the_end_of_long_ones():
    assert padded(np.array([0, 0, 1, 4]), np.array([5, 6, 7, 8]), 2).tolist() == [[-1, -1], [5, -1], [7, 8]]
