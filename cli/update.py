"""Take in new events, or forget accounts, without a refit."""

import argparse

from ..data.writing import check_output
from .common import add_model_file
from .reading import OPTIONS, add_reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL.nc", help="a file that `fit` or `update` wrote")
    add(
        "events", metavar="EVENTS", nargs="*", help="new events; those that the model has already are skipped"
    )
    add("-o", "--output", metavar="NEW.nc", required=True, help="the model file to write")
    add("--forget", action="extend", nargs="+", default=[], metavar="ACCOUNT", help="remove these accounts")
    add("--forget-file", metavar="FILE", help="remove the accounts in this file, one on each line")
    add(
        "--forget-all",
        action="store_true",
        help="keep only what accounts share, which is all that `label` needs",
    )
    add("--catalogue", metavar="FILE", help="more items with titles or categories, as for `fit`")
    add_reading_options(parser)
    add_model_file(parser)


def run(arguments: argparse.Namespace) -> None:
    inputs = (arguments.model, *arguments.events, arguments.forget_file, arguments.exclude_items)
    check_output(arguments.output, (*inputs, arguments.catalogue))
    from ..api import load
    from ..data.lists import read_ids

    forget = arguments.forget + (read_ids(arguments.forget_file, "account") if arguments.forget_file else [])
    reading = {option.name: getattr(arguments, option.name) for option in OPTIONS}
    fit = load(arguments.model, arguments.model_file)
    changes = {"forget": forget, "forget_all": arguments.forget_all, "catalogue": arguments.catalogue}
    fit.update(arguments.events or None, **changes, **reading).save(arguments.output)
