"""What every model in the catalog promises."""

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.models.catalog import MODELS

# Ids that a careless reader would merge, round, blank or run.
ACCOUNTS = ["007", "7", "NA", "9007199254740993", "9007199254740992", "=1+1", "Zoë"]
ITEMS = ["null", "0.50", "0.5", "a, b"]
LATER = pd.Timestamp("2025-01-03 19:30")


@pytest.fixture(scope="module")
def events(small_events):
    renamed = {"account": ACCOUNTS, "item": ITEMS}
    names = {
        column: dict(zip(sorted(set(small_events[column])), ids, strict=False))
        for column, ids in renamed.items()
    }
    return small_events.drop(columns="person").replace(names)


@pytest.fixture(scope="module", params=list(MODELS))
def fit(request, events, quick_fit):
    return quick_fit(events, request.param)


@pytest.fixture(scope="module")
def queries(events):
    """Every mix of known and unknown accounts, times and visits."""
    visits = ["", "null", "0.5|never seen|a, b", "|".join(events["item"].unique()[:9])]
    rows = [
        (account, time, items)
        for account in ("007", "Zoë", "stranger")
        for time in (LATER, None)
        for items in visits
    ]
    return pd.DataFrame(rows, columns=["account", "time", "items"]).assign(
        query=[f"q{n}" for n in range(len(rows))]
    )


def test_lists_have_exactly_k_different_items(fit, queries, events):
    lists = fit.recommend(queries=queries, k=12)
    assert lists.columns.tolist() == ["query", "account", "rank", "item", "score", "known_account"]
    assert lists["query"].tolist() == queries["query"].repeat(12).tolist()
    assert lists["rank"].tolist() == list(range(1, 13)) * len(queries)
    assert not lists.duplicated(["query", "item"]).any()
    assert lists["item"].isin(events["item"]).all()
    assert np.isfinite(lists["score"]).all()
    assert lists["known_account"].tolist() == (lists["account"] != "stranger").tolist()


def test_ids_come_back_as_they_were_given(fit, events):
    lists = fit.recommend(k=1000)
    assert set(lists["account"]) == set(events["account"]) >= set(ACCOUNTS)
    assert set(lists["item"]) == set(events["item"]) >= set(ITEMS)
    assert fit.top_items(7) == fit.top_items(7.0) == lists.loc[lists["account"] == "7", "item"][:10].tolist()


def test_only_eligible_items_are_listed(fit, events):
    everything, had = set(events["item"]), set(events.loc[events["account"] == "007", "item"])
    listed = set(fit.recommend("007", items=ITEMS, k=1000)["item"])
    assert listed == everything - set(ITEMS if fit.traits.completes else ())
    assert set(fit.recommend("007", items=ITEMS, k=1000, new_only=True)["item"]) == everything - had - set(
        ITEMS
    )


def test_a_list_is_the_same_alone_as_in_a_batch(fit, queries):
    together = fit.recommend(queries=queries, k=30)
    for query in queries.itertuples():
        at = None if pd.isna(query.time) else query.time
        alone = fit.recommend(query.account, at, query.items.split("|") if query.items else (), k=30)
        in_batch = together[together["query"] == query.query]
        assert alone["item"].tolist() == in_batch["item"].tolist()
        assert alone["score"].tolist() == in_batch["score"].tolist()


def test_every_item_has_a_reason(fit, queries):
    lists = fit.recommend(queries=queries, k=3, explain=True, diversity=0.3)
    assert len(lists) == 3 * len(queries)
    assert (lists["reason"].str.len() > 0).all()


def test_a_loaded_model_answers_as_the_one_saved(fit, queries, tmp_path):
    fit.save(tmp_path / "model.nc")
    loaded = housemates.load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(
        loaded.recommend(queries=queries), fit.recommend(queries=queries), check_exact=True
    )
    assert (loaded.settings, loaded.priors, loaded.seconds) == (fit.settings, fit.priors, fit.seconds)
    if fit.traits.persons:
        pd.testing.assert_frame_equal(loaded.assign(), fit.assign())


def test_the_same_seed_gives_the_same_fit_whatever_the_order_of_rows(fit, events, quick_fit, learned):
    np.testing.assert_equal(learned(quick_fit(events[::-1], fit.model)), learned(fit))


def test_update_adds_once_and_forgets(fit, events):
    new = events[:4].assign(
        account=["007", "007", "newcomer", "newcomer"], item=["null", "brand new"] * 2, time=LATER
    )
    updated = fit.update(pd.concat([events[:50], new]))
    assert len(updated.log) == len(updated.update(new).log) == len(events) + 4
    listed = updated.recommend("newcomer", LATER, k=1000)
    assert listed["known_account"].all()
    assert set(listed["item"]) == {*events["item"], "brand new"}
    forgotten = updated.update(forget=["007", "newcomer"]).recommend(["007", "7"], LATER, k=1000)
    assert forgotten["known_account"].tolist() == (forgotten["account"] == "7").tolist()
    assert set(forgotten["item"]) == set(events.loc[events["account"] != "007", "item"])
