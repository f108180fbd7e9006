"""The event log that every model reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .times import zone
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd

PER_EVENT = ("account", "item", "row", "time", "fold", "visit", "person", "quantity")
UNDONE_ROWS = "undone_rows"  # in the `source` of events for `update`, which keep their cancelled orders
VOCABULARIES = {
    "account": "accounts",
    "item": "items",
    "visit": "visits",
    "category": "categories",
    "person": "persons",
}


@dataclass(frozen=True, eq=False)
class Cue:
    """A categorical column that says something about who made each event, such as the device."""

    codes: np.ndarray  # [event] int32, `UNKNOWN` where blank
    vocabulary: Vocabulary


@dataclass(frozen=True, eq=False)
class Catalogue:
    """What is on offer, whether or not it has events. The lists run in step, and "" is a blank."""

    items: list[str]
    titles: list[str]
    categories: list[str]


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
    fold: np.ndarray | None = None  # bool, true on the second pass through an hour when clocks go back
    visit: np.ndarray | None = None  # int32; no visit spans two accounts, but an account's may interleave
    person: np.ndarray | None = None  # int32, the known person, `UNKNOWN` where blank
    quantity: np.ndarray | None = None  # float32, NaN where blank; only returns depend on it
    cues: dict[str, Cue] = field(default_factory=dict)  # such as `device`
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # float64, NaN where blank; `duration` in s
    item_category: np.ndarray | None = None  # int32 for each item, `UNKNOWN` where blank
    visits: Vocabulary | None = None  # an id that two accounts use is listed once for each
    persons: Vocabulary | None = None
    categories: Vocabulary | None = None
    catalogue: Catalogue | None = None  # `items` and `item_category` then cover it
    returns: "EventLog | None" = None  # in codes of their own, with the purchases that they cancelled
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
        if "has_clock" in self.source:  # of the log that a model with no accounts was fitted to
            return self.source["has_clock"]
        if self.time is None or not len(self):
            return False
        return any(np.ptp(times % 86400) > 0 for times in (self.time[:1000], self.time))  # a few mostly tell

    @cached_property
    def last_time(self) -> float:
        """The newest event's time, NaN if there is none."""
        return float(self.time.max()) if self.time is not None and len(self) else np.nan

    @cached_property
    def titles(self) -> np.ndarray | None:
        """Each item's title in the catalogue, or ""; None if there are no titles."""
        if self.catalogue is None or not any(self.catalogue.titles):
            return None
        titles = np.full(len(self.items), "", object)
        titles[self.items.codes(self.catalogue.items)] = self.catalogue.titles
        return titles

    def take(self, which: np.ndarray) -> Self:
        """The events at a mask or at indices. Vocabularies, and so codes, stay as they are."""
        columns = {name: each[which] for name in PER_EVENT if (each := getattr(self, name)) is not None}
        cues = {name: Cue(cue.codes[which], cue.vocabulary) for name, cue in self.cues.items()}
        return replace(self, **columns, cues=cues, numbers=self.numbers_at(which))

    def cues_at(self, which: np.ndarray) -> dict[str, np.ndarray]:
        """Each cue's codes at some events, as `Queries` hold them."""
        return {name: cue.codes[which] for name, cue in self.cues.items()}

    def numbers_at(self, which: np.ndarray) -> dict[str, np.ndarray]:
        """Each numeric column at some events, as `Queries` hold them."""
        return {name: each[which] for name, each in self.numbers.items()}

    def id_columns(self) -> dict[str, tuple[np.ndarray, Vocabulary]]:
        """The codes for each event, and their vocabulary, of every column of ids that the log has."""
        category = None if self.item_category is None else self.item_category[self.item]
        codes = {name: category if name == "category" else getattr(self, name) for name in VOCABULARIES}
        return {
            name: (each, getattr(self, VOCABULARIES[name]))
            for name, each in codes.items()
            if each is not None
        } | {name: (cue.codes, cue.vocabulary) for name, cue in self.cues.items()}

    def timestamps(self, seconds: np.ndarray, fold: np.ndarray | None = None) -> "pd.DatetimeIndex":
        """Times on the log's clock, for output. They carry the `timezone` that it was read with."""
        import pandas as pd

        times = pd.DatetimeIndex(np.round(np.asarray(seconds, float) * 1e6).astype("datetime64[us]"))
        name = self.source.get("time", {}).get("timezone")
        first_pass = np.ones(len(times), bool) if fold is None else ~fold
        return times.tz_localize(name and zone(name), ambiguous=first_pass, nonexistent="shift_forward")

    def to_frame(self) -> "pd.DataFrame":
        """The events in the input's order, with ids as they came, indexed by `row`."""
        import pandas as pd

        log = self.take(np.argsort(self.row, kind="stable"))
        columns = {name: names.labels(codes) for name, (codes, names) in log.id_columns().items()}
        frame = pd.DataFrame(columns | log.numbers, index=log.row)
        if log.time is not None:
            frame.insert(2, "time", log.timestamps(log.time, log.fold))
        return frame
