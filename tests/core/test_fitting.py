"""How `fit` settles its choices, and what it refuses."""

from pathlib import Path

import housemates
import numpy as np
import pytest
from housemates.inference.configuration import plan_fit
from housemates.inference.labelling.summary import number_persons
from housemates.inference.resources import with_affordable_draws
from housemates.models import shared_account

MODEL = {"model": "shared-account"}


def test_arguments_override_the_config_then_the_preset_then_the_file(tmp_path):
    config = tmp_path / "fit.toml"
    config.write_text(
        'model = "shared-account"\npreset = "paper"\nseed = 5\nuntil = "2024-06-01"\n'
        "[settings]\ntopics = 7\nsweeps = 30\nlanes = 4\n"
        '[priors]\nalpha = "Gamma(2, 4)"\nbeta = 0.5\n'
    )
    plan = plan_fit({"topics": 9, "seed": 0, "sweeps": None}, {"beta": 0.25}, config)
    settings, priors = plan.settings, plan.priors
    assert (settings.topics, plan.seed, priors.beta) == (9, 0, 0.25)
    assert (settings.sweeps, settings.lanes, priors.alpha.rate, plan.reading.until) == (
        30,
        4,
        4,
        "2024-06-01",
    )
    assert (settings.split_merge, priors.concentration) == (False, 0.003)
    assert settings.keep_draws == shared_account.Settings().keep_draws


@pytest.mark.parametrize(
    "options, message",
    [
        ({"model": "hosehold"}, "no model named 'hosehold'"),
        (MODEL | {"topcs": 3}, "Did you mean topics"),
        (MODEL | {"topics": 0}, "whole number from 1"),
        (MODEL | {"alpha": 0.1}, "is a prior"),
        (MODEL | {"priors": {"alpah": 1}}, "Did you mean alpha"),
        (MODEL | {"preset": "papre"}, "no preset"),
        (MODEL | {"seed": -1}, "seed must be"),
        (MODEL | {"config": "no such file.toml"}, "Cannot read the config"),
        (MODEL | {"anchors": True}, "--person-column"),
        (MODEL | {"topics": 10**10}, r"needs about [\d,.]+ GB"),
        ({"model": "ease", "method": "svi"}, "cannot be fitted by 'svi'"),
        ({"model": "ease", "priors": {"alpha": 1}}, "no priors"),
        ({"model": "ease", "penalty": "high"}, "must be a number"),
        ({"model": "ease", "anchors": True}, "no persons"),
        ({"model": "lda", "anchors": True}, "takes no anchors"),
        ({"model": "ease", "timezone": 1}, "`timezone` must be text"),
        ({"model": "ease", "exclude_items": 5}, "`exclude_items` must be text or a list"),
    ],
)
def test_a_mistake_is_named(small_events, options, message):
    with pytest.raises(housemates.InputError, match=message):
        housemates.fit(small_events, **options)


def test_a_copy_of_a_model_file_is_fitted_and_loads_without_it(small_events, tmp_path):
    copy = tmp_path / "mine.py"
    source = Path(shared_account.__file__).read_text()
    copy.write_text(source.replace("discount: Fraction = 0.0", "discount: Fraction = 0.25"))
    housemates.fit(small_events, copy, sweeps=20, keep_draws=2).save(tmp_path / "model.nc")
    copy.unlink()
    fit = housemates.load(tmp_path / "model.nc")
    assert (fit.model, fit.model_file, fit.priors["discount"]) == ("shared-account", "mine.py", 0.25)
    assert (fit.draws.hyperparameters["discount"] == 0.25).all()
    assert len(fit.top_items("home-01")) == 10


def test_until_and_excluded_items_never_reach_the_fit(small_events):
    dropped = small_events["item"][0]
    fit = housemates.fit(small_events, "unigram", until="2024-07-01", exclude_items=[dropped])
    assert len(fit.log) == ((small_events["time"] < "2024-07-01") & (small_events["item"] != dropped)).sum()


def test_large_draws_are_kept_in_smaller_numbers(small_log):
    small, large = (shared_account.Settings(topics=topics) for topics in (6, 50_000))
    assert with_affordable_draws(small_log, small) == small
    assert 1 <= with_affordable_draws(small_log, large).keep_draws < large.keep_draws


def test_another_seed_gives_other_draws(small_events, quick_fit):
    first, second = (quick_fit(small_events, "shared-account", seed=seed) for seed in (0, 1))
    assert not np.array_equal(first.draws.topic_items, second.draws.topic_items)


def test_a_refit_keeps_the_numbers_of_persons(planted_fit, small_events, quick_fit, altered):
    earlier = altered(planted_fit, "labelling", number=20 - planted_fit.labelling.number)
    refit = quick_fit(small_events, "household", start_from=earlier)
    both = refit.assign().merge(earlier.assign(), on=["account", "item", "time"])
    assert (both["person_x"] == both["person_y"]).mean() > 0.5  # numbered afresh, none would agree


def test_a_person_keeps_the_number_of_most_of_their_events_and_a_new_one_takes_an_unused_one(small_log):
    log = small_log.take(np.arange(10))
    labels, earlier = np.array([5, 5, 5, 5, 2, 2, 2, 0, 0, 9]), np.array([3, 3, 3, 1, 1, 1, 0, 3, 0, 0])
    label, _, number = number_persons(log, labels, earlier)
    assert number[label].tolist() == [3, 3, 3, 3, 1, 1, 1, 4, 4, 5]


def test_anchored_events_keep_their_persons_even_within_one_visit(small_events, quick_fit):
    events = small_events.assign(
        person=small_events["person"].where(small_events.index % 3 == 0), visit=small_events["time"].dt.month
    )
    fit = quick_fit(events, "household", anchors=True, person_column="person")
    known = events.assign(found=fit.assign()["person"]).dropna()
    assert (known.groupby(["account", "person"])["found"].nunique() == 1).all()
    assert (known.groupby(["account", "found"])["person"].nunique() == 1).all()


def test_the_only_account_gets_a_list_though_it_repeats_nothing(small_events):
    fit = housemates.fit(small_events[["item", "time"]].drop_duplicates("item"), "unigram")
    assert len(fit.recommend()) == 10


def test_doubts_about_a_log_are_warnings(small_events, caplog):
    with caplog.at_level("WARNING", "housemates"):
        housemates.fit(small_events.assign(account="4.7102E+12"), "unigram")
    assert "rounded by a spreadsheet" in caplog.text
