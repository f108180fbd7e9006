"""Who may be making a query, in every kept draw, and how likely each of them is."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import betaln

from ...data.baskets import gather, padded
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ..scorer import Arrays
from .groups import owners, starts_of
from .habits import hour_of, week_of, weekday_of
from .observed import Calendar
from .stored import named
from .tallies import Neighbours, Tally

VISIT_ITEMS = 20  # the newest items of a visit that are read
GAUSSIAN_DOF = 1e7  # stands in for infinity
RETURNS = 0.5  # the share of a person's visits that ignore their active period
EVEN_DENSITY = 12**-0.5  # of a uniform distribution with variance 1
TINY = 1e-30
MOST_COPIED = 1 << 25  # bytes of topics
HABITS = ("hour", "weekday", "device")


def habit_bins(habit: str, time: np.ndarray, device: np.ndarray) -> np.ndarray:
    """The bin of each time or device in a habit's table. The times must all be given."""
    return device if habit == "device" else hour_of(time) if habit == "hour" else weekday_of(time)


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
        self.has_weeks = "time_mean" in self.persons and "week_strength" in self.hyper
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
        starts, slots = gather(self.slot_starts, queries.account % len(self.first_slot))  # unknown is last
        query, row = owners(starts), self.slot_row[slots]
        belief = self.slot_prior[slots]
        untimed = np.isnan(queries.time)
        if not np.count_nonzero(untimed):
            belief += self._time_evidence(queries.account, queries.time, starts, query, row)
        elif not untimed.all():
            time = np.where(untimed, self.calendar.center, queries.time)
            belief += self._time_evidence(queries.account, time, starts, query, row) * ~untimed[query]
        if "device" in self._habits and (device := queries.cues.get("device")) is not None:
            belief += self._habits["device"][row, device[query]] * (device != UNKNOWN)[query]
        if np.count_nonzero(queries.person != UNKNOWN):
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

    def _first_pairs(self, account: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """[query, draw]: the pair that holds the account's first person."""
        return self.first_slot.take(account, 0) + (starts[:-1] - self.slot_starts[account])[:, None]

    def _time_evidence(
        self, account: np.ndarray, time: np.ndarray, starts: np.ndarray, query: np.ndarray, row: np.ndarray
    ) -> np.ndarray:
        """Each pair's log-likelihood of its query's time."""
        evidence = (
            self._period_evidence(time, query, row) if "time_mean" in self.persons else np.zeros(len(row))
        )
        for habit in ("hour", "weekday"):
            if habit in self._habits:
                evidence += self._habits[habit][row, habit_bins(habit, time, account).take(query)]
        if not self.has_weeks and "links" not in self.arrays:
            return evidence
        first = self._first_pairs(account, starts)
        if self.has_weeks:
            tally, first_week, shares = self._weeks
            week = week_of(time) - first_week
            share = shares.take(week + 1, mode="clip")[query]
            if np.count_nonzero(share):  # a week in which nobody did anything says nothing
                made = tally.per_pair(account, week, first, len(row))
                strength = self.hyper["week_strength"][self.draw[row]]
                chance = (made + strength * share + TINY) / (self.events[row] + strength)
                evidence += np.log(chance) * (share > 0)
        if "links" in self.arrays:
            asker, event, log_odds = self._neighbours.around(account, time)
            if len(asker):
                pairs = first[asker] + self.arrays["event_draw_labels"][event]
                evidence += np.bincount(pairs.ravel(), log_odds.repeat(self.draws), len(row))
        return evidence

    def _period_evidence(self, time: np.ndarray, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        """The paper's Student-t. In `household`, people also come back at any date, as real ones do."""
        mean, precision, power, constant = self._periods.take(row, axis=0).T
        if self.has_weeks:
            time = np.fmin(time, self.log.last_time)
        distance = self.calendar.standardise(time)[query] - mean
        evidence = constant - power * np.log1p(distance * distance * precision)
        return (
            np.log((1 - RETURNS) * np.exp(evidence) + RETURNS * EVEN_DENSITY) if self.has_weeks else evidence
        )

    def _add_visit(
        self, belief: np.ndarray, queries: Queries, starts: np.ndarray, row: np.ndarray
    ) -> np.ndarray:
        """Add the log-likelihood of the visit, each item given those before, and return the new tastes."""
        sizes = queries.starts[1:] - queries.starts[:-1]
        visits = padded(queries.starts, queries.items, min(max(sizes.tolist()), VISIT_ITEMS)).T
        step, asker = (visits != UNKNOWN).nonzero()
        inner, pairs = gather(starts, asker)
        topics, share, rest = self.item_sources(
            queries.account[asker], visits[step, asker], inner, row[pairs]
        )
        strength = self._strengths[row]
        counts = self.topic_weights.take(row, axis=0) * strength[:, None]
        chances = np.empty(len(pairs), np.float32)
        for first, last in pairwise(inner[step.searchsorted(np.arange(len(visits) + 1))].tolist()):
            # A Pólya urn's step, with the item's topic counted by its posterior probabilities.
            part, these = slice(first, last), pairs[first:last] if last - first < len(row) else slice(None)
            joint, scale = self._topics_at(topics[part]), share[part] / strength[these]
            joint *= counts[these]
            from_topics = np.einsum("pt->p", joint) * scale
            chance = chances[part] = from_topics + rest[part]
            joint *= (scale / chance)[:, None]
            counts[these] += joint
            strength[these] += from_topics / chance
        belief += np.bincount(pairs, np.log(chances, dtype=float), len(row))
        counts /= strength[:, None]
        if np.count_nonzero(sizes) < len(sizes):
            # A query with no visit must get the very bits that it would get alone.
            idle = (sizes == 0).repeat(starts[1:] - starts[:-1])
            counts[idle] = self.topic_weights[row[idle]]
        return counts

    def item_sources(
        self, account: np.ndarray, item: np.ndarray, starts: np.ndarray, row: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each query's item may come from, for each pair.

        These are its draw and item as an index of `item_topics`, the chance that an event comes from a topic,
        and the chance that it comes from elsewhere and is this item.
        """
        listed = item.repeat(starts[1:] - starts[:-1])
        topics = self.draw[row] * len(self.log.items) + listed
        if "repeat_share" not in self.persons:
            return topics, np.ones(len(row), np.float32), np.full(len(row), TINY, np.float32)
        from_topics, from_own, from_popular = self.sources.take(row, axis=0).T
        made = self._own_items.per_pair(account, item, self._first_pairs(account, starts), len(row))
        rest = (
            from_own * made / np.maximum(self.events[row], 1)
            + from_popular * self.arrays["popularity"][listed]
        )
        return topics, from_topics, (rest + TINY).astype(np.float32)

    def item_chances(self, account: np.ndarray, item: np.ndarray, weighed: Weighed) -> np.ndarray:
        """Each pair's probability of its query's item."""
        topics, share, rest = self.item_sources(account, item, weighed.starts, weighed.row)
        return share * np.einsum("pt,pt->p", weighed.tastes[weighed.taste], self._topics_at(topics)) + rest

    @cached_property
    def newcomer(self) -> Arrays:
        """The prior predictive of each of the draws' parts, as [draw, ...]."""
        topics, ones = self.arrays["topic_items"].shape[1], np.ones(self.draws)
        alpha = ({"alpha": ones / topics} | self.hyper)["alpha"].reshape(self.draws, -1) * np.ones(topics)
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
            parts[f"strength_{habit}"] = self.hyper.get(f"{habit}_strength", ones)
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
        population = np.asarray(sparse.csc_array(parts, shape=(self.draws, self.rows)) @ known)
        return self._extended("topic_weights", known, population / population.sum(axis=1, keepdims=True))

    @cached_property
    def _strengths(self) -> np.ndarray:
        """How many events each candidate's topic weights are worth. A true draw does not move."""
        name = "strength_topic_weights"
        return self._extended(name, self.persons.get(name, np.full(self.rows, 1e9, np.float32)))

    @cached_property
    def sources(self) -> np.ndarray:
        """[candidate, 3]: the chances that an event comes from a topic, from own items and from popular ones.

        A person's own distribution over items has popularity as its prior mean, which keeps some of its mass.
        """
        own = self._extended("repeat_share", self.persons["repeat_share"])
        repeats = np.maximum(self.hyper.get("repeat_share", np.zeros(self.draws))[self.draw], own)
        return np.column_stack([1 - repeats, own, repeats - own]).astype(np.float32)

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
        """Log-probabilities [candidate, bin]."""
        tables = {name: self._extended(name, self.persons[name]) for name in HABITS if name in self.persons}
        return {name: np.log(each + TINY) for name, each in tables.items()}

    @cached_property
    def item_topics(self) -> np.ndarray:
        """[draw, item, topic]. A copy is quicker to read, but a large one is not worth its memory."""
        table = self.arrays["topic_items"].transpose(0, 2, 1)
        return table if table.nbytes > MOST_COPIED else np.ascontiguousarray(table)

    def _topics_at(self, places: np.ndarray) -> np.ndarray:
        """[place, topic], from places among the draws and items of `item_topics`."""
        table = self.item_topics
        if table.flags.c_contiguous:
            return table.reshape(-1, table.shape[2]).take(places, axis=0)
        return np.ascontiguousarray(table[np.divmod(places, table.shape[1])])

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
        """[candidate] events made."""
        counts = (np.bincount(self.event_rows(draw), minlength=len(self.draw)) for draw in range(self.draws))
        return sum(counts, np.zeros(len(self.draw)))

    @cached_property
    def _own_items(self) -> Tally:
        return Tally(self.log, self.arrays["event_draw_labels"], self.log.item)

    @cached_property
    def _weeks(self) -> tuple[Tally, int, np.ndarray]:
        """Events by week, the first week, and each week's share of events, between two zeros."""
        assert self.log.time is not None
        week = week_of(self.log.time)
        first = int(week.min()) if len(week) else 0
        shares = np.pad(np.bincount(week - first) / max(len(week), 1), 1)
        return Tally(self.log, self.arrays["event_draw_labels"], week - first), first, shares

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.log, self.arrays["links"])
