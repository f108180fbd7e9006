"""The event log that every model reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .vocabulary import Vocabulary

PER_EVENT = ("account", "item", "row", "time", "visit", "device", "person")


@dataclass(frozen=True, eq=False)
class EventLog:
    """Events as integer codes, sorted by account, time, visit and item.

    The order does not depend on the input's, so neither does any fit. `row` points back into the input.
    Anonymous events, kept only for models that can use them, have account `UNKNOWN` and come first.
    """

    accounts: Vocabulary
    items: Vocabulary
    account: np.ndarray  # int32
    item: np.ndarray  # int32
    row: np.ndarray  # int64, counted from 0
    time: np.ndarray | None = None  # float64 seconds since 1970 on the local clock
    visit: np.ndarray | None = None  # int32; no visit spans two accounts, but an account's may interleave
    device: np.ndarray | None = None  # int32, `UNKNOWN` where blank
    person: np.ndarray | None = None  # int32, the known person, `UNKNOWN` where blank
    item_category: np.ndarray | None = None  # int32 for each item, `UNKNOWN` where blank
    visits: Vocabulary | None = None
    devices: Vocabulary | None = None
    persons: Vocabulary | None = None
    categories: Vocabulary | None = None
    source: dict[str, Any] = field(default_factory=dict)  # JSON: columns taken, time rules, rows skipped

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def starts(self) -> np.ndarray:
        """Account `a` has the events `starts[a]:starts[a + 1]`."""
        return np.searchsorted(self.account, np.arange(len(self.accounts) + 1))

    @cached_property
    def has_clock(self) -> bool:
        """Whether times say more than the date."""
        return self.time is not None and len(self) > 0 and bool(np.ptp(self.time % 86400) > 0)

    def take(self, which: np.ndarray) -> Self:
        """The events at a mask or at indices. Vocabularies, and so codes, stay as they are."""
        columns = {name: getattr(self, name) for name in PER_EVENT}
        return replace(self, **{name: each[which] for name, each in columns.items() if each is not None})
