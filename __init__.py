"""Who is behind a shared account, and what they want next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.errors import InputError
    from .inference.fitting import fit
    from .inference.result import Fit, load

__all__ = ["Fit", "InputError", "fit", "load"]

_HOMES = {
    "Fit": "inference.result",
    "InputError": "data.errors",
    "fit": "inference.fitting",
    "load": "inference.result",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` pays for none of the numerical libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
