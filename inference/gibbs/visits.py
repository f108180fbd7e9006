"""Visits, which move between persons whole, as a lane meets them through its window."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from ...models.persons.vectorised import apart
from .kernels import fold, indices, pick, put, uniforms
from .layout import Shard


def bonds(shard: Shard, person: Array, key: Array) -> Array:
    """Which events move with the one before. Given these Swendsen-Wang bonds, the links say no more."""
    return apart((person == apart(jnp.roll(person, 1))) & (uniforms(key, len(person)) < shard.link))


class Visits(NamedTuple):
    """The visits of a run of events in each lane. Arrays are [..., event, lane]."""

    at: Array  # [lane] the run's first event
    opener: Array  # the first event of each one's visit, which may lie before the run

    @classmethod
    def of(cls, at: Array, goes_on: Array, last_opener: Array) -> Self:
        offset = indices(len(goes_on), 1)
        openers = (jnp.where(~row & (index <= offset), at + index, 0) for index, row in enumerate(goes_on))
        return cls(at, apart(jnp.maximum(fold(jnp.maximum, openers), jnp.where(goes_on[0], last_opener, 0))))

    def totals(self, values: Any, carried: Any) -> Any:
        """Running totals within visits, of each array of a tree. `carried` ended the last run."""

        def total(values: Array, carried: Array) -> Array:
            before = jnp.where(self.opener < self.at, carried[..., None, :], 0)
            return self._so_far(lambda index: values[..., index, None, :]) + before

        return apart(jax.tree.map(total, apart(values), carried))

    def in_cell(self, marks: Array, cell: Array) -> Array:
        """How many of its visit's events so far share each event's cell, itself among them."""
        before = jnp.maximum(pick(marks, cell) - self.opener, 0).astype(jnp.int32)
        return apart(self._so_far(lambda index: (cell[index] == cell).astype(jnp.int32)) + before)

    def mark(self, marks: Array, cells: list[Array], counts: list[Array], passed: Array) -> Array:
        """A cell's mark is the opener of the last visit there plus that visit's count, so it only rises."""
        return put(marks, cells, [self.opener + count for count in counts], passed, "max")

    def _so_far(self, term: Callable[[int], Array]) -> Array:
        """The sum of `term` over those events of each one's visit that are in the run, up to itself."""
        offset, opened = indices(len(self.opener), 1), self.opener - self.at
        inside = ((opened <= index) & (index <= offset) for index in range(len(offset)))
        return fold(jnp.add, (jnp.where(counts, term(index), 0) for index, counts in enumerate(inside)))
