"""Proposals to open, close and regroup persons, one in every account of a minibatch at once.

A proposal says which persons may take each unit. Those with one choice define the persons, and the model's
own scores then place the others. Nothing here judges a proposal, so none needs to know the model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import softmax

from ...models.persons.groups import heaviest
from .minibatches import Share

FIRM = (1.5, 8.0)  # the range of the log odds from which a tie joins two units in a block
ROUNDS = 4  # of mean field between blocks


class Moves:
    """The moves from one labelling. A block of firmly tied units moves as one, for no unit could alone."""

    def __init__(self, share: Share, beliefs: np.ndarray, turn: int, rng: np.random.Generator) -> None:
        self.share, self.turn, self.rng = share, turn, rng
        self.account, self.label, self.room = share.account, beliefs.argmax(axis=1), beliefs.shape[1]
        self.sizes = share.by_account(self._only(self.label))
        ties = share.observed.ties.tocoo()
        firm = ties.data > np.exp(rng.uniform(*np.log(FIRM)))
        firm &= self.label[ties.row] == self.label[ties.col]
        bonds = sparse.coo_array((ties.data[firm], (ties.row[firm], ties.col[firm])), shape=ties.shape)
        self.block = csgraph.connected_components(bonds, directed=False)[1]
        self.members: Any = sparse.csr_array(
            (np.ones(len(self.block)), (self.block, np.arange(len(self.block))))
        )
        loose = self.block[ties.row] != self.block[ties.col]
        self.loose: Any = sparse.csr_array((ties.data * loose, (ties.row, ties.col)), shape=ties.shape)

    def split(self) -> np.ndarray:
        """Two blocks of one person found a person each, between whom that person's other units choose."""
        first = self._unit(np.ones(len(self.label)))
        inside = self.label == self.label[first]
        second = self._unit(1e-9 + inside * (self.block != self.block[first]))
        allowed = self._only(self.label)
        allowed |= self._only(self._newcomer()) & (inside & (self.block != self.block[first]))[:, None]
        return self._moved(allowed, self.block == self.block[second], self._only(self._newcomer()))

    def birth(self) -> np.ndarray:
        """The units of one cell, such as a device, or of one stretch of the history, found a person."""
        return self._moved(self._only(self.label), self._alike(), self._only(self._newcomer()))

    def transfer(self) -> np.ndarray:
        """The same, but they go to one of the account's persons."""
        return self._moved(self._only(self.label), self._alike(), self._only(self._person(self.sizes > 0)))

    def delete(self) -> np.ndarray:
        """A person's units choose among the others."""
        leaving, others = self._leaving()
        return self._moved(self._only(self.label), leaving, others[self.account])

    def merge(self) -> np.ndarray:
        """All of a person's units go to one other."""
        leaving, others = self._leaving()
        return self._moved(self._only(self.label), leaving, self._only(self._person(others)))

    def regrouped(self, scores: np.ndarray, beliefs: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Each block with its best person, by `scores` [unit, person] and its ties to the other blocks."""
        own = self.members @ np.where(allowed, scores, -1e6)
        for _ in range(ROUNDS):
            # All blocks move at once, so they take half a step, or two that are tied could swap for ever.
            total = (own + self.members @ (self.loose @ beliefs))[self.block]
            beliefs = (beliefs + softmax(total, axis=1)) / 2
        return self._only(np.where(self.share.pinned, self.label, total.argmax(axis=1)))

    def _only(self, person: np.ndarray) -> np.ndarray:
        return person[:, None] == np.arange(self.room)

    def _moved(self, allowed: np.ndarray, moving: np.ndarray, to: np.ndarray) -> np.ndarray:
        allowed = np.where(moving[:, None], to, allowed)
        stays = self.share.pinned | ~allowed.any(axis=1)
        return np.where(stays[:, None], self._only(self.label), allowed)

    def _unit(self, weight: np.ndarray) -> np.ndarray:
        """For each unit, one that its account draws by `weight`."""
        keys = weight / self.rng.exponential(size=len(weight))
        return heaviest(self.account, keys, len(self.sizes))[self.account]

    def _person(self, among: np.ndarray) -> np.ndarray:
        """For each unit, a person that its account draws from `among` [account, person], or else its own."""
        drawn = (among * self.rng.random(among.shape)).argmax(axis=1)
        return np.where(among[self.account].any(axis=1), drawn[self.account], self.label)

    def _newcomer(self) -> np.ndarray:
        """For each unit, its account's first empty place; or in a full one, its smallest person's."""
        return self.sizes.argmin(axis=1)[self.account]

    def _leaving(self) -> tuple[np.ndarray, np.ndarray]:
        """The units of each account's smallest person, or at later turns the next; and the other persons."""
        free = (self.sizes > 0) & (
            self.share.by_account(self._only(self.label) & self.share.pinned[:, None]) == 0
        )
        order = np.argsort(np.where(free, self.sizes, np.inf), axis=1, kind="stable")
        person = order[np.arange(len(order)), self.turn % np.maximum(free.sum(axis=1), 1)]
        leaving = (self.label == person[self.account]) & free.any(axis=1)[self.account]
        return leaving, (self.sizes > 0) & ~self._only(person)

    def _alike(self) -> np.ndarray:
        """The blocks that mostly lie in a cell or a stretch, which each account draws."""
        observed, units = self.share.observed, np.arange(len(self.label))
        tables = [
            each[0]
            for each in observed.tables.values()
            if each and len(np.unique(each[0].cell)) > len(self.sizes)
        ]
        if (choice := self.rng.integers(len(tables) + 1)) == len(tables):
            ends = self._unit(np.ones(len(units))), self._unit(np.ones(len(units)))
            inside = (units >= np.minimum(*ends)) & (units <= np.maximum(*ends))
        else:
            table = tables[choice]
            counts = table.sums(table.cell, len(table.keys))[0]
            cells = heaviest(
                table.account, np.sqrt(counts) / self.rng.exponential(size=len(counts)), len(self.sizes)
            )
            in_cell = table.amounts[0] * np.isin(table.cell, cells)
            inside = 2 * np.bincount(table.unit, in_cell, len(units)) > np.bincount(
                table.unit, table.amounts[0], len(units)
            )
        return (self.members @ (inside - 0.5) >= 0)[self.block]


CYCLE: tuple[Callable[[Moves], np.ndarray], ...] = (
    Moves.split,
    Moves.delete,
    Moves.birth,
    Moves.merge,
    Moves.transfer,
)
