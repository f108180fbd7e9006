"""What the plots show, and that they leave Matplotlib as they found it."""

import io
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from housemates import InputError, compare, plots
from housemates.diagnostics.plots.style import literal
from pytest import approx

NAMES = ["$5 or $6", r"$\frac{$", r"a \$ b", "千と千尋", "<b>&amp;", "_hidden"]


def texts(figure):
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg")
    return {
        "".join(each.itertext()) for each in ElementTree.fromstring(drawn.getvalue()).iterfind(".//{*}text")
    }


@pytest.fixture(scope="module")
def shared(tested_fit):
    return tested_fit.people(by="account").query("persons > 1").account.iloc[0]


def test_traces_show_every_chain(tested_fit):
    trace, ranks = plots.traces(tested_fit).axes
    assert [line.get_ydata().tolist() for line in trace.lines] == tested_fit.scalars["log_joint"].tolist()
    assert sum(stairs.get_data().values for stairs in ranks.patches) == approx(2)


def test_curves_are_per_event_and_end_where_each_run_did(tested_fit):
    elbo = np.array([[-9.0, -8, -7], [-9, -7, np.nan]]) * len(tested_fit.log)
    lines = plots.elbo(replace(tested_fit, curves={"elbo": elbo})).axes[0].lines
    assert [line.get_ydata().tolist() for line in lines] == [[-9, -8, -7], [-9, -7]]
    assert plots.training(tested_fit).axes[0].lines[-1].get_xdata()[0] == 2
    lines = plots.speed({"gibbs": tested_fit, "svi": tested_fit}).axes[0].lines
    assert len(lines) == 4 and lines[1].get_ydata() == approx(
        tested_fit.curves["held_out"][1] / len(tested_fit.held_out)
    )


def test_person_counts_are_the_posterior(tested_fit, shared):
    table = tested_fit.people(by="account").set_index("account").filter(regex=r"probability_\d$")
    for account, expected in ((None, table.mean()), (shared, table.loc[shared])):
        bars = plots.person_counts(tested_fit, account).axes[0].patches
        assert [bar.get_height() for bar in bars[:4]] == approx(expected.tolist(), abs=1e-3)


def test_a_timeline_has_each_persons_events_in_a_colour_of_their_own(tested_fit, shared):
    lines = plots.timeline(tested_fit, shared).axes[0].lines
    persons = tested_fit.assign(shared).groupby("person").time
    assert len({line.get_color() for line in lines}) == len(persons)
    for line, (_, times) in zip(lines, persons, strict=True):
        assert np.sort(line.get_xdata()) == approx(np.sort(matplotlib.dates.date2num(times)), abs=1e-6)


def test_profiles_show_weekdays_devices_and_top_items(tested_fit, shared):
    _, weekday, _, devices, items = plots.profiles(tested_fit, shared).axes[:5]
    events = tested_fit.assign(shared).query("person == 1")
    assert [bar.get_height() for bar in weekday.patches] == np.bincount(
        events.time.dt.day_of_week, minlength=7
    ).tolist()
    counts = events["item"].value_counts()
    assert [counts[text.get_text()] for text in items.texts] == counts.head(6).tolist()
    shares = tested_fit.log.to_frame().loc[events["row"], "device"].value_counts(normalize=True)
    shown = {
        text.get_text(): bar.get_width() for text, bar in zip(devices.texts, devices.patches, strict=True)
    }
    assert shown == approx(shares[shares > 0].to_dict())


def test_each_planted_topic_shows_one_genre(tested_fit):
    log = tested_fit.log
    panels = plots.topics(tested_fit, items=3).axes
    genres = [
        set(log.item_category[log.items.codes(text.get_text() for text in each.texts)]) for each in panels
    ]
    assert sorted(map(tuple, genres)) == [(genre,) for genre in range(6)]


def test_names_stay_text_and_raise_no_warning(tested_fit, unigram_fit):
    ids = tested_fit.log.items.ids
    titles = pd.DataFrame({"item": ids, "title": np.resize(NAMES, len(ids))})
    settings = dict(matplotlib.rcParams)
    figure = plots.topics(tested_fit, titles, count=2, items=20)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert set(NAMES) <= texts(figure)
    assert set(NAMES[:2]) <= texts(plots.scores(compare({NAMES[0]: tested_fit, NAMES[1]: unigram_fit})))
    assert f" {NAMES[5]}" in texts(plots.speed({NAMES[5]: tested_fit}))
    assert dict(matplotlib.rcParams) == settings


def test_long_and_unprintable_names_are_tamed():
    assert literal("a\nb\x00c") == "a b c"
    assert literal("x" * 9, 5) == "xxxx…" and literal("千" * 9, 5) == "千千…" and literal("") == ""


@pytest.mark.parametrize("time", ["none", "dates", "one instant"])
def test_accounts_are_drawn_whatever_the_times(tested_fit, shared, time):
    seconds = tested_fit.log.time
    seconds = {"none": None, "dates": seconds // 86400 * 86400, "one instant": seconds * 0}[time]
    fit = replace(tested_fit, log=replace(tested_fit.log, time=seconds))
    assert "time of day" not in texts(plots.timeline(fit, shared))
    assert ("Weekday" in texts(plots.profiles(fit, shared, items=1))) == (time != "none")


def test_a_plot_that_does_not_apply_says_why(unigram_fit, tested_fit):
    for plot in (
        plots.traces,
        plots.elbo,
        plots.progress,
        plots.training,
        plots.speed,
        plots.topics,
        plots.person_counts,
    ):
        with pytest.raises(InputError):
            plot(unigram_fit)
    with pytest.raises(InputError, match="no account 'nobody'"):
        plots.timeline(tested_fit, "nobody")


def test_pyplot_is_never_loaded(tested_fit, tmp_path):
    tested_fit.save(tmp_path / "fit.nc")
    script = (
        "import sys, housemates; housemates.plots.training(housemates.load('fit.nc')).savefig('loss.pdf');"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "loss.pdf").read_bytes().startswith(b"%PDF")
