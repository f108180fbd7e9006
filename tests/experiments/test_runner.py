"""The experiment runner, as a user meets it."""

import json

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.reading import read_events
from housemates.diagnostics.verdict import Verdict
from housemates.experiments import cells, runner
from housemates.experiments.definition import data_of, experiment_of, read_table
from housemates.experiments.peers import PEERS
from housemates.experiments.protocol import Protocol, Trial
from housemates.experiments.results import Results
from housemates.experiments.sbc import uniformity
from housemates.experiments.shipped import shipped
from housemates.experiments.studies import STUDIES

TABLE = {"models": ["own-counts", {"model": "ease", "choose": {"penalty": [1, 100]}}], "metrics": ["hit@5"]}


@pytest.fixture
def fits(monkeypatch):
    """The arguments of each fit that is really made. No figures are drawn, since they take longest."""
    made = []

    def recording(case, arguments, seed):
        made.append(arguments)
        return cells.run_cell(case, arguments, seed)

    monkeypatch.setattr(runner, "run_cell", recording)
    monkeypatch.setattr(Results, "figures", lambda _: {})
    return made


def test_a_file_runs_on_the_users_own_log(command, small_events, tmp_path):
    small_events.rename(columns={"account": "flat"}).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "mine.toml").write_text(
        'seeds = 2\nmetrics = ["hit@3", "new mrr", "coverage"]\ncurve = 3\n'
        '[data]\nsource = "log.csv"\naccount_column = "flat"\n'
        '[[models]]\nmodel = "unigram"\nlabel = "a|b $1"\npublished = { "hit@3" = 0.5 }\n'
        '[[models]]\nmodel = "damib"\ngrid.power = [0, 1]\n'
    )
    finished = command("experiment", tmp_path / "mine.toml", "-o", tmp_path / "out")
    assert finished.code == 0
    assert finished.out == (tmp_path / "out" / "table.md").read_text("utf-8")
    assert r"| a\|b $1 " in finished.out and "(paper 0.5)" in finished.out
    tidy = pd.read_csv(tmp_path / "out" / "results.csv")
    assert len(tidy) == 3 * 2 * 5
    assert set(tidy.dropna(subset="power")["model"]) == {"damib, power=0", "damib, power=1"}
    settings = json.loads((tmp_path / "out" / "settings.json").read_text("utf-8"))
    assert settings["models"]["damib, power=1"]["fits"][0]["settings"] == {"neighbours": 200, "power": 1}
    assert settings["versions"]["pandas"] == pd.__version__
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {"metrics.png", "top-n.png"}


def test_figures_match_a_count_by_hand():
    # Popularity is b, then a and c tied. The tests are ann's b, bob's a and cat's new z.
    rows = {"ann": "abb", "bob": "bca", "cat": "bbz"}
    frame = pd.DataFrame(
        [(who, item, f"2024-01-0{day + 1}") for who, items in rows.items() for day, item in enumerate(items)],
        columns=["account", "item", "time"],
    )
    table = {"models": ["unigram"], "metrics": ["hit@1", "hit@2", "hit@3", "repeat hit@1", "new hit@3"]}
    results = housemates.experiment(table | {"protocol": {"split": "newest", "repeats": True}}, events=frame)
    assert results.summary["value"].tolist() == pytest.approx([1 / 3, 1 / 3, 2 / 3, 1, 1 / 2])


def test_validation_chooses_the_best_setting_and_the_sign_test_sees_it(small_log):
    models = [{"label": "chosen", "choose": {"model": ["unigram", "own-counts"]}}, "unigram"]
    table = {"models": models, "metrics": ["recall@5"], "choose_by": "recall@5"}
    results = housemates.experiment(table | {"protocol": {"ask": "period", "share": 0.2}}, events=small_log)
    assert results.tidy["model_setting"][0] == "own-counts"
    assert results.tests["wins"][0] > results.tests["losses"][0]


