"""A person model's predictions, against eq. 11 written out in loops over a hand-built posterior."""

from dataclasses import replace

import numpy as np
import pytest
from housemates.data.queries import Queries
from housemates.inference.evaluation.held_out import next_item_queries
from housemates.inference.prediction import candidates
from housemates.inference.prediction.presence import Presence
from housemates.models.kit import Evidence, Hour, Relative, Sittings, Ties, Week, Weekday
from housemates.models.persons import relative
from housemates.models.persons.clock import week_of
from scipy import stats

STRENGTH, WINDOW = 20.0, 30.0


def queries_of(*rows):
    """Each row is (account, time, person, device, visit so far)."""
    account, time, person, device, visits = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, visits)])
    codes = [np.array(each, np.int32) for each in (account, person, device, np.concatenate(visits))]
    return Queries(codes[0], np.array(time, float), codes[1], starts, codes[3], {"device": codes[2]})


def changed(fit, *components, returns=True, **evidence):
    """The fit with more kinds of evidence, in which every event counts once."""
    seating, period, tastes = fit.evidence.components
    evidence = Evidence((seating, period, replace(tastes, returns=returns), *components), **evidence)
    values = {f"{each.name}_strength": np.full(len(fit.draws), STRENGTH) for each in components}
    draws = replace(fit.draws, hyperparameters=fit.draws.hyperparameters | values)
    return replace(fit, person_posterior=replace(fit.person_posterior, evidence=evidence, draws=draws))


def with_habits(fit):
    return changed(fit, Hour(), Weekday(), Relative("device", weeks=WINDOW), returns=False)


def urn(alike, made, in_account, bins):
    """The chance of the bin of the events `alike`, for whoever `made` some of the account's."""
    share = ((alike & in_account).sum() + 0.1) / (in_account.sum() + 0.1 * len(set(bins[in_account])))
    return ((alike & made).sum() + STRENGTH * share) / (made.sum() + STRENGTH)


