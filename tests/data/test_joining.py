"""Adding events to a log and forgetting accounts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from housemates.data.arrays import log_from_arrays, log_to_arrays
from housemates.data.errors import InputError
from housemates.data.joining import forget, join, join_and_settle
from housemates.data.reading import read_events
from housemates.data.simulate import simulate

FRAME = simulate(8)


def differences(one, other):
    one, other = log_to_arrays(one), log_to_arrays(other)
    return {name for name in one if not np.array_equal(one[name], other[name])} - {"row", "source"}


def test_overlapping_parts_join_to_the_whole():
    old, new = read_events(FRAME[:100]), read_events(FRAME[60:])
    joined = join(old, new)
    assert not differences(joined.log, read_events(FRAME))
    assert joined.log.take(joined.old_events).to_frame().equals(old.to_frame())
    assert (joined.repeated, joined.added.sum()) == (40, len(FRAME) - 100)
    assert joined.new_accounts == 8 - len(old.accounts)
    assert joined.new_items == FRAME["item"].nunique() - len(old.items)
    assert len(set(joined.log.row)) == len(FRAME)
    assert not join(joined.log, new).added.any()


def test_equal_rows_are_counted(read):
    def times(count):
        return read("account,item,time\n" + "a,x,2024-01-01\n" * count)

    assert [len(join(times(2), times(count)).log) for count in (1, 2, 3)] == [2, 2, 3]


def test_a_file_joins_a_frame_with_other_columns(read):
    old = read_events(
        {"account": [7], "item": ["x"], "visit": [1], "category": ["a"], "time": ["2024-01-01"]}
    )
    new = read("account,item,time,category,device\n7.0,x,2024-01-01,z,tv\n8,x,2024-01-02,z,tv\n")
    frame = join(old, new).log.to_frame()
    assert frame.drop(columns="time").values.tolist() == [[7, "x", "1", "a"], [8, "x", "", "a"]]
    with pytest.raises(InputError, match="no times"):
        join(old, read("account,item\n7,x\n"))


def test_a_longer_basket_file_differs_from_another_one(read):
    content = "tea,jam\ntea\njam,tea,bread\n"
    old = read(content)
    assert join(old, read(content + "tea\n")).added.sum() == 1
    assert len(join(old, read("bread,jam,tea\ntea\njam,tea\n")).log.visits) == 6


def test_forgetting_leaves_no_trace():
    log = read_events(FRAME)
    smaller, kept = forget(log, ["home-2", "home-5"])
    assert not differences(smaller, read_events(FRAME[~FRAME.account.isin(["home-2", "home-5"])]))
    assert np.array_equal(smaller.row, log.row[kept])
    with pytest.raises(InputError, match="no account 'home-9'"):
        forget(log, ["home-2", "home-9"])
    with pytest.raises(InputError, match="no events"):
        forget(log, log.accounts.ids)


def ledger(seed):
    """Purchases and returns, of few enough kinds that many meet, in order of time."""
    rng, size = np.random.default_rng(seed), 80
    columns = {"account": rng.choice(list("abc"), size), "item": rng.choice(list("wxyz"), size)}
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(size), "D")
    return pd.DataFrame(columns | {"time": days, "quantity": rng.choice([1, 1, 2, 3, -1, -2], size)})


@pytest.mark.parametrize("seed", range(4))
def test_returns_settle_across_logs_as_they_do_in_one(seed, read):
    rows = ledger(seed).assign(visit=lambda each: each.index // 3)
    log = read(rows[:30])
    # Parts overlap, come late and come twice, as exports do.
    for part in (rows[50:], rows[20:50], rows[:40], rows):
        settled = join_and_settle(log, read(part, like=log, keep_returns=seed > 1))
        old, log = log, log_from_arrays(log_to_arrays(settled.joined.log))
        assert np.array_equal(log.row[settled.joined.old_events], old.row[settled.kept])
    assert (settled.returns, settled.joined.added.sum()) == (0, 0)
    assert sorted(log.to_frame().to_numpy().tolist()) == sorted(read(rows).to_frame().to_numpy().tolist())
    assert len(log) + len(log.returns) == len(rows)


def test_a_return_on_the_day_of_its_purchase_is_not_taken_for_it(read):
    old = read("account,item,date,qty\na,x,2024-01-01,2\nb,x,2024-01-01,1\n")
    new = read("account,item,date,qty\na,x,2024-01-01,-2\n", like=old, keep_returns=True)
    assert join_and_settle(old, new).kept.tolist() == [False, True]
    without_quantities = join_and_settle(replace(old, quantity=None), new)
    assert (without_quantities.kept.all(), without_quantities.unsure) == (True, 1)


@pytest.mark.parametrize(
    ("rows", "left"),
    [
        (["2,a,x,2024-01-02,1,refunded"], "13"),
        (["2,a,x,2024-02-01,1,refunded", "4,b,y,2024-02-01,1,paid"], "134"),
        (["2,a,x,2024-01-02,1,failed", "2,a,x,2024-01-02,1,paid"], "123"),
        (["4,a,x,2024-02-01,1,failed", "4,a,x,2024-02-02,1,paid", "5,c,z,2024-02-01,1,void"], "1234"),
        ([",a,y,2024-02-01,1,refunded"], "123"),
        (["2,a,x,2024-01-01,1,failed", "4,b,y,2024-02-01,1,paid"], "1234"),
        (["2,a,x,2024-01-02,1,declined", "5,a,x,2024-02-02,-1,failed", "4,b,y,2024-02-01,1,paid"], "1234"),
        # The return is of the refunded order, and of no earlier one.
        (["4,a,x,2024-02-01,1,refunded", "5,a,x,2024-02-02,-1,refunded"], "123"),
        (["2,a,x,2024-01-02,1,refunded", "5,a,x,2024-02-02,-1,refunded"], "13"),
    ],
)
def test_an_order_that_is_now_refunded_leaves_the_log(rows, left, read):
    head = "order_id,customer,sku,date,qty,status\n"
    log = read(head + "1,a,x,2024-01-01,1,paid\n2,a,x,2024-01-02,1,paid\n3,a,y,2024-01-03,1,paid")
    for _ in range(2):
        log = join_and_settle(log, read(head + "\n".join(rows), like=log, keep_returns=True)).joined.log
        assert "".join(log.to_frame()["visit"]) == left and "c" not in log.accounts.ids


@pytest.mark.parametrize(
    ("head", "line", "had", "statuses", "left"),
    [
        ("customer,sku", "a,x", 1, ["cancelled"], 1),
        ("customer,sku", "a,x", 1, ["paid", "cancelled", "paid"], 2),
        ("order_id,customer,sku", ",a,x", 1, ["refunded"], 1),
        ("order_id,customer,sku", "1,a,x", 1, ["refunded"], 0),
        ("date,customer,sku", "2024-01-01,a,x", 1, ["refunded"], 0),
        ("order_id,customer,sku", "1,a,x", 2, ["refunded"], 2),
        ("order_id,customer,sku", "1,a,x", 2, ["refunded", "paid"], 1),
        ("order_id,customer,sku", "1,a,x", 2, ["refunded", "refunded"], 0),
    ],
)
def test_only_a_plain_refund_undoes_and_only_once(head, line, had, statuses, left, read):
    head, other = f"{head},qty,status\n", "2024-01-02," * (line.count(",") - 1)
    log = read(head + f"{other}b,y,1,paid\n" + f"{line},1,paid\n" * had)
    new = head + "".join(f"{line},1,{status}\n" for status in statuses)
    for _ in range(3):
        log = join_and_settle(log, read(new, like=log, keep_returns=True)).joined.log
        assert len(log) == 1 + left


def test_forgetting_an_account_forgets_its_returns(read):
    log = read("account,item,qty\na,x,1\na,x,-1\nb,y,1\nb,z,-1\nc,y,1\n")
    assert forget(log, ["a"])[0].returns.accounts.ids.tolist() == ["b"]
    assert forget(log, ["a", "b"])[0].returns is None
