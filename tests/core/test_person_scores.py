"""A person model's predictions, against eq. 11 written out in loops over a hand-built posterior."""

from dataclasses import replace

import numpy as np
import pytest
from housemates.data.queries import Queries
from housemates.models.persons import candidates
from housemates.models.persons.habits import week_of
from housemates.models.persons.observed import Calendar
from housemates.models.persons.stored import draws_of
from scipy import stats


def queries_of(*rows):
    """Each row is (account, time, person, device, visit so far)."""
    account, time, person, device, visits = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, visits)])
    codes = [np.array(each, np.int32) for each in (account, person, device, np.concatenate(visits))]
    return Queries(codes[0], np.array(time, float), codes[1], starts, codes[3], {"device": codes[2]})


def by_hand(fit, account, time, device, visit):
    """p(item | query), and each labelled person's chance of being here. The visit has at most one item."""
    log, joint, here = fit.log, 0, 0
    clock, labels = Calendar.of(log).standardise(time), fit.labelling.label
    for draw in (draw for chain in draws_of(log, fit.arrays) for draw in chain):
        topics, rows = draw.topic_items.astype(float), np.flatnonzero(draw.person_account == account)
        newcomer = {name: fit.arrays[f"row_{name}"].mean(axis=0) for name in draw.persons}
        newcomer |= {"weight": 1 - draw.persons["weight"][rows].sum(), "repeat_share": 0}
        newcomer |= {"time_mean": 0, "time_scale": 1, "time_dof": 2, "topic_weights": np.ones(6) / 6}
        for row in [*rows, None]:
            person = newcomer if row is None else {name: each[row] for name, each in draw.persons.items()}
            strength = 0.6 if row is None else draw.strengths["topic_weights"][row]
            made = draw.event_person == row
            own = np.bincount(log.item[made], minlength=len(log.items)) / max(made.sum(), 1)
            weight, share, taste = (
                float(person["weight"]),
                person.get("repeat_share", 0),
                person["topic_weights"],
            )
            if not np.isnan(time):
                weight *= stats.t.pdf(clock, person["time_dof"], person["time_mean"], person["time_scale"])
                if "hour" in person:
                    weight *= person["hour"][int(time % 86400 // 3600)]
                    weight *= person["weekday"][log.timestamps([time]).day_of_week[0]]
            if device >= 0 and "device" in person:
                weight *= person["device"][device]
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
@pytest.mark.parametrize("timed, device", [(False, -1), (True, -1), (True, 1)])
def test_probabilities_are_those_of_equation_11(plant, small_log, shared, habits, timed, device):
    fit = plant(small_log, habits=habits)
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


def test_an_own_item_in_the_visit_points_to_its_owner(planted_fit, small_log, shared):
    item = int(small_log.item[small_log.starts[shared]])
    here = by_hand(planted_fit, shared, np.nan, -1, [item])[1]
    presence = planted_fit.scorer.presence(
        queries_of((0, np.nan, -1, -1, [1, 2]), (shared, np.nan, -1, -1, [item]))
    )[1]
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


def test_a_time_far_from_every_gaussian_person_still_gives_probabilities(planted_fit, shared):
    arrays = planted_fit.arrays | {"row_time_dof": np.full_like(planted_fit.arrays["row_time_dof"], np.inf)}
    scores = replace(planted_fit, arrays=arrays).scorer.scores(queries_of((shared, 1e11, -1, -1, [])))
    assert scores.sum() == pytest.approx(1, abs=1e-5)


def test_own_items_keep_their_prior_mass_on_popular_ones(planted_fit, small_log, shared):
    arrays = planted_fit.arrays | {
        "hyper_repeat_share": np.ones(6),
        "row_repeat_share": 0 * planted_fit.arrays["row_weight"],
    }
    scorer, query = replace(planted_fit, arrays=arrays).scorer, (shared, np.nan, -1, -1, [2])
    holders = np.bincount(np.unique(np.column_stack([small_log.account, small_log.item]), axis=0)[:, 1])
    np.testing.assert_allclose(scorer.scores(queries_of(query))[0], holders / holders.sum(), 1e-5)
    np.testing.assert_allclose(
        np.exp(scorer.log_probabilities(queries_of(*[query] * 48), np.arange(48))),
        holders / holders.sum(),
        1e-5,
    )


def odds_of(fit, account, time, **arrays):
    """Each labelled person's odds against the newcomer."""
    here = replace(fit, arrays=fit.arrays | arrays).scorer.presence(
        queries_of((0, np.nan, -1, -1, []), (account, time, -1, -1, []))
    )[1]
    return here / (1 - here.sum())


def test_a_moment_just_after_an_event_probably_continues_it(plant, small_log, shared):
    fit, last = plant(small_log, noise=0), small_log.starts[shared + 1] - 1
    links = np.array([0.75] + [0] * 9)
    for wait, gain in ((10, 4), (40, 1)):
        time = small_log.time[last] + wait
        ratio = odds_of(fit, shared, time, links=links) / odds_of(fit, shared, time)
        np.testing.assert_allclose(
            ratio, np.where(np.arange(len(ratio)) == fit.labelling.label[last], gain, 1), 1e-4
        )


def test_a_persons_events_in_the_same_week_count(plant, small_log, shared, monkeypatch):
    monkeypatch.setattr(candidates, "RETURNS", 0)
    fit, time = plant(small_log, noise=0), small_log.time[small_log.starts[shared]]
    same_week = week_of(small_log.time) == week_of(np.array(time))
    persons = fit.labelling.label[small_log.account == shared]
    made, share = np.bincount(persons, same_week[small_log.account == shared]), same_week.mean()
    ratio = odds_of(fit, shared, time, hyper_week_strength=np.full(6, 20.0)) / odds_of(fit, shared, time)
    np.testing.assert_allclose(ratio, (made + 20 * share) / (np.bincount(persons) + 20) / share, 1e-4)


def test_a_household_is_the_same_however_long_after_its_log(plant, small_log, shared):
    fit, weeks = plant(small_log, noise=0), {"hyper_week_strength": np.full(6, 20.0)}
    soon, late = (odds_of(fit, shared, small_log.last_time + days * 86400, **weeks) for days in (14, 1400))
    np.testing.assert_allclose(soon, late)


def test_topics_too_large_to_copy_give_the_same_bits(plant, small_log, monkeypatch):
    queries = queries_of((0, small_log.last_time, -1, -1, [1, 2, 3]), (1, np.nan, -1, -1, [4]))

    def chances():
        return plant(small_log, habits=True).person_scorer.log_probabilities(queries, np.array([5, 6]))

    copied = chances()
    monkeypatch.setattr(candidates, "MOST_COPIED", 0)
    np.testing.assert_array_equal(chances(), copied)
