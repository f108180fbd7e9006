"""Who is behind a shared account, and what they want next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import Fit, fit, load
    from .data.errors import InputError
    from .diagnostics import plots
    from .diagnostics.comparison import compare
    from .diagnostics.predictive import predictive_check
    from .diagnostics.report.page import report
    from .experiments.runner import experiment

__all__ = ["Fit", "InputError", "compare", "experiment", "fit", "load", "plots", "predictive_check", "report"]

_HOMES = {
    "Fit": "api",
    "InputError": "data.errors",
    "compare": "diagnostics.comparison",
    "experiment": "experiments.runner",
    "fit": "api",
    "load": "api",
    "predictive_check": "diagnostics.predictive",
    "report": "diagnostics.report.page",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` pays for none of the numerical libraries."""
    if name == "plots":
        return import_module(".diagnostics.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
