"""One account in Numba: its persons' sums, and blocks of units that move between persons together.

A block's units are joined by Swendsen-Wang bonds. Each positive tie within a person becomes a bond with
probability 1 − exp(−bonding · its log odds), and only the rest of its log odds then counts. With a bonding
of 0, every unit is a block. Nothing here allocates, so Numba counts no references.
"""

# `_nrt` is missing from Numba's stubs, and an intrinsic is called without its first parameter.
# pyright: reportCallIssue=false

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .formulas import MOST_PRIORS, add_scores
from .packing import Packed

inlined = njit(_nrt=False, error_model="numpy", forceinline=True)
index = np.uintp  # unsigned indices spare Numba its test for negative ones
END = -1


class Scratch(NamedTuple):
    """One thread's room for the account in hand. A block is named by its first unit."""

    sums: np.ndarray  # [row × person]
    sides: np.ndarray  # [row × 4] of a split: left, right, both, and a spare for the vector's sake
    members: np.ndarray  # [person] units
    scores: np.ndarray  # [person]
    added: np.ndarray  # [row] the amounts of the block in hand
    cells: np.ndarray  # the first rows of the cells that it touches
    touched: np.ndarray  # [row]
    person: np.ndarray  # [unit]
    block: np.ndarray  # [unit]
    following: np.ndarray  # [unit] the next of its block, or `END`
    side: np.ndarray  # [unit]
    order: np.ndarray  # [unit]
    luck: np.ndarray  # [1] the state of SplitMix64 (Steele, Lea and Flood)

    @classmethod
    def of(cls, units: int, rows: int, sums: int, room: int) -> "Scratch":
        per_person = np.zeros(room, np.int64), np.zeros(room)
        per_row = np.zeros(rows), np.zeros(rows, np.uint32), np.zeros(rows, np.uint8)
        per_unit = np.empty((5, units), np.int32)
        return cls(
            np.empty(sums), np.empty(4 * rows), *per_person, *per_row, *per_unit, np.zeros(1, np.uint64)
        )


class Account(NamedTuple):
    unit: Any  # its first
    units: Any
    row: Any  # its first
    rows: Any
    room: Any  # for persons


@inlined
def uniform(scratch: Scratch) -> float:
    bits = scratch.luck[0] = scratch.luck[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 0.5) * 2.0**-53


@inlined
def enter(packed: Packed, scratch: Scratch, number: int, room: int, person: np.ndarray) -> Account:
    """Take an account in hand, and count its persons' sums."""
    first, row = packed.units[number], packed.rows[number]
    account = Account(first, packed.units[number + 1] - first, row, packed.rows[number + 1] - row, room)
    for place in range(account.rows * room):
        scratch.sums[index(place)] = 0
    for each in range(room):
        scratch.members[each] = 0
    for unit in range(account.units):
        own = scratch.person[index(unit)] = person[index(first + unit)]
        scratch.members[index(own)] += 1
        for slot in range(packed.slots[index(first + unit)], packed.slots[index(first + unit + 1)]):
            scratch.sums[index(packed.slot_row[slot] * room + own)] += packed.slot_amount[slot]
    return account


@inlined
def bond(packed: Packed, scratch: Scratch, account: Account, bonding: float) -> None:
    """Draw the bonds, and list each block's units."""
    block, following, person = scratch.block, scratch.following, scratch.person
    for unit in range(account.units):
        block[unit], following[unit] = unit, END
        for tie in range(packed.ties[account.unit + unit], packed.ties[account.unit + unit + 1]):
            other, odds = np.int64(packed.tie_unit[tie]), bonding * packed.tie_odds[tie]
            if (
                other < unit
                and odds > 0
                and person[other] == person[unit]
                and uniform(scratch) > math.exp(-odds)
            ):
                mine, theirs = np.int64(unit), other
                while block[mine] != mine:
                    mine = np.int64(block[mine])
                while block[theirs] != theirs:
                    theirs = np.int64(block[theirs])
                block[max(mine, theirs)] = block[other] = block[unit] = min(mine, theirs)
    for unit in range(account.units):
        head = block[unit] = block[block[unit]]
        if head != unit:
            following[unit], following[head] = following[head], unit


@inlined
def take(packed: Packed, scratch: Scratch, account: Account, block: int) -> tuple[int, int, bool]:
    """Add up a block's amounts. Returns how many cells they touch, its size, and whether it is pinned."""
    cells, size, pinned, unit = 0, 0, False, np.int64(block)
    while unit != END:
        at = index(account.unit + unit)
        for slot in range(packed.slots[at], packed.slots[at + index(1)]):
            row = packed.slot_row[slot]
            cell = index(row - packed.row_place[index(account.row + row)])
            scratch.added[row] += packed.slot_amount[slot]
            if not scratch.touched[cell]:
                scratch.touched[cell], scratch.cells[index(cells)] = 1, cell
                cells += 1
        size, pinned, unit = size + 1, pinned or packed.pinned[at], np.int64(scratch.following[index(unit)])
    return cells, size, pinned


@inlined
def weigh(
    packed: Packed,
    scratch: Scratch,
    account: Account,
    cells: int,
    priors: Any,
    sums: Any,
    room: int,
    persons: int,
) -> None:
    """Set `scores` to the log predictive of the block in hand, for the first so many `persons` of `sums`."""
    for person in range(persons):
        scratch.scores[index(person)] = 0
    for place in range(cells):
        cell = scratch.cells[index(place)]
        at = index(account.row + cell)
        term, base = packed.row_term[at], packed.row_base[at]
        address, prior = packed.addresses[term], term * MOST_PRIORS
        add_scores(
            address,
            sums,
            cell * room,
            room,
            persons,
            scratch.added,
            cell,
            base,
            priors,
            prior,
            scratch.scores,
        )


@inlined
def give(
    packed: Packed,
    scratch: Scratch,
    account: Account,
    cells: int,
    sums: Any,
    room: int,
    person: Any,
    sign: int,
) -> None:
    """Add the block in hand to a person's `sums`, or with a `sign` of -1 take it away."""
    for place in range(cells):
        cell = scratch.cells[index(place)]
        for row in range(cell, cell + packed.widths[packed.row_term[index(account.row + cell)]]):
            sums[index(row * room + person)] += sign * scratch.added[index(row)]


@inlined
def drop(packed: Packed, scratch: Scratch, account: Account, cells: int) -> None:
    """Be done with the block in hand."""
    for place in range(cells):
        cell = scratch.cells[index(place)]
        scratch.touched[cell] = 0
        for row in range(cell, cell + packed.widths[packed.row_term[index(account.row + cell)]]):
            scratch.added[index(row)] = 0


@inlined
def pull(packed: Packed, scratch: Scratch, account: Account, block: int, bonding: float, labels: Any) -> None:
    """Add a block's ties to the `scores` of the other units' `labels`. A negative label is nobody's."""
    unit = np.int64(block)
    while unit != END:
        for tie in range(
            packed.ties[index(account.unit + unit)], packed.ties[index(account.unit + unit + 1)]
        ):
            other, odds = packed.tie_unit[tie], packed.tie_odds[tie]
            if scratch.block[other] != block and labels[other] >= 0:
                scratch.scores[index(labels[other])] += odds - bonding * max(odds, 0)
        unit = np.int64(scratch.following[index(unit)])


@inlined
def mark(scratch: Scratch, block: int, labels: Any, label: int) -> None:
    """Give a block's units a label."""
    unit = np.int64(block)
    while unit != END:
        labels[index(unit)], unit = label, np.int64(scratch.following[index(unit)])
