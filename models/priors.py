"""Priors as named data: read from Python, TOML or text, checked, and written as JSON.

A number is fixed and a distribution is learned. These three say the same:

    dist.Gamma(2, 4)    "Gamma(2, rate=4)"    {"distribution": "Gamma", "concentration": 2, "rate": 4}
"""

import ast
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Real
from typing import Annotated, Any, Self, TypeVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import Distribution, constraints, transforms

from ..data.errors import InputError
from .persons.distributions import LogisticNormal


@dataclass(frozen=True)
class Support:
    """The values that a prior may put its mass on."""

    words: str
    low: float = -math.inf
    high: float = math.inf
    includes_low: bool = False
    simplex: bool = False
    replaces_default: bool = False  # None then means the conjugate prior in the model's body

    def holds_number(self, value: float) -> bool:
        return self.low < value < self.high or (self.includes_low and value == self.low)

    def holds(self, prior: Distribution) -> bool:
        support: Any = prior.support
        if self.simplex:
            return support is constraints.simplex and prior.batch_shape == ()
        low, high = getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)
        return prior.shape() == () and not support.is_discrete and self.low <= low and high <= self.high


Number = Annotated[float | Distribution, Support("real numbers")]
Positive = Annotated[float | Distribution, Support("positive numbers", low=0)]
Fraction = Annotated[float | Distribution, Support("numbers from 0 to under 1", 0, 1, includes_low=True)]
PositiveOverride = Annotated[Distribution | None, Support("positive numbers", low=0, replaces_default=True)]
SimplexOverride = Annotated[Distribution | None, Support("the simplex", simplex=True, replaces_default=True)]


@dataclass(frozen=True)
class CheckedPriors:
    """Priors that are read and checked against their annotations as they are made."""

    # `COLUMN_strength` and its prior, for the cues that no field names. A column's name can be any text.
    of_cues: tuple[tuple[str, Any], ...] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.name != "of_cues":
                object.__setattr__(self, each.name, _checked(each.name, getattr(self, each.name), each.type))

    def by_name(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name != "of_cues"} | dict(
            self.of_cues or ()
        )

    def named(self, name: str) -> Any:
        """The prior of that name, or None."""
        return vars(self)[name] if name in vars(self) else dict(vars(self).get("of_cues") or ()).get(name)

    def for_cues(self, cues: Iterable[str]) -> Self:
        """With a prior for each of a log's cues and for no other: its own, or else `cue_strength`."""
        names, given = [f"{cue}_strength" for cue in dict.fromkeys(cues)], dict(self.of_cues or ())
        for name in given:
            if name not in names:
                raise _unknown(
                    name, [*(self.by_name().keys() - given), *names], "Give a cue's column with --cue."
                )
        if (usual := self.named("cue_strength")) is None:
            return self
        bound, more = copy(self), [(name, usual) for name in names if name not in self.by_name()]
        vars(bound)["of_cues"] = (*given.items(), *more) or None
        return bound


AnyPriors = TypeVar("AnyPriors", bound=CheckedPriors)


def build(priors: AnyPriors, overrides: Mapping[str, Any]) -> AnyPriors:
    """The same priors, but for those named. `for_cues` checks the names of cues, once the log is read."""
    of_cues = dict(priors.of_cues or ())
    names = priors.by_name().keys() - of_cues
    for name, prior in overrides.items():
        if name not in names:
            if "cue_strength" not in names or not name.endswith("_strength"):
                raise _unknown(name, names)
            of_cues[name] = _checked(name, prior, Positive)
    own = {name: prior for name, prior in overrides.items() if name in names}
    return replace(priors, **own, of_cues=tuple(of_cues.items()) or None)


def describe(priors: CheckedPriors) -> dict[str, Any]:
    """Every prior as names and arguments, which `build` reads back."""
    return {name: _write(prior) for name, prior in priors.by_name().items()}


def restore(defaults: AnyPriors, described: Mapping[str, Any]) -> AnyPriors:
    """The priors that a fit describes, whether or not `defaults` has fields for them all."""
    priors, usual = copy(defaults), describe(defaults)
    for name, prior in described.items():
        if name not in usual or prior != usual[name]:  # a default may be of a class that only its file has
            vars(priors)[name] = _checked(name, prior, None)
    return priors


def hyperparameter(priors: CheckedPriors, name: str) -> Any:
    """Inside a model: a draw if the prior is a distribution, and otherwise the fixed number."""
    prior = priors.named(name)
    if prior is None:
        raise InputError(f"The model needs a prior named {name}. Add it to Priors.")
    if isinstance(prior, Distribution):
        return numpyro.sample(name, prior)
    return numpyro.deterministic(name, jnp.asarray(prior))


def simplex_prior(priors: CheckedPriors, name: str, size: int, concentration: str) -> Distribution:
    """Inside a model: the prior of that name over `size` weights, by default a symmetric Dirichlet.

    `concentration` names that Dirichlet's prior, which is not sampled if it is not used.
    """
    prior = priors.named(name)
    if prior is None:
        return dist.Dirichlet(jnp.full(size, hyperparameter(priors, concentration)))
    if isinstance(prior, LogisticNormal) and prior.event_shape == (1,):
        return LogisticNormal(jnp.full(size, prior.loc), prior.scale)
    if prior.event_shape != (size,):
        raise InputError(
            f"The prior on {name} is over {prior.event_shape[0]} weights, but this fit needs {size}. "
            "Give it that many, or set the number of topics to match."
        )
    return prior


