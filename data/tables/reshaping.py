"""Tables with a whole basket in each row, as tables with one item in each row."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..numerals import any_number
from ..vocabulary import id_text
from .basket_lines import ABSENT, PADDING, PRESENT, basket_ids
from .cells import cell_texts, spread
from .names import LISTS, Roles, listed, numbered_columns, plain_name
from .table import Table, one_column

SEPARATORS = (";", "|", ",")
SAMPLE = 1000
PRODUCTS = {"book", "film", "movie", "video"}  # names for a column of items, and of things that shops sell
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ENTRY = re.compile(rf"\s*({_QUOTED}|\d+(?=[\d\s]*$)|[^,\s][^,]*)")
_BRACKETED = re.compile(r"(?:frozenset\(|array\()?(?:\[(.*)\]|\{(.*)\}|\((.*,.*)\))\)?", re.DOTALL)


def may_be_wide(header: list[str], roles: Roles) -> bool:
    """Whether `from_wide` may read columns that have no role."""
    names = {plain_name(header[at]) for at in roles.matches("item", header)}
    return "item" not in roles.named and names <= LISTS | PRODUCTS


def from_wide(table: Table, roles: Roles) -> Table:
    """A table with no column of items may have one for each place in a basket, or one for each item."""
    names = {plain_name(table.header[at]) for at in roles.matches("item", table.header)}
    if "item" in roles.named:
        return table
    if names <= LISTS and (groups := numbered_columns(table.header)):
        return _from_places(table, groups, roles)
    return _from_counts(table, roles) if names <= PRODUCTS else table


def _from_places(table: Table, groups: dict[str, dict[int, int]], roles: Roles) -> Table:
    """`Item 1`, `Qty 1`, `Item 2` and so on become `Item` and `Qty`."""
    positions = sorted(at for group in groups.values() for at in group.values())
    loaded = dict(zip(positions, table.load(positions), strict=True))
    size, numbers = len(loaded[positions[0]]), sorted(set().union(*groups.values()))
    stacked, filled = {}, np.zeros(size * len(numbers), bool)
    for name, group in groups.items():
        chunks = [loaded[group[each]].chunks if each in group else [pa.nulls(size)] for each in numbers]
        column = one_column([chunk for each in chunks for chunk in each])
        codes, texts = cell_texts(column)
        given = spread(np.array([text not in PADDING for text in texts], bool), codes, False)
        if not table.typed:  # pandas writes a padded column of integers as floats
            column = pc.replace_substring_regex(column.cast(pa.string()), r"^(\d+)\.0$", r"\1")
        stacked[name], filled = pc.if_else(given, column, None), filled | given
    if filled.all() and not roles.matches("item", [re.sub(r"\d", "", table.header[positions[0]])]):
        return table  # nameless columns with no padding may as well be events
    row, place = np.nonzero(filled.reshape(len(numbers), size).T)
    columns = {name: column.take(place * size + row) for name, column in stacked.items()}
    names = listed([table.header[at] for at in positions], 2)
    note = f"Each row of {table.name} was read as a basket, from {names}."
    return _repeated(table, row, columns, positions, roles, note)


def _from_counts(table: Table, roles: Roles) -> Table:
    """Columns that are named after items, and hold counts, or true and false."""
    taken = {at for role in roles.tiers for at in roles.matches(role, table.header)}
    positions = [at for at, name in enumerate(table.header) if name and at not in taken]
    if len(positions) < 3 or _counts(table.load(positions[-1:])[0]) is None:
        return table
    counts = dict(enumerate(map(_counts, table.load(list(range(len(table.header)))))))
    if (first := counts[0]) is None or len(np.unique(first)) == len(first) > 2:  # the baskets' ids
        taken.add(0)
    # A column that is named like a role is an item's if it is mostly 0, as "book" and "card" may be.
    taken -= {at for at, each in counts.items() if each is not None and np.mean(each == 0) > 0.5}
    positions = [at for at, name in enumerate(table.header) if name and at not in taken]
    columns = [each for at in positions if (each := counts[at]) is not None]
    if len(columns) < len(positions) or taken & set(roles.matches("item", table.header)):
        return table
    held = np.column_stack(columns) > 0
    if (
        np.mean(held.mean(axis=0) > 0.9) > 0.34 or not 0 < held.mean() < 0.75
    ):  # columns with few 0s hold ids or amounts
        return table
    row, place = np.nonzero(held)
    names = pa.array([table.header[at] for at in positions])
    note = f"Each row of {table.name} was read as a basket, and the names of its columns as items."
    return _repeated(table, row, {"item": pa.chunked_array([names.take(place)])}, positions, roles, note)


def _counts(column: pa.ChunkedArray) -> np.ndarray | None:
    codes, texts = cell_texts(column)
    words = dict.fromkeys(ABSENT, "0") | dict.fromkeys(PRESENT, "1")
    numbers = np.array([any_number(words.get(text.lower(), text)) for text in texts])
    numbers[np.isnan(numbers)] = 0
    if not len(column) or not (np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers))).all():
        return None
    return spread(numbers.astype(np.float32), codes, 0)


def list_separator(column: pa.ChunkedArray, name: str, one_row_a_visit: bool) -> str | None:
    """What parts the items in a cell: "" if cells are lists or have brackets, None if each is one item."""
    if pa.types.is_nested(column.type):
        return "" if hasattr(column.type, "value_type") else None
    texts = [text for text in cell_texts(column[:SAMPLE])[1] if text not in PADDING]
    if any(re.fullmatch(rf"\[\s*({_QUOTED})(\s*,\s*({_QUOTED}))+\s*\]", text) for text in texts):
        return ""
    if texts and all(map(_BRACKETED.fullmatch, texts)):
        several = any(re.search(r",|^.['\"]|^.[\d ]+.$", text) for text in texts)
        return "" if several and not any(re.search(r"""['"]:""", text) for text in texts) else None
    plural = plain_name(name) in (*LISTS, "basket", "cart")
    for separator in SEPARATORS if plural or one_row_a_visit else ():
        lists = [[item.strip() for item in text.split(separator)] for text in texts]
        first, later = {items[0] for items in lists}, {item for items in lists for item in items[1:]}
        # "Mug, red" is one item: what follows its comma never comes first.
        if later and (plural or len(first & later) > len(first) / 4):
            return separator
    return " " if plural and all(re.fullmatch(r"[\d ]+", text) for text in texts) else None


def from_lists(table: Table, at: int, column: pa.ChunkedArray, separator: str, roles: Roles) -> Table:
    """The item column at `at` holds lists."""
    if not pa.types.is_nested(column.type):
        codes, texts = cell_texts(column)
        for code, text in enumerate(texts if separator == "" else ()):
            if text.startswith("[") and not _BRACKETED.fullmatch(text):
                place = table.place(int(np.argmax(codes == code)))
                raise InputError(f"{place}: {listed([text])} is not a whole list of items. Correct it.")
        lists = pa.array([*(_entries(text, separator) for text in texts), None], pa.list_(pa.string()))
        column = pa.chunked_array([lists.take(np.where(codes < 0, len(texts), codes))])
    lists = column.combine_chunks()
    items = {table.header[at]: pa.chunked_array([pc.list_flatten(lists)])}
    note = f"Each row of {table.name} was read as a basket, from the list in {table.header[at]!r}."
    return _repeated(table, pc.list_parent_indices(lists).to_numpy(), items, [at], roles, note)


def _entries(text: str, separator: str) -> list[str]:
    if separator:
        return [item for item in map(str.strip, text.split(separator)) if item]
    match = _BRACKETED.fullmatch(text)
    entries = _ENTRY.findall("".join(filter(None, match.groups()))) if match else [text]
    return [_unquoted(entry.strip()) for entry in entries if entry.strip() not in PADDING]


def _unquoted(entry: str) -> str:
    if not re.fullmatch(_QUOTED, entry):
        return entry
    try:
        return (
            json.loads(entry)
            if entry[0] == '"'
            else ast.literal_eval(entry)
            if "\\" in entry
            else entry[1:-1]
        )
    except (ValueError, SyntaxError):
        return entry[1:-1]


def _repeated(
    table: Table,
    row: np.ndarray,
    added: Mapping[str, pa.ChunkedArray],
    used: list[int],
    roles: Roles,
    note: str,
) -> Table:
    """The rows at `row`, with `added` for the columns at `used`. If need be, each old row is a visit."""
    kept = [at for at in range(len(table.header)) if at not in used]
    header, columns = [*(table.header[at] for at in kept), *added], list(added.values())
    origins = table.origins
    has = {role for role in ("visit", "account", "time", "date") if roles.matches(role, header)}
    if "visit" not in has and not ("account" in has and len(has) > 1):
        items, starts = list(map(id_text, columns[0].to_pylist())), np.flatnonzero(np.diff(row, prepend=-1))
        ends = np.append(starts[1:], len(row))[: len(starts)]
        ids = pa.array(
            basket_ids(items[first:last] for first, last in zip(starts, ends, strict=True)), pa.string()
        )
        header.append("visit")
        origins = []  # nothing says that two files' equal baskets are one
        columns.append(pa.chunked_array([ids.take(np.repeat(np.arange(len(starts)), ends - starts))]))

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        own = [kept[at] for at in positions if at < len(kept)]
        loaded = iter(table.load(own) if own else ())
        return [next(loaded).take(row) if at < len(kept) else columns[at - len(kept)] for at in positions]

    changes = {"notes": [*table.notes, note], "locate": lambda at: table.place(int(row[at])), "starts": []}
    return replace(
        table, header=header, load=load, origins=origins, origin=lambda at: table.origin(row[at]), **changes
    )
