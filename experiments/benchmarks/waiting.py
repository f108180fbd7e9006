"""What users wait for: queries, whole commands, and fits of large logs."""

import tempfile
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial
from itertools import repeat, starmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...api import fit, load
from ...data.building import compact
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.simulate import simulate
from ...data.vocabulary import UNKNOWN
from ...data.writing import write_table
from ...models.baselines.base import counts_of
from ...models.catalog import resolve, traits_of
from ...serving.ranking import LARGE_QUERIES, has_accelerator
from ..peers import AlsSettings, LdaSettings, implicit_model, tomotopy_model
from .measuring import Row, Workload, run_command, run_python, seconds

SINGLES = 200
DENIED = 20  # items, by a query with filters
SMALL_LOG, EXPORT = 3000, 15_000  # events
# The models that an accelerator ranks
DENSE = ("lda", "shared-account", "fixed-persons", "attention-fm", "bfm")


def serving(workload: Workload) -> Iterator[Row]:
    """The top 10 for every account at the log's last moment, and for one query at a time, in each shape."""
    name, log = workload.main()
    log = compact(log)
    peer, counts, queries = _serving_case(workload, log)
    account, few = queries.account, queries.account[: workload.scaled(SINGLES)]
    at = None if log.time is None else log.timestamps(queries.time[:1])[0]
    visits = log.items.ids[np.random.default_rng(0).choice(log.item, (len(few), 3))].tolist()
    none, filters = [()] * len(few), {"new_only": True, "deny": log.items.ids[1 : 1 + DENIED].tolist()}
    shapes = {
        "one query": (at, none, {}),
        "one query, three items": (at, visits, {}),
        "one query, no time": (None, none, {}),
        "one query, three items, no time": (None, visits, {}),
        "one query, three items, filters": (at, visits, filters),
        "one query, no time, filters": (None, none, filters),
    }
    batch = len(account) / seconds(lambda: peer.recommend(account, counts[account], N=10))
    single = 1e6 * seconds(lambda: [peer.recommend(each, counts[each], N=10) for each in few]) / len(few)
    for model in workload.models:
        # Short training leaves the cost of a query as it is, but might leave `basket` without its network.
        brief = _taken_by(model, sweeps=workload.scaled(20), epochs=1 if model in DENSE else None)
        fitted = fit(log, model, **brief)
        ours = len(account) / seconds(partial(fitted.rank, queries, 10))
        yield Row(name, f"{model}, batch", "queries a second", ours, "implicit", batch)
        for shape, (time, items, options) in shapes.items():
            asked = list(zip(log.accounts.ids[few], repeat(time), items))
            top = partial(fitted.top_items, **options)
            ours = seconds(lambda top=top, asked=asked: list(starmap(top, asked)))
            yield Row(name, f"{model}, {shape}", "µs", 1e6 * ours / len(few), "implicit", single)
    if set(workload.models) & set(DENSE):
        yield from large_catalogue(workload)


def _taken_by(model: str, **settings: Any) -> dict[str, Any]:
    """Those of `settings` that the model has."""
    names = {each.name for each in fields(resolve(traits_of(model).module).Settings)}
    return {name: value for name, value in settings.items() if name in names}


def _flags(model: str, **settings: Any) -> list[Any]:
    return [word for name, value in _taken_by(model, **settings).items() for word in (f"--{name}", value)]


def large_catalogue(workload: Workload) -> Iterator[Row]:
    """Batches over many items. With an accelerator, also beside batches that are too small to go to it."""
    log = compact(workload.simulated(2e6, items=100_000)[1])
    peer, counts, queries = _serving_case(workload, log)
    name, count, step = f"simulated, {len(log.items):,} items", len(queries), LARGE_QUERIES - 1
    theirs = seconds(lambda: peer.recommend(queries.account, counts[queries.account], N=10), 1)
    small = [queries.between(first, first + step) for first in range(0, count, step)]
    few, held = queries.between(0, min(count, 1000)), np.random.default_rng(0).choice(log.item, 3000)
    under_way = replace(few, starts=3 * np.arange(len(few) + 1), items=held[: 3 * len(few)])
    for model in (each for each in workload.models if each in DENSE):
        brief = _taken_by(model, sweeps=4, topics=64, chains=1, epochs=1)
        rank = fit(log, model, repeats=False, **brief).rank
        row = Row(name, f"{model}, batch", "queries a second", count / seconds(partial(rank, queries), 2))
        yield row._replace(peer="implicit", theirs=count / theirs)
        if traits_of(model).completes:
            taken = seconds(partial(rank, under_way), 2)
            work = f"{model}, batch, three items"
            yield Row(name, work, row.unit, len(under_way) / taken, "implicit", count / theirs)
        if has_accelerator():
            taken = seconds(lambda rank=rank: [rank(each) for each in small], 1)
            yield row._replace(peer="ours, in small batches", theirs=count / taken)


def _serving_case(workload: Workload, log: EventLog) -> tuple[Any, sparse.csr_matrix, Queries]:
    """implicit's model and counts, and queries for the accounts in turn at the log's last moment."""
    peer, counts = implicit_model(log, AlsSettings(iterations=2), 0), sparse.csr_matrix(counts_of(log))
    account = np.resize(np.arange(len(log.accounts), dtype=np.int32), workload.scaled(10_000, SINGLES))
    nobody, when = np.full(len(account), UNKNOWN, np.int32), np.nan if log.time is None else log.time.max()
    queries = Queries(
        account, np.full(len(account), when), nobody, np.zeros(len(account) + 1, np.int64), nobody[:0]
    )
    return peer, counts, queries


