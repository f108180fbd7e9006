"""Settings that check themselves, as their annotations say."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from ..data.errors import InputError


class Range(NamedTuple):
    """The closed range of a number, as in `Annotated[float, Range(0, 0.5)]`."""

    least: float
    most: float = math.inf


NonNegative = Annotated[float, Range(0)]


@dataclass(frozen=True)
class CheckedSettings:
    """A `bool` is a switch, an `int` a count from 1, a `float` a positive number and a `Literal` a choice.

    A `Range` gives a number other bounds, and `| None` allows None. Other types are not checked.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if wanted := _wanted(value, field.type):
                raise InputError(f"The setting {field.name} must be {wanted}, not {value!r}.")


def _wanted(value: Any, kind: Any) -> str | None:
    """What a value of this kind must be, in words; or None if `value` is that."""
    if get_origin(kind) in (Union, UnionType):
        kinds = [each for each in get_args(kind) if each is not NoneType]
        return None if value is None or len(kinds) > 1 else _wanted(value, kinds[0])
    if get_origin(kind) is Literal:
        return None if isinstance(value, str) and value in get_args(kind) else " or ".join(get_args(kind))
    if kind in (bool, str):
        return None if isinstance(value, kind) else "text" if kind is str else "true or false"
    kind, bounds = get_args(kind) if get_origin(kind) is Annotated else (kind, None)
    if kind not in (int, float):
        return None
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    number = float(value) if is_number and math.isfinite(value) else math.nan  # NaN is within no bounds
    if bounds is None and kind is float:
        return None if number > 0 else "a number above 0"
    least, most = bounds or Range(1)
    words = f"{'a whole number' if kind is int else 'a number'} from {least:g}"
    return None if least <= number <= most else words + f" to {most:g}" * (most < math.inf)
