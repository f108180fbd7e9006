"""Which columns are taken, which rows are skipped, and what ids stay."""

import argparse
import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from housemates.cli import inspect
from housemates.data.arrays import log_from_arrays, log_to_arrays
from housemates.data.building import sort_order
from housemates.data.errors import InputError
from housemates.data.reading import read_events
from housemates.data.returns import returned
from housemates.data.simulate import simulate
from housemates.data.writing import write_table
from hypothesis import given, settings
from hypothesis import strategies as st

quickly = settings(max_examples=40, deadline=None, derandomize=True, database=None)
SHOP = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,CustomerID
1,MUG,Blue mug,6,2023-05-01 10:00,17
1,POST,Postage,1,2023-05-01 10:00,17
2,MUG,Blue mug,2,2023-05-02 10:00,17
C3,MUG,Blue mug,-6,2023-05-03 10:00,17
4,JUG,Jug,0,2023-05-04 10:00,18
5,JUG,Jug,"1,200",2023-05-05 10:00,
6,,,1,2023-05-06 10:00,18
7,JUG,Jug,1,,18
8,JUG,Jug,3,2023-05-08 10:00,18
C9,JUG,Jug,(1),2023-05-09 10:00,18
"""


def test_rows_are_skipped_by_reason(read):
    log = read(SHOP)
    assert sorted(log.row) == [1, 2, 8]
    assert log.source["columns"]["item"] == "StockCode"
    assert log.source["skipped"] == {
        "no item": 1,
        "no account": 1,
        "no time": 1,
        "quantity of zero or less": 3,
        "returned in full": 1,
    }


def test_options_that_choose_rows(read, save):
    assert read(SHOP, keep_anonymous=True).row[0] == 5
    assert len(read(SHOP, quantity_column="none")) == 7
    assert sorted(read(SHOP, until="2023-05-02 10:00").row) == [0, 1]  # a later return cancels nothing
    for excluded in (["POST", "DOT"], save("POST\nDOT\n", "drop.txt")):
        log = read(SHOP, exclude_items=excluded)
        assert list(log.items.ids) == ["JUG", "MUG"]
        assert "'DOT'" in log.source["notes"][0]
    with pytest.raises(InputError, match=r"no events that can be used.*--until"):
        read(SHOP, until="2020-01-01")
    with pytest.raises(InputError, match=r"line 2: 'six' is not a number"):
        read(SHOP.replace(",6,", ",six,"))


@pytest.mark.parametrize(
    ("quantities", "cancelled"),
    [
        ([2, -2], [0]),
        ([-2, 2], []),
        ([2, -1], []),
        ([2, -1, -1], [0]),
        ([2, 2, -2], [1]),
        ([10, 2, -10], [0]),
        ([1, 2, -3, 4], [0, 1]),
        ([2, -2, 2, -2, -2, 2], [0, 2]),
        ([0.1, 0.2, -0.3], [0, 1]),
    ],
)
def test_returns(quantities, cancelled):
    # Another account's large return and another item's purchase must not reach across.
    quantity, size = np.array([*quantities, -50, 2], float), len(quantities)
    account, item = np.array([0] * size + [1, 0], np.int32), np.array([1] * size + [1, 0], np.int32)
    assert np.flatnonzero(returned(account, item, np.arange(size + 2.0), quantity)).tolist() == cancelled


def test_doubt_about_a_column_names_the_option(read):
    content = "user,product,title,person\na,x,y,p\n"
    with pytest.raises(InputError, match=r"'product', 'title'.*--item-column"):
        read(content)
    log = read(content, item_column="Title")
    assert (list(log.items.ids), log.person) == (["y"], None)
    assert list(read(content, item_column="title", person_column="person").persons.ids) == ["p"]
    with pytest.raises(InputError, match=r"'kunde', 'item'.*--account-column"):
        read("kunde,item\na,x\n")
    assert len(read("kunde,item\na,x\nb,x\n", account_column="none").accounts) == 1
    with pytest.raises(InputError, match="Rename or remove"):
        read("account,item,item\na,x,y\n")


def test_later_events_are_read_like_the_first(read):
    first = read(
        "wer,was,wann\na,x,13/02/2024\n",
        account_column="wer",
        item_column="was",
        time_column="wann",
        exclude_items=["y"],
    )
    later = read("wer,was,wann\na,z,01/03/2024\na,y,01/03/2024\n", like=first)
    assert later.to_frame().values.tolist() == [["a", "z", pd.Timestamp("2024-03-01")]]


def test_visits_never_span_accounts(read):
    log = read(
        "account,item,time,visit\na,x,2024-01-01,1\nb,x,2024-01-01,1\nb,y,2024-01-02,\nb,z,2024-01-02,\nb,x,2024-01-03,\n"
    )
    assert pd.factorize(log.visit)[0].tolist() == [0, 1, 2, 2, 3]


def test_ids_find_their_account_and_come_back_as_they_came():
    floats = read_events(pd.DataFrame({"account": [1024.0, np.nan, 7.0], "item": [2**53 + 1, 1, 2**53]}))
    assert floats.to_frame().values.tolist() == [[1024, 2**53 + 1], [7, 2**53]]
    for log in (
        floats,
        *(read_events({"account": [name, "7"], "item": [1, 2]}) for name in ("1024", "1024.0")),
    ):
        assert log.accounts.codes([1024, "1024", 1024.0, "1024.0", np.int64(1024), "01024"]).tolist() == [
            0
        ] * 5 + [-1]
    mixed = read_events({"account": [1024, "1024", 1024.0, "1024.0", "007", 7], "item": ["é", "e\u0301"] * 3})
    assert (list(mixed.accounts.ids), list(mixed.items.ids)) == (["007", "1024", "7"], ["é"])
    with pytest.raises(InputError, match="too large to be exact"):
        read_events(pd.DataFrame({"account": [2.0**53], "item": ["x"]}))


def test_ids_that_look_damaged_are_pointed_out(read):
    notes = read("account,item\nNULL,4.7102E+12\n").source["notes"]
    assert "'NULL'" in notes[0]
    assert "rounded by a spreadsheet" in notes[1]


def test_the_log_does_not_depend_on_the_order_of_rows():
    frame = simulate(6).assign(time=lambda frame: frame.time.dt.floor("D"))
    one, other = (log_to_arrays(read_events(each)) for each in (frame, frame.sample(frac=1, random_state=0)))
    assert [name for name in one if not np.array_equal(one[name], other[name])] == ["row"]


@quickly
@given(st.lists(st.sampled_from([1, 3, 2**20, 2**31 - 1, 0.5]), min_size=1, max_size=6), st.integers(0, 200))
def test_sort_order_is_lexsorts(scales, size):
    rng = np.random.default_rng(size)
    keys = [rng.integers(-1, 2, size) * scale for scale in scales]
    assert np.array_equal(sort_order(keys), np.lexsort(keys[::-1]))


ids = st.text(" \t\n\"',;|=+-@07aNé字", min_size=1, max_size=6).filter(lambda text: text == text.strip())
times = st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1))


@quickly
@given(
    st.lists(st.tuples(ids, ids, times), min_size=1, max_size=8),
    st.sampled_from([".csv", ".tsv", ".jsonl", ".parquet"]),
)
def test_what_is_written_is_read_back_and_survives_saving(tmp_path_factory, rows, ending):
    path = tmp_path_factory.getbasetemp() / f"round-trip{ending}"
    write_table(pd.DataFrame(rows, columns=["account", "item", "time"]), path)
    log = log_from_arrays(log_to_arrays(read_events(path)))
    assert list(log.to_frame().itertuples(index=False, name=None)) == rows


@quickly
@given(st.binary(max_size=30) | st.text('a1,;"\n\r-:/ {}', max_size=30).map(str.encode), st.booleans())
def test_any_bytes_are_read_or_refused(tmp_path_factory, content, header):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(b"account,item,time\n" * header + content)
    try:
        assert len(read_events(path)) > 0
    except InputError as error:
        assert "any.csv" in str(error)


def test_inspect(save, capsys):
    parser = argparse.ArgumentParser()
    inspect.configure(parser)
    inspect.run(parser.parse_args([str(save(SHOP)), "--json"]))
    facts = json.loads(capsys.readouterr().out)
    assert [facts[key] for key in ("events", "accounts", "items", "skipped")] == [3, 2, 3, 7]
    assert (facts["first"], facts["last"]) == ("2023-05-01T10:00:00", "2023-05-08T10:00:00")
    inspect.run(parser.parse_args([str(save(SHOP)), "--item-column", "description"]))
    shown = capsys.readouterr().out
    assert all(
        each in shown for each in ("item = 'Description'", "Skipped 1 row: returned in full", "Postage")
    )


def test_options_and_single_queries_import_no_table_library():
    modules = (
        "housemates.cli.inspect, housemates.data.asking, housemates.data.arrays, housemates.data.writing"
    )
    code = f"import sys, {modules}; assert not {{'pandas', 'pyarrow'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
