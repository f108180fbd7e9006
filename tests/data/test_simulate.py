"""The simulated households have the habits that they are said to have."""

import numpy as np
import pytest
from housemates.data.simulate import simulate, simulate_log

FRAME = simulate(80)


def test_a_seed_fixes_the_log():
    assert simulate(80).equals(FRAME)
    assert not simulate(80, seed=1).equals(FRAME)


def test_households_and_visits():
    assert set(FRAME.groupby("account").person.nunique()) == {1, 2, 3, 4}
    assert (FRAME.groupby("visit")[["account", "person", "device"]].nunique() == 1).all(axis=None)
    assert (FRAME.groupby("item").category.nunique() == 1).all()


@pytest.mark.parametrize(
    "habit",
    [
        FRAME["item"],
        FRAME.category,
        FRAME.device,
        FRAME.time.dt.hour,
        FRAME.time.dt.day_of_week > 4,
        FRAME.time.dt.month,
    ],
)
def test_a_persons_visits_are_more_alike_than_housemates(habit):
    visits = FRAME.assign(habit=habit).drop_duplicates("visit")[["account", "person", "visit", "habit"]]
    pairs = visits.merge(visits, on="account").query("visit_x < visit_y")
    alike = (pairs.habit_x == pairs.habit_y).groupby(pairs.person_x == pairs.person_y).mean()
    assert alike[True] > 1.1 * alike[False]


def test_sizes_are_exact_and_titles_distinct():
    log = simulate_log(300, events=50_000, items=5000, genres=70, unevenness=1.5)
    lengths = np.diff(log.starts)
    assert (len(log), len(log.accounts), len(log.categories)) == (50_000, 300, 70)
    assert len(set(log.items.ids)) == len(log.items) > 4000
    assert lengths.max() > 20 * np.median(lengths)
