"""Accounts dealt into shards, and each shard's into lanes of equal length.

Shards share one shape, so one compiled kernel serves them all. The layout depends on the log and the
settings, never on the number of threads.
"""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.observed import Observed

SHARD_EVENTS = 2**18  # on a CPU, a shard's tables then stay in cache
SHARD_TOPIC_CELLS = 2**21  # accounts × topics, which bounds the tables of a log of tiny accounts
CPU_LANES, ACCELERATOR_LANES = 128, 8192


class Shard(NamedTuple):
    """Events in lane order, padded with at least one that belongs to no account and draws nothing."""

    account: np.ndarray  # [event], counted in this shard
    item: np.ndarray
    link: np.ndarray
    weighed: np.ndarray
    time: np.ndarray
    timed: np.ndarray
    pinned: np.ndarray  # whether the event's person is known
    cell: np.ndarray  # [event, urn]: the (account, bin) pair, from 1; 0 where the event shows none
    cell_base: np.ndarray  # [cell] the bin's share in the population
    account_starts: np.ndarray  # [account + 1]; the last account is the padding
    lane_starts: np.ndarray  # [lane + 1]


class Form(NamedTuple):
    """What the kernels are compiled for."""

    topics: int
    room: int  # persons in an account
    has_visits: bool
    has_time: bool
    has_repeats: bool
    one_at_a_time: bool  # whether the CPU's topic step leaves the lanes aside


class Urn(NamedTuple):
    """A Dirichlet-categorical part other than the topics. `repeat`, if there, is the first."""

    name: str
    base: np.ndarray  # [bin]


@dataclass(frozen=True, eq=False)
class Layout:
    shards: list[Shard]
    events: list[np.ndarray]  # for each shard, its events' indices in the log
    urns: list[Urn]
    items: int
    topics: int
    has_persons: bool
    has_visits: bool
    has_time: bool
    one_at_a_time: bool = False

    @property
    def has_repeats(self) -> bool:
        return bool(self.urns) and self.urns[0].name == "repeat"

    def form(self, room: int) -> Form:
        return Form(self.topics, room, self.has_visits, self.has_time, self.has_repeats, self.one_at_a_time)

    def scatter(self, values: np.ndarray, dtype: type) -> list[np.ndarray]:
        """Per-event values of the log as each shard's padded array."""
        pairs = zip(self.events, self.shards, strict=True)
        return [_padded(values[events].astype(dtype), len(shard.item)) for events, shard in pairs]

    def gather(self, parts: list[np.ndarray]) -> np.ndarray:
        """The inverse of `scatter`."""
        values = np.empty(sum(map(len, self.events)), parts[0].dtype)
        for events, part in zip(self.events, parts, strict=True):
            values[events] = np.asarray(part)[: len(events)]
        return values


