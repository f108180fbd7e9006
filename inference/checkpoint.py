"""A long fit's progress on disk, so that it can go on after a kill."""

import hashlib
import inspect
import json
import logging
import time
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..data.arrays import events_to_arrays
from ..data.errors import InputError
from ..data.writing import atomic
from ..models.priors import describe
from ..models.scorer import Arrays
from .job import Job
from .processes import ProcessGroup

logger = logging.getLogger("housemates")

INTERVAL = 300  # seconds


class CheckpointFile:
    """The file that `job.checkpoint` names, if any. Every process must make the same calls.

    Only the same log, model, settings, priors and seed take it up, with the same `about` from the method.
    It counts the work done in `unit`s.
    """

    def __init__(self, job: Job, unit: str, about: Any) -> None:
        self.path = None if job.checkpoint is None else Path(job.checkpoint)
        self.unit, self.processes = unit, ProcessGroup.current()
        self.fingerprint = _fingerprint(job, [unit, about]) if self.path else ""
        self.saved_at, self._found = time.monotonic(), _read(self.path) if self.path else {}

    def resume(self) -> tuple[int, Arrays]:
        """The work done, and the arrays saved after it; or 0 and none."""
        arrays, self._found, processes = self._found, {}, self.processes
        done = int(arrays["done"]) if str(arrays.get("fingerprint")) == self.fingerprint else 0
        if processes.total(int(processes.total(done) != done * processes.size)) or not done:
            if arrays:
                logger.info(f"{self.path} is from another fit, so this one starts afresh.")
            return 0, {}
        logger.info(f"Going on from {self.unit} {done:,}, saved in {self.path}.")
        return done, arrays

    def is_due(self) -> bool:
        """Whether it is time to save, by any process's clock."""
        return bool(self.path and self.processes.total(int(time.monotonic() - self.saved_at >= INTERVAL)))

    def save(self, done: int, arrays: dict[str, Any]) -> None:
        assert self.path is not None
        with atomic(self.path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, fingerprint=self.fingerprint, done=done, **arrays)
        self.saved_at = time.monotonic()


def packed(prefix: str, tree: Any) -> Arrays:
    """A tree's leaves, under names to save them by."""
    return {f"{prefix}/{place}": np.asarray(leaf) for place, leaf in enumerate(jax.tree.leaves(tree))}


def unpacked(prefix: str, arrays: Arrays, like: Any) -> Any:
    """The tree that was `packed`, which had the structure of `like`."""
    structure = jax.tree.structure(like)
    return jax.tree.unflatten(
        structure, [arrays[f"{prefix}/{place}"] for place in range(structure.num_leaves)]
    )


def _read(path: Path) -> Arrays:
    if not path.exists():
        return {}
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file))
    except (OSError, ValueError, zipfile.BadZipFile):
        arrays = {}
    if "fingerprint" not in arrays:
        raise InputError(f"{path} is not a checkpoint, or is damaged. Move it away, and fit again.")
    return arrays


def _fingerprint(job: Job, about: Any) -> str:
    priors = None if job.priors is None else describe(job.priors)
    facts = [about, asdict(job.settings), priors, job.seed, len(job.log.items), job.held_out is None]
    digest = hashlib.sha256(json.dumps(facts).encode())
    digest.update(Path(inspect.getfile(job.module)).read_bytes())  # a user's copy may have been edited
    for each in (*events_to_arrays(job.log).values(), job.log.item_category, job.anchors, job.start_labels):
        digest.update(b"none" if each is None else np.ascontiguousarray(each).data)
    return digest.hexdigest()
