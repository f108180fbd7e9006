"""Every component's tables as one set of flat arrays, which the CPU's sampler walks an account at a time."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ...models.persons.component import Term
from ...models.persons.evidence import Evidence, Observed
from ...models.persons.groups import owners, places, starts_of
from ...models.persons.ties import firmer
from .formulas import address_of


class Packed(NamedTuple):
    """A row is one sum of one cell, and a slot is what one unit adds to one row."""

    units: np.ndarray  # [account + 1]
    rows: np.ndarray  # [account + 1]
    openness: np.ndarray  # [account] the factor on its concentration
    row_term: np.ndarray  # [row]
    row_place: np.ndarray  # [row] among its cell's sums
    row_base: np.ndarray  # [row]
    slots: np.ndarray  # [unit + 1]
    slot_row: np.ndarray  # [slot], counted from its account's first
    slot_amount: np.ndarray  # [slot]
    ties: np.ndarray  # [unit + 1]
    tie_unit: np.ndarray  # [tie] the other one, counted from its account's first
    tie_odds: np.ndarray  # [tie]
    pinned: np.ndarray  # [unit] whether its person is known
    addresses: np.ndarray  # [term]
    widths: np.ndarray  # [term] the sums in a cell


@dataclass(frozen=True, eq=False)
class Packing:
    packed: Packed
    terms: list[Term]
    seats: int  # the seating's place among the terms
    taste_slots: np.ndarray  # [drawn event]

    @classmethod
    def of(cls, evidence: Evidence, observed: Observed, pinned: np.ndarray) -> Self:
        assert evidence.seating is not None
        tables = [table for each in observed.tables.values() for table in each]
        seats, tastes = observed.tables[evidence.seating.name][0], observed.tables[evidence.tastes.name][0]
        accounts, widths = len(observed.starts) - 1, np.array([len(table.amounts) for table in tables])
        sizes = (
            np.array([np.bincount(table.account, minlength=accounts) for table in tables]) * widths[:, None]
        )
        rows, offsets = starts_of(sizes.sum(axis=0)), sizes.cumsum(axis=0) - sizes
        row_term, row_place, row_base = *np.zeros((2, rows[-1]), np.uint8), np.zeros(rows[-1])
        shape = (observed.units, int(np.diff(rows).max()))
        fixed: Any = sparse.csr_array(shape)
        taste_rows = np.zeros(0)
        for number, table in enumerate(tables):
            first = offsets[number, table.account] + places(table.account) * widths[number]
            for place, amounts in enumerate(table.amounts):
                at = rows[table.account] + first + place
                row_term[at], row_place[at], row_base[at] = number, place, table.base
                if table is tastes:
                    taste_rows = first[table.cell]
                else:
                    fixed += sparse.csr_array((amounts, (table.unit, first[table.cell] + place)), shape)

        # Topics change from sweep to sweep, so each event that draws one keeps a slot of its own.
        unit = np.append(owners(fixed.indptr), tastes.unit)
        order = np.argsort(unit, kind="stable")
        slot_of = np.empty(len(order), np.int32)
        slot_of[order] = np.arange(len(order))
        openness, ties, first_unit = (
            np.ones(accounts),
            observed.ties,
            observed.starts[owners(observed.starts)],
        )
        openness[seats.account] = seats.base
        packed = Packed(
            observed.starts,
            rows,
            openness,
            row_term,
            row_place,
            row_base,
            starts_of(np.bincount(unit, minlength=observed.units)).astype(np.uint32),
            np.append(fixed.indices, taste_rows)[order].astype(np.uint32),
            np.append(fixed.data, tastes.amounts[0])[order],
            ties.indptr.astype(np.uint32),
            (ties.indices - first_unit[ties.indices]).astype(np.uint32),
            ties.data.astype(float),
            pinned,
            np.array([address_of(table.term.predictive, len(table.amounts)) for table in tables], np.intp),
            widths,
        )
        return cls(packed, [table.term for table in tables], tables.index(seats), slot_of[fixed.nnz :].copy())

    def firmer(self, firmness: np.ndarray) -> Self:
        """With each account's ties so much firmer."""
        packed = self.packed
        odds = firmer(packed.tie_odds, firmness.repeat(np.diff(packed.ties[packed.units])))
        return replace(self, packed=packed._replace(tie_odds=odds))

    def given(self, topic: np.ndarray) -> Packed:
        """With each drawn event's `topic` in its slot."""
        slot_row = self.packed.slot_row.copy()
        slot_row[self.taste_slots] += topic.view(np.uint32)
        return self.packed._replace(slot_row=slot_row)
