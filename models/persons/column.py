"""A column of the log, as an edited model reads it."""

from typing import Any, NamedTuple


class Column(NamedTuple):
    """A column's value for each observation that has one. Spare entries belong to a unit past the last."""

    account: Any  # [entry]
    unit: Any
    value: Any
    power: Any  # that of the component of the same name, or else 1
