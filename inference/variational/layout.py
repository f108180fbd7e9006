"""Dealing a log's accounts into batches of one shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...data.baskets import gather
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.batch import Batch, Cells
from ...models.persons.groups import owners, places, starts_of
from ...models.persons.observed import Observed

LEAST_REST = 1e-6  # the base of the cell for all other items, in an account that has had them all


class LogCells(NamedTuple):
    """The whole log's `Cells`."""

    starts: np.ndarray  # [account + 1]
    item: np.ndarray  # [cell]
    base: np.ndarray  # [cell]
    of_event: np.ndarray  # [event]


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each account and event lies. Events are counted in `observed.order`; padding is `UNKNOWN`."""

    log: EventLog
    observed: Observed
    accounts: np.ndarray  # [batch, account]: the log's code
    events: np.ndarray  # [batch, row, slot]
    row_account: np.ndarray  # [batch, row], counted within the batch

    @classmethod
    def of(cls, log: EventLog, observed: Observed, batch_events: int | None = None, devices: int = 1) -> Self:
        """Batches of about `batch_events` events, or one for the whole log; as many for each of `devices`."""
        lengths = np.diff(log.starts)
        used = np.flatnonzero(lengths)
        width = int(2 ** np.clip(np.round(np.log2(len(log) / len(used) / 4)), 2, 5))
        rows = -(-lengths // width)
        # No more batches than the longest account allows, or the others would be mostly padding.
        count = int(np.clip(round(len(log) / (batch_events or len(log))), 1, rows.sum() // rows.max()))
        count = max(count // devices, 1) * devices
        accounts = np.full(-(-len(used) // count) * count, UNKNOWN)
        accounts[: len(used)] = used[np.argsort(-rows[used], kind="stable")]
        accounts = accounts.reshape(-1, count)
        accounts[1::2] = accounts[1::2, ::-1]  # dealt back and forth, which evens the totals
        accounts = accounts.T

        sizes = np.where(accounts == UNKNOWN, 0, rows[accounts])
        batch, member = np.nonzero(sizes)
        where = np.zeros((3, len(lengths)), np.int64)
        where[:, accounts[batch, member]] = batch, member, (sizes.cumsum(1) - sizes)[batch, member]
        event_batch, event_member, first_row = where[:, log.account]
        row, slot = np.divmod(places(log.account), width)
        events = np.full((count, sizes.sum(1).max(), width), UNKNOWN)
        events[event_batch, first_row + row, slot] = np.arange(len(log))
        row_account = np.zeros(events.shape[:2], np.int32)
        row_account[event_batch, first_row + row] = event_member
        return cls(log, observed, accounts, events, row_account)

    @cached_property
    def item(self) -> np.ndarray:
        return self.log.item[self.observed.order]

    @cached_property
    def cells(self) -> LogCells | None:
        popularity, items = self.observed.popularity, len(self.log.items)
        if popularity is None:
            return None
        width = np.int64(items + 1)
        rests = np.arange(len(self.log.accounts)) * width + items
        keys, cell = np.unique(np.append(self.log.account * width + self.item, rests), return_inverse=True)
        account, item = np.divmod(keys, width)
        base = np.append(popularity, 0)[item]
        base[item == items] = np.maximum(1 - np.bincount(account, base), LEAST_REST)
        return LogCells(starts_of(np.bincount(account)), item, base, cell[: len(self.log)])

    @cached_property
    def batch_cells(self) -> np.ndarray:
        """[batch, cell]: the index among the whole log's cells."""
        assert self.cells is not None
        indices = [gather(self.cells.starts, accounts)[1] for accounts in self.accounts]
        most = max(map(len, indices))
        return np.array([np.pad(each, (0, most - len(each)), constant_values=UNKNOWN) for each in indices])

    @cached_property
    def _links(self) -> tuple[bool, bool]:
        """Whether any visit is certain, and whether any is uncertain."""
        link = self.observed.link
        return bool((link == 1).any()), bool(((link > 0) & (link < 1)).any())

    def batch(self, number: int, persons: int, topics: int, known: np.ndarray | None = None) -> Batch:
        """One batch. `known` [event] pins events to persons."""
        observed, events = self.observed, self.events[number]
        present, (certain, uncertain) = events != UNKNOWN, self._links
        values = {"item": self.item[events], "time": observed.time[events]}
        shown = {"person": observed.weighed[events] & present}
        if observed.timed.any():
            shown["time"] = observed.timed[events] & present
        for name, cue in observed.cues.items():
            values[name], shown[name] = (
                np.maximum(cue.bins[events], 0),
                (cue.bins[events] != UNKNOWN) & present,
            )
        link = np.where(present, observed.link[events], 1)
        opens = np.where((link < 1) | ~present, np.arange(events.size).reshape(events.shape), 0)
        return Batch(
            account=self.row_account[number, :, None],
            present=present,
            values=values,
            shown=shown,
            cues={name: cue.base for name, cue in observed.cues.items()},
            opener=np.maximum.accumulate(opens.ravel()).reshape(events.shape) if certain else None,
            link=link if uncertain else None,
            cells=self._cells_of(number),
            known=None if known is None else np.where(present, known[events], UNKNOWN),
            accounts=self.accounts.shape[1],
            persons=persons,
            topics=topics,
            items=len(self.log.items),
        )

    def _cells_of(self, number: int) -> Cells | None:
        if self.cells is None:
            return None
        cells, index, accounts = self.cells, self.batch_cells[number], self.accounts[number]
        starts = gather(cells.starts, accounts)[0]
        shift = (starts[:-1] - cells.starts[accounts])[self.row_account[number], None]
        of_event = np.where(self.events[number] == UNKNOWN, 0, cells.of_event[self.events[number]] + shift)
        base = np.where(index == UNKNOWN, 1, cells.base[index])
        return Cells(owners(np.append(starts, len(index))), cells.item[index], base, of_event)

    def by_event(self, batched: np.ndarray) -> np.ndarray:
        """From [batch, row, slot] to the log's order."""
        whole, present = np.empty(len(self.log), batched.dtype), self.events != UNKNOWN
        whole[self.observed.order[self.events[present]]] = batched[present]
        return whole

    def by_account(self, batched: np.ndarray) -> np.ndarray:
        """From [batch, account, ...] to the log's accounts. One without events gets zeros."""
        whole, real = (
            np.zeros((len(self.log.accounts), *batched.shape[2:]), batched.dtype),
            self.accounts != UNKNOWN,
        )
        whole[self.accounts[real]] = batched[real]
        return whole
