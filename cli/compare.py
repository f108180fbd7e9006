"""Compare fits on events that none of them saw."""

import argparse

from ..data.errors import printable
from .common import add_model_file
from .reading import add_reading_options, reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL.nc", help="fits of one log")
    add_events_option(parser)
    parser.add_argument(
        "-k", type=int, default=10, help="the length of list that counts as a hit (default: 10)"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="write a row for each fit: CSV, Parquet or JSON Lines"
    )
    add_reading_options(parser)
    add_model_file(parser, several=True)


def add_events_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--events",
        metavar="FILE",
        help="later events to test on (default: those that fit --hold-out set aside)",
    )


def run(arguments: argparse.Namespace) -> None:
    from ..data.writing import check_output, write_table
    from ..diagnostics.comparison import compare

    check_output(arguments.output, [*arguments.models, arguments.events], table=True)
    comparison = compare(
        arguments.models,
        arguments.events,
        k=arguments.k,
        options=reading_options(arguments),
        model_file=arguments.model_file,
    )
    if arguments.output is None:
        print(printable(str(comparison)))
    else:
        write_table(comparison.table, arguments.output)
