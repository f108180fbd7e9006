"""The search for persons who return to their own items. Gibbs and SVI both start from it."""

import numpy as np

from ....models.persons.observed import Observed
from .evidence import Counts, Part, Period, Seating, Values
from .persons import Grouping

SEARCHES, SPLIT_ROUNDS, MOVE_ROUNDS = 4, 25, 8
# Learned from accounts whose persons are still mixed, these would say that nobody differs.
STRENGTHS = {"repeat_strength": 30.0, "week_strength": 5.0, "hour_strength": 30.0, "device_strength": 5.0}


def search_habits(
    grouping: Grouping,
    item: np.ndarray,
    observed: Observed,
    label: np.ndarray,
    values: Values,
    rng: np.random.Generator,
) -> np.ndarray:
    """Improve `label` by cutting every person in four, and merging whatever the model would rather join.

    Topics play no part: fitted to one grouping, they would defend it against every other.
    """
    assert observed.popularity is not None
    values = {**values, **STRENGTHS}
    items = [Counts(item, observed.popularity, "repeat_strength")]
    cues = {name: Counts(cue.bins, cue.base, f"{name}_strength") for name, cue in observed.cues.items()}
    cues.pop("weekday", None)  # too faint to be worth its time
    parts: list[Part] = [Seating(observed.weighed, grouping.account), *items, *cues.values()]
    if observed.timed.any():
        parts.append(Period(observed.time, observed.timed))
    # With cues, halves settle into eras and times of day. But without visits, only weeks tie items together.
    has_visits = bool((observed.link == 1).any())
    ties = items if has_visits or "week" not in cues else [*items, cues["week"]]

    def settle(label: np.ndarray) -> np.ndarray:
        return grouping.move(label, [*items, *cues.values()], observed.weighed, values, MOVE_ROUNDS, rng)

    for _ in range(SEARCHES):
        for _ in range(2):
            label = grouping.split(label, ties, values, SPLIT_ROUNDS, rng)
        if has_visits:
            label = grouping.move(label, items, grouping.opens, values, 2 * MOVE_ROUNDS, rng)
        else:
            label = settle(label)
        label = grouping.merge(settle(grouping.merge(label, parts, values)), parts, values)
    return label
