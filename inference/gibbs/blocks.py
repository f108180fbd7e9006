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
from numba.extending import register_jitable

from ...models.persons.ties import firmer
from .luck import STRIDE, uniform_at
from .packing import Packed
from .symbols import LANES
from .vectors import add_to_lanes, call, index, lined, pointer

register_jitable(forceinline=True)(firmer)
inlined = njit(
    _nrt=False, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
END = NOBODY = -1


class Scratch(NamedTuple):
    """One thread's room for the account in hand. A group is `LANES` persons, who are weighed at once."""

    sums: np.ndarray  # [group × row × lane]
    sides: np.ndarray  # [row × lane] of a split: left, right, and both
    scores: np.ndarray  # [person]
    welcome: np.ndarray  # [person] 0; the log factor for opening, for the first empty one; or else −∞
    members: np.ndarray  # [person] units
    place: np.ndarray  # [row] its latest slot
    person: np.ndarray  # [unit]
    block: np.ndarray  # [unit]
    following: np.ndarray  # [unit] the next of its block, or `END`
    label: np.ndarray  # [block] its person
    size: np.ndarray  # [block] units
    pinned: np.ndarray  # [block]
    side: np.ndarray  # [block]
    order: np.ndarray  # [block]
    slots: np.ndarray  # [block + 1]
    ties: np.ndarray  # [block + 1]
    slot_row: np.ndarray  # [slot]
    slot_amount: np.ndarray  # [slot]
    tie_block: np.ndarray  # [tie]
    tie_odds: np.ndarray  # [tie] what its bond leaves
    luck: np.ndarray  # [1] the latest key

    @classmethod
    def of(cls, units: int, rows: int, slots: int, ties: int, room: int) -> "Scratch":
        """With `room` for so many persons. There is one more block than units, to hold a whole person."""
        vectors = lined(float, rows * room, rows * LANES, room, room)
        per_person, per_row = np.empty(room, np.int64), np.empty(rows, np.int32)
        per_unit, edges = np.empty((8, units + 1), np.int32), np.empty((2, units + 2), np.uint32)
        entries = (
            np.empty(size, kind) for size in (slots + rows + 1, ties + 1) for kind in (np.uint32, float)
        )
        return cls(*vectors, per_person, per_row, *per_unit, *edges, *entries, np.zeros(1, np.uint64))


class Account(NamedTuple):
    number: Any
    unit: Any  # its first
    units: Any
    row: Any  # its first
    rows: Any
    firmness: Any
    concentration: Any
    discount: Any


@inlined
def uniform(scratch: Scratch) -> float:
    key = scratch.luck[0] = scratch.luck[0] + STRIDE
    return uniform_at(key)


@inlined
def bond(packed: Packed, scratch: Scratch, account: Account, bonding: float) -> None:
    """Draw the bonds. Each unit's `block` is then its first unit, and `following` lists the others."""
    block, following, person = scratch.block, scratch.following, scratch.person
    for unit in range(account.units):
        block[index(unit)], following[index(unit)] = unit, END
    first, last = packed.ties[account.unit], packed.ties[account.unit + account.units]
    if bonding == 0 or first == last:
        return
    for unit in range(account.units):
        for tie in range(
            packed.ties[index(account.unit + unit)], packed.ties[index(account.unit + unit + 1)]
        ):
            other, odds = (
                np.int64(packed.tie_unit[tie]),
                bonding * firmer(packed.tie_odds[tie], account.firmness),
            )
            may_bond = (other < unit) & (odds > 0) & (person[index(other)] == person[index(unit)])
            if may_bond and uniform(scratch) > math.exp(-odds):
                mine, theirs = np.int64(unit), other
                while block[index(mine)] != mine:
                    mine = np.int64(block[index(mine)])
                while block[index(theirs)] != theirs:
                    theirs = np.int64(block[index(theirs)])
                block[index(max(mine, theirs))] = block[index(other)] = block[index(unit)] = min(mine, theirs)
    for unit in range(account.units):
        head = block[index(unit)] = block[index(block[index(unit)])]
        if head != unit:
            following[index(unit)], following[index(head)] = following[index(head)], unit


@inlined
def sums_at(account: Account, person: Any) -> Any:
    """Where a person's sum for row 0 lies. Those of later rows are `LANES` apart."""
    return index(person) // index(LANES) * index(account.rows * LANES) + index(person) % index(LANES)


@inlined
def clear(scratch: Scratch, account: Account, first: int, last: int) -> None:
    """Empty the persons from `first` to before `last`, who make whole groups."""
    for place in range(first * account.rows, last * account.rows):
        scratch.sums[index(place)] = 0
    for person in range(first, last):
        scratch.members[index(person)] = 0


@inlined
def _append(scratch: Scratch, row: Any, amount: float, first: Any, end: Any) -> Any:
    """Add to the block whose slots are from `first` to before `end`, with no branch. Returns its new end."""
    latest = np.int64(scratch.place[row])
    slot = end if latest < np.int64(first) else index(latest)
    scratch.slot_row[end], scratch.slot_amount[end], scratch.place[row] = row, 0, slot
    scratch.slot_amount[slot] += amount
    return end + index(slot == end)


@inlined
def gather(packed: Packed, scratch: Scratch, account: Account, topic: np.ndarray, bonding: float) -> Any:
    """Number the blocks, list their slots and ties, and count their persons' sums. Returns how many."""
    for row in range(account.rows):
        scratch.place[index(row)] = END
    blocks, end, tie_end, one = index(0), index(0), index(0), index(1)
    topic_row = index(packed.topic_row[account.number])
    for head in range(account.units):
        if scratch.block[index(head)] != head:
            continue
        first, unit, size, pinned = end, np.int64(head), 0, False
        scratch.slots[blocks], scratch.ties[blocks] = end, tie_end
        while unit != END:
            at = index(account.unit + unit)
            if size == 0:
                for slot in range(index(packed.slots[at]), index(packed.slots[at + one])):
                    row = scratch.slot_row[end] = packed.slot_row[slot]
                    scratch.slot_amount[end], scratch.place[row] = packed.slot_amount[slot], end
                    end += one
            else:
                for slot in range(index(packed.slots[at]), index(packed.slots[at + one])):
                    end = _append(scratch, packed.slot_row[slot], packed.slot_amount[slot], first, end)
            for draw in range(index(packed.draws[at]), index(packed.draws[at + one])):
                end = _append(scratch, topic_row + index(topic[packed.draw_event[draw]]), 1.0, first, end)
            for tie in range(index(packed.ties[at]), index(packed.ties[at + one])):
                other, odds = packed.tie_unit[tie], firmer(packed.tie_odds[tie], account.firmness)
                left = odds - bonding * max(odds, 0.0)
                scratch.tie_block[tie_end], scratch.tie_odds[tie_end] = other, left
                tie_end += index((scratch.block[other] != head) & (left != 0))
            size, pinned, unit = (
                size + 1,
                pinned | packed.pinned[at],
                np.int64(scratch.following[index(unit)]),
            )
        own = scratch.label[blocks] = scratch.person[index(head)]
        scratch.size[blocks], scratch.pinned[blocks], scratch.order[index(head)] = size, pinned, blocks
        scratch.members[index(own)] += size
        mine = sums_at(account, own)
        for slot in range(first, end):
            scratch.sums[mine + scratch.slot_row[slot] * index(LANES)] += scratch.slot_amount[slot]
        blocks += one
    scratch.slots[blocks], scratch.ties[blocks] = end, tie_end
    if blocks < index(account.units):
        for unit in range(account.units):
            scratch.block[index(unit)] = scratch.order[index(scratch.block[index(unit)])]
        for tie in range(tie_end):
            scratch.tie_block[tie] = scratch.block[scratch.tie_block[tie]]
    return np.int64(blocks)


@inlined
def as_block(packed: Packed, scratch: Scratch, account: Account, person: int, block: int) -> None:
    """Make all of a person's sums the slots of a spare `block`."""
    end, mine, row = index(scratch.slots[block]), sums_at(account, person), index(0)
    while row < index(account.rows):
        width, is_used = index(packed.widths[packed.row_term[index(account.row) + row]]), False
        for place in range(width):
            amount = scratch.sums[mine + (row + place) * index(LANES)]
            scratch.slot_row[end + place], scratch.slot_amount[end + place] = row + place, amount
            is_used |= amount != 0
        row, end = row + width, end + width * index(is_used)
    scratch.slots[block + 1] = end


@inlined
def weigh(
    packed: Packed,
    scratch: Scratch,
    account: Account,
    block: int,
    priors: Any,
    sums: Any,
    last: int,
    own: Any,
) -> None:
    """Set `scores` to a block's log predictive, up to the `last` person. Only `own` has it in `sums`."""
    first = index(scratch.slots[index(block)])
    count = index(scratch.slots[index(block + 1)]) - first
    for person in range(0, last + 1, LANES):
        slots = pointer(scratch.slot_row, first), pointer(scratch.slot_amount, first), np.int64(count)
        rows = (
            pointer(packed.row_term, account.row),
            pointer(packed.row_base, account.row),
            pointer(priors, 0),
        )
        group = pointer(sums, person * account.rows), own - person, pointer(scratch.scores, person)
        call(packed.scorer, slots + rows + group)


@inlined
def pull(scratch: Scratch, block: int, labels: Any) -> None:
    """Add a block's ties to the `scores` of the other blocks' `labels`."""
    for tie in range(index(scratch.ties[index(block)]), index(scratch.ties[index(block + 1)])):
        scratch.scores[index(labels[scratch.tie_block[tie]])] += scratch.tie_odds[tie]


@inlined
def give(scratch: Scratch, block: int, sums: Any, group: Any, lanes: Any, sign: float) -> None:
    """Add a block to the persons of the group at `sums[group:]` whose bits are set in `lanes`."""
    for slot in range(index(scratch.slots[index(block)]), index(scratch.slots[index(block + 1)])):
        add_to_lanes(
            sums, group + scratch.slot_row[slot] * index(LANES), lanes, sign * scratch.slot_amount[slot]
        )
