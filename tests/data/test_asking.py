"""Queries, titles and lists of ids."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from housemates.data.asking import one_query, read_queries
from housemates.data.errors import InputError
from housemates.data.lists import read_ids, read_titles
from housemates.data.reading import read_events


@pytest.fixture(scope="module")
def log():
    columns = {"account": ["007", "8", "8"], "item": ["01", "a|b", "tea"], "device": ["tv", "pc", "tv"]}
    return read_events(columns | {"time": ["2024-01-01", "2024-01-02", "2024-01-03"]})


def baskets(queries):
    return [each.tolist() for each in np.split(queries.items, queries.starts[1:-1])]


def test_a_file_of_queries(log, save):
    content = (
        "Query;Account;Time;Person;Items;Device\n"
        "q1;007;2024-02-01 10:00;2;tea | 01|jam;tv\n\n"
        "q2;7;;;;\n"
        "q3;;2024-01-02;;a|b;\n"
    )
    asked = read_queries(save(content), log)
    assert (asked.ids.tolist(), asked.accounts.tolist()) == (["q1", "q2", "q3"], ["007", "7", None])
    assert baskets(asked.queries) == [[2, 0], [], [1]]
    for name, codes in {"account": [0, -1, -1], "person": [1, -1, -1]}.items():
        assert getattr(asked.queries, name).tolist() == codes
    assert asked.queries.cues["device"].tolist() == [1, -1, -1]
    assert np.isnan(asked.queries.time).tolist() == [False, True, False]
    notes = " ".join(asked.notes)
    for words in (
        "1 of 3 accounts",
        "'7' matches '007' only without leading zeros",
        "1 of 4 items",
        "--until",
    ):
        assert words in notes


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_may_hold_lists_and_integers(frame, log):
    asked = read_queries(frame({"query": [5, 6], "account": [8, 8], "items": [["tea", "01"], []]}), log)
    assert (asked.ids.tolist(), asked.accounts.tolist(), asked.notes) == ([5, 6], [8, 8], [])
    assert baskets(asked.queries) == [[2, 0], []]


def test_a_query_is_the_same_alone_as_in_a_table(log):
    alone = one_query(log, 8.0, "2024-01-02 09:00", ["tea", 1], 2, "pc")
    row = {"account": 8, "time": "2024-01-02 09:00", "items": "tea|1", "person": 2, "device": "pc"}
    table = read_queries(pd.DataFrame([row]), log)
    assert repr(alone.queries) == repr(table.queries)
    assert all(words in " ".join(alone.notes) for words in ("leading zeros", "--until"))
    assert one_query(log, "007", "2024-01-03", "tea").notes == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("account\n", "no queries"),
        ("who,time\n8,2024-01-01\n", "needs an 'account'"),
        ("account,person\n8,1\n8,0\n", "line 3: '0' is no person"),
        ("account,time\n8,later\n", "line 2: 'later'"),
    ],
)
def test_bad_queries(content, message, log, save):
    with pytest.raises(InputError, match=message):
        read_queries(save(content), log)


@pytest.mark.parametrize(
    "content",
    [
        "movieId,title,genres\n01,One: a film,x\ntea,Tea,y\nother,Other,z\n",
        "Name;SKU\nOne: a film;01\nTea;tea\n",
        "01::One: a film::x\ntea::Tea::y\n",
        "01|One: a film|1|0\ntea|Tea|0|1\n",
    ],
)
def test_titles(content, log, save):
    assert read_titles(save(content), log).tolist() == ["One: a film", "a|b", "Tea"]


def test_titles_for_other_items_are_refused(log, save):
    with pytest.raises(InputError, match="none of the model's items"):
        read_titles(save("item,title\nx,y\n"), log)


@pytest.mark.parametrize(
    "content",
    [
        "007\nSalt, pepper\n\n007\n",
        '\ufeffitem\r\n007\r\n"Salt, pepper"',
        'why,SKU\nold,007\nnew,"Salt, pepper"\n',
    ],
)
def test_lists_of_ids(content, save):
    assert read_ids(save(content)) == ["007", "Salt, pepper"]


def test_a_list_may_be_empty_or_python_values(save):
    assert read_ids(save("")) == []
    assert read_ids([7, 7.0, "007"]) == ["7", "007"]


def test_a_log_of_one_account_needs_none_named(read):
    log = read("Title,Date\nTiny Pony,2024-01-01\n")
    for asked in (one_query(log, at="2024-02-01"), read_queries({"time": ["2024-02-01"]}, log)):
        assert (asked.queries.account.tolist(), asked.accounts.tolist()) == ([0], ["all"])


@pytest.mark.parametrize(
    "content",
    [
        "account\n007\n8\nTotal\n",
        "query,account,person,items\nq1,007,1,tea\nq2,8,1,01\nGrand Total:,8,0,2\n\n",
        "time;account\n2024-02-01;007\n2024-02-02;8\nSumme;2\n",
        "region,account\nnorth,007\nsouth,8\nTOTAL,15\n",
    ],
)
def test_a_totals_row_is_no_query(content, log, save):
    asked = read_queries(save(content), log)
    assert asked.accounts.tolist() == ["007", "8"]
    assert asked.queries.starts[-1] == len(asked.queries.items)
    assert "line 4" in asked.notes[0] and "totals" in asked.notes[0]
    assert not any("not in the training log" in note for note in asked.notes)


@pytest.mark.parametrize(
    "content",
    [
        "```\naccount\n007\n8\n```\n",
        "```csv\r\nquery,account\r\nq1,007\r\nq2,8\r\n```",
        "query,account,person\n-,-,-\nq1,007,1\nq2,8,1\n",
        "account,time\n,(UTC)\n007,2024-02-01\n8,\n",
    ],
)
def test_a_code_fence_or_a_row_of_units_is_no_query(content, log, save):
    asked = read_queries(save(content), log)
    assert asked.accounts.tolist() == ["007", "8"]
    assert any("line 2" in note and "units" in note for note in asked.notes) != ("```" in content)


def test_a_first_query_with_only_a_time_is_kept(log, save):
    assert read_queries(save("account,time\n,2024-02-01\n8,\n"), log).accounts.tolist() == [None, "8"]


def test_a_code_fence_or_a_row_of_units_is_no_item(save):
    for content in ("```\na,b,c\na\nb,c\n```\n", "account,item,quantity\n-,-,kg\n1,a,1\n1,b,1\n1,c,2\n"):
        events = read_events(save(content))
        assert events.items.ids.tolist() == ["a", "b", "c"] and len(events.source["notes"]) == 1
    assert read_ids(save("```csv\nitem,note\na,x\n```\n")) == read_ids(save("```\na\n```\n")) == ["a"]


def test_a_row_that_names_something_in_the_log_is_not_totals(log, save):
    assert read_queries(save("query,items\nq1,01\ntotal,tea\n"), log).ids.tolist() == ["q1", "total"]
    oil = read_events({"account": ["Shell", "Total"], "item": ["a", "b"]})
    assert read_queries(save("account\nShell\nTotal\n"), oil).queries.account.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("at", "fault"), [("20:00", "has no date"), ("8 pm", "has no date"), ("01/02/2024", "one date and time")]
)
def test_a_bad_time_in_one_query_gets_advice_that_applies_to_it(at, fault, log):
    with pytest.raises(InputError, match=f"--at: .* {fault}. Write it like '2024-03-25 20:00'.$"):
        one_query(log, "8", at)
