"""What each account has done, and what is being asked, as the flat arrays that the kernels read."""

from typing import NamedTuple, Self

import numpy as np

from ...data.baskets import DAY
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ..persons.groups import openers

# What a history holds where it is not told: an account is one person, and all of its events are visible.
BLANKS = {
    "person": np.int32(0),
    "certainty": np.float32(1),
    "device": np.int32(UNKNOWN),
    "duration": np.float32(0),
    "rarity_then": np.float32(0),
    "revealed": np.int32(0),
}


class History(NamedTuple):
    """Events by account and time. Account `a` has the events `starts[a]:starts[a + 1]`."""

    starts: np.ndarray
    item: np.ndarray
    day: np.ndarray  # since 1970, with a fraction
    visit: np.ndarray  # the index of the visit's first event
    visit_size: np.ndarray
    previous: np.ndarray  # the item before this one in its visit, or `UNKNOWN`
    person: np.ndarray  # label within the account
    certainty: np.ndarray  # chance that the label is right
    device: np.ndarray  # `UNKNOWN` where blank
    duration: np.ndarray  # in minutes, 0 where blank
    rarity_then: np.ndarray  # 1 / the item's share of all events at about that time, or 0
    revealed: np.ndarray  # a query sees the event if its horizon is at least this

    @classmethod
    def of(
        cls,
        starts: np.ndarray,
        item: np.ndarray,
        seconds: np.ndarray,
        visit: np.ndarray,
        **columns: np.ndarray,
    ) -> Self:
        """From events in that order, with small codes for `visit`. `columns` are any of `BLANKS`."""
        first = openers(visit)
        order, previous = np.argsort(first, kind="stable"), np.empty(len(item), np.int32)
        previous[order] = np.roll(item[order], 1)
        previous[first] = UNKNOWN
        del order
        return cls(
            starts=starts.astype(np.int64),
            item=np.require(item, np.int32, ["C", "W"]),
            day=seconds / DAY,
            visit=first,
            visit_size=np.bincount(first).astype(np.float32)[first],
            previous=previous,
            **{
                name: np.require(columns[name], blank.dtype, ["C", "W"])
                if name in columns
                else np.full(len(item), blank)
                for name, blank in BLANKS.items()
            },
        )


class Asking(NamedTuple):
    """Queries, with what the model has inferred about who asks."""

    account: np.ndarray
    day: np.ndarray  # NaN where not given
    starts: np.ndarray
    items: np.ndarray
    presence: np.ndarray  # [query, label], summing to 1
    taste: np.ndarray  # [query, topic]
    device: np.ndarray  # `UNKNOWN` where not given
    horizon: np.ndarray  # 0 but for training examples, which may see some of the held-out events
    stops: np.ndarray  # whether the log ends at the horizon, as some training examples suppose

    @classmethod
    def of(cls, queries: Queries, presence: np.ndarray, taste: np.ndarray, screen: str = "device") -> Self:
        """Copies with fixed types, so that the kernels are compiled once. `screen` names the device's cue."""
        return cls(
            account=queries.account.astype(np.int32),
            day=queries.time / DAY,
            starts=queries.starts.astype(np.int64),
            items=queries.items.astype(np.int32),
            presence=presence.astype(np.float32, order="C"),
            taste=taste.astype(np.float32, order="C"),
            device=queries.cue(screen).astype(np.int32),
            horizon=np.zeros(len(queries), np.int32),
            stops=np.zeros(len(queries), bool),
        )

    def between(self, first: int, last: int) -> Self:
        """Queries `first:last`. They keep the whole of `items`."""
        if first == 0 and last >= len(self.account):
            return self
        part = slice(first, last)
        starts, presence = self.starts[first : last + 1], self.presence[part]
        return type(self)(
            self.account[part],
            self.day[part],
            starts,
            self.items,
            presence,
            self.taste[part],
            self.device[part],
            self.horizon[part],
            self.stops[part],
        )
