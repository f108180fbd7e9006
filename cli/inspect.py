"""Show how a log is read: its size, the columns taken, the rows skipped and the commonest items."""

import argparse
import json

from ..data.errors import printable
from .reading import add_reading_options, reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("events", metavar="EVENTS", help="a file of events, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..data.reading import read_events
    from ..data.summary import describe, summarise

    log = read_events(arguments.events, reading_options(arguments))
    facts = summarise(log)
    if arguments.json:
        print(json.dumps(facts, indent=2))
        return
    print(*map(printable, describe(log)), sep="\n")
    print("\nCommonest items (--exclude-items drops lines such as postage):")
    for top in facts["top_items"]:
        name, events = str(top["item"]), top["events"]
        print(f"{events:>12,}  {events / len(log):6.1%}  {name if name.isprintable() else repr(name)}")
