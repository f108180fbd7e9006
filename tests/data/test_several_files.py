"""A history in several files, Parquet folders, and ids and zones that a format may change."""

import io
import json
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from housemates.cli.main import main
from housemates.data.arrays import log_from_arrays, log_to_arrays
from housemates.data.errors import InputError
from housemates.data.joining import join
from housemates.data.options import ReadOptions
from housemates.data.sampling import read_sample
from housemates.data.simulate import simulate


@pytest.fixture
def folder(tmp_path):
    """Write frames as Parquet, and text as it is, into a folder."""

    def folder(files):
        for name, content in files.items():
            (path := tmp_path / "log" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                content.encode() if isinstance(content, str) else content.to_parquet(index=False)
            )
        return tmp_path / "log"

    return folder


def part(item, **more):
    return pd.DataFrame({"account": "a", "item": [item], "time": pd.Timestamp("2023-06-01 08:00")} | more)


YEARS = {
    "plays_9.csv": "account,item,time\na,x,2022-01-01\n",
    "more/plays_10.csv": "Time;Item;Account;Device\n2023-01-01;y;b;tv\n",
    "plays_11.json": '[{"account": "a", "item": "z", "time": "2024-01-01"}]',
    "plays_12.json": "[]",
    "titles.csv": "item,title\nx,X\n",
    "ReadMe.pdf": "%PDF",
}