def commands(workload: Workload) -> Iterator[Row]:
    """Whole processes, with whatever compiled code is already cached, and the same work from Python."""
    name, log = workload.main()
    model = "household" if "household" in workload.models else workload.models[0]
    with tempfile.TemporaryDirectory() as scratch:
        events, old, new, small, saved, out = (
            Path(scratch, each) for each in ("all.csv", "old.csv", "new.csv", "small.csv", "model.nc", "out")
        )
        frame = replace(log, person=None).to_frame().sort_values("time", kind="stable")
        cut = len(frame) * 9 // 10
        for part, path in ((frame, events), (frame[:cut], old), (frame[cut:], new), (frame[:100], small)):
            write_table(part, path)
        pandas = min(run_python("-c", "import pandas")[0] for _ in range(3))
        for words in (["--help"], ["inspect", small]):
            ours = min(run_command(*words)[0] for _ in range(3))
            yield Row("100 events", str(words[0]), "seconds", ours, "import pandas", pandas)
        if "household" in workload.models:
            yield from small_fits(workload, Path(scratch), pandas)

        peer, sweeps = tomotopy_model(log, LdaSettings(80), 0), workload.scaled(1000)
        theirs = seconds(lambda: peer.train(sweeps, workers=1), 1)
        brief = _flags(model, sweeps=4) if workload.size < 1 else []
        ours, memory = run_command("fit", events, "-o", saved, "--model", model, *brief)
        yield Row(name, f"fit, {model}", "seconds", ours, f"tomotopy, {sweeps:,} sweeps, one thread", theirs)
        yield Row(name, f"fit, {model}", "MB at peak", memory / 1e6)
        if workload.size < 1:
            return
        fitted, account = load(saved), log.accounts.ids[0]
        yield Row(name, "load, in Python", "seconds", seconds(lambda: load(saved)))
        yield Row(name, "save, in Python", "seconds", seconds(lambda: fitted.save(f"{out}.nc")))
        for words, call in (
            (["recommend", saved, "--account", account], lambda: fitted.recommend(account)),
            (["people", saved, "-o", f"{out}.csv"], fitted.people),
            (["assign", saved, "-o", f"{out}.csv"], fitted.assign),
            (["report", saved, "-o", f"{out}.html"], lambda: fitted.report(f"{out}.html")),
        ):
            if words[0] in ("people", "assign") and not traits_of(model).persons:
                continue
            yield Row(name, f"{words[0]}", "seconds", run_command(*words)[0])
            yield Row(name, f"{words[0]}, in Python", "seconds", seconds(call, 1))
        run_command("fit", old, "-o", saved, "--model", model, *_flags(model, sweeps=20))
        yield Row(
            name,
            "update with the last tenth",
            "seconds",
            run_command("update", saved, new, "-o", f"{out}.nc")[0],
        )


def small_fits(workload: Workload, folder: Path, pandas: float) -> Iterator[Row]:
    """Default fits of small logs, each the median of three. `pandas` is the seconds that its import takes.

    Sizes vary by chance, so that no earlier run can have left code compiled for them.
    """
    rng = np.random.default_rng()

    def timed(frame: pd.DataFrame) -> float:
        write_table(frame, path := folder / "log.csv")
        return run_command("fit", path, "-o", folder / "log.nc")[0]

    def about(count: int) -> int:
        return round(workload.scaled(count, 200) * rng.uniform(0.98, 1.02))

    def small_log(events: int) -> pd.DataFrame:
        return simulate(events // 120 + 1, events=events).drop(columns=["visit", "category", "person"])

    timed(small_log(about(SMALL_LOG // 2)))  # Numba compiles its kernels once after an install
    for name, events, make in (
        ("events", SMALL_LOG, small_log),
        ("rows of an export", EXPORT, netflix_export),
    ):
        ours = float(np.median([timed(make(about(events))) for _ in range(3)]))
        name = f"simulated, {workload.scaled(events, 200):,} {name}"
        yield Row(name, "fit, of a size never seen", "seconds", ours, "import pandas", pandas)


def netflix_export(rows: int) -> pd.DataFrame:
    """Five years of a simulated household of four, as Netflix's `ViewingActivity.csv` would have them."""
    plays = simulate(1, events=rows, items=rows // 10, weeks=260, seed=4)
    until_next = -plays.groupby("visit").time.diff(-1).fillna(pd.Timedelta(minutes=-20))
    episode = (plays.groupby("item", observed=True).cumcount() + 1).astype(str)
    columns = {
        "Profile Name": plays.person,
        "Start Time": plays.time.dt.strftime("%Y-%m-%d %H:%M:%S"),
        "Duration": (pd.Timestamp(0) + until_next).dt.strftime("%H:%M:%S"),
        "Title": plays["item"].astype(str) + ": Season 1: Episode " + episode,
        "Supplemental Video Type": "",
        "Device Type": plays.device,
    }
    return pd.DataFrame(columns).iloc[::-1]


def growth(workload: Workload) -> Iterator[Row]:
    """A short fit of one chain, from reading to saving, on logs ten times apart."""
    model = "shared-account" if "shared-account" in workload.models else workload.models[0]
    for events in (2e6, 2e7):
        name, log = workload.simulated(events, items=100_000)
        with tempfile.TemporaryDirectory() as scratch:
            write_table(_frame(log), path := Path(scratch, "events.parquet"))
            del log
            words = ("--model", model, *_flags(model, topics=64, sweeps=4, chains=1))
            taken, memory = run_command("fit", path, "-o", Path(scratch, "model.nc"), *words)
        work = f"fit, {model}" + ", 4 sweeps" * ("--sweeps" in words)
        yield Row(name, work, "seconds", taken)
        yield Row(name, work, "MB at peak", memory / 1e6)


def _frame(log: EventLog) -> pd.DataFrame:
    return replace(log, visit=None, cues={}, numbers={}, person=None, item_category=None).to_frame()
