"""What a fitted model offers to `recommend`."""

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ..data.queries import Queries

# Everything a fit has learned, by name. Numbers only, so that loading it runs no code.
Arrays = dict[str, np.ndarray]


class Scorer(Protocol):
    """Built as `Scorer(log, arrays, settings)`, where `settings` is the fit's plain dictionary."""

    def scores(self, queries: Queries) -> np.ndarray:
        """A new [query, item] array, higher first. A row never depends on the other queries."""
        ...

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        """What lifted each of `items` [query, rank], in a few plain words."""
        ...


@runtime_checkable
class JaxScorer(Protocol):
    """A scorer that works in JAX, and can leave its scores on the device."""

    def blocks(self, queries: Queries, rows: int) -> Iterator[tuple[np.ndarray, Any]]:
        """The indices of about `rows` queries at a time, and their `scores` followed by rows of padding."""
        ...
