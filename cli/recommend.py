"""List what an account, or one person in it, will want next."""

import argparse

from ..data.writing import write_table
from .common import add_model_and_table, add_query, add_repeats, add_titles, open_model, query_of, repeats_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_and_table(parser)
    add_query(parser)
    add = parser.add_argument
    persons = parser.add_mutually_exclusive_group()
    persons.add_argument(
        "--person", metavar="P", help="a list for this person: a number from `people`, or a known name"
    )
    persons.add_argument("--per-person", action="store_true", help="a list for each person of each account")
    add("-k", type=int, default=10, help="the length of each list (default: 10)")
    add_repeats(parser, "as chosen by `fit`")
    add("--new-only", action="store_true", help="only items that are new to the person, or else the account")
    add("--allow", metavar="FILE", help="list only these items, one on each line")
    add("--deny", metavar="FILE", help="never list these items")
    add("--diversity", type=float, default=0.0, metavar="D", help="from 0 to 1: trade score for variety")
    add("--explain", action="store_true", help="add the reason for each item")
    add_titles(parser)


def run(arguments: argparse.Namespace) -> None:
    fit = open_model(arguments, arguments.queries, arguments.allow, arguments.deny, arguments.titles)
    from ..serving.recommending import ask, list_tables
    from ..serving.rules import rules_of

    limits = {name: getattr(arguments, name) for name in ("k", "new_only", "allow", "deny", "diversity")}
    rules = rules_of(fit, repeats=repeats_of(arguments), **limits)
    asked = ask(fit, person=arguments.person, **query_of(arguments, fit))
    tables = list_tables(fit.ranker, asked, rules, arguments.per_person, arguments.explain, arguments.titles)
    write_table(tables, arguments.output)
