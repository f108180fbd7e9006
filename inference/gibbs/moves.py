"""The moves on persons, in Numba. Given the topics, each account is a small problem of its own."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from ...models.compiling import kernel
from ...models.persons import arithmetic
from ...models.persons.seating import opening
from .blocks import (
    NOBODY,
    Account,
    Scratch,
    as_block,
    bond,
    clear,
    gather,
    give,
    index,
    inlined,
    pull,
    sums_at,
    uniform,
    weigh,
)
from .luck import mixed
from .packing import Packed
from .symbols import LANES, MANTISSA
from .tallies import Tallies, tally

overload(arithmetic.log)(lambda x: lambda x: math.log(x))
register_jitable(opening)

NEGLIGIBLE = -25.0  # nats under the likeliest person
LEFT, RIGHT, BOTH, NEITHER = range(4)
MOST_WHILE_HOT = 7  # persons. With a flattened density, more would only come and go
LOG_2, FULL = math.log(2), 0


class Round(NamedTuple):
    """What is done in an account, with one draw of its bonds."""

    bonding: float = 0.0
    draws: bool = True  # whether each block's person is drawn in turn
    proposals: int = 0  # of a split or a merge
    cooling: float = 1.0  # the power on the density. Under 1 the round only searches for a start


@inlined
def _seat(scratch: Scratch, account: Account, room: int) -> tuple[int, int, int, int]:
    """Make room for a newcomer. Returns the room or `FULL`, the crowd, the newcomer and the last of all."""
    crowd, vacant, last = 0, room, 0
    for person in range(room - 1, -1, -1):
        if scratch.members[index(person)]:
            crowd, last = crowd + 1, max(last, person)
        else:
            vacant = person
    if vacant == len(scratch.members):
        return FULL, 0, 0, 0
    if vacant == room:
        clear(scratch, account, room, room + LANES)
        room += LANES
    for person in range(room):
        scratch.welcome[index(person)] = 0 if scratch.members[index(person)] else -np.inf
    scratch.welcome[vacant] = opening(account.concentration, account.discount, crowd)
    return room, crowd, vacant, max(last, vacant)


@inlined
def _hand_over(scratch: Scratch, account: Account, block: int, person: Any) -> None:
    for each, sign in ((np.int64(scratch.label[index(block)]), -1), (person, 1)):
        give(scratch, block, scratch.sums, sums_at(account, each - each % LANES), 1 << each % LANES, sign)
        scratch.members[index(each)] += sign * scratch.size[index(block)]
    scratch.label[index(block)] = person


@inlined
def _draw_blocks(
    packed: Packed, scratch: Scratch, account: Account, blocks: int, room: int, priors: Any, cooling: float
) -> int:
    """Equations 3 and 4, for each block in turn. Returns the room.

    A block's own person comes last in the draw, so that mostly a bound shows it to stay, and nothing changes.
    """
    members, scores, is_stale = scratch.members, scratch.scores, True
    crowd, vacant, last, rivals = 0, 0, 0, 0.0
    for block in range(blocks):
        if scratch.pinned[index(block)]:
            continue
        if is_stale:
            room, crowd, vacant, last = _seat(scratch, account, room)
            if room == FULL:
                return FULL
            if cooling < 1 and crowd >= MOST_WHILE_HOT:
                scratch.welcome[vacant] = -np.inf
            is_stale, rivals = False, math.log(last)
        own = np.int64(scratch.label[index(block)])
        weigh(packed, scratch, account, block, priors, scratch.sums, last, own)
        pull(scratch, block, scratch.label)
        staying, best, is_alone = (
            scores[index(own)],
            -np.inf,
            members[index(own)] == scratch.size[index(block)],
        )
        if is_alone:  # then to stay is to be the newcomer
            staying += opening(account.concentration, account.discount, crowd - 1)
            scores[index(vacant)] = -np.inf
        scores[index(own)] = -np.inf
        for person in range(last + 1):
            score = scores[index(person)] + scratch.welcome[index(person)]
            best = score if score > best else best
        chance = uniform(scratch)
        under_its_log = ((np.float64(chance).view(np.int64) >> MANTISSA) - 1023) * LOG_2
        if cooling * (best - staying) + rivals < under_its_log:
            continue
        top, total = max(best, staying), 0.0
        for person in range(last + 1):
            odds = cooling * (scores[index(person)] + scratch.welcome[index(person)] - top)
            total += math.exp(odds) if odds > NEGLIGIBLE else 0.0
            scores[index(person)] = total
        threshold, chosen = chance * (total + math.exp(cooling * (staying - top))), 0
        if threshold < total:
            for person in range(last):
                chosen += scores[index(person)] <= threshold
            is_stale = is_alone or chosen == vacant
            _hand_over(scratch, account, block, chosen)
    return room


@inlined
def _pick(scratch: Scratch, account: Account, by_person: bool, crowd: int) -> int:
    """A unit's block: of any unit, which favours large persons, or of any person, which finds small ones."""
    if not by_person:
        return scratch.block[int(uniform(scratch) * account.units)]
    person, rank = -1, int(uniform(scratch) * crowd)
    while rank >= 0:
        person += 1
        rank -= scratch.members[person] > 0
    block, rank = -1, int(uniform(scratch) * scratch.members[person])
    while rank >= 0:
        block += 1
        rank -= scratch.size[index(block)] * (scratch.label[index(block)] == person)
    return block


