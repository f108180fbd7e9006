"""What a fitted model offers to `recommend`."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..data.queries import Queries

# Everything a fit has learned, by name. Numbers only, so that loading it runs no code.
Arrays = dict[str, np.ndarray]


class Exclusions(NamedTuple):
    """What some queries may not list. Each of the three kinds is off if its items are empty."""

    had_row: np.ndarray  # [query] a row of a sparse matrix, or `UNKNOWN`
    had_starts: np.ndarray
    had_items: np.ndarray  # sorted in each row
    visit_starts: np.ndarray  # [query + 1]
    visit_items: np.ndarray
    banned: np.ndarray  # [item] whether no query may list it


class Scorer(Protocol):
    """Built as `Scorer(log, arrays, settings)`, where `settings` is the fit's plain dictionary."""

    def scores(self, queries: Queries) -> np.ndarray:
        """A new [query, item] array, higher first. A row never depends on the other queries."""
        ...

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        """What lifted each of `items` [query, rank], in a few plain words."""
        ...


@runtime_checkable
class Lister(Protocol):
    """A scorer that makes lists faster than they could be chosen from its `scores`."""

    def fill_lists(
        self, queries: Queries, exclusions: Exclusions, items: np.ndarray, scores: np.ndarray
    ) -> None:
        """Fill `items` [query, rank] and their `scores`, with the very lists that would be chosen."""
        ...


@runtime_checkable
class JaxScorer(Protocol):
    """A scorer that can also work in JAX, and leave its scores on the device."""

    def blocks(self, queries: Queries, rows: int) -> Iterator[tuple[np.ndarray, Any]]:
        """The indices of about `rows` queries at a time, and their `scores` to within rounding, padded."""
        ...

    def scores_of(self, queries: Queries, items: np.ndarray) -> np.ndarray:
        """The cells `items` [query, candidate] of `scores`."""
        ...
