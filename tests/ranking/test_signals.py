"""The signals of a history made by hand."""

import numpy as np
import pytest
from housemates.data.baskets import DAY, count_pairs
from housemates.data.building import Coded, build_log
from housemates.data.queries import Queries
from housemates.models.ranking.evidence import Evidence, Link, Recipe, knowledge
from housemates.models.ranking.fading import WINDOW
from housemates.models.ranking.habits import LATEST, VISIT
from housemates.models.ranking.history import Asking, History
from housemates.models.ranking.partners import partners
from housemates.models.ranking.shortlist import EVERYONE
from housemates.models.ranking.topics import recount
from scipy import sparse

ITEMS = 8
LINKS = np.random.default_rng(0).random((ITEMS, ITEMS)).astype(np.float32)
RECIPE = Recipe(
    (
        Link("visit", VISIT, "links"),
        Link("latest", LATEST, "links"),
        Link("everyone", EVERYONE, "leaders"),
    ),
    frozenset(),
    VISIT,
    skip_visit=False,
)


def evidence_of(items, days, visits=None, tables=None, **columns):
    """One account's events."""
    items, days = np.array(items), np.array(days, float)
    visits = np.arange(len(items)) if visits is None else np.array(visits)
    history = History.of(np.array([0, len(items)]), items, days * DAY, visits, **columns)
    log = build_log({"item": Coded.numbered(np.arange(ITEMS, dtype=np.int32))})
    owners = count_pairs(np.zeros_like(items), items, (1, ITEMS))
    topics, tables = (
        recount(owners, np.ones((ITEMS, 2)), 1),
        {"links": sparse.csr_array(LINKS), **(tables or {})},
    )
    return Evidence(log, RECIPE, history, knowledge(log, RECIPE, items, days, owners, topics, tables, {}))


def ask(day, visit=(), presence=(1.0,), horizon=0, account=0, device=-1, stops=False):
    nobody, starts, cues = np.array([-1]), np.array([0, len(visit)]), {"device": np.array([device])}
    queries = Queries(np.array([account]), np.array([day * DAY]), nobody, starts, np.array(visit), cues)
    asking = Asking.of(queries, np.array([presence]), np.full((1, 2), 0.5))
    return asking._replace(horizon=np.int32([horizon]), stops=np.array([stops]))


def signal(evidence, name, asking, offset=0):
    """[item]"""
    found = evidence.shortlists(asking, RECIPE.prior_quick, ITEMS)
    return found.signals[0, np.argsort(found.items[0]), RECIPE.names.index(name) + offset]


def test_recency_looks_to_both_sides_of_the_query():
    evidence = evidence_of([0, 1, 2, 3], [0, 9, 10.5, 40])
    for name in ("nearness in time", "own share, last dozen", "own share, last weeks"):
        assert np.argsort(-signal(evidence, name, ask(10)))[:4].tolist() == [2, 1, 0, 3]


def test_events_of_one_moment_are_equally_recent():
    shares = signal(evidence_of([0, 1, 2], [0, 5, 5]), "own share, last dozen", ask(6))
    assert shares[0] < shares[1] == shares[2]


def test_the_hour_wraps_at_midnight():
    evidence = evidence_of([0, 1], [23.75 / 24, 1 + 3 / 24])
    shares = signal(evidence, "own share at this hour", ask(5 + 0.25 / 24))
    assert shares[0] > 5 * shares[1]
    assert not signal(evidence, "own share at this hour", ask(np.nan)).any()


def test_the_weekday_counts():
    shares = signal(evidence_of([0, 1], [0.5, 1.5]), "own share on this weekday", ask(14.5))
    assert shares[0] > 0 and shares[1] == 0


def test_events_count_by_their_persons_presence():
    evidence, asking = evidence_of([0, 1], [0, 1], person=[0, 1]), ask(2, presence=(0.8, 0.2))
    np.testing.assert_allclose(signal(evidence, "own share", asking)[:2], [0.4, 0.1], rtol=1e-6)
    assert signal(evidence, "account count", asking)[:2].tolist() == [1, 1]


def test_a_query_sees_only_what_its_horizon_reveals():
    evidence = evidence_of([0, 1, 2], [0, 1, 2], revealed=[0, 2, 3])
    seen = [signal(evidence, "account count", ask(2, horizon=each))[:3].tolist() for each in (0, 2, 3)]
    assert seen == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]


