"""What a component's NumPyro sites see of a batch of accounts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro

from ...data.errors import InputError
from .column import Column

Array = Any  # of NumPy or of JAX


class Cells(NamedTuple):
    """A `Table`. Spare cells belong to an account past the last, and spare entries to such a unit."""

    account: Array  # [cell]
    base: Array  # [cell]
    unit: Array  # [entry]
    cell: Array  # [entry]
    amounts: Array  # [sum, entry]

    def at_entries(self, by_account: Array) -> Array:
        """[entry, ...] from [account, ...]."""
        return jnp.take(by_account, jnp.asarray(self.account)[self.cell], axis=0, mode="clip")


class Rows(NamedTuple):
    """The events that draw topics, in rows of equal width. An account fills as many as it needs."""

    account: Array  # [row]
    item: Array  # [row, slot]
    unit: Array  # [row, slot]


def static(**options: Any) -> Any:
    """A field that JAX does not trace."""
    return field(metadata={"static": True}, **options)


@dataclass(frozen=True, kw_only=True)
class Plates:
    """A batch's tables and sizes, and the plates over them."""

    tables: dict[str, list[Cells]]  # by component
    rows: Rows
    columns: dict[str, Column] = field(default_factory=dict)  # those that an edited model reads
    present: Array  # [unit]: False for padding
    accounts: int = static()
    persons: int = static()  # the truncation
    items: int = static()
    kept: tuple[str, ...] = static(default=())  # an edited model's sites of persons, in any other plates

    @contextmanager
    def each_person(self) -> Iterator[None]:
        """The plates of a site [account, person]."""
        with numpyro.plate("account", self.accounts, dim=-2), numpyro.plate("person", self.persons, dim=-1):
            yield

    def sample_cells(self, name: str, table: Cells, prior: Any) -> Array:
        """A site [cell, person]. So no account is padded to the one with the most cells."""
        with numpyro.plate(f"{name}_cell", len(table.base), dim=-2), numpyro.plate("person", self.persons):
            return numpyro.sample(name, prior, infer={"account": table.account})

    def account_totals(self, table: Cells, by_cell: Array) -> Array:
        """For each cell, the total over its account's cells."""
        return jax.ops.segment_sum(by_cell, table.account, self.accounts + 1)[table.account]

    def column(self, name: str) -> Column:
        """`hour`, from 0 to 24; `weekday`; a cue's codes; a numeric column; or a component's `values`."""
        if name not in self.columns:
            raise InputError(
                f"The model reads the column {name!r}, which this log lacks. Name it with --number or --cue."
            )
        return self.columns[name]

    def observe(self, name: str, distribution: Any, values: Array = None) -> Array:
        """[unit, person]: the log-likelihoods of a column, under a `distribution` [entry, person].

        `values` [entry] are a function of the column's own, such as its logarithm, to observe in their place.
        """
        column = self.column(name)
        by_entry = distribution.log_prob((column.value if values is None else values)[:, None])
        return self.by_unit(column, column.power[:, None] * by_entry)

    def by_unit(self, table: Cells | Rows | Column, by_entry: Array) -> Array:
        """[unit, person]: the totals of log-likelihoods [entry, person]."""
        return jax.ops.segment_sum(
            by_entry.reshape(table.unit.size, -1), table.unit.ravel(), len(self.present)
        )
