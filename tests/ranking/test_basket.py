"""`basket`, on a simulated shop in which every signal is planted."""

import subprocess
import sys
from dataclasses import asdict, replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.asking import read_queries
from housemates.data.baskets import baskets_of, ones_at
from housemates.data.errors import InputError
from housemates.data.reading import read_events
from housemates.inference.checkpoint import CheckpointFile
from housemates.inference.training import examples
from housemates.inference.training.basket import held_out_folds
from housemates.models import basket
from housemates.models.ranking.likeness import likenesses

START, DAYS = pd.Timestamp("2024-01-01"), 60
AFTER = START + pd.Timedelta(days=DAYS)
SMALL = {"topics": 4, "shortlist": 32, "examples": 3000}


def shop(customers=40, seed=0):
    """Each customer has a staple, `left7` comes with `right7`, and a craze has replaced a larger fad."""
    rng, rows = np.random.default_rng(seed), []
    for customer in range(customers):
        for day in rng.choice(DAYS, 25, replace=False):
            pair = rng.integers(20)
            items = [f"left{pair}", f"right{pair}", f"other{rng.integers(60)}"]
            items += [f"staple{customer}"] * (rng.random() < 0.7) + ["fad" if day < 28 else "craze"] * (
                rng.random() < (0.6 if day < 28 else 0.4)
            )
            rows += [(f"c{customer}", item, START + pd.Timedelta(days=int(day))) for item in items]
    events = pd.DataFrame(rows, columns=["account", "item", "time"])
    return events.assign(category=events["item"].str.replace(r"left|right", "pair", regex=True).str[:6])


@pytest.fixture(scope="module")
def events():
    return shop()


@pytest.fixture(scope="module")
def fit(events):
    return housemates.fit(events, "basket", **SMALL, attention=True, taste=True, recency=True)


def untrained(events, **settings):
    """A fit with too few examples for a network, which is quick."""
    return housemates.fit(events, "basket", **SMALL | {"examples": 150} | settings)


def test_it_finds_the_pair_then_the_staple_and_the_craze(fit):
    assert fit.top_items("c3", AFTER, ["left7", "other1"], 1) == ["right7"]
    assert fit.top_items("c3", AFTER, ["left7", "right7", "other1"], 2) == ["staple3", "craze"]


def test_an_empty_basket_and_a_stranger_get_sensible_lists(fit):
    assert fit.top_items("c3", k=2) == ["staple3", "craze"]
    assert fit.top_items("nobody", k=1) == ["craze"]
    assert fit.top_items("nobody", items=["right2", "no such item"], k=1) == ["left2"]


def test_the_network_is_kept_with_its_curves(fit):
    assert {"ranking_blend_last", "ranking_blend_keys"} <= fit.arrays.keys()
    assert fit.curves["validation_loss"][-1] < fit.curves["validation_loss"][0]


def test_scores_are_probabilities_that_ignore_order_and_batch(fit):
    visits = ["left1|other3|staple2", "staple2|left1|other3|left1", "", "|".join(fit.log.items.ids[:120])]
    queries = read_queries(pd.DataFrame({"account": "c2", "items": visits * 5}), fit.log).queries
    scores = fit.scorer.scores(queries)
    np.testing.assert_allclose(scores.sum(1), 1, rtol=1e-4)
    np.testing.assert_array_equal(scores[0], scores[1])
    for row in range(len(queries)):
        np.testing.assert_array_equal(scores[row], fit.scorer.scores(queries.between(row, row + 1))[0])


def test_reasons_name_the_basket_item_the_habit_and_the_trend(fit, events):
    table = fit.recommend("c3", at=AFTER, items=["left7", "other1"], k=3, explain=True)
    reasons = dict(zip(table["item"], table.reason, strict=True))
    assert "goes with left7" in reasons["right7"]
    assert f"bought {(events['item'] == 'staple3').sum()} times" in reasons["staple3"]
    assert "popular lately" in fit.recommend("nobody", k=1, explain=True).reason.iloc[0]


