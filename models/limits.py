"""Checks on a model's settings."""

from ..data.errors import InputError


def require_at_least(settings: object, **least: float) -> None:
    """Refuse a setting under its least value. None, where a setting allows it, passes."""
    for name, bound in least.items():
        value = getattr(settings, name)
        if value is not None and not value >= bound:
            raise InputError(f"`{name}` must be at least {bound:g}, not {value}.")


def require_among(settings: object, **choices: tuple[str, ...]) -> None:
    """Refuse a setting that is none of its choices."""
    for name, allowed in choices.items():
        value = getattr(settings, name)
        if value not in allowed:
            raise InputError(f"`{name}` must be one of {', '.join(allowed)}, not {value!r}.")