def by_hand(fit, account, time, device, visit):
    """p(item | query), and each labelled person's chance of being here. The visit has at most one item."""
    log, joint, here, labels = fit.log, 0, 0, fit.labelling.label
    clock, times = ((each - log.time.mean()) / log.time.std() for each in (time, log.time))
    habits, in_account = not fit.evidence.tastes.returns, log.account == account
    returns = habits * log.to_frame().duplicated(["account", "item"]).mean()
    for draw in (fit.draws.draw(log, number) for number in range(len(fit.draws))):
        topics = draw.topic_items.astype(float)
        for row in [*np.flatnonzero(draw.person_account == account), None]:
            made = draw.event_person == row
            count, own = (
                made.sum(),
                np.bincount(log.item[made], minlength=len(log.items)) / max(made.sum(), 1),
            )
            weight, share = count or 0.3, returns * count / (count + 1)
            taste, strength = np.ones(6) / 6 if row is None else draw.tastes[row], 0.6 + count
            if not np.isnan(time):
                mean = times[made].sum() / (count + 1)
                spread = 1 + (times[made] ** 2).sum() - (count + 1) * mean**2
                weight *= stats.t.pdf(clock, 2 + count, mean, np.sqrt(spread / (count + 1)))
                for seconds, period in ((3600, 24), (86400, 7))[: 2 * habits]:
                    bins = log.time // seconds % period
                    weight *= urn(bins == time // seconds % period, made, in_account, bins)
            if device >= 0 and habits:
                used = log.cues["device"].codes == device
                apart = week_of(log.time[made, None]) - week_of(log.time[in_account])
                near = np.exp(-((apart / WINDOW) ** 2) / 2)
                expected = (near @ used[in_account] / near.sum(axis=1)).sum()
                weight *= (STRENGTH + used[made].sum()) / (STRENGTH + expected)
            chances = weight * ((1 - share) * taste @ topics + share * own)
            for item in visit:
                # The item was a repeat, or came from one of the topics and then counts towards it.
                ways = [(share * own[item], taste)]
                for topic, count in enumerate(np.eye(6)):
                    after = (strength * taste + count) / (strength + 1)
                    ways.append(((1 - share) * taste[topic] * topics[topic, item], after))
                chances = sum(
                    weight * way * ((1 - share) * after @ topics + share * own) for way, after in ways
                )
            joint += chances
            here += chances.sum() * np.bincount(labels[made], minlength=6) / max(made.sum(), 1)
    return joint / joint.sum(), here / joint.sum()


@pytest.fixture(scope="module")
def shared(planted_fit):
    return int(np.diff(planted_fit.labelling.starts).argmax())


@pytest.mark.parametrize("habits", [False, True])
@pytest.mark.parametrize("timed, on_device", [(False, False), (True, False), (True, True)])
def test_probabilities_are_those_of_equation_11(
    plant, small_log, shared, habits, timed, on_device, monkeypatch
):
    monkeypatch.setattr(relative, "LEAST_SHARE", 0)
    fit = with_habits(plant(small_log)) if habits else plant(small_log)
    device = small_log.cues["device"].codes[small_log.starts[shared] + 5] if on_device else -1
    time = small_log.time[small_log.starts[shared] + 5] if timed else np.nan
    expected, here = by_hand(fit, shared, time, device, [])
    queries = queries_of(*[(shared, time, -1, device, [])] * len(expected))
    np.testing.assert_allclose(
        np.exp(fit.scorer.log_probabilities(queries, np.arange(len(expected)))), expected, 1e-4
    )
    presence = fit.scorer.presence(queries.between(0, 1))[0]
    np.testing.assert_allclose(presence, here[: len(presence)], 1e-4)


def test_the_visit_so_far_updates_who_is_here_and_their_taste(plant, small_log, shared):
    fit, event = plant(small_log), small_log.starts[shared] + 5
    query = (shared, small_log.time[event], -1, -1, [int(small_log.item[event])])
    expected, here = by_hand(fit, shared, query[1], -1, query[4])
    chances = np.exp(fit.scorer.log_probabilities(queries_of(*[query] * 48), np.arange(48)))
    np.testing.assert_allclose(chances, expected, 1e-4)
    presence = fit.scorer.presence(queries_of(query))[0]
    np.testing.assert_allclose(presence, here[: len(presence)], 1e-4)


def test_an_own_item_in_the_visit_points_to_its_owner(plant, small_log, shared):
    fit, item = with_habits(plant(small_log)), int(small_log.item[small_log.starts[shared]])
    here = by_hand(fit, shared, np.nan, -1, [item])[1]
    presence = fit.scorer.presence(queries_of((0, np.nan, -1, -1, [1, 2]), (shared, np.nan, -1, -1, [item])))[
        1
    ]
    np.testing.assert_allclose(presence, here[: len(presence)], 1e-4)


def test_fast_scores_are_exact_when_draws_differ_only_in_their_labels(plant, small_log, shared):
    scorer = plant(small_log, noise=0, habits=True).scorer
    for query in [
        (shared, small_log.time[-1], -1, 0, [3, 4]),
        (shared, np.nan, 1, -1, []),
        (-1, 0.0, -1, -1, [7]),
    ]:
        exact = np.exp(scorer.log_probabilities(queries_of(*[query] * 48), np.arange(48)))
        np.testing.assert_allclose(scorer.scores(queries_of(query))[0], exact, 1e-4)
        assert exact.sum() == pytest.approx(1, abs=1e-5)


def test_an_unknown_account_gets_the_populations_list(plant, small_log):
    scores = plant(small_log, noise=0).scorer.scores(queries_of((-1, np.nan, -1, -1, [])))[0]
    assert np.corrcoef(scores, np.bincount(small_log.item))[0, 1] > 0.99


def test_a_time_far_from_every_gaussian_person_still_gives_probabilities(plant, small_log, shared, altered):
    fit = plant(small_log)
    rows = len(fit.draws.weight)
    fit = altered(fit, "draws", sites={"time_mean": np.zeros(rows), "time_scale": np.full(rows, 0.01)})
    assert fit.scorer.scores(queries_of((shared, 1e11, -1, -1, []))).sum() == pytest.approx(1, abs=1e-5)


def odds_of(fit, account, time):
    """Each labelled person's odds against the newcomer."""
    here = fit.scorer.presence(queries_of((0, np.nan, -1, -1, []), (account, time, -1, -1, [])))[1]
    return here / (1 - here.sum())


def test_a_moment_just_after_an_event_probably_continues_it(plant, small_log, shared):
    fit, last = plant(replace(small_log, numbers={}), noise=0), small_log.starts[shared + 1] - 1
    sittings = Sittings(chances=(0.6,) + (0.0,) * 8, marked=False)
    tied, loose = (changed(fit, sittings=sittings, ties=Ties(sitting=power)) for power in (1, 0))
    for wait, gain in ((10, (0.6 + 0.2) / 0.2), (40, 1)):
        time = small_log.time[last] + wait
        ratio = odds_of(tied, shared, time) / odds_of(loose, shared, time)
        np.testing.assert_allclose(
            ratio, np.where(np.arange(len(ratio)) == fit.labelling.label[last], gain, 1), 1e-4
        )


def test_a_persons_events_in_the_same_week_count(plant, small_log, shared):
    fit, time = plant(small_log, noise=0), small_log.time[small_log.starts[shared]]
    weeks, in_account = week_of(small_log.time), small_log.account == shared
    ratio = odds_of(changed(fit, Week()), shared, time) / odds_of(fit, shared, time)
    *known, newcomer = (
        urn(weeks == week_of(np.array(time)), in_account & (fit.labelling.label == label), in_account, weeks)
        for label in range(len(ratio) + 1)
    )
    np.testing.assert_allclose(ratio, np.array(known) / newcomer, 1e-4)


def test_a_household_is_the_same_however_long_after_its_log(planted_fit, small_log, shared):
    soon, late = (
        planted_fit.scorer.presence(queries_of((shared, small_log.last_time + days * 86400, -1, -1, [])))
        for days in (14, 1400)
    )
    np.testing.assert_allclose(soon, late)


def test_topics_too_large_to_copy_give_the_same_bits(plant, small_log, monkeypatch):
    queries = queries_of((0, small_log.last_time, -1, -1, [1, 2, 3]), (1, np.nan, -1, -1, [4]))

    def chances():
        return plant(small_log, habits=True).person_scorer.log_probabilities(queries, np.array([5, 6]))

    copied = chances()
    monkeypatch.setattr(candidates, "MOST_COPIED", 0)
    np.testing.assert_array_equal(chances(), copied)


@pytest.mark.parametrize("habits", [False, True])
def test_the_ranking_stages_kernel_says_who_is_here_as_the_scorer_does(plant, small_log, habits, monkeypatch):
    """Between them, the two fits have tables, a Student-t, ties, own items and either layout of topics."""
    monkeypatch.setattr(candidates, "MOST_COPIED", 10**9 * habits)
    scorer, queries = plant(small_log, habits=habits).person_scorer, next_item_queries(small_log, 200)[0]
    sizes = np.arange(len(queries)) % 25
    queries = replace(
        queries, starts=np.append(0, sizes.cumsum()), items=np.resize(small_log.item, sizes.sum())
    )
    queries.time[::4], queries.cues["device"][::3] = np.nan, -1
    blank = replace(queries.between(4, 5), cues={}, numbers={})
    for asked in (queries, blank):
        expected = scorer.presence(asked)
        found = np.zeros_like(expected)
        with monkeypatch.context() as patch:
            patch.delattr(type(scorer), "presence")
            Presence(scorer).fill(asked, found)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-9)
