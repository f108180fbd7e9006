"""Run benchmarks by name, into one table."""

import logging
import warnings
from collections.abc import Iterable
from importlib.util import find_spec

import jax
import pandas as pd

from ...data.errors import InputError
from ...data.machine import usable_cores
from ...inference.runtime import compilation_cache
from . import labelling, sampling, waiting
from .measuring import Row, Workload

logger = logging.getLogger("housemates")

BENCHMARKS = {
    "rates": sampling.rates,
    "large": sampling.large,
    "convergence": sampling.convergence,
    "serving": waiting.serving,
    "commands": waiting.commands,
    "growth": waiting.growth,
    "label": labelling.label,
}


def benchmark(names: Iterable[str], workload: Workload) -> pd.DataFrame:
    """`ratio` is ours over theirs, so more is better for a rate and less is better for a time."""
    names = list(names) or list(BENCHMARKS)
    for name in set(names) - set(BENCHMARKS):
        raise InputError(f"There is no benchmark named {name!r}. There are {', '.join(BENCHMARKS)}.")
    if set(names) - {"large", "growth", "label"} and not (find_spec("tomotopy") and find_spec("implicit")):
        raise InputError("The benchmarks need tomotopy and implicit. Install the `peers` extra.")
    logger.info(f"{usable_cores()} cores; JAX {jax.__version__} on {jax.devices()[0].device_kind}.")
    rows = []
    with compilation_cache(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The training result may differ")  # tomotopy, on several threads
        for name in names:
            for row in BENCHMARKS[name](workload):
                logger.info(f"{row.input}: {row.work}: {row.ours:,.3g} {row.unit}")
                rows.append((name, *row))
    table = pd.DataFrame(rows, columns=["benchmark", *Row._fields])
    return table.assign(ratio=table.ours / table.theirs).round(3)
