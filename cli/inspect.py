"""Show how a log is read: its size, the columns taken, the rows skipped and the commonest items."""

import argparse
import json

from ..data.errors import printable
from .reading import add_events_argument, add_reading_options, reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    add_events_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..data.fees import possible_fees
    from ..data.reading import read_events
    from ..data.summary import describe, summarise

    options = reading_options(arguments)
    log = read_events(arguments.events, options)
    facts = summarise(log) | {"possible_fees": possible_fees(log, arguments.events, options)}
    if arguments.json:
        print(json.dumps(facts, indent=2))
        return
    print(*map(printable, describe(log)), sep="\n")
    for key, heading in (
        ("top_items", "Commonest items:"),
        (
            "possible_fees",
            "These may be postage or fees. To drop them, list them in a file for --exclude-items:",
        ),
    ):
        if facts[key]:
            print(f"\n{heading}")
        for each in facts[key]:
            names = [str(each[part]) for part in ("item", "name") if each.get(part) is not None]
            shown = "  ".join(name if name.isprintable() else repr(name) for name in names)
            print(f"{each['events']:>12,}  {each['events'] / len(log):6.1%}  {shown}")
