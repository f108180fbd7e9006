"""List the persons found in each account."""

import argparse
import logging

from ..data.writing import write_table
from .common import add_model_and_table, add_titles, open_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_and_table(parser)
    parser.add_argument("--account", action="append", metavar="A", help="only this account; may be repeated")
    parser.add_argument(
        "--by",
        choices=("person", "account"),
        default="person",
        help="a row for each person, or for each account with the chance that it is shared",
    )
    add_titles(parser)


def run(arguments: argparse.Namespace) -> None:
    fit = open_model(arguments, arguments.titles)
    write_table(fit.people(arguments.account, arguments.by, arguments.titles), arguments.output)
    if arguments.account is None:
        from ..serving.people import describe_persons

        logging.getLogger("housemates").info(describe_persons(fit))
