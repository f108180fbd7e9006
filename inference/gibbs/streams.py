"""Equation 2 in Numba: each event's topic, given the persons.

One draw is a chain of instructions that each wait for the last, which leaves a core mostly idle. So a thread
works on a few streams of accounts at once: it takes one event from each, and draws all their topics together.
"""

# An intrinsic is called without its first parameter, and `_nrt` is missing from Numba's stubs.
# pyright: reportCallIssue=false

from typing import Any, NamedTuple

import numpy as np

from ...models.compiling import kernel
from ...models.lanes import prefetch
from .luck import STRIDE, mixed
from .vectors import WIDTH, index, passed, weigh

CACHED_COUNTS, LINE = 2**17, 16  # counts that a core's own cache holds, and one line of it
STREAM_FIELDS = 7


class Events(NamedTuple):
    """The events that draw topics, sorted by account."""

    starts: np.ndarray  # [account + 1]
    account: np.ndarray
    item: np.ndarray
    person: np.ndarray
    topic: np.ndarray


class Scratch(NamedTuple):
    """One thread's. A document is a person in the account that some stream is in."""

    totals: np.ndarray  # [topic]
    counts: np.ndarray  # [document × topic]
    scale: np.ndarray  # [topic] 1 / (totals + βN)
    tastes: np.ndarray  # [document × topic] counts + α
    sums: np.ndarray  # each stream's running sums, for `weigh`
    weights: np.ndarray  # [stream] their total
    streams: np.ndarray  # [field, stream]
    queue: np.ndarray  # the events still to be drawn for, in each stream's account


# Without Numba's runtime it cannot allocate, but neither does it count references at every step.
@kernel(prefetch.__wrapped__, error_model="numpy", _nrt=False)
def sweep(
    events: Events,
    table: Any,
    scratch: Scratch,
    topic_at: Any,
    numbers: Any,
    seed: Any,
    keys: Any,
    limits: Any,
    blocks_of: Any,
) -> None:
    """Draw for the events whose items are within `limits`. `table` is [item × topic].

    `blocks_of` is a tuple with an entry for each block of topics, so that their number is compiled in. With
    `keys` [account], the table is held as it is, and each account has luck of its own.
    """
    starts, account, item, person, topic = events
    totals, counts, scale, tastes, sums, weights, streams, queue = scratch
    alpha, beta, smoothing = numbers
    topics, lowest_item, item_end = limits
    width, is_large, number = len(blocks_of) * WIDTH, len(table) > CACHED_COUNTS, streams.shape[1]
    row_size, blocks, one = index(width), index(width // WIDTH), index(1)
    learns = len(keys) == 0
    current = streams[0]  # the event in hand
    at, due, places = streams[1], streams[2], streams[3]  # in the queue: the next, the end and the start
    following, ends = streams[4], streams[5]  # the first event of the next account, and the end of the last
    homes = streams[6]  # the first document

    for column in range(topics):
        scale[column] = np.float32(1) / (np.float32(totals[column]) + smoothing)
    passing = 0
    for stream in range(number):
        following[stream], homes[stream] = starts[passing], stream * (len(counts) // width // number)
        at[stream] = due[stream] = places[stream] = stream * (len(queue) // number)
        while starts[passing] * number < starts[-1] * (stream + 1):
            passing += 1
        ends[stream] = starts[passing]

    def count(stream: Any, change: Any) -> None:
        event = current[stream]
        chosen, row = index(topic[event]), item[event] * row_size
        place = (homes[stream] + person[event]) * row_size + chosen
        mine = counts[place] + change
        counts[place], tastes[place] = mine, np.float32(mine) + alpha
        if learns:
            total = totals[chosen] + change
            totals[chosen], scale[chosen] = total, np.float32(1) / (np.float32(total) + smoothing)
            table[row + chosen] += change

    def enter(stream: Any) -> None:
        """Count the account that the stream has come to, and queue its events that are in range."""
        opener, queued = following[stream], places[stream]
        end, top = index(starts[account[opener] + one]), person[opener]
        for event in range(opener, end):
            top = max(top, person[event])
        first, last = homes[stream], homes[stream] + index(top) + one
        for place in range(first * row_size, last * row_size):
            counts[place] = 0
        for event in range(opener, end):
            queue[queued] = event
            queued += index(index(item[event]) - lowest_item < item_end - lowest_item)
            counts[(first + person[event]) * row_size + topic[event]] += 1
        for place in range(first * row_size, last * row_size):
            tastes[place] = np.float32(counts[place]) + alpha
        queue[queued] = opener  # the last event prefetches for the next
        at[stream], due[stream], following[stream] = places[stream], queued, end

    live = index(len(at))
    while True:
        # Go on until the first stream runs out of queued events. One that has no account left drops out.
        stream, steps = index(0), index(len(item))
        while stream < live:
            if at[stream] < due[stream]:
                steps, stream = min(steps, due[stream] - at[stream]), stream + one
            elif following[stream] < ends[stream]:
                enter(stream)
            else:
                live -= one
                for field in range(STREAM_FIELDS):
                    streams[field, stream] = streams[field, live]
        if not live:
            return
        for _ in range(steps):
            for stream in range(live):
                current[stream] = queue[at[stream]]
                count(stream, -1)
            for stream in range(live):
                event = current[stream]
                if is_large:
                    for line in range(0, width, LINE):
                        prefetch(table, item[queue[at[stream] + one]] * row_size + index(line))
                taste, out = (homes[stream] + person[event]) * row_size, stream * index(width + WIDTH)
                weights[stream] = weigh(
                    table, item[event] * row_size, tastes, taste, scale, beta, sums, out, blocks
                )
            for stream in range(live):
                event = turn = current[stream]
                if not learns:
                    turn = keys[account[event]] + event - index(starts[account[event]])
                chance = np.float32(np.int32(mixed(seed + turn * STRIDE) >> np.uint64(40))) * np.float32(
                    2.0**-24
                )
                topic[event] = topic_at[
                    passed(sums, stream * index(width + WIDTH), blocks, chance * weights[stream])
                ]
            for stream in range(live):
                count(stream, 1)
                at[stream] += one
