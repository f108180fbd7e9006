"""What the draws keep no table of, counted from the log and their labels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.baskets import gather
from ...data.building import group_codes
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models.persons.component import Component, Entries, Readings, Table, cell_keys
from ...models.persons.gaussian import Gaussian, on_curves, student, student_curves
from ...models.persons.groups import owners, spans
from ...models.persons.sittings import GAP_EDGES, OVERLAP, Sittings, ends
from ...models.persons.ties import Ties
from ..posterior import Draws

BLOCK_EVENTS = 2**16  # worked on at once, in whole accounts
ENDS, BESIDE, NONE = np.arange(2), np.arange(-2, 1), np.zeros(0, int)
NO_TIES = NONE, NONE, np.zeros(0)


class Slots(NamedTuple):
    """Each account's candidates in all draws. The unknown account is the last."""

    starts: np.ndarray  # [account + 1]
    first: np.ndarray  # [account, draw], counted from the account's first slot
    row: np.ndarray  # [slot] the candidate
    draw: np.ndarray  # [slot]


class Statistics:
    """A component's sufficient statistics for every candidate, as the sampler had them in each draw."""

    def __init__(
        self, component: Component, tables: Sequence[Table], labels: np.ndarray, draws: Draws, slots: Slots
    ) -> None:
        self.component, self.tables, self.draws, self.slots = component, tables, draws, slots
        self.keys = [np.append(table.keys, np.iinfo(np.int64).max) for table in tables]
        self.offsets, self.sums, self._tabled = [], [], {}
        self.is_student = type(component).entries is Gaussian.entries and tables[0].term.predictive is student
        for table in tables:
            offsets = gather(slots.starts, table.account)[0]
            sums, account = np.zeros((len(table.amounts), offsets[-1] + 1)), table.account[table.cell]
            for draw in range(len(draws)):
                place = offsets[table.cell] + slots.first[account, draw] + labels[table.unit, draw]
                for own, amounts in zip(sums, table.amounts, strict=True):
                    np.add.at(own, place, amounts)
            self.offsets.append(offsets)
            self.sums.append(sums)

    def log_predictive(
        self, account: np.ndarray, readings: Readings, query: np.ndarray, place: np.ndarray, slot: np.ndarray
    ) -> np.ndarray | float:
        """For each pair of a `query` and the candidate at a `place` among its account's, and so in a `slot`.

        It is 0 for a query that says nothing of this component, or names a bin that its account never used.
        """
        entries, cells, found = self.component.entries(readings), [], True
        for keys, each in zip(self.keys, entries, strict=True):
            wanted = cell_keys(account, each.bin)
            cells.append(keys.searchsorted(wanted))
            found = found & (keys[cells[-1]] == wanted)
        if not np.count_nonzero(found):
            return 0.0
        found, total = np.asarray(found)[query], 0.0
        for number, (cell, each) in enumerate(zip(cells, entries, strict=True)):
            at = (self.offsets[number][cell][query] + place) * found
            if each.amounts.ndim == 1:
                total = total + self.table(number, each.amounts)[at]
                continue
            if self.is_student:
                total = on_curves(self.curves.take(at, axis=0), each.amounts[1][query])
            else:
                amounts = each.amounts[:, query]
                total = total + self._predictive(number, at, amounts, cell[query] * found, slot)
            if not self.draws.sites:
                continue
            each = Entries(each.bin[query], each.amounts[:, query])
            row = self.slots.row[slot]
            own = {name: values.take(row, axis=0, mode="clip") for name, values in self.draws.sites.items()}
            if (fitted := self.component.point_predictive(own, each)) is not None:
                total = np.where(row < len(self.draws.weight), fitted, total)
        return np.where(found, total, 0)

    def _predictive(
        self, number: int, at: Any, amounts: np.ndarray, cell: np.ndarray, slot: np.ndarray
    ) -> np.ndarray:
        table, draw = self.tables[number], self.slots.draw[slot]
        prior = [each[draw] for each in table.term.prior(self.draws.hyperparameters)]
        return table.term.predictive(self.sums[number][:, at], amounts, table.base[cell], prior)

    @cached_property
    def curves(self) -> np.ndarray:
        """Each candidate's Student-t, worked out once."""
        table = self.tables[0]
        draw = self.slots.draw[gather(self.slots.starts, table.account)[1]]
        prior = [each[draw] for each in table.term.prior(self.draws.hyperparameters)]
        return student_curves(self.sums[0][:, :-1], prior)

    def table(self, number: int, amounts: np.ndarray) -> np.ndarray:
        """Where every query adds the same amounts, the predictive is worked out once."""
        if number not in self._tabled:
            offsets, slot = gather(self.slots.starts, self.tables[number].account)
            self._tabled[number] = self._predictive(number, slice(-1), amounts, owners(offsets), slot).astype(
                np.float32
            )
        return self._tabled[number]


