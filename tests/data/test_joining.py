"""Adding events to a log and forgetting accounts."""

import numpy as np
import pytest
from housemates.data.arrays import log_to_arrays
from housemates.data.errors import InputError
from housemates.data.joining import forget, join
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
