"""The rule by which a log's times, and later its queries', are put on one local clock."""

from datetime import datetime, timedelta, tzinfo
from typing import TypedDict
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from .errors import InputError

EPOCH = datetime(1970, 1, 1)
DAY = 86400


class TimeRule(TypedDict, total=False):
    """Kept in a log's `source["time"]`."""

    timezone: str  # the user's; a time of day without an offset is UTC, and is moved to this zone
    clock: str  # where times with an offset are moved to; without it they keep their written clock
    date_order: str
    time_format: str
    time_unit: str


def zone(name: str) -> tzinfo | None:
    """A zone by its name, or by a fixed offset such as +02:00."""
    try:
        return datetime.strptime(name, "%z").tzinfo if name[:1] in "+-" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"The time zone {name!r} is unknown. Give a name such as Europe/Paris.") from None


def iso(seconds: float) -> str:
    """A time on the log's clock in ISO 8601."""
    return (EPOCH + timedelta(seconds=float(seconds))).isoformat()
