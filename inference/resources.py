"""The memory that a fit needs."""

import logging
from dataclasses import replace
from typing import Any, TypeVar

import psutil

from ..data.choosing import wishes_of
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.machine import free_memory
from ..data.options import ReadOptions
from ..data.tables.sizing import estimated_rows
from ..models.persons.settings import USUAL_CHAINS, topic_count
from ..models.settings import CheckedSettings

logger = logging.getLogger("housemates")
Settings = TypeVar("Settings", bound=CheckedSettings)

BASE_BYTES, BYTES_PER_EVENT = 1e9, 200  # the libraries, and the arrays that grow with the log
BYTES_PER_ROW = 80  # while it is read
DRAW_BUDGET, DRAW_BUDGET_PER_EVENT = 100e6, 15  # for the kept draws, unless the user says how many
USUAL_PERSONS = 3
COPIES = 3  # of the draws, while they are aligned and laid out
WAY_OUT = "Fit some of the accounts with --sample ACCOUNTS, and then find the persons of all with `label`"


def draw_bytes(log: EventLog, settings: CheckedSettings) -> float:
    """The size of one whole draw from every chain."""
    persons = min(USUAL_PERSONS * len(log.accounts), len(log))
    one = 4 * topic_count(log, getattr(settings, "topics", None)) * (len(log.items) + persons) + len(log)
    return one * (getattr(settings, "chains", None) or USUAL_CHAINS)


def with_affordable_draws(log: EventLog, settings: Settings) -> Settings:
    """Keep fewer whole draws where they are large."""
    affordable = max(int((DRAW_BUDGET + DRAW_BUDGET_PER_EVENT * len(log)) / draw_bytes(log, settings)), 1)
    if getattr(settings, "keep_draws", 1) <= affordable:
        return settings
    logger.info(f"Whole draws are large, so each chain keeps {affordable}. --keep-draws sets the number.")
    return replace(settings, keep_draws=affordable)


def require_memory(log: EventLog, settings: CheckedSettings, persons: bool) -> None:
    """Refuse at once a fit that would run out of memory."""
    need, advice = BASE_BYTES + BYTES_PER_EVENT * len(log), WAY_OUT
    if persons:
        # A running chain holds about as much as two of its draws.
        need += draw_bytes(log, settings) * (COPIES * getattr(settings, "keep_draws", 1) + 2)
        advice = f"Lower --topics, --chains or --keep-draws. {WAY_OUT}"
    else:
        # Single-precision embeddings, their gradients and Adam's two moments.
        need += 16 * getattr(settings, "dimensions", 0) * (len(log.items) + len(log.accounts))
    _require(need, "This fit", advice)


def require_memory_to_read(events: Any, options: ReadOptions) -> None:
    """Refuse files that are too large to fit, without reading them."""
    rows = estimated_rows(events, options, wishes_of(options, None).layout())
    # The rows that these options leave out are held only while they are read.
    chooses = any((options.where, options.until, options.min_duration, options.exclude_items is not None))
    need = BASE_BYTES + rows * (BYTES_PER_ROW if chooses else BYTES_PER_EVENT)
    if rows:
        _require(need, f"The log has about {float(f'{rows:.2g}'):,.0f} rows. A fit of all", WAY_OUT)


def _require(need: float, subject: str, advice: str) -> None:
    free = free_memory() + psutil.Process().memory_info().rss
    if need > free:
        raise InputError(
            f"{subject} needs about {need / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {advice}."
        )
