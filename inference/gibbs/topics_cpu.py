"""The topic step for CPUs, in Numba: the conditional of `topics.py`, one event at a time through a shard."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from .layout import Form, Shard
from .topics import TopicPrior

WIDTH = 8  # topics weighed at once
AHEAD = 4  # events whose rows are fetched early


def draw_topics(
    shard: Shard,
    person: np.ndarray,
    topic: np.ndarray,
    item_topics: np.ndarray,
    prior: TopicPrior,
    seed: np.ndarray,
    form: Form,
) -> tuple[np.ndarray, np.ndarray]:
    """As `topics.draw_topics`, but `item_topics` is changed in place, and is a multiple of `WIDTH` wide."""
    topic = topic.copy()
    events = (shard.account_starts, shard.item, shard.cell, shard.cell_base, person, topic)
    _sweep(*events, item_topics, *map(np.float32, prior), np.uint64(seed), form.topics, form.room)
    return topic, item_topics


@intrinsic
def _weigh(
    typing: Any, table: Any, row: Any, tastes: Any, taste: Any, scale: Any, beta: Any, out: Any
) -> Any:
    """Running sums of (table[row] + β) · tastes[taste] · scale, down `WIDTH` interleaved columns of `out`.

    LLVM does not vectorise a running sum by itself. Rows are given by their offsets.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        floats, integers = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
        table, tastes, scale, out = (
            context.make_array(signature.args[place])(context, builder, arguments[place])
            for place in (0, 2, 4, 6)
        )

        def blocks(array: Any, start: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [start]), kind.as_pointer())

        zero = context.get_constant(types.intp, 0)
        sources = (blocks(table, arguments[1], integers), blocks(tastes, arguments[3], floats))
        sources += (blocks(scale, zero, floats),)
        beta = ir.Constant(floats, None)
        for lane in range(WIDTH):
            beta = builder.insert_element(beta, arguments[5], ir.IntType(32)(lane))
        total = cgutils.alloca_once(builder, floats)
        builder.store(ir.Constant(floats, None), total)
        with cgutils.for_range(builder, builder.udiv(scale.nitems, zero.type(WIDTH))) as loop:
            count, taste, factor = (
                builder.load(builder.gep(each, [loop.index]), align=4) for each in sources
            )
            weight = builder.fmul(
                builder.fadd(builder.sitofp(count, floats), beta), builder.fmul(taste, factor)
            )
            running = builder.fadd(builder.load(total), weight)
            builder.store(running, total)
            builder.store(running, builder.gep(blocks(out, zero, floats), [loop.index]), align=4)

    return types.void(table, types.intp, tastes, types.intp, scale, types.float32, out), generate


@intrinsic
def _prefetch(typing: Any, table: Any, offset: Any) -> Any:
    """Start loading a row of a table that is too large for the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, word(0), word(3), word(1)])

    return types.void(table, types.intp), generate


@njit(inline="always")
def _uniform(seed: Any, event: Any) -> Any:
    """SplitMix64 (Steele, Lea and Flood) at the event's place in the stream."""
    bits = seed + np.uint64(event) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)


@njit(inline="always")
def _find(running: Any, threshold: Any) -> Any:
    """The column, then the block, at which `_weigh`'s sums pass the threshold. No branch to mispredict."""
    last, column, before, total = np.uintp(len(running) - WIDTH), np.uintp(0), np.float32(0), np.float32(0)
    for lane in range(WIDTH - 1):
        total += running[last + np.uintp(lane)]
        column += np.uintp(total <= threshold)
        before = total if total <= threshold else before
    place, index = column, column
    while index < last:
        place += np.uintp(running[index] <= threshold - before) * np.uintp(WIDTH)
        index += np.uintp(WIDTH)
    return place


@njit(nogil=True, cache=True, error_model="numpy")
def _sweep(
    starts: Any,
    item: Any,
    cell: Any,
    cell_base: Any,
    person: Any,
    topic: Any,
    item_topics: Any,
    alpha: Any,
    beta: Any,
    repeat_odds: Any,
    repeat_strength: Any,
    seed: Any,
    topics: Any,
    room: Any,
) -> None:
    index = np.uintp  # unsigned indices spare Numba its test for negative ones
    items, width = item_topics.shape
    table, smoothing = item_topics.reshape(-1), np.float32(beta * items)
    totals = np.zeros(width, np.int32)
    for row in range(items):
        for column in range(width):
            totals[column] += item_topics[row, column]
    scale = np.zeros(width, np.float32)
    scale[:topics] = 1 / (totals[:topics] + smoothing)
    counts, tastes = np.zeros(room * width, np.int32), np.full(room * width, alpha, np.float32)
    sizes, repeats = np.zeros(room, np.int32), np.zeros(room, np.int32)
    own = np.zeros((len(cell_base) if repeat_odds > 0 else 0, room), np.int32)
    running, last_event = np.zeros(width, np.float32), len(item) - 1

    def count(event: Any, chosen: Any, change: Any, is_new: Any) -> None:
        """An event already in the shared counts is not new to them."""
        who = index(person[event])
        if chosen == topics:
            own[index(cell[event, 0]), who] += change
            repeats[who] += change
            return
        place = who * index(width) + chosen
        counts[place] += change
        tastes[place] = np.float32(counts[place]) + alpha
        sizes[who] += change
        if is_new:
            table[index(item[event]) * index(width) + chosen] += change
            totals[chosen] += change
            scale[chosen] = np.float32(1) / (np.float32(totals[chosen]) + smoothing)

    for account in range(len(starts) - 1):
        for event in range(starts[account], starts[account + 1]):
            count(index(event), index(topic[index(event)]), 1, False)
        for signed in range(starts[account], starts[account + 1]):
            event, ahead = index(signed), item[index(min(signed + AHEAD, last_event))] * width
            for line in range(0, min(width, 96), 16):
                _prefetch(table, ahead + line)
            count(event, index(topic[event]), -1, True)
            who = index(person[event])
            _weigh(table, item[event] * width, tastes, np.intp(who) * width, scale, beta, running)
            total = np.float32(0)
            for lane in range(WIDTH):
                total += running[index(width - WIDTH + lane)]
            again = np.float32(0)
            if repeat_odds > 0:
                mine = index(cell[event, 0])
                again = np.float32(
                    repeat_odds
                    * (own[mine, who] + repeat_strength * cell_base[mine])
                    * (sizes[who] + alpha * topics)
                    / (repeats[who] + repeat_strength)
                )
            threshold = _uniform(seed, event) * (total + again)
            if again > 0 and threshold >= total:
                chosen = index(topics)
            else:
                chosen = min(_find(running, threshold), index(topics - 1))
            count(event, chosen, 1, True)
            topic[event] = chosen
        for who in range(room):
            if sizes[who]:
                counts[who * width : (who + 1) * width] = 0
                tastes[who * width : (who + 1) * width] = alpha
        sizes[:], repeats[:] = 0, 0
