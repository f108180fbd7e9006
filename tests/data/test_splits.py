"""The protocols, on cases worked by hand, and that no split leaks."""

import numpy as np
import pandas as pd
import pytest
from housemates.data import splits
from housemates.data.errors import InputError
from housemates.data.moments import moment
from housemates.data.reading import read_events
from housemates.data.simulate import simulate_log

LOG = simulate_log(60, events=3000)


def log_of(baskets):
    """Baskets such as "a:xy", one on each day, with a letter for the account and for each item."""
    rows = [(each[0], item, day) for day, each in enumerate(baskets.split(), 1) for item in each[2:]]
    frame = pd.DataFrame(rows, columns=["account", "item", "time"])
    return read_events(frame.assign(time=frame.time.map("2024-01-{:02}".format)))


@pytest.mark.parametrize("split", [splits.split_newest, splits.split_baskets, splits.split_at_date])
def test_every_event_is_in_exactly_one_part(split):
    parts = split(LOG)
    rows = [each.row for each in (parts.training, parts.validation, parts.test)]
    assert min(map(len, rows)) > 0
    assert sorted(np.concatenate(rows)) == sorted(LOG.row)
    assert not set(parts.before_test.row) & set(parts.test.row)


def test_the_newest_events_are_held_out():
    parts = splits.split_newest(log_of("a:w a:x a:y a:z b:x b:y c:z"))
    assert parts.part.tolist() == [0, 0, 1, 2, 0, 2, 0]


def test_ties_do_not_give_the_item_away():
    assert {splits.split_newest(log_of("a:xyz"), seed).test.item[0] for seed in range(30)} == {0, 1, 2}


def test_a_date_split_trains_only_on_the_past_and_keeps_visits_whole():
    inside_a_visit = LOG.time[LOG.visit == np.argmax(np.bincount(LOG.visit))][1]
    for parts in (splits.split_at_date(LOG), splits.split_at_date(LOG, inside_a_visit)):
        frame = pd.DataFrame({"part": parts.part, "visit": LOG.visit, "time": LOG.time})
        assert (frame.groupby("visit").part.nunique() == 1).all()
        ends = frame.groupby(["part", "visit"]).time.max()
        assert ends[0].max() < ends[1].min() and ends[1].max() < ends[2].min()
    assert parts.before_test.time.max() < inside_a_visit
    assert splits.split_at_date(LOG, "2024-11-01", "2024-10-01").training.time.max() < moment("2024-10-01")
    with pytest.raises(InputError, match="the log runs from"):
        splits.split_at_date(LOG, "2030-01-01")


def test_baskets_are_dealt_whole_and_hide_their_target():
    parts = splits.split_baskets(LOG, seed=1)
    assert [len(set(each.visit)) for each in (parts.training, parts.validation, parts.test)] == [
        600,
        200,
        200,
    ]
    queries, targets = splits.basket_queries(parts.test)
    shown = np.split(queries.items, queries.starts[1:-1])
    assert all(len(items) and target not in items for items, target in zip(shown, targets, strict=True))
    whole = pd.Series(parts.test.item).groupby(parts.test.visit).agg(lambda items: sorted(set(items)))
    rebuilt = [sorted([*items, target]) for items, target in zip(shown, targets, strict=True)]
    assert sorted(rebuilt) == sorted(items for items in whole if len(items) > 1)


def test_rare_items_go_before_rare_accounts():
    log = splits.drop_rare(log_of("a:xy b:xy c:xz"), item_events=2, account_events=2)
    assert (list(log.accounts.ids), list(log.items.ids)) == (["a", "b"], ["x", "y"])


def test_basket_preparation_keeps_its_order():
    # `m` is too common, which leaves b's second basket too small, which leaves b too few baskets.
    log = splits.prepare_baskets(log_of("a:mpqq a:mrs b:mtu b:mv"), 0.5, basket_items=2, account_baskets=2)
    assert log.to_frame().groupby("visit")["item"].sum().tolist() == ["pq", "rs"]
    with pytest.raises(InputError, match="leave no events"):
        splits.prepare_baskets(log_of("a:xy"))


def test_merged_accounts_hold_whole_users_who_share_no_item():
    merged = splits.merge_accounts(LOG, seed=3)
    frame = merged.to_frame()
    assert set(frame.groupby("account").person.nunique()) == {1, 2, 3, 4, 5}
    assert (frame.groupby("person").account.nunique() == 1).all()
    assert (frame.groupby(["account", "item"]).person.nunique() == 1).all()
    assert frame.person.equals(LOG.to_frame().account[frame.index])
    everything = splits.merge_accounts(LOG, seed=3, overlap=True).to_frame()
    assert len(frame) < len(everything) == len(LOG)
    assert frame.groupby(["account", "item"]).ngroups == everything.groupby(["account", "item"]).ngroups


@pytest.mark.parametrize("shared", [0, 0.25, 1])
def test_a_chosen_share_of_accounts_is_shared(shared):
    sizes = splits.merge_accounts(LOG, shared=shared).to_frame().groupby("account").person.nunique()
    assert (sizes > 1).sum() == pytest.approx(shared * len(sizes), abs=1)  # the last account may fall short
