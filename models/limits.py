"""Checks on a model's settings."""

import math
from numbers import Integral, Real

from ..data.errors import InputError


def require_at_least(settings: object, **least: float) -> None:
    """Refuse a setting under its least value. A whole-number bound asks for a whole number. None passes."""
    for name, bound in least.items():
        value = getattr(settings, name)
        kind, words = (Integral, "a whole number") if isinstance(bound, int) else (Real, "a number")
        if value is not None and not (isinstance(value, kind) and bound <= float(value) < math.inf):
            raise InputError(f"The setting {name} must be {words} from {bound:g}, not {value!r}.")


def require_among(settings: object, **choices: tuple[str, ...]) -> None:
    """Refuse a setting that is none of its choices."""
    for name, allowed in choices.items():
        value = getattr(settings, name)
        if value not in allowed:
            raise InputError(f"The setting {name} must be {' or '.join(allowed)}, not {value!r}.")
