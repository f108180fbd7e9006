"""Say who is probably here now. A blank person is somebody new."""

import argparse

from ..data.writing import write_table
from .common import add_model_and_table, add_query, open_model, query_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_and_table(parser)
    add_query(parser)


def run(arguments: argparse.Namespace) -> None:
    fit = open_model(arguments, arguments.queries)
    write_table(fit.who(**query_of(arguments, fit)), arguments.output)
