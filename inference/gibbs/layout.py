"""Accounts dealt into shards of equal size.

Shards share one shape, so one compiled kernel serves them all. The layout depends on the log and the
settings, never on the number of threads.
"""

import heapq
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.observed import Observed

WEIGHED, TIMED, PINNED = 1, 2, 4  # an event's flags; the last says that its person is known
PADDING = 80  # events: room for a window past the end, and arrays that do not collide in a CPU's cache


class Shard(NamedTuple):
    """Whole accounts, longest first, and then events that belong to no account."""

    account: Any  # [event], counted in this shard
    item: Any
    link: Any
    flags: Any
    time: Any
    cells: list[Any]  # for each urn, the (account, bin) pair; or just the account, where the event shows none
    cell_base: Any  # [cell] the bin's share in the population
    cell_home: Any  # [cell] see `Homes`
    account_starts: Any  # [account + 1]; the last account is the padding


class Homes(NamedTuple):
    """Where each bin's part starts in a table of how often each count occurs. Topics have the first part."""

    start: np.ndarray  # [bin + 1]
    urn: np.ndarray  # [bin]; −1 for the topics
    base: np.ndarray


class Plan(NamedTuple):
    """How the work is spread."""

    shards: int
    views: int  # copies of the shared counts; shards go round them
    groups: int  # of a view's shards, which a CPU's threads take side by side
    topic_lanes: int  # events whose topics are drawn at once
    lanes: int  # accounts whose persons are
    accelerated: bool = False
    window: int = 8  # events of each that are weighed at once
    room: int = 8  # for persons in an account, at first


class Form(NamedTuple):
    """What the kernels are compiled for."""

    plan: Plan
    topics: int
    has_visits: bool
    has_time: bool
    has_repeats: bool
    longest: int  # no account has so many events
    homes: int  # the size of `Homes`' table
    room: int = 1  # persons in an account


class Urn(NamedTuple):
    """A Dirichlet-categorical part other than the topics. `repeat`, if there, is the first."""

    name: str
    base: np.ndarray  # [bin]


@dataclass(frozen=True, eq=False)
class Layout:
    shards: dict[int, Shard]  # this process's, by number
    events: dict[int, np.ndarray]  # for each shard, its events' indices in the log
    homes: dict[int, Homes]
    urns: list[Urn]
    size: int  # events in the log
    cuts: np.ndarray  # of the items, into a range for each group, with equal numbers of events
    has_persons: bool
    form: Form

    @property
    def items(self) -> int:
        return int(self.cuts[-1])

    def scatter(self, labels: np.ndarray) -> dict[int, Any]:
        """Per-event labels of the log as each shard's padded array, beside the shard."""
        return {
            index: jax.device_put(
                _padded(labels[self.events[index]].astype(np.int32), len(shard.item)), shard.item.device
            )
            for index, shard in self.shards.items()
        }

    def gather(self, parts: dict[int, Any]) -> np.ndarray:
        """The inverse of `scatter`, with 0 for the events of other processes."""
        labels = np.zeros(self.size, np.int32)
        for index, events in self.events.items():
            labels[events] = np.asarray(parts[index])[: len(events)]
        return labels


