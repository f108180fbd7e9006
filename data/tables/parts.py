"""Several files as one table."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..options import ReadOptions
from .basket_lines import BASKETS
from .files import naming_damage
from .members import named
from .names import listed, plain_name
from .table import Batches, Layout, Table, one_batch

BLANK_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# As Spark, Hadoop, Dask and Arrow name the parts of one table, in which equal rows are separate events
_PART = re.compile(
    r"(^|[/\\])([^/\\=]+=[^/\\]*[/\\])*(part-(\w-)?\d{5}[^/\\]*|(part[-.]|[\da-f]{32}-)\d+\.parquet)$"
)


def one_table(
    name: str, parts: Mapping[str, Table], options: ReadOptions, layout: Layout, all_wanted: bool = False
) -> Table:
    """The rows of tables by their paths, one after another. Unless `all_wanted`, strays are left out."""
    for pattern, key in layout.lookups.items():
        found = named(list(parts), pattern)
        others = {path: part for path, part in parts.items() if path not in found}
        if len(found) == 1 and others and _extends(parts[found[0]], list(others.values()), key):
            return _with_lookup(one_table(name, others, options, layout), parts[found[0]], key)
    # A path that the user gives may lead through any folders, so there only those that fill a role count.
    count = layout.roles.count
    parts = _with_partitions(parts, lambda key, own: not all_wanted or count([*own, key]) > count(own))
    kind = cache(lambda header: layout.kind(list(header)))
    logs = {path: part for path, part in parts.items() if kind(tuple(part.header))}
    if not logs and len({tuple(part.header) for part in parts.values()}) > 1:
        raise InputError(f"{name} holds {listed(list(parts))}, which differ. Choose the files with --sheet.")
    # A file that is named like the log's is a part of it, however it looks.
    stems = {_stem(path) for path in logs or parts}
    kept = [part for path, part in parts.items() if all_wanted or _stem(path) in stems]
    for part in kept:
        if kind(tuple(part.header)) != kind(tuple(kept[0].header)):
            raise InputError(
                f"{kept[0].name} has the columns {listed(kept[0].header)}, but {part.name} has "
                f"{listed(part.header)}, so they are not one log. Rename the columns, or choose the files "
                "by their paths or with --sheet."
            )
    table = kept[0] if len(kept) == 1 else _stacked(name, kept, options.timezone)
    if strays := [path for path, part in parts.items() if part not in kept]:
        table.notes.append(f"These files in {name} hold no events, and were left out: {listed(strays, 5)}.")
    return table


def _stem(path: str) -> str:
    return re.sub(r"[\da-f-]{16,}|\d+", "", PurePosixPath(path).name)


def _with_partitions(
    parts: Mapping[str, Table], wanted: Callable[[str, list[str]], bool]
) -> dict[str, Table]:
    """Folders such as `account=007` become columns. They hold integers only if that changes no value."""
    folders = {
        path: {unquote(key): unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", path)}
        for path in parts
    }
    values = [(key, value) for each in folders.values() for key, value in each.items()]
    texts = {
        key for key, value in values if not re.fullmatch(rf"0|-?[1-9]\d{{0,17}}|{BLANK_PARTITION}", value)
    }

    def extended(part: Table, keys: dict[str, str]) -> Table:
        added = [
            key
            for key in keys
            if plain_name(key) not in map(plain_name, part.header) and wanted(key, part.header)
        ]
        width = len(part.header)

        def own(positions: list[int]) -> list[int]:
            return [at for at in positions if at < width] or [0]

        def completed(columns: list[pa.ChunkedArray], positions: list[int]) -> list[pa.ChunkedArray]:
            loaded = dict(zip(own(positions), columns, strict=True))
            for at, key in enumerate(added, width):
                value = pa.scalar(None if keys[key] == BLANK_PARTITION else keys[key], pa.string())
                value = value if key in texts else value.cast(pa.int64())
                loaded[at] = pa.chunked_array([pa.repeat(value, len(columns[0]))])
            return [loaded[at] for at in positions]

        return _widened(part, added, own, completed) if added else part

    return {path: extended(part, folders[path]) for path, part in parts.items()}


def _widened(
    table: Table,
    added: list[str],
    own: Callable[[list[int]], list[int]],
    completed: Callable[[list[pa.ChunkedArray], list[int]], list[pa.ChunkedArray]],
) -> Table:
    """A table with more columns. Those at some positions are `completed` from the table's `own` for them."""
    return replace(
        table,
        header=[*table.header, *added],
        load=lambda positions: completed(table.load(own(positions)), positions),
        stream=lambda positions: (completed(each, positions) for each in table.batches(own(positions))),
    )


