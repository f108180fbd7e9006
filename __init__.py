"""Who is behind a shared account, and what they want next."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.errors import InputError, printable

if TYPE_CHECKING:
    from .api import Fit, fit, load
    from .diagnostics import plots
    from .diagnostics.comparison import compare
    from .diagnostics.predictive import predictive_check
    from .diagnostics.report.page import report
    from .experiments.runner import experiment
    from .inference.arguments import numpyro_model
    from .inference.gibbs.kernel import GibbsKernel

__all__ = [
    "Fit",
    "GibbsKernel",
    "InputError",
    "compare",
    "experiment",
    "fit",
    "load",
    "numpyro_model",
    "plots",
    "predictive_check",
    "report",
]

_HOMES = {
    "Fit": "api",
    "GibbsKernel": "inference.gibbs.kernel",
    "compare": "diagnostics.comparison",
    "experiment": "experiments.runner",
    "fit": "api",
    "load": "api",
    "numpyro_model": "inference.arguments",
    "predictive_check": "diagnostics.predictive",
    "report": "diagnostics.report.page",
}


def _spell_out_controls(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), None
    return True


logging.getLogger("housemates").addFilter(_spell_out_controls)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` pays for none of the numerical libraries."""
    if name == "plots":
        return import_module(".diagnostics.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