@inlined
def _odds_on_picks(whole: int, leaving: int, apart: int) -> float:
    """Of picking, by person, the same two blocks when they are split as when they are merged."""
    return math.log(whole / leaving * whole / (whole - leaving) * ((apart - 1) / apart) ** 2)


@inlined
def _gain_of_merging(
    packed: Packed, scratch: Scratch, account: Account, blocks: int, priors: Any, left: Any, right: Any
) -> Any:
    """From the two persons' sums and the ties between them, and but for the opening."""
    as_block(packed, scratch, account, right, blocks)
    weigh(packed, scratch, account, blocks, priors, scratch.sums, max(left, right), right)
    apart = scratch.scores[right]
    for block in range(blocks if scratch.ties[blocks] else 0):
        if scratch.label[index(block)] == right:
            pull(scratch, block, scratch.label)
    return scratch.scores[left] - apart


@inlined
def _deal(
    packed: Packed, scratch: Scratch, account: Account, count: int, priors: Any, right: Any
) -> tuple[float, int, bool]:
    """Deal the first `count` blocks of `order` to two sides: by lot, or as they are if a person is `right`.

    Returns log p(split) / (p(merged) · the chance of that deal) but for the opening, the units on the right,
    and whether any of those is pinned.
    """
    scores, odds, factor, leaving, is_held = scratch.scores, 0.0, 1.0, 0, False
    for place in range(account.rows * LANES):
        scratch.sides[index(place)] = 0
    for turn in range(count):
        block = scratch.order[index(turn)]
        weigh(packed, scratch, account, block, priors, scratch.sides, BOTH, NOBODY)
        merged = scores[BOTH] - scores[LEFT] - scores[RIGHT]
        pull(scratch, block, scratch.side)
        merged, lean = merged + scores[LEFT] + scores[RIGHT], scores[RIGHT] - scores[LEFT]
        if turn < 2:
            chosen = turn
            odds += scores[chosen] - merged
        else:
            either = 1 + math.exp(-abs(lean)) if abs(lean) < -NEGLIGIBLE else 1.0
            chosen = int(scratch.label[index(block)] == right)
            if right == NOBODY:
                chosen = int((uniform(scratch) * either < 1) == (lean > 0))
            odds, factor = odds + max(scores[LEFT], scores[RIGHT]) - merged, factor * either
            if factor > 1e100:
                odds, factor = odds + math.log(factor), 1.0
        give(scratch, block, scratch.sides, index(0), 1 << chosen | 1 << BOTH, 1.0)
        scratch.side[index(block)] = chosen
        leaving += chosen * scratch.size[index(block)]
        is_held |= chosen * scratch.pinned[index(block)] > 0
    return odds + math.log(factor), leaving, is_held


