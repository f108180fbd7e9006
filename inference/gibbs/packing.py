"""Every component's tables as one set of flat arrays, which the CPU's sampler walks an account at a time."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ...models.persons.component import Table, Term
from ...models.persons.evidence import Evidence, Observed
from ...models.persons.groups import distinct, owners, places, starts_of
from .formulas import scorer


class Packed(NamedTuple):
    """A row is one sum of one cell, and a slot is what one unit adds to one row.

    A unit that touches a cell has a slot for each of its rows, in order. Topics change from sweep to sweep,
    so they have no slots. Rows and units that are named in other arrays count from their account's first.
    """

    units: np.ndarray  # [account + 1]
    rows: np.ndarray  # [account + 1]
    topic_row: np.ndarray  # [account] that of topic 0
    openness: np.ndarray  # [account] the factor on its concentration
    row_term: np.ndarray  # [row]
    row_base: np.ndarray  # [row]
    slots: np.ndarray  # [unit + 1]
    slot_row: np.ndarray  # [slot]
    slot_amount: np.ndarray  # [slot]
    draws: np.ndarray  # [unit + 1]
    draw_event: np.ndarray  # [draw] among the events that draw topics
    ties: np.ndarray  # [unit + 1]
    tie_unit: np.ndarray  # [tie] the other one
    tie_odds: np.ndarray  # [tie]
    pinned: np.ndarray  # [unit] whether its person is known
    widths: np.ndarray  # [term] the sums in a cell
    seats: int  # the seating's place among the terms
    tastes: int  # the first of the two that are the tastes'
    topics: int
    scorer: int  # the address of their formulas


@dataclass(frozen=True, eq=False)
class Packing:
    packed: Packed
    terms: list[Term]
    most: tuple[int, int, int, int]  # units, rows, slots and ties in any one account
    entries: np.ndarray  # [term] the cells that units touch, which bounds those that persons do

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
        merged = [_by_unit(table, table is not tastes) for table in tables]
        counts = [np.bincount(unit, minlength=observed.units) * len(amounts) for unit, _, amounts in merged]
        slots = starts_of(np.sum(counts, axis=0))
        row_term, row_base = np.zeros(rows[-1], np.uint8), np.zeros(rows[-1])
        slot_row, slot_amount, filled = np.zeros(slots[-1], np.uint32), np.zeros(slots[-1]), slots[:-1].copy()
        for number, (table, (unit, cell, amounts)) in enumerate(zip(tables, merged, strict=True)):
            first = offsets[number, table.account] + places(table.account) * widths[number]
            slot = filled[unit] + places(unit) * widths[number]
            for place, each in enumerate(amounts):
                at = rows[table.account] + first + place
                row_term[at], row_base[at] = number, table.base
                slot_row[slot + place], slot_amount[slot + place] = first[cell] + place, each
            filled += counts[number]

        openness, ties, first_unit = (
            np.ones(accounts),
            observed.ties,
            observed.starts[owners(observed.starts)],
        )
        openness[seats.account] = seats.base
        draws = starts_of(np.bincount(tastes.unit, minlength=observed.units))
        packed = Packed(
            observed.starts,
            rows,
            offsets[tables.index(tastes)],
            openness,
            row_term,
            row_base,
            slots.astype(np.uint32),
            slot_row,
            slot_amount,
            draws.astype(np.uint32),
            np.argsort(tastes.unit, kind="stable").astype(np.uint32),
            ties.indptr.astype(np.uint32),
            (ties.indices - first_unit[ties.indices]).astype(np.uint32),
            ties.data.astype(float),
            pinned,
            widths,
            tables.index(seats),
            tables.index(tastes),
            evidence.tastes.topics,
            scorer(tuple((table.term.predictive, len(table.amounts)) for table in tables)),
        )
        edges = (observed.starts, rows, (slots + draws)[observed.starts], ties.indptr[observed.starts])
        most: Any = tuple(int(np.diff(each).max()) for each in edges)
        return cls(
            packed, [table.term for table in tables], most, np.array([len(each[0]) for each in merged])
        )


def _by_unit(table: Table, is_wanted: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table's unit, cell and amounts, sorted by unit, with one entry for each unit and cell."""
    kept, cells = slice(None if is_wanted else 0), np.int64(max(len(table.keys), 1))
    keys, entry = distinct(table.unit[kept] * cells + table.cell[kept])
    return *np.divmod(keys, cells), np.array(
        [np.bincount(entry, each[kept], len(keys)) for each in table.amounts]
    )