def test_a_log_that_stops_shows_no_later_event_of_another_person():
    evidence = evidence_of([0, 1, 2], [0, 1, 2], revealed=[0, 2, 0])
    seen = [signal(evidence, "account count", ask(1, horizon=1, stops=each))[:3] for each in (False, True)]
    np.testing.assert_array_equal(seen, [[1, 0, 1], [1, 0, 0]])


def test_the_device_recalls_what_was_played_on_it_last():
    evidence = evidence_of([0, 1, 1, 2, 3], range(5), device=[7, 7, 7, 8, -1])
    np.testing.assert_array_equal(
        signal(evidence, "nearness in items on the device", ask(5, device=7))[:4], [1 / 4, 1, 0, 0]
    )
    assert np.flatnonzero(signal(evidence, "device share, last days", ask(5, device=8))).tolist() == [2]
    assert not signal(evidence, "device share, last days", ask(5)).any()


def test_a_play_that_was_cut_short_shows():
    evidence = evidence_of([0, 0, 1, 1], range(4), duration=[40, 10, 10, 40])
    np.testing.assert_allclose(signal(evidence, "share played", ask(5))[:2], [0.25, 1], rtol=1e-5)


def test_an_items_cycle_counts_visits_not_events():
    evidence = evidence_of([0, 0, 1, 0, 0, 1], [0, 0, 3, 10, 20, 21], visits=[0, 0, 1, 2, 3, 4])
    expected = {
        "visits": [3, 2],
        "days between visits": [10, 18],
        "nearness in visits": [1 / 2, 1],
        "rate in visits since the first": [3 / 6, 2 / 5],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(signal(evidence, name, ask(30))[:2], values, rtol=1e-5)


def test_partners_tell_an_item_that_stands_alone_from_one_that_has_its_partner():
    items = np.array([0, 1, 2] * 30 + [3, 4, 5] * 30)
    table = partners(items, np.arange(180) // 3, ITEMS, np.ones(5), np.ones(180))
    closeness = (30 / 40) ** 2
    evidence, asking = evidence_of([3], [0], tables={"partners": table}), ask(1, [0, 1, 3])
    expected = {
        "closest partner": [1, 1],
        "second closest partner": [1, 0],
        "what the closest has": [1, 0],
        "what the closest lacks": [1, 2],
        "partners had before": [0, 1],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(signal(evidence, name, asking)[[2, 4]] / closeness, values, rtol=1e-5)
    assert np.diff(signal(evidence, "partners that stand alone", asking)[[2, 4]]) > 0


def test_the_visit_recalls_like_visits_even_if_they_interleave():
    evidence, asking = evidence_of([0, 3, 1, 4, 2], range(5), visits=[7, 9, 7, 9, 7]), ask(9, [0])
    assert np.flatnonzero(signal(evidence, "own share in like visits", asking)).tolist() == [0, 1, 2]
    assert np.flatnonzero(signal(evidence, "own share after the last item", asking)).tolist() == [1]


def test_links_give_the_mean_and_the_strongest():
    evidence, asking = evidence_of([0], [0]), ask(1, [2, 5, 6])
    np.testing.assert_allclose(signal(evidence, "visit", asking), LINKS[[2, 5, 6]].mean(0), rtol=1e-5)
    np.testing.assert_array_equal(signal(evidence, "visit", asking, 1), LINKS[[2, 5, 6]].max(0))


def test_a_long_account_is_read_only_near_the_query():
    evidence = evidence_of([0] * 50 + [1] * WINDOW, range(WINDOW + 50))
    assert signal(evidence, "account count", ask(WINDOW + 60))[:2].tolist() == [0, WINDOW]


@pytest.mark.parametrize("account", [0, -1])
def test_the_quick_score_is_its_weighted_sum_as_a_probability(account):
    evidence, quick = evidence_of([0, 1, 1], [0, 1, 2]), RECIPE.prior_quick
    quick *= np.random.default_rng(0).random(quick.shape, np.float32)
    scores = np.empty((1, ITEMS), np.float32)
    items, signals = (
        each[0] for each in evidence.shortlists(ask(3, [4], account=account), quick, ITEMS, scores)[:2]
    )
    known = np.isin(items, [0, 1, 4] if account == 0 else [4]).astype(int)
    expected = (quick[known] * signals[:, : quick.shape[1]]).sum(1)
    np.testing.assert_allclose(scores[0, items], expected / expected.sum(), rtol=1e-5)