def read_prior(given: Any) -> float | Distribution | None:
    """One prior from a number, a distribution, a table or text. No text is ever evaluated."""
    prior = _read(_parse(given) if isinstance(given, str) else given)
    if isinstance(prior, Real) and not isinstance(prior, bool):
        return float(prior)
    if prior is None or isinstance(prior, Distribution):
        return prior
    raise InputError(f'{given!r} is neither a number nor a distribution such as "Gamma(2, 4)".')


def _unknown(name: str, known: Iterable[str], advice: str = "") -> InputError:
    known = sorted(set(known))
    has = f"It has {', '.join(known)}. {advice}".strip()
    return InputError(f"This model has no prior named {name!r}.{_suggest(name, known)} {has}")


def _checked(name: str, given: Any, kind: Any) -> float | Distribution | None:
    try:
        prior = read_prior(given)
        for support in getattr(kind, "__metadata__", ()):
            _check_support(prior, support)
    except InputError as error:
        raise InputError(f"The prior on {name}: {error}") from None
    return prior


def _check_support(prior: float | Distribution | None, support: Support) -> None:
    if isinstance(prior, Distribution):
        if not support.holds(prior):
            raise InputError(
                f"it must be one continuous distribution over {support.words}, but {type(prior).__name__} "
                f"has support {prior.support} and shape {prior.shape()}."
            )
        try:
            prior.validate_args()
        except ValueError as error:
            raise InputError(str(error)) from None
    elif support.replaces_default:
        if prior is not None:
            raise InputError(f"it must be a distribution over {support.words}, not the number {prior}.")
    elif prior is None or not support.holds_number(prior):
        raise InputError(f"it takes {support.words}, or a distribution over them, not {prior}.")


def _parse(text: str) -> Any:
    """Text such as "Gamma(2, rate=4)" as a table, with the positional arguments under `arguments`."""

    def convert(node: ast.expr) -> Any:
        if isinstance(node, ast.Call):
            named = {keyword.arg: convert(keyword.value) for keyword in node.keywords}
            name = ast.unparse(node.func).removeprefix("dist.")
            return {"distribution": name, "arguments": [convert(each) for each in node.args], **named}
        if isinstance(node, ast.List):
            return [convert(each) for each in node.elts]
        return ast.literal_eval(node)

    try:
        return convert(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise InputError(f'cannot read {text!r}. Write a number, or a call such as "Gamma(2, 4)".') from None


def _read(value: Any) -> Any:
    if isinstance(value, list):
        parts = [_read(each) for each in value]
        numeric = all(isinstance(each, Real | np.ndarray) for each in parts)
        return np.asarray(parts, dtype=float) if numeric else parts
    if not isinstance(value, Mapping):
        return value
    named = dict(value)
    name, known = named.pop("distribution", None), _constructors()
    if name is None:
        raise InputError(
            'a table must name its distribution, as in {distribution = "HalfNormal", scale = 1}.'
        )
    if not isinstance(name, str) or name not in known:
        raise InputError(f"NumPyro has no distribution named {name!r}.{_suggest(str(name), known)}")
    try:
        arguments = [_read(each) for each in named.pop("arguments", ())]
        return known[name](*arguments, **{key: _read(each) for key, each in named.items()})
    except InputError:
        raise
    except (TypeError, ValueError, AssertionError, AttributeError) as error:
        takes = ", ".join(_argument_names(known[name]))
        raise InputError(f"cannot make {name}({takes}) from these arguments: {error}") from None


def _write(value: Any) -> Any:
    if isinstance(value, Distribution | transforms.Transform):
        # A few constructors store an argument under another name.
        stored = {"base_distribution": "base_dist", "domain": None}
        arguments = {
            name: getattr(value, stored.get(name, name) or "", None) for name in _argument_names(type(value))
        }
        written = {name: _write(each) for name, each in arguments.items() if each is not None}
        return {"distribution": type(value).__name__, **written}
    if isinstance(value, list | tuple):
        return [_write(each) for each in value]
    numbers = np.asarray(value)
    return numbers.tolist() if value is None or numbers.dtype.kind in "biuf" else repr(value)


def _constructors() -> dict[str, Callable[..., Any]]:
    """Distributions and transforms, and factories such as `TruncatedNormal`, all of them capitalised."""
    public = {name: getattr(module, name) for module in (transforms, dist) for name in module.__all__}
    return {name: each for name, each in public.items() if name[0].isupper()} | {
        "LogisticNormal": LogisticNormal
    }


def _argument_names(constructor: Callable[..., Any]) -> list[str]:
    function = constructor.__init__ if inspect.isclass(constructor) else constructor
    return [name for name in inspect.signature(function).parameters if name not in ("self", "validate_args")]


def _suggest(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
