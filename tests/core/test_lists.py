"""What `recommend` does for every model."""

from dataclasses import replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.inference.evaluation.held_out import next_item_queries
from housemates.models.heaps import choose
from housemates.models.scorer import Exclusions
from housemates.serving import ranking, recommending
from housemates.serving.selection import best_items, take_turns
from hypothesis import given, settings
from hypothesis import strategies as st

LATER = "2025-01-02 20:00"


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 700), st.integers(1, 60), st.integers(1, 1000), st.floats(0, 1))
def test_the_best_items_are_those_of_a_stable_sort(size, k, levels, forbidden):
    rng = np.random.default_rng(size)
    scores = (rng.integers(levels, size=(4, size)) - levels // 2).astype(np.float32) * rng.choice(
        [-1, 1], size
    ).astype(np.float32)
    scores[rng.random(scores.shape) < forbidden] = -np.inf
    items, values = best_items(scores, k)
    np.testing.assert_equal(best_items(scores[:1], k), (items[:1], values[:1]))
    nothing, by_heap = np.zeros(0, np.int32), (np.empty_like(items), np.empty_like(values))
    choose(
        scores,
        Exclusions(np.zeros(4, np.int32), nothing, nothing, np.zeros(5, int), nothing, ranking.NO_BANS),
        *by_heap,
    )
    np.testing.assert_equal(by_heap, (items, values))
    for row, listed, listed_values in zip(scores, items, values, strict=True):
        expected = [item for item in np.argsort(-row, kind="stable")[:k] if row[item] > -np.inf]
        assert listed.tolist() == expected + [-1] * (k - len(expected))
        assert listed_values[: len(expected)].tolist() == row[expected].tolist()


def test_turns_skip_padding_and_what_is_already_listed():
    items = np.array([[4, 0, -1], [4, 2, 0], [-1, -1, -1], [4, -1, -1], [4, -1, -1]])
    scores = np.where(items < 0, -np.inf, np.arange(15).reshape(5, 3)).astype(np.float32)
    merged, values = take_turns((items, scores), np.array([0, 0, 1, 2, 2]), 3)
    assert merged.tolist() == [[4, 0, 2], [-1, -1, -1], [4, -1, -1]]
    assert values.tolist() == [[0, 1, 4], [-np.inf] * 3, [9, -np.inf, -np.inf]]
    alone = take_turns((items[:2], scores[:2]), np.zeros(2, int), 1)
    np.testing.assert_equal(alone, (merged[:1], values[:1]))


@pytest.fixture(scope="module")
def account(planted_fit):
    return planted_fit.people(by="account").set_index("account")["persons"].idxmax()


def test_with_no_time_everyone_in_the_account_gets_a_turn(planted_fit, account):
    each = planted_fit.recommend(account, per_person=True, k=8)
    turns = each.sort_values(["rank", "person"])["item"].drop_duplicates()
    assert each["person"].nunique() > 2
    assert planted_fit.recommend(account, k=8)["item"].tolist() == turns[:8].tolist()


def test_a_named_person_gets_their_own_list(planted_fit, account):
    each = planted_fit.recommend(per_person=True, k=3)
    people = planted_fit.people().set_index(["account", "person"])
    assert each.groupby(["account", "person"]).size().to_dict() == dict.fromkeys(people.index, 3)
    named = planted_fit.recommend(account, person=2, k=3)["item"].tolist()
    assert named == each[(each["account"] == account) & (each["person"] == 2)]["item"].tolist()
    assert named[0] in people.loc[(account, 2), "top_items"]
    with pytest.raises(housemates.InputError, match="has no person 9"):
        planted_fit.recommend(account, person=9)


def test_allow_deny_and_new_only(planted_fit, small_events, account, caplog):
    best = planted_fit.recommend(account, LATER, k=48)["item"].tolist()
    had = set(small_events.loc[small_events["account"] == account, "item"])

    def listed(**rules):
        return planted_fit.recommend(account, LATER, k=5, **rules)["item"].tolist()

    assert listed(deny=best[:2]) == best[2:7]
    assert listed(new_only=True) == [item for item in best if item not in had][:5]
    assert listed(allow=best[10:14], deny=[best[11], "no such item"]) == [best[10], *best[12:14]]
    assert "shorter than 5" in caplog.text
    assert "1 item that the model has not seen" in caplog.text


