"""The few instructions that the CPU's kernels need and Numba lacks, chiefly on vectors.

LLVM does not vectorise a running sum by itself. Topics are weighed `WIDTH` at a time, so they form `WIDTH`
interleaved columns. A draw orders them column by column. Arrays are flat, and rows are given by offsets.
"""

from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .symbols import LANES, REALS, WHOLE, spread

index = np.uintp  # unsigned indices spare Numba its test for negative ones
WIDTH = 2 * LANES
LINE_PAIR = 128  # bytes that a core fetches together
WORD = ir.IntType(32)
FLOATS, WORDS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(WORD, WIDTH)


def lined(kind: Any, *sizes: int) -> list[np.ndarray]:
    """Zeros on cache lines of their own: no vector then straddles two, and no other thread writes to them."""
    lengths = [-(-size * np.dtype(kind).itemsize // LINE_PAIR) * LINE_PAIR for size in sizes]
    memory = np.zeros(sum(lengths) + LINE_PAIR, np.uint8)
    offsets = accumulate(lengths, initial=-memory.ctypes.data % LINE_PAIR)
    return [np.ndarray(size, kind, memory, offset) for size, offset in zip(sizes, offsets, strict=False)]


class _Code:
    """An intrinsic's arguments, and the few operations on them that it needs."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, each).data if isinstance(kind, types.Array) else each
            for kind, each in zip(signature.args, arguments, strict=True)
        ]

    def block(self, row: Any, index: Any, kind: Any = FLOATS) -> Any:
        return self.builder.gep(self.builder.bitcast(row, kind.as_pointer()), [index])

    def load(self, row: Any, index: Any, kind: Any = FLOATS) -> Any:
        return self.builder.load(self.block(row, index, kind), align=4)

    def shifted(self, vector: Any, by: int) -> Any:
        """The vector moved towards its end, with zeros before it."""
        places = ir.Constant(WORDS, [lane - by if lane >= by else WIDTH for lane in range(WIDTH)])
        return self.builder.shuffle_vector(vector, ir.Constant(vector.type, None), places)

    def running(self, vector: Any, add: Any) -> Any:
        for step in range((WIDTH - 1).bit_length()):
            vector = add(vector, self.shifted(vector, 1 << step))
        return vector

    def last(self, vector: Any) -> Any:
        return self.builder.extract_element(vector, WORD(WIDTH - 1))


@intrinsic
def weigh(
    typing: Any,
    table: Any,
    row: Any,
    tastes: Any,
    taste: Any,
    scale: Any,
    beta: Any,
    sums: Any,
    at: Any,
    blocks: Any,
) -> Any:
    """The total of (table + β) · tastes · scale over a row.

    `sums` gets the running sums down each column, and in one more block the total before each column.
    """

    def generate(*given: Any) -> Any:
        code, builder = _Code(*given), given[1]
        table, row, tastes, taste, scale, beta, sums, at, blocks = code.arguments
        table, tastes, sums = builder.gep(table, [row]), builder.gep(tastes, [taste]), builder.gep(sums, [at])
        beta, total = (
            spread(builder, beta, WIDTH),
            cgutils.alloca_once_value(builder, ir.Constant(FLOATS, None)),
        )
        with cgutils.for_range(builder, blocks) as loop:
            count = builder.fadd(builder.sitofp(code.load(table, loop.index, WORDS), FLOATS), beta)
            factor = builder.fmul(code.load(tastes, loop.index), code.load(scale, loop.index))
            running = builder.fadd(builder.load(total), builder.fmul(count, factor))
            builder.store(running, total)
            builder.store(running, code.block(sums, loop.index), align=4)
        columns = code.running(builder.load(total), builder.fadd)
        builder.store(code.shifted(columns, 1), code.block(sums, blocks), align=4)
        return code.last(columns)

    offset = types.uintp
    return types.float32(table, offset, tastes, offset, scale, types.float32, sums, offset, offset), generate


@intrinsic
def passed(typing: Any, sums: Any, at: Any, blocks: Any, threshold: Any) -> Any:
    """How many of `weigh`'s running sums do not exceed the threshold. There is no branch to mispredict."""

    def generate(*given: Any) -> Any:
        code, builder = _Code(*given), given[1]
        sums, at, blocks, threshold = code.arguments
        sums, counts = builder.gep(sums, [at]), cgutils.alloca_once_value(builder, ir.Constant(WORDS, None))
        left = builder.fsub(spread(builder, threshold, WIDTH), code.load(sums, blocks))
        with cgutils.for_range(builder, blocks) as loop:
            below = builder.sext(builder.fcmp_ordered("<=", code.load(sums, loop.index), left), WORDS)
            builder.store(builder.sub(builder.load(counts), below), counts)
        return code.last(code.running(builder.load(counts), builder.add))

    return types.uint32(sums, types.uintp, types.uintp, types.float32), generate


@intrinsic
def add_to_lanes(typing: Any, sums: Any, at: Any, lanes: Any, amount: Any) -> Any:
    """Add to those of `sums[at:]` whose bits are set. A load must wait if only part of it was just stored."""

    def generate(*given: Any) -> None:
        code, builder = _Code(*given), given[1]
        sums, at, lanes, amount = code.arguments
        chosen = builder.bitcast(builder.trunc(lanes, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        vector, added = code.block(builder.gep(sums, [at]), WORD(0), REALS), spread(builder, amount)
        total = builder.fadd(builder.load(vector, align=8), builder.select(chosen, added, REALS(0.0)))
        builder.store(total, vector, align=8)

    return types.void(sums, types.uintp, types.int64, types.float64), generate


@intrinsic
def pointer(typing: Any, array: Any, offset: Any) -> Any:
    """The address of a place in an array."""

    def generate(*given: Any) -> Any:
        (array, offset), builder = _Code(*given).arguments, given[1]
        return builder.ptrtoint(builder.gep(array, [offset]), WHOLE)

    return types.int64(array, types.int64), generate


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Run the code at an address on a tuple of whole numbers."""

    def generate(*given: Any) -> None:
        (address, together), builder = _Code(*given).arguments, given[1]
        numbers = cgutils.unpack_tuple(builder, together)
        kind = ir.FunctionType(ir.VoidType(), [WHOLE] * len(numbers))
        builder.call(builder.inttoptr(address, kind.as_pointer()), numbers)

    return types.void(types.int64, arguments), generate