def test_a_folder_a_zip_and_several_paths_are_one_log(folder, read, save, capsys):
    path, packed = folder(YEARS), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in YEARS.items():
            archive.writestr(name, content)
    paths = [path / name for name in list(YEARS)[:3]]
    for source in (path, save(packed.getvalue()), paths):
        log = read(source)
        assert (list(log.items.ids), len(log.accounts), len(set(log.row))) == (["x", "y", "z"], 2, 3)
        assert "no column 'Device'" in log.source["notes"][-1]
    assert "'titles.csv'" in read(path).source["notes"][0]
    assert len(read(path, sheet="*.csv")) == 2
    assert main(["inspect", *map(str, paths), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["events"] == 3


def test_a_download_is_searched_for_its_history(folder, read):
    track = {"endTime": "2023-06-01 08:00", "artistName": "A", "trackName": "T", "msPlayed": 50_000}
    talk = {"endTime": "2023-06-01 09:00", "podcastName": "P", "episodeName": "E", "msPlayed": 50_000}
    files = {"Data/StreamingHistory_music_0.json": [track], "Data/StreamingHistory_podcast_0.json": [talk]}
    files["Data/Userdata.json"] = {"username": "me"}
    log = read(folder({name: json.dumps(content) for name, content in files.items()}))
    assert (list(log.items.ids), log.source["notes"]) == (["A - T", "P"], [])


PLAYS = simulate(6, events=240, items=12)[["account", "item", "time", "device"]].sort_values("time")
TWICE = PLAYS.iloc[np.sort(np.r_[:240, 5:240:4])]
DATED = TWICE.assign(time=TWICE["time"].dt.floor("D")).drop(columns="device")
SHUFFLED, BY_ACCOUNT = TWICE.sample(frac=1, random_state=0), PLAYS.sort_values("account")
ORDERS = PLAYS.assign(order_id=np.arange(240) // 2).drop(columns=["time", "device"]).drop_duplicates()


def csv(frame):
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("files", "whole", "cause"),
    [
        ({"a.csv": csv(TWICE[:200]), "b.parquet": TWICE[150:], "c/d.csv": csv(TWICE[100:])}, TWICE, None),
        ({"a.csv": csv(DATED[:200]), "b.csv": csv(DATED[150:])}, DATED, None),
        (
            {"a.csv": csv(BY_ACCOUNT[:100]), "b.csv": csv(BY_ACCOUNT[99:])},
            BY_ACCOUNT.iloc[np.r_[:100, 99:240]],
            "too few",
        ),
        ({"a.csv": csv(ORDERS[:100]), "b.csv": csv(ORDERS)}, ORDERS, None),
        ({"a.csv": csv(PLAYS[:99].drop(columns="device")), "b.csv": csv(PLAYS)}, PLAYS, "no column 'device'"),
        # Two of Spark's tables overlap, and equal rows in the parts of one are separate events.
        ({f"{at}/part-0000{own}-c000.parquet": TWICE[own::2] for at in "ab" for own in (0, 1)}, TWICE, None),
        ({f"day={at}/part-00000.parquet": PLAYS for at in "ab"}, pd.concat([PLAYS, PLAYS]), None),
        ({"0.parquet": SHUFFLED[:150], "1.parquet": SHUFFLED[150:]}, TWICE, "too few"),
        ({"a.csv": csv(DATED[:6]), "b.csv": csv(DATED[6:])}, DATED, "too few"),
        (
            {f"{at}.csv": csv(PLAYS[["account", "item"]]) for at in "ab"},
            pd.concat([PLAYS[["account", "item"]]] * 2),
            "no time",
        ),
    ],
)
def test_rows_that_overlapping_files_share_count_once(files, whole, cause, folder, read, monkeypatch):
    monkeypatch.setattr("housemates.data.tables.pieces.PIECE_ROWS", 130)
    path, expected = (
        folder(files),
        read(csv(whole)).to_frame().sort_values(list(whole.columns.drop("order_id", errors="ignore"))),
    )
    for log in (read(path), read(sorted(path.iterdir())), read_sample(path, ReadOptions(), 99)):
        found = log.to_frame().sort_values(list(whole.columns.drop("order_id", errors="ignore")))
        assert found.astype(str).values.tolist() == expected.astype(str).values.tolist()
        assert [cause in note for note in log.source["notes"]] == [True] * bool(cause)


def daily(seed):
    """A shop's sales, of which another shop's share about a fifth by chance."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(10, size=100), "D")
    columns = {"account": rng.choice(list("abcde"), 100), "item": rng.choice(list("stuvwxyz"), 100)}
    return pd.DataFrame(columns | {"time": days}).drop_duplicates()


@pytest.mark.parametrize(
    ("change", "more", "options"),
    [
        (lambda rows: rows, {"c.csv": csv(part("q"))}, {}),
        (lambda rows: rows.assign(order_id=["1"] + [""] * (len(rows) - 1)), {}, {}),
        (lambda rows: rows.assign(time=rows.time + pd.to_timedelta(rows.index % 2 + 20, "h")), {}, {}),
        (lambda rows: rows.assign(basket=rows.time.dt.day).drop(columns="time"), {}, {}),
        (
            lambda rows: rows.assign(time=(rows.time + pd.Timedelta(days=25)).dt.strftime("%FT00:00:00Z")),
            {},
            {"timezone": "Europe/Paris"},
        ),
    ],
)
def test_rows_that_are_equal_by_chance_stay(change, more, options, folder, read):
    log = read(folder({f"{seed}.csv": csv(change(daily(seed))) for seed in (0, 1)} | more), **options)
    assert len(log) == len(daily(0)) + len(daily(1)) + len(more)
    assert any("too few" in note for note in log.source["notes"])


def test_a_second_screen_s_daily_show_is_no_copy(folder, read):
    show = pd.DataFrame({"account": "a", "item": "news", "time": pd.date_range("2024-01-01", periods=30)})
    assert len(read(folder({"tv.csv": csv(show), "tablet.csv": csv(show[::3])}))) == 40


@pytest.mark.parametrize(("column", "options"), [("device", {}), ("who", {"person_column": "who"})])
def test_rows_of_other_persons_or_devices_are_no_copies(column, options, folder, read):
    rows = PLAYS[:9].drop(columns="device")
    files = {f"{name}.csv": csv(rows.assign(**{column: name[0]})) for name in ("a", "b", "b-again")}
    path = folder(files | {"c.csv": csv(rows.assign(account="other"))})
    assert len(read(path, **options)) == len(read_sample(path, ReadOptions(**options), 99)) == 27


def test_large_files_are_judged_by_a_sample_of_rows(folder, read, monkeypatch):
    monkeypatch.setattr("housemates.data.overlaps.MOST_ROWS", 80)
    log = read(folder({"a.csv": csv(DATED[:200]), "b.csv": csv(DATED[100:])}))
    assert len(log) == len(DATED) and log.source["skipped"] == {"already in another file": 100}


def test_a_return_in_two_downloads_counts_once_and_a_refund_in_either_holds(folder, read):
    rows = [
        "1,a,x,2024-01-01,1,paid",
        "2,a,x,2024-01-02,1,paid",
        "3,a,x,2024-01-03,-1,paid",
        "4,a,y,2024-01-04,1,",
    ]
    text = "\n".join(["order_id,customer,sku,date,qty,status", *rows])
    assert read(folder({"a.csv": text + "paid", "b.csv": text + "refunded"})).to_frame()[
        "visit"
    ].tolist() == ["1"]


def test_partitions_keep_their_ids_and_strays_are_passed_over(folder, read):
    files = {f"account={name}/0.parquet": part("x").drop(columns="account") for name in ("007", "7", "a%2Fb")}
    files |= {
        "manifest.json": "{}",
        "_SUCCESS": "",
        "_temporary/0/1.parquet": part("y"),
        ".0.parquet.crc": "x",
    }
    log = read(folder(files))
    assert (list(log.accounts.ids), list(log.items.ids)) == (["007", "7", "a/b"], ["x"])
    assert list(read([folder({}) / "account=007/0.parquet"]).accounts.ids) == ["007"]


def test_a_folder_above_a_named_file_takes_no_column_s_place(folder, read):
    path = folder({"date=2020-01-01/a.csv": "account,item,order_date\na,x,2023-06-01\n"})
    assert read(path / "date=2020-01-01/a.csv").to_frame().time[0].year == 2023


def test_types_may_differ_between_files(folder, read):
    later = part("007", time=pd.Series(["2023-06-02 08:00:00.5"], dtype="datetime64[ms]"))
    frame = read(folder({"0.parquet": part(7), "1.parquet": later})).to_frame()
    assert (frame.item.tolist(), frame.time[1]) == (["7", "007"], pd.Timestamp("2023-06-02 08:00:00.5"))


def test_zones_that_differ_between_files_need_one_named(folder, read):
    times = [pd.Timestamp("2023-06-01 08:00", tz=zone) for zone in ("UTC", "Asia/Tokyo", None)]
    path = folder({f"{at}.parquet": part(at, time=time) for at, time in enumerate(times)})
    with pytest.raises(InputError, match=r"different time zones.*--timezone"):
        read(path)
    assert read(path, timezone="Asia/Tokyo").to_frame().time.dt.hour.tolist() == [17, 8, 17]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"0.parquet": part("x"), "1.parquet": part("y").drop(columns="account")}, "not one log"),
        ({"0.parquet": part("x"), "1.parquet": part("y").drop(columns="item")}, "not one log"),
        ({"0.parquet": part("x"), "_delta_log/0.json": "{}"}, "Delta table"),
        (
            {"a1.csv": "account,item,time\na,x,2023-06-01\n", "a2.csv": "a,y,2023-06-02\n"},
            "a2.csv has no header",
        ),
        (
            {"1.csv": "user,item,time\na,x,2023-06-01\n", "2.csv": "user,item,time\na,y,soon\n"},
            "2.csv, line 2",
        ),
    ],
)
def test_files_that_are_not_one_log(files, message, folder, read):
    with pytest.raises(InputError, match=message):
        read(folder(files))


def test_decimal_and_binary_ids(read):
    account = pa.array([Decimal(1024), Decimal(0)], pa.decimal128(38, 9))
    item = pa.array([b"\xff\x00", b"tea"])
    visit = pa.array([Decimal(10**20), Decimal("1.5")], pa.decimal128(38, 9))
    log = read(pa.table({"account": account, "item": item, "visit": visit}))
    assert log.to_frame().values.tolist() == [[1024, "ff00", str(10**20)], [0, "tea", "1.5"]]
    assert (log.accounts.code(account[0].as_py()), log.items.code(b"\xff\x00")) == (1, 0)


@pytest.mark.parametrize("number", [1234567890123456789, 4000123412341230])
def test_a_workbooks_long_numbers_are_no_ids(number, read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["account", "item", "card"], [number, "x", "c"]):
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"account ids .* over 15 digits"):
        read(path)
    assert len(read(path, account_column="card")) == 1


@pytest.mark.parametrize("zone", ["+0530", "+05:30"])
def test_a_zone_given_as_an_offset(zone, read):
    assert str(read(part("x"), timezone=zone).to_frame().time[0]) == "2023-06-01 13:30:00+05:30"


def test_the_repeated_hour_keeps_its_offset(read):
    times = pd.to_datetime(["2023-10-29 00:30Z", "2023-10-29 01:30Z", "2023-10-29 02:30Z"])
    old, new = (read(part("x", time=[time]), timezone="Europe/Paris") for time in times[:2])
    log = join(join(old, new, keep_repeated=True).log, read(part("x", time=times[2:]), like=old)).log
    assert log_from_arrays(log_to_arrays(log)).to_frame().time.tolist() == times.tolist()
