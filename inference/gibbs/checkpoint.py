"""What a Gibbs fit saves of its chains, so that it can go on after a kill."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...models.persons.draws import Draw
from ...models.persons.stored import arrays_of, draws_of, named
from ..checkpoint import CheckpointFile
from ..job import Job
from .chain import Sampler, State


@dataclass
class Chain:
    """A chain's state, and what has been noted of it."""

    state: State
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    labels: list[np.ndarray] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)


class Checkpoint:
    """The chains in the file that `job.checkpoint` names."""

    def __init__(self, job: Job, sampler: Sampler) -> None:
        self.job, self.sampler = job, sampler
        self.progress = CheckpointFile(job, "sweep", len(sampler.views))

    def resume(self) -> tuple[int, list[Chain]]:
        """The sweeps done, and the chains after them; or 0 and none."""
        done, arrays = self.progress.resume()
        return done, [self._chain(named(arrays, f"{number}/")) for number in range(arrays.get("chains", 0))]

    def save_if_due(self, done: int, chains: list[Chain]) -> None:
        if not self.progress.is_due():
            return
        arrays = {"chains": len(chains)}
        for number, chain in enumerate(chains):
            state = chain.state
            mine = {"person": self.sampler.whole(state.person), "topic": self.sampler.whole(state.topic)}
            mine |= {"labels": np.array(chain.labels), "notes": json.dumps([state.values, chain.figures])}
            mine |= arrays_of(self.job.log, [chain.draws]) if chain.draws else {}
            arrays |= {f"{number}/{name}": each for name, each in mine.items()}
        self.progress.save(done, arrays)

    def _chain(self, arrays: dict[str, np.ndarray]) -> Chain:
        values, figures = json.loads(str(arrays["notes"]))
        draws = draws_of(self.job.log, arrays)[0] if "draw_chain" in arrays else []
        state = self.sampler.start(arrays["person"], arrays["topic"], values)
        return Chain(state, defaultdict(list, figures), list(arrays["labels"]), draws)
