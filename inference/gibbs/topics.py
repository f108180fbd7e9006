"""The topic step for a CPU: how threads share a pass, and what `streams.py` needs to run their parts."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ...models.persons.component import Values
from .streams import STREAM_FIELDS, Events, Scratch, index, sweep
from .vectors import WIDTH, lined

NO_KEYS = np.zeros(0, np.uint64)
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, perhaps on several threads


def draw_topics(
    shards: Sequence[Events],
    item_topics: np.ndarray,
    totals: np.ndarray,
    topics: int,
    values: Values,
    seeds: np.ndarray,
    streams: int,
    cuts: np.ndarray,
    spread: Spread,
) -> tuple[np.ndarray, np.ndarray]:
    """A pass for each of `seeds` [pass, shard], which changes the shards' topics. Returns the new counts.

    Shards fall into groups, and `cuts` part the items into as many ranges. In each phase every group takes
    another range, so no two touch the same item's counts. Only the topics' totals are stale until it ends.
    """
    groups, (items, width), table = len(cuts) - 1, item_topics.shape, lined(np.int32, item_topics.size)[0]
    table[:], numbers = item_topics.ravel(), _numbers(values, items)
    scratches = [_scratch(shards[group::groups], streams, width) for group in range(groups)]

    def run(group: int, phase: int, seeds: np.ndarray, totals: np.ndarray) -> np.ndarray:
        scratch, part = scratches[group], (group + phase) % groups
        limits = tuple(np.array([topics, *cuts[part : part + 2]], index))
        scratch.totals[:] = totals
        for events, seed in zip(shards[group::groups], seeds[group::groups], strict=True):
            sweep(events, table, scratch, _topic_at(topics), numbers, seed, NO_KEYS, limits, _blocks(width))
        return scratch.totals - totals

    for own in seeds:
        for phase in range(groups):
            totals = totals + sum(spread(partial(run, phase=phase, seeds=own, totals=totals), range(groups)))
    return table.reshape(items, width), totals


def draw_given(
    events: Events,
    item_topics: np.ndarray,
    totals: np.ndarray,
    topics: int,
    values: Values,
    seeds: np.ndarray,
    streams: int,
    keys: np.ndarray,
    items: int,
) -> None:
    """A pass for each of `seeds`, with the counts held as a fit to so many `items` left them."""
    scratch, limits = (
        _scratch([events], streams, len(totals)),
        tuple(np.array([topics, 0, len(item_topics)], index)),
    )
    scratch.totals[:], given = (
        totals,
        (item_topics.ravel(), scratch, _topic_at(topics), _numbers(values, items)),
    )
    for seed in seeds:
        sweep(events, *given, seed, keys, limits, _blocks(len(totals)))


def width_of(topics: int) -> int:
    """With the spare columns that fill the last vector."""
    return -(-topics // WIDTH) * WIDTH


def _blocks(width: int) -> tuple[int, ...]:
    return (0,) * (width // WIDTH)


def _numbers(values: Values, items: int) -> tuple[np.float32, ...]:
    return tuple(np.array([values["alpha"], values["beta"], values["beta"] * items], np.float32))


@cache
def _topic_at(topics: int) -> np.ndarray:
    """Rounding can land a draw on a spare column, or just past the end."""
    width = width_of(topics)
    return np.append(np.arange(width).reshape(-1, WIDTH).T, width).clip(max=topics - 1).astype(index)


def _scratch(shards: Sequence[Events], streams: int, width: int) -> Scratch:
    """Enough for each of the shards in turn."""
    documents = streams * (max(int(each.person.max(initial=0)) for each in shards) + 1)
    longest = max(int(np.diff(each.starts).max()) for each in shards)
    totals, counts = lined(np.int32, width, documents * width)
    scale, tastes, sums, weights = lined(
        np.float32, width, documents * width, streams * (width + WIDTH), streams
    )
    fields = lined(index, STREAM_FIELDS * streams)[0].reshape(-1, streams)
    return Scratch(
        totals, counts, scale, tastes, sums, weights, fields, np.zeros(streams * (longest + 1), np.uint32)
    )
