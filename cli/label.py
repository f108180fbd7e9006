"""Find the persons of every account in a log of any size, and write the tables as Parquet.

The folder gets `assign`, `people` and `accounts`, and with --lists also `lists`. If the job is stopped,
the same command goes on from the parts that are there.
"""

import argparse

from ..data.errors import InputError
from .common import add_model_file
from .reading import add_events_argument, add_reading_options, reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL.nc", help="a model of persons that `fit` or `update` wrote")
    add_events_argument(parser)
    add("-o", "--output", metavar="FOLDER", required=True, help="a new folder, or that of a job to resume")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster (default: on this machine's cores)")
    add("--chains", type=int, metavar="N", help="run only this many of the fit's chains, which is faster")
    add_model_file(parser)
    add = parser.add_argument_group("lists").add_argument
    add("--lists", action="store_true", help="also write a list for each account")
    add("-k", type=int, help="the length of each list (default: 10)")
    add("--at", metavar="TIME", help="when, on the log's local clock (default: no time, as in `recommend`)")
    add("--per-person", action="store_true", default=None, help="a list for each person of each account")
    add("--new-only", action="store_true", default=None, help="only items that are new, as in `recommend`")
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    names = ("k", "at", "per_person", "new_only")
    listing = {name: each for name in names if (each := getattr(arguments, name)) is not None}
    if listing and not arguments.lists:
        raise InputError("-k, --at, --per-person and --new-only are about lists. Add --lists.")
    from ..api import load
    from ..serving.label.job import label_files
    from ..serving.label.lists import Listing
    from ..serving.label.step import TABLES, Labeller

    tables = [name for name in TABLES if name != "lists" or arguments.lists]
    fit = load(arguments.model, arguments.model_file)
    labeller = Labeller.of(fit, tables, Listing(**listing), arguments.chains)
    del fit  # its own accounts need no memory
    options, progress = reading_options(arguments), not arguments.quiet
    label_files(labeller, arguments.events, arguments.output, options, arguments.scheduler, progress)
