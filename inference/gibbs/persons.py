"""The steps on persons for a CPU: what `moves.py` needs to run, and what it leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...models.persons.component import Values
from .blocks import Scratch
from .formulas import LANES, MOST_PRIORS, MOST_SUMS
from .moves import Round, Seats, move, tally
from .packing import Packed, Packing


class Statistics(NamedTuple):
    """A term's cells that are not empty, for each person."""

    sums: np.ndarray  # [sum, cell and person]
    base: np.ndarray
    account: np.ndarray | None = None  # given for the seats


def draw_persons(
    packing: Packing,
    person: np.ndarray,
    topic: np.ndarray,
    values: Values,
    seeds: np.ndarray,
    rounds: Sequence[Round],
) -> np.ndarray:
    """Each unit's person after the `rounds`. `seeds` has one for each account."""
    packed, person, priors = packing.given(topic), person.copy(), np.ones((len(packing.terms), MOST_PRIORS))
    for row, term in zip(priors, packing.terms, strict=True):
        row[: len(term.hyperparameters)] = term.prior(values)
    rooms, seats = _rooms(packed, person, 3), Seats(float(values["concentration"]), float(values["discount"]))
    given, done = (rooms, seeds, priors.ravel(), seats, np.array(rounds, float)), 0
    # With the same seed and more room, an account comes out as it would with no limit at all.
    while (done := move(packed, _scratch(packed, rooms), person, *given, done)) < len(rooms):
        rooms[done:] = np.maximum(rooms[done:], 2 * LANES)
        rooms[done] *= 2
    return person


def statistics(packing: Packing, person: np.ndarray, topic: np.ndarray) -> tuple[list[Statistics], float]:
    """Each term's statistics, and the log of the ties' factor."""
    packed = packing.given(topic)
    rooms, most = _rooms(packed, person, 0), len(packed.slot_row) + 1
    rows, sums = np.empty(most, np.int64), np.empty((MOST_SUMS, most))
    count, ties = tally(packed, _scratch(packed, rooms), person, rooms, rows, sums)
    term, found = packed.row_term[rows[:count]], []
    for number, width in enumerate(packed.widths):
        mine = np.flatnonzero(term == number)
        account = packed.rows.searchsorted(rows[mine], "right") - 1 if number == packing.seats else None
        found.append(
            Statistics(np.array([each[mine] for each in sums[:width]]), packed.row_base[rows[mine]], account)
        )
    return found, ties


def _rooms(packed: Packed, person: np.ndarray, spare: int) -> np.ndarray:
    top = np.maximum.reduceat(np.append(person, 0), packed.units[:-1]).astype(np.int64)
    return ((top + spare) // LANES + 1) * LANES


def _scratch(packed: Packed, rooms: np.ndarray) -> Scratch:
    rows = np.diff(packed.rows)
    return Scratch.of(np.diff(packed.units).max() + 2, rows.max(), (rows * rooms).max(), rooms.max())
