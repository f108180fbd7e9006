"""Delimited text and JSON."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from ..errors import InputError
from ..options import ReadOptions
from .cells import CODED_TEXT
from .table import BASKETS, HEAD, Layout, Rows, Table, arrow_column, batches, find_header, table_of_rows

SEPARATORS = ("\t", "::", ",", ";", "|")
NO_SEPARATOR = "\x1f"
FENCE = re.compile(r"\s*(`{3,}|~{3,})\w*\s*")  # around a table that was copied from Markdown
# Beside Unicode, Excel saves in the system's code page: these are the Western, Japanese and Cyrillic ones.
CODE_PAGES = ["cp1252", "cp932", "cp1251"]
BLOCK = 1 << 23

csv.field_size_limit(max(csv.field_size_limit(), BLOCK))


def open_text(path: Path, name: str, options: ReadOptions, layout: Layout) -> Table:
    line_count, sample = _survey(path)
    encoding = options.encoding or _encoding(sample, name)
    with path.open(encoding=_python_codec(encoding), newline="") as file:
        head = list(islice(file, HEAD))
    opening = "".join(head)[:10_000]
    if len(re.findall(r"[\0-\x08\x0e-\x1a]", opening)) > max(2, len(opening) / 50):  # control characters
        raise InputError(f"{name} is not a table in a known format. If it is text, give its --encoding.")
    start = "".join(opening.split())
    if options.format == "jsonl" or (options.format is None and start.startswith(('{"', '[{"'))):
        table = _json_table(path, name, encoding, whole=start.startswith("["))
    else:
        table = _delimited_table(path, name, encoding, options.separator, layout, head, line_count)
    if options.encoding is None and encoding in CODE_PAGES:
        table.notes.append(f"{name} is not Unicode, and was read as {encoding}. --encoding overrides that.")
    return table


def _survey(path: Path) -> tuple[int, bytes]:
    """The number of lines, and the first stretch of whole lines that is not ASCII."""
    lines, sample, block = 0, b"", b""
    with path.open("rb") as file:
        while more := file.read(1 << 18) + file.readline(1 << 18):
            block = more
            lines += block.count(b"\n")
            sample = sample or (b"" if block.isascii() else block)
    return lines + (not block.endswith(b"\n")), sample


def _encoding(sample: bytes, name: str) -> str:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if "\ufffd" not in sample.replace("\ufffd".encode(), b"").decode(errors="replace")[:-1]:
        return "utf-8"
    if not re.search(rb"[\x80-\xff]{3}|(?:[\x81-\x9f].){2}", sample):
        return "cp1252"  # accents that stand alone are Western, and too few for the library to go by
    from charset_normalizer import from_bytes

    unusual = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    best = from_bytes(unusual, cp_isolation=CODE_PAGES, threshold=1, enable_fallback=False).best()
    if best is None:
        raise InputError(f"{name} is not a table in a known format. If it is text, give its --encoding.")
    return best.encoding


def _python_codec(encoding: str) -> str:
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown. Examples are utf-8 and cp1252.") from None


def _split(lines: Any, separator: str, strict: bool = False) -> Any:
    if len(separator) > 1:
        return (line.rstrip("\r\n").split(separator) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _delimited_table(
    path: Path,
    name: str,
    encoding: str,
    separator: str | None,
    layout: Layout,
    head: list[str],
    line_count: int,
) -> Table:
    fenced = any(map(FENCE.fullmatch, head))

    def unfenced(lines: Iterable[str]) -> Iterable[str]:
        return ("\n" if FENCE.fullmatch(line) else line for line in lines) if fenced else lines

    head = list(unfenced(head))

    def fit(separator: str) -> tuple[int, int]:
        rows = list(_split(head, separator))
        return find_header(rows, layout.roles)[1], sum(len(row) > 1 for row in rows)

    chosen = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator) or max(
        SEPARATORS, key=fit
    )
    if layout.is_list and not any(
        map(layout.roles.count, _split(islice(filter(str.strip, head), 1), chosen))
    ):
        chosen = NO_SEPARATOR
    elif separator is None and fit(chosen)[1] == 0:
        chosen = ","

    def rows() -> Rows:
        with path.open(encoding=_python_codec(encoding), newline="") as file:
            reader, line = _split(unfenced(file), chosen, strict=True), 1
            try:
                for cells in reader:
                    yield line, cells
                    line = getattr(reader, "line_num", line) + 1
            except csv.Error as error:
                raise InputError(
                    f"{name}, line {line} has a quote that is not closed at the end of its cell. "
                    'Put quotes around the whole cell, and double those inside it: "a ""b"" c".'
                ) from error

    table = table_of_rows(name, rows, layout)
    load_rows, above = table.load, table.first_line - 1

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        """Arrow's reader takes a file with one full row on every line. Others go row by row."""
        names = [str(at) for at in range(len(table.header))]
        wanted = [names[at] for at in positions]
        types = dict.fromkeys(wanted, CODED_TEXT)
        first_rows = [row for row in _split(head[above:], chosen) if len(row) == len(names)]
        for at in positions:
            # A dictionary saves nothing on a column such as the time, whose cells mostly differ.
            if any(row[at].count(":") for row in first_rows[:1]):
                types[names[at]] = pa.string()
        try:
            loaded = arrow_csv.read_csv(
                path,
                arrow_csv.ReadOptions(
                    column_names=names, skip_rows=above, block_size=BLOCK, encoding=encoding
                ),
                arrow_csv.ParseOptions(delimiter=chosen, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(include_columns=wanted, column_types=types),
            )
        except pa.ArrowInvalid:
            return load_rows(positions)
        return loaded.columns if len(loaded) == line_count - above else load_rows(positions)

    padded = any(f'{chosen} "' in line for line in head) or f"{chosen} " in "".join(head[above - 1 : above])
    plain = not (padded or fenced or table.header is BASKETS)
    if plain and len(chosen) == 1 and chosen not in (" ", NO_SEPARATOR):
        table.load = load
    return table


def _json_table(path: Path, name: str, encoding: str, whole: bool) -> Table:
    """JSON Lines, or one array of records. Arrow's reader would take ids for times and drop offsets."""

    def records() -> Iterator[dict[str, Any]]:
        with path.open(encoding=_python_codec(encoding)) as file:
            line = 0
            try:
                texts = (text if text.strip() else "{}" for text in file)
                for record in json.load(file) if whole else map(json.loads, texts):
                    if not isinstance(record, dict):
                        raise InputError(f"{table.place(line)} is not a JSON object with named fields.")
                    line += 1
                    yield record
            except json.JSONDecodeError as error:
                number = error.lineno if whole else line + 1
                raise InputError(f"{name}, line {number} is not valid JSON: {error.msg}.") from error

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        columns: list[list[Any]] = [[] for _ in positions]
        for batch in batches(records()):
            for column, key in zip(columns, (table.header[at] for at in positions), strict=True):
                column.append(arrow_column([record.get(key) for record in batch]).chunk(0))
        return [_one_type(chunks) for chunks in columns]

    table = Table(name, [], load, typed=True, unit="record" if whole else "line")
    table.header = list(dict.fromkeys(key for record in islice(records(), 10_000) for key in record))
    return table


def _one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