class OwnCounts:
    """Each account's events with each item, by the persons that the draws give them."""

    def __init__(self, log: EventLog, labels: np.ndarray) -> None:
        counts, examples = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
        factors = np.random.default_rng(0).integers(2**62, size=labels.shape[1])
        for first, last in spans(log.starts, BLOCK_EVENTS):
            kind = group_codes([log.account[first:last], log.item[first:last], labels[first:last] @ factors])
            counts.append(np.bincount(kind).astype(np.int32))
            examples.append(np.empty(len(counts[-1]), np.int32))
            examples[-1][kind] = np.arange(first, last)
        self.counts, example = np.concatenate(counts), np.concatenate(examples)
        self.keys, self.labels = cell_keys(log.account[example], log.item[example]), labels[example]
        self.pairs = np.count_nonzero(np.diff(self.keys)) + 1  # of an account and an item

    def per_pair(self, account: np.ndarray, item: np.ndarray, first: np.ndarray, pairs: int) -> np.ndarray:
        """How many events with its query's item each pair's candidate made.

        `first` [query, draw] is the pair that holds the first of the query's candidates in each draw.
        """
        wanted = cell_keys(account, item)
        bounds = self.keys.searchsorted((wanted[:, None] + ENDS).ravel())
        if len(item) == 1:
            entries = slice(*bounds.tolist())
        else:
            found, entries = gather(bounds, np.arange(0, len(bounds), 2))
            first = first[owners(found)]
        made_by = first + self.labels[entries]
        return np.bincount(made_by.ravel(), self.counts[entries].repeat(first.shape[1]), pairs)


class Neighbours:
    """The ties that a query would have, as a new viewing, with the two plays before it and the one after."""

    def __init__(self, log: EventLog, sittings: Sittings, ties: Ties) -> None:
        assert log.time is not None
        self.sittings, self.ties = sittings, ties
        reach = 2 * GAP_EDGES[-1] + (ends(log) - log.time).max()
        self.earliest, self.latest = log.time.min() - reach, log.time.max() + reach
        # Accounts lie one after another on one line, too far apart for a tie to join two of them.
        self.span = self.latest - self.earliest + reach
        shift = log.account * self.span - self.earliest
        self.starts, self.ends = (
            np.concatenate([[-np.inf] * 2, each + shift, [np.inf]]) for each in (log.time, ends(log))
        )
        self.screens = np.pad(sittings.screens(log), (2, 1))

    def around(self, queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Queries, events, and the log odds on one person's making both."""
        time = np.fmin(np.fmax(queries.time, self.earliest), self.latest)
        point = (queries.account * self.span + (time - self.earliest))[:, None]
        near = self.starts.searchsorted(point, "right") + BESIDE
        gap = np.maximum(point - self.ends[near], self.starts[near] - point)
        if not np.count_nonzero(gap < GAP_EDGES[-1]):
            return NO_TIES
        screen = queries.cue(self.sittings.screen or "")[:, None] + 1
        here = (screen == self.screens[near]) | (screen == UNKNOWN + 1)
        sitting = self.ties.of_sitting(self.sittings.going_on(np.maximum(gap, 0)))
        sitting[:, 0] *= ~here[:, 1]  # only the last play on the screen
        log_odds = np.where(here, sitting, self.ties.overlap * (gap < -OVERLAP))
        query, side = log_odds.nonzero()
        return query.copy(), near[query, side] - 2, log_odds[query, side]
