"""The topic step for CPUs, in Numba: the conditional of `topics.py`, with a few lanes in step.

One draw is a long chain of instructions that each wait for the last, so a core is mostly idle unless it has
several draws in hand.
"""

# An intrinsic is called without its first parameter, and `_nrt` is missing from Numba's stubs.
# pyright: reportCallIssue=false

from typing import Any, NamedTuple

import jax
import numpy as np
from numba import njit

from .layout import Form, Shard
from .topics import TopicPrior
from .vectors import WIDTH, passed, prefetch, weigh

CACHED_COUNTS, LINE = 2**17, 16  # counts that a core's own cache holds, and one line of it

index = np.uintp  # unsigned indices spare Numba its test for negative ones


class _Events(NamedTuple):
    starts: np.ndarray  # of each account
    account: np.ndarray
    item: np.ndarray
    person: np.ndarray
    topic: np.ndarray
    cell: np.ndarray
    cell_base: np.ndarray


class _Counts(NamedTuple):
    """A document is a person in the account that some stream is in. Tables are flat."""

    table: np.ndarray  # [item, topic]
    totals: np.ndarray  # [topic]
    scale: np.ndarray  # 1 / (totals + βN), and 0 in spare columns
    counts: np.ndarray  # [document, topic]
    tastes: np.ndarray  # counts + α
    sizes: np.ndarray  # [document]
    repeats: np.ndarray  # [document]
    own: np.ndarray  # [cell, person]


class _Streams(NamedTuple):
    """Each walks a run of whole accounts."""

    at: np.ndarray  # the next event
    due: np.ndarray  # the end of its account
    ends: np.ndarray
    homes: np.ndarray  # the first document
    sums: np.ndarray  # for `weigh`
    weights: np.ndarray


