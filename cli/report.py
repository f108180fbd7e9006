"""Write one offline HTML page about one fit or several."""

import argparse
import logging

from .common import add_model_file, add_titles
from .compare import add_events_option
from .reading import add_reading_options, reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL.nc")
    parser.add_argument("-o", "--output", required=True, metavar="REPORT.html")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument(
        "--account",
        dest="accounts",
        action="append",
        metavar="A",
        help="show this account closely; may be repeated (default: three typical ones)",
    )
    shown.add_argument(
        "--no-accounts", dest="accounts", action="store_const", const=[], help="show no account's history"
    )
    add_titles(parser)
    parser.add_argument(
        "--no-checks",
        dest="checks",
        action="store_false",
        help="skip the predictive checks, which take most of the time",
    )
    add_events_option(parser)
    add_reading_options(parser)
    add_model_file(parser, several=True)


def run(arguments: argparse.Namespace) -> None:
    from ..diagnostics.report.page import report

    chosen = {
        name: getattr(arguments, name) for name in ("accounts", "titles", "events", "checks", "model_file")
    }
    report(arguments.models, arguments.output, options=reading_options(arguments), **chosen)
    logging.getLogger("housemates").info(f"Wrote {arguments.output}.")
