"""The topic step for CPUs: how threads share a pass, and what `streams.py` needs to run their parts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .streams import STREAM_FIELDS, Events, Scratch, index, sweep
from .topics import Spread, Task, TopicPrior
from .vectors import WIDTH

LINE_PAIR = 128  # bytes that a core fetches together


def draw_topics(
    tasks: Sequence[Task], item_topics: np.ndarray, prior: TopicPrior, spread: Spread
) -> tuple[list[np.ndarray], np.ndarray]:
    """As `topics.draw_topics`.

    Shards fall into groups, and items into as many ranges. In each phase every group takes another range, so
    no two touch the same item's counts. Only the topics' totals are out of date until the phase ends.
    """
    cuts, form, (items, width) = tasks[0].cuts, tasks[0].form, item_topics.shape
    groups, table = len(cuts) - 1, _lined(item_topics.size, np.int32)
    table[:] = item_topics.ravel()
    events, totals = list(map(_events, tasks)), np.einsum("it->t", item_topics)
    numbers = tuple(np.array([*prior, prior.alpha * form.topics, prior.beta * items], np.float32))
    # Rounding can land a draw on a spare column, or just past the end.
    topic_at = np.append(np.arange(width).reshape(-1, WIDTH).T, width).clip(max=form.topics - 1).astype(index)
    # A tuple's length is part of its type, so the kernel is compiled for this width, with or without repeats.
    shape = ((0,) * (width // WIDTH), (0,) * (1 + form.has_repeats))
    scratches = [_scratch(tasks[group::groups], width) for group in range(groups)]

    def run(group: int, phase: int, totals: np.ndarray) -> np.ndarray:
        scratch, part = scratches[group], (group + phase) % groups
        limits = tuple(np.array([form.topics, *cuts[part : part + 2]], index))
        scratch.totals[:] = totals
        for task, mine in zip(tasks[group::groups], events[group::groups], strict=True):
            sweep(mine, table, scratch, topic_at, numbers, np.uint64(task.seed), limits, *shape)
        return scratch.totals - totals

    for phase in range(groups):
        totals = totals + sum(spread(partial(run, phase=phase, totals=totals), range(groups)))
    return [each.topic.view(np.int32) for each in events], table.reshape(items, width)


def _events(task: Task) -> Events:
    shard, topic = task.shard, np.array(task.topic)
    cell = shard.cells[0] if task.form.has_repeats else shard.item
    codes = (
        np.asarray(each).view(np.uint32) for each in (shard.account, shard.item, task.person, topic, cell)
    )
    return Events(np.asarray(shard.account_starts), np.asarray(shard.cell_base), *codes)


def _scratch(tasks: Sequence[Task], width: int) -> Scratch:
    """Enough for each of the shards in turn."""
    streams, room = tasks[0].form.plan.topic_lanes, max(task.form.room for task in tasks)
    # Accounts lie longest first, and a stream has room for the first of its own.
    places = max(int(np.asarray(task.shard.account_starts)[: streams + 1][-1]) for task in tasks)
    return Scratch(
        totals=_lined(width, np.int32),
        counts=_lined(streams * room * (width + 2), np.int32),
        floats=_lined(width + streams * (room * width + width + WIDTH + 1), np.float32),
        streams=_lined(STREAM_FIELDS * streams, index).reshape(-1, streams),
        queue=np.zeros(places + 1, np.uint32),
        own=np.empty((places * tasks[0].form.has_repeats, room), np.int32),
    )


def _lined(size: int, kind: Any) -> np.ndarray:
    """Zeros on cache lines of their own: no vector then straddles two, and no other thread writes to them."""
    memory = np.zeros(size * np.dtype(kind).itemsize + 2 * LINE_PAIR, np.uint8)
    return np.ndarray(size, kind, memory, -memory.ctypes.data % LINE_PAIR)
