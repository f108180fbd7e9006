"""Components' formulas as machine code. The sampler knows none of them, and calls them by their address.

Numba's own back end compiles them in milliseconds, so a new component costs next to nothing.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir

from ...data.errors import InputError
from ...models.persons.component import Predictive
from .symbols import FEATURES, LANES, REAL, REALS, WHOLE, WHOLES, Symbol, spread

MOST_SUMS, MOST_PRIORS = 3, 4
Formula = tuple[Predictive, int]  # and the number of sums in its cell

_lock, _engines = threading.Lock(), []  # code lives as long as its engine


class _Function:
    """A function of whole numbers, among them addresses, while it is written."""

    def __init__(self, returns: Any, *kinds: Any) -> None:
        self.function = ir.Function(ir.Module(), ir.FunctionType(returns, kinds), "formula")
        self.builder, self.arguments = ir.IRBuilder(self.function.append_basic_block()), self.function.args

    def at(self, address: Any, kind: Any, place: Any, offset: int = 0) -> Any:
        builder = self.builder
        return builder.gep(builder.inttoptr(address, kind.as_pointer()), [builder.add(place, WHOLE(offset))])

    def whole(self, address: Any, bits: int, place: Any) -> Any:
        return self.builder.zext(self.builder.load(self.at(address, ir.IntType(bits), place)), WHOLE)

    def reals(self, address: Any, kind: Any, place: Any, offset: int = 0) -> Symbol:
        return Symbol(self.builder, self.builder.load(self.at(address, kind, place, offset), align=8))

    @contextmanager
    def summing(self, count: Any) -> Iterator[tuple[Any, Symbol, Callable[[int, Symbol], None]]]:
        """A loop up to `count`: its place, its total, and how to end a turn with a step and a summand."""
        builder, before = self.builder, self.builder.block
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        place, total = builder.phi(WHOLE), builder.phi(REALS)
        place.add_incoming(WHOLE(0), before)
        total.add_incoming(REALS(0.0), before)
        builder.cbranch(builder.icmp_signed("<", place, count), body, after)

        def end_turn(step: int, summand: Symbol) -> None:
            place.add_incoming(builder.add(place, WHOLE(step)), builder.block)
            total.add_incoming((Symbol(builder, total) + summand).value, builder.block)
            builder.branch(head)

        builder.position_at_end(body)
        yield place, Symbol(builder, total), end_turn
        builder.position_at_end(after)

    def address(self) -> int:
        with _lock:
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            target = binding.Target.from_triple(binding.get_process_triple())
            machine = target.create_target_machine(binding.get_host_cpu_name(), FEATURES, jit=True)
            _engines.append(
                binding.create_mcjit_compiler(binding.parse_assembly(str(self.function.module)), machine)
            )
            _engines[-1].finalize_object()
            return _engines[-1].get_function_address("formula")


def _written(formula: Formula, sums: Any, amounts: Any, base: Symbol, prior: Any) -> Symbol:
    predictive, width = formula
    if width > MOST_SUMS:
        raise InputError(f"{predictive.__name__} has {width} sums in a cell, and Gibbs takes {MOST_SUMS}.")
    try:
        return base.like(predictive(sums, amounts, base, prior))
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"Gibbs cannot compile {predictive.__name__}: {error}. "
            "Write it with arithmetic, comparisons, and the kit's log and log_rising, or use --method svi."
        ) from error


@cache
def scorer(formulas: tuple[Formula, ...]) -> int:
    """The address of a function that sets `LANES` persons' scores to the log predictive of some slots.

    It takes the slots' rows, amounts and number; each row's term and base; the terms' priors; the persons'
    sums [row, lane]; the lane whose sums hold these slots already, if any; and the scores.
    """
    code = _Function(ir.VoidType(), *[WHOLE] * 9)
    builder, (rows, amounts, count, terms, bases, priors, sums, own, scores) = code.builder, code.arguments
    is_own = builder.icmp_signed("==", spread(builder, own), WHOLES(list(range(LANES))))
    held = Symbol(builder, builder.select(is_own, REALS(1.0), REALS(0.0)))
    with code.summing(count) as (slot, total, end_turn):
        row = code.whole(rows, 32, slot)
        term, ways = (
            code.whole(terms, 8, row),
            {each: builder.append_basic_block() for each in dict.fromkeys(formulas)},
        )
        choice = builder.switch(term, ways[formulas[0]])
        for number, formula in enumerate(formulas):
            choice.add_case(WHOLE(number), ways[formula])
        for formula, way in ways.items():
            builder.position_at_end(way)
            added = [code.reals(amounts, REAL, slot, place) for place in range(formula[1])]
            before = [code.reals(sums, REALS, row, place) - held * each for place, each in enumerate(added)]
            first = builder.mul(term, WHOLE(MOST_PRIORS))
            prior = [code.reals(priors, REAL, first, place) for place in range(MOST_PRIORS)]
            end_turn(formula[1], _written(formula, before, added, code.reals(bases, REAL, row), prior))
    builder.store(total.value, code.at(scores, REALS, WHOLE(0)), align=8)
    builder.ret_void()
    return code.address()


@cache
def _marginals(formula: Formula) -> Callable[..., float]:
    code = _Function(REAL, WHOLE, WHOLE, *[REAL] * MOST_PRIORS)
    builder, (cells, count, *numbers) = code.builder, code.arguments
    prior, empty = [Symbol(builder, each) for each in numbers], Symbol(builder, REALS(0.0))
    with code.summing(count) as (place, total, end_turn):
        columns = [builder.add(place, builder.mul(count, WHOLE(each))) for each in range(formula[1] + 2)]
        times, base, *sums = (code.reals(cells, REALS, each) for each in columns)
        end_turn(1, times * _written(formula, [empty] * len(sums), sums, base, prior))
    builder.ret(total.total())
    # It keeps Python's lock, since it is called often and is soon done.
    return ctypes.PYFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * 2, *[ctypes.c_double] * MOST_PRIORS)(
        code.address()
    )


class Marginal:
    """The total of `Term.marginal` over cells that each occur so many `times`, as a function of the prior."""

    def __init__(self, predictive: Predictive, sums: np.ndarray, base: Any, times: Any = 1) -> None:
        size = sums.shape[1]
        self._cells = cells = np.empty((len(sums) + 2, -(-size // LANES) * LANES))
        cells[0, :size], cells[1, :size], cells[2:, :size] = times, base, sums
        cells[0, size:], cells[1:, size:] = 0, cells[1:, :1]
        self._function, self._given = (
            _marginals((predictive, len(sums))),
            (cells.ctypes.data, -(-size // LANES)),
        )

    def __call__(self, prior: list[float]) -> float:
        return self._function(*self._given, *prior, *[1.0] * (MOST_PRIORS - len(prior)))
