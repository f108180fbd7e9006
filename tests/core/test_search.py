"""The search for a start, against the evidence that it is meant to climb."""

import numpy as np
import pytest
from housemates.data.vocabulary import UNKNOWN
from housemates.inference.search.evidence import Counts, Period, Seating, group_sums
from housemates.inference.search.grouping import Grouping

VALUES = {"concentration": 1.5, "items": 4.0, "hours": 2.0}
VALUES |= {"time_center": 0.0, "time_strength": 0.5, "time_dof": 4.0, "time_spread": 0.2}
ITEM_BASE, HOUR_BASE = np.array([0.5, 0.3, 0.2]), np.array([0.4, 0.6])


@pytest.mark.parametrize("length", [1, 3, 15])
def test_a_run_moves_by_its_exact_predictive(length):
    """Each copy of the account has anchored runs, and one free run of `length` events in the middle."""
    rng, copies, size = np.random.default_rng(length), 20_000, length + 6
    item, hour = rng.integers(3, size=size), rng.integers(UNKNOWN, 2, size=size)
    label = np.array([0, 0, 1, *[1] * length, 2, 2, 0])
    link = np.array([0, 1, 0, 0.5, *[1] * (length - 1), 0.25, 1, 0])
    free = (np.arange(size) >= 3) & (np.arange(size) < 3 + length)
    seats = link < 1

    def parts(times):
        return [
            Counts(np.tile(item, times), ITEM_BASE, "items"),
            Counts(np.tile(hour, times), HOUR_BASE, "hours"),
        ]

    def density(person):
        trial = np.where(free, person, label)
        evidence = sum(part.evidence(group_sums(trial, part.statistics), VALUES).sum() for part in parts(1))
        seated = (seats & ~free & (label == person)).sum() + VALUES["concentration"] / 3
        return np.exp(evidence) * seated / (1, 1 - 0.5, 1 - 0.25)[person]

    chances = np.array([density(person) for person in range(3)])
    expected = chances / chances.sum() / 2 + (0, 0.5, 0)  # half of the runs sit a round out
    anchors = np.tile(np.where(free, UNKNOWN, label), copies)
    grouping = Grouping(np.arange(copies).repeat(size), np.tile(link, copies), anchors)
    moved = grouping.move(np.tile(label, copies), parts(copies), np.tile(seats, copies), VALUES, 1, rng)
    moved = moved.reshape(copies, size)
    assert (moved[:, ~free] == label[~free]).all()
    assert (moved[:, free] == moved[:, [3]]).all()
    error = np.sqrt(expected * (1 - expected) / copies)
    assert (np.abs(np.bincount(moved[:, 3], minlength=3) / copies - expected) < 4 * error).all()


def test_evidence_given_the_rest_is_a_difference_of_evidences():
    rng = np.random.default_rng(0)
    day = rng.integers(12, size=80)
    host, shown = np.arange(12) % 3, rng.random(80) < 0.7
    for part in (
        Counts(rng.integers(UNKNOWN, 3, size=80), ITEM_BASE, "items"),
        Period(rng.normal(size=80), shown),
        Seating(shown, np.zeros(80, int)),
    ):
        days, wholes = group_sums(day, part.statistics), group_sums(host[day], part.statistics)
        rest = [
            group_sums(1 * ((host[day] != host[each]) | (day == each)), part.statistics) for each in range(12)
        ]
        expected = part.evidence(wholes, VALUES)[host] - [part.evidence(each, VALUES)[0] for each in rest]
        np.testing.assert_allclose(part.evidence_given(days, wholes, host, VALUES), expected, atol=1e-9)