@inlined
def _split_or_merge(
    packed: Packed, scratch: Scratch, account: Account, blocks: int, room: int, priors: Any
) -> int:
    """One proposal by sequential allocation (Dahl and Newcomb). Returns the room.

    Two blocks are picked. If one person made both, that person's blocks are dealt between the two in turn. If
    not, the two persons are merged, and the same dealing gives the chance of splitting them as they are. That
    chance is at most 1, so most merges are refused without it.
    """
    members, label, order = scratch.members, scratch.label, scratch.order
    room, crowd, vacant, _ = _seat(scratch, account, room)
    if room == FULL:
        return FULL
    by_person = uniform(scratch) < 0.5
    first, second = _pick(scratch, account, by_person, crowd), _pick(scratch, account, by_person, crowd)
    if first == second:
        return room
    left, right, level = np.int64(label[first]), np.int64(label[second]), math.log(uniform(scratch))
    splitting = left == right
    whole, apart = members[left] + members[right] * (not splitting), crowd + splitting
    opens = opening(account.concentration, account.discount, apart - 1)
    if not splitting:
        gain = _gain_of_merging(packed, scratch, account, blocks, priors, left, right) - opens
        if level > gain - by_person * _odds_on_picks(whole, members[right], apart):
            return room

    order[0], order[1], count = first, second, 2
    for block in range(blocks):
        scratch.side[index(block)], own = NEITHER, label[index(block)]
        order[index(count)] = block
        count += ((own == left) | (own == right)) & (block != first) & (block != second)
    for turn in range(3, count):
        place = index(2 + int(uniform(scratch) * (turn - 1)))
        order[index(turn)], order[place] = order[place], order[index(turn)]
    odds, leaving, is_held = _deal(packed, scratch, account, count, priors, NOBODY if splitting else right)
    odds += opens + by_person * _odds_on_picks(whole, leaving, apart)
    if not is_held and level < (odds if splitting else -odds):
        for block in range(blocks):
            if scratch.side[index(block)] == RIGHT:
                _hand_over(scratch, account, block, vacant if splitting else left)
    return room


@kernel(opening, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
def move(
    packed: Packed,
    scratch: Scratch,
    tallies: Tallies,
    person: np.ndarray,
    topic: np.ndarray,
    keys: np.ndarray,
    firmness: np.ndarray,
    priors: np.ndarray,
    rounds: np.ndarray,
    first: int,
) -> int:
    """Do the `rounds` [round, field] in each account from the `first`, and tally its persons.

    Returns the first account that has no room for a newcomer, whose persons are as they were; or else the
    number of accounts.
    """
    concentration, discount = priors[packed.seats, 0], priors[packed.seats, 1]
    for number in range(first, len(keys)):
        unit, row = packed.units[number], packed.rows[number]
        units, rows = packed.units[number + 1] - unit, packed.rows[number + 1] - row
        account = Account(
            number,
            unit,
            units,
            row,
            rows,
            firmness[number],
            concentration * packed.openness[number],
            discount,
        )
        scratch.luck[0], top = mixed(keys[number]), 0
        for each in range(units):
            own = scratch.person[index(each)] = person[index(unit + each)]
            top = max(top, own)
        room = (top // LANES + 1) * LANES
        if room > len(scratch.members):
            return number
        for turn in range(len(rounds)):
            bonding, cooling = rounds[turn, 0], rounds[turn, 3]
            bond(packed, scratch, account, bonding * cooling)
            clear(scratch, account, 0, room)
            blocks = gather(packed, scratch, account, topic, bonding)
            if rounds[turn, 1]:
                room = _draw_blocks(packed, scratch, account, blocks, room, priors, cooling)
            for _ in range(int(rounds[turn, 2]) * (blocks > 1)):
                if room != FULL:
                    room = _split_or_merge(packed, scratch, account, blocks, room, priors)
            if room == FULL:
                return number
            for each in range(units):
                scratch.person[index(each)] = scratch.label[index(scratch.block[index(each)])]
        for each in range(units):
            person[index(unit + each)] = scratch.person[index(each)]
        tally(packed, scratch, account, room, tallies)
    return len(keys)
