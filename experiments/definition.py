"""An experiment as its TOML file says it, checked before anything is run."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from ..data.datasets import DATA_SETS, load_data_set
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.options import ReadOptions
from ..data.reading import read_events
from ..data.simulate import Households, simulate_log
from ..data.writing import PathLike
from ..inference.configuration import READING, in_python_spelling, keeps_repeats, plan_fit, unknown_name
from ..models.catalog import MODELS
from .measures import metric_named
from .peers import PEERS
from .protocol import Protocol
from .shipped import shipped_path

SIMULATED = "simulated"
Table = dict[str, Any]

# What each key at the top of a file must be.
KEYS = {
    "title": str,
    "about": str,
    "data": dict,
    "protocol": dict,
    "defaults": dict,
    "models": list,
    "seeds": (int, list),
    "metrics": list,
    "curve": int,
    "choose_by": str,
    "against": str,
    "study": str,
    "options": dict,
    "quick": dict,
}
WORDS = {
    str: "text",
    dict: "a table",
    list: "a list",
    int: "a whole number",
    (int, list): "a count or a list",
}
NOT_FOR_A_MODEL = ("seed", "hold_out", "repeats", "anchors", *READING)

QUICK_DATA = {"accounts": 24, "events": 1800, "items": 96, "genres": 6}
QUICK_SETTINGS = {"sweeps": 20, "chains": 1, "topics": 6, "keep_draws": 2, "epochs": 2, "dimensions": 8}


@dataclass(frozen=True, eq=False)
class Data:
    """A data set's name, a path, a frame, a log, or `SIMULATED`; with the reader's or simulator's options."""

    source: Any
    options: Table = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.source is None:
            raise InputError("The experiment names no data. Set `source` under [data], or pass --data.")
        simulator = [each.name for each in fields(Households) if each.name != "seed"]
        known = simulator if self.is_simulated else READING
        for name in self.options.keys() - known:
            raise unknown_name("option of [data]", name, known, ["source"])

    @property
    def is_simulated(self) -> bool:
        return isinstance(self.source, str) and self.source == SIMULATED

    @property
    def name(self) -> str:
        return Path(self.source).name if isinstance(self.source, str | Path) else "events given in Python"

    def load(self, seed: int = 0) -> EventLog:
        """The log. Only a simulated one depends on the seed."""
        if self.is_simulated:
            return simulate_log(**self.options, seed=seed)
        if isinstance(self.source, EventLog):
            return self.source
        read = load_data_set if isinstance(self.source, str | Path) else read_events
        return read(self.source, ReadOptions(**self.options, keep_anonymous=True))


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of the table: a model, under one protocol, at one point of its grid."""

    label: str
    protocol: Protocol
    candidates: list[tuple[Table, Table]]  # what differs, and all of `fit`'s arguments; validation picks one
    point: Table  # its place in the grid
    published: Table  # figures to show beside its own


@dataclass(frozen=True, eq=False)
class Experiment:
    title: str
    about: str
    data: Data
    entries: list[Entry]
    seeds: list[int]
    metrics: list[str]
    curve: int  # top-n accuracy is drawn for n up to this
    choose_by: str
    against: str  # the label that the sign tests compare with


def read_table(source: PathLike | Mapping[str, Any]) -> Table:
    """The table of a shipped experiment, a TOML file or a dictionary. Paths in a file are relative to it."""
    if isinstance(source, Mapping):
        table, folder = {"title": "Experiment", **source}, Path()
    else:
        path = shipped_path(source)
        try:
            table, folder = {"title": path.stem} | tomllib.loads(path.read_text("utf-8-sig")), path.parent
        except ValueError as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
    table = in_python_spelling(table)
    for name, value in table.items():
        if name not in KEYS:
            raise unknown_name("key of an experiment", name, KEYS)
        if not isinstance(value, KEYS[name]):
            raise InputError(f"In the experiment, `{name}` must be {WORDS[KEYS[name]]}, not {value!r}.")

    def placed(section: Any, *keys: str) -> Table:
        section = dict(section) if isinstance(section, Mapping) else {"model": section}
        for key in keys:
            if isinstance(value := section.get(key), str) and value not in (*DATA_SETS, SIMULATED):
                is_path = key != "model" or value.endswith(".py")
                section[key] = str(folder / Path(value).expanduser()) if is_path else value
        return section

    table["data"] = placed(table.get("data", {}), "source", "exclude_items")
    table["models"] = [placed(each, "model") for each in table.get("models", [])]
    return table


def data_of(table: Table, events: Any = None, reading: Table | None = None, quick: bool = False) -> Data:
    """The experiment's data, unless `events` replace them. The quick form's are small and simulated."""
    if events is not None:
        return Data(events, reading or {})
    if quick:
        return Data(SIMULATED, QUICK_DATA)
    options = table["data"] | (reading or {})
    return Data(options.pop("source", None), options)


def experiment_of(table: Table, data: Data, quick: bool = False) -> Experiment:
    """Check a table and spell out its grids. The quick form has one seed, short grids and tiny fits."""
    seeds = table.get("seeds", 1)
    seeds = list(range(seeds)) if isinstance(seeds, int) else seeds
    if not seeds or not all(type(seed) is int and 0 <= seed < 2**31 for seed in seeds):
        raise InputError("`seeds` must be a count from 1, or a list of whole numbers from 0.")
    metrics = [str(name) for name in table.get("metrics", ["hit@10", "ndcg@10", "mrr", "log_p", "coverage"])]
    choose_by = table.get("choose_by", "hit@10")
    for name in (*metrics, choose_by):
        metric_named(name)
    if not table["models"] or not metrics:
        raise InputError("An experiment needs at least one metric, and a model in a [[models]] table.")
    shared = _merged({"protocol": table.get("protocol", {})}, table.get("defaults", {}))
    entries = [entry for model in table["models"] for entry in _entries(_merged(shared, model), quick)]
    labels = [entry.label for entry in entries]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"Two models are labelled {repeated[0]!r}. Give each a `label` of its own.")
    against = table.get("against", labels[0])
    if against not in labels and not quick:
        raise unknown_name("model to test `against`", against, labels)
    return Experiment(
        title=table["title"] + (" (quick form)" if quick else ""),
        about=" ".join(table.get("about", "").split()),
        data=data,
        entries=entries,
        seeds=list(dict.fromkeys(seeds))[: 1 if quick else None],
        metrics=list(dict.fromkeys(metrics)),
        curve=table.get("curve", 0),
        choose_by=choose_by,
        against=against if against in labels else labels[0],
    )


def resolved(arguments: Table) -> Table:
    """Everything that decides a fit, with the defaults filled in. A mistake in `arguments` is raised here."""
    given = dict(arguments)
    model = given.pop("model")
    if model in PEERS:
        known = [each.name for each in fields(PEERS[model].settings)]
        for name in given.keys() - known:
            raise unknown_name(f"setting of {model}", name, known)
        return {"model": model, "settings": asdict(PEERS[model].settings(**given))}
    if model not in MODELS and not model.endswith(".py"):
        raise InputError(f"There is no model named {model!r}. The models are {', '.join([*MODELS, *PEERS])}.")
    for name in given.keys() & NOT_FOR_A_MODEL:
        raise InputError(f"`{name}` is not set for one model. See `seeds`, [data] and [protocol].")
    priors = given.pop("priors", None)
    plan = plan_fit(given | {"model": model}, priors)
    return {
        "model": plan.model,
        "method": plan.method,
        "settings": asdict(plan.settings),
        "named_settings": sorted(plan.named_settings),
        "priors": plan.described_priors,
        "model_file": Path(model).read_text("utf-8") if plan.model_file else None,
    }


def shrunk(arguments: Table) -> Table:
    """`fit`'s arguments with those of `QUICK_SETTINGS` that the model has."""
    settings = resolved(arguments)["settings"]
    return arguments | {name: value for name, value in QUICK_SETTINGS.items() if name in settings}


