"""The sufficient statistics of a state, from which come its density and the hyperparameters' draws."""

from typing import NamedTuple

import numpy as np

from ...models.compiling import kernel
from .blocks import Account, Scratch, index, inlined, sums_at
from .packing import Packed
from .streams import Events
from .symbols import LANES

DUST = 1e-9  # what rounding may leave in a cell that a person has emptied


class Tallies(NamedTuple):
    """Each person's cells that are not empty, term by term, but for the tastes'."""

    cells: np.ndarray  # [base and then each sum, place]
    starts: np.ndarray  # [term] its first place
    ends: np.ndarray  # [term]
    persons: np.ndarray  # [account]
    ties: np.ndarray  # [1] the total log odds of those within persons

    def seats(self, packed: Packed) -> tuple[np.ndarray, np.ndarray]:
        """Each person's account and seats."""
        sizes = self.cells[1, self.starts[packed.seats] : self.ends[packed.seats]]
        return np.arange(len(self.persons)).repeat(self.persons), sizes


@inlined
def tally(packed: Packed, scratch: Scratch, account: Account, room: int, tallies: Tallies) -> None:
    """Add the account in hand."""
    ties, cells = 0.0, tallies.cells
    for unit in range(account.units if len(packed.tie_odds) else 0):
        for tie in range(
            packed.ties[index(account.unit + unit)], packed.ties[index(account.unit + unit + 1)]
        ):
            ties += packed.tie_odds[tie] * (
                scratch.person[packed.tie_unit[tie]] == scratch.person[index(unit)]
            )
    tallies.ties[0] += ties / 2
    first, seated = index(account.row), tallies.ends[packed.seats]
    for person in range(room):
        row, mine = index(0 if scratch.members[index(person)] else account.rows), sums_at(account, person)
        while row < index(account.rows):
            term = packed.row_term[first + row]
            if term == packed.tastes:
                row += index(packed.topics + 1)
                continue
            width, end, is_used = index(packed.widths[term]), index(tallies.ends[term]), term == packed.seats
            cells[0, end] = packed.row_base[first + row]
            for place in range(width):
                amount = cells[place + index(1), end] = scratch.sums[mine + (row + place) * index(LANES)]
                is_used |= abs(amount) > DUST
            row, tallies.ends[term] = row + width, end + index(is_used)
    tallies.persons[account.number] = tallies.ends[packed.seats] - seated


@kernel(_nrt=False)
def tally_topics(events: Events, table: np.ndarray, counts: np.ndarray, found: np.ndarray) -> None:
    """Add to `found` [3, size] the events in cells of each size: a person's topic, a person, an item's topic.

    `table` is [item, topic], and `counts` is room for [person, topic and then all], with nothing in it.
    """
    starts, _, item, person, topic = events
    every = index(counts.shape[1] - 1)
    for account in range(len(starts) - 1):
        first, last = index(starts[account]), index(starts[account + 1])
        for event in range(first, last):
            counts[person[event], topic[event]] += 1
            counts[person[event], every] += 1
        for event in range(first, last):
            found[0, counts[person[event], topic[event]]] += 1
            found[1, counts[person[event], every]] += 1
            found[2, index(table[item[event], topic[event]])] += 1
        for event in range(first, last):
            counts[person[event], topic[event]] = counts[person[event], every] = 0
