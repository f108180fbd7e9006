"""The conditional of `topics.py` in Numba, for a few streams in step. Each walks a run of whole accounts.

One draw is a long chain of instructions that each wait for the last, so a core is mostly idle unless it has
several draws in hand.
"""

# An intrinsic is called without its first parameter, and `_nrt` is missing from Numba's stubs.
# pyright: reportCallIssue=false

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .vectors import WIDTH, passed, prefetch, weigh

CACHED_COUNTS, LINE = 2**17, 16  # counts that a core's own cache holds, and one line of it
STREAM_FIELDS = 8

index = np.uintp  # unsigned indices spare Numba its test for negative ones


class Events(NamedTuple):
    starts: np.ndarray  # of each account
    cell_base: np.ndarray
    account: np.ndarray
    item: np.ndarray
    person: np.ndarray
    topic: np.ndarray
    cell: np.ndarray


class Scratch(NamedTuple):
    """One thread's. A document is a person in the account that some stream is in."""

    totals: np.ndarray  # [topic]
    counts: np.ndarray  # each document's size and repeats, and its count of each topic
    floats: (
        np.ndarray
    )  # 1 / (totals + βN); the documents' counts + α; each stream's sums for `weigh`, and total
    streams: np.ndarray  # [field, stream]
    queue: np.ndarray  # [place] the events to draw for, in the streams' accounts
    own: np.ndarray  # [place, person], for those accounts' cells


@njit(inline="always")
def _uniform(seed: Any, event: Any) -> Any:
    """SplitMix64 (Steele, Lea and Flood) at the event's place in the stream."""
    bits = seed + np.uint64(event) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)


# Without Numba's runtime it cannot allocate, but neither does it count references at every step.
@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def sweep(
    events: Events,
    table: Any,
    scratch: Scratch,
    topic_at: Any,
    numbers: Any,
    seed: Any,
    limits: Any,
    block_marks: Any,
    source_marks: Any,
) -> None:
    """Draw for the events whose items are within `limits`. `table` is [item × topic]."""
    starts, cell_base, account, item, person, topic, cell = events
    totals, counts, floats, streams, queue, own = scratch
    alpha, beta, repeat_odds, repeat_strength, breadth, smoothing = numbers
    topics, lowest_item, item_end = limits
    width, has_repeats, is_large = len(block_marks) * WIDTH, len(source_marks) > 1, len(table) > CACHED_COUNTS
    row_size, blocks, one = index(width), index(width // WIDTH), index(1)
    number, room = streams.shape[1], own.shape[1]
    documents = number * room
    sizes, repeats, counts = counts[:documents], counts[documents : 2 * documents], counts[2 * documents :]
    scale, tastes, sums, weights = (
        floats[:width],
        floats[width:],
        floats[width * (1 + documents) :],
        floats[-number:],
    )
    # A stream's event in hand; its next place in the queue, the last, and the first; the next account's first
    # event, and the end of its own; its first document; and the way from its account's cells to their places.
    current, at, due, places = streams[0], streams[1], streams[2], streams[3]
    following, ends, homes, shift = streams[4], streams[5], streams[6], streams[7]

    for column in range(topics):
        scale[column] = np.float32(1) / (np.float32(totals[column]) + smoothing)
    passing = used = 0
    for stream in range(number):
        following[stream], places[stream], homes[stream] = starts[passing], used, stream * room
        at[stream] = due[stream] = used
        longest = starts[passing + 1] - starts[passing]
        while starts[passing] * number < starts[-1] * (stream + 1):
            passing += 1
        ends[stream] = starts[passing]
        used += longest * (ends[stream] > following[stream])

    def count_own(stream: Any, event: Any, change: Any) -> None:
        own[cell[event] + shift[stream], person[event]] += change
        repeats[homes[stream] + person[event]] += change

    def count_topic(stream: Any, event: Any, change: Any) -> None:
        chosen, row = index(topic[event]), item[event] * row_size
        place = (homes[stream] + person[event]) * row_size + chosen
        mine, total = counts[place] + change, totals[chosen] + change
        counts[place], tastes[place] = mine, np.float32(mine) + alpha
        totals[chosen], scale[chosen] = total, np.float32(1) / (np.float32(total) + smoothing)
        table[row + chosen] += change

    def enter(stream: Any) -> None:
        """Count the account that the stream has come to, and queue its events that are in range."""
        opener, queued = following[stream], places[stream]
        end, top, lowest = index(starts[account[opener] + one]), person[opener], cell[opener]
        for event in range(opener, end):
            top, lowest = max(top, person[event]), min(lowest, cell[event])
        highest, shift[stream] = index(top), queued - lowest
        for place in range(queued, queued + (end - opener) * index(has_repeats)):
            for member in range(highest + one):
                own[place, member] = 0
        first, last = homes[stream], homes[stream] + highest + one
        for document in range(first, last):
            sizes[document], repeats[document] = 0, 0
        for place in range(first * row_size, last * row_size):
            counts[place] = 0
        for event in range(opener, end):
            queue[queued] = event
            queued += index(index(item[event]) - lowest_item < item_end - lowest_item)
            if has_repeats:
                sizes[first + person[event]] += 1
            if has_repeats and topic[event] == topics:
                count_own(stream, event, 1)
            else:
                counts[(first + person[event]) * row_size + topic[event]] += 1
        for place in range(first * row_size, last * row_size):
            tastes[place] = np.float32(counts[place]) + alpha
        at[stream], due[stream], following[stream] = places[stream], queued, end

    live = index(len(at))
    while True:
        stream, steps = index(0), index(len(item))
        while stream < live:
            if at[stream] < due[stream]:
                steps, stream = min(steps, due[stream] - at[stream]), stream + one
            elif following[stream] < ends[stream]:
                enter(stream)
            else:
                live -= one
                at[stream], due[stream], following[stream] = at[live], due[live], following[live]
                shift[stream], ends[stream] = shift[live], ends[live]
                places[stream], homes[stream] = places[live], homes[live]
        if not live:
            return
        for _ in range(steps):
            for stream in range(live):
                current[stream] = queue[at[stream]]
                if has_repeats and topic[current[stream]] == topics:
                    count_own(stream, current[stream], -1)
                else:
                    count_topic(stream, current[stream], -1)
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
                event, again = current[stream], np.float32(0)
                if has_repeats:
                    mine, document = cell[event], homes[stream] + person[event]
                    again = repeat_odds * (
                        np.float32(own[mine + shift[stream], person[event]])
                        + repeat_strength * cell_base[mine]
                    )
                    again *= np.float32(sizes[document] - 1 - repeats[document]) + breadth
                    again /= np.float32(repeats[document]) + repeat_strength
                threshold = _uniform(seed, event) * (weights[stream] + again)
                chosen = index(topic_at[passed(sums, stream * index(width + WIDTH), blocks, threshold)])
                topic[event] = topics if has_repeats and threshold >= weights[stream] else chosen
            for stream in range(live):
                if has_repeats and topic[current[stream]] == topics:
                    count_own(stream, current[stream], 1)
                else:
                    count_topic(stream, current[stream], 1)
                at[stream] += one
