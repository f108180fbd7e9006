"""`household`'s ranking, given the true persons of a simulated log."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from housemates.api import Fit
from housemates.data.catalogue import with_catalogue
from housemates.data.events import Catalogue
from housemates.data.simulate import simulate_log
from housemates.inference.evaluation.held_out import next_item_queries, set_aside
from housemates.inference.job import Job
from housemates.models import household
from housemates.models.baselines.neighbours import unpack
from housemates.models.ranking.blend import logarithms, network
from housemates.models.ranking.catalogue import FACTS
from housemates.serving.household.scorer import MISLEADING, SWITCHES, HouseholdScorer, Timeline, recipe_of
from housemates.serving.household.training import held_out_folds, train
from housemates.serving.rules import Rules
from housemates.serving.selection import best_items

SETTINGS = asdict(household.Settings())


@pytest.fixture(scope="module")
def parts(plant):
    log, later = set_aside(simulate_log(accounts=40, events=8000, items=240), 0.1)
    return log, later, plant(log, chains=1, draws=2, noise=0, habits=True).person_posterior


def scorer_of(log, posterior, **switches):
    settings = household.Settings(**switches)
    outcome = train(Job(log, household, settings, None), posterior)
    return HouseholdScorer(log, posterior, outcome.arrays, asdict(settings))


@pytest.fixture(scope="module")
def scorer(parts):
    return scorer_of(parts[0], parts[2])


def test_persons_improve_the_ranking(parts, scorer):
    log, later, posterior = parts
    queries, asked = next_item_queries(later)
    with_persons, without = (
        np.log(each.scores(queries)[np.arange(len(asked)), later.item[asked]])
        for each in (scorer, scorer_of(log, posterior, rank_persons=False))
    )
    gain = with_persons - without
    assert gain.mean() > 2 * gain.std() / np.sqrt(len(gain))


def test_a_named_person_gets_their_own_items_and_is_named(parts, scorer):
    log, later, posterior = parts
    queries = next_item_queries(later, 1)[0]
    account = np.argmax(np.diff(posterior.labelling.starts))
    for label in (0, 1):
        query = replace(
            queries, account=np.int32([account]), person=np.int32([label]), starts=np.zeros(2, int)
        )
        best = scorer.scores(query).argmax(1)
        row = posterior.labelling.starts[account] + label
        assert best[0] in log.item[posterior.labelling.persons(log) == row]
        reason = scorer.reasons(query, best[None])[0][0]
        assert f"person {posterior.labelling.number[row]} has had it" in reason


def test_a_row_has_the_same_bits_alone(parts, scorer):
    queries = next_item_queries(parts[1], 40)[0]
    queries.account[::7], queries.time[::5] = -1, np.nan
    scores = scorer.scores(queries)
    np.testing.assert_allclose(scores.sum(1), 1, rtol=1e-4)
    for row in range(len(queries)):
        np.testing.assert_array_equal(scores[row], scorer.scores(queries.between(row, row + 1))[0])


def test_queries_run_the_network_that_was_trained(parts, scorer):
    blend, asking = scorer._blends[0], scorer.asking(next_item_queries(parts[1], 5)[0])
    signals, weights = scorer.evidence.shortlists(asking, blend.quick, 150).signals, blend.weights
    inputs = logarithms(signals[..., blend.inputs], weights["floor"], weights["ceiling"])
    np.testing.assert_allclose(blend.gains(signals), network(weights, inputs)[0], atol=1e-4)


def test_lists_made_in_threads_are_the_best_of_the_scores(parts, scorer):
    log, later, posterior = parts
    fit = Fit("household", "gibbs", log, SETTINGS, {}, scorer.arrays, False, person_posterior=posterior)
    queries, fit.ranker.at_once = next_item_queries(later, 40)[0], 7
    named = replace(queries, person=np.zeros_like(queries.person))
    for rules in (
        Rules(),
        Rules(repeats=True, banned=np.arange(len(log.items)) % 3 > 0),
        Rules(new_to_person=True),
    ):
        np.testing.assert_equal(
            fit.ranker.rank(named, rules), best_items(fit.ranker.scores(named, rules), 10)
        )


@pytest.mark.parametrize("visits", [True, False])
def test_no_count_holds_an_examples_event(parts, visits):
    log, _, posterior = parts
    log = log if visits else replace(log, visit=None, visits=None)
    (real,) = held_out_folds(log, posterior, SETTINGS, np.random.default_rng(0))
    revealed, event = real.evidence.history.revealed, Timeline.of(log, posterior, SETTINGS).event
    quick = real.evidence.recipe.prior_quick
    for example in range(4):
        asking, changed = real.asking.between(example, example + 1), log.item.copy()
        unseen = event[revealed > asking.horizon[0]]
        changed[unseen] = (changed[unseen] + 1) % len(log.items)
        (other,) = held_out_folds(replace(log, item=changed), posterior, SETTINGS, np.random.default_rng(0))
        assert real.targets.indices[example] != other.targets.indices[example]
        np.testing.assert_array_equal(
            *(each.evidence.shortlists(asking, quick, 64).signals for each in (real, other))
        )
        np.testing.assert_array_equal(*(each.evidence.tables.topic_items for each in (real, other)))


def test_a_new_item_is_ranked_by_the_topics_that_its_words_suggest(parts, plant):
    log = parts[0].take(parts[0].account < 15)
    genres = list(log.categories.ids)
    new = [f"new {genre}" for genre in genres]
    # The new items have no category, and every title is a genre's name.
    titles = [*log.categories.ids[log.item_category], *genres]
    catalogue = Catalogue([*log.items.ids, *new], titles, [""] * len(titles))
    log = with_catalogue(log, catalogue)
    scorer = scorer_of(log, plant(log, chains=1, draws=1, noise=0, habits=True).person_posterior)
    table = unpack("ranking_topic_newcomers", scorer.arrays, len(log.items)).toarray()
    favourite = log.item_category[scorer.arrays["ranking_topic_items"].argmax(0)]
    np.testing.assert_array_equal(table[:, log.items.codes(np.array(new, object))].argmax(1), favourite)
    assert not table[:, log.item].any()
    (fold,) = held_out_folds(log, scorer.posterior, SETTINGS, np.random.default_rng(0))
    common = np.bincount(log.item, minlength=len(log.items)) >= 10
    taken_for_new = fold.evidence.tables.facts[:, FACTS.index("popularity")] < 0.5 / len(log)
    assert 0 < taken_for_new[common].mean() < 0.15
    assert fold.targets[:, common & taken_for_new].nnz


def test_every_switch_names_real_signals(parts):
    named = {name for each in SWITCHES.values() for name in each} | set(MISLEADING)
    log = replace(parts[0], catalogue=Catalogue([], [], []))
    assert named <= set(recipe_of(dict.fromkeys(SWITCHES, True), log).names)


def test_with_every_signal_off_all_accounts_get_one_list(parts):
    log, later, posterior = parts
    short = np.arange(len(log)) % 50 == 0
    few = posterior.of_events(short)
    scorer = scorer_of(log.take(short), few, **dict.fromkeys([*SWITCHES, "rank_persons"], False))
    scores = scorer.scores(next_item_queries(later, 20)[0])
    np.testing.assert_allclose(scores, np.broadcast_to(scores[0], scores.shape), rtol=1e-4)