def test_diversity_spreads_a_list_over_genres(plant, small_log, small_events):
    fit, genre = plant(small_log), small_events.groupby("item")["category"].first()
    plain, diverse = (fit.recommend(at=LATER, k=4, diversity=each) for each in (0, 0.8))
    spread = [each["item"].map(genre).groupby(each["query"]).nunique().mean() for each in (plain, diverse)]
    assert spread[1] > spread[0]
    assert diverse.groupby("query")["item"].nunique().eq(4).all()
    assert diverse.query("rank == 1")["item"].tolist() == plain.query("rank == 1")["item"].tolist()


def test_a_reason_names_the_person_and_their_count(planted_fit, account):
    best = planted_fit.recommend(account, person=2, k=1, explain=True).iloc[0]
    events = planted_fit.assign(account)
    count = ((events["person"] == 2) & (events["item"] == best["item"])).sum()
    assert best["reason"] == f"person 2 has had it {count} times"


def test_parts_of_a_batch_join_up(planted_fit, monkeypatch):
    whole, fit = planted_fit.recommend(k=4), replace(planted_fit)
    monkeypatch.setattr(recommending, "ROWS_AT_ONCE", 20)
    fit.ranker.at_once = 3
    pd.testing.assert_frame_equal(fit.recommend(k=4), whole)
    pd.testing.assert_frame_equal(fit.who(at=LATER), planted_fit.who(at=LATER))


def ratings(extra):
    rows = [
        (f"a{account}", f"i{(7 * account + step) % 60}", 10**9 + step)
        for account in range(8)
        for step in range(12)
    ]
    return pd.DataFrame(
        rows + [(a, i, time + shift) for a, i, time in rows[:20] for shift in extra],
        columns=["account", "item", "time"],
    )


@pytest.mark.parametrize("extra, keeps", [((), False), ((0,), False), ((86400,), True)])
def test_the_log_decides_on_repeats_and_duplicate_rows_have_no_say(extra, keeps):
    fit = housemates.fit(ratings(extra), "unigram")
    assert fit.keeps_repeats is keeps
    assert len(fit.recommend("a0", k=60)) == (60 if keeps else 48)
    assert len(fit.recommend("a0", k=60, repeats=not keeps)) == (48 if keeps else 60)
    assert housemates.fit(ratings(extra), "unigram", repeats=not keeps).keeps_repeats is not keeps


@pytest.mark.parametrize(
    "wrong", [{"k": 0}, {"diversity": 2}, {"allow": ["no such item"]}, {"new_only": True, "repeats": True}]
)
def test_impossible_rules_are_refused(planted_fit, account, wrong):
    with pytest.raises(housemates.InputError):
        planted_fit.recommend(account, **wrong)


def test_the_quick_path_of_topic_models_lists_the_best_scores(plant, small_log):
    fit = replace(plant(small_log), keeps_repeats=False)
    queries = next_item_queries(small_log, limit=100)[0]
    np.testing.assert_equal(fit.rank(queries, 7), best_items(fit.scores(queries), 7))


def test_top_items_takes_the_options_of_recommend(planted_fit, small_events):
    account, items = small_events["account"][0], planted_fit.log.items.ids.tolist()
    device = small_events.loc[small_events["account"] == account, "device"].iloc[-1]
    plain = planted_fit.top_items(account, k=20)
    for options in (
        {"device": device},
        {"cues": {"device": device}},
        {"person": 1},
        {"allow": items[:9]},
        {"deny": set(plain[:2])},
        {"new_only": True},
    ):
        listed = planted_fit.top_items(account, k=20, **options)
        assert listed == planted_fit.recommend(account, k=20, **options)["item"].tolist() != plain, options


def test_top_items_reports_unknown_ids_as_recommend_does(planted_fit, caplog):
    said = []
    for verb in (planted_fit.top_items, planted_fit.recommend):
        caplog.clear()
        verb("stranger", items=["no such item"], device="abacus", deny=["nor this"])
        said.append([(record.levelname, record.message) for record in caplog.records])
    assert said[0] == said[1] and len(said[0]) == 4


@pytest.mark.parametrize("verb", ["recommend", "who", "people", "assign"])
def test_no_accounts_give_an_empty_frame(planted_fit, verb):
    none, every = getattr(planted_fit, verb)([]), getattr(planted_fit, verb)()
    assert none.empty and none.columns.equals(every.columns)
