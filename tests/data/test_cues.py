from pathlib import Path

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.cli.main import main
from housemates.data.arrays import events_from_arrays, events_to_arrays, log_from_arrays, log_to_arrays
from housemates.data.asking import one_query, read_queries
from housemates.data.errors import InputError
from housemates.data.joining import forget, join
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from numpy.testing import assert_array_equal

EVENTS = """account,item,time,Room/Floor,device,Duration,volume
b,x,2024-01-03,den,tv,1:00:30,7
a,y,2024-01-02,,pc,95.5,
a,x,2024-01-01,attic,,,-2
"""
EXTRA = ["Room/Floor", "device", "duration", "volume"]


@pytest.fixture
def log(read):
    return read(EVENTS, cues=["Room/Floor"], numbers=["volume"])


def test_cues_and_numbers_stay_with_their_events(log):
    rows = [["den", "tv", 3630, 7], ["-", "pc", 95.5, "-"], ["attic", "-", "-", -2]]
    saved = log_from_arrays(log_to_arrays(log))
    for each, expected in (
        (saved, rows),
        (events_from_arrays(events_to_arrays(log.take(log.row > 0)), saved), rows[1:]),
        (forget(log, ["a"])[0], rows[:1]),
    ):
        assert each.to_frame()[EXTRA].to_numpy(object, na_value="-").tolist() == expected
    assert forget(log, ["a"])[0].cues["Room/Floor"].vocabulary.ids.tolist() == ["den"]


def test_new_events_are_read_with_the_logs_columns(log, read):
    joined = join(log, read("account,item,time,room/floor,volume\nc,x,2024-02-01,cellar,3\n", like=log)).log
    last = joined.to_frame()[EXTRA].to_numpy(object, na_value="-")[-1]
    assert last.tolist() == ["cellar", "-", "-", 3]


def test_queries_carry_what_the_log_has(log):
    values = {"Room/Floor": "den", "Duration": "2:00", "volume": 4}
    alone = one_query(log, "a", device="tv", cues=values).queries
    table = read_queries(pd.DataFrame([values | {"account": "a", "device": "tv"}]), log).queries
    for queries in (alone, table):
        assert {name: each.tolist() for name, each in (queries.cues | queries.numbers).items()} == dict(
            zip(EXTRA, [[1], [1], [120], [4]], strict=True)
        )
    assert "'shed' is not in" in one_query(log, "a", cues={"Room/Floor": "shed"}).notes[0]
    with pytest.raises(InputError, match="no cue 'rom'"):
        one_query(log, "a", cues={"rom": "den"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cues": ["time"]}, "kept for a role"),
        ({"numbers": ["device"]}, "kept for a role"),
        ({"cues": "volume", "numbers": "volume"}, "both"),
        ({"cues": ["mood"]}, "no column 'mood' for --cue"),
        ({"numbers": ["Room/Floor"]}, "line 2: 'den' is not a number"),
        ({"duration_column": "device"}, "line 2: 'tv' is not a duration"),
    ],
)
def test_bad_columns_are_refused(options, message, read):
    with pytest.raises(InputError, match=message):
        read(EVENTS, **options)


def test_a_duration_that_was_only_recognised_may_be_something_else(read):
    log = read("account,item,duration\na,x,2 Seasons\n")
    assert not log.numbers and "'duration' was not used" in log.source["notes"][0]


def test_durations_in_a_frame(read):
    frame = pd.DataFrame({"account": "a", "item": ["x", "y"], "duration": pd.to_timedelta(["90s", None])})
    assert_array_equal(read(frame).numbers["duration"], [90, np.nan])


def test_the_command_line_takes_several_cues(save, capsys):
    assert main(["inspect", str(save(EVENTS)), "--cue", "volume", "--cue", "Room/Floor"]) == 0
    assert "Columns not used" not in capsys.readouterr().out


def test_the_device_of_a_format_1_file_is_a_cue():
    log = housemates.load(Path(__file__).parents[1] / "core/saved/unigram.nc").log
    assert len(log.cues["device"].codes) == len(log) and len(log.cues["device"].vocabulary) > 1
    held = events_from_arrays({"item": log.item[:2], "device": np.array([1, 0])}, log)
    assert held.cues["device"].codes.tolist() == [1, 0]


def test_a_point_that_may_set_thousands_apart_is_not_guessed(tmp_path):
    def durations(*cells):
        (path := tmp_path / "events.csv").write_text(
            "\n".join(["item;duration", *(f"a;{each}" for each in cells)])
        )
        return sorted(read_events(path, ReadOptions(duration_column="duration")).numbers["duration"])

    assert durations("634.000", "2.640") == durations("634", "2.64") == [2.64, 634]
    with pytest.raises(InputError, match=r"line 3: the point in '2\.640'"):
        durations("634", "2.640")
