"""The options of every command that reads events."""

import argparse
from dataclasses import fields

from ..data.options import ReadOptions

OPTIONS = [each for each in fields(ReadOptions) if each.metadata]


def add_events_argument(parser: argparse.ArgumentParser) -> None:
    text = "files or folders of events, which are one log, or - for standard input"
    parser.add_argument("events", metavar="EVENTS", nargs="+", help=text)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the events")
    for option in OPTIONS:
        parsing = dict(option.metadata)
        flag = parsing.pop("flag", "--" + option.name.replace("_", "-"))
        group.add_argument(flag, dest=option.name, **parsing)


def reading_options(arguments: argparse.Namespace, keep_anonymous: bool = False) -> ReadOptions:
    given = {option.name: getattr(arguments, option.name) for option in OPTIONS}
    return ReadOptions(**given, keep_anonymous=keep_anonymous)
