"""An experiment's results: tidy frames, a Markdown page, figures, and the settings that made them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..data.summary import counted
from ..data.writing import atomic, write_table
from ..diagnostics.plots.style import save
from ..inference.evaluation.intervals import Estimate, estimate, rate, sign_test
from ..models.scorer import Arrays
from .cells import versions
from .definition import Entry, Experiment, Table, resolved
from .figures import metric_panels, top_n_curves
from .measures import Values, metric_named

ENOUGH_SEEDS = 5  # to estimate the spread between seeds
TABLES, FIGURES = ("results", "summary", "tests", "data"), ("metrics", "top-n", "study")


@dataclass(frozen=True, eq=False)
class Record:
    """One model's test cell on one seed."""

    entry: Entry
    seed: int
    choice: Table  # what validation chose
    cell: Arrays
    sizes: dict[str, int]

    @property
    def verdict(self) -> str:
        return str(self.cell["verdict"])


def pooled(seeds: list[Values], most: float | None = None) -> Estimate:
    """A mean over all seeds, with a 95% interval, which for a rate lies from 0 to `most`.

    Seeds reuse the same users, so the interval is clustered by user across them. That leaves out the noise
    of the fits themselves, so with enough seeds the interval between seeds is taken where it is wider.
    """
    values = np.concatenate([each for each, _ in seeds])
    by_seed = estimate(values, np.repeat(np.arange(len(seeds)), [len(each) for each, _ in seeds]))
    if most is not None:
        by_seed = replace(by_seed, low=np.maximum(by_seed.low, 0), high=np.minimum(by_seed.high, most))
    units = [each for _, each in seeds if each is not None]
    if not units:
        return by_seed
    clusters = np.concatenate(units)
    by_unit = estimate(values, clusters) if most is None else rate(values, clusters, most=most)
    wider = by_seed.high - by_seed.low > by_unit.high - by_unit.low
    return by_seed if len(seeds) >= ENOUGH_SEEDS and wider else by_unit


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Printed, it is its Markdown page."""

    experiment: Experiment
    records: list[Record]
    digests: dict[int, str]  # of the log, by seed
    failures: list[str]
    notes: list[str]

    @cached_property
    def _values(self) -> dict[tuple[Entry, str], dict[int, Values]]:
        """By model and metric, and then by seed."""
        names = dict.fromkeys([*self.experiment.metrics, *self._curve])
        found: dict = {(entry, name): {} for entry in self.experiment.entries for name in names}
        for record in self.records:
            for name in names:
                if (values := metric_named(name).values(record.cell)) is not None:
                    found[record.entry, name][record.seed] = values
        return {key: seeds for key, seeds in found.items() if seeds}

    @property
    def _curve(self) -> list[str]:
        return [f"hit@{n + 1}" for n in range(self.experiment.curve)]

    @cached_property
    def tidy(self) -> pd.DataFrame:
        """A row for each model, seed and metric, with the verdict, the grid's point and any choice."""
        records, rows = {(record.entry, record.seed): record for record in self.records}, []
        for (entry, metric), seeds in self._values.items():
            for seed, (values, units) in seeds.items():
                found = pooled([(values, units)], metric_named(metric).most)
                row = {"model": entry.label, "seed": seed, "metric": metric, "value": found.mean}
                row |= {"low": found.low, "high": found.high, "count": len(values)}
                row["verdict"] = records[entry, seed].verdict
                settings = entry.point | records[entry, seed].choice
                rows.append(
                    row
                    | {
                        f"{name}_setting" if name in row else name: _plain(value)
                        for name, value in settings.items()
                    }
                )
        return pd.DataFrame(rows, columns=None if rows else ["model", "seed", "metric", "value"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each model and metric, over all seeds."""
        rows = [
            (
                entry.label,
                metric,
                len(seeds),
                *astuple(pooled(list(seeds.values()), metric_named(metric).most)),
                entry.published.get(metric),
            )
            for (entry, metric), seeds in self._values.items()
        ]
        columns = ["model", "metric", "seeds", "value", "error", "low", "high", "published"]
        return pd.DataFrame(rows, columns=columns).astype({"published": float})

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Two-sided sign tests of the reference model against each other, by seed and over `all` seeds.

        A user is one vote, however many queries and seeds they are in. A win is the reference's.
        """
        columns = ["model", "against", "metric", "seed", "wins", "losses", "p_value"]
        return pd.DataFrame(list(self._sign_tests()), columns=columns)

    def _sign_tests(self) -> Iterator[tuple]:
        first = next(each for each in self.experiment.entries if each.label == self.experiment.against)
        for (entry, metric), seeds in self._values.items():
            own, sign = self._values.get((first, metric), {}), metric_named(metric).sign
            pairs = {
                str(seed): (sign * own[seed][0], sign * values, units)
                for seed, (values, units) in seeds.items()
                if seed in own and units is not None and np.array_equal(units, np.asarray(own[seed][1]))
            }
            if pairs and entry is not first and entry.protocol == first.protocol:
                whole = tuple(np.concatenate(each) for each in zip(*pairs.values(), strict=True))
                for seed, pair in {"all": whole, **pairs}.items():
                    yield first.label, entry.label, metric, seed, *astuple(sign_test(*pair))

    @cached_property
    def sizes(self) -> pd.DataFrame:
        """The prepared log's size on each seed."""
        rows = [{"seed": record.seed, **record.sizes} for record in self.records]
        return pd.DataFrame(
            rows, columns=["seed", "accounts", "items", "events", "baskets"]
        ).drop_duplicates()

    def figures(self) -> dict[str, Figure]:
        """The metrics with their intervals and, if the experiment has a `curve`, top-n accuracy against n."""
        shown = {"metrics": (metric_panels, self.experiment.metrics), "top-n": (top_n_curves, self._curve)}
        tables = {
            name: self.summary.loc[self.summary["metric"].isin(each[1])] for name, each in shown.items()
        }
        return {name: shown[name][0](table, shown[name][1]) for name, table in tables.items() if len(table)}

    def __str__(self) -> str:
        defined = self.experiment
        parts = [f"# {defined.title}", defined.about]
        if len(self.summary):
            sizes = ", ".join(f"{_span(self.sizes[name])} {name}" for name in self.sizes.columns[1:])
            parts.append(f"Data: {defined.data.name}, {sizes}. {counted(len(defined.seeds), 'seed')}.")
            parts += [markdown_table(self._main_table()), "± or a range is a 95% interval."]
        tests = self.tests.query("seed == 'all' and metric in @defined.metrics")
        if len(tests):
            cells = [
                f"{wins}:{losses} ({_chance(p)})"
                for wins, losses, p in tests.iloc[:, -3:].itertuples(index=False)
            ]
            parts.append(f"Paired sign tests of {_text(defined.against)}, as wins:losses (two-sided p).")
            parts.append(markdown_table(self._wide(tests.assign(cell=cells), "against")))
        parts.append("\n".join(f"- {_text(line)}" for line in (*self.failures, *self.notes)))
        return "\n\n".join(filter(None, parts)) + "\n"

    __repr__ = __str__

    def _wide(self, long: pd.DataFrame, rows: str) -> pd.DataFrame:
        wide = long.pivot(index=rows, columns="metric", values="cell")
        names = [name for name in self.experiment.metrics if name in wide]
        return wide.loc[long[rows].unique(), names].fillna("–").reset_index()

    def _main_table(self) -> pd.DataFrame:
        largest = self.summary["value"].abs().groupby(self.summary["metric"]).max()
        cells = [_figure(row, largest) for row in self.summary.itertuples()]
        table = self._wide(self.summary.assign(cell=cells), "model")
        done = [[each for each in self.records if each.entry.label == label] for label in table["model"]]
        if any(len(records) < len(self.experiment.seeds) for records in done):
            table["seeds"] = list(map(len, done))
        if any(record.verdict != "unchecked" for record in self.records):
            table["verdict"] = [_tally(each.verdict for each in records) for records in done]
        if any(record.choice for record in self.records):
            table["chosen"] = [_tally(_spelt(each.choice) for each in records) for records in done]
        return table

    def write(self, folder: Path) -> None:
        """Write everything into `folder`."""
        defined = self.experiment
        tables = {"results": self.tidy, "summary": self.summary, "tests": self.tests, "data": self.sizes}
        models = {
            entry.label: {
                "protocol": asdict(entry.protocol),
                "fits": [resolved(each) for _, each in entry.candidates],
            }
            for entry in defined.entries
        }
        settings = {name: getattr(defined, name) for name in ("title", "seeds", "metrics", "choose_by")}
        settings["data"] = {"source": defined.data.name, **defined.data.options, "digests": self.digests}
        settings |= {"models": models, "failures": self.failures}
        write_outputs(folder, str(self), tables, self.figures(), settings)


def write_outputs(
    folder: Path, page: str, tables: dict[str, pd.DataFrame], figures: dict[str, Figure], settings: Table
) -> None:
    """Write a run's files, and remove those of an earlier run that this one has nothing to put in."""
    described = json.dumps(settings | {"versions": versions()}, indent=2, default=str, ensure_ascii=False)
    for name, text in (("table.md", page), ("settings.json", described + "\n")):
        with atomic(folder / name) as temporary:
            temporary.write_text(text, "utf-8")
    for name in TABLES:
        if name in tables:
            write_table(tables[name], folder / f"{name}.csv")
    for name in FIGURES:
        for path in (folder / f"{name}.png", folder / f"{name}.pdf"):
            save(figures[name], path) if name in figures else path.unlink(missing_ok=True)


def markdown_table(table: pd.DataFrame) -> str:
    """A frame as a Markdown table whose columns line up in plain text too."""
    rows = [[_text(cell) for cell in row] for row in (table.columns, *table.itertuples(index=False))]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _text(value: object) -> str:
    return re.sub(r"([|*\[\\]|<(?!\d))", r"\\\1", " ".join(str(value).split()))


def _plain(value: object) -> object:
    return value if isinstance(value, int | float | str) else str(value)


def _figure(row: Any, largest: Any) -> str:
    """A value, to the places that the largest of its metric calls for."""
    places = 4 if largest[row.metric] < 0.1 else 3 if largest[row.metric] <= 1 else 2
    text = Estimate(row.value, row.error, row.low, row.high).text(places)
    return text + ("" if np.isnan(row.published) else f" (paper {row.published:g})")


def _chance(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _span(values: Any) -> str:
    low, high = values.min(), values.max()
    return f"{low:,}" if low == high else f"{values.mean():,.0f} ({low:,} to {high:,})"


def _spelt(choice: Table) -> str:
    return " ".join(f"{name}={value}" for name, value in choice.items())


def _tally(texts: Iterable[str]) -> str:
    counts = Counter(filter(None, texts))
    return ", ".join(f"{text} ×{count}" for text, count in counts.most_common()) or "–"
