"""Who is behind a shared account, and what they want next."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..data.errors import InputError, printable
from ..data.machine import usable_cores

# Each is a module here with a docstring, `configure(parser)` and `run(arguments)`, and imports lazily.
COMMANDS = (
    *("demo", "inspect", "fit", "people", "assign", "who", "recommend", "update", "label", "report"),
    *("compare", "experiment", "benchmark"),
)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"housemates {version('housemates')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="housemates", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f".{name}", __package__)
        about = str(module.__doc__)
        command = commands.add_parser(name, help=about.splitlines()[0], description=about, allow_abbrev=False)
        module.configure(command)
        command.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
        command.set_defaults(run=module.run)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    """Run one command. A user's mistake gives one message and exit code 2."""
    if words is None:
        # The process is ours. Collections would mostly walk the libraries' million objects, which never die.
        gc.set_threshold(100_000, 20, 20)
        atexit.register(gc.freeze)
        # BLAS and Arrow would start a thread for each core of the host, whatever a container may use.
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    arguments = build_parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # ids come in any script, whatever the locale
    logger, handler = logging.getLogger("housemates"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if arguments.quiet else logging.INFO)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("Ran out of memory. Use fewer events, topics or draws.")
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    except OSError as error:
        if error.filename is None:
            # Python would otherwise fail again as it flushes standard output on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141 if isinstance(error, BrokenPipeError) else _fail(str(error))
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0


def _fail(message: str) -> int:
    print(f"housemates: error: {printable(message)}", file=sys.stderr)
    return 2
