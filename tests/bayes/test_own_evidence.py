"""One file outside the package adds a kind of evidence, and every answer honours it."""

from pathlib import Path

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.errors import InputError
from housemates.models import household

WITH_LENGTHS, EXPONENTIAL = (
    Path(__file__).with_name(f"{name}.py") for name in ("with_lengths", "exponential_length")
)
MINUTES, QUICK = np.array([2.0, 150.0]), {"topics": 2, "chains": 1, "sweeps": 40}


def plays(accounts, days, seed):
    """One play a day. Even accounts have two persons, whom only their plays' lengths tell apart."""
    rng, account, day = (
        np.random.default_rng(seed),
        np.repeat(accounts, len(days)),
        np.tile(days, len(accounts)),
    )
    person = np.maximum(rng.integers(2, size=len(day)), account % 2)
    return pd.DataFrame(
        {
            "account": account,
            "item": (day + 7 * account) % 80,
            "time": pd.Timestamp("2024-01-01 18:00") + pd.to_timedelta(24 * day + rng.random(len(day)), "h"),
            "duration": np.round(60 * MINUTES[person] * rng.lognormal(0, 0.2, len(day))),
        }
    )


EARLY = plays(np.arange(4), np.arange(50), 0)
LATER = pd.concat([plays([0, 1], np.arange(50, 60), 1), plays([4], np.arange(50), 2)])


def wrongly_paired(fit):
    """The greatest share, in any account, of pairs of plays joined or parted against their lengths."""
    log, label = fit.log, fit.labelling.label
    is_long = log.numbers["duration"] > 900
    wrong = np.equal.outer(is_long, is_long) != np.equal.outer(label, label)
    return max(wrong[np.ix_(own, own)].mean() for own in log.account == np.unique(log.account)[:, None])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The second is a whole copy of `household`, with a class pasted in, two priors and one more line."""
    source = Path(household.__file__).read_text("utf-8") + EXPONENTIAL.read_text("utf-8")
    for line, more in {
        "    discount: ": "    pace_shape: Positive = 1.0\n    pace_rate: Positive = dist.LogNormal(2, 1)\n",
        "    return Evidence(": "    found.append(ExponentialLength())\n",
    }.items():
        assert source.count(line) == 1
        source = source.replace(line, more + line)
    (path := tmp_path_factory.mktemp("own") / "paced.py").write_text(source, "utf-8")
    return {"length_mean": WITH_LENGTHS, "pace": path}


@pytest.fixture(scope="module", params=["length_mean", "pace"])
def case(request, files):
    """The new parameter's name, the model's file, and its fit. The manual's worked page fits one by SVI."""
    name = request.param
    return name, files[name], housemates.fit(EARLY, files[name], **QUICK)


def test_nothing_else_tells_these_persons_apart():
    assert wrongly_paired(housemates.fit(EARLY, **QUICK)) > 0.4


def test_the_fit_finds_the_persons(case):
    assert case[2].model == ("household" if case[0] == "pace" else "shared-account")
    assert wrongly_paired(case[2]) < 0.05


def test_who_reads_a_querys_length(case):
    fit = case[2]
    first = fit.log.account == 0
    is_long = fit.log.numbers["duration"][first] > 900
    for minutes, plays_like in zip(MINUTES, (~is_long, is_long), strict=True):
        person = fit.labelling.number[np.bincount(fit.labelling.label[first][plays_like]).argmax()]
        asked, plain = fit.who(0, cues={"duration": 60 * minutes}), fit.who(0)
        chances = [each["probability"][each["person"] == person].sum() for each in (plain, asked)]
        assert chances[0] < 0.7 and chances[1] > 0.85


def test_update_sorts_new_plays_and_splits_a_new_account(case):
    updated = case[2].update(LATER)
    assert len(updated.log) == len(EARLY) + len(LATER) and wrongly_paired(updated) < 0.05
    assert updated.posterior[case[0]].sizes["person"] == 8


def test_the_posterior_has_each_persons_parameter(case):
    name, _, fit = case
    drawn, person = fit.posterior[name], fit.labelling.persons(fit.log)
    assert drawn.dims == ("chain", "draw", "person")
    log_minutes = drawn if name == "length_mean" else -np.log(drawn)
    expected = np.bincount(person, np.log(fit.log.numbers["duration"] / 60)) / np.bincount(person)
    np.testing.assert_allclose(log_minutes.mean(("chain", "draw")), expected, atol=0.5)
    assert (log_minutes.std("draw") > 0.01).all()
    assert name == "length_mean" or fit.trace["pace_rate"].std() > 0


def test_a_saved_fit_needs_the_file_only_for_answers_that_run_it(case, tmp_path):
    _, file, fit = case
    fit.save(path := tmp_path / "own.nc")
    bare, whole = housemates.load(path), housemates.load(path, model_file=file)
    assert bare.people().equals(fit.people()) and bare.assign().equals(fit.assign())
    asked = {"cues": {"duration": 120}}
    for answer in (
        lambda each: each.who(0, **asked),
        lambda each: each.recommend(0, **asked),
        lambda each: each.update(LATER).assign(),
        lambda each: each.posterior,
    ):
        with pytest.raises(InputError, match=r"Length, from its own model file.*--model-file"):
            answer(bare)
        assert answer(whole).equals(answer(fit))
    bare.save(path)
    assert housemates.load(path, model_file=file).who(0, **asked).equals(fit.who(0, **asked))
    with pytest.raises(InputError, match=r"household\.py is not the .* that this fit was made with"):
        housemates.load(path, model_file=household.__file__)


def test_the_commands_take_the_file(command, tmp_path):
    for name, frame in {"early": EARLY, "later": LATER}.items():
        frame.to_parquet(tmp_path / f"{name}.parquet")
    model, later = tmp_path / "own.nc", tmp_path / "later.parquet"
    quick = [word for name, value in QUICK.items() for word in (f"--{name}", value)]
    assert command("fit", tmp_path / "early.parquet", "--model", WITH_LENGTHS, "-o", model, *quick).code == 0
    assert command("people", model).code == command("assign", model).code == 0
    for words in (
        ("who", model, "--account", 0, "--cue", "duration=120"),
        ("recommend", model, "--account", 0),
        ("update", model, later, "-o", tmp_path / "new.nc"),
        ("compare", model, "--events", later),
        ("report", model, "--events", later, "--no-accounts", "-o", tmp_path / "report.html"),
    ):
        refused = command(*words)
        assert refused.code and "LogLength" in refused.err and "--model-file" in refused.err, words
        assert command(*words, "--model-file", WITH_LENGTHS).code == 0, words