def test_a_second_run_reuses_every_cell_and_redoes_a_damaged_one(fits, small_log, tmp_path):
    first = housemates.experiment(TABLE, tmp_path, events=small_log)
    assert len(fits) == 4
    housemates.experiment(TABLE | {"metrics": ["mrr"]}, tmp_path, events=small_log)
    assert len(fits) == 4
    next((tmp_path / "cells").iterdir()).write_bytes(b"PK\x03\x04 cut short")
    assert housemates.experiment(TABLE, tmp_path, events=small_log).tidy.equals(first.tidy)
    assert len(fits) == 5


@pytest.mark.parametrize("change", ["setting", "protocol", "seed", "data", "version"])
def test_a_change_never_reuses_a_result(fits, small_log, tmp_path, monkeypatch, change):
    table = {"models": ["damib"]}
    housemates.experiment(table, tmp_path, events=small_log)
    changes = {"setting": {"defaults": {"power": 0.5}}, "protocol": {"protocol": {"share": 0.2}}}
    table |= (changes | {"seed": {"seeds": [1]}}).get(change, {})
    if change == "version":
        monkeypatch.setitem(cells.versions(), "code", "edited")
    housemates.experiment(table, tmp_path, events=small_log.take(slice(int(change == "data"), None)))
    assert len(fits) == 2


def test_an_interrupted_run_resumes(fits, small_log, tmp_path, monkeypatch):
    recording = runner.run_cell

    def interrupted(*arguments):
        if len(fits) == 2:
            raise KeyboardInterrupt
        return recording(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "run_cell", interrupted)
        housemates.experiment(TABLE, tmp_path, events=small_log)
    resumed = housemates.experiment(TABLE, tmp_path, events=small_log)
    assert len(fits) == 4
    assert resumed.tidy.equals(housemates.experiment(TABLE, events=small_log).tidy)


@pytest.mark.parametrize("others", ['[[models]]\nmodel = "unigram"', ""])
def test_a_failed_cell_is_reported_and_loses_nothing_else(fits, command, tmp_path, others):
    (tmp_path / "a.toml").write_text(f'[[models]]\nmodel = "ease"\nmemory_gb = 0\n{others}')
    finished = command("experiment", tmp_path / "a.toml", "--quick", "-o", tmp_path)
    assert finished.code == 1
    assert "ease failed on seed 0 (test). EASE needs" in finished.out
    assert set(pd.read_csv(tmp_path / "results.csv")["model"]) == ({"unigram"} if others else set())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metric": []}, "Did you mean metrics"),
        ({"metrics": ["hit@0"]}, "no metric named"),
        ({"seeds": 0}, "count from 1"),
        ({"models": ["unigram", "eas"]}, "no model named 'eas'"),
        ({"models": ["unigram", {"model": "ease", "grid": {"penalty": [1, -1]}}]}, "penalty"),
        ({"models": [{"model": "ease", "grid": {"penalty": 1}}]}, "list of values"),
        ({"models": [{"model": "ease", "seed": 1}]}, "not set for one model"),
        ({"models": [{"label": "nameless"}]}, "needs a name"),
        ({"models": ["ease", "ease"]}, "label"),
        ({"protocol": {"splits": "date"}}, "Did you mean split"),
        ({"protocol": {"refit": "no"}}, "true or false"),
        ({"protocol": {"prepare": "ratings", "limits": {"item_share": 1}}}, "item_events"),
        ({"protocol": {"prepare": "ratings", "limits": {"item_events": "ten"}}}, "numbers"),
        ({"against": "lda"}, "against"),
        ({"study": "sbcc"}, "no study named"),
    ],
)
def test_a_mistake_is_named_before_anything_is_fitted(fits, small_log, change, message):
    with pytest.raises(housemates.InputError, match=message):
        housemates.experiment(TABLE | change, events=small_log)
    assert not fits


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_beats_popularity_on_simulated_tastes(name):
    table = {"models": [name, "unigram"], "data": {"source": "simulated", "accounts": 30}, "metrics": ["mrr"]}
    results = housemates.experiment(table)
    if results.notes:
        pytest.skip("the peers extra is not installed")
    assert results.summary["value"][0] > 1.2 * results.summary["value"][1]


