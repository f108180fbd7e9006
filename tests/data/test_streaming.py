"""A log that is read in pieces has the events that it has when it is read whole."""

import gzip
import re
import zipfile

import housemates
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from housemates.data import partitioning
from housemates.data.arrays import log_to_arrays
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.data.sampling import read_sample
from housemates.data.streaming import Stream
from housemates.data.tables import frames, opening, pieces, table, text
from housemates.inference import resources

ORDERS = """Order ID,Customer,Date,SKU,Quantity,Status,Device
1,ann,25/03/2024 10:00,tea,1,paid,
,,,jam,2,,
2,bob,01/04/2024 10:00,tea,1,paid,
3,ann,02/04/2024 10:00,tea,1,refunded,
4,bob,02/04/2024 11:00,"two
lines",1,paid,
5,cy,03/04/2024 10:00,mug,1,paid,phone
,,,tea,1,,
,,,jam,1,,
6,ann,04/04/2024 10:00,tea,-1,refunded,phone
7,,05/04/2024 10:00,tea,1,paid,phone
8,cy,01/01/1970 00:00,jam,1,paid,phone
9,bob,06/04/2024 10:00,tea,-1,paid,phone
"""


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink(rows):
        monkeypatch.setattr(pieces, "PIECE_ROWS", rows)
        monkeypatch.setattr(text, "STRETCH", 10 * rows)
        monkeypatch.setattr(opening, "BLOCK", 0)
        for module in (table, frames):
            monkeypatch.setattr(module, "BATCH", rows // 2)

    return shrink


def assert_same(streamed, whole):
    ours, theirs = log_to_arrays(streamed), log_to_arrays(whole)
    np.testing.assert_equal(ours | {"source": 0}, theirs | {"source": 0})
    for name in ("rows", "files", "columns", "skipped", "time", "notes"):
        assert streamed.source[name] == whole.source[name]


def write(events, kind, folder):
    path = folder / "events"
    if kind == "gzip":
        path.write_bytes(gzip.compress(events.to_csv(index=False, sep=";").encode("utf-16")))
    elif kind == "jsonl":
        events.to_json(path, orient="records", lines=True, date_format="iso")
    elif kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("1.csv", events[:300].drop(columns="device").to_csv(index=False))
            archive.writestr("2.csv", events[300:].to_csv(index=False))
    elif kind == "partitions":
        events.to_parquet(path, partition_cols=["device"])
    else:
        getattr(events, f"to_{kind}")(path)
    return path


@pytest.mark.parametrize("kind", ["csv", "gzip", "zip", "jsonl", "parquet", "feather", "partitions"])
def test_every_format_gives_the_same_log_in_pieces(small_events, small_pieces, kind, tmp_path):
    path, options = (
        write(small_events, kind, tmp_path),
        ReadOptions(timezone="Europe/Paris", where=["person!=D"]),
    )
    whole = read_events(path, options)
    small_pieces(200)
    assert len(list(Stream(path, options))) == 4
    assert_same(read_sample(path, options, 1000), whole)


@pytest.mark.parametrize("rows", [6, 7, 8])
def test_the_rules_for_orders_and_dates_reach_across_pieces(small_pieces, rows, tmp_path):
    (path := tmp_path / "orders.csv").write_text(ORDERS)
    whole = read_events(path)
    assert (len(whole), len(whole.source["skipped"])) == (6, 4)
    small_pieces(rows)
    assert_same(read_sample(path, ReadOptions(), 1000), whole)


@pytest.mark.parametrize(("first", "line"), [("tea", 32), ('"two\nlines"', 33)])
def test_a_fault_in_a_later_piece_is_named_by_its_line(small_pieces, first, line, tmp_path):
    rows = [f"a,{first},2024-01-01", *["a,tea,2024-01-01"] * 29, "a,tea,soon"]
    (path := tmp_path / "events.csv").write_text("\n".join(["account,item,time", *rows]))
    small_pieces(8)
    with pytest.raises(housemates.InputError, match=f"line {line}: 'soon'"):
        read_sample(path, ReadOptions(), 1)


def test_a_sample_has_whole_accounts_that_only_the_seed_chooses(small_events, small_pieces):
    def accounts(events, count, seed=0):
        log = read_sample(events, ReadOptions(), count, seed)
        assert len(log.accounts) == count and log.source["sampled_from"] == len(events)
        assert sorted(log.row) == np.flatnonzero(events["account"].isin(log.accounts.ids)).tolist()
        return set(log.accounts.ids)

    four = accounts(small_events, 4)
    assert accounts(small_events, 4, seed=1) != four < accounts(small_events, 7)
    small_pieces(100)
    assert accounts(small_events.sort_values("account", ignore_index=True), 4) == four


def test_a_sample_keeps_anonymous_baskets_at_the_rate_of_accounts():
    events = pd.DataFrame({"account": [*range(400), *[None] * 400], "visit": range(800), "item": "tea"})
    log = read_sample(events, ReadOptions(keep_anonymous=True), 100)
    assert len(log.accounts) == 100 and 60 < log.starts[0] < 140
    with pytest.raises(housemates.InputError, match="no accounts"):
        read_sample(events.drop(columns="account"), ReadOptions(keep_anonymous=True), 100)


def test_parts_hold_every_event_once_and_whole_accounts(small_events, small_pieces, monkeypatch, tmp_path):
    small_pieces(100)
    monkeypatch.setattr(partitioning, "LEAST_EVENTS", 150)
    with (tmp_path / "scratch").open("w+b") as scratch:
        partition = partitioning.Partition(Stream(small_events, ReadOptions()), scratch)
        parts = [partition[part] for part in range(len(partition))]
    assert len(parts) > 3
    assert sorted(pa.concat_tables(parts)["row"].to_pylist()) == list(range(len(small_events)))
    assert sum(len(part["account"].unique()) for part in parts) == small_events["account"].nunique()


@pytest.mark.parametrize("kind", ["csv", "gzip", "zip", "partitions"])
def test_a_log_that_is_too_large_is_refused_unread(small_events, kind, command, monkeypatch, tmp_path):
    words = ["fit", write(small_events, kind, tmp_path), "-o", tmp_path / "model.nc", "--model", "unigram"]
    monkeypatch.setattr(resources, "free_memory", lambda: 500e9)
    monkeypatch.setattr(resources, "BYTES_PER_EVENT", 1e9)
    refused = command(*words)
    assert refused.code == 2 and re.search("about 7.0 rows", refused.err) and "Read" not in refused.err
    assert "--sample ACCOUNTS" in refused.err and "`label`" in refused.err
    assert "from 720 events in all" in command(*words, "--sample", 3).err
    assert len(housemates.load(tmp_path / "model.nc").log.accounts) == 3
    assert "from 1" in command(*words, "--sample", 0).err
