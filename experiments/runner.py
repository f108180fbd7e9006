"""Run an experiment: every model on every seed, resuming from the cells that are already saved."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..data.errors import InputError
from ..data.summary import describe
from ..data.writing import PathLike
from ..models.scorer import Arrays
from .cells import Store, log_digest, run_cell
from .definition import Entry, Experiment, Table, data_of, experiment_of, read_table, resolved
from .measures import metric_named
from .peers import PEERS
from .protocol import Case, Trial
from .results import Record, Results
from .studies import StudyResults, run_study

logger = logging.getLogger("housemates")


def experiment(
    source: PathLike | Mapping[str, Any],
    folder: PathLike | None = None,
    *,
    events: Any = None,
    seeds: int | list[int] | None = None,
    quick: bool = False,
    progress: bool = False,
    **reading: Any,
) -> Results | StudyResults:
    """Run an experiment: every model on every seed.

    Args:
        source: A shipped experiment's name, a TOML file, or a dictionary of the same shape.
        folder: Where to write the results. A second run with the same folder resumes.
        events: A frame, path or log, in place of the experiment's data.
        seeds: A count or a list, in place of the experiment's.
        quick: Make a tiny run, on simulated data unless `events` are given.
        progress: Show a progress bar.
        **reading: How to read the events.

    Returns:
        The results: print them, or use `tidy`.

    Example:
        >>> results = housemates.experiment({"models": ["unigram"], "metrics": ["log_p"]}, events=events)
        >>> results.tidy[["model", "metric", "verdict"]].values.tolist()
        [['unigram', 'log_p', 'unchecked']]
    """
    table = read_table(source) | ({} if seeds is None else {"seeds": seeds})
    if "study" in table:
        _make(folder)
        results = run_study(table, events, reading, quick, progress)
    else:
        defined = experiment_of(table, data_of(table, events, reading, quick), quick)
        results = Runner(defined, folder, progress).finish()
    if folder is not None:
        results.write(Path(folder))
    return results


def _make(folder: PathLike | None, *inner: str) -> Path | None:
    if folder is None:
        return None
    try:
        Path(folder, *inner).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {str(error.strerror).lower()}.") from None
    return Path(folder, *inner)


class Runner:
    """The state of one pass over an experiment's cells."""

    def __init__(self, defined: Experiment, folder: PathLike | None, progress: bool) -> None:
        self.defined, self.log = defined, defined.data.load(defined.seeds[0])
        for line in describe(self.log):
            logger.log(logging.WARNING if line.startswith("Skipped") else logging.INFO, line)
        self.store, self.digests = Store(_make(folder, "cells")), {}
        self.failures: list[str] = []
        self.notes: list[str] = []
        self.reused = 0
        self.entries = [entry for entry in defined.entries if self._is_installed(entry)]
        fits = sum(len(entry.candidates) + (len(entry.candidates) > 1) for entry in self.entries)
        self.bar = tqdm(total=fits * len(defined.seeds), desc="fits", unit="fit", disable=not progress)

    def _is_installed(self, entry: Entry) -> bool:
        for _, arguments in entry.candidates:
            if (peer := PEERS.get(arguments["model"])) and find_spec(peer.library) is None:
                self.notes.append(f"{entry.label} was not run: pip install 'housemates[peers]' adds it.")
                logger.warning(self.notes[-1])
                return False
        return True

    def finish(self) -> Results:
        """Run a seed at a time, so that an interrupted run has every model on its first seeds."""
        records = []
        with self.bar:
            for seed in self.defined.seeds:
                if self.defined.data.is_simulated:
                    self.log = self.defined.data.load(seed)
                self.digests[seed], trial = log_digest(self.log), None
                for entry in self.entries:
                    if trial is None or trial.protocol != entry.protocol:
                        trial = Trial(self.log, entry.protocol, seed)
                    if record := self._record(entry, trial):
                        records.append(record)
        if self.reused:
            logger.info(f"Fits reused from an earlier run: {self.reused}.")
        return Results(self.defined, records, self.digests, self.failures, self.notes)

    def _record(self, entry: Entry, trial: Trial) -> Record | None:
        choice, arguments = entry.candidates[0]
        if len(entry.candidates) > 1:
            merits = [self._merit(entry, trial, each) for _, each in entry.candidates]
            if np.isnan(merits).all():
                return None
            choice, arguments = entry.candidates[int(np.nanargmax(merits))]
        cell = self._cell(entry, trial, "test", arguments)
        return None if cell is None else Record(entry, trial.seed, choice, cell, trial.sizes)

    def _merit(self, entry: Entry, trial: Trial, arguments: Table) -> float:
        cell, metric = self._cell(entry, trial, "validation", arguments), metric_named(self.defined.choose_by)
        if cell is None:
            return np.nan
        if (found := metric.values(cell)) is None:
            raise InputError(f"{self.defined.choose_by} does not apply to {entry.label}. Change `choose_by`.")
        return metric.sign * float(found[0].mean())

    def _cell(self, entry: Entry, trial: Trial, part: str, arguments: Table) -> Arrays | None:
        self.bar.set_postfix_str(f"seed {trial.seed}, {entry.label}")
        identity = {"data": self.digests[trial.seed], "protocol": asdict(trial.protocol), "part": part}
        identity |= {"seed": trial.seed, "fit": resolved(arguments)}
        cell = self.store.read(identity)
        if cell is not None:
            self.reused += 1
        else:
            case: Case = getattr(trial, part)
            try:
                cell = run_cell(case, arguments, trial.seed)
            except Exception as error:  # whatever stops one model must not cost the others' results
                cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                self.failures.append(f"{entry.label} failed on seed {trial.seed} ({part}). {cause}")
                logger.warning(self.failures[-1])
            else:
                self.store.write(identity, cell)
        self.bar.update()
        return cell
