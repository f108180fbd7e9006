"""Run a scripted experiment, and write its tables and figures.

Run it again with the same folder to resume. With no name, it lists the shipped experiments.
"""

import argparse
import logging
from pathlib import Path

from ..data.errors import printable
from .reading import OPTIONS, add_reading_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME_OR_FILE.toml", help="what to run")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="where to write (default: results/NAME)")
    parser.add_argument("--data", metavar="NAME_OR_PATH", help="a data set or a log, in place of the file's")
    parser.add_argument("--seeds", type=int, metavar="N", help="run the seeds from 0 to N - 1")
    parser.add_argument("--quick", action="store_true", help="a tiny run, on simulated data or on --data")
    parser.add_argument("--show", action="store_true", help="print the TOML, to copy and edit; run nothing")
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..experiments.shipped import shipped, shipped_path

    if arguments.name is None:
        titles = shipped()
        print("\n".join(f"{name:{max(map(len, titles))}}  {title}" for name, title in titles.items()))
        return
    path = shipped_path(arguments.name)
    if arguments.show:
        print(path.read_text("utf-8-sig"), end="")
        return
    from ..experiments.runner import experiment

    folder = Path(arguments.output or Path("results", path.stem + "-quick" * arguments.quick))
    reading = {each.name: value for each in OPTIONS if (value := getattr(arguments, each.name)) is not None}
    choices = {"events": arguments.data, "seeds": arguments.seeds, "quick": arguments.quick}
    results = experiment(path, folder, **choices, progress=not arguments.quiet, **reading)
    print(printable(str(results)), end="")
    logging.getLogger("housemates").info(f"Wrote {folder}.")
    if results.failures:
        raise SystemExit(1)