def _stacked(name: str, parts: list[Table], timezone: str | None) -> Table:
    """Columns are matched by name, and are blank in the files that lack them."""
    places = [_places(part.header) for part in parts]
    names = {}
    for part, own in zip(parts, places, strict=True):
        names |= {key: part.header[at] for key, at in own.items() if key not in names}
    keys, starts = list(names), [0]

    def stream(
        positions: list[int], read: Callable[[Table, list[int]], Iterable[Any]] = Table.batches
    ) -> Batches:
        zones: list[set[str]] = [set() for _ in positions]
        del starts[1:]
        for number, (part, own) in enumerate(zip(parts, places, strict=True)):
            wanted = [own[keys[at]] for at in positions if keys[at] in own] or [0]
            starts.append(starts[-1])
            with naming_damage(part.name):
                for batch in read(part, wanted):
                    loaded, size = dict(zip(wanted, batch, strict=True)), len(batch[0])
                    if part.header is BASKETS and 0 in loaded:  # each file numbers its baskets from 1
                        loaded[0] = pc.binary_join_element_wise(f"{number:06}", loaded[0], "-")
                    starts[-1] += size
                    blank = pa.chunked_array([pa.nulls(size)])
                    columns = [loaded[own[keys[at]]] if keys[at] in own else blank for at in positions]
                    for column, at, seen in zip(columns, positions, zones, strict=True):
                        if pa.types.is_timestamp(column.type):
                            seen.add(column.type.tz or "no zone")
                        if len(seen) > 1 and timezone is None:
                            raise InputError(
                                f"The files of {name} have {names[keys[at]]!r} in different time zones: "
                                f"{listed(sorted(seen))}. Give --timezone, to put all on one clock."
                            )
                    yield columns

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return one_batch(stream(positions, lambda part, wanted: [part.load(wanted)]), len(positions))

    def locate(row: int) -> str:
        number = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[number].place(row - starts[number])

    origins: dict[str, int] = {}
    numbers = [
        np.array(
            [
                origins.setdefault(each, len(origins))
                for each in part.origins or [_PART.sub("", part.name) or "."]
            ]
        )
        for part in parts
    ]

    def origin(rows: np.ndarray) -> np.ndarray:
        """`rows` are in order."""
        found = np.empty(len(rows), np.int32)
        for number, (first, last) in enumerate(pairwise(rows.searchsorted(starts))):
            if first < last:
                found[first:last] = numbers[number][parts[number].origin(rows[first:last] - starts[number])]
        return found

    return Table(
        name,
        list(names.values()),
        load,
        typed=all(part.typed for part in parts),
        unit="row" if all(part.unit == "row" for part in parts) else "line",
        notes=[note for part in parts for note in part.notes][:5],
        stream=stream,
        locate=locate,
        starts=starts,
        rounded=set().union(*(part.rounded for part in parts)),
        origins=list(origins),
        origin=origin,
        lacking={name: file for part in parts for name, file in part.lacking.items()}
        | {
            names[key]: part.name
            for part, own in zip(parts, places, strict=True)
            for key in names.keys() - own
        },
    )


def _places(header: list[str]) -> dict[tuple[str, int], int]:
    """Each column's position, by its plain name and the number of earlier columns that share that."""
    seen, places = Counter(), {}
    for at, name in enumerate(map(plain_name, header)):
        places[name, seen[name]] = at
        seen[name] += 1
    return places


def _extends(lookup: Table, parts: list[Table], key: str) -> bool:
    """Whether a table shares its key with the others, and no other column."""
    return all(set(lookup.header) & set(part.header) == {key} for part in parts)


def _with_lookup(table: Table, lookup: Table, key: str) -> Table:
    """Each row with the other columns of the row that has its key in `lookup`."""
    width, added = len(table.header), [at for at, name in enumerate(lookup.header) if name != key]

    def own(positions: list[int]) -> list[int]:
        return sorted({table.header.index(key), *(at for at in positions if at < width)})

    @lru_cache(1)
    def looked_up(*wanted: int) -> list[pa.ChunkedArray]:
        return lookup.load([lookup.header.index(key), *(added[at - width] for at in wanted)])

    def completed(cells: list[pa.ChunkedArray], positions: list[int]) -> list[pa.ChunkedArray]:
        loaded = dict(zip(own(positions), cells, strict=True))
        if wanted := [at for at in positions if at >= width]:
            keys, *columns = looked_up(*wanted)
            rows = pc.index_in(loaded[table.header.index(key)].cast(pa.string()), keys.cast(pa.string()))
            loaded |= {at: column.take(rows) for at, column in zip(wanted, columns, strict=True)}
        return [loaded[at] for at in positions]

    return _widened(table, [lookup.header[at] for at in added], own, completed)
