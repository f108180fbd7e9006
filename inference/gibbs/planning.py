"""How a log's work is spread over shards and lanes, for a CPU or for accelerators."""

import numpy as np

from ...data.errors import InputError
from ...data.events import EventLog
from .layout import Plan, power_above

EXACT_EVENTS = 20_000  # under this, a few events in flight would be a noticeable share of a topic
MOST_CPU_TOPICS = 7992  # the kernel is compiled for their number, which Numba bounds
MOST_GROUPS = 4  # each counts its accounts' topics once for every group

# A shard's tables grow with its events and with accounts × topics. These sizes keep a CPU's in its cache,
# and leave an accelerator's 32-bit indices room for over a hundred persons in an account.
CPU_EVENTS, CPU_TOPIC_CELLS = 2**18, 2**21
ACCELERATOR_EVENTS, ACCELERATOR_TOPIC_CELLS = 2**25, 2**24

CPU_STREAMS, CPU_LANES = 8, (8, 16, 32, 64, 96)
ACCELERATOR_STEPS, ACCELERATOR_LANES = 128, 2**14


def for_cpu(log: EventLog, topics: int, lanes: int | None, chains: int, processes: int) -> Plan:
    """`lanes` above 1 asks for so many views."""
    if topics > MOST_CPU_TOPICS:
        raise InputError(f"On a CPU, Gibbs takes up to {MOST_CPU_TOPICS:,} topics. Lower --topics.")
    even_lanes, exact = _even_lanes(log), lanes == 1 or (lanes is None and len(log) < EXACT_EVENTS)
    views = min(lanes or processes, even_lanes)
    # A lone chain has no other to share the cores with.
    least = 2 * views if chains == 1 and not exact else views
    shards = min(max(_shards(log, topics, CPU_EVENTS, CPU_TOPIC_CELLS), least), even_lanes)
    fitting = [each for each in CPU_LANES if each <= even_lanes / shards]
    groups, streams = (1, 1) if exact else (min(shards // views, MOST_GROUPS), CPU_STREAMS)
    plan = Plan(shards, views, groups, streams, max(fitting, default=CPU_LANES[0]))
    # Spare room costs a small log less than compiling again does.
    return plan._replace(room=16) if len(log) <= CPU_EVENTS else plan


def for_accelerators(log: EventLog, topics: int, lanes: int | None, devices: int, urns: int) -> Plan:
    """`lanes` is the number of events in flight, over all devices."""
    even_lanes = _even_lanes(log)
    views = min(devices, even_lanes, lanes or devices)
    each = _shards(log, topics, views * ACCELERATOR_EVENTS // (1 + urns), views * ACCELERATOR_TOPIC_CELLS)
    shards = min(views * each, even_lanes)
    in_flight = lanes // views if lanes else power_above(len(log) // shards // ACCELERATOR_STEPS // 2, 1)
    accounts = min(power_above(even_lanes // shards, 32), ACCELERATOR_LANES)
    return Plan(shards, views, 1, in_flight, accounts, accelerated=True)


def _even_lanes(log: EventLog) -> int:
    """How many lanes could each have as many events as the longest account."""
    return len(log) // int(np.diff(log.starts).max())


def _shards(log: EventLog, topics: int, events: int, topic_cells: int) -> int:
    needed = max(len(log) / events, len(log.accounts) * topics / topic_cells, 1)
    return 2 ** int(np.ceil(np.log2(needed)))
