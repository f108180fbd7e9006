"""The signals of a history made by hand."""

import numpy as np
import pytest
from housemates.data.baskets import DAY, count_pairs
from housemates.data.building import Coded, build_log
from housemates.data.queries import Queries
from housemates.inference.training.examples import prior_quick
from housemates.models.ranking.evidence import Evidence, Link, Recipe, knowledge
from housemates.models.ranking.habits import LATEST, VISIT, WINDOW
from housemates.models.ranking.history import Asking, History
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


def evidence_of(items, days, visits=None, persons=None, revealed=None):
    """One account's events."""
    items, days = np.array(items), np.array(days, float)
    visits = np.arange(len(items)) if visits is None else np.array(visits)
    persons = None if persons is None else np.array(persons)
    history = History.of(np.array([0, len(items)]), items, days * DAY, visits, persons)
    if revealed is not None:
        history = history._replace(revealed=np.array(revealed, np.int32))
    log = build_log({"item": Coded.numbered(np.arange(ITEMS, dtype=np.int32))})
    owners = count_pairs(np.zeros_like(items), items, (1, ITEMS))
    topics, tables = recount(owners, np.ones((ITEMS, 2)), 1), {"links": sparse.csr_array(LINKS)}
    return Evidence(log, RECIPE, history, knowledge(log, RECIPE, items, days, owners, topics, tables))


def ask(day, visit=(), presence=(1.0,), horizon=0, account=0):
    nobody, starts = np.array([-1]), np.array([0, len(visit)])
    queries = Queries(np.array([account]), np.array([day * DAY]), nobody, starts, np.array(visit))
    return Asking.of(queries, np.array([presence]), np.full((1, 2), 0.5))._replace(
        horizon=np.int32([horizon])
    )


def signal(evidence, name, asking, offset=0):
    """[item]"""
    found = evidence.shortlists(asking, prior_quick(RECIPE), ITEMS)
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
    evidence, asking = evidence_of([0, 1], [0, 1], persons=[0, 1]), ask(2, presence=(0.8, 0.2))
    np.testing.assert_allclose(signal(evidence, "own share", asking)[:2], [0.4, 0.1], rtol=1e-6)
    assert signal(evidence, "account count", asking)[:2].tolist() == [1, 1]


def test_a_query_sees_only_what_its_horizon_reveals():
    evidence = evidence_of([0, 1, 2], [0, 1, 2], revealed=[0, 2, 3])
    seen = [signal(evidence, "account count", ask(2, horizon=each))[:3].tolist() for each in (0, 2, 3)]
    assert seen == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]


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
    evidence, quick = evidence_of([0, 1, 1], [0, 1, 2]), prior_quick(RECIPE)
    quick *= np.random.default_rng(0).random(quick.shape, np.float32)
    scores = np.empty((1, ITEMS), np.float32)
    items, signals = (
        each[0] for each in evidence.shortlists(ask(3, [4], account=account), quick, ITEMS, scores)[:2]
    )
    known = np.isin(items, [0, 1, 4] if account == 0 else [4]).astype(int)
    expected = (quick[known] * signals[:, : quick.shape[1]]).sum(1)
    np.testing.assert_allclose(scores[0, items], expected / expected.sum(), rtol=1e-5)
