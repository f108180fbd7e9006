"""Whole accounts, padded to a fixed shape for a NumPyro declaration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from ...data.errors import InputError
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .column import Column
from .component import Component
from .evidence import Evidence, Observed
from .groups import owners, places, starts_of
from .own import WithColumns
from .plates import Array, Cells, Plates, Rows, static


class TiedPairs(NamedTuple):
    """Each tie, once from either end."""

    unit: Array
    other: Array
    log_odds: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Batch(Plates):
    """What a model's function is given."""

    ties: TiedPairs
    known: Array  # [unit]: an anchored unit's person, and `UNKNOWN` for the others
    start: Array  # [unit]: the person from whom the beliefs in a tied unit start
    components: tuple[Component, ...] = static()

    @classmethod
    def of(cls, log: EventLog, evidence: Evidence, observed: Observed, persons: int, width: int = 8) -> Self:
        """A log as one batch, without padding. `width` is that of the rows."""
        tables = {
            name: [Cells(table.account, table.base, table.unit, table.cell, table.amounts) for table in each]
            for name, each in observed.tables.items()
            if name != evidence.tastes.name
        }
        account, ties = log.account[observed.drawn], observed.ties
        row_starts = starts_of(-(-np.bincount(account, minlength=len(log.accounts)) // width))
        item, unit = np.zeros((2, row_starts[-1] * width), np.int32)
        place, unit[:] = row_starts[account] * width + places(account), np.iinfo(np.int32).max
        item[place], unit[place] = log.item[observed.drawn], observed.unit[observed.drawn]
        return cls(
            tables=tables,
            columns=observed.columns if isinstance(observed, WithColumns) else {},
            rows=Rows(owners(row_starts), item.reshape(-1, width), unit.reshape(-1, width)),
            present=np.ones(observed.units, bool),
            accounts=len(log.accounts),
            persons=persons,
            items=len(log.items),
            ties=TiedPairs(owners(ties.indptr), ties.indices, ties.data),
            known=np.full(observed.units, UNKNOWN),
            start=np.zeros(observed.units, np.int32),
            components=evidence.components,
        )

    def __getitem__(self, name: str) -> Any:
        """The component of that name."""
        for component in self.components:
            if component.name == name:
                return component
        names = ", ".join(component.name for component in self.components)
        raise InputError(f"The model asks for the evidence {name!r}, but for this log it has only {names}.")

    def total(self, likelihoods: Sequence[Array]) -> Array:
        """[unit, person], from all that the model passes to `events`."""
        return sum(likelihoods)


def same_shape(batches: Sequence[Batch]) -> list[Batch]:
    """The batches, padded so that one compiled function takes them all."""
    accounts, units = max(each.accounts for each in batches), max(len(each.present) for each in batches)

    def padded(parts: Sequence[Any], fills: Sequence[Any]) -> list[Any]:
        columns = [
            pad_alike(column, fill) for column, fill in zip(zip(*parts, strict=True), fills, strict=True)
        ]
        return [type(parts[0])._make(each) for each in zip(*columns, strict=True)]

    tables = {
        name: [
            padded([each.tables[name][at] for each in batches], (accounts, 1, units, 0, 0))
            for at in range(len(own))
        ]
        for name, own in batches[0].tables.items()
    }
    columns: dict[str, list[Column]] = {}
    for name in batches[0].columns:
        own = [each.columns[name] for each in batches]
        # A value outside the likelihood's support would spoil the gradient, though its unit is spare.
        columns[name] = padded(
            own, (0, units, next((each.value[0] for each in own if len(each.value)), 1), 0)
        )
    rows = padded([each.rows for each in batches], (0, 0, units))
    ties = [each.ties for each in batches]
    ties = padded(ties, (0, 0, 0)) if any(len(each.unit) for each in ties) else ties
    present, known, start = (
        pad_alike([getattr(each, name) for each in batches], fill)
        for name, fill in (("present", False), ("known", UNKNOWN), ("start", 0))
    )
    return [
        replace(
            batch,
            tables={name: [table[at] for table in own] for name, own in tables.items()},
            columns={name: own[at] for name, own in columns.items()},
            rows=rows[at],
            ties=ties[at],
            present=present[at],
            known=known[at],
            start=start[at],
            accounts=accounts,
        )
        for at, batch in enumerate(batches)
    ]


def pad_alike(arrays: Sequence[np.ndarray], fill: Any) -> list[np.ndarray]:
    """The arrays in one shape, which is never empty."""
    shape = np.max([each.shape for each in arrays], axis=0, initial=1)
    return [np.pad(each, [(0, gap) for gap in shape - each.shape], constant_values=fill) for each in arrays]
