"""Labelling accounts that a fit never saw, in memory and from files."""

import logging
import pickle
import re
from dataclasses import replace
from pathlib import Path

import housemates
import pandas as pd
import pytest
from housemates.data import partitioning
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.data.simulate import simulate
from housemates.data.tables import pieces
from housemates.inference.evaluation.persons import account_scores
from housemates.inference.storage import read_file
from housemates.serving.label import folder, step
from housemates.serving.label.step import TABLES

ORDER = {
    "assign": ["account", "time", "item"],
    "people": ["account", "person"],
    "accounts": ["account"],
    "lists": ["account", "person", "rank"],
}


@pytest.fixture(scope="module")
def fit(quick_fit, small_events):
    secret = {name: "secret " + small_events[name].astype(str) for name in ("visit", "person", "device")}
    options = {"timezone": "Europe/Paris", "person_column": "person", "hold_out": 0.1}
    return quick_fit(small_events.assign(**secret), "household", chains=2, **options)


@pytest.fixture(scope="module")
def others():
    """Other households, with some items and devices that the fit never saw, and events at one moment."""
    events = simulate(5, events=900, items=60, genres=6, seed=1)
    return events.assign(
        account="new " + events["account"],
        device=events["account"] + events["device"],
        time=events["time"].dt.floor("h"),
    )


@pytest.fixture(scope="module")
def labelled(fit, others):
    return fit.label(others, TABLES, per_person=True, k=3)


