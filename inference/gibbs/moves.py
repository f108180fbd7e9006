"""The moves on persons, in Numba. Given the topics, each account is a small problem of its own."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...models.compiling import kernel
from ...models.persons.seating import opening
from .blocks import (
    Account,
    Scratch,
    bond,
    drop,
    enter,
    give,
    index,
    inlined,
    mark,
    pull,
    take,
    uniform,
    weigh,
)
from .formulas import LANES, jitable
from .packing import Packed

jitable(opening)

NEGLIGIBLE = -25.0  # nats under the likeliest person
LEFT, RIGHT, BOTH, NEITHER = 0, 1, 2, -1
MOST_WHILE_HOT = 8  # persons. With a flattened density, more would only come and go


class Round(NamedTuple):
    """What is done in an account, with one draw of its bonds."""

    bonding: float = 0.0
    draws: bool = True  # whether each block's person is drawn in turn
    proposals: int = 0  # of a split or a merge
    cooling: float = 1.0  # the power on the density. Under 1 the round only searches for a start


class Seats(NamedTuple):
    concentration: float
    discount: float


@inlined
def _draw_blocks(
    packed: Packed,
    scratch: Scratch,
    account: Account,
    priors: Any,
    seats: Seats,
    bonding: float,
    cooling: float,
) -> bool:
    """Equations 3 and 4, for each block in turn. Returns whether there was room."""
    members, scores, room = scratch.members, scratch.scores, account.room
    for block in range(account.units):
        if scratch.block[index(block)] != block:
            continue
        cells, size, pinned = take(packed, scratch, account, block)
        own = np.int64(scratch.person[index(block)])
        if not pinned:
            give(packed, scratch, account, cells, scratch.sums, room, own, -1)
            members[own] -= size
            crowd, last, vacant = 0, 0, room
            for person in range(room - 1, -1, -1):
                if members[index(person)]:
                    crowd, last = crowd + 1, max(last, person)
                else:
                    vacant = person
            if vacant == room:
                drop(packed, scratch, account, cells)
                return False
            last = max(last, vacant)
            weigh(packed, scratch, account, cells, priors, scratch.sums, room, (last // LANES + 1) * LANES)
            pull(packed, scratch, account, block, bonding, scratch.person)
            scores[vacant] += opening(seats.concentration, seats.discount, crowd)
            newcomer, top, total = vacant if cooling == 1 or crowd < MOST_WHILE_HOT else -1, -np.inf, 0.0
            for person in range(last + 1):
                if not members[index(person)] and person != newcomer:
                    scores[index(person)] = -np.inf
                top = max(top, scores[index(person)])
            for person in range(last + 1):
                odds = cooling * (scores[index(person)] - top)
                total += 1.0 if odds == 0 else math.exp(odds) if odds > NEGLIGIBLE else 0.0
                scores[index(person)] = total
            threshold, own = uniform(scratch) * total, 0
            while own < last and scores[own] < threshold:
                own += 1
            give(packed, scratch, account, cells, scratch.sums, room, own, 1)
            members[own] += size
            mark(scratch, block, scratch.person, own)
        drop(packed, scratch, account, cells)
    return True


@inlined
def _pick(scratch: Scratch, account: Account, by_person: bool, crowd: int) -> int:
    """A unit: evenly, which favours large persons, or of an evenly picked person, which finds small ones."""
    if not by_person:
        return int(uniform(scratch) * account.units)
    person, rank = -1, int(uniform(scratch) * crowd)
    while rank >= 0:
        person += 1
        rank -= scratch.members[person] > 0
    unit, rank = -1, int(uniform(scratch) * scratch.members[person])
    while rank >= 0:
        unit += 1
        rank -= scratch.person[index(unit)] == person
    return unit


@inlined
def _split_or_merge(
    packed: Packed, scratch: Scratch, account: Account, priors: Any, seats: Seats, bonding: float
) -> bool:
    """One proposal by sequential allocation (Dahl and Newcomb). Returns whether there was room.

    Two blocks are picked. If one person made both, that person's blocks are dealt between the two in turn. If
    not, the two persons are merged, and the same dealing gives the chance of splitting them as they are.
    """
    members, scores, side, order, room = (
        scratch.members,
        scratch.scores,
        scratch.side,
        scratch.order,
        account.room,
    )
    crowd, vacant = 0, room
    for person in range(room - 1, -1, -1):
        crowd, vacant = crowd + (members[person] > 0), vacant if members[person] else person
    by_person = uniform(scratch) < 0.5
    first = scratch.block[_pick(scratch, account, by_person, crowd)]
    second = scratch.block[_pick(scratch, account, by_person, crowd)]
    left, right = np.int64(scratch.person[first]), np.int64(scratch.person[second])
    splitting = left == right
    if first == second or (splitting and vacant == room):
        return first == second

    order[0], order[1], count = first, second, 2
    for unit in range(account.units):
        side[index(unit)], own = NEITHER, scratch.person[index(unit)]
        involved = (own == left) | (own == right)
        if involved and scratch.block[index(unit)] == unit and unit != first and unit != second:
            place = 2 + int(uniform(scratch) * (count - 1))
            order[index(count)], order[index(place)], count = order[index(place)], unit, count + 1
    for place in range(account.rows * LANES):
        scratch.sides[index(place)] = 0

    # The log of p(split) / (p(merged) · the chance of dealing that split)
    odds, leaving, whole, held = (
        opening(seats.concentration, seats.discount, crowd - 1 + splitting),
        0,
        0,
        False,
    )
    for turn in range(count):
        block = order[index(turn)]
        cells, size, pinned = take(packed, scratch, account, block)
        weigh(packed, scratch, account, cells, priors, scratch.sides, LANES, LANES)
        alone = scores[LEFT] + scores[RIGHT]
        pull(packed, scratch, account, block, bonding, side)
        merged, lean = scores[BOTH] + scores[LEFT] + scores[RIGHT] - alone, scores[RIGHT] - scores[LEFT]
        if turn < 2:
            chosen = turn
            odds += scores[chosen] - merged
        else:
            unlikelier = math.exp(-abs(lean)) if abs(lean) < -NEGLIGIBLE else 0.0
            chosen = int(scratch.person[index(block)] == right)
            if splitting:
                chosen = int((uniform(scratch) * (1 + unlikelier) < 1) == (lean > 0))
            odds += max(scores[LEFT], scores[RIGHT]) + math.log1p(unlikelier) - merged
        give(packed, scratch, account, cells, scratch.sides, LANES, chosen, 1)
        give(packed, scratch, account, cells, scratch.sides, LANES, BOTH, 1)
        drop(packed, scratch, account, cells)
        mark(scratch, block, side, chosen)
        leaving, whole, held = leaving + chosen * size, whole + size, held or (pinned and chosen == RIGHT)
    if by_person:  # the chance of picking the same two blocks when they are split, against that when merged
        apart = crowd + splitting
        odds += math.log(whole / leaving * whole / (whole - leaving) * ((apart - 1) / apart) ** 2)
    if held or math.log(uniform(scratch)) > (odds if splitting else -odds):
        return True

    other = vacant if splitting else right
    for row in range(account.rows):
        scratch.sums[row * room + left] = scratch.sides[row * LANES + (LEFT if splitting else BOTH)]
        scratch.sums[row * room + other] = scratch.sides[row * LANES + RIGHT] * splitting
    members[left], members[other] = whole - leaving * splitting, leaving * splitting
    for unit in range(account.units):
        if side[index(unit)] == RIGHT:
            scratch.person[index(unit)] = other if splitting else left
    return True


@kernel(opening, _nrt=False, error_model="numpy")
def move(
    packed: Packed,
    scratch: Scratch,
    person: np.ndarray,
    rooms: np.ndarray,
    seeds: np.ndarray,
    priors: np.ndarray,
    seats: Seats,
    rounds: np.ndarray,
    first: int,
) -> int:
    """Do the `rounds` [round, field] in each account from the `first`, until one has no room for a newcomer.

    Returns that account, whose persons are as they were; or else the number of accounts.
    """
    for number in range(first, len(rooms)):
        if packed.units[number + 1] - packed.units[number] < 2:
            continue
        account, scratch.luck[0] = enter(packed, scratch, number, rooms[number], person), seeds[number]
        own = Seats(seats.concentration * packed.openness[number], seats.discount)
        for turn in range(len(rounds)):
            bonding, cooling = rounds[turn, 0], rounds[turn, 3]
            bond(packed, scratch, account, bonding * cooling)
            if rounds[turn, 1] and not _draw_blocks(packed, scratch, account, priors, own, bonding, cooling):
                return number
            for _ in range(int(rounds[turn, 2])):
                if not _split_or_merge(packed, scratch, account, priors, own, bonding):
                    return number
        for unit in range(account.units):
            person[account.unit + unit] = scratch.person[unit]
    return len(rooms)


@kernel(_nrt=False)
def tally(
    packed: Packed,
    scratch: Scratch,
    person: np.ndarray,
    rooms: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> tuple[int, float]:
    """Write the first row and the `sums` [sum, place] of each cell of each person, if any is not 0.

    Returns how many there are, and the total log odds of the ties within persons.
    """
    count, ties = 0, 0.0
    for number in range(len(rooms)):
        account = enter(packed, scratch, number, rooms[number], person)
        for unit in range(account.units):
            for tie in range(packed.ties[account.unit + unit], packed.ties[account.unit + unit + 1]):
                ties += (
                    packed.tie_odds[tie] / 2 * (scratch.person[packed.tie_unit[tie]] == scratch.person[unit])
                )
        for each in range(account.room):
            for row in range(account.rows if scratch.members[each] else 0):
                if packed.row_place[index(account.row + row)]:
                    continue
                used = False
                for place in range(packed.widths[packed.row_term[index(account.row + row)]]):
                    sums[place, index(count)] = scratch.sums[index((row + place) * account.room + each)]
                    used |= sums[place, index(count)] != 0
                rows[index(count)] = account.row + row
                count += used
    return count, ties