def lay_out(
    log: EventLog,
    observed: Observed,
    topics: int,
    plan: Plan,
    devices: list[Any],
    has_persons: bool = True,
    pinned: np.ndarray | None = None,
) -> Layout:
    """`devices` has one for each shard, or None for another process's. `pinned` is in the log's order."""
    lengths = np.diff(log.starts)
    dealt = _deal(lengths, plan.shards)
    event_room = round_up(max(lengths[mine].sum() for mine in dealt), 32) + PADDING
    account_room = round_up(max(map(len, dealt)) + 1, 32)
    longest = power_above(lengths.max(), 1024)
    urns = [Urn(name, cue.base) for name, cue in observed.cues.items()]
    if observed.popularity is not None:
        urns.insert(0, Urn("repeat", observed.popularity))

    shards, events, homes = {}, {}, {}
    for index, (mine, device) in enumerate(zip(dealt, devices, strict=True)):
        if device is None:
            continue
        starts = np.append(0, np.cumsum(lengths[mine])).astype(np.int32)
        account = np.repeat(np.arange(len(mine), dtype=np.int32), lengths[mine])
        taken = np.arange(len(account)) + (log.starts[mine] - starts[:-1])[account]
        events[index] = observed.order[taken].astype(np.min_scalar_type(-len(log)))
        item, flags = (
            log.item[events[index]],
            WEIGHED * observed.weighed[taken] + TIMED * observed.timed[taken],
        )
        flags += 0 if pinned is None else PINNED * pinned[events[index]]
        bins = [item if urn.name == "repeat" else observed.cues[urn.name].bins[taken] for urn in urns]
        cells, cell_base, cell_home, homes[index] = _cells(account, account_room, bins, urns, longest)
        columns = (
            item,
            observed.link[taken],
            flags.astype(np.uint8),
            observed.time[taken].astype(np.float32),
        )
        shard = Shard(
            _padded(account, event_room, account_room - 1),
            *(_padded(column, event_room) for column in columns),  # pyright: ignore[reportArgumentType]
            cells=[_padded(cell, event_room, account_room - 1) for cell in cells],
            cell_base=None,
            cell_home=None,
            account_starts=_padded(starts, account_room + 1, starts[-1]),
        )
        shards[index] = jax.device_put(shard, device)._replace(cell_base=cell_base, cell_home=cell_home)

    cell_room = round_up(max((len(shard.cell_base) for shard in shards.values()), default=1), 32)
    for index, shard in shards.items():
        base, home = jax.device_put(
            [_padded(each, cell_room, 1) for each in (shard.cell_base, shard.cell_home)], devices[index]
        )
        shards[index] = shard._replace(cell_base=base, cell_home=home)
    form = Form(
        plan,
        topics,
        has_visits=bool(observed.link.any()),
        has_time=has_persons and bool(observed.timed.any()),
        has_repeats=observed.popularity is not None,
        longest=longest,
        homes=power_above(max((home.start[-1] for home in homes.values()), default=0), 4096),
    )
    passed = np.cumsum(np.bincount(log.item))
    cuts = np.append(np.searchsorted(passed, np.arange(plan.groups) * len(log) / plan.groups), len(log.items))
    return Layout(shards, events, homes, urns, len(log), cuts, has_persons, form)


def _deal(lengths: np.ndarray, shards: int) -> list[np.ndarray]:
    """The accounts that have events, longest first, each to the shard that is the smallest at its turn."""
    accounts = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    if shards == 1:
        return [accounts]
    heap, dealt = [(0, shard) for shard in range(shards)], [[] for _ in range(shards)]
    for account, length in zip(accounts.tolist(), lengths[accounts].tolist(), strict=True):
        load, shard = heap[0]
        heapq.heapreplace(heap, (load + length, shard))
        dealt[shard].append(account)
    return [np.array(mine, np.int64) for mine in dealt]


def _cells(
    account: np.ndarray, accounts: int, bins: list[np.ndarray], urns: list[Urn], longest: int
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, Homes]:
    """Number only the (account, bin) pairs that occur, so that no table outgrows the events."""
    cells, owners = [], [np.zeros(accounts, np.int64)]
    widths, bases = [np.array([longest])], [np.ones(1)]
    for urn, each in zip(urns, bins, strict=True):
        shown, size = each != UNKNOWN, len(urn.base)
        keys = account[shown].astype(np.int64) * size + each[shown]
        pairs, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
        cells.append(account.copy())
        cells[-1][shown] = codes + sum(map(len, owners))
        # Bins with the same share predict alike, so they have one home.
        shares, owner = np.unique(urn.base[pairs % size], return_inverse=True)
        width = np.zeros(len(shares), np.int64)
        np.maximum.at(width, owner, counts)
        owners.append(owner + sum(map(len, bases)))
        widths.append(width)
        bases.append(shares)
    urn = np.repeat(np.arange(len(bases)) - 1, list(map(len, bases)))
    homes = Homes(np.append(0, np.cumsum(np.concatenate(widths))), urn, np.concatenate(bases))
    owner = np.concatenate(owners)
    return cells, homes.base[owner].astype(np.float32), homes.start[owner].astype(np.int32), homes


def _padded(values: np.ndarray, size: int, fill: int = 0) -> np.ndarray:
    return np.pad(values, (0, size - len(values)), constant_values=fill)


def power_above(size: int, least: int) -> int:
    return max(1 << int(size).bit_length(), least)


def round_up(size: int, least: int) -> int:
    """Few sizes mean few compilations: powers of two for small arrays, and eight steps between for large."""
    power = power_above(size - 1, least)
    step = power if power <= 4096 else power // 16
    return int(-(-size // step) * step)
