"""What each account has done, and what is being asked, as the flat arrays that the kernels read."""

from typing import NamedTuple, Self

import numpy as np

from ...data.baskets import DAY
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN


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
    revealed: np.ndarray  # a query sees the event if its horizon is at least this

    @classmethod
    def of(
        cls,
        starts: np.ndarray,
        item: np.ndarray,
        seconds: np.ndarray,
        visit: np.ndarray,
        person: np.ndarray | None = None,
        certainty: np.ndarray | None = None,
    ) -> Self:
        """From events in that order, with any codes for `visit`. By default an account is one person."""
        _, first, codes, sizes = np.unique(visit, return_index=True, return_inverse=True, return_counts=True)
        order = np.argsort(codes, kind="stable")
        previous = np.empty(len(item), np.int32)
        previous[order] = np.roll(item[order], 1)
        previous[first] = UNKNOWN
        return cls(
            starts=starts.astype(np.int64),
            item=item.astype(np.int32),
            day=seconds / DAY,
            visit=first[codes].astype(np.int32),
            visit_size=sizes[codes].astype(np.float32),
            previous=previous,
            person=np.zeros(len(item), np.int32) if person is None else person.astype(np.int32),
            certainty=np.ones(len(item), np.float32) if certainty is None else certainty.astype(np.float32),
            revealed=np.zeros(len(item), np.int32),
        )


class Asking(NamedTuple):
    """Queries, with what the model has inferred about who asks."""

    account: np.ndarray
    day: np.ndarray  # NaN where not given
    starts: np.ndarray
    items: np.ndarray
    presence: np.ndarray  # [query, label], summing to 1
    taste: np.ndarray  # [query, topic]
    horizon: np.ndarray  # 0 but for training examples, which may see some of the held-out events

    @classmethod
    def of(cls, queries: Queries, presence: np.ndarray, taste: np.ndarray) -> Self:
        """Copies with fixed types, so that the kernels are compiled once."""
        return cls(
            account=queries.account.astype(np.int32),
            day=queries.time / DAY,
            starts=queries.starts.astype(np.int64),
            items=queries.items.astype(np.int32),
            presence=presence.astype(np.float32, order="C"),
            taste=taste.astype(np.float32, order="C"),
            horizon=np.zeros(len(queries), np.int32),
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
            self.horizon[part],
        )
