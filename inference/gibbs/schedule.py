"""What happens in each sweep of a chain, and which sweeps are kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

# On random topics, persons and hyperparameters would learn that nothing differs.
SETTLING_PASSES, SETTLING_SWEEPS = 25, 50  # in the first sweep of a model of persons, and sweeps of `lda`
EVENT_BUDGET = 1e7  # sweeps × events of a default fit of persons
FEWEST_SWEEPS, MOST_SWEEPS = 100, 600
LDA_FACTOR, VISITS_FACTOR = 5, 0.6  # a sweep costs less with no persons, and more with visits
MOST_RECORDS, MOST_LABELS, LABEL_BYTES = 300, 50, 1e8


@dataclass(frozen=True)
class Schedule:
    sweeps: int
    topic_passes: int
    split_merge: bool
    has_persons: bool
    whole_draws: int
    label_draws: int

    @classmethod
    def of(cls, settings: Any, events: int, has_persons: bool, has_visits: bool) -> Self:
        factor = LDA_FACTOR if not has_persons else VISITS_FACTOR if has_visits else 1
        usual = factor * np.clip(EVENT_BUDGET / events, FEWEST_SWEEPS, MOST_SWEEPS)
        sweeps = settings.sweeps or int(round(usual, -1))
        labels = int(np.clip(LABEL_BYTES / events, 5, MOST_LABELS)) if has_persons else 1
        return cls(
            sweeps, settings.topic_passes, settings.split_merge, has_persons, settings.keep_draws, labels
        )

    @property
    def warm_up(self) -> int:
        return self.sweeps // 2

    def passes(self, sweep: int) -> int:
        return max(self.topic_passes, SETTLING_PASSES if sweep == 0 and self.has_persons else 0)

    def proposals(self, sweep: int) -> int:
        """Splits or merges in each account: most are needed while persons are still being found."""
        return 0 if not self.split_merge else 2 if sweep < self.warm_up / 2 else 1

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
        noted = [sweep for sweep in range(self.warm_up, self.sweeps) if self.learns(sweep)]
        places = np.linspace(len(noted) - 1, 0, count, endpoint=count >= len(noted)).round().astype(int)
        return frozenset(noted[place] for place in places)