def test_a_missing_peer_is_noted_and_the_rest_run(monkeypatch, small_log):
    monkeypatch.setitem(PEERS, "implicit-als", PEERS["implicit-als"]._replace(library="not_installed"))
    results = housemates.experiment({"models": ["implicit-als", "unigram"]}, events=small_log)
    assert "housemates" in results.notes[0] and not results.failures
    assert set(results.summary["model"]) == {"unigram"}


@pytest.mark.parametrize("name", shipped())
def test_every_shipped_experiment_is_listed_and_well_formed(command, name):
    assert name in command("experiment").out
    table = read_table(name)
    if "study" in table:
        assert table["study"] in STUDIES
    else:
        assert len(experiment_of(table, data_of(table, "simulated")).entries) > 1


@pytest.mark.parametrize("name", ["shared-account-paper", "attention-fm-paper"])
def test_each_papers_quick_form_runs_on_simulated_data(name):
    results = housemates.experiment(name, quick=True)
    assert not results.failures
    hits = results.summary.query("metric == 'hit@10'")
    assert len(hits) == len(read_table(name)["models"])
    assert hits["value"].between(0, 1).all() and hits["value"].max() > 0
    assert "Data: simulated" in str(results)


def test_a_study_writes_its_table_and_figure(command, tmp_path):
    (tmp_path / "a.toml").write_text('study = "assign-calibration"\n[options]\nmodel = "fixed-persons"')
    finished = command("experiment", tmp_path / "a.toml", "--quick", "-o", tmp_path)
    assert "expected calibration error" in finished.out
    assert pd.read_csv(tmp_path / "results.csv")["events"].sum() == 1800
    assert (tmp_path / "study.png").exists()


def test_log_p_and_verdicts_are_reported(monkeypatch):
    # Popularity is 3 to 1 before the tests, which are of a, b and the new z.
    frame = pd.DataFrame({"account": list("xxxyyww"), "item": list("aaaabbz"), "time": [1, 2, 3, 1, 2, 1, 2]})
    frame["time"] = pd.to_datetime(frame["time"], unit="D", origin="2024-01-01")
    monkeypatch.setattr(housemates.Fit, "verdict", lambda _: Verdict("fair", "Nearly."))
    table = {"models": ["unigram", "own-counts"], "protocol": {"split": "newest", "repeats": "keep"}}
    results = housemates.experiment(table, events=frame)
    (log_p,) = results.tidy.query("metric == 'log_p'").itertuples()
    case = Trial(read_events(frame), Protocol(split="newest")).test
    chances = housemates.fit(case.visible, "unigram", repeats=True).scores(case.queries)[0]
    assert (log_p.model, log_p.count, log_p.verdict) == ("unigram", 2, "fair")
    assert log_p.value == pytest.approx(np.log(chances / chances.sum()).mean())
    assert "| fair ×1" in str(results)


def test_the_command_lines_spellings_are_taken():
    models = [{"model": "ease", "max-items": 5}, {"model": "unigram", "repeats": "keep"}]
    data = {"source": "log.csv", "account-column": "flat", "cue": ["room"]}
    table = read_table({"data": data, "protocol": {"repeats": "drop"}, "models": models})
    defined = experiment_of(table, data_of(table))
    assert defined.data.options == {"account_column": "flat", "cues": ["room"]}
    assert [entry.protocol.repeats for entry in defined.entries] == [False, True]
    assert defined.entries[0].candidates[0][1]["max_items"] == 5


@pytest.mark.parametrize("values", [[0], [19], [0, 1], [0, 19], [9, 10]])
def test_ranks_that_hardly_vary_are_not_uniform(values):
    assert uniformity(np.resize(values, (100, 1))) < 1e-6
    assert uniformity(np.resize(values, (30, 6))) < 1e-6


def test_uniform_ranks_seldom_fail():
    rng = np.random.default_rng(0)
    for copies in (1, 6):  # the ranks of one log may be as one
        failed = [uniformity(rng.integers(20, size=(40, 1)).repeat(copies, 1)) < 0.05 for _ in range(200)]
        assert np.mean(failed) < 0.05 + 3 * (0.05 * 0.95 / 200) ** 0.5