@pytest.fixture
def job(fit, others, command, tmp_path, monkeypatch):
    """Run `label` on two files that each have some events of every account, in pieces and parts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(partitioning, "LEAST_EVENTS", 300)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 400)
    fit.save("model.nc")
    others[:250].to_csv("1.csv", index=False)
    others[250:].to_csv("2.csv", index=False)
    return lambda *words, model="model.nc": command("label", model, "1.csv", "2.csv", "-o", "out", *words)


def assert_same(found, expected, name):
    tables = [each.sort_values(ORDER[name], ignore_index=True) for each in (found, expected)]
    pd.testing.assert_frame_equal(*(each.convert_dtypes() for each in tables), check_dtype=False, atol=0)


def files_in(path):
    return {str(each): each.read_bytes() for each in Path(path).rglob("*") if each.is_file()}


def test_new_accounts_get_their_persons_in_the_tables_of_a_fit(fit, others, labelled):
    found = labelled["assign"]
    assert found[["account", "item"]].equals(others[["account", "item"]])
    assert (found["time"] == others["time"].dt.tz_localize("UTC")).all()
    codes = [pd.factorize(each)[0] for each in (others["account"], others["person"], found["person"])]
    assert account_scores(*codes)["ari"].mean() > 0.4
    for name, own in {
        "assign": fit.assign(),
        "people": fit.people(),
        "accounts": fit.people(by="account"),
    }.items():
        assert labelled[name].dtypes.equals(own.dtypes)
    assert len(labelled["lists"]) == 3 * len(labelled["people"])


def test_lists_follow_the_labelled_accounts_own_history(fit):
    events, at = fit.log.to_frame(), "2025-01-03 20:00"
    ours, theirs = fit.label(events, "lists", at=at, k=5), fit.recommend(at=at, k=5)
    assert len(ours.merge(theirs, on=["account", "item"])) > 0.7 * len(theirs)
    new = fit.label(events, "lists", new_only=True, k=5)
    assert len(new) and not len(new.merge(events, on=["account", "item"]))


def test_an_account_gets_the_same_answer_alone_in_a_block_and_after_pickling(
    fit, others, labelled, monkeypatch
):
    assert labelled["assign"]["probability"].min() < 1 < labelled["assign"]["person"].max()
    fit.recommend("home-01")
    label = pickle.loads(pickle.dumps(fit.label))
    for account in others["account"].unique()[:3]:
        alone = label(others[others["account"] == account][::-1], TABLES, per_person=True, k=3)
        for name, table in labelled.items():
            pair = alone[name], table[table["account"] == account]
            assert_same(*(each.drop(columns="row", errors="ignore") for each in pair), name)
    monkeypatch.setattr(step, "BLOCK_EVENTS", 200)
    pd.testing.assert_frame_equal(fit.label(others), labelled["assign"])


def test_a_few_events_are_read_as_the_whole_log_was(fit, others, labelled, caplog):
    times = pd.to_datetime(["2024-02-01", "2024-02-02", *["1970-01-01"] * 3])
    few = pd.DataFrame({"account": "a", "item": "tea", "time": times, "person": "A"})
    assert fit.label(few)["time"].dt.hour.tolist() == [1, 1]  # midnight in UTC, and not a date
    assert "Skipped 3 rows: placeholder date" in caplog.text
    for name, table in fit.label(few[2:], TABLES, per_person=True).items():
        assert table.empty and list(table) == list(labelled[name])


def test_files_give_the_tables_that_the_frame_gives(job, labelled):
    assert job("--lists", "--per-person", "-k", 3).code == 0
    assert len(files_in("out/assign")) > 2
    for name in TABLES:
        assert_same(pd.read_parquet(f"out/{name}"), labelled[name], name)
    assert {each.name for each in Path().iterdir()} == {"model.nc", "1.csv", "2.csv", "out"}
    assert {each.name for each in Path("out").iterdir()} == {*TABLES, "_job.json", "_SUCCESS"}


def test_rows_that_two_files_share_count_once(job, others, labelled):
    others.to_csv("1.csv", index=False)
    others[others["time"] >= others["time"].median()].to_csv("2.csv", index=False)
    assert f"Skipped {len(pd.read_csv('2.csv'))} rows: already in another file" in job().err
    assert_same(pd.read_parquet("out/people"), labelled["people"], "people")


def test_a_device_that_the_model_lacks_still_tells_rows_apart(plant, others, tmp_path):
    rows = others[:60].drop(columns="device")
    files = {"tv": rows.assign(device="tv"), "phone": rows.assign(device="phone")}
    for name, each in (files | {"other": rows.assign(account="other")}).items():
        each.to_csv(tmp_path / f"{name}.csv", index=False)
    fit = plant(read_events(rows, ReadOptions(person_column="person")))
    assert len(fit.label(tmp_path)) == 180


def test_a_stopped_job_goes_on_and_no_other_may(job, fit, altered, monkeypatch):
    write, written = folder.Folder.write, []

    def stop_at_the_second(self, part, files):
        written.append(part)
        if len(written) == 2:
            write(self, part, {"assign": files["assign"]})
            Path("out/people/.part-00001.1234.partial.parquet").touch()
            raise KeyboardInterrupt
        write(self, part, files)

    monkeypatch.setattr(folder.Folder, "write", stop_at_the_second)
    assert job().code == 130 and not Path("out/_SUCCESS").exists()
    stopped = files_in("out")
    altered(fit, "draws", topic_items=fit.draws.topic_items[:, ::-1]).save("other.nc")
    for words, model, cause in (
        (["--lists"], "model.nc", "other options"),
        (["--until", "2024-10-01"], "model.nc", "other events"),
        ([], "other.nc", "another model"),
    ):
        assert cause in job(*words, model=model).err and files_in("out") == stopped
    assert "has 1 part of them already" in job().err and written.count(written[0]) == 1
    resumed = files_in("out")
    Path("out").rename("resumed")
    assert job().code == 0 and files_in("out") == resumed


def test_a_folder_that_is_not_free_is_left_alone(job, command):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert "did not write" in job().err and files_in("out") == {"out/notes.txt": b"mine"}
    assert "would be read as events" in command("label", "model.nc", ".", "-o", "new").err
    assert "is not a folder" in command("label", "model.nc", "1.csv", "-o", "2.csv").err
    assert "has no times" in command("label", "model.nc", "1.csv", "-o", "new", "--time-column", "none").err
    assert "Add --lists" in job("-k", 3).err and not Path("new").exists()


def test_tables_are_as_private_as_the_model(job):
    Path("model.nc").chmod(0o600)
    assert job("--until", "2024-02-01").code == 0
    assert {each.stat().st_mode & 0o077 for each in [Path("out"), *Path("out").rglob("*")]} == {0}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_dask_cluster_writes_the_same_files(job, tmp_path):
    distributed = pytest.importorskip("distributed")
    assert job().code == 0
    local = files_in("out")
    Path("out").rename("local")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path / "dask",
        silence_logs=logging.ERROR,
    ) as cluster:
        assert job("--scheduler", cluster.scheduler_address).code == 0
        tasks = sum(worker.state.executed_count for worker in cluster.workers.values())
        assert tasks > len(files_in("out/assign"))
    assert files_in("out") == local


def test_a_model_that_has_forgotten_all_holds_no_account(
    fit, small_events, others, labelled, command, tmp_path
):
    def forgotten(fit):
        fit.save(tmp_path / "model.nc")
        assert command("update", tmp_path / "model.nc", "--forget-all", "-o", path).code == 0
        return {
            f"{key}/{name}": each
            for key, group in read_file(path, [])[2].items()
            for name, each in group.items()
        }

    path = tmp_path / "all.nc"
    larger, arrays = forgotten(fit.update(small_events.assign(account="one more"))), forgotten(fit)
    assert not any(re.search(b"secret|home-", each.tobytes()) for each in arrays.values())
    # No array has a place for each event, person or account. Tables of items store only what is not 0.
    grown = [name for name, each in arrays.items() if each.shape != larger[name].shape]
    assert [name for name in grown if not name.endswith(("_columns", "_values"))] == []
    for name, table in housemates.load(path).label(others, TABLES, per_person=True, k=3).items():
        pd.testing.assert_frame_equal(table, labelled[name])
    others.to_csv(later := tmp_path / "later.csv")
    for words in (
        *(
            ["people"],
            ["assign"],
            ["who", "--all"],
            ["recommend", "--with", "tea"],
            ["compare", "--events", later],
        ),
        *(["report", "-o", tmp_path / "page.html"], ["update", "--forget", "a", "-o", tmp_path / "new.nc"]),
    ):
        done = command(words[0], path, *words[1:])
        assert done.code == 2 and "forgotten all accounts" in done.err, words


def test_the_manuals_example_labels_every_event_with_any_number_of_chains():
    page, names = (Path(__file__).parents[2] / "docs/large-logs.md").read_text("utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0].replace("(12)", "(12, events=240)"), names)
    assert len(names["assigned"]) == names["tables"]["people"]["events"].sum() == 240
    assert (
        len(names["tables"]["lists"])
        == 5 * 12
        == len(names["population"].label(names["events"], "lists", k=5, chains=1))
    )
    with pytest.raises(housemates.InputError, match="--chains must"):
        names["population"].label(names["events"], chains=0)


def test_a_model_without_persons_is_refused(small_events):
    fit = housemates.fit(small_events, "unigram")
    for attempt in (lambda: fit.label(small_events), lambda: fit.update(forget_all=True)):
        with pytest.raises(housemates.InputError, match="does not tell persons apart"):
            attempt()


def test_an_anchored_fit_holds_events_to_their_known_persons(fit, others):
    """These persons are made up, so nothing but the anchors could find them."""
    events = others.assign(person=(others.groupby("account").cumcount() == 7).astype(int))
    tables = replace(fit, anchored=True).label(events, ["assign", "accounts"])
    found = events.assign(found=tables["assign"]["person"].to_numpy())
    assert (tables["accounts"]["probability_shared"] == 1).all()
    assert (found.groupby(["account", "person"])["found"].nunique() == 1).all()
    assert (found.groupby("account")["found"].nunique() == 2).all()


def test_lists_follow_on_from_events_that_are_newer_than_the_fit(fit, others):
    later = [others.assign(time=others["time"] + pd.Timedelta(weeks=weeks)) for weeks in (104, 156)]
    first, second = (fit.label(each, "lists", k=3) for each in later)
    assert (first["item"] == second["item"]).mean() > 0.8


def test_events_that_lack_what_the_fit_had_are_refused_or_named(fit, others, caplog):
    few = others.head(60).drop(columns=["person", "visit"])
    with pytest.raises(housemates.InputError, match="has no accounts"):
        fit.label(few.drop(columns="account"))
    assert len(fit.label(few.drop(columns="account"), account_column="none")) == 60
    assert "these events" not in caplog.text
    fit.label(few.drop(columns="device").assign(item="new " + few["item"].astype(str)))
    assert "read device, and these events have none" in caplog.text and "items of 100%" in caplog.text
