"""What happens in each sweep of a chain, and which sweeps are kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...models.persons.settings import PersonSettings
from .moves import Round
from .sampler import Sampler
from .start import BONDINGS

SETTLING_SWEEPS = 50  # of `lda`, before its hyperparameters are drawn
EVENT_BUDGET = 1e7  # sweeps × events of a default fit of persons
FEWEST_SWEEPS, MOST_SWEEPS = 100, 600
LDA_FACTOR, TIES_FACTOR = 5, 0.6  # a sweep costs less with no persons, and more with ties
MOST_RECORDS, MOST_LABELS, LABEL_BYTES = 300, 50, 1e8


@dataclass(frozen=True)
class Schedule:
    sweeps: int
    topic_passes: int
    split_merge: bool
    has_persons: bool
    whole_draws: int
    label_draws: int
    every_sweep: bool = False  # whether any may be kept, as when no hyperparameter is drawn

    @classmethod
    def of(cls, settings: PersonSettings, sampler: Sampler) -> Self:
        events, has_persons = len(sampler.log), bool(sampler.evidence.seating)
        factor = LDA_FACTOR if not has_persons else 2
        sweeps = settings.sweeps or int(
            round(factor * np.clip(EVENT_BUDGET / events, FEWEST_SWEEPS, MOST_SWEEPS), -1)
        )
        labels = int(np.clip(LABEL_BYTES / events, 5, MOST_LABELS)) if has_persons else 1
        return cls(
            sweeps,
            settings.topic_passes,
            settings.split_merge,
            has_persons,
            settings.keep_draws,
            labels,
        )

    @property
    def warm_up(self) -> int:
        return self.sweeps // 2

    def rounds(self, sweep: int) -> list[Round]:
        """Single units move, and then any larger blocks. Most splits and merges are needed early."""
        proposals = self.split_merge * (2 if sweep < self.warm_up / 2 else 1)
        return [Round(BONDINGS[sweep % len(BONDINGS)], proposals=proposals)]

    def learns(self, sweep: int) -> bool:
        """Whether hyperparameters are drawn, and the chain's figures noted."""
        every = max(self.sweeps // MOST_RECORDS, 1 if self.has_persons else min(self.sweeps // 20, 10), 1)
        settled = self.has_persons or sweep >= min(SETTLING_SWEEPS, self.warm_up)
        return settled and (self.sweeps - 1 - sweep) % every == 0

    @cached_property
    def whole_sweeps(self) -> frozenset[int]:
        return self._spread(self.whole_draws)

    @cached_property
    def label_sweeps(self) -> frozenset[int]:
        return self._spread(self.label_draws)

    def _spread(self, count: int) -> frozenset[int]:
        noted = [
            sweep for sweep in range(self.warm_up, self.sweeps) if self.every_sweep or self.learns(sweep)
        ]
        places = np.linspace(len(noted) - 1, 0, count, endpoint=count >= len(noted)).round().astype(int)
        return frozenset(noted[place] for place in places)
