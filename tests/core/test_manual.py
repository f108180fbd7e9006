"""The manual's commands are the program's, and its examples work."""

import re
import shlex
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import housemates
import pandas as pd
from housemates.cli.main import build_parser
from housemates.models.catalog import MODELS, Traits

ROOT = Path(__file__).parents[2]
QUICK = {"fit": ["--sweeps", 20, "--keep-draws", 2], "report": ["--no-checks"]}


def commands_in(page):
    lines = re.findall(r"^ *housemates (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [shlex.split(line.partition(" > ")[0], comments=True) for line in lines if line[0].islower()]


def test_every_command_in_the_manual_parses():
    commands = [
        words for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] for words in commands_in(page)
    ]
    parser = build_parser()
    assert {parser.parse_args(words).run.__module__.rpartition(".")[2] for words in commands} > {"fit", "who"}


def test_the_tutorial_and_the_examples_on_the_demo_run(command, small_events, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = small_events.assign(account=small_events["account"].str.replace("-", "-0"))
    for name in ("events.csv", "demo.csv"):
        events.to_csv(name, index=False)
    for words in commands_in(ROOT / "docs/tutorial.md"):
        done = command(*words, *([] if "unigram" in words else QUICK.get(words[0], [])))
        assert done.code == 0, done.err
    assert len(pd.read_csv("who.csv")) == len(events)
    assert "home-001" not in housemates.load("smaller.nc").log.accounts.ids

    Path("model.nc").rename("demo.nc")
    for words in commands_in(ROOT / "docs/commands.md") + commands_in(ROOT / "docs/people.md"):
        if words[1:2] == ["demo.nc"]:
            done = command(*words)
            assert (done.code, "not in the training log" in done.err) == (0, False), done.err


def test_the_readmes_python_runs(small_events, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(housemates, "fit", partial(housemates.fit, sweeps=20, keep_draws=2), raising=False)
    small_events.assign(account=small_events["account"].str.replace("-", "-0")).to_csv(
        "events.csv", index=False
    )
    names = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0], names)
    assert names["fit"].priors["hour_strength"]["distribution"] == "Gamma"


def test_the_added_model_ranks_by_recent_events(monkeypatch):
    module = ModuleType("housemates.models.baselines.trend")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], vars(module))
    traits = Traits("trend", "models.baselines.trend", "models.baselines.trend:Scorer", needs_time=True)
    monkeypatch.setitem(MODELS, "trend", traits)
    events = {
        "account": "a",
        "item": ["old", "old", "new"],
        "time": ["2020-01-01", "2020-01-02", "2024-01-01"],
    }
    assert housemates.fit(pd.DataFrame(events), "trend").top_items("stranger") == ["new", "old"]
