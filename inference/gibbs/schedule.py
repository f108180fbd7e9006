"""What happens in each sweep of a chain, which sweeps are kept, and how long a fit may run."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...models.persons.settings import PersonSettings
from .moves import Round
from .sampler import Sampler
from .start import BONDINGS

SETTLING_SWEEPS, LEARNING_GAP = 50, 10  # of `lda`: before its hyperparameters are drawn, and between draws
WORK_BUDGET, LDA_WORK_BUDGET = 4.2e8, 2e8  # sweeps × the work of one, for each chain of a default fit
FEWEST_SWEEPS, FEWEST_LDA_SWEEPS, MOST_SWEEPS, FIRST_CHECK = 160, 500, 3200, 200
BRIEF_SWEEPS, BRIEF_EVENTS = 360, 800  # a small fit of persons should end at once
WORK_PER_TURN = 45_000  # about that of a draw of α and β, which so never takes most of a sweep
MOST_RECORDS, MOST_LABELS, LABEL_BYTES = 400, 50, 1e8


@dataclass(frozen=True)
class Schedule:
    """A run of so many `sweeps`, whose first half is warm-up."""

    sweeps: int
    topic_passes: int
    split_merge: bool
    has_persons: bool
    whole_draws: int
    label_draws: int
    turns: int = 1  # that the topic passes are taken in, with α and β drawn in between

    @classmethod
    def of(cls, settings: PersonSettings, sampler: Sampler) -> Self:
        """With the sweeps that are asked for, or else with the whole budget."""
        events, has_persons = len(sampler.log), bool(sampler.evidence.seating)
        work = sampler.work(passes := settings.topic_passes)
        budget = max(LDA_WORK_BUDGET / work, FEWEST_LDA_SWEEPS)
        if has_persons:
            budget = np.clip(WORK_BUDGET / work, FEWEST_SWEEPS, BRIEF_SWEEPS + (events / BRIEF_EVENTS) ** 2)
        sweeps = settings.sweeps or int(min(budget, MOST_SWEEPS) // 10 * 10)
        labels = int(np.clip(LABEL_BYTES / events, 5, MOST_LABELS)) if has_persons else 1
        turns = int(np.clip(work // WORK_PER_TURN, 1, (passes + 1) // 2))
        return cls(sweeps, passes, settings.split_merge, has_persons, settings.keep_draws, labels, turns)

    def stages(self) -> list[Self]:
        """Runs that double in length up to this one, so that each is the next one's warm-up."""
        half = replace(self, sweeps=self.warm_up)
        return [*half.stages(), self] if half.sweeps >= FIRST_CHECK else [self]

    @property
    def warm_up(self) -> int:
        return self.sweeps // 2

    def rounds(self, sweep: int) -> list[Round]:
        """Single units move. In the next two sweeps so do tied blocks, and persons split or merge."""
        bonding = BONDINGS[sweep % len(BONDINGS)]
        return [Round(bonding, proposals=int(self.split_merge and bonding > 0))]

    def learns(self, sweep: int) -> bool:
        """Whether hyperparameters are drawn."""
        return self.has_persons or self.records(sweep)

    def records(self, sweep: int) -> bool:
        """Whether the chain's figures are noted."""
        least = min(self.sweeps // 20, LEARNING_GAP) if not self.has_persons else min(self.sweeps // 80, 3)
        settled = self.has_persons or sweep >= min(SETTLING_SWEEPS, self.warm_up)
        return settled and (self.sweeps - 1 - sweep) % max(self.sweeps // MOST_RECORDS, least, 1) == 0

    @cached_property
    def whole_sweeps(self) -> frozenset[int]:
        return self._spread(self.whole_draws)

    @cached_property
    def label_sweeps(self) -> frozenset[int]:
        return self._spread(self.label_draws)

    def _spread(self, count: int) -> frozenset[int]:
        late = range(self.warm_up, self.sweeps)
        places = np.linspace(len(late) - 1, 0, count, endpoint=count >= len(late)).round().astype(int)
        return frozenset(late[place] for place in places)
