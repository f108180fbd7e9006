"""Fit a model to a log of events, and save it."""

import argparse
import logging
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.errors import InputError
from ..data.writing import check_output
from ..models.catalog import BAYESIAN, DEFAULT_MODEL, MODELS
from .common import add_repeats, repeats_of
from .reading import OPTIONS, add_events_argument, add_reading_options

if TYPE_CHECKING:
    from ..api import Fit

logger = logging.getLogger("housemates")

SETTINGS = {
    "topics": "the number of topics (default: from the log's size)",
    "sweeps": "sweeps of each chain, warm-up included",
    "chains": "chains, or restarts for SVI",
    "keep_draws": "whole draws kept from each chain",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "models:\n" + "\n".join(f"  {name:16}{traits.about}" for name, traits in MODELS.items())
    add = parser.add_argument
    add_events_argument(parser)
    add("-o", "--output", metavar="MODEL.nc", required=True, help="the model file to write")
    add(
        "--model",
        metavar="NAME",
        help=f"a model below, or your copy of its .py file (default: {DEFAULT_MODEL})",
    )
    add("--method", choices=BAYESIAN, help="how to fit a Bayesian model (default: gibbs)")
    add("--preset", choices=("paper",), help="the published settings")
    add("--config", metavar="FILE.toml", help="settings and priors; arguments override it")
    for name, text in SETTINGS.items():
        add("--" + name.replace("_", "-"), type=int, metavar="N", help=text)
    pair = {"action": "append", "default": [], "metavar": "NAME=VALUE"}
    add("--set", **pair, help="any other setting, such as clock=false")
    add("--prior", **pair, help="a prior, such as 'beta=Gamma(2, 4)'")
    add("--seed", type=int, metavar="S", help="the same seed gives the same fit (default: 0)")
    add("--sample", type=int, metavar="ACCOUNTS", help="learn from this many accounts, for `label` to do all")
    add(
        "--hold-out",
        type=float,
        nargs="?",
        const=0.1,
        metavar="SHARE",
        help="set each account's newest visits aside for `compare` (0.1 if no share is given)",
    )
    add_repeats(parser, "keep if repeats are common")
    known = parser.add_mutually_exclusive_group()
    known.add_argument(
        "--anchors", action="store_true", default=None, help="hold events to their known persons"
    )
    known.add_argument("--score-persons", action="store_true", help="score the fit against the known persons")
    add(
        "--catalogue",
        metavar="FILE",
        help="items with titles or categories; those with no events get listed too",
    )
    add("--start-from", metavar="OLD.nc", help="start from an earlier fit, whose persons keep their numbers")
    several = parser.add_argument_group("one fit on several machines")
    several.add_argument("--coordinator", metavar="HOST:PORT", help="an address of process 0")
    several.add_argument("--processes", type=int, metavar="N", help="how many take part")
    several.add_argument(
        "--process", type=int, metavar="I", help="this one's number, from 0; process 0 saves the model"
    )
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    inputs = ("config", "model", "exclude_items", "start_from", "catalogue")
    check_output(arguments.output, [*arguments.events, *(getattr(arguments, name) for name in inputs)])
    names = ["model", "method", "preset", "config", "seed", "hold_out", "anchors", "start_from", *SETTINGS]
    named = {name: getattr(arguments, name) for name in names + [option.name for option in OPTIONS]}
    named |= {
        "repeats": repeats_of(arguments),
        "sample": arguments.sample,
        "catalogue": arguments.catalogue,
        "to_score": arguments.score_persons,
        "priors": _pairs(arguments.prior),
        "progress": not arguments.quiet,
        "checkpoint": Path(f"{arguments.output}.checkpoint"),
    }
    options = {name: _value(text) for name, text in _pairs(arguments.set).items()}
    for name in options.keys() & {"events", "priors", "progress", "config", "start_from", "checkpoint"}:
        raise InputError(f"{name} is not a setting. `housemates fit --help` says how to give it.")
    group = (arguments.coordinator, arguments.processes, arguments.process)
    if group != (None, None, None):
        if None in group:
            raise InputError("--coordinator, --processes and --process go together.")
        from ..inference.processes import assemble

        assemble(*group)

    from ..api import fit
    from ..inference.methods import method_for

    result = fit(
        arguments.events, **options | {name: each for name, each in named.items() if each is not None}
    )
    if arguments.process:
        named["checkpoint"].unlink(missing_ok=True)
        return
    result.save(arguments.output)
    if method_for(result.model, result.method).checkpoints:
        named["checkpoint"].unlink(missing_ok=True)
    logger.info(f"Saved {arguments.output}.")
    conclude(result)
    if arguments.score_persons:
        print(result.score_persons())


def conclude(fit: "Fit") -> None:
    """Say what was found, and whether to trust it."""
    if fit.traits.persons and fit.model != "lda":
        from ..serving.people import describe_persons

        logger.info(describe_persons(fit))
    if fit.method != "direct":
        verdict = fit.verdict()
        logger.log(logging.WARNING if verdict.good is False else logging.INFO, verdict)


def _pairs(words: list[str]) -> dict[str, str]:
    pairs = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"Write {word!r} as NAME=VALUE.")
        pairs[name.strip().replace("-", "_")] = text.strip()
    return pairs


def _value(text: str) -> Any:
    """A value as TOML spells it, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
