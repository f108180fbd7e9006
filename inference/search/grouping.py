"""Grouping an account's events into persons: cuts at long gaps, moves of whole runs, and merges."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.baskets import gather
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import heaviest, owners, places, starts_of
from .evidence import Counts, Part, Values, membership
from .moves import move_runs

PAIRS = 1 << 14  # scored at a time
SURE_LINK = 0.9  # from here, an event stays with the one before it


def number_groups(account: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each event's group, counted over the whole log in the order of accounts, and each group's account."""
    width = np.int64(label.max()) + 1
    key = account * width + label
    if key.max() >= 4 * len(key):  # a table of every key would be larger than a sort
        keys, group = np.unique(key, return_inverse=True)
        return group, keys // width
    used = np.bincount(key) > 0
    return (np.cumsum(used) - 1)[key], np.flatnonzero(used) // width


@dataclass(frozen=True, eq=False)
class Grouping:
    """A log's events, as the search sees them. Labels count from 0 in each account."""

    account: np.ndarray
    link: np.ndarray
    anchors: np.ndarray

    @cached_property
    def run(self) -> np.ndarray:
        """Each event's run: a visit, or events so close that one person surely made them."""
        anchored = np.flatnonzero(self.anchors != UNKNOWN)
        changes = np.zeros(len(self.link), bool)
        changes[anchored[1:]] = np.diff(self.anchors[anchored]) != 0
        return np.cumsum((self.link < SURE_LINK) | (changes & (self.link < 1))) - 1

    @cached_property
    def opens(self) -> np.ndarray:
        return np.diff(self.run, prepend=-1) > 0

    @cached_property
    def free(self) -> np.ndarray:
        """[run]: whether no anchor holds it."""
        return np.bincount(self.run, self.anchors != UNKNOWN) == 0

    def cut_at_gaps(self, time: np.ndarray, pieces: int) -> np.ndarray:
        """Each account in at most `pieces` pieces, which average at least four events."""
        account, opens = self.account, np.zeros(len(time), bool)
        gap = np.where(np.diff(account, prepend=-1) == 0, np.diff(time, prepend=0), np.inf)
        order = np.lexsort((-gap, ~self.opens, account))
        opens[order] = places(account) < np.clip(np.bincount(account) // 4, 1, pieces)[account]
        piece = np.cumsum(opens & self.opens)
        return piece - piece[np.arange(len(account)) - places(account)]

    def impose(self, label: np.ndarray, given: np.ndarray) -> np.ndarray:
        """`label`, but each run with a `given` label goes to a person of that label's own."""
        chosen = np.maximum.reduceat(given, np.flatnonzero(self.opens))[self.run]
        return self.by_size(np.where(chosen == UNKNOWN, label, label.max() + 1 + chosen))

    def by_size(self, label: np.ndarray) -> np.ndarray:
        """Labels renumbered so that an account's largest person is 0, as stick-breaking expects."""
        group, owner = number_groups(self.account, label)
        rank = np.empty(len(owner), np.int64)
        rank[np.lexsort((-np.bincount(group), owner))] = places(owner)
        return rank[group]

    def split(
        self, label: np.ndarray, parts: list[Counts], values: Values, rounds: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Every person in two, as well as `parts` can tell the halves apart. Anchored runs stay together."""
        # Within a person, the halves are to that person as persons are to an account.
        within = replace(self, account=number_groups(self.account, label)[0])
        half = (rng.integers(2, size=len(self.free)) * self.free)[self.run]
        return self.by_size(2 * label + within.move(half, parts, self.opens, values, rounds, rng))

    def move(
        self,
        label: np.ndarray,
        parts: list[Counts],
        seats: np.ndarray,
        values: Values,
        rounds: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Stochastic EM: half the runs at a time pick a person, by how well the other runs predict them."""
        room, account = int(label.max()) + 1, self.account[self.opens]
        # Seats are one more urn, with one category and no normaliser.
        priors = [
            np.array([values["concentration"] / room]),
            *(each.base * values[each.name] for each in parts),
        ]
        shown = [np.where(seats, 0, UNKNOWN), *(each.category for each in parts)]
        firsts = starts_of(np.array([len(each) for each in priors]))
        categories = [
            np.where(each == UNKNOWN, UNKNOWN, each + first)
            for each, first in zip(shown, firsts, strict=False)
        ]
        totals = np.array([0.0, *(each.sum() for each in priors[1:])])
        stay = 1 / (1 - self.link[self.opens].astype(float) * (np.diff(account, prepend=UNKNOWN) == 0))
        run_label = label[self.opens].astype(np.int64)
        move_runs(
            starts_of(np.bincount(account)),
            np.argsort(account, kind="stable"),
            np.append(np.flatnonzero(self.opens), len(label)),
            self.free,
            stay,
            np.array(categories, np.int32),
            np.concatenate(priors, dtype=float),
            totals,
            room,
            rounds,
            rng,
            run_label,
        )
        return run_label[self.run]

    def merge(self, label: np.ndarray, parts: list[Part], values: Values) -> np.ndarray:
        """Join each account's best pair of persons, again and again, until no pair gains by it."""
        group, owner = number_groups(self.account, label)
        members = membership(group)
        statistics = [members @ part.statistics for part in parts]
        anchored = np.bincount(group, self.anchors != UNKNOWN) > 0
        parted = np.flatnonzero((np.diff(group, prepend=0) != 0) & (self.link > 0))
        stay = -np.log1p(-self.link[parted])
        starts, second = gather(starts_of(np.bincount(owner)), owner)
        first = owners(starts)
        first, second, home = first[first < second], second[first < second], np.arange(len(owner))
        gain, stale = np.zeros(len(first)), np.arange(len(first))
        while len(first):
            ends = np.sort([home[group[parted - 1]], home[group[parted]]], axis=0)
            gain[stale] = sparse.csr_array((stay, ends), (len(owner),) * 2)[first, second][stale]
            members = membership(home, len(owner))
            for pairs in np.split(stale, range(PAIRS, len(stale), PAIRS)):
                # One product sums the statistics of each person in these pairs, and then of each pair.
                persons, sides = np.unique([first[pairs], second[pairs]], return_inverse=True)
                left, right = sides.reshape(2, -1)
                alone = members[persons]
                rows = sparse.vstack([alone, alone[left] + alone[right]], format="csr")
                evidence = sum(
                    (
                        part.evidence(rows @ each, values)
                        for part, each in zip(parts, statistics, strict=True)
                    ),
                    np.zeros(1),
                )
                gain[pairs] += evidence[len(persons) :] - evidence[left] - evidence[right]
            gain[anchored[first] & anchored[second]] = -np.inf
            best = heaviest(owner[first], gain, owner[-1] + 1)
            best = best[np.append(gain, 0)[best] > 0]
            kept, gone, target = first[best], second[best], np.arange(len(owner))
            anchored[kept] |= anchored[gone]
            target[gone] = kept
            home = target[home]
            alive = np.isin(owner[first], owner[kept]) & (target[first] == first) & (target[second] == second)
            first, second, gain = first[alive], second[alive], gain[alive]
            stale = np.flatnonzero(np.isin(first, kept) | np.isin(second, kept))
        return self.by_size(places(owner)[home][group])
