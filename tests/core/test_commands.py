"""The command line, as a user meets it."""

import io
import subprocess
import sys

import housemates
import pandas as pd
import pytest
from housemates.api import Fit
from housemates.inference.processes import assemble

HEAVY = {"jax", "numpyro", "flax", "arviz", "matplotlib", "numba"}


@pytest.fixture
def folder(tmp_path, monkeypatch, small_events, planted_fit):
    monkeypatch.chdir(tmp_path)
    small_events.to_csv("events.csv", index=False)
    planted_fit.save("model.nc")
    return tmp_path


def table(finished):
    assert finished.code == 0, finished.err
    return pd.read_csv(io.StringIO(finished.out))


def test_fit_says_what_it_did_and_keeps_standard_output_for_tables(command, folder):
    (folder / "fit.toml").write_text('model = "ease"\n[settings]\npenalty = 5\n')
    done = command(
        "fit", "events.csv", "-o", "ease.nc", "--config", "fit.toml", "--set", "penalty=7.5", "--hold-out"
    )
    assert (done.code, done.out) == (0, "")
    for words in ("Columns taken", "of events are repeats", "Set aside", "Saved ease.nc"):
        assert words in done.err
    assert housemates.load("ease.nc").settings["penalty"] == 7.5
    assert command("fit", "events.csv", "-o", "ease.nc", "--model", "ease", "--quiet").err == ""


def test_each_verb_prints_what_python_returns(command, folder, planted_fit):
    item, at = planted_fit.log.items.ids[0], "2025-01-01 20:00"
    (folder / "deny.txt").write_text(f"{item}\n")
    verbs = {
        ("people", "--by", "account"): planted_fit.people(by="account"),
        ("people", "--account", "home-01"): planted_fit.people("home-01"),
        ("assign",): planted_fit.assign(),
        ("who", "--account", "home-01", "--at", at): planted_fit.who("home-01", at),
        ("recommend", "--all", "--per-person", "--deny", "deny.txt"): planted_fit.recommend(
            per_person=True, deny=[item]
        ),
        ("recommend", "--with", item, "-k", 3, "--explain"): planted_fit.recommend(
            items=item, k=3, explain=True
        ),
    }
    for (verb, *options), expected in verbs.items():
        printed = table(command(verb, "model.nc", *options))
        pd.testing.assert_frame_equal(
            printed, pd.read_csv(io.StringIO(expected.to_csv(index=False))), check_dtype=False
        )


def test_a_queries_file_is_answered_in_the_format_asked_for(command, folder):
    (folder / "queries.csv").write_text("query,account,person\nfirst,home-01,2\nsecond,stranger,\n")
    done = command("recommend", "model.nc", "--queries", "queries.csv", "-k", 2, "-o", "lists.parquet")
    assert "1 of 2 accounts" in done.err
    lists = pd.read_parquet("lists.parquet")
    assert lists["query"].tolist() == ["first", "first", "second", "second"]
    assert lists["known_account"].tolist() == [True, True, False, False]


def test_a_model_of_one_account_needs_none_named(command, folder, small_events):
    housemates.fit(small_events[["item", "time"]], "unigram").save("one.nc")
    assert table(command("recommend", "one.nc"))["known_account"].tolist() == [True] * 10


def test_update_reports_what_it_changed(command, folder):
    (folder / "new.csv").write_text("account,item,time\nnew home,New Film,2025-02-01 20:00\n")
    done = command("update", "model.nc", "new.csv", "--forget", "home-01", "-o", "new.nc")
    assert "Added 1 event, 1 new account and 1 new item" in done.err
    assert set(table(command("people", "new.nc"))["account"]) & {"home-01", "new home"} == {"new home"}


