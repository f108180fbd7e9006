"""Arguments that several commands take."""

import argparse
from typing import TYPE_CHECKING, Any

from ..data.errors import InputError
from ..data.writing import check_output

if TYPE_CHECKING:
    from ..api import Fit


def add_model_and_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.nc", help="a file that `fit` wrote")
    add_model_file(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="a .csv, .tsv, .parquet or .jsonl file")


def add_model_file(parser: argparse.ArgumentParser, several: bool = False) -> None:
    text = (
        "the edited model that was fitted, where an answer needs its code; it is run"
        + "; repeatable" * several
    )
    parser.add_argument("--model-file", metavar="MINE.py", action="append" if several else "store", help=text)


def open_model(arguments: argparse.Namespace, *other_inputs: object) -> "Fit":
    """Load the model, once it is clear that the table can be written."""
    check_output(arguments.output, [arguments.model, *other_inputs], table=True)
    from ..api import load

    return load(arguments.model, arguments.model_file)


def add_titles(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--titles", metavar="FILE", help="a table of items and their titles")


def add_query(parser: argparse.ArgumentParser) -> None:
    whom = parser.add_mutually_exclusive_group()
    whom.add_argument("--account", metavar="A", help="ask about one account")
    whom.add_argument("--queries", metavar="FILE", help="a table of account, time, items, person and device")
    whom.add_argument("--all", action="store_true", help="ask about every account")
    parser.add_argument("--at", metavar="TIME", help="when, on the log's local clock")
    parser.add_argument(
        "--with",
        dest="items",
        action="append",
        default=[],
        metavar="ITEM",
        help="an item in the visit so far",
    )
    parser.add_argument("--device", metavar="D", help="the device in use")
    parser.add_argument("--cue", action="append", default=[], metavar="COLUMN=VALUE", help="a cue's value")


def query_of(arguments: argparse.Namespace, fit: "Fit") -> dict[str, Any]:
    """The query's arguments. A model of one account needs none named."""
    if arguments.all and arguments.items:
        raise InputError(
            "--with belongs to one visit. Use it with --account, or put items in a --queries file."
        )
    named = arguments.account is not None or arguments.queries or arguments.all or arguments.items
    if not named and len(fit.log.accounts) != 1:
        raise InputError("Say whom to ask about: --account A, --with ITEM, --queries FILE or --all.")
    if bare := [each for each in arguments.cue if "=" not in each]:
        raise InputError(f"In a query, --cue needs a value: --cue {bare[0]}=VALUE.")
    query = {name: getattr(arguments, name) for name in ("account", "at", "items", "device", "queries")}
    return query | {"cues": dict(each.split("=", 1) for each in arguments.cue) or None}


def add_repeats(parser: argparse.ArgumentParser, default: str) -> None:
    text = f"whether lists may hold items that the account has had (default: {default})"
    parser.add_argument("--repeats", choices=("keep", "drop"), help=text)


def repeats_of(arguments: argparse.Namespace) -> bool | None:
    return None if arguments.repeats is None else arguments.repeats == "keep"
