"""The evidence of a user's own model file: which file it is, and which answers need its code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...data.errors import InputError
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from .arithmetic import Real
from .clock import DAY, HOUR, weekday_of
from .column import Column
from .component import Component, Entries, Observations, Power, Readings, Table, Term
from .evidence import Evidence, Observed

if TYPE_CHECKING:
    from ..priors import CheckedPriors

# The answers that read only the draws and the components' formulas, and so never run `model`
WITHOUT_MODEL = ("this", "the posterior")


def says_nothing(sums: Any, amounts: Any, base: Real, prior: Any) -> Real:
    return 0 * (sums[0] + amounts[0])


@dataclass(frozen=True)
class Nonconjugate(Component):
    """Evidence that has only `sites`, with no formula that sums them out. SVI and NUTS fit it."""

    @property
    def terms(self) -> Sequence[Term]:
        return [Term(says_nothing, ())]

    def entries(self, readings: Readings) -> Sequence[Entries]:
        return [Entries(np.zeros(len(readings.time), np.int32), np.ones(1))]


class Edits(NamedTuple):
    """How a file's `model` differs from the one that only adds up its components' conjugate likelihoods."""

    model: bool = False  # in any way, if only in a prior
    likelihood: bool = False  # in what it makes of an event, given the persons' parameters
    items: bool = False  # in what it makes of an event's item
    replaced: tuple[str, ...] = ()  # the components whose conjugate sites it never samples
    changed: tuple[str, ...] = ()  # those, and any whose likelihoods it does not pass on as they are
    columns: tuple[str, ...] = ()  # those that it reads
    derived: tuple[str, ...] = ()  # its deterministic sites that follow from the shared ones alone
    of_persons: tuple[str, ...] = ()  # its other deterministic sites [account, person]
    of_cells: tuple[tuple[str, str, int], ...] = ()  # its sites [cell, person], with their component and term


@dataclass(frozen=True, eq=False)
class WithColumns(Observed):
    columns: dict[str, Column]


@dataclass(frozen=True, kw_only=True)
class OwnEvidence(Evidence):
    """Without the `module`, an answer that needs the file's code is refused."""

    file: str
    digest: str  # of the file's text
    edits: Edits = Edits()
    module: ModuleType | None = None
    priors: Callable[[], "CheckedPriors"] | None = None  # the fit's, made only if an answer runs `model`

    def __getstate__(self) -> dict[str, Any]:
        """A module cannot be pickled."""
        return vars(self) | {"module": None, "priors": None}

    @property
    def needs_file(self) -> bool:
        """Whether any answer does."""
        return self.edits.model or any(
            each["kind"].startswith("own:") for each in self.describe()["components"]
        )

    def refusal(self, wanted: str) -> str:
        return (
            f"This fit's model is an edited one, from {self.file}. For {wanted}, give that file with "
            "--model-file, or load(path, model_file=...)."
        )

    def require_code(self, wanted: str) -> None:
        super().require_code(wanted)
        if self.edits.likelihood and wanted not in WITHOUT_MODEL:
            if self.module is None:
                raise InputError(self.refusal(wanted))
            if wanted not in ("queries", "an update"):
                raise InputError(
                    f"{self.file} has a likelihood of its own, and {wanted} can follow only the components' "
                    "formulas. Add the events with `update`, which fits the whole log again, or write the "
                    "edit as a component with `terms`."
                )

    def observe(self, log: EventLog, known: np.ndarray | None = None) -> Observed:
        """With the columns that `model` reads."""
        witness = _Witness("", seen=[])
        watched = Evidence((*self.components, witness), self.sittings, self.ties)
        observed = watched.observe(log, known)
        del observed.tables[witness.name]
        (seen,), powers = witness.seen, {each.name: each.power for each in self.components}
        columns = {}
        for name in self.edits.columns:
            value, power = self.column(name, seen.readings), powers.get(name, Power()).of(seen)
            kept = np.flatnonzero(np.isfinite(value) & (power > 0))
            value = value[kept].astype(np.int32 if name in log.cues or name == "weekday" else float)
            columns[name] = Column(seen.account[kept], seen.unit[kept], value, power[kept])
        return WithColumns(**vars(observed), columns=columns)

    def column_names(self, log: EventLog) -> list[str]:
        clock = ["hour"] * log.has_clock + ["weekday"] * (log.time is not None)
        valued = [each.name for each in self.components if hasattr(each, "values")]
        return list(dict.fromkeys([*clock, *log.cues, *log.numbers, *valued]))

    def column(self, name: str, readings: Readings) -> np.ndarray:
        """A column's number for each event or query, or NaN. A component's `values` go by its name."""
        for each in self.components:
            if each.name == name and (values := getattr(each, "values", None)):
                return values(readings)
        if name in readings.cues:
            return np.where(readings.cues[name] == UNKNOWN, np.nan, readings.cues[name])
        if name in readings.numbers or name not in ("hour", "weekday"):
            return readings.number(name)
        if name == "hour":
            return readings.time % DAY / HOUR
        return weekday_of(np.nan_to_num(readings.time)) + 0 * readings.time

    def describe(self) -> dict[str, Any]:
        own = {"file": self.file, "digest": self.digest, "edits": self.edits._asdict()}
        return Evidence(self.components, self.sittings, self.ties).describe() | {"own": own}


@dataclass(frozen=True)
class _Witness(Component):
    """Takes note of the observations that components are shown."""

    seen: Any = None

    def tables(self, seen: Observations) -> list[Table]:
        self.seen.append(seen)
        return []


def evidence_from(described: dict[str, Any], module: ModuleType | None, priors: dict[str, Any]) -> Evidence:
    """What `describe` was given. A `module` must be that of the very file that was fitted."""
    own = described.get("own")
    if own is None:
        return Evidence.from_description(described, module)
    if module is not None and own["digest"] != module.DIGEST:
        raise InputError(
            f"{module.__file__} is not the {own['file']} that this fit was made with, or has been changed "
            "since. Give the file as it was, or fit again."
        )

    def restored() -> "CheckedPriors":
        from ..priors import restore

        assert module is not None
        return restore(module.Priors(), priors)

    edits = Edits(**{name: _frozen(each) for name, each in own["edits"].items() if name in Edits._fields})
    plain = Evidence.from_description(described, module)
    return OwnEvidence(
        plain.components, plain.sittings, plain.ties, **own | {"edits": edits}, module=module, priors=restored
    )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def is_from(evidence: Evidence, module: ModuleType) -> bool:
    return isinstance(evidence, OwnEvidence) and evidence.digest == module.DIGEST


def edits_of(evidence: Evidence) -> Edits:
    return evidence.edits if isinstance(evidence, OwnEvidence) else Edits()
