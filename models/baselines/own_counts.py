"""What the account has had most often, and then what is popular."""

from dataclasses import dataclass

import numpy as np

from ...data.baskets import rows_of
from ...data.events import EventLog
from ...data.queries import Queries
from ..scorer import Arrays
from ..settings import CheckedSettings
from .base import POPULAR, Baseline, popularity_of


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """There are none."""


def learn(log: EventLog, settings: Settings) -> Arrays:
    """Count each item's events. The accounts' own counts come from the log, which a fit keeps."""
    return popularity_of(log)


class Scorer(Baseline):
    """An item scores the account's events with it, plus a fraction under 1 that grows with its popularity."""

    def scores(self, queries: Queries) -> np.ndarray:
        scores = rows_of(self.counts, queries.account).toarray()
        scores += (self.popularity / (2 * self.popularity.max())).astype(np.float32)
        return scores

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        counts = np.take_along_axis(rows_of(self.counts, queries.account).toarray(), items, 1).astype(int)
        words = {0: POPULAR, 1: "had once before"}
        return [[words.get(count, f"had {count} times before") for count in row] for row in counts]
