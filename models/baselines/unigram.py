"""Popularity: one list for everyone (eq. 13 of Kabutoya et al.)."""

from dataclasses import dataclass

import numpy as np

from ...data.events import EventLog
from ...data.queries import Queries
from ..scorer import Arrays
from ..settings import CheckedSettings
from .base import POPULAR, Baseline, popularity_of


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """There are none."""


def learn(log: EventLog, settings: Settings) -> Arrays:
    """Count each item's events."""
    return popularity_of(log)


class Scorer(Baseline):
    """An item scores its share of all events."""

    def scores(self, queries: Queries) -> np.ndarray:
        return np.tile(self.popularity.astype(np.float32), (len(queries), 1))

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        return np.full(items.shape, POPULAR).tolist()
