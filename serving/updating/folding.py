"""Fold new events into the kept draws, each draw a particle that takes them in order of time.

In each draw a new visit goes to one of the account's persons or to a newcomer, by the probabilities that a
query would give them, and that person's conjugate statistics then count it. Old events keep their persons.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ...data.baskets import gather
from ...data.building import group_codes
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...inference.labelling.anchors import cut_visits
from ...models.persons.candidates import HABITS, TINY, Candidates, habit_bins
from ...models.persons.groups import heaviest, owners, places, starts_of
from ...models.persons.stored import narrow, take_events
from ...models.scorer import Arrays
from .naming import name_new_events

SITTING = 1800.0  # without visits, events at most this many seconds apart go to one person
ROUNDS_PER_DOUBLING = 3  # an account's first visits go one at a time, and later ones in growing batches
VISITS_AT_ONCE, PAIRS_AT_ONCE = 1024, 1 << 17
TOPIC_STEPS = 3


def fold_in(
    log: EventLog,
    arrays: Arrays,
    added: np.ndarray,
    settings: dict[str, Any],
    rng: np.random.Generator,
    anchors: np.ndarray | None = None,
) -> Arrays:
    """`arrays` with the events at the mask `added` counted. They are in `log`'s codes already.

    `anchors` [event] are the known persons, if events are to keep them.
    """
    visit = _visits(log) if anchors is None else cut_visits(_visits(log), anchors)
    folding = _Folding(log, arrays, ~added, visit if settings.get("visits") else np.arange(len(log)), rng)
    if anchors is not None:
        folding.hold_to(anchors)
    folding.go_on_with(visit)
    events = np.flatnonzero(~folding.seen)
    _, first, which = np.unique(visit[events], return_index=True, return_inverse=True)
    order, place = np.argsort(first), np.empty(len(first))
    place[order] = places(log.account[events[first[order]]])
    turn = (ROUNDS_PER_DOUBLING * np.log2(1 + place)).astype(int)[which]
    for each in np.unique(turn):
        batch = events[turn == each]
        folding.place(batch[np.argsort(visit[batch], kind="stable")], visit)
    return name_new_events(log, folding.finish(), added)


def _visits(log: EventLog) -> np.ndarray:
    if log.visit is not None:
        return log.visit
    opens = np.diff(log.account, prepend=UNKNOWN) != 0
    if log.time is not None:
        opens[1:] |= np.diff(log.time) > SITTING
    return opens.cumsum() - 1


class _Folding:
    """The draws as they grow. An event is `seen` once it is counted, and weights count each `unit` once."""

    def __init__(
        self, log: EventLog, arrays: Arrays, seen: np.ndarray, unit: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.log, self.seen, self.rng = log, seen, rng
        self.arrays = {
            name: each.copy() if name.startswith("row_") else each for name, each in arrays.items()
        }
        self.labels = self.arrays["event_draw_labels"] = arrays["event_draw_labels"].astype(np.int32)
        before = Candidates(log.take(seen), take_events(self.arrays, seen))
        self.draws, self.calendar, self.newcomer = before.draws, before.calendar, before.newcomer
        self.item_topics = before.item_topics
        self.topic_counts = np.zeros_like(self.item_topics)
        self.opens_unit = _firsts(unit, seen)
        # A model with repeats explains an account's return to an item without a topic.
        repeats = "row_repeat_share" in arrays
        self.fresh = (
            _firsts(group_codes([log.account, log.item]), seen) if repeats else np.ones(len(log), bool)
        )
        self.concentration, self.discount = (
            before.hyper.get(name, np.zeros(self.draws)) for name in ("concentration", "discount")
        )
        units = np.bincount(log.account[self.opens_unit & seen], minlength=len(log.accounts))
        self.totals = units[:, None] + self.concentration  # [account, draw], the restaurant's denominator
        if "row_strength_weight" in arrays:
            self.totals.ravel()[before.cell] = arrays["row_strength_weight"]
        self._complete(before)

    def _complete(self, before: Candidates) -> None:
        """Give every row the totals that its means stand for. Only Gibbs has kept them."""
        arrays, draw, events = self.arrays, before.draw[: before.rows], before.events[: before.rows]
        self.temporary = {"row_events", "row_seats", "row_time_strength", "row_urn"}
        arrays["row_events"] = events
        arrays["row_seats"] = arrays["row_weight"] * self.totals.ravel()[before.cell]
        self.newcomer |= {
            "events": np.zeros(self.draws),
            "seats": -self.discount,
            "weight": np.zeros(self.draws),
        }
        for name in ("topic_weights", *HABITS):
            if f"row_{name}" in arrays and f"row_strength_{name}" not in arrays:
                arrays[f"row_strength_{name}"] = (events + self.newcomer[f"strength_{name}"][draw]).astype(
                    np.float32
                )
                self.temporary.add(f"row_strength_{name}")
        if "row_time_mean" in arrays:
            self.gaussian = not np.isfinite(arrays["row_time_dof"]).all()
            counted = (
                events
                if self.gaussian
                else np.maximum(arrays["row_time_dof"] - self.newcomer["time_dof"][draw], 0)
            )
            arrays["row_time_dof"] = (self.newcomer["time_dof"][draw] + counted).astype(np.float32)
            arrays["row_time_strength"] = self.newcomer["time_strength"][draw] + counted
        if "row_repeat_share" in arrays:
            # The share is s · n / (n + κ), where s is the most it can be and κ is the urn's concentration.
            self.most_repeats = before.hyper.get("repeat_share", np.ones(self.draws))
            share = np.maximum(arrays["row_repeat_share"], 1e-12)
            arrays["row_urn"] = events * np.maximum(self.most_repeats[draw] - share, 0) / share
            self.newcomer["urn"] = np.full(self.draws, np.median(arrays["row_urn"]))

    def go_on_with(self, group: np.ndarray) -> None:
        """Give the rest of a group, such as a visit, to the person who made the part that is seen."""
        example = np.full(group.max() + 2, UNKNOWN)
        example[group[self.seen]] = np.flatnonzero(self.seen)
        events = np.flatnonzero(~self.seen & (group != UNKNOWN) & (example[group] != UNKNOWN))
        if len(events):
            self.labels[events] = self.labels[example[group[events]]]
            self._count(events)

    def hold_to(self, anchors: np.ndarray) -> None:
        """Give events to their known persons. One that the account has not had is a newcomer."""
        account = self.log.account
        known = np.where(anchors == UNKNOWN, UNKNOWN, group_codes([account, anchors]))
        self.go_on_with(known)
        while len(waiting := np.flatnonzero(~self.seen & (known != UNKNOWN))):
            accounts, first = np.unique(account[waiting], return_index=True)
            sizes = self.arrays["draw_sizes"]
            self.labels[waiting[first]] = sizes[accounts]
            cells = accounts[:, None] * np.int64(self.draws) + np.arange(self.draws)
            self._open(cells.ravel(), starts_of(sizes.ravel()))
            self._count(waiting[first])
            self.go_on_with(known)

    def place(self, events: np.ndarray, visit: np.ndarray) -> None:
        """Draw a person for each visit of `events`, which are sorted by visit."""
        log, sizes = self.log, np.unique(visit[events], return_counts=True)[1]
        starts = starts_of(sizes)
        first, nobody = events[starts[:-1]], np.full(len(sizes), UNKNOWN, np.int32)
        time = np.full(len(first), np.nan) if log.time is None else log.time[first]
        queries = Queries(log.account[first], time, nobody, starts, log.item[events], log.cues_at(first))
        history = gather(log.starts, np.unique(queries.account))[1]
        history = history[self.seen[history]]
        candidates = Candidates(log.take(history), take_events(self.arrays, history))
        candidates.item_topics = self.item_topics
        rows = np.empty((len(queries), self.draws), np.int64)
        for at in range(0, len(queries), VISITS_AT_ONCE):
            weighed = candidates.weigh(queries.between(at, at + VISITS_AT_ONCE))
            race = weighed.weight / self.rng.standard_exponential(len(weighed.row))
            group = weighed.query * self.draws + candidates.draw[weighed.row]
            rows[at : at + VISITS_AT_ONCE] = weighed.row[heaviest(group, race, group[-1] + 1)].reshape(
                -1, self.draws
            )
        cells, new = (
            queries.account[:, None] * np.int64(self.draws) + np.arange(self.draws),
            rows >= candidates.rows,
        )
        chosen = np.where(new, candidates.row_starts[cells + 1], rows) - candidates.row_starts[cells]
        self.labels[events] = chosen.repeat(sizes, axis=0)
        self._open(np.unique(cells[new]), candidates.row_starts)
        self._count(events)

    def _open(self, cells: np.ndarray, row_starts: np.ndarray) -> None:
        """Add a newcomer's row at the end of each account and draw in `cells`."""
        for name, values in self.arrays.items():
            if name.startswith("row_"):
                prior = self.newcomer.get(name.removeprefix("row_"), np.ones(self.draws))
                self.arrays[name] = np.insert(
                    values, row_starts[cells + 1], prior[cells % self.draws], axis=0
                )
        sizes = self.arrays["draw_sizes"] = self.arrays["draw_sizes"].astype(np.int32, order="C")
        sizes.ravel()[cells] += 1

    def _count(self, events: np.ndarray) -> None:
        log, arrays = self.log, self.arrays
        row_starts = starts_of(arrays["draw_sizes"].ravel())
        rows = (
            row_starts[:-1].reshape(-1, self.draws)[log.account[events]] + self.labels[events]
        )  # [event, draw]
        size, units = int(row_starts[-1]), self.opens_unit[events]
        self.seen[events] = True
        arrays["row_events"] += np.bincount(rows.ravel(), minlength=size)
        arrays["row_seats"] += np.bincount(rows[units].ravel(), minlength=size)
        self.totals += np.bincount(log.account[events[units]], minlength=len(self.totals))[:, None]
        totals = self.totals.ravel().repeat(arrays["draw_sizes"].ravel())
        arrays["row_weight"] = (np.maximum(arrays["row_seats"], TINY) / totals).astype(np.float32)
        if "row_strength_weight" in arrays:
            arrays["row_strength_weight"] = totals.astype(np.float32)
        if "row_repeat_share" in arrays:
            most = self.most_repeats[owners(row_starts) % self.draws]
            arrays["row_repeat_share"][:] = most / (
                1 + arrays["row_urn"] / np.maximum(arrays["row_events"], 1)
            )
        if log.time is not None:
            if "row_time_mean" in arrays:
                self._count_times(rows, self.calendar.standardise(log.time[events]))
            self._count_habits(rows[units], events[units], log.time)
        fresh, step = self.fresh[events], max(PAIRS_AT_ONCE // self.draws, 1)
        rows, items = rows[fresh], log.item[events[fresh]]
        for at in range(0, len(items), step):
            self._count_topics(rows[at : at + step], items[at : at + step])

    def _add(self, name: str, rows: np.ndarray, counts: np.ndarray) -> None:
        means, strengths = self.arrays[f"row_{name}"], self.arrays[f"row_strength_{name}"]
        counts = counts + means[rows] * strengths[rows, None]
        strengths[rows] = counts.sum(axis=1)
        means[rows] = counts / strengths[rows, None]

    def _count_habits(self, rows: np.ndarray, events: np.ndarray, time: np.ndarray) -> None:
        device = self.log.cues_at(events).get("device", np.full(len(events), UNKNOWN))
        for habit in HABITS:
            if f"row_{habit}" in self.arrays:
                width = self.arrays[f"row_{habit}"].shape[1]
                bins = habit_bins(habit, time[events], device)
                touched, local = np.unique(rows[bins != UNKNOWN].ravel(), return_inverse=True)
                cells = local * width + bins[bins != UNKNOWN].repeat(self.draws)
                self._add(
                    habit, touched, np.bincount(cells, minlength=len(touched) * width).reshape(-1, width)
                )

    def _count_times(self, rows: np.ndarray, times: np.ndarray) -> None:
        """The normal-inverse-gamma update, from and to the Student-t's own parameters."""
        touched, local = np.unique(rows.ravel(), return_inverse=True)
        names = [f"row_time_{name}" for name in ("mean", "scale", "dof", "strength")]
        mean, scale, dof, strength = (self.arrays[name][touched].astype(float) for name in names)
        count, gaps = np.bincount(local), times.repeat(self.draws) - mean[local]
        shift = np.bincount(local, gaps) / (strength + count)
        spread = scale**2 * dof * strength / (strength + 1)
        strength, dof = strength + count, dof + count
        spread += np.maximum(np.bincount(local, gaps**2) - strength * shift**2, 0)
        scale = np.sqrt(spread * (strength + 1) / (strength * dof))
        for name, values in zip(names, (mean + shift, scale, dof, strength), strict=True):
            self.arrays[name][touched] = values

    def _count_topics(self, rows: np.ndarray, items: np.ndarray) -> None:
        """Share each event out over the topics, by a few steps of EM with the topics held still."""
        touched, local = np.unique(rows.ravel(), return_inverse=True)
        likelihood = self.item_topics[np.arange(self.draws), items[:, None]].reshape(rows.size, -1)
        tastes = self.arrays["row_topic_weights"][touched]
        before = tastes * self.arrays["row_strength_topic_weights"][touched, None]
        by_row, shares = _summing(local, len(touched)), likelihood
        for _ in range(TOPIC_STEPS):
            shares = tastes[local] * likelihood + TINY
            shares /= shares.sum(axis=1, keepdims=True)
            tastes = before + by_row @ shares
        self._add("topic_weights", touched, by_row @ shares)
        listed, item = np.unique(items, return_inverse=True)
        counts = _summing(item, len(listed)) @ shares.reshape(len(items), -1)
        self.topic_counts[:, listed] += counts.reshape(len(listed), self.draws, -1).transpose(1, 0, 2)

    def finish(self) -> Arrays:
        arrays, topics = self.arrays, self.arrays["topic_items"]
        even = np.full(topics.shape[:2], len(self.log) / topics.shape[1], np.float32)
        counts = topics * arrays.get("topic_strength", even)[..., None] + self.topic_counts.transpose(0, 2, 1)
        totals = counts.sum(axis=2, dtype=float).astype(np.float32)
        arrays["topic_items"] = counts / totals[..., None]
        if "topic_strength" in arrays:
            arrays["topic_strength"] = totals
        if "row_time_mean" in arrays and self.gaussian:
            arrays["row_time_dof"][:] = np.inf
        arrays |= {name: narrow(arrays[name]) for name in ("event_draw_labels", "draw_sizes")}
        return {name: each for name, each in arrays.items() if name not in self.temporary}


def _firsts(group: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """A mask of one event in each group, which is a seen one if the group has any."""
    firsts = np.zeros(len(group) + 1, bool)
    firsts[heaviest(group, seen, group.max() + 1)] = True
    return firsts[:-1]


def _summing(group: np.ndarray, count: int) -> sparse.csc_array:
    """The matrix that adds up rows by group."""
    parts = (np.ones(len(group), np.float32), group, np.arange(len(group) + 1))
    return sparse.csc_array(parts, shape=(count, len(group)))
