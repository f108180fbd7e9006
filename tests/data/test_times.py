"""Spellings of times, and the one clock that a log and its queries share."""

from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from housemates.data.asking import read_queries
from housemates.data.errors import InputError
from housemates.data.moments import moment
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.data.summary import describe
from housemates.data.tables.clock import read_time_column
from housemates.data.times import iso
from hypothesis import given, settings
from hypothesis import strategies as st


def log_of(times, **options):
    return read_events(
        {"account": ["a"] * len(times), "item": ["x"] * len(times), "time": times}, ReadOptions(**options)
    )


def clock(times, **options):
    log = log_of(times, **options)
    return [iso(each) for each in log.time[np.argsort(log.row)]]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-25T21:05:00.000",
        "2024-03-25 21:05",
        "2024-03-25T21:05:00Z",
        "2024-03-25 21:05:00 +0100",
        "2024-03-25 21:05:00 UTC",
        "2024-03-25T21:05:00+01:00[Europe/Paris]",
        "2024/3/25 21:05",
        "2024年3月25日 21:05",
        "25.03.2024, 21:05:00",
        "25/3/24 21:05",
        "3/25/2024 9:05\u202fPM",
        "03-25-2024 09:05:00 p.m.",
        "25-Mar-2024 21:05",
        "25 March 2024 21:05 CET",
        "March 25th, 2024 at 9:05pm",
        "Mon, 25 Mar 2024 21:05:00 GMT",
        "Mon Mar 25 21:05:00 2024",
        "Mon Mar 25 2024 21:05:00 GMT+0100 (Central European Standard Time)",
        "20240325T210500Z",
        "20240325210500",
        202403252105,
        "1711400700",
        " 1711400700.0",
        1711400700000,
        1711400700000000,
        1711400700000000000,
        45376.878472222,
        datetime(2024, 3, 25, 21, 5),
        np.datetime64("2024-03-25T21:05", "ns"),
    ],
)
def test_spellings(spelling):
    assert clock([spelling]) == ["2024-03-25T21:05:00"]
    assert iso(moment(spelling)) == "2024-03-25T21:05:00"


@pytest.mark.parametrize(
    "spelling", ["2024-03-25", "20240325", 20240325, "Mar 25, 2024", date(2024, 3, 25), "25.3.2024"]
)
def test_a_date_alone_belongs_to_no_zone(spelling):
    assert clock([spelling], timezone="America/Chicago") == ["2024-03-25T00:00:00"]


def test_noon_midnight_and_mixed_spellings():
    times = ["3/25/2024 12:05 AM", "3/25/2024 12 PM", "2024-03-25 24:00", "1711400700", "3/26/2024"]
    hours = ["25T00:05:00", "25T12:00:00", "26T00:00:00", "25T21:05:00", "26T00:00:00"]
    assert clock(times) == [f"2024-03-{each}" for each in hours]


@pytest.mark.parametrize(
    "bad",
    [
        "soon",
        "2024-02-30",
        "2024-03-25 25:00",
        "2024-03-25 10:61",
        "21:05",
        "March 2024",
        "25 March",
        "1.71E+09",
        "3",
    ],
)
def test_nothing_is_guessed(bad):
    with pytest.raises(InputError, match="row 1"):
        clock(["2024-03-25 10:00", bad])


def test_day_or_month_first():
    assert clock(["01/02/2024", "13/02/2024"])[0] == "2024-02-01T00:00:00"
    assert clock(["01/02/2024", "02/13/2024"])[0] == "2024-01-02T00:00:00"
    assert clock(["01/01/2024"]) == ["2024-01-01T00:00:00"]
    assert clock(["01/02/2024"], date_order="month-first") == ["2024-01-02T00:00:00"]
    with pytest.raises(InputError, match=r"cannot be told apart.*--date-order day-first"):
        clock(["01/02/2024", "03/04/2024"])
    with pytest.raises(InputError, match=r"row 0 has '13/02/2024' and .*row 1 has '02/13/2024'"):
        clock(["13/02/2024", "02/13/2024"])
    with pytest.raises(InputError, match="--date-order year-first"):
        clock(["24-03-02", "24-03-14"])


def test_the_order_of_dates_is_settled_across_batches():
    column = pa.chunked_array([["01/02/2024"], ["13/02/2024"]])
    assert iso(read_time_column(column, {}, str).seconds[0]) == "2024-02-01T00:00:00"


def test_patterns_and_units():
    assert clock(["25|03|2024 21h05"], time_format="%d|%m|%Y %Hh%M") == ["2024-03-25T21:05:00"]
    assert clock([3, 4.5], time_unit="days") == ["1970-01-04T00:00:00", "1970-01-05T12:00:00"]
    assert clock([1500], time_unit="ms") == ["1970-01-01T00:00:01.500000"]
    with pytest.raises(InputError, match="--time-unit"):
        clock([1, 2, 3])


