"""Events as `fit` and `update` take them in."""

import logging
from typing import Any

from ..data.catalogue import read_catalogue
from ..data.errors import InputError
from ..data.events import Catalogue, EventLog
from ..data.memory import release_memory
from ..data.options import ReadOptions
from ..data.reading import read_events
from ..data.sampling import read_sample
from ..data.summary import describe, doubts
from ..data.vocabulary import UNKNOWN
from .configuration import READING, unknown_name
from .resources import require_memory_to_read

logger = logging.getLogger("housemates")


def reading_options(given: dict[str, Any], **fixed: Any) -> ReadOptions:
    """The reader's options from a caller's keywords."""
    for name in given.keys() - READING:
        raise unknown_name("reading option", name, READING)
    return ReadOptions(**given, **fixed)


def take_in_catalogue(source: Any, log: EventLog, model: str) -> Catalogue:
    """Read a catalogue, for a model that can list its items."""
    if model not in ("basket", "household"):
        raise InputError(f"{model} has no use for a catalogue. Fit basket or household.")
    return read_catalogue(source, log)


def take_in(
    events: Any, options: ReadOptions, like: EventLog | None = None, sample: int | None = None, seed: int = 0
) -> EventLog:
    """Read a frame or a file, or a `sample` of its accounts, or accept a log; and say what it holds."""
    if sample is not None:
        if isinstance(events, EventLog):
            raise InputError("`sample` applies as a log is read, and this one has been read already.")
        log = read_sample(events, options, sample, seed)
    elif not isinstance(events, EventLog):
        require_memory_to_read(events, options)
        log = read_events(events, options, like)
    elif given := [name for name in READING if getattr(options, name) is not None]:
        raise InputError(f"`{given[0]}` applies as a log is read, and this one has been read already.")
    elif events.starts[0] and len(events.accounts) and not options.keep_anonymous:
        log = events.take(events.account != UNKNOWN)
    else:
        log = events
    if not len(log):
        raise InputError("The log has no events.")
    tell(describe(log), doubts(log))
    release_memory()
    return log


def tell(lines: list[str], doubted: list[str]) -> None:
    for line in lines:
        # Python shows only warnings unless asked for more, and nothing may be dropped or guessed in silence.
        logger.log(logging.WARNING if line.startswith("Skipped") or line in doubted else logging.INFO, line)
