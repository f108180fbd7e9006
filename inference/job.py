"""What `fit` hands to a method, and what it gets back."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from ..data.events import EventLog
from ..data.writing import PathLike
from ..models.scorer import Arrays
from ..models.settings import CheckedSettings

if TYPE_CHECKING:
    from ..models.priors import CheckedPriors

Settings = TypeVar("Settings", bound=CheckedSettings)  # the `Settings` of the model's file


@dataclass(frozen=True, eq=False)
class Job(Generic[Settings]):
    """One fit to be made."""

    log: EventLog
    module: ModuleType  # the model's file, or the user's copy of it
    settings: Settings
    priors: "CheckedPriors | None"  # None for a model that has none
    seed: int = 0
    progress: bool = False
    held_out: EventLog | None = None  # in `log`'s codes; only ever scored
    start_labels: np.ndarray | None = None  # [event] persons to start from, `UNKNOWN` where free
    anchors: np.ndarray | None = None  # [event] known persons, counted from 0 in each account, or `UNKNOWN`
    checkpoint: PathLike | None = None  # where a long fit keeps its progress

    def __post_init__(self) -> None:
        if self.priors is not None:
            object.__setattr__(self, "priors", self.priors.for_cues(self.log.cues))


@dataclass(frozen=True, eq=False)
class Outcome:
    """A trained model that is not Bayesian. The Bayesian methods return a `Sample`."""

    arrays: Arrays
    curves: dict[str, np.ndarray] = field(default_factory=dict)  # [step], such as `loss`


def solve(job: Job) -> Outcome:
    """Fit a model that learns in one step of its own."""
    return Outcome(job.module.learn(job.log, job.settings))
