"""The search for persons who return to their own items. Gibbs and SVI both start from it."""

import numpy as np

from ...models.persons.observed import Observed
from .evidence import Counts, Part, Period, Seating, Values, membership
from .grouping import Grouping, number_groups
from .topics import draw_topics, learn_topics, shares

SEARCHES, SPLIT_ROUNDS, MOVE_ROUNDS = 4, 22, 7
TASTES, TASTE_ROUNDS = 16, 60
# Learned from accounts whose persons are still mixed, these would say that nobody differs.
STRENGTHS = {
    "repeat_strength": 30.0,
    "week_strength": 5.0,
    "hour_strength": 30.0,
    "device_strength": 5.0,
    "alpha": 0.2,
}


def search_habits(
    grouping: Grouping,
    item: np.ndarray,
    observed: Observed,
    label: np.ndarray,
    values: Values,
    rng: np.random.Generator,
) -> np.ndarray:
    """Improve `label` by cutting every person in four, and merging whatever the model would rather join."""
    assert observed.popularity is not None
    values, account = {**values, **STRENGTHS}, grouping.account
    items = [Counts(item, observed.popularity, "repeat_strength"), _tastes(account, item, rng)]
    cues = {name: Counts(cue.bins, cue.base, f"{name}_strength") for name, cue in observed.cues.items()}
    cues.pop("weekday", None)  # too faint to be worth its time
    parts: list[Part] = [Seating(observed.weighed, account), *items, *cues.values()]
    if observed.timed.any():
        parts.append(Period(observed.time, observed.timed))
    has_visits = bool((observed.link == 1).any())
    weeks, rest = (
        [cue for name, cue in cues.items() if (name == "week") == wanted] for wanted in (True, False)
    )

    def settle(label: np.ndarray) -> np.ndarray:
        return grouping.move(label, [*items, *cues.values()], observed.weighed, values, MOVE_ROUNDS, rng)

    def worth(label: np.ndarray) -> np.ndarray:
        """Each account's log density."""
        group, owner = number_groups(account, label)
        members = membership(group)
        evidence = sum(part.evidence(members @ part.statistics, values) for part in parts)
        stays = observed.link * ((observed.link < 1) & (label == np.roll(label, 1)))
        return np.bincount(owner, evidence) - np.bincount(account, np.log1p(-stays))

    best = worth(label)
    for search in range(SEARCHES):
        # Cut by weeks, halves settle into eras. But without visits, only weeks tie items together.
        ties = [*items, *([] if has_visits else weeks), *(rest if search % 2 else [])]
        trial = label
        for _ in range(2):
            trial = grouping.split(trial, ties, values, SPLIT_ROUNDS, rng)
        if has_visits and not search % 2:
            trial = grouping.move(trial, items, grouping.opens, values, 2 * MOVE_ROUNDS, rng)
        else:
            trial = settle(trial)
        trial = grouping.merge(settle(grouping.merge(trial, parts, values)), parts, values)
        found = worth(trial)
        label, best = np.where((found > best)[account], trial, label), np.maximum(found, best)
    return label


def _tastes(account: np.ndarray, item: np.ndarray, rng: np.random.Generator) -> Counts:
    """Rough topics of whole accounts. Topics fitted to one grouping would defend it against every other."""
    item = np.unique(item, return_inverse=True)[1]
    holder, held = np.divmod(np.unique(account * np.int64(item.max() + 1) + item), item.max() + 1)
    start = rng.gamma(5, size=(item.max() + 1, TASTES)).astype(np.float32)
    by_account, by_item = learn_topics(holder, held, np.ones(len(held)), start, TASTE_ROUNDS)
    taste = draw_topics(rng, account, item, by_account + 1e-3, shares(by_item + 1e-3, axis=0))
    return Counts(taste, np.ones(TASTES), "alpha")
