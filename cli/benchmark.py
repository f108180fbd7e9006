"""Time housemates beside tomotopy and implicit, in one run.

The benchmarks are rates, large, convergence, serving, commands, growth and label. With no name, all run.
"""

import argparse

from ..data.errors import InputError
from .reading import add_reading_options, reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="what to time")
    add("--data", metavar="NAME_OR_PATH", help="a real data set or log, to time beside the simulated ones")
    add(
        "--models",
        nargs="+",
        metavar="MODEL",
        help="any; default: lda shared-account household basket attention-fm",
    )
    add("--topics", nargs="+", type=int, metavar="Z", help="default: 20 70 300; most rows use the middle one")
    add(
        "--size",
        type=float,
        default=1.0,
        metavar="X",
        help="scale the simulated logs",
    )
    add("-o", "--output", metavar="OUT", help="the table, as .csv, .parquet or .jsonl")
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..data.writing import check_output, write_table

    check_output(arguments.output, [arguments.data], table=True)
    if not arguments.size > 0:
        raise InputError("--size must be above 0.")

    from ..data.datasets import load_data_set
    from ..experiments.benchmarks.measuring import Workload
    from ..experiments.benchmarks.suite import benchmark

    chosen = {name: tuple(each) for name in ("models", "topics") if (each := getattr(arguments, name))}
    real = arguments.data and (arguments.data, load_data_set(arguments.data, reading_options(arguments)))
    write_table(benchmark(arguments.names, Workload(arguments.size, real=real, **chosen)), arguments.output)
