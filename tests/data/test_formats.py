"""The same events, saved in many ways, give the same log."""

import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest
from housemates.data.errors import InputError
from housemates.data.reading import read_events
from housemates.data.summary import describe
from housemates.data.times import iso

HEADER = ["account", "item", "time"]
ROWS = [
    ["0042", "Crème brûlée", "2023-05-01 08:00:00"],
    ["42", "NA", "2023-05-02 19:30:15"],
    ["42", 'Salt, pepper; "more"', "2023-05-17 23:59:00"],
    ["18014398509481985", "+cheese", "2023-05-20 12:00:00"],
    ["18014398509481984", "Crème brûlée", "2023-05-21 00:10:00"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def text(rows=(HEADER, *ROWS), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def events(log):
    times = [iso(each).replace("T", " ") for each in log.time]
    return sorted(map(list, zip(log.accounts.ids[log.account], log.items.ids[log.item], times, strict=True)))


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(sheets, merge=None):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(buffer)
    return buffer.getvalue()


RECORDS = FRAME.to_dict("records")
SAVED = {
    "plain": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "spaces after separators": "\n".join(
        ", ".join(text([[cell]]).strip() for cell in row) for row in [HEADER, *ROWS]
    ),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "windows code page": text().encode("cp1252"),
    "old mac line ends": text(lineterminator="\r"),
    "no last line end": text().rstrip(),
    "other names": text([[" Customer ID", "PRODUCT_NAME ", "Start Time (UTC)"], *ROWS]),
    "recbole": text([["user_id:token", "item_id:token", "timestamp:float"], *ROWS], delimiter="\t"),
    "title rows": "sep=;\nSales, by item\n\n" + text(delimiter=";"),
    "empty rows": text([HEADER, [], *ROWS[:2], ["", "", ""], [" "], *ROWS[2:], []]),
    "two files end to end": text([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "trailing separators": text([HEADER, *[[*row, ""] for row in ROWS]]),
    "a note over two lines": text([[*HEADER, "note"], *[[*row, "one\ntwo"] for row in ROWS]]),
    "reversed": text([row[::-1] for row in [HEADER, *ROWS[::-1]]]),
    "zeros kept for excel": text([HEADER, *[[f'="{row[0]}"', *row[1:]] for row in ROWS]]),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    "zip": zipped({"README.txt": "Hello", "__MACOSX/._a.csv": "x", "export/a.csv": text()}),
    "json lines": "\n\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2),
    "parquet": FRAME.to_parquet(),
    "workbook": workbook(
        {
            "About": [["An export"]],
            "Data": [["Sales"], [], HEADER, *[[*row[:2], datetime.fromisoformat(row[2])] for row in ROWS]],
        }
    ),
}


@pytest.mark.parametrize("kind", SAVED)
def test_how_a_file_was_saved_changes_nothing(kind, save):
    log = read_events(save(SAVED[kind], "events"))
    assert events(log) == sorted(ROWS)
    assert log.source["skipped"] == {}


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.astype(object),
        FRAME.astype("category"),
        FRAME.set_index("account"),
        FRAME.assign(time=pd.to_datetime(FRAME.time)),
        FRAME.to_dict("list"),
        pa.table(FRAME),
        pl.DataFrame(RECORDS),
        pl.DataFrame(RECORDS).with_columns(
            pl.col("item").cast(pl.Categorical), pl.col("time").str.to_datetime()
        ),
    ],
)
def test_frames(frame):
    assert events(read_events(frame)) == sorted(ROWS)


def test_streams_and_folders(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    (tmp_path / "parts").mkdir()
    FRAME[:2].to_parquet(tmp_path / "parts" / "0.parquet", index=False)
    FRAME[2:].to_parquet(tmp_path / "parts" / "1.parquet", index=False)
    pyarrow.feather.write_feather(FRAME, tmp_path / "a.arrow")
    for source in ("-", io.StringIO(text()), tmp_path / "parts", tmp_path / "a.arrow"):
        assert events(read_events(source)) == sorted(ROWS)


@pytest.mark.parametrize(("title", "encoding"), [("お茶とおにぎり", "cp932"), ("Чёрный хлеб", "cp1251")])
def test_other_code_pages_are_read_and_named(title, encoding, save):
    log = read_events(save(f"account,item\na,{title}\n", encoding=encoding))
    assert list(log.items.ids) == [title]
    assert encoding in log.source["notes"][0]


def test_an_accent_far_down_a_file_settles_the_encoding(save):
    log = read_events(save("account,item\n" + "a,tea\n" * 100_000 + "a,café\n", encoding="cp1252"))
    assert list(log.items.ids) == ["café", "tea"]


@pytest.mark.parametrize("separator", ["\t", "::"])
def test_movielens_files_have_no_header(separator, read):
    rows = [["5", "70", "3", "880000000"], ["6", "71", "4.5", "880000060"]]
    log = read("\n".join(separator.join(row) for row in rows))
    assert events(log) == [["5", "70", "1997-11-20 04:26:40"], ["6", "71", "1997-11-20 04:27:40"]]


def test_columns_can_be_named_for_a_file_without_a_header(read):
    assert events(read(text(ROWS), columns="account,item,time")) == sorted(ROWS)


@pytest.mark.parametrize("content", ["tea,jam ,bread\ntea\n\njam,tea\n", "tea;jam;bread\ntea;;\njam;tea;\n"])
def test_one_basket_on_each_line(content, read):
    log = read(content)
    assert (len(log.accounts), log.time) == (0, None)
    baskets = log.to_frame().groupby("visit")["item"].agg(list)
    assert baskets.tolist() == [["tea", "jam", "bread"], ["tea"], ["jam", "tea"]]


def test_baskets_of_one_size_need_the_format_named(read):
    with pytest.raises(InputError, match="--format baskets"):
        read("1 2\n2 3\n")
    assert len(read("1 2\n2 3\n", format="baskets", separator="space").items) == 3


@pytest.mark.parametrize(
    "content",
    [
        "Report\nwer,was,wann\na,x,01.02.2024\nb,y,13.02.2024\n",
        "Report\nwer,was\na,x\nb,y\n",
        "wer,was,wie\na,x,\nb,y,\nc,x,1\nd,z,\n",
    ],
)
def test_a_table_with_unknown_names_is_not_taken_for_baskets(content, read):
    with pytest.raises(InputError, match="'wer', 'was'"):
        read(content)


def test_a_viewing_export_is_one_account_with_known_persons(read):
    log = read(
        "Profile Name,Start Time,Duration,Title,Device Type\n"
        "Kids,2023-05-01 08:00:00,00:21:00,Tiny Pony,TV\n"
        "Main,2023-05-01 21:00:00,01:40:00,Amber Alibi,Phone\n"
    )
    frame = log.to_frame()
    assert frame[["account", "person", "device"]].values.tolist() == [
        ["all", "Kids", "TV"],
        ["all", "Main", "Phone"],
    ]
    assert any("one account" in line for line in describe(log))


def test_a_viewing_export_is_read_with_its_profile_named_or_after_another(read):
    content = "Profile Name,Start Time,Duration,Title\nKids,2023-05-01 08:00:00,00:21:00,Tiny Pony\n"
    first = read(content)
    for log in (read(content, like=first), read(content, person_column="profile name")):
        assert log.to_frame().equals(first.to_frame())


def test_workbook_numbers_merged_cells_and_sheets(read, save):
    rows = [HEADER, [1024, 7.5, datetime(2023, 5, 1, 8)], [None, 8, datetime(2023, 5, 2)]]
    path = save(workbook({"May": rows, "June": rows}, merge="A2:A3"))
    with pytest.raises(InputError, match=r"'May', 'June'.*--sheet"):
        read(path)
    assert events(read(path, sheet="May")) == [
        ["1024", "7.5", "2023-05-01 08:00:00"],
        ["1024", "8", "2023-05-02 00:00:00"],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("account,item,time\n", "has no events"),
        (text() + "a,Salt, pepper,2023-05-01\n", "line 7 has 4 cells"),
        ('account,time,item\na,2023-05-01,"tea\nb,2023-05-01,jam\n', "line 2 has a quote"),
        (
            "account,time,item\n" + "a,2023-05-01,tea\n" * 300 + 'a,2023-05-01,"x\nb,2023-05-01,y\n',
            "line 302 has a",
        ),
        ('account,item,time\na,"two\nlines",2023-05-01\n\nb,x,soon\n', "line 5: 'soon'"),
        ('{"account": 1, "item": 2}\n{"account": \n', "line 2 is not valid JSON"),
        (SAVED["gzip"][:-12], "damaged or cut short"),
        (SAVED["parquet"][:-12], "damaged or cut short"),
        (SAVED["workbook"][:-40], "damaged or cut short"),
        (zipped({"a.csv": "x,y\n1,2", "b.csv": "z\n3"}), "'a.csv', 'b.csv'.*--sheet"),
        (b"\x89HDF\r\n\x1a\n", "is a model"),
        (bytes(range(256)) * 4, "not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_gets_its_cause_named(content, message, save):
    with pytest.raises(InputError, match=message):
        read_events(save(content))


def test_bad_sources_and_options(tmp_path, read):
    for source, message in [(tmp_path / "none.csv", "does not exist"), (tmp_path, "folder"), ([1], "a list")]:
        with pytest.raises(InputError, match=message):
            read_events(source)
    for name in ("encoding", "format", "timezone", "date_order", "time_unit", "item_column"):
        with pytest.raises(InputError, match=r"nonsense|must be one of"):
            read(text(), **{name: "nonsense"})


@pytest.mark.parametrize("last", [["c", None], ["a", None]])
def test_chunks_with_their_own_dictionaries(last):
    chunks = [["b", "a"], [None, None], ["c", "b"], last]
    accounts = pa.chunked_array([pa.array(each, pa.string()).dictionary_encode() for each in chunks])
    log = read_events(pa.table({"account": accounts, "item": ["x"] * 8}))
    assert log.to_frame().account.to_dict() == {0: "b", 1: "a", 4: "c", 5: "b", 6: last[0]}
    assert list(log.accounts.ids) == ["a", "b", "c"]


BASKETS = "tea,jam,bread\ntea\njam,tea\nbread,milk,jam,tea\n" * 3


@pytest.mark.parametrize(
    ("title", "baskets"),
    [
        ("Baskets\n\n", BASKETS),
        ("Sales report,,\nExported 2024-03-01,,\n,,\n", BASKETS),
        ("Baskets sold in March\n", BASKETS),
        ("Baskets\n", "1,2,3\n1\n2,1\n3,4,2,1\n" * 3),
    ],
)
def test_a_title_above_baskets_is_no_basket(title, baskets, read):
    plain, titled = read(baskets), read(title + baskets)
    assert titled.to_frame().equals(plain.to_frame())
    assert "line 1" in titled.source["notes"][1] and "title and skipped" in titled.source["notes"][1]
    assert len(plain.source["notes"]) == 1


def test_a_first_line_that_may_be_a_rare_basket_is_kept_and_pointed_out(read):
    log = read("saffron\n" + BASKETS)
    assert "saffron" in log.items.ids
    assert "line 1, 'saffron'" in log.source["notes"][1]
    # An item that comes back, however late, is no title.
    late = read("saffron\n\n" + BASKETS * 30 + "saffron,tea\n")
    assert (len(late.visits), len(late.source["notes"])) == (362, 1)
