"""The benchmarks run and fill their table. What they measure is not judged here."""

import io

import pandas as pd
import pytest
from housemates.data.reading import read_events
from housemates.experiments.benchmarks.waiting import netflix_export


def test_each_row_has_our_figure_beside_the_peers(command):
    pytest.importorskip("tomotopy", exc_type=ImportError)
    pytest.importorskip("implicit")
    names = ["rates", "convergence", "serving"]
    result = command("benchmark", *names, "--size", 0.004, "--models", "lda", "--topics", 4)
    table = pd.read_csv(io.StringIO(result.out))
    assert list(table.benchmark.unique()) == names
    assert table[["ours", "theirs", "ratio"]].notna().all(axis=None)
    assert set(table.peer.str.split(",").str[0]) == {"tomotopy", "implicit"}


def test_the_large_log_needs_no_peer(command):
    result = command("benchmark", "large", "--size", 0.0001, "--models", "lda", "basket")
    assert pd.read_csv(io.StringIO(result.out)).work.tolist() == ["lda, whole sweeps"]


def test_any_model_is_served_in_every_shape(command):
    pytest.importorskip("tomotopy", exc_type=ImportError)
    pytest.importorskip("implicit")
    result = command("benchmark", "serving", "--size", 0.004, "--models", "fixed-persons", "rules")
    table = pd.read_csv(io.StringIO(result.out))
    assert (
        table[table.unit == "µs"].work.str.split(",").str[0].tolist() == ["fixed-persons"] * 6 + ["rules"] * 6
    )


def test_the_simulated_export_is_read_as_one_households_shows(tmp_path):
    netflix_export(400).to_csv(tmp_path / "log.csv", index=False)
    log = read_events(tmp_path / "log.csv")
    assert (len(log), len(log.accounts), len(log.persons)) == (400, 1, 4)
    assert len(log.items) <= 40 and "device" in log.cues and "duration" in log.numbers


def test_an_unknown_model_is_refused_at_once(command):
    result = command("benchmark", "rates", "--models", "lda", "als")
    assert result.code == 2 and "no model named 'als'" in result.err


def test_an_unknown_benchmark_is_named(command):
    result = command("benchmark", "speed")
    assert result.code == 2 and "rates" in result.err
