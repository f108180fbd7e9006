"""The question that every model answers."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .vocabulary import UNKNOWN


@dataclass(frozen=True, eq=False)
class Queries:
    """Queries in a log's codes. Query `q` has the items `items[starts[q]:starts[q + 1]]` in its visit."""

    account: np.ndarray  # int32, `UNKNOWN` for an account that the log lacks
    time: np.ndarray  # float64 as in the log, NaN where not given
    person: np.ndarray  # int32 label within the account, from 0; `UNKNOWN` where not given
    starts: np.ndarray  # int64
    items: np.ndarray  # int32, oldest first, without the items that the log lacks
    cues: dict[str, np.ndarray] = field(default_factory=dict)  # int32; absent or `UNKNOWN` if not given
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # float; absent or NaN if not given

    def __len__(self) -> int:
        return len(self.account)

    def cue(self, name: str) -> np.ndarray:
        """A cue's codes, which are all `UNKNOWN` if no query gives it."""
        return self.cues[name] if name in self.cues else np.full(len(self), UNKNOWN, np.int32)

    def between(self, first: int, last: int) -> Self:
        """Queries `first:last`."""
        if first == 0 and last >= len(self.account):
            return self
        starts = self.starts[first : last + 1]
        return self.with_visits(slice(first, last), starts - starts[0], self.items[starts[0] : starts[-1]])

    def with_visits(self, which: np.ndarray | slice, starts: np.ndarray, items: np.ndarray) -> Self:
        """The queries at `which`, with these items in their visits."""
        cues = {name: each[which] for name, each in self.cues.items()}
        numbers = {name: each[which] for name, each in self.numbers.items()}
        columns = (self.account[which], self.time[which], self.person[which])
        return type(self)(*columns, starts, items, cues, numbers)