@pytest.mark.parametrize(
    "words, message",
    [
        ("fit events.csv -o events.csv", "also an input"),
        ("fit events.csv -o nowhere/model.nc", "does not exist"),
        ("fit gone.csv -o new.nc --model unigram", "gone.csv"),
        ("fit events.csv -o new.nc --set clock", "NAME=VALUE"),
        ("fit events.csv -o new.nc --score-persons", "--person-column"),
        ("fit events.csv -o -", "standard output"),
        ("report model.nc -o -", "standard output"),
        ("update model.nc events.csv -o model.nc", "also an input"),
        ("update model.nc --forget nobody -o new.nc", "no account 'nobody'"),
        ("recommend model.nc --queries events.csv -o events.csv", "also an input"),
        ("recommend model.nc", "Say whom"),
        ("recommend model.nc --account home-01 --at teatime", "teatime"),
        ("assign model.nc -o out.doc", "End its name"),
        ("people events.csv", "not a housemates model"),
    ],
)
def test_a_mistake_exits_with_2_and_changes_nothing(command, folder, words, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = command(*words.split(), "--quiet")
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_ctrl_c_leaves_an_earlier_result(command, folder, monkeypatch):
    def interrupted(fit, account):
        yield pd.DataFrame({"half": [1]})
        raise KeyboardInterrupt

    (folder / "out.csv").write_text("earlier")
    monkeypatch.setattr(Fit, "assign", interrupted)
    assert command("assign", "model.nc", "-o", "out.csv").code == 130
    assert (folder / "out.csv").read_text() == "earlier"


def test_a_closed_pipe_ends_the_command_quietly(folder):
    words = [sys.executable, "-m", "housemates.cli", "assign", "model.nc"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    "words, unwanted",
    [("--help", {*HEAVY, "pandas", "scipy", "h5py"}), ("recommend model.nc --all", {*HEAVY, "xarray"})],
)
def test_commands_import_only_what_they_need(folder, words, unwanted):
    python = [sys.executable, "-X", "importtime", "-m", "housemates.cli"]
    done = subprocess.run([*python, *words.split()], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & unwanted


def test_the_demo_shows_true_and_found_persons_and_two_lists(command, folder, small_events, monkeypatch):
    # The other tests have compiled the sampler for a log of this size.
    monkeypatch.setattr("housemates.data.simulate.simulate", lambda *_, **__: small_events.copy())
    done = command("demo", "--sweeps", 20, "-o", "demo.nc")
    assert done.code == 0
    assert "true_persons" in done.out
    assert done.out.count("is here with probability") == 2
    assert housemates.load("demo.nc").log.person is None


def test_no_control_character_reaches_a_terminal(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nasty = "\x1b]0;title\x07\x9b2J"
    events = pd.DataFrame(
        {"account": "a", "item": [nasty, *["a plain name"] * 99], "time": range(10**9, 10**9 + 100)}
    )
    events.assign(**{nasty: 1}).to_csv("events.csv", index=False)
    shown = [
        command("inspect", "events.csv"),
        command("fit", "events.csv", "-o", f"{nasty}.nc", "--model", "unigram", "--hold-out"),
        command("compare", f"{nasty}.nc"),
        command("people", f"{nasty}.gone"),
    ]
    assert [done.code for done in shown] == [0, 0, 0, 2], shown
    assert nasty in command("recommend", f"{nasty}.nc").out  # a pipe gets the id as it is
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for done in [*shown, command("recommend", f"{nasty}.nc")]:
        assert r"\x1b]0;title\x07\x9b2J" in done.out + done.err
        assert not set(done.out + done.err) & set("\x1b\x07\x9b")


@pytest.mark.parametrize("address", ["node0", "node0:", ":7000", "node0:port", "node0:70000", "[::1]"])
def test_a_coordinator_needs_a_port(command, address, tmp_path, monkeypatch):
    monkeypatch.setattr("jax.distributed.initialize", None)
    several = ("--coordinator", address, "--processes", 2, "--process", 0)
    done = command("fit", "events", "-o", tmp_path / "model.nc", *several)
    assert done.code == 2 and "needs a host and a port" in done.err


def test_the_coordinator_binds_an_address_but_not_a_name(monkeypatch):
    bound = []
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **named: bound.extend(named.values()))
    addresses = ["localhost:7000", "127.0.0.1:7000", "[::1]:7000"]
    for address in ["node0:7000", *addresses]:
        assemble(address, 2, 0)
    assert bound == [None, *addresses]