@pytest.mark.parametrize(("kind", "fold"), [(0, 0), (0, 2), (0, 4), (1, 0), (1, 4)])
def test_no_count_holds_an_examples_basket_or_a_later_one(events, kind, fold):
    log, settings = read_events(events), basket.Settings(**SMALL)
    baskets, topics = baskets_of(log), np.random.default_rng(0).gamma(20.0, size=(len(log.items), 4))
    alike = likenesses(log, basket.recipe_of(asdict(settings), log))

    def made_from(baskets):
        return held_out_folds(log, baskets, settings, topics, alike, np.random.default_rng(0))[kind][fold]

    real = made_from(baskets)
    later = baskets.time[baskets.basket] >= np.nanmin(real.asking.day) * 86400
    swapped, sold = np.arange(len(log.items)), np.unique(baskets.items[: len(baskets.items) // 3])
    swapped[sold] = sold[::-1]  # among items that every fold knows, so that as many examples are made
    other = made_from(replace(baskets, items=np.where(later, swapped[baskets.items], baskets.items)))
    quick = real.evidence.recipe.prior_quick
    signals = [each.evidence.shortlists(real.asking, quick, 32).signals for each in (real, other)]
    assert (real.targets != other.targets).nnz
    np.testing.assert_array_equal(*signals)
    np.testing.assert_array_equal(real.asking.taste, other.asking.taste)
    shown = ones_at(real.asking.starts, real.asking.items, len(log.items))
    assert not real.targets.multiply(shown).nnz
    np.testing.assert_allclose(real.targets.sum(1), 1, rtol=1e-6)


def test_a_fold_knows_no_item_before_its_first_sale(events):
    log, settings = read_events(events), basket.Settings(**SMALL)
    arguments = (settings, np.ones((len(log.items), 1)), {}, np.random.default_rng(0))
    folds, craze = held_out_folds(log, baskets_of(log), *arguments)[0], list(log.items.ids).index("craze")
    for fold, is_known in ((folds[0], False), (folds[-1], True)):
        assert (craze in fold.targets.indices) == (craze in fold.asking.items) == is_known
    assert np.intersect1d(folds[0].groups, folds[1].groups).size  # a basket has one group in every fold
    assert not np.intersect1d(folds[0].groups, folds[2].groups).size


def test_a_file_from_before_a_signal_ranks_and_updates_without_it(events, tmp_path):
    fit = untrained(events, same_customers=False, variants=False)
    lists = fit.recommend("c3", items=["left7"])
    del fit.settings["same_customers"], fit.settings["variants"]
    fit.save(tmp_path / "old.nc")
    old = housemates.load(tmp_path / "old.nc")
    pd.testing.assert_frame_equal(old.recommend("c3", items=["left7"]), lists)
    assert old.update(events.tail(5).assign(time=AFTER)).arrays.keys() == fit.arrays.keys()


def test_switches_take_their_signals_away(events):
    personal = dict.fromkeys(("own_items", "association", "category", "taste", "near_ids"), False)
    fit = untrained(events, **personal)
    assert fit.top_items("c3", items=["left7"], k=1) == ["craze"]
    assert untrained(events, **personal | {"own_items": True}).top_items("c3", items=["left7"], k=1) == [
        "staple3"
    ]
    assert untrained(events, **personal | {"association": True}).top_items("x", items=["left7"], k=1) == [
        "right7"
    ]
    assert untrained(events, **personal, trend=False).top_items("c3", k=1) == ["fad"]


def test_every_switch_names_real_signals(fit):
    recipe = basket.recipe_of(dict.fromkeys(basket.SWITCHES, True), fit.log)
    named = {name for each in basket.SWITCHES.values() for name in each} | set(basket.MEANINGLESS)
    assert named <= {*recipe.names, *recipe.more_facts}


@pytest.mark.parametrize("lacking", ["account", "time", "account and time", "some accounts"])
def test_logs_without_accounts_or_times_still_teach_pairs(events, lacking):
    events = events.assign(visit=events.groupby(["account", "time"]).ngroup())
    if lacking == "some accounts":
        events = events.assign(account=events.account.where(events.account == "c0"))
    fit = untrained(events.drop(columns=lacking.split(), errors="ignore"))
    table = fit.recommend("nobody", items=["left7"], k=3, explain=True)
    assert table["item"].iloc[0] == "right7" and np.isfinite(table.score).all()


@pytest.mark.parametrize("rows", [1, 2, 5, 30])
def test_tiny_logs_give_lists(events, rows):
    fit = housemates.fit(events.head(rows), "basket", repeats=True)
    assert set(fit.recommend("c0", k=50, explain=True)["item"]) == set(events["item"].head(rows))


def test_a_large_catalogue_keeps_the_model_small():
    items = np.random.default_rng(0).permutation(100_000)
    fit = untrained(pd.DataFrame({"visit": np.arange(100_000) // 2, "item": items}), solved_items=50)
    assert fit.top_items("nobody", items=[items[0]], k=1) == [items[1]]
    assert sum(each.nbytes for each in fit.arrays.values()) < 500 * len(items)


def test_update_learns_new_items_and_keeps_the_blend(fit):
    rows = [(f"new{each}", item, AFTER) for each in range(12) for item in ("bread", "jam")]
    updated = fit.update(pd.DataFrame(rows, columns=["account", "item", "time"]).assign(category="food"))
    assert updated.top_items("nobody", items=["bread"], k=1) == ["jam"]
    assert updated.top_items("c3", AFTER, ["left7", "right7", "other1"], 1) == ["staple3"]
    np.testing.assert_array_equal(updated.arrays["ranking_blend_first"], fit.arrays["ranking_blend_first"])


def test_neither_the_cores_nor_a_kill_change_the_weights(events, tmp_path, monkeypatch, caplog):
    def train(cores, **options):
        monkeypatch.setattr(examples, "usable_cores", lambda: cores)
        return housemates.fit(events, "basket", **SMALL, epochs=3, **options).arrays

    def dying(self, done, arrays, save=CheckpointFile.save):
        save(self, done, arrays)
        raise KeyboardInterrupt

    unbroken = train(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointFile, "is_due", lambda self: self.path is not None)
        patch.setattr(CheckpointFile, "save", dying)
        train(3, checkpoint=tmp_path / "progress")
    with caplog.at_level("INFO", "housemates"):
        np.testing.assert_equal(train(2, checkpoint=tmp_path / "progress"), unbroken)
    assert "Going on from step" in caplog.text and "ranking_blend_last" in unbroken


def test_a_loss_that_diverges_is_an_error(events):
    with pytest.raises(InputError, match="diverged"):
        housemates.fit(events, "basket", **SMALL, learning_rate=1e30)


def test_queries_need_no_jax(fit, tmp_path):
    fit.save(tmp_path / "model.nc")
    code = "import sys, housemates; fit = housemates.load('model.nc')"
    code += "; print(*fit.top_items('c3', k=1), 'jax' in sys.modules)"
    answer = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert answer.stdout.split() == ["staple3", "False"]
