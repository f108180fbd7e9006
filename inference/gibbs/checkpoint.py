"""A long fit's progress on disk, so that it can go on after a kill."""

import hashlib
import json
import logging
import time
import zipfile
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from ...data.arrays import NUMERIC
from ...data.errors import InputError
from ...data.writing import atomic
from ...models.persons.draws import Draw
from ...models.persons.stored import arrays_of, draws_of, named
from ...models.priors import describe
from ..job import Job
from .chain import Sampler, State

logger = logging.getLogger("housemates")

INTERVAL = 300  # seconds


@dataclass
class Chain:
    """A chain's state, and what has been noted of it."""

    state: State
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    labels: list[np.ndarray] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)


class Checkpoint:
    """The file that `job.checkpoint` names. Only the same log, settings, priors and seed take it up."""

    def __init__(self, job: Job, sampler: Sampler) -> None:
        assert job.checkpoint is not None
        self.job, self.sampler, self.path = job, sampler, Path(job.checkpoint)
        self.saved_at, self.fingerprint = time.monotonic(), _fingerprint(job, len(sampler.views))

    def resume(self) -> tuple[int, list[Chain]]:
        """The sweeps done, and the chains after them; or 0 and none."""
        arrays, team = self._read(), self.sampler.team
        done = int(arrays["sweeps"]) if str(arrays.get("fingerprint")) == self.fingerprint else 0
        if team.total(int(team.total(done) != done * team.size)) or not done:
            if arrays:
                logger.info(f"{self.path} is from another fit, so this one starts afresh.")
            return 0, []
        logger.info(f"Going on from sweep {done:,}, saved in {self.path}.")
        return done, [self._chain(named(arrays, f"{number}/")) for number in range(arrays["chains"])]

    def save_if_due(self, done: int, chains: list[Chain]) -> None:
        if not self.sampler.team.total(int(time.monotonic() - self.saved_at >= INTERVAL)):
            return
        arrays = {"fingerprint": self.fingerprint, "sweeps": done, "chains": len(chains)}
        for number, chain in enumerate(chains):
            state = chain.state
            mine = {"person": self.sampler.whole(state.person), "topic": self.sampler.whole(state.topic)}
            mine |= {"labels": np.array(chain.labels), "notes": json.dumps([state.values, chain.figures])}
            mine |= arrays_of(self.job.log, [chain.draws]) if chain.draws else {}
            arrays |= {f"{number}/{name}": each for name, each in mine.items()}
        with atomic(self.path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        self.saved_at = time.monotonic()

    def _read(self) -> dict[str, np.ndarray]:
        if not self.path.exists():
            return {}
        try:
            with self.path.open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file))
        except (OSError, ValueError, zipfile.BadZipFile):
            arrays = {}
        if "fingerprint" not in arrays:
            raise InputError(f"{self.path} is not a checkpoint, or is damaged. Move it away, and fit again.")
        return arrays

    def _chain(self, arrays: dict[str, np.ndarray]) -> Chain:
        values, figures = json.loads(str(arrays["notes"]))
        draws = draws_of(self.job.log, arrays)[0] if "draw_chain" in arrays else []
        state = self.sampler.start(arrays["person"], arrays["topic"], values)
        return Chain(state, defaultdict(list, figures), list(arrays["labels"]), draws)


def _fingerprint(job: Job, views: int) -> str:
    about = [
        asdict(job.settings),
        describe(job.priors),
        job.seed,
        views,
        len(job.log.items),
        job.held_out is None,
    ]
    digest = hashlib.sha256(json.dumps(about).encode())
    for each in (*(getattr(job.log, name) for name in NUMERIC), job.anchors, job.start_labels):
        digest.update(b"none" if each is None else np.ascontiguousarray(each).data)
    return digest.hexdigest()
