"""One time that a user gives, such as a query's or a split's, on a log's clock."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import numpy as np

from .errors import InputError
from .times import EPOCH, for_queries, zone

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?")
_CLOCK = re.compile(r"\d\d?([:.h]\d\d){0,2} ?([ap]\.?m\.?)?", re.IGNORECASE)


def moment(value: Any, rule: Mapping[str, Any] | None = None, option: str = "--at") -> float:
    """One time as seconds on the log's clock, NaN for None. ISO text and datetimes need no import."""
    if value is None:
        return np.nan
    rule = for_queries(rule)
    if isinstance(value, np.datetime64):
        value = str(value.astype("datetime64[us]"))
    elif isinstance(value, date):
        value = value.isoformat()
    text = str(value).strip()
    if _ISO.fullmatch(text) and "time_format" not in rule:
        try:
            time = datetime.fromisoformat(text)
        except ValueError as error:
            raise InputError(f"{option}: {text!r} is not a time: {error}.") from None
        if time.tzinfo is not None and "clock" in rule:
            time = time.astimezone(zone(rule["clock"]))
        return (time.replace(tzinfo=None) - EPOCH).total_seconds()
    import pyarrow as pa

    from .tables.clock import read_time_column

    try:
        return float(read_time_column(pa.chunked_array([[text]]), rule, lambda row: option).seconds[0])
    except InputError as error:
        # The reader's advice is about columns, and options that only a log has.
        fault = "has no date" if _CLOCK.fullmatch(text) else "cannot be read as one date and time"
        example = datetime(2024, 3, 25, 20).strftime(rule.get("time_format", "%Y-%m-%d %H:%M"))
        raise InputError(f"{option}: {text!r} {fault}. Write it like {example!r}.") from error
