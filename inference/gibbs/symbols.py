"""A number in code that is being generated: one for each of `LANES` persons, in one vector register.

A component's formula is plain arithmetic, so calling it on these writes its LLVM instructions.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from ...models.persons.arithmetic import Symbolic

FEATURES = get_host_cpu_features()
LANES = 8 if "+avx512dq" in FEATURES else 4
WHOLE, REAL = ir.IntType(64), ir.DoubleType()
WHOLES, REALS = ir.VectorType(WHOLE, LANES), ir.VectorType(REAL, LANES)
ROOT_HALF, MANTISSA, TWO_TO_52 = 0x3FE6A09E667F3BCD, 52, 0x4330000000000000  # bits, and a shift
ARTANH = tuple(2 / odd for odd in range(1, 14, 2))
STIRLING, SHIFT = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188), 4


def spread(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    """A vector with `scalar` in every lane."""
    vector = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, WHOLE(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), lanes)(None))


def intrinsic_call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _arithmetic(instruction: str) -> tuple[Callable[..., "Symbol"], Callable[..., "Symbol"]]:
    def forward(self: "Symbol", other: Any) -> "Symbol":
        operation = getattr(self.builder, instruction)
        return self.like(operation(self.value, self.like(other).value, flags=("contract", "nsz")))

    return forward, lambda self, other: forward(self.like(other), self)


def _comparison(relation: str) -> Callable[..., "Symbol"]:
    def compare(self: "Symbol", other: Any) -> "Symbol":
        return self.like(self.builder.select(self.holds(relation, other), REALS(1.0), REALS(0.0)))

    return compare


class Symbol(Symbolic):
    __array_ufunc__ = None  # so that NumPy's own numbers leave the arithmetic to these

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value if value.type == REALS else spread(builder, value)

    def like(self, other: Any) -> "Symbol":
        if isinstance(other, Symbol):
            return other
        return Symbol(self.builder, other if isinstance(other, ir.Value) else REALS(float(other)))

    __add__, __radd__ = _arithmetic("fadd")
    __sub__, __rsub__ = _arithmetic("fsub")
    __mul__, __rmul__ = _arithmetic("fmul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))  # pyright: ignore[reportAssignmentType]

    def __neg__(self) -> "Symbol":
        return self.like(self.builder.fneg(self.value))

    def __abs__(self) -> "Symbol":
        return self.like(intrinsic_call(self.builder, f"llvm.fabs.v{LANES}f64", REALS, self.value))

    def __pow__(self, power: Any) -> "Symbol":
        given = self.value, self.like(power).value
        return self.like(intrinsic_call(self.builder, f"llvm.pow.v{LANES}f64", REALS, *given))

    def __bool__(self) -> bool:
        raise TypeError("it stands for many numbers at once, so multiply by a comparison in place of an if")

    def holds(self, relation: str, other: Any) -> Any:
        return self.builder.fcmp_ordered(relation, self.value, self.like(other).value)

    def total(self) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        return intrinsic_call(self.builder, name, REAL, REAL(0.0), self.value)

    def log(self) -> "Symbol":
        """To 10⁻¹², with no call. x = 2ⁿm with m near 1, and log m is an artanh."""
        builder, offset = self.builder, 1023 << MANTISSA
        bits = builder.add(builder.bitcast(self.value, WHOLES), WHOLES(offset - ROOT_HALF))
        power = builder.or_(builder.lshr(bits, WHOLES(MANTISSA)), WHOLES(TWO_TO_52))
        rest = builder.add(builder.and_(bits, WHOLES((1 << MANTISSA) - 1)), WHOLES(ROOT_HALF))
        power, rest = (self.like(builder.bitcast(each, REALS)) for each in (power, rest))
        return (power - (2**MANTISSA + 1023)) * math.log(2) + _odd_series((rest - 1) / (rest + 1), ARTANH)

    def log_rising(self, start: Any, steps: Any) -> "Symbol":
        """Whole events mostly add 0 or 1, which takes at most one logarithm. Anything else takes three."""
        builder, start, steps = self.builder, self.like(start), self.like(steps)
        after, found = builder.append_basic_block(), []
        for condition, formula in ((0, lambda: steps), (steps * steps, lambda: steps * start.log())):
            is_other = builder.bitcast(steps.holds("!=", condition), ir.IntType(LANES))
            simple, onward = builder.append_basic_block(), builder.append_basic_block()
            builder.cbranch(builder.icmp_unsigned("==", is_other, is_other.type(0)), simple, onward)
            builder.position_at_end(simple)
            found.append((formula().value, simple))
            builder.branch(after)
            builder.position_at_end(onward)
        found.append((_stirling(start, steps).value, builder.block))
        builder.branch(after)
        builder.position_at_end(after)
        either = builder.phi(REALS)
        for each in found:
            either.add_incoming(*each)
        return self.like(either)


def _odd_series(x: Symbol, coefficients: tuple[float, ...]) -> Symbol:
    """By Estrin's scheme, whose steps need not wait for each other as Horner's must."""
    power, terms = x * x, list(coefficients)
    while len(terms) > 1:
        pairs = [low + high * power for low, high in zip(terms[::2], terms[1::2], strict=False)]
        power, terms = power * power, pairs + terms[2 * len(pairs) :]
    return x * terms[0]


def _stirling(start: Symbol, steps: Symbol) -> Symbol:
    """To 10⁻⁹: Stirling's series four places up, stepped back by Γ(x + 1) = x Γ(x)."""
    end = start + steps
    low, high = start + SHIFT, end + SHIFT
    below, above = (pair * (pair + 2) for pair in (start * (start + 3), end * (end + 3)))
    both = low * high
    inverse = 1 / (both * below)  # one division serves for three
    series = _odd_series(inverse * below * low, STIRLING) - _odd_series(inverse * below * high, STIRLING)
    leading = (high - 0.5) * high.log() - (low - 0.5) * low.log() - steps
    return leading + series - (above * both * inverse).log()
