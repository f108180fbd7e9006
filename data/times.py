"""The rule by which a log's times, and later its queries', are put on one local clock."""

from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from typing import Any, TypedDict
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from .errors import InputError

EPOCH = datetime(1970, 1, 1)
DAY = 86400


class TimeRule(TypedDict, total=False):
    """Kept in a log's `source["time"]`."""

    timezone: str  # the user's; an event's time of day without an offset is UTC, and is moved to this zone
    clock: str  # where times with an offset are moved to; without it they keep their written clock
    date_order: str
    time_format: str
    time_unit: str


def zone(name: str) -> tzinfo | None:
    """A zone by its name, or by a fixed offset such as +02:00."""
    try:
        return datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"The time zone {name!r} is unknown. Give a name such as Europe/Paris.") from None


def for_queries(rule: Mapping[str, Any] | None) -> dict[str, Any]:
    """The rule for times that a user asks about, which are on the local clock unless they say otherwise."""
    return {name: value for name, value in (rule or {}).items() if name != "timezone"}


def iso(seconds: float) -> str:
    """A time on the log's clock in ISO 8601."""
    return (EPOCH + timedelta(seconds=float(seconds))).isoformat()
