"""A cell is one fit and its answers. It is saved under a digest of everything that could change it."""

import hashlib
import json
import logging
import platform
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ..api import Fit, fit
from ..data.arrays import log_to_arrays
from ..data.events import EventLog
from ..data.writing import atomic
from ..diagnostics.known import why_not_scored
from ..inference.evaluation.metrics import coverage, diversity, is_repeat, log_probabilities, target_ranks
from ..inference.evaluation.persons import account_scores
from ..models.scorer import Arrays
from ..serving.selection import best_items
from .peers import PEERS, fit_peer
from .protocol import Case

LIBRARIES = (
    *(
        "housemates",
        "numpy",
        "scipy",
        "pandas",
        "pyarrow",
        "numba",
        "jax",
        "jaxlib",
        "numpyro",
        "flax",
        "optax",
    ),
    *(peer.library for peer in PEERS.values()),
)
CODE = ("data/**/*.py", "models/**/*.py", "inference/**/*.py", "serving/**/*.py", "diagnostics/*.py")
OWN_CODE = ("cells.py", "peers.py", "protocol.py")


def run_cell(case: Case, arguments: dict[str, Any], seed: int) -> Arrays:
    """Fit a model to the case's training events, without their known persons, and ask it the questions."""
    given = arguments | {"seed": seed, "repeats": case.protocol.repeats}
    model, clocks = given.pop("model"), (time.perf_counter(), time.process_time())
    with _warnings_only():
        fitted = (fit_peer if model in PEERS else fit)(case.visible, model, **given)
    costs = {"seconds": time.perf_counter() - clocks[0], "cpu_seconds": time.process_time() - clocks[1]}
    return {name: np.array(each) for name, each in costs.items()} | answers(fitted, case)


def answers(fitted: Fit, case: Case) -> Arrays:
    """What the metrics need to know of a fit to `case.visible`."""
    found = _rankings(fitted, case) | {"verdict": np.array(fitted.verdict().grade)}
    return found | (_persons(fitted, case.training) if fitted.traits.persons else {})


def _rankings(fitted: Fit, case: Case) -> Arrays:
    log, ranks, step = case.training, np.empty(len(case.target)), fitted.ranker.at_once
    kind, log_p = fitted.traits.scores, np.full(len(case.target), np.nan)
    lists = np.empty((len(case.queries), min(case.protocol.list_length, len(log.items))), np.int32)
    for first in range(0, len(case.queries), step):
        some = case.queries.between(first, first + step)
        scores = fitted.scores(some)
        if case.protocol.ask == "basket":  # no model is marked down for listing the basket itself
            scores[np.repeat(np.arange(len(some)), np.diff(some.starts)), some.items] = -np.inf
        lists[first : first + step] = best_items(scores, lists.shape[1])[0]
        start, stop = np.searchsorted(case.query, [first, first + step])
        for part in np.array_split(np.arange(start, stop), -(-(stop - start) // step)):
            rows = scores[case.query[part] - first]
            ranks[part] = target_ranks(rows, case.target[part])
            if kind != "score":
                log_p[part] = log_probabilities(rows, case.target[part], kind == "logit")
    return {
        "log_p": np.where(np.isfinite(ranks), log_p, np.nan),
        "rank": ranks,
        "query": case.query,
        "unit": case.unit,
        "repeat": is_repeat(log, case.queries.account[case.query], case.target),
        "coverage": np.array(coverage(lists, len(log.items))),
        "diversity": diversity(lists, log),
    } | ({} if case.person is None else {"person": case.person})


def _persons(fitted: Fit, log: EventLog) -> Arrays:
    found = {"shared_share": np.array(fitted.shared_share()[0])}
    if log.person is None:
        return found
    person = log.person[len(log) - len(fitted.log) :]  # the fit has left out any anonymous events
    told = replace(fitted, log=replace(fitted.log, person=person, persons=log.persons))
    if why_not_scored(told):
        return found
    scores = told.score_persons()
    table = account_scores(told.log.account, person, told.labelling.label.astype(int)).reset_index()
    found |= {name: table[name].to_numpy() for name in table}
    figures = {"accuracy": scores.metrics["accuracy"].mean, "calibration_error": scores.calibration.error}
    return found | {name: np.array(each) for name, each in figures.items()}


@contextmanager
def _warnings_only() -> Iterator[None]:
    logger = logging.getLogger("housemates")
    level = logger.level
    logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


@cache
def versions() -> dict[str, str]:
    """The installed libraries, and a digest of this package's code, which an edited checkout changes."""
    found = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    here = Path(__file__).parent
    files = [path for pattern in CODE for path in sorted(here.parent.glob(pattern))]
    code = b"".join(path.read_bytes() for path in [*files, *(here / name for name in OWN_CODE)])
    return found | {"code": hashlib.sha256(code).hexdigest()}


def log_digest(log: EventLog) -> str:
    """A digest of a log's events and ids, wherever they were read from."""
    digest = hashlib.sha256()
    for name, array in log_to_arrays(replace(log, source={"time": log.source.get("time")})).items():
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class Store:
    """Finished cells, in a folder or nowhere."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def _path(self, folder: Path, identity: dict[str, Any]) -> Path:
        text = json.dumps(identity | {"versions": versions()}, sort_keys=True, default=str)
        return folder / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.npz"

    def read(self, identity: dict[str, Any]) -> Arrays | None:
        """The cell, or None if it is missing or damaged."""
        if self.folder is not None:
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):  # noqa: SIM117
                with self._path(self.folder, identity).open("rb") as file, np.load(file) as saved:
                    return dict(saved)
        return None

    def write(self, identity: dict[str, Any], cell: dict[str, Any]) -> None:
        if self.folder is not None:
            with atomic(self._path(self.folder, identity)) as temporary:
                np.savez(temporary, **cell)
