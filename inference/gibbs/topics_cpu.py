"""The topic step for CPUs, in Numba: the conditional of `topics.py`, with a few lanes in step.

One draw is a long chain of instructions that each wait for the last, so a core is mostly idle unless it has
several draws in hand.
"""

# An intrinsic is called without its first parameter, and `_nrt` is missing from Numba's stubs.
# pyright: reportCallIssue=false

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .topics import Spread, Task, TopicPrior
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
    own: np.ndarray  # [place, person], for the cells of the streams' accounts


class _Streams(NamedTuple):
    """Each walks a run of whole accounts."""

    queue: np.ndarray  # [place] the events to draw for, in the streams' accounts
    current: np.ndarray  # the event in hand
    at: np.ndarray  # the next place in the queue
    due: np.ndarray  # the end of this account's places
    following: np.ndarray  # the next account's first event
    shift: np.ndarray  # from this account's cells to their places
    ends: np.ndarray
    places: np.ndarray  # the first
    homes: np.ndarray  # the first document
    sums: np.ndarray  # for `weigh`
    weights: np.ndarray


def draw_topics(
    tasks: Sequence[Task], item_topics: np.ndarray, prior: TopicPrior, spread: Spread
) -> tuple[list[np.ndarray], np.ndarray]:
    """As `topics.draw_topics`.

    Shards fall into groups, and items into as many ranges. In each phase every group takes another range, so
    no two touch the same item's counts. Only the topics' totals are out of date until the phase ends.
    """
    cuts, item_topics = tasks[0].cuts, item_topics.copy()
    topics, totals = [np.array(task.topic) for task in tasks], item_topics.sum(0, dtype=np.int32)
    groups = len(cuts) - 1

    def run(group: int, phase: int, totals: np.ndarray) -> np.ndarray:
        mine, part = totals.copy(), (group + phase) % groups
        for task, topic in zip(tasks[group::groups], topics[group::groups], strict=True):
            _draw_range(task, topic, item_topics, mine, prior, cuts[part : part + 2])
        return mine - totals

    for phase in range(groups):
        totals = totals + sum(spread(partial(run, phase=phase, totals=totals), range(groups)))
    return topics, item_topics


def _draw_range(
    task: Task,
    topic: np.ndarray,
    item_topics: np.ndarray,
    totals: np.ndarray,
    prior: TopicPrior,
    wanted: np.ndarray,
) -> None:
    """Draw for the events whose items are in the `wanted` range. The three arrays are changed in place."""
    shard, form, (items, width) = task.shard, task.form, item_topics.shape
    starts, base = np.asarray(shard.account_starts), np.asarray(shard.cell_base)
    columns = (
        shard.account,
        shard.item,
        task.person,
        topic,
        shard.cells[0] if form.has_repeats else shard.item,
    )
    events = _Events(starts, *(np.asarray(each).view(np.uint32) for each in columns), base)  # pyright: ignore[reportArgumentType]

    number = form.plan.topic_lanes
    firsts = np.searchsorted(starts, np.linspace(0, starts[-1], number + 1))
    # A stream's first account is its longest.
    bounds, places = (
        starts[firsts].astype(index),
        np.append(0, np.cumsum(np.diff(starts)[firsts[:-1]])).astype(index),
    )
    streams = _Streams(
        np.zeros(places[-1] + 1, np.uint32),
        *(bounds[:-1].copy() for _ in range(5)),  # pyright: ignore[reportArgumentType]
        ends=bounds[1:],
        places=places[:-1],
        homes=np.arange(number, dtype=index) * index(form.room),
        sums=np.zeros(number * (width + WIDTH), np.float32),
        weights=np.zeros(number, np.float32),
    )
    documents = number * form.room
    counts = _Counts(
        item_topics.reshape(-1),
        totals,
        ((np.arange(width) < form.topics) / (totals + prior.beta * items)).astype(np.float32),
        np.zeros(documents * width, np.int32),
        np.zeros(documents * width, np.float32),
        np.zeros(documents, np.int32),
        np.zeros(documents, np.int32),
        np.zeros((places[-1] * form.has_repeats, form.room), np.int32),
    )
    # Rounding can land a draw on a spare column, or just past the end.
    topic_at = (
        np.append(np.arange(width).reshape(-1, WIDTH).T, width).clip(max=form.topics - 1).astype(np.uint32)
    )
    numbers = (prior.alpha, *np.array([*prior[1:], prior.alpha.sum(), prior.beta * items], np.float32))
    # A tuple's length is part of its type, so the kernel is compiled for this width, with or without repeats.
    shape = ((0,) * (width // WIDTH), (0,) * (1 + form.has_repeats))
    _sweep(
        events,
        counts,
        streams,
        topic_at,
        numbers,
        np.uint64(task.seed),
        tuple(np.array([form.topics, *wanted], index)),
        *shape,
    )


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
    limits: Any,
    block_marks: Any,
    source_marks: Any,
) -> None:
    starts, account, item, person, topic, cell, cell_base = events
    table, totals, scale, counts, tastes, sizes, repeats, own = tables
    queue, current, at, due, following, shift, ends, places, homes, sums, weights = streams
    alpha, beta, repeat_odds, repeat_strength, breadth, smoothing = numbers
    topics, lowest_item, item_end = limits
    width, has_repeats, is_large = len(block_marks) * WIDTH, len(source_marks) > 1, len(table) > CACHED_COUNTS
    row_size, blocks, one = index(width), index(width // WIDTH), index(1)

    def count_own(stream: Any, event: Any, change: Any) -> None:
        own[cell[event] + shift[stream], person[event]] += change
        repeats[homes[stream] + person[event]] += change

    def count_topic(stream: Any, event: Any, change: Any) -> None:
        chosen, row = index(topic[event]), item[event] * row_size
        place = (homes[stream] + person[event]) * row_size + chosen
        mine, total = counts[place] + change, totals[chosen] + change
        counts[place], tastes[place] = mine, np.float32(mine) + alpha[chosen]
        totals[chosen], scale[chosen] = total, np.float32(1) / (np.float32(total) + smoothing)
        table[row + chosen] += change

    def enter(stream: Any) -> None:
        """Count the account that the stream has come to, and queue its events that are in range."""
        opener, queued = following[stream], places[stream]
        end, highest, lowest = index(starts[account[opener] + one]), index(0), index(cell[opener])
        for event in range(opener, end):
            highest, lowest = max(highest, index(person[event])), min(lowest, index(cell[event]))
        shift[stream] = queued - lowest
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
        for document in range(first, last):
            for column in range(row_size):
                tastes[document * row_size + column] = (
                    np.float32(counts[document * row_size + column]) + alpha[column]
                )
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
