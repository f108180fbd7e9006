"""The topic step for a CPU: how threads share a pass, and what `streams.py` needs to run their parts."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...models.persons.component import Values
from .streams import STREAM_FIELDS, Events, Scratch, index, sweep
from .vectors import WIDTH

LINE_PAIR = 128  # bytes that a core fetches together
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, perhaps on several threads


def draw_topics(
    shards: Sequence[Events],
    item_topics: np.ndarray,
    topics: int,
    values: Values,
    seeds: np.ndarray,
    streams: int,
    cuts: np.ndarray,
    spread: Spread,
) -> np.ndarray:
    """A pass for each of `seeds` [pass, shard], which changes the shards' topics. Returns the new counts.

    Shards fall into groups, and `cuts` part the items into as many ranges. In each phase every group takes
    another range, so no two touch the same item's counts. Only the topics' totals are stale until it ends.
    """
    groups, (items, width), table = len(cuts) - 1, item_topics.shape, _lined(item_topics.size, np.int32)
    table[:], totals = item_topics.ravel(), np.einsum("it->t", item_topics)
    numbers = tuple(np.array([values["alpha"], values["beta"], values["beta"] * items], np.float32))
    # Rounding can land a draw on a spare column, or just past the end.
    topic_at = np.append(np.arange(width).reshape(-1, WIDTH).T, width).clip(max=topics - 1).astype(index)
    scratches = [_scratch(shards[group::groups], streams, width) for group in range(groups)]

    def run(group: int, phase: int, seeds: np.ndarray, totals: np.ndarray) -> np.ndarray:
        scratch, part = scratches[group], (group + phase) % groups
        limits = tuple(np.array([topics, *cuts[part : part + 2]], index))
        scratch.totals[:] = totals
        for events, seed in zip(shards[group::groups], seeds[group::groups], strict=True):
            sweep(events, table, scratch, topic_at, numbers, seed, limits, (0,) * (width // WIDTH))
        return scratch.totals - totals

    for own in seeds:
        for phase in range(groups):
            totals = totals + sum(spread(partial(run, phase=phase, seeds=own, totals=totals), range(groups)))
    return table.reshape(items, width)


def _scratch(shards: Sequence[Events], streams: int, width: int) -> Scratch:
    """Enough for each of the shards in turn."""
    documents = streams * (max(int(each.person.max(initial=0)) for each in shards) + 1)
    longest = max(int(np.diff(each.starts).max()) for each in shards)
    return Scratch(
        totals=_lined(width, np.int32),
        counts=_lined(documents * width, np.int32),
        scale=_lined(width, np.float32),
        tastes=_lined(documents * width, np.float32),
        sums=_lined(streams * (width + WIDTH), np.float32),
        weights=_lined(streams, np.float32),
        streams=_lined(STREAM_FIELDS * streams, index).reshape(-1, streams),
        queue=np.zeros(streams * (longest + 1), np.uint32),
    )


def _lined(size: int, kind: Any) -> np.ndarray:
    """Zeros on cache lines of their own: no vector then straddles two, and no other thread writes to them."""
    memory = np.zeros(size * np.dtype(kind).itemsize + 2 * LINE_PAIR, np.uint8)
    return np.ndarray(size, kind, memory, -memory.ctypes.data % LINE_PAIR)