def draw_topics(
    shard: Shard,
    person: jax.Array,
    topic: jax.Array,
    item_topics: np.ndarray,
    prior: TopicPrior,
    seed: np.ndarray,
    form: Form,
) -> tuple[jax.Array, np.ndarray]:
    """As `topics.draw_topics`, but `item_topics` is changed in place, and is a multiple of `WIDTH` wide."""
    topic, number, (items, width) = np.array(topic), form.plan.topic_lanes, item_topics.shape
    starts, base = np.asarray(shard.account_starts), np.asarray(shard.cell_base)
    columns = (shard.account, shard.item, person, topic, shard.cells[0] if form.has_repeats else shard.item)
    events = _Events(starts, *(np.asarray(each).view(np.uint32) for each in columns), base)  # pyright: ignore[reportArgumentType]

    bounds = starts[np.searchsorted(starts, np.linspace(0, starts[-1], number + 1))].astype(index)
    homes, scratch = (
        np.arange(number, dtype=index) * index(form.room),
        np.zeros(number * (width + WIDTH), np.float32),
    )
    streams = _Streams(
        bounds[:-1].copy(), bounds[:-1].copy(), bounds[1:], homes, scratch, np.zeros(number, np.float32)
    )

    totals, documents = item_topics.sum(0, dtype=np.int32), number * form.room
    counts = _Counts(
        item_topics.reshape(-1),
        totals,
        ((np.arange(width) < form.topics) / (totals + prior.beta * items)).astype(np.float32),
        np.zeros(documents * width, np.int32),
        np.zeros(documents * width, np.float32),
        np.zeros(documents, np.int32),
        np.zeros(documents, np.int32),
        np.zeros((len(shard.cell_base) * form.has_repeats, form.room), np.int32),
    )
    # Rounding can land a draw on a spare column, or just past the end.
    topic_at = (
        np.append(np.arange(width).reshape(-1, WIDTH).T, width).clip(max=form.topics - 1).astype(np.uint32)
    )
    numbers = tuple(np.array([*prior, prior.beta * items], np.float32))
    # A tuple's length is part of its type, so the kernel is compiled for this width, with or without repeats.
    shape = ((0,) * (width // WIDTH), (0,) * (1 + form.has_repeats))
    _sweep(events, counts, streams, topic_at, numbers, np.uint64(seed), index(form.topics), *shape)
    return jax.device_put(topic, shard.item.device), item_topics


@njit(inline="always")
def _uniform(seed: Any, event: Any) -> Any:
    """SplitMix64 (Steele, Lea and Flood) at the event's place in the stream."""
    bits = seed + np.uint64(event) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)


# Without Numba's runtime it cannot allocate, but neither does it count references at every step.
@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _sweep(
    events: _Events,
    tables: _Counts,
    streams: _Streams,
    topic_at: Any,
    numbers: Any,
    seed: Any,
    topics: Any,
    block_marks: Any,
    source_marks: Any,
) -> None:
    starts, account, item, person, topic, cell, cell_base = events
    table, totals, scale, counts, tastes, sizes, repeats, own = tables
    at, due, ends, homes, sums, weights = streams
    alpha, beta, repeat_odds, repeat_strength, smoothing = numbers
    width, has_repeats, is_large = len(block_marks) * WIDTH, len(source_marks) > 1, len(table) > CACHED_COUNTS
    row_size, blocks, one = index(width), index(width // WIDTH), index(1)

    def count_own(stream: Any, event: Any, change: Any) -> None:
        own[cell[event], person[event]] += change
        repeats[homes[stream] + person[event]] += change

    def count_topic(stream: Any, event: Any, change: Any) -> None:
        chosen, row = index(topic[event]), item[event] * row_size
        place = (homes[stream] + person[event]) * row_size + chosen
        mine, total = counts[place] + change, totals[chosen] + change
        counts[place], tastes[place] = mine, np.float32(mine) + alpha
        totals[chosen], scale[chosen] = total, np.float32(1) / (np.float32(total) + smoothing)
        table[row + chosen] += change

    def enter(stream: Any) -> None:
        """Count the account that the stream has come to."""
        due[stream], highest = starts[account[at[stream]] + one], index(0)
        for event in range(at[stream], due[stream]):
            highest = max(highest, index(person[event]))
        first, last = homes[stream], homes[stream] + highest + one
        for document in range(first, last):
            sizes[document], repeats[document] = 0, 0
        for place in range(first * row_size, last * row_size):
            counts[place] = 0
        for event in range(at[stream], due[stream]):
            sizes[first + person[event]] += 1
            if topic[event] == topics:
                count_own(stream, event, 1)
            else:
                counts[(first + person[event]) * row_size + topic[event]] += 1
        for place in range(first * row_size, last * row_size):
            tastes[place] = np.float32(counts[place]) + alpha

    live = index(len(at))
    while True:
        stream, steps = index(0), index(len(item))
        while stream < live:
            if at[stream] == ends[stream]:
                live -= one
                at[stream], due[stream], ends[stream], homes[stream] = (
                    at[live],
                    due[live],
                    ends[live],
                    homes[live],
                )
                continue
            if at[stream] == due[stream]:
                enter(stream)
            steps, stream = min(steps, due[stream] - at[stream]), stream + one
        if not live:
            return
        for _ in range(steps):
            for stream in range(live):
                if has_repeats and topic[at[stream]] == topics:
                    count_own(stream, at[stream], -1)
                else:
                    count_topic(stream, at[stream], -1)
            for stream in range(live):
                event = at[stream]
                if is_large:
                    for line in range(0, width, LINE):
                        prefetch(table, item[event + one] * row_size + index(line))
                taste, out = (homes[stream] + person[event]) * row_size, stream * index(width + WIDTH)
                weights[stream] = weigh(
                    table, item[event] * row_size, tastes, taste, scale, beta, sums, out, blocks
                )
            for stream in range(live):
                event, again = at[stream], np.float32(0)
                if has_repeats:
                    mine, document = cell[event], homes[stream] + person[event]
                    again = repeat_odds * (
                        np.float32(own[mine, person[event]]) + repeat_strength * cell_base[mine]
                    )
                    again *= np.float32(sizes[document] - 1 - repeats[document]) + alpha * np.float32(topics)
                    again /= np.float32(repeats[document]) + repeat_strength
                threshold = _uniform(seed, event) * (weights[stream] + again)
                chosen = index(topic_at[passed(sums, stream * index(width + WIDTH), blocks, threshold)])
                topic[event] = topics if has_repeats and threshold >= weights[stream] else chosen
            for stream in range(live):
                if has_repeats and topic[at[stream]] == topics:
                    count_own(stream, at[stream], 1)
                else:
                    count_topic(stream, at[stream], 1)
                at[stream] += one
