"""The question that every model answers."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Queries:
    """Queries in a log's codes. Query `q` has the items `items[starts[q]:starts[q + 1]]` in its visit."""

    account: np.ndarray  # int32, `UNKNOWN` for an account that the log lacks
    time: np.ndarray  # float64 as in the log, NaN where not given
    person: np.ndarray  # int32 label within the account, from 0; `UNKNOWN` where not given
    device: np.ndarray  # int32, `UNKNOWN` where not given
    starts: np.ndarray  # int64
    items: np.ndarray  # int32, oldest first, without the items that the log lacks

    def __len__(self) -> int:
        return len(self.account)

    def between(self, first: int, last: int) -> Self:
        """Queries `first:last`."""
        if first == 0 and last >= len(self.account):
            return self
        part, starts = slice(first, last), self.starts[first : last + 1]
        columns = (self.account[part], self.time[part], self.person[part], self.device[part])
        return type(self)(*columns, starts - starts[0], self.items[starts[0] : starts[-1]])
