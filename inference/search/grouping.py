"""Grouping an account's events into persons: cuts at long gaps, moves of whole runs, and merges."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.baskets import gather
from ...data.building import group_codes
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import heaviest, owners, places, starts_of
from .evidence import Counts, Part, Values, group_sums

PAIRS = 1 << 14  # scored at a time
SURE_LINK = 0.9  # from here, an event stays with the one before it


def number_groups(account: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each event's group, counted over the whole log in the order of accounts, and each group's account."""
    width = np.int64(label.max()) + 1
    keys, group = np.unique(account * width + label, return_inverse=True)
    return group, keys // width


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
        room, runs = int(label.max()) + 1, self.run[-1] + 1
        run_account, run_label = self.account[self.opens], label[self.opens]
        # Each term is (+1 or -1, the shown events, their cell, and the prior mass of the cell).
        terms = [(1, np.flatnonzero(seats), self.account[seats], values["concentration"] / room)]
        for part in parts:
            shown, prior = np.flatnonzero(part.category != UNKNOWN), part.base * values[part.name]
            account, category = self.account[shown], part.category[shown]
            terms += [
                (1, shown, group_codes([account, category]), prior[category]),
                (-1, shown, account, prior.sum()),
            ]
        tallies = [
            (sign, _Tally(self.run[shown], cell, mass, runs))
            for sign, shown, cell, mass in terms
            if len(shown)
        ]
        stay = -np.log1p(-self.link[self.opens])[1:] * (np.diff(run_account) == 0)
        for _ in range(rounds):
            scores = rng.gumbel(size=(runs, room)) + sum(
                sign * each.scores(run_label, room) for sign, each in tallies
            )
            scores[np.arange(1, runs), run_label[:-1]] += stay
            scores[np.arange(runs - 1), run_label[1:]] += stay
            run_label = np.where(
                self.free & (rng.random(len(run_account)) < 0.5), scores.argmax(1), run_label
            )
        return run_label[self.run]

    def merge(self, label: np.ndarray, parts: list[Part], values: Values) -> np.ndarray:
        """Join each account's best pair of persons, again and again, until no pair gains by it."""
        group, owner = number_groups(self.account, label)
        statistics = [group_sums(group, part.statistics) for part in parts]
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
            for part, each in zip(parts, statistics, strict=True):
                sums = group_sums(home, each)
                alone = part.evidence(sums, values)
                for pairs in np.split(stale, range(PAIRS, len(stale), PAIRS)):
                    left, right = first[pairs], second[pairs]
                    gain[pairs] += (
                        part.evidence(sums[left] + sums[right], values) - alone[left] - alone[right]
                    )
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


class _Tally:
    """One factor of a Pólya urn's predictive: the count in an event's cell, plus the prior mass there."""

    def __init__(self, run: np.ndarray, cell: np.ndarray, mass: np.ndarray | float, runs: int) -> None:
        self.run, self.cell = run, cell.astype(np.int64)
        same = group_codes([run, cell])
        order = np.argsort(same, kind="stable")
        earlier = np.empty(len(run))
        earlier[order] = places(same[order])
        self.own, self.mass = np.bincount(same)[same], (earlier + mass).astype(np.float32)[:, None]
        self.by_run = sparse.csr_array(
            (np.ones(len(run), np.float32), (run, np.arange(len(run)))), (runs, len(run))
        )

    def scores(self, run_label: np.ndarray, room: int) -> np.ndarray:
        """[run, person]: the log of the factor over the run's events, each given those before it."""
        label = run_label[self.run]
        table = np.bincount(self.cell * room + label, minlength=(self.cell.max() + 1) * room)
        counts = table.reshape(-1, room).astype(np.float32)[self.cell]
        counts[np.arange(len(label)), label] -= self.own
        return self.by_run @ np.log(counts + self.mass)
