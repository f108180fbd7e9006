"""Components' formulas in Numba. Each is compiled on its own, and the sampler calls it by its address.

So the sampler knows no formula, and a new component costs one small compilation.
"""

# An intrinsic is called without its first parameter.
# pyright: reportCallIssue=false

import hashlib
import inspect
import threading
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, overload, register_jitable

from ...data.errors import InputError
from ...models.compiling import cached
from ...models.persons import arithmetic
from ...models.persons.component import Predictive

LANES = 4  # persons that one vector instruction weighs
MOST_SUMS, MOST_PRIORS = 3, 4
INLINED: Any = {"fastmath": True, "error_model": "numpy", "forceinline": True}
ROOT_HALF, MANTISSA, LOG_2 = 0x3FE6A09E667F3BCD, 52, 0.6931471805599453  # the bits of √½, and a shift
NUMBERS = types.CPointer(types.float64)
# sums, the distance between two of a cell's, persons, amounts, base, prior, and the scores to add to
SIGNATURE = (NUMBERS, types.intp, types.intp, NUMBERS, types.float64, NUMBERS, NUMBERS)

_lock, _jitable = threading.Lock(), {arithmetic.log, arithmetic.log_rising}


@overload(arithmetic.log, jit_options=INLINED)
def _log(x: Any) -> Any:
    """To 10⁻¹¹, and with no call, so that it is vectorised. x = 2ⁿm with m near 1, and log m is an artanh."""

    def log(x: Any) -> Any:
        bits = np.float64(x).view(np.int64)
        power = (bits - ROOT_HALF) >> MANTISSA
        rest = np.int64(bits - (power << MANTISSA)).view(np.float64)
        ratio = (rest - 1) / (rest + 1)
        square = ratio * ratio
        series = 2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9 + square * (2 / 11))))
        return np.float64(np.int32(power)) * LOG_2 + ratio * (2 + square * series)

    return log


@overload(arithmetic.log_rising, jit_options=INLINED)
def _log_rising(start: Any, steps: Any) -> Any:
    """To 3 · 10⁻⁵: Stirling's series two places up, stepped back by Γ(x + 1) = x Γ(x)."""

    def log_rising(start: Any, steps: Any) -> Any:
        if steps == 1:
            return arithmetic.log(start)
        end = start + steps
        inverse = 1 / ((start + 2) * (end + 2))
        low, high = inverse * (end + 2), inverse * (start + 2)
        leading = (end + 1.5) * arithmetic.log(end + 2) - (start + 1.5) * arithmetic.log(start + 2) - steps
        series = (high - low) / 12 - (high * high * high - low * low * low) / 360
        return leading + series - arithmetic.log(end * (end + 1) / (start * (start + 1)))

    return log_rising


def jitable(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Let Numba compile a plain function, and those that it calls. Returns them all."""
    called = [function.__globals__.get(name) for name in function.__code__.co_names]
    own = [
        each for each in called if isinstance(each, FunctionType) and each.__module__ != arithmetic.__name__
    ]
    if function not in _jitable:
        _jitable.add(function)
        register_jitable(**INLINED)(function)
    return [function, *(each for callee in own if callee is not function for each in jitable(callee))]


def address_of(predictive: Predictive, width: int) -> int:
    """Of a function that adds `predictive` for each person to their score. Its cell has `width` sums."""
    with _lock:
        return _compiled(predictive, width).address


@cache
def _compiled(predictive: Predictive, width: int) -> Any:
    if width > MOST_SUMS:
        raise InputError(f"{predictive.__name__} has {width} sums in a cell, and Gibbs takes {MOST_SUMS}.")
    functions, second, third = jitable(predictive), min(1, width - 1), min(2, width - 1)

    def score(sums: Any, room: Any, persons: Any, amounts: Any, base: Any, prior: Any, scores: Any) -> None:
        added, numbers = (
            (amounts[0], amounts[second], amounts[third]),
            (prior[0], prior[1], prior[2], prior[3]),
        )
        for person in range(persons):
            own = (sums[person], sums[second * room + person], sums[third * room + person])
            scores[person] += predictive(own, added, base, numbers)

    # Numba names a cache file after its function. Two that shared a name could be taken for each other.
    about = f"{inspect.getfile(predictive)} {predictive.__qualname__} {width}"
    score.__qualname__ = f"score_{hashlib.sha256(about.encode()).hexdigest()[:16]}"
    compiled = CFunc(score, (SIGNATURE, types.void), {}, {"fastmath": True, "error_model": "numpy"})
    if all(each.__module__.startswith(arithmetic.__package__ or "") for each in functions):
        cached(compiled, _compiled.__wrapped__, *functions)
    compiled.compile()
    return compiled


@intrinsic
def add_scores(
    typing: Any, address: Any, sums: Any, at: Any, room: Any, persons: Any, amounts: Any, row: Any, base: Any,
    priors: Any, prior: Any, scores: Any,
) -> Any:  # fmt: skip
    """Call the function at `address` on `sums[at:]`, `amounts[row:]` and `priors[prior:]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(array: int, offset: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.gep(data, [offset])

        address, _, at, room, persons, _, row, base, _, prior, _ = arguments
        given = [
            pointer(1, at),
            room,
            persons,
            pointer(5, row),
            base,
            pointer(8, prior),
            pointer(10, at.type(0)),
        ]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        builder.call(builder.inttoptr(address, kind.as_pointer()), given)

    whole = types.intp
    kinds = (whole, sums, whole, whole, whole, amounts, whole, types.float64, priors, whole, scores)
    return types.void(*kinds), generate