def shape_for(log: EventLog, topics: int, lanes: int | None, devices: int) -> tuple[int, int]:
    """How many shards, and lanes in each. `devices` counts accelerators, and is 0 on a CPU."""
    lengths = np.diff(log.starts)
    accounts, even_lanes = int(np.count_nonzero(lengths)), max(len(log) // int(lengths.max()), 1)
    if devices:
        shards = min(devices, accounts, lanes or devices)
        return shards, max(min(lanes or ACCELERATOR_LANES, even_lanes) // shards, 1)
    by_size = max(len(log) / SHARD_EVENTS, accounts * topics / SHARD_TOPIC_CELLS, 1)
    shards = min(max(2 ** round(np.ceil(np.log2(by_size))), lanes or 1), even_lanes)
    return shards, min(8 * round(even_lanes / shards / 8) or 4, CPU_LANES)


def lay_out(
    log: EventLog,
    observed: Observed,
    topics: int,
    shape: tuple[int, int],
    has_persons: bool = True,
    pinned: np.ndarray | None = None,
) -> Layout:
    """`shape` is (shards, lanes in each), and `pinned` follows the log's order."""
    shard_count, lane_count = shape
    lengths = np.diff(log.starts)
    accounts, lane = _deal(lengths, shard_count * lane_count)
    # Neighbouring lanes go to different shards, so that each gets its share of the long accounts.
    place = lane % shard_count * lane_count + lane // shard_count
    order = np.argsort(place, kind="stable")
    accounts, first = accounts[order], np.searchsorted(place[order], np.arange(shard_count * lane_count + 1))
    starts = np.append(0, np.cumsum(lengths[accounts]))
    edges = first[::lane_count]
    event_room, account_room = (_round_up(np.diff(each).max() + 1, 32) for each in (starts[edges], edges))

    item = log.item[observed.order]
    urns = [Urn(name, cue.base) for name, cue in observed.cues.items()]
    bins = [cue.bins for cue in observed.cues.values()]
    if observed.popularity is not None:
        urns, bins = [Urn("repeat", observed.popularity), *urns], [item, *bins]
    pinned = np.zeros(len(log), bool) if pinned is None else pinned[observed.order]
    columns = (item, observed.link, observed.weighed, observed.time, observed.timed, pinned)

    shards, events = [], []
    for index in range(shard_count):
        low, high = edges[index : index + 2]
        mine, own_starts = accounts[low:high], (starts[low : high + 1] - starts[low]).astype(np.int32)
        account = np.repeat(np.arange(len(mine), dtype=np.int32), lengths[mine])
        taken = np.arange(len(account)) + (log.starts[mine] - own_starts[:-1])[account]
        cell, cell_base = _cells(account, [each[taken] for each in bins], urns)
        lane_starts = own_starts[first[index * lane_count : (index + 1) * lane_count + 1] - low]
        shard = Shard(
            _padded(account, event_room, account_room - 1),
            *(_padded(column[taken], event_room) for column in columns),  # pyright: ignore[reportArgumentType]
            cell=_padded(cell, event_room),
            cell_base=cell_base,
            account_starts=_padded(own_starts, account_room + 1, own_starts[-1]),
            lane_starts=lane_starts,
        )
        shards.append(shard)
        events.append(observed.order[taken].astype(np.min_scalar_type(-len(log))))
    cell_room = _round_up(max(len(shard.cell_base) for shard in shards), 32)
    shards = [shard._replace(cell_base=_padded(shard.cell_base, cell_room, 1)) for shard in shards]
    has_visits, has_time = bool(observed.link.any()), has_persons and bool(observed.timed.any())
    return Layout(shards, events, urns, len(log.items), topics, has_persons, has_visits, has_time)


def _deal(lengths: np.ndarray, lanes: int) -> tuple[np.ndarray, np.ndarray]:
    """The accounts that have events, longest first, and the lane of each: the shortest at its turn."""
    accounts = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    heap, chosen = [(0, lane) for lane in range(lanes)], []
    for length in lengths[accounts].tolist():
        load, lane = heap[0]
        heapq.heapreplace(heap, (load + length, lane))
        chosen.append(lane)
    return accounts, np.array(chosen)


def _cells(account: np.ndarray, bins: list[np.ndarray], urns: list[Urn]) -> tuple[np.ndarray, np.ndarray]:
    """Number only the (account, bin) pairs that occur, so that no table outgrows the events."""
    cell, bases = np.zeros((len(account), len(urns)), np.int32), [np.ones(1)]
    for index, (urn, each) in enumerate(zip(urns, bins, strict=True)):
        shown, size = each != UNKNOWN, len(urn.base)
        pairs, codes = np.unique(account[shown].astype(np.int64) * size + each[shown], return_inverse=True)
        cell[shown, index] = codes + sum(map(len, bases))
        bases.append(urn.base[pairs % size])
    return cell, np.concatenate(bases).astype(np.float32)


def _padded(values: np.ndarray, size: int, fill: int = 0) -> np.ndarray:
    padded = np.full((size, *values.shape[1:]), fill, values.dtype)
    padded[: len(values)] = values
    return padded


def _round_up(size: int, least: int) -> int:
    """Few sizes mean few compilations: powers of two for small arrays, and eight steps between for large."""
    power = max(1 << int(size - 1).bit_length(), least)
    step = power if power <= 4096 else power // 16
    return int(-(-size // step) * step)
