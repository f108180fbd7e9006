"""A model's own function, run on one new observation in one account.

Each conjugate component stands aside: its `sites` returns the log predictive that it is handed. All else that
the function does is run as it was written, so what it passes to `events` is the edited likelihood.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...data.errors import InputError
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .batch import Batch, TiedPairs
from .column import Column
from .component import Component, Readings, Table, cell_keys
from .own import OwnEvidence
from .plates import Array, Cells, Rows

ZERO, ONE, NONE = np.zeros(1, np.int32), np.ones(1, np.float32), np.zeros(0, np.int32)


class Entry(NamedTuple):
    """What a query adds to one table. Unless it is `among` its account's, its cell is the only one."""

    is_given: Array
    amounts: Array  # [sum]
    cell: Array
    base: Array  # [cell]
    is_spare: Array  # [cell]

    def among(self, table: Table, account: np.ndarray, bin: np.ndarray, width: int) -> "Entry":
        """With all the cells of each query's account. A bin that the account never used says nothing."""
        first, last = (table.keys.searchsorted(cell_keys(account + step, 0)) for step in (0, 1))
        cells = first[:, None] + np.arange(width)
        is_spare = cells >= last[:, None]
        is_named = ~is_spare & (np.append(table.bin, 0).take(cells, mode="clip") == bin[:, None])
        base = np.where(is_spare, 1, np.append(table.base, 1).take(cells, mode="clip"))
        return Entry(
            self.is_given & is_named.any(axis=1), self.amounts, is_named.argmax(axis=1), base, is_spare
        )


class Given(NamedTuple):
    """What a query says. A column is a pair: whether it is given, and its value."""

    tables: dict[str, list[Entry]]
    columns: dict[str, tuple[Array, Array]]

    @classmethod
    def of(cls, evidence: OwnEvidence, readings: Readings, columns: Sequence[str], cues: Any) -> "Given":
        """Arrays are [query, ...]. The seating's table is left empty, since the draws hold the weights."""
        size, tables, values = len(readings.time), {}, {}
        alone = np.zeros(size, np.int32), np.ones((size, 1), np.float32), np.zeros((size, 1), bool)
        for component in evidence.components:
            tables[component.name] = [
                Entry(
                    (each.bin != UNKNOWN) & (component is not evidence.seating),
                    np.broadcast_to(each.amounts.T, (size, len(each.amounts))),
                    *alone,
                )
                for each in component.entries(readings)
            ]
        for name in columns:
            value = evidence.column(name, readings)
            kind = np.int32 if name in cues or name == "weekday" else np.float32
            values[name] = np.isfinite(value), np.nan_to_num(value).astype(kind)
        return cls(tables, values)

    @classmethod
    def nothing(cls, evidence: OwnEvidence, log: EventLog, columns: Sequence[str]) -> "Given":
        """For one query that says nothing."""
        readings = Readings(np.full(1, np.nan), np.full(1, UNKNOWN), {}, {})
        return jax.tree.map(lambda each: each[0], cls.of(evidence, readings, columns, log.cues))


@dataclass
class Run:
    """What the function did."""

    likelihoods: Sequence[Array] | None = None  # as it passed them to `events`
    handed: dict[str, Array] = field(default_factory=dict)  # by the components that stood aside
    columns: list[str] = field(default_factory=list)
    reads_items: bool = False


@dataclass(frozen=True, kw_only=True)
class _Watched(Batch):
    run: Run

    def __getattribute__(self, name: str) -> Any:
        if name == "rows":
            self.run.reads_items = True
        return super().__getattribute__(name)

    def column(self, name: str) -> Column:
        self.run.columns.append(name)
        return super().column(name)

    def total(self, likelihoods: Sequence[Array]) -> Array:
        self.run.likelihoods = likelihoods
        return super().total(likelihoods)


def run_model(
    model: Callable[..., None],
    priors: Any,
    evidence: OwnEvidence,
    given: Given,
    predictives: Mapping[str, Array],
    item: Array,
    items: int,
    accounts: int = 1,
) -> Run:
    """`predictives` are [person], by component. `item` is the observation's among so many, or `UNKNOWN`."""
    run = Run()

    def unit(is_given: Array) -> Array:
        return jnp.where(is_given, 0, 1)[None]

    def cells(entry: Entry) -> Cells:
        account = jnp.where(entry.is_spare, accounts, 0)
        return Cells(account, entry.base, unit(entry.is_given), entry.cell[None], entry.amounts[:, None])

    def hand(name: str) -> Array:
        run.handed[name] = predictives[name][None]
        return run.handed[name]

    batch = _Watched(
        tables={name: list(map(cells, entries)) for name, entries in given.tables.items()},
        columns={
            name: Column(ZERO, unit(is_given), value[None], ONE)
            for name, (is_given, value) in given.columns.items()
        },
        rows=Rows(ZERO, jnp.maximum(item, 0)[None, None], unit(item != UNKNOWN)[None]),
        present=np.ones(1, bool),
        accounts=accounts,
        persons=len(predictives[evidence.tastes.name]),
        items=items,
        ties=TiedPairs(NONE, NONE, NONE),
        known=ZERO + UNKNOWN,
        start=ZERO,
        components=tuple(standing_aside(each, hand) for each in evidence.components),
        run=run,
    )
    model(batch, priors)
    if run.likelihoods is None:
        raise InputError(f"The model in {evidence.file} must end by calling `events`.")
    return run


def standing_aside(component: Component, hand: Callable[[str], Array]) -> Component:
    """A copy without the `sites` that its `terms` sum out. A subclass's own `sites` still run."""
    kind = type(component)
    conjugate = next(each for each in kind.__mro__ if "terms" in vars(each))
    made = type(conjugate.__name__, (conjugate,), {"sites": lambda self, *_, **__: hand(self.name)})
    twin = copy(component)
    object.__setattr__(
        twin, "__class__", made if kind is conjugate else type(kind.__name__, (kind, made), {})
    )
    return twin
