"""What to fit and how: arguments override the config file, then the preset, then the model's own file."""

import hashlib
import logging
import sys
import tomllib
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Union

from ..data.errors import InputError
from ..data.options import ReadOptions
from ..data.vocabulary import one_or_many
from ..data.writing import PathLike
from ..models.catalog import BAYESIAN, DEFAULT_MODEL, MODELS, method_of, resolve, traits_of
from ..models.settings import CheckedSettings

if TYPE_CHECKING:
    from ..models.priors import CheckedPriors

logger = logging.getLogger("housemates")

GivenPriors = Union[Mapping[str, Any], "CheckedPriors", None]  # numbers, distributions or their text, by name

# What a config file may hold beside its settings, with each one's type.
CHOICES = {
    "model": (str, Path),
    "method": str,
    "preset": str,
    "seed": Integral,
    "hold_out": Real,
    "repeats": bool,
    "anchors": bool,
    "sample": Integral,
}
READING = [option.name for option in fields(ReadOptions) if option.metadata]
# The options whose flags are not their names, such as `--cue` for `cues`
FLAGS = {each.metadata["flag"][2:]: each.name for each in fields(ReadOptions) if "flag" in each.metadata}


@dataclass(frozen=True, eq=False)
class FitPlan:
    """Every choice for one fit, checked before the log is read."""

    model: str
    model_is_default: bool
    method: str
    module: ModuleType
    model_file: str | None
    settings: CheckedSettings
    named_settings: frozenset[str]  # those that the user gave
    priors: "CheckedPriors | None"
    reading: ReadOptions
    seed: int
    hold_out: float | None
    repeats: bool | None
    anchors: bool
    sample: int | None

    @property
    def described_priors(self) -> dict[str, Any]:
        """The priors as JSON."""
        return {} if self.priors is None else resolve("models.priors:describe")(self.priors)


def plan_fit(
    arguments: Mapping[str, Any], priors: GivenPriors = None, config: PathLike | None = None
) -> FitPlan:
    """`arguments` holds choices, reading options and settings together. None means that one is not given."""
    given, given_priors = read_config(config) if config is not None else ({}, {})
    given |= {name: value for name, value in arguments.items() if value is not None}
    choices = {name: given.pop(name) for name in CHOICES if name in given}
    if "repeats" in choices:
        choices["repeats"] = keeps_repeats(choices["repeats"])
    model, module, model_file = _model(choices.get("model", DEFAULT_MODEL))
    for name, value in choices.items():
        if not isinstance(value, CHOICES[name]):
            raise InputError(f"`{name}` cannot be {value!r}.")
    if not 0 <= choices.get("seed", 0) < 2**31:
        raise InputError(f"The seed must be a whole number from 0 to {2**31 - 1}, not {choices['seed']}.")
    preset = choices.get("preset")
    if preset not in (None, "paper"):
        raise InputError(f"There is no preset named {preset!r}. The only one is paper.")
    if preset and not (hasattr(module, "PAPER") or hasattr(module, "PAPER_PRIORS")):
        raise InputError(f"{model} has no published settings to take. Leave the preset out.")
    reading = {name: given.pop(name) for name in READING if name in given}
    if reading.get("cues") and model_file is None and "cue_strength" not in _field_names(module):
        logger.warning(f"{model} does not tell persons apart by cues. household does.")
    checked = _priors(
        model, module, (getattr(module, "PAPER_PRIORS", {}) if preset else {}) | given_priors, priors
    )
    if checked is not None:  # a log that has been read already may have other cues, which `Job` adds
        named = [name.removesuffix("_strength") for name, _ in checked.of_cues or ()]
        checked = checked.for_cues([*named, *map(str, one_or_many(reading.get("cues", ())))])
    method = method_of(model, choices.get("method"))
    if model_file is not None:
        module = resolve("inference.own_model:examined")(
            module, checked, method, traits_of(model).ranking_stage
        )
    return FitPlan(
        model=model,
        model_is_default="model" not in choices,
        method=method,
        module=module,
        model_file=model_file,
        settings=_settings(model, module, (getattr(module, "PAPER", {}) if preset else {}) | given),
        named_settings=frozenset(given),
        priors=checked,
        reading=ReadOptions(**reading, keep_anonymous=traits_of(model).baskets),
        seed=int(choices.get("seed", 0)),
        hold_out=choices.get("hold_out"),
        repeats=choices.get("repeats"),
        anchors=choices.get("anchors", False),
        sample=choices.get("sample"),
    )


