"""Who is behind a shared account, and what they want next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.errors import InputError
    from .experiments.runner import experiment
    from .inference import plots
    from .inference.evaluation.comparison import compare
    from .inference.evaluation.predictive import predictive_check
    from .inference.fitting import fit
    from .inference.report.page import report
    from .inference.result import Fit, load

__all__ = ["Fit", "InputError", "compare", "experiment", "fit", "load", "plots", "predictive_check", "report"]

_HOMES = {
    "Fit": "inference.result",
    "InputError": "data.errors",
    "compare": "inference.evaluation.comparison",
    "experiment": "experiments.runner",
    "fit": "inference.fitting",
    "load": "inference.result",
    "predictive_check": "inference.evaluation.predictive",
    "report": "inference.report.page",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` pays for none of the numerical libraries."""
    if name == "plots":
        return import_module(".inference.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
