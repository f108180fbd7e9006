"""What a fit has learned, as a plain record, and its place in a model file."""

import os
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, Self

import numpy as np

from ..data.arrays import events_from_arrays, events_to_arrays, log_from_arrays, log_to_arrays
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.vocabulary import UNKNOWN
from ..data.writing import PathLike
from ..models.catalog import MODELS, Traits, traits_of
from ..models.persons.evidence import Evidence
from ..models.persons.groups import known_labels
from ..models.persons.own import evidence_from
from ..models.ranking.saved import with_named_signals
from ..models.scorer import Arrays
from .posterior import Draws, Labelling, Posterior
from .storage import damaged, read_file, write_file

# The fields that are saved as JSON, and their types
HEADER = {
    "model": str,
    "method": str,
    "settings": dict,
    "priors": dict,
    "keeps_repeats": bool,
    "seed": int,
    "seconds": int | float,
    "model_file": str | None,
    "anchored": bool,
    "updates": list,
}
DIMENSIONS = {"draws": Draws.dimensions(), "labelling": Labelling.dimensions()}


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """A fitted model with the log that it was fitted to. It holds only data, and never changes."""

    model: str
    method: str
    log: EventLog
    settings: dict[str, Any]
    priors: dict[str, Any]  # names and arguments
    arrays: Arrays  # all that is learned but a posterior over persons
    keeps_repeats: bool  # whether lists may hold what the account has had
    scalars: Arrays = field(default_factory=dict)  # [chain, draw], free of labels
    curves: Arrays = field(default_factory=dict)  # [chain, step] or [step]
    held_out: EventLog | None = None  # in `log`'s codes
    seed: int = 0
    seconds: float = 0.0  # wall time of the fit
    model_file: str | None = None  # the name of the user's own copy, if that was fitted
    anchored: bool = False  # whether the known persons were given to the fit
    updates: list[dict[str, int]] = field(default_factory=list)  # what each `update` since has changed
    person_posterior: Posterior | None = None
    file_mode: int = 0o777  # of the file that it came from; no copy is saved with wider permissions

    def __repr__(self) -> str:
        sizes = (
            f"{len(self.log):,} events, {len(self.log.accounts):,} accounts, {len(self.log.items):,} items"
        )
        return f"<Fit of {self.model_name} by {self.method}: {sizes}>"

    @property
    def model_name(self) -> str:
        """A user's own copy goes by its file."""
        return self.model_file or self.model

    def with_file(self, module: ModuleType) -> Self:
        """The fit, with the code of the user's own model file. Any other file is refused."""
        if self.model_file is None:
            raise InputError(
                f"This is a fit of {self.model} itself, and not of {module.__file__}. Leave that out."
            )
        posterior = self.person_posterior or self.require_persons("a model file")
        evidence = evidence_from(posterior.evidence.describe(), module, self.priors)
        return replace(self, person_posterior=replace(posterior, evidence=evidence))

    @property
    def traits(self) -> Traits:
        return traits_of(self.model)

    @property
    def evidence(self) -> Evidence:
        return self.require_persons("evidence about persons").evidence

    @property
    def draws(self) -> Draws:
        return self.require_persons("draws").draws

    @property
    def labelling(self) -> Labelling:
        return self.require_persons("persons").labelling

    def anchors_in(self, log: EventLog) -> np.ndarray | None:
        """Each event's known person in another log, if this fit was given its own."""
        return known_labels(log.account, log.person) if self.anchored and log.person is not None else None

    def require_persons(self, wanted: str) -> Posterior:
        if self.person_posterior is None:
            raise InputError(f"{self.model} does not tell persons apart. For {wanted}, fit household.")
        if not len(self.log.accounts):
            raise InputError(
                "This model has forgotten all accounts, so it answers only through `label`, which takes "
                "their events. For anything else, use the model that it was made from."
            )
        return self.person_posterior


def why_not_scorable(model: str, log: EventLog, anchored: bool) -> str | None:
    """Why a fit of `model` to `log` cannot be scored against known persons, or None if it can."""
    if not traits_of(model).persons:
        return f"{model} does not tell persons apart. To score persons, fit household."
    if log.person is None or np.all(log.person == UNKNOWN):
        return "The log names no persons to score against. Give their column with --person-column."
    if anchored:
        return "This fit was given the known persons as anchors, so it cannot be scored on them. Fit without."
    return None


def save_fitted(fit: Fitted, path: PathLike) -> None:
    groups = {
        "log": log_to_arrays(fit.log),
        "arrays": fit.arrays,
        "trace": fit.scalars,
        "curves": fit.curves,
    }
    if fit.held_out is not None:
        groups["held_out"] = events_to_arrays(fit.held_out)
    header = {name: getattr(fit, name) for name in HEADER}
    if (posterior := fit.person_posterior) is not None:
        header["evidence"], groups = posterior.evidence.describe(), groups | posterior.groups()
    write_file(path, header, groups, fit.file_mode, DIMENSIONS)


def load_fitted(path: PathLike, module: ModuleType | None = None) -> Fitted:
    """`module` is the user's own model file, if one was fitted."""
    version, header, groups = read_file(path, [*HEADER, "evidence"])
    if not all(name in header and isinstance(header[name], kind) for name, kind in HEADER.items()):
        raise damaged(path)
    if header["model"] not in MODELS:
        raise InputError(f"{path} holds a {header['model']!r} model, which needs a newer housemates.")
    try:
        log = log_from_arrays(groups["log"])
        held_out = events_from_arrays(groups["held_out"], log) if "held_out" in groups else None
        arrays, scalars, curves = groups["arrays"], groups["trace"], groups["curves"]
        if "evidence" in header:
            evidence = evidence_from(header.pop("evidence"), None, header["priors"])
            header["person_posterior"] = Posterior.from_groups(evidence, groups)
        elif traits_of(header["model"]).persons:
            if version > 1:
                raise damaged(path)
            from .migration import from_format_1, priors_from_format_1

            header["person_posterior"], arrays = from_format_1(
                header["model"], header["settings"], log, arrays
            )
            header["priors"] = priors_from_format_1(header["model"], header["priors"])
        if "person_posterior" in header and not header["person_posterior"].goes_with(log):
            raise damaged(path)
        header["settings"], arrays = with_named_signals(header["model"], header["settings"], arrays)
        header |= {"held_out": held_out, "file_mode": os.stat(path).st_mode}
        fit = Fitted(**header, log=log, arrays=arrays, scalars=scalars, curves=curves)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path) from error
    return fit if module is None else fit.with_file(module)
