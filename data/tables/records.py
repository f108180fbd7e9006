"""JSON. Arrow's reader would take ids for times and drop offsets."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from ..errors import InputError
from .files import File
from .frames import lists_table
from .table import Batches, Layout, Table, arrow_column, batches, one_batch

NAMED_IN = 10_000  # lines that are searched for the names of fields


def json_table(file: File, encoding: str, layout: Layout, listed: bool) -> Table:
    """JSON Lines, or one document: a list of records or of baskets, which an API's answer may wrap."""
    with file.open_text(encoding) as text:
        first, *others = islice(filter(str.strip, text), 2) if not listed else [""]
    whole = listed or not others or not first.rstrip().endswith("}")
    document = []
    if whole:
        with file.open_text(encoding) as text:
            document = _unwrapped(_parsed(text.read(), file.name, 0), layout)
        if document and all(isinstance(each, list) for each in document):
            return lists_table(document, layout.headerless([["items"]], 1), file.name)

    def lines() -> Iterator[Any]:
        with file.open_text(encoding) as text:
            yield from (_parsed(line, file.name, at) if line.strip() else {} for at, line in enumerate(text))

    def records() -> Iterator[dict[str, Any]]:
        for at, record in enumerate(document if whole else lines()):
            if not isinstance(record, dict):
                raise InputError(f"{table.place(at)} is not a JSON object with named fields.")
            yield record

    def stream(positions: list[int]) -> Batches:
        keys = [table.header[at] for at in positions]
        for batch in batches(records()):
            yield [arrow_column([record.get(key) for record in batch]) for key in keys]

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return one_batch(stream(positions), len(positions))

    table = Table(file.name, [], load, typed=True, unit="record" if whole else "line", stream=stream)
    named = islice(records(), None if whole else NAMED_IN)
    table.header = list(dict.fromkeys(key for record in named for key in record))
    if not table.header:
        raise InputError(f"{file.name} is empty: it has no events and no fields.")
    return table


def _parsed(text: str, name: str, lines_above: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line, cause = (
            lines_above + getattr(error, "lineno", 1),
            getattr(error, "msg", "it is too deep or too long"),
        )
        raise InputError(f"{name}, line {line} is not valid JSON: {cause}.") from error


def _unwrapped(document: Any, layout: Layout) -> list[Any]:
    """An object that is no record itself stands for the longest list of records in it."""
    if isinstance(document, list):
        return document
    if (
        not isinstance(document, dict)
        or layout.roles.count([key for key in document if not _holds_records(document[key])]) > 1
    ):
        return [document]
    inner = [_unwrapped(each, layout) for each in document.values() if _holds_records(each)]
    return max(inner, key=len, default=[document])


def _holds_records(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_records, value.values()))
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