@pytest.mark.parametrize(
    ("day", "hour"),
    [
        ("25/03/2024", "9:05 PM"),
        ("20240325", "21:05"),
        (20240325, "21:05:00"),
        (date(2024, 3, 25), time(21, 5)),
        (datetime(2024, 3, 25), timedelta(hours=21, minutes=5)),
        ("2024-03-25", "2024-03-25 21:05"),
    ],
)
def test_separate_date_and_time_columns(day, hour):
    log = read_events(pd.DataFrame({"account": ["a"], "item": ["x"], "Date": [day], "Time": [hour]}))
    assert iso(log.time[0]) == "2024-03-25T21:05:00"


def test_an_evening_habit_stays_put_when_the_clocks_change():
    evenings = ["2024-03-30T21:00:00", "2024-03-31T21:00:00"]
    utc = ["2024-03-30 20:00", "2024-03-31 19:00"]
    assert clock(["2024-03-30T21:00+01:00", "2024-03-31T21:00+02:00"]) == evenings
    assert (
        clock([datetime(2024, 3, 29 + n, 21, tzinfo=timezone(timedelta(hours=n))) for n in (1, 2)])
        == evenings
    )
    assert clock(pd.to_datetime(utc, utc=True).tz_convert("Europe/Paris")) == evenings
    for times in (
        utc,
        pd.to_datetime(utc),
        [1711828800, 1711911600],
        ["2024-03-30T15:00-05:00", "2024-03-31T19:00Z"],
    ):
        assert clock(times, timezone="Europe/Paris") == evenings
    with pytest.raises(InputError, match="abbreviation"):
        clock(["2024-03-30 15:00 CST"], timezone="Europe/Paris")


@pytest.mark.parametrize(
    ("times", "options", "asked", "local"),
    [
        (["13/02/2024"], {}, "01/03/2024 10:00", "2024-03-01T10:00:00"),
        (["2024-02-01 10:00"], {"timezone": "Asia/Tokyo"}, "2024-03-01 10:00", "2024-03-01T10:00:00"),
        (["2024-02-01 10:00"], {"timezone": "Asia/Tokyo"}, "3/13/2024 8 pm", "2024-03-13T20:00:00"),
        (["2024-02-01 10:00"], {"timezone": "Asia/Tokyo"}, "2024-03-01T10:00Z", "2024-03-01T19:00:00"),
        (["2024-02-01T10:00+09:00"], {}, "2024-03-01T10:00Z", "2024-03-01T19:00:00"),
        (["2024-02-01T10:00+09:00"], {}, "2024-03-01 10:00", "2024-03-01T10:00:00"),
        ([1711828800], {}, "2024-04-01T10:00+02:00", "2024-04-01T08:00:00"),
        ([1], {"time_unit": "days"}, "2", "1970-01-03T00:00:00"),
    ],
)
def test_a_query_is_read_by_the_logs_rule(times, options, asked, local):
    log = log_of(times, **options)
    assert iso(moment(asked, log.source["time"])) == local
    assert iso(read_queries({"account": ["a"], "time": [asked]}, log).queries.time[0]) == local


def test_times_that_we_write_read_back_the_same():
    log = log_of(["2024-10-27 00:30", "2024-10-27 01:30", "2024-07-01 12:00"], timezone="Europe/Paris")
    assert clock(log.to_frame().time.astype(str).tolist(), timezone="Europe/Paris") == [
        "2024-10-27T02:30:00",
        "2024-10-27T02:30:00",
        "2024-07-01T14:00:00",
    ]


def test_stray_dates_are_skipped_or_pointed_out():
    usual = [f"2024-03-{day:02}" for day in range(1, 29)]
    log = log_of([*usual, "1970-01-01", "0001-01-01", "NULL", "2004-03-01"])
    assert log.source["skipped"] == {"no time": 1, "placeholder date, such as 1970-01-01": 2}
    assert "1 event, such as 2004-03-01" in describe(log)[-1]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1)),
    st.sampled_from([None, UTC, timezone(timedelta(hours=-3.5))]),
    st.sampled_from([{}, {"clock": "+05:45"}, {"clock": "Europe/London"}]),
)
def test_one_time_and_a_column_of_times_agree(instant, zone, rule):
    text = instant.replace(tzinfo=zone).isoformat()
    column = read_time_column(pa.chunked_array([[text]]), rule, str).seconds[0]
    assert moment(text, rule) == pytest.approx(column, abs=1e-5, rel=0)


def test_a_column_that_is_no_time_is_refused_or_passed_over(read):
    with pytest.raises(InputError, match="holds duration"):
        clock(pd.to_timedelta([5], "D"))
    with pytest.raises(InputError, match="--date-column"):
        clock(["21:05"])
    log = read("account,item,time,sent\na,x,2024-01-01 10:00,2024-02-02\n", date_column="sent")
    assert iso(log.time[0]) == "2024-02-02T00:00:00"
