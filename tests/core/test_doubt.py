"""The doubt that is added to the draws', on labels whose truth is known."""

from types import SimpleNamespace

import numpy as np
from housemates.data.simulate import simulate_log
from housemates.inference.labelling.doubt import with_doubt
from housemates.models import household
from housemates.models.persons.groups import starts_of
from housemates.models.persons.habits import week_of

# Near what a fit learns from these households, who repeat only a few favourites.
VALUES = {"concentration": 0.003, "alpha": 0.05, "week_strength": 15.0, "repeat_strength": 0.4}
GENRES = 12


def probabilities(log, label, **values):
    persons = np.maximum.reduceat(label, log.starts[:-1]) + 1
    arrays = {f"hyper_{name}": np.array([value]) for name, value in (VALUES | values).items()} | {
        "event_person": label,
        "event_probability": np.ones(len(log)),
        "person_starts": starts_of(persons),
        "person_counts": persons[None, None],
        "topic_items": np.eye(GENRES)[:, log.item_category][None],
    }
    job = SimpleNamespace(log=log, module=household, settings=household.Settings(), anchors=None, seed=0)
    return with_doubt(job, arrays)["event_probability"]


def test_half_of_a_person_is_doubted_and_a_whole_one_seldom():
    log = simulate_log(100, genres=GENRES)
    persons = np.maximum.reduceat(log.person, log.starts[:-1])[log.account] + 1
    split = (persons == 1) & (week_of(log.time) % 3 == 0)
    doubted = probabilities(log, log.person + split) < 0.6
    assert doubted[split].mean() > 2 / 3
    assert doubted[persons > 1].mean() < 1 / 4


def test_tastes_count_where_persons_repeat():
    log = simulate_log(100, genres=GENRES)
    # Under so large an α everybody has the same taste.
    assert probabilities(log, log.person).mean() > probabilities(log, log.person, alpha=1e4).mean()