def keeps_repeats(repeats: object) -> bool | None:
    """A policy on repeats, as Python or as the command line spells it."""
    if isinstance(repeats, bool | None):
        return repeats
    if not isinstance(repeats, str) or repeats not in ("keep", "drop"):
        raise InputError(f'`repeats` must be "keep" or "drop", or true or false, not {repeats!r}.')
    return repeats == "keep"


def in_python_spelling(value: Any) -> Any:
    """A TOML table, with any keys that are spelt as on the command line, such as `keep-draws`, renamed."""
    if isinstance(value, list):
        return list(map(in_python_spelling, value))
    if not isinstance(value, dict):
        return value
    names = [FLAGS.get(name, str(name).replace("-", "_")) for name in value]
    return {
        name: each if name in READING else in_python_spelling(each)
        for name, each in zip(names, value.values(), strict=True)
    }


def read_config(path: PathLike) -> tuple[dict[str, Any], dict[str, Any]]:
    """A TOML file's priors, last, and everything else that it says, first."""
    try:
        table = in_python_spelling(tomllib.loads(Path(path).read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {str(error.strerror).lower()}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    sections = {name: table.pop(name, {}) for name in ("priors", "settings", "reading")}
    for name, section in sections.items():
        if not isinstance(section, dict):
            raise InputError(f"In {path}, {name} must be a table: put its entries under [{name}].")
    given = table | sections["settings"] | sections["reading"]
    for name in ("model", "exclude_items"):
        if (
            isinstance(value := given.get(name), str)
            and value not in MODELS
            and (name != "model" or _is_file(value))
        ):
            given[name] = str(Path(path).parent / value)
    return given, sections["priors"]


def unknown_name(kind: str, name: str, known: Iterable[str], others: Iterable[str] = ()) -> InputError:
    known = list(known)
    close = get_close_matches(name, [*known, *others], n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"There is no {kind} named {name!r}.{hint} It has {', '.join(known) or 'none'}.")


def _settings(model: str, module: ModuleType, given: dict[str, Any]) -> CheckedSettings:
    known = [field.name for field in fields(module.Settings)]
    for name in given:
        if name not in known:
            if name in _field_names(module):
                raise InputError(
                    f"{name} is a prior of {model}, not a setting. Give it with --prior, or in [priors]."
                )
            raise unknown_name(f"setting of {model}", name, known, [*CHOICES, *READING, "priors"])
    return module.Settings(**given)


def _priors(
    model: str, module: ModuleType, configured: dict[str, Any], given: GivenPriors
) -> "CheckedPriors | None":
    if not hasattr(module, "Priors"):
        if configured or given:
            raise InputError(f"{model} is not a Bayesian model, so it has no priors.")
        return None
    from ..models.priors import build

    if given is not None and not isinstance(given, Mapping):
        given = given.by_name()
    return build(module.Priors(), configured | dict(given or {}))


def _is_file(model: PathLike) -> bool:
    return str(model).endswith(".py")


def _field_names(module: ModuleType) -> set[str]:
    classes = [getattr(module, name) for name in ("Settings", "Priors") if hasattr(module, name)]
    return {field.name for each in classes for field in fields(each)}


def _model(model: PathLike) -> tuple[str, ModuleType, str | None]:
    """The catalog's name for a model, its module, and the file's name if it is the user's own copy."""
    if not _is_file(model):
        return str(model), resolve(traits_of(str(model)).module), None
    module = import_model_file(model)
    # The copy is scored as the model that it differs least from, of those that seat persons if it does.
    differences = {
        name: _field_names(resolve(traits.module)) ^ _field_names(module)
        for name, traits in MODELS.items()
        if traits.methods == BAYESIAN
    }
    nearest = min(
        differences, key=lambda name: ("concentration" in differences[name], len(differences[name]))
    )
    return nearest, module, Path(model).name


def import_model_file(model: PathLike) -> ModuleType:
    """Run a user's own copy of a Bayesian model's file. Its `DIGEST` is that of the text that ran."""
    path = Path(model)
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    module = ModuleType(f"housemates_model_{uuid.uuid4().hex}")
    sys.modules[module.__name__] = module
    try:
        # Not by `import`, whose cached bytecode misses an edit of the same length within a second.
        source = path.read_bytes().replace(b"\r\n", b"\n")
        vars(module).update(__file__=str(path.absolute()), DIGEST=hashlib.sha256(source).hexdigest())
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        hint = " It should import from housemates.models.kit alone." * isinstance(error, ImportError)
        raise InputError(
            f"{path} failed as it was imported. {type(error).__name__}: {error}.{hint}"
        ) from error
    if not all(hasattr(module, name) for name in ("Settings", "Priors", "evidence", "model")):
        raise InputError(
            f"{path} must define Settings, Priors, evidence and model. "
            "Start from a copy of a Bayesian model's file."
        )
    return module
