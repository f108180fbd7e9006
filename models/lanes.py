"""`LANES` float32 numbers as one value in a kernel, which LLVM keeps in the processor's vector registers.

Numba vectorises only innermost loops, through memory. No lane's result depends on another's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_jitable, register_model

LANES = 128  # eight of the widest registers, which hides the latency of a multiply-add
LINE = 16  # numbers in a line of the cache
WORD = ir.IntType(32)
FLOATS, WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(WORD, LANES)


class _Lanes(types.Type):
    pass


Lanes = Any
intrinsic: Callable[..., Any] = extending.intrinsic  # a caller does not pass `typing`
KIND = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


@register_jitable
def aligned(rows: int) -> np.ndarray:
    """Zeros [row, lane] that start a cache line. A load that straddles two takes twice as long."""
    memory = np.zeros(rows * LANES + LINE, np.float32)
    first = -(np.int64(memory.ctypes.data) // 4) % LINE
    return memory[first : first + rows * LANES].reshape(rows, LANES)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(FLOATS, [each.type for each in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), arguments
    )


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(FLOATS(None), number, WORD(0))
    return builder.shuffle_vector(first, first, WORDS(None))


def _opened(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    assert kind.dtype == types.float32 and kind.layout == "C"
    return context.make_array(kind)(context, builder, array)


def _by_lane(build: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(
        lambda typing, left, right: (KIND(KIND, KIND), lambda _, builder, __, both: build(builder, *both))
    )


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


plus, minus = _by_lane(ir.IRBuilder.fadd), _by_lane(ir.IRBuilder.fsub)
times, over = _by_lane(ir.IRBuilder.fmul), _by_lane(ir.IRBuilder.fdiv)
larger = _by_lane(_larger)
smaller = _by_lane(
    lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right)
)


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """A number in every lane."""
    return KIND(types.float32), lambda _, builder, __, given: _spread(builder, *given)


@intrinsic
def reaches(typing: Any, lanes: Any, floor: Any) -> Any:
    """Whether any lane is at least `floor`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        bits = builder.fcmp_ordered(">=", given[0], _spread(builder, given[1]))
        return builder.icmp_unsigned("!=", builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(KIND, types.float32), generate


@intrinsic
def load(typing: Any, row: Any) -> Any:
    """The first `LANES` places of a row."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        start = _opened(context, builder, row, given[0]).data
        return builder.load(builder.bitcast(start, FLOATS.as_pointer()), align=4)

    return KIND(row), generate


@intrinsic
def store(typing: Any, lanes: Any, row: Any) -> Any:
    """Write to the first `LANES` places of a row."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        start = _opened(context, builder, row, given[1]).data
        builder.store(given[0], builder.bitcast(start, FLOATS.as_pointer()), align=4)

    return types.void(KIND, row), generate


@intrinsic
def product(typing: Any, vector: Any, tile: Any) -> Any:
    """`vector @ tile[: len(vector)]`, for a tile [dimension, lane]."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        numbers, rows = _opened(context, builder, vector, given[0]), _opened(context, builder, tile, given[1])
        start, total = builder.bitcast(rows.data, FLOATS.as_pointer()), cgutils.alloca_once(builder, FLOATS)
        builder.store(FLOATS(None), total)
        with cgutils.for_range(builder, numbers.nitems) as loop:
            factor = _spread(builder, builder.load(builder.gep(numbers.data, [loop.index])))
            row = builder.load(builder.gep(start, [loop.index]), align=4)
            builder.store(_call(builder, "fmuladd", factor, row, builder.load(total)), total)
        return builder.load(total)

    return KIND(vector, tile), generate


@intrinsic
def exponential(typing: Any, lanes: Any) -> Any:
    """eˣ for x ≤ 0, to within 3 · 10⁻⁷: a whole power of 2, times Taylor's series for what is left."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        power = _larger(builder, given[0], FLOATS(-80.0))
        whole = _call(builder, "rint", builder.fmul(power, FLOATS(1 / math.log(2))))
        left, series = _call(builder, "fmuladd", whole, FLOATS(-math.log(2)), power), FLOATS(1 / 720)
        for order in reversed(range(6)):
            series = _call(builder, "fmuladd", series, left, FLOATS(1 / math.factorial(order)))
        exponent = builder.shl(builder.add(builder.fptosi(whole, WORDS), WORDS(127)), WORDS(23))
        return builder.fmul(series, builder.bitcast(exponent, FLOATS))

    return KIND(KIND), generate


@intrinsic
def logarithm(typing: Any, lanes: Any) -> Any:
    """log x for x > 0: a whole power of 2, and a series for log m = 2 artanh((m − 1) / (m + 1)) near 1."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        bits, least = builder.bitcast(given[0], WORDS), WORDS(int(np.float32(0.5**0.5).view(np.int32)))
        whole = builder.ashr(builder.sub(bits, least), WORDS(23))
        left = builder.bitcast(builder.sub(bits, builder.shl(whole, WORDS(23))), FLOATS)
        ratio = builder.fdiv(builder.fsub(left, FLOATS(1.0)), builder.fadd(left, FLOATS(1.0)))
        square, series = builder.fmul(ratio, ratio), FLOATS(2 / 7)
        for order in (5, 3, 1):
            series = _call(builder, "fmuladd", series, square, FLOATS(2 / order))
        whole = builder.sitofp(whole, FLOATS)
        return _call(builder, "fmuladd", whole, FLOATS(math.log(2)), builder.fmul(series, ratio))

    return KIND(KIND), generate


@intrinsic
def prefetch(typing: Any, table: Any, offset: Any) -> Any:
    """Start loading part of a table that is too large for the cache."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        start = context.make_array(table)(context, builder, given[0]).data
        address = builder.bitcast(builder.gep(start, [given[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, WORD, WORD, WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, WORD(0), WORD(3), WORD(1)])

    return types.void(table, types.uintp), generate
