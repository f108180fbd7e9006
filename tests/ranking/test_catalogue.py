"""New products, which a catalogue describes and the log has never seen."""

from pathlib import Path

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.cli.main import main

QUICK = {"topics": 2, "shortlist": 16, "examples": 150, "near_ids": False}
KINDS = ("teapot", "candle", "ribbon", "jigsaw")
NEW = [f"new{kind}" for kind in range(4)]


@pytest.fixture(scope="module")
def events():
    """Customer `c2` buys only the kind `KINDS[2]`. An id says nothing of the kind."""
    rng = np.random.default_rng(0)
    rows = [
        (f"c{customer}", f"i{4 * number + customer % 4}", pd.Timestamp("2024-01-01") + pd.Timedelta(days=day))
        for customer in range(12)
        for day in range(8)
        for number in rng.choice(6, 3, replace=False)
    ]
    return pd.DataFrame(rows, columns=["account", "item", "time"])


@pytest.fixture(scope="module")
def catalogue():
    kinds = np.tile(KINDS, 7)
    titles = [f"{kind} no{number}" for number, kind in enumerate(kinds)]
    return pd.DataFrame({"item": [*map("i{}".format, range(24)), *NEW], "title": titles, "category": kinds})


@pytest.fixture(scope="module")
def fit(events, catalogue):
    return housemates.fit(events, "basket", catalogue=catalogue, **QUICK)


def best_new(fit, account, items=()):
    return fit.recommend(account, items=items, allow=NEW, k=1).iloc[0]


@pytest.mark.parametrize("column", ["title", "category"])
def test_either_column_finds_the_new_item_of_a_customers_or_a_baskets_kind(events, catalogue, column):
    fit = housemates.fit(events, "basket", catalogue=catalogue[["item", column]], **QUICK)
    for kind in range(4):
        assert best_new(fit, f"c{kind}")["item"] == best_new(fit, "nobody", [f"i{kind}"])["item"] == NEW[kind]


def test_the_catalogue_outlasts_saving_updating_and_forgetting(fit, tmp_path):
    fit.save(tmp_path / "model.nc")
    sale = pd.DataFrame({"account": "c0", "item": ["new0", "unlisted"], "time": pd.Timestamp("2024-02-01")})
    updated = housemates.load(tmp_path / "model.nc").update(sale, forget="c1")
    assert sorted(updated.log.items.ids) == sorted([*fit.log.items.ids, "unlisted"])
    assert best_new(updated, "c2")["item"] == "new2"


@pytest.mark.parametrize("model", ["basket", "household"])
def test_update_brings_a_catalogue_to_a_model_that_had_none(model):
    fit = housemates.load(Path(__file__).parents[1] / "core" / "saved" / f"{model}.nc")
    account, item = fit.log.accounts.ids[0], fit.log.items.ids[fit.log.item[0]]
    first = fit.update(catalogue=pd.DataFrame({"item": [item, "a"], "title": ["the sequel", "other"]}))
    second = first.update(catalogue=pd.DataFrame({"item": ["b"], "title": ["The Sequel"]}))
    table = second.recommend(account, items=[item], allow=["a", "b"], explain=True)
    assert table["item"].tolist() == ["b", "a"]
    assert f"like {item}" in table.reason[0]


def test_excluded_items_stay_out_and_whole_numbers_stay_whole(events):
    numbered = events.assign(item=events["item"].str[1:].astype(int))
    catalogue = pd.DataFrame({"item": [0, 1, 99, 99], "title": ["postage", "x", "y", ""]})
    fit = housemates.fit(numbered, "basket", catalogue=catalogue, exclude_items=[0], **QUICK)
    assert set(fit.top_items("c0", k=50)) == {*range(1, 24), 99}
    assert fit.log.titles[fit.log.items.code(99)] == "y"


def test_a_catalogue_that_cannot_help_is_refused(events, catalogue):
    with pytest.raises(housemates.InputError, match="a title or a category column"):
        housemates.fit(events, "basket", catalogue=catalogue[["item"]])
    with pytest.raises(housemates.InputError, match="no use for a catalogue"):
        housemates.fit(events, "ease", catalogue=catalogue)


def test_the_command_takes_a_file(events, catalogue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events.to_csv("events.csv", index=False)
    catalogue.to_csv("products.csv", index=False)
    words = "fit events.csv --model basket --catalogue products.csv --set examples=150 -o model.nc"
    assert not main(words.split())
    assert best_new(housemates.load("model.nc"), "c3")["item"] == "new3"
