"""Who may be making a query, in every kept draw, and how likely each of them is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import betaln

from ...data.baskets import gather, padded
from ...data.building import group_codes
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ..scorer import Arrays
from .groups import owners, starts_of
from .observed import Calendar
from .stored import named

VISIT_ITEMS = 20  # the newest items of a visit that are read
GAUSSIAN_DOF = 1e7  # stands in for infinity
TINY = 1e-30
HABITS = ("hour", "weekday", "device")


def habit_bins(habit: str, bins: int, time: np.ndarray, device: np.ndarray) -> np.ndarray:
    """The bin of each time or device in a habit's table, or `UNKNOWN` where it is not given."""
    if habit == "device":
        return np.where(device < bins, device, UNKNOWN)
    # 1970 began on a Thursday, and weeks begin on Monday.
    phase = time % 86400 * bins / 86400 if habit == "hour" else (time // 86400 + 3) % 7
    return np.where(np.isnan(time), UNKNOWN, phase).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Weighed:
    """Pairs of a query and a candidate. Query `q` has the pairs `starts[q]:starts[q + 1]`."""

    starts: np.ndarray
    query: np.ndarray  # [pair]
    row: np.ndarray  # [pair]
    weight: np.ndarray  # [pair], summing to 1 for each query
    tastes: np.ndarray  # [taste, topic]
    taste: np.ndarray  # [pair], the candidate's topic weights once the visit so far is counted


class Candidates:
    """The rows of the kept draws, then a newcomer for each draw, then the population for each draw.

    An account's candidates are its own rows and the newcomers. An unknown account has the population.
    """

    def __init__(self, log: EventLog, arrays: Arrays) -> None:
        self.log, self.arrays = log, arrays
        self.calendar = Calendar(*arrays["calendar"])
        self.persons, self.hyper = named(arrays, "row_"), named(arrays, "hyper_")
        sizes = arrays["draw_sizes"]
        self.draws = sizes.shape[1]
        self.row_starts = starts_of(sizes.ravel())  # by account and draw
        self.cell = owners(self.row_starts)  # each row's account and draw
        self.rows = len(self.cell)
        self.draw = np.concatenate([self.cell % self.draws, np.tile(np.arange(self.draws), 2)])

        left = 1 - np.bincount(self.cell, self.persons["weight"], sizes.size)
        has_newcomer = left > 1e-6
        cell_slots = starts_of(np.append(sizes.ravel() + has_newcomer, np.ones(self.draws, int)))
        self.first_slot = cell_slots[:-1].reshape(-1, self.draws)  # [account and the unknown one, draw]
        self.slot_starts = cell_slots[:: self.draws]
        self.slot_row, weight = np.empty(cell_slots[-1], np.int64), np.ones(cell_slots[-1])
        own = np.arange(self.rows) + (cell_slots[: sizes.size] - self.row_starts[:-1])[self.cell]
        self.slot_row[own], weight[own] = np.arange(self.rows), self.persons["weight"]
        new = np.flatnonzero(has_newcomer)
        self.slot_row[cell_slots[new + 1] - 1] = self.rows + new % self.draws
        weight[cell_slots[new + 1] - 1] = left[new]
        self.slot_row[-self.draws :] = self.rows + self.draws + np.arange(self.draws)
        self.slot_prior = np.log(np.maximum(weight, TINY))

    def weigh(self, queries: Queries) -> Weighed:
        """Eq. 11's weights, with the newcomer's, given all that each query says.

        They are normalised over all draws together, since p(item | time) = E p(item, time) / E p(time).
        """
        account = np.where(queries.account == UNKNOWN, len(self.first_slot) - 1, queries.account)
        starts, slots = gather(self.slot_starts, account)
        query, row = owners(starts), self.slot_row[slots]
        belief = self.slot_prior[slots]
        self._add_setting(belief, queries, query, row)
        if queries.person.max(initial=UNKNOWN) != UNKNOWN:
            pairs = np.flatnonzero((queries.person[query] != UNKNOWN) & (queries.account[query] != UNKNOWN))
            cell_starts, shared = self.overlaps
            cells = np.minimum(cell_starts[row[pairs]] + queries.person[query[pairs]], len(shared) - 1)
            belief[pairs] = np.log(shared[cells] + TINY)
        tastes, taste = self.topic_weights, row
        if len(queries.items):
            tastes, taste = self._add_visit(belief, queries, starts, row), np.arange(len(row))
        weight = np.exp(belief - np.maximum.reduceat(belief, starts[:-1])[query])
        weight /= np.bincount(query, weight)[query]
        return Weighed(starts, query, row, weight, tastes, taste)

    def _add_setting(self, belief: np.ndarray, queries: Queries, query: np.ndarray, row: np.ndarray) -> None:
        """Add the log-likelihood of the time and the device."""
        timed = ~np.isnan(queries.time)
        if "time_mean" in self.persons and timed.any():
            mean, precision, power, constant = self._periods.take(row, axis=0).T
            distance = self.calendar.standardise(queries.time)[query] - mean
            density = constant - power * np.log1p(distance * distance * precision)
            belief += density if timed.all() else np.where(timed[query], density, 0)
        for habit, table in self._habits.items():
            bins = habit_bins(habit, table.shape[1] - 1, queries.time, queries.device)
            belief += table[row, bins[query]]

    def _add_visit(
        self, belief: np.ndarray, queries: Queries, starts: np.ndarray, row: np.ndarray
    ) -> np.ndarray:
        """Add the log-likelihood of the visit, each item given those before, and return the new tastes."""
        tastes, strength = self.topic_weights[row], self._strengths[row]
        longest = int((queries.starts[1:] - queries.starts[:-1]).max())
        for items in padded(queries.starts, queries.items, min(longest, VISIT_ITEMS)).T:
            asking = np.flatnonzero(items != UNKNOWN)
            inner, pairs = gather(starts, asking)
            taste = tastes[pairs]
            joint, chance = self.item_chances(
                queries.account[asking], items[asking], inner, row[pairs], taste
            )
            belief[pairs] += np.log(chance)
            # A Pólya urn's step, with the item's topic counted by its posterior probabilities.
            total = strength[pairs] + joint.sum(axis=1) / chance
            joint /= (chance * total)[:, None]
            taste *= (strength[pairs] / total)[:, None]
            tastes[pairs], strength[pairs] = taste + joint, total
        return tastes

    def item_chances(
        self, account: np.ndarray, item: np.ndarray, starts: np.ndarray, row: np.ndarray, tastes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each query's item and every candidate: p(item, topic) [pair, topic], and p(item) [pair]."""
        joint = tastes * self.item_topics[self.draw[row], item[owners(starts)]]
        if "repeat_share" not in self.persons:
            return joint, joint.sum(axis=1) + TINY
        joint *= (1 - self.repeat_share[row])[:, None]
        keys, labels, counts = self._own_items
        wanted = account.astype(np.int64) * len(self.log.items) + item
        spans = np.column_stack([keys.searchsorted(wanted), keys.searchsorted(wanted, "right")]).ravel()
        found, entries = gather(spans, np.arange(0, len(spans), 2))
        first = self.first_slot[account] + (starts[:-1] - self.slot_starts[account])[:, None]
        pairs = first[owners(found)] + labels[entries]
        own = np.bincount(pairs.ravel(), counts[entries].repeat(self.draws), len(row))
        repeats = self.repeat_share[row] * own / self.events[row]
        return joint, joint.sum(axis=1) + repeats.astype(np.float32) + TINY

    @cached_property
    def newcomer(self) -> Arrays:
        """The prior predictive of each of the draws' parts, as [draw, ...]."""
        topics, ones = self.arrays["topic_items"].shape[1], np.ones(self.draws)
        alpha = self.hyper.get("alpha", ones / topics).reshape(self.draws, -1) * np.ones(topics)
        # A model without these hyperparameters has persons who are spread like the whole log.
        defaults = {"time_center": 0.0, "time_strength": 1.0, "time_dof": 2.0, "time_spread": 1.0}
        center, strength, dof, spread = (self.hyper.get(name, ones * each) for name, each in defaults.items())
        parts = {
            "topic_weights": alpha / alpha.sum(axis=1, keepdims=True),
            "strength_topic_weights": alpha.sum(axis=1),
            "time_mean": center,
            "time_scale": np.sqrt(spread * (strength + 1) / (strength * dof)),
            "time_dof": dof,
            "time_strength": strength,
            "repeat_share": 0 * ones,
        }
        for habit in self.persons.keys() & HABITS:
            parts[habit] = np.outer(ones, self.persons[habit].mean(axis=0))
            parts[f"strength_{habit}"] = ones * self.persons.get(f"strength_{habit}", ones).min()
        return parts

    def _extended(self, name: str, known: np.ndarray, population: np.ndarray | None = None) -> np.ndarray:
        """A part of every candidate. Unless it is given, the population's is the newcomer's."""
        newcomer = self.newcomer[name]
        return np.concatenate(
            [known, newcomer, newcomer if population is None else population], dtype=known.dtype
        )

    @cached_property
    def topic_weights(self) -> np.ndarray:
        """[candidate, topic]. The population weighs persons by their events."""
        known = self.persons["topic_weights"]
        events = self.persons["weight"] * np.diff(self.log.starts)[self.cell // self.draws] + TINY
        parts = (events.astype(np.float32), self.draw[: self.rows], np.arange(self.rows + 1))
        population = sparse.csc_array(parts, shape=(self.draws, self.rows)) @ known
        return self._extended("topic_weights", known, population / population.sum(axis=1, keepdims=True))

    @cached_property
    def _strengths(self) -> np.ndarray:
        """How many events each candidate's topic weights are worth. A true draw does not move."""
        name = "strength_topic_weights"
        return self._extended(name, self.persons.get(name, np.full(self.rows, 1e9, np.float32)))

    @cached_property
    def repeat_share(self) -> np.ndarray:
        """[candidate]."""
        return self._extended("repeat_share", self.persons["repeat_share"])

    @cached_property
    def _periods(self) -> np.ndarray:
        """[candidate, 4]: a Student-t's mean, 1 / (dof · scale²), (dof + 1) / 2 and log-constant."""
        names = ("time_mean", "time_scale", "time_dof")
        mean, scale, dof = (self._extended(name, self.persons[name].astype(float)) for name in names)
        dof = np.minimum(dof, GAUSSIAN_DOF)
        spread = np.maximum(dof * scale**2, TINY)
        constant = -np.log(spread) / 2 - betaln(dof / 2, 0.5)
        periods = np.column_stack([mean, 1 / spread, (dof + 1) / 2, constant])
        periods[-self.draws :] = 0  # the population is the same at all times
        return periods

    @cached_property
    def _habits(self) -> Arrays:
        """Log-probabilities [candidate, bin], with a last bin of zeros for `UNKNOWN`."""
        tables = {name: self._extended(name, self.persons[name]) for name in HABITS if name in self.persons}
        return {name: np.pad(np.log(each + TINY), ((0, 0), (0, 1))) for name, each in tables.items()}

    @cached_property
    def item_topics(self) -> np.ndarray:
        """[draw, item, topic]."""
        return np.ascontiguousarray(self.arrays["topic_items"].transpose(0, 2, 1))

    def event_rows(self, draw: int) -> np.ndarray:
        """Each event's row in a draw."""
        first = self.row_starts[draw : -1 : self.draws]
        return first[self.log.account] + self.arrays["event_draw_labels"][:, draw]

    @cached_property
    def overlaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Starts and counts: candidate `c` shares `counts[starts[c] + p]` events with labelled person `p`."""
        widths = np.diff(self.arrays["person_starts"])[self.cell // self.draws]
        starts = starts_of(np.pad(widths, (0, 2 * self.draws)))
        counts = np.zeros(starts[-1] + 1, np.float32)  # the last is for candidates who have no events
        for draw in range(self.draws):
            np.add.at(counts, starts[self.event_rows(draw)] + self.arrays["event_person"], np.float32(1))
        return starts, counts

    @cached_property
    def events(self) -> np.ndarray:
        """[candidate] events made, or 1 if none."""
        counts = (np.bincount(self.event_rows(draw), minlength=len(self.draw)) for draw in range(self.draws))
        return np.maximum(sum(counts), 1.0)

    @cached_property
    def _own_items(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sorted (account, item) keys, with each way that the draws label such an event, and its count."""
        labels = self.arrays["event_draw_labels"]
        kind = group_codes([self.log.account, self.log.item, *labels.T])
        counts = np.bincount(kind)
        example = np.empty(len(counts), np.int64)
        example[kind] = np.arange(len(kind))
        keys = self.log.account[example].astype(np.int64) * len(self.log.items) + self.log.item[example]
        return keys, labels[example], counts