def _entries(model: Table, quick: bool) -> Iterator[Entry]:
    grid, choose, published = (_section(model, name) for name in ("grid", "choose", "published"))
    label = model.pop("label", None)
    for name in published:
        metric_named(name)
    if "protocol" in choose:
        raise InputError("Validation cannot choose a protocol. Put it in `grid`.")
    for point, change in _points(grid, quick):
        arguments = _merged(model, change)
        own = {"repeats": arguments.pop("repeats")} if "repeats" in arguments else {}
        protocol = protocol_of(_section(arguments, "protocol") | own, quick)
        candidates = [(choice, _merged(arguments, more)) for choice, more in _points(choose, quick)]
        for _, each in candidates:
            if not isinstance(each.get("model"), str):
                raise InputError('Each [[models]] table needs a name, as in model = "household".')
            resolved(each)
        if quick:
            candidates = [(choice, shrunk(each)) for choice, each in candidates]
        name = label or Path(model.get("model", "")).name
        parts = [str(name)] * bool(name) + [f"{key}={value}" for key, value in point.items()]
        yield Entry(", ".join(parts) or "chosen", protocol, candidates, point, {} if quick else published)


def protocol_of(table: Table, quick: bool = False) -> Protocol:
    """A checked [protocol] table. The quick form drops its dates, which simulated data would not span."""
    known = {each.name: each.default for each in fields(Protocol)}
    for name, value in table.items():
        if name not in known:
            raise unknown_name("key of [protocol]", name, known)
        if isinstance(known[name], tuple) and not isinstance(value, list | tuple):
            raise InputError(f"In [protocol], `{name}` must be a list, not {value!r}.")
    given: Table = table | {"repeats": keeps_repeats(table.get("repeats"))}
    protocol = Protocol(**given)
    return replace(protocol, test_from=None, validation_from=None) if quick else protocol


def _section(table: Table, name: str) -> Table:
    section = table.pop(name, {})
    if not isinstance(section, dict):
        raise InputError(f"A model's `{name}` must be a table, not {section!r}.")
    return section


def _merged(base: Table, changes: Table) -> Table:
    """`changes` over `base`. Priors and protocols are changed a key at a time."""
    merged = base | changes
    for name in {"priors", "protocol"} & base.keys() & changes.keys():
        merged[name] = _section(dict(base), name) | _section(dict(changes), name)
    return merged


def _points(grid: Table, quick: bool) -> Iterator[tuple[Table, Table]]:
    """Each combination of a grid's values: by their short names, and as changes to a model's table."""
    axes = {}
    for name, values in grid.items():
        inner = values.items() if name in ("priors", "protocol") and isinstance(values, dict) else None
        axes |= {(None, name): values} if inner is None else {(name, key): each for key, each in inner}
    for (_, name), values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"In `grid` and `choose`, {name} needs a list of values, not {values!r}.")
    for values in product(*(each[: 2 if quick else None] for each in axes.values())):
        change: Table = {}
        for (section, name), value in zip(axes, values, strict=True):
            (change if section is None else change.setdefault(section, {}))[name] = value
        yield {name: value for (_, name), value in zip(axes, values, strict=True)}, change
