"""`label`: its memory and growth, its gain from a second worker, and its accuracy beside a joint fit."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...api import fit
from ...data.events import EventLog
from ...data.simulate import simulate_log
from ...data.vocabulary import UNKNOWN
from ...data.writing import write_table
from ...inference.evaluation.persons import person_metrics
from ...models.catalog import traits_of
from .measuring import Row, Workload, run_command

logger = logging.getLogger("housemates")

EVENTS, FILES = 2e7, 10
PER_ACCOUNT, ITEMS, SAMPLE = 105, 20_000, 1000
ONE_CHAIN = ("--chains", 1)  # the chains run one after another, so more would only multiply the times


def label(workload: Workload) -> Iterator[Row]:
    """Whole processes, on simulated files that each have some events of every account."""
    models = [each for each in workload.models if traits_of(each).persons]
    if not models:
        return
    model = "household" if "household" in models else models[0]
    brief = {"sweeps": 20} if workload.size < 1 else {}
    with tempfile.TemporaryDirectory() as scratch:
        small, large, saved = (Path(scratch, each) for each in ("small", "large", "model.nc"))
        names = {
            path: _write_log(path, workload, EVENTS / share) for path, share in ((small, 10), (large, 1))
        }
        sample = workload.scaled(SAMPLE, 20)
        words = ("--model", model, "--sample", sample, *(f"--{name}={each}" for name, each in brief.items()))
        taken, memory = run_command("fit", large, "-o", saved, *words)
        yield Row(names[large], f"fit --sample {sample}, {model}", "seconds", taken)
        yield Row(names[large], f"fit --sample {sample}, {model}", "MB at peak", memory / 1e6)
        _write_log(tiny := Path(scratch, "tiny"), workload, 0)
        run_command("label", saved, tiny, "-o", Path(scratch, "compiled"), "--lists")
        tenth = np.nan
        for path, name in names.items():
            taken, memory = run_command("label", saved, path, "-o", f"{path}-labelled", *ONE_CHAIN)
            yield Row(
                name, "label, one chain", "seconds", taken, "a tenth of the events" * (path == large), tenth
            )
            yield Row(name, "label, one chain", "MB at peak", memory / 1e6)
            tenth = taken
        taken, memory = run_command(
            "label", saved, small / "0.parquet", "-o", Path(scratch, "all"), "--lists"
        )
        yield Row(f"a tenth of {names[small]}", "label, all chains, with lists", "seconds", taken)
        yield Row(f"a tenth of {names[small]}", "label, all chains, with lists", "MB at peak", memory / 1e6)
        if find_spec("distributed"):
            yield from _on_dask(names[small], saved, small)
        else:
            logger.warning("Dask is not installed, so `label --scheduler` is not timed.")
    name, log = workload.real or workload.simulated(8e4)
    if log.person is not None and len(log.accounts) > 1:
        yield _accuracy(name, log, model, brief)


def _write_log(folder: Path, workload: Workload, events: float) -> str:
    events = max(round(events * workload.size), 1000)
    items = min(ITEMS, workload.scaled(EVENTS) // 100 + 10)
    log = replace(simulate_log(events // PER_ACCOUNT, events=events, items=items), person=None, visit=None)
    assert log.time is not None
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.argsort(log.time), FILES)):
        write_table(log.take(rows).to_frame(), folder / f"{number}.parquet")
    return f"simulated, {events:,} events"


def _on_dask(name: str, saved: Path, events: Path) -> Iterator[Row]:
    """Each worker is a process with one thread, on loopback. A first job has loaded its compiled code."""
    from distributed import LocalCluster

    one = np.nan
    for workers in (1, 2):
        output = f"{events}-{workers}"
        options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
        options |= {"local_directory": f"{output}-dask", "silence_logs": logging.CRITICAL}
        cluster: Any = LocalCluster(n_workers=workers, threads_per_worker=1, **options)
        with cluster:
            words = ("--scheduler", cluster.scheduler_address, *ONE_CHAIN)
            run_command("label", saved, events / "0.parquet", "-o", f"{output}-first", *words)
            taken, _ = run_command("label", saved, events, "-o", output, *words)
        work = f"label, one chain, {workers} Dask worker" + "s" * (workers > 1)
        yield Row(name, work, "jobs an hour", 3600 / taken, "one worker" * (workers > 1), 3600 / one)
        local = list(Path(f"{events}-labelled").rglob("*.parquet"))
        same = [each.read_bytes() == Path(output, *each.parts[-2:]).read_bytes() for each in local]
        yield Row(name, work, "files equal to a local job's", sum(same), "all files", len(same))
        one = taken


def _accuracy(name: str, log: EventLog, model: str, brief: dict) -> Row:
    """The mean ARI of every other account, labelled by a fit of the rest, and in a fit of all."""
    events = log.to_frame().reset_index(drop=True)
    persons = events.pop("person")
    unseen = pd.factorize(events["account"])[0] % 2 == 1
    reading = {"cues": sorted(log.cues.keys() - {"device"}), "numbers": list(log.numbers)}
    joint = fit(events, model, **reading, **brief).assign()[unseen]
    apart = fit(events[~unseen], model, **reading, **brief).label(events[unseen])
    account, truth = (pd.factorize(each[unseen])[0] for each in (events["account"], persons))
    known = truth != UNKNOWN
    ours, theirs = (
        person_metrics(account[known], truth[known], np.asarray(each["person"])[known])["ari"].mean
        for each in (apart, joint)
    )
    return Row(name, f"label of accounts never seen, {model}", "ARI", ours, "a joint fit", theirs)
