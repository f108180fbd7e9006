"""Say who made each event, and how sure that is."""

import argparse

from ..data.writing import write_table
from .common import add_model_and_table, open_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_and_table(parser)
    parser.add_argument("--account", action="append", metavar="A", help="only this account; may be repeated")


def run(arguments: argparse.Namespace) -> None:
    write_table(open_model(arguments).assign(arguments.account), arguments.output)
