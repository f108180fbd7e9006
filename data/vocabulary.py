"""The map between outside ids and array rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct ids as text, in an object array. An id's code is its position."""

    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.ids)}

    def codes(self, ids: Iterable[object]) -> np.ndarray:
        """Each id's code, or `UNKNOWN`."""
        return np.array([self._code_of.get(str(name), UNKNOWN) for name in ids], np.int32)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """The ids of `codes`, as the user gave them."""
        return self.ids[codes]
