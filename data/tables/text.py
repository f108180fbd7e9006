"""Text files: their encoding, and the cells of delimited ones."""

import codecs
import csv
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import dropwhile, islice
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from ..errors import InputError
from ..options import ReadOptions
from .basket_lines import BASKETS
from .cells import CODED_TEXT
from .files import BLOCK, LONGEST_LINE, File, blocks
from .grid import find_header, row_batches, table_of_rows
from .records import json_table
from .table import HEAD, Batches, Layout, Rows, Table

SEPARATORS = ("\t", "::", ",", ";", "|")
NO_SEPARATOR = "\x1f"
STRETCH = 1 << 22  # characters in a batch
JSON = re.compile(r'\[?\{"|\[\[')
LIST = re.compile(r"\[[^\[\]{]*\]|\{[^{}:]*\}")  # a basket as Python, JSON or R prints one
FENCE = re.compile(r"\s*(`{3,}|~{3,})\w*\s*")  # around a table that was copied from Markdown
# Beside Unicode, Excel saves in the system's code page: these are the Western, Japanese and Cyrillic ones.
CODE_PAGES = ["cp1252", "cp932", "cp1251"]

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def open_text(file: File, options: ReadOptions, layout: Layout) -> Table:
    line_count, sample = _survey(file)
    encoding = options.encoding or _encoding(sample, file.name)
    with file.open_text(_python_codec(encoding)) as text:
        opening = text.read(10_000)
    if len(re.findall(r"[\0-\x08\x0e-\x1a]", opening)) > max(2, len(opening) / 50):  # control characters
        raise InputError(f"{file.name} is not a table in a known format. If it is text, give its --encoding.")
    # JSON under a code fence or a comment is still JSON, to be refused as such.
    start = "".join(re.sub(r"\A(\s*(```|~~~|//|#).*\n)+", "", opening).split())
    if options.format == "jsonl" or (options.format in (None, "baskets") and JSON.match(start)):
        table = json_table(file, _python_codec(encoding), layout, listed=start.startswith("["))
    else:
        table = _delimited_table(file, encoding, options.separator, layout, line_count)
    if options.encoding is None and encoding in CODE_PAGES:
        table.notes.append(
            f"{file.name} is not Unicode, and was read as {encoding}. --encoding overrides that."
        )
    return table


def _survey(file: File) -> tuple[int, bytes]:
    """The number of lines, and the first stretch that is not ASCII."""
    lines, sample, block = 0, b"", b""
    with file.open() as stream:
        for block in blocks(stream, file.name):
            lines += block.count(b"\n")
            if len(sample) <= BLOCK and (sample or not block.isascii()):
                sample += block
    if len(sample) > BLOCK and not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        sample = sample[: sample.rfind(b"\n", BLOCK) + 1 or None]  # a character is not cut in two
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
    if len(separator) > 1 or separator in '"\r\n':
        return (line.rstrip("\r\n").split(separator) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(head: list[str], layout: Layout) -> str:
    """The one under which a header names the most roles, and then the most lines have several cells."""

    def fit(separator: str) -> tuple[int, int]:
        rows = list(_split(head, separator))
        return find_header(rows, layout.roles)[1], sum(len(row) > 1 for row in rows)

    chosen = max(SEPARATORS, key=fit)
    if layout.is_list:
        headed = any(map(layout.roles.count, _split(islice(filter(str.strip, head), 1), chosen)))
        return chosen if headed else NO_SEPARATOR
    known, split = fit(chosen)
    words = [line.split() for line in head if line.strip()]
    if not known and split < len(words) / 10 and layout.headerless(words, 0) is BASKETS:
        return " "
    return chosen if split else ","


def _delimited_table(
    file: File, encoding: str, separator: str | None, layout: Layout, line_count: int
) -> Table:
    with file.open_text(_python_codec(encoding)) as text:
        name, head = file.name, list(islice(text, HEAD))
    fenced = any(map(FENCE.fullmatch, head))

    def unfenced(lines: Iterable[str]) -> Iterable[str]:
        return ("\n" if FENCE.fullmatch(line) else line for line in lines) if fenced else lines

    head = list(unfenced(head))
    lines = list(filter(None, map(str.strip, head)))
    if separator is None and lines and not layout.is_list and all(map(LIST.fullmatch, lines)):
        separator, layout = NO_SEPARATOR, replace(layout, headerless=lambda rows, known: ["items"])
    try:
        chosen = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator) or _separator(
            head, layout
        )
    except csv.Error as error:
        raise InputError(f"{name} cannot be split into cells: {error}.") from error

    def rows() -> Rows:
        with file.open_text(_python_codec(encoding)) as text:
            reader, line = _split(unfenced(text), chosen, strict=True), 1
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

    def parse(source: Any, encoding: str, skip: int, positions: list[int], lines: int) -> pa.Table | None:
        """Arrow's reader takes text with one full row on each of its `lines`. Other text goes row by row."""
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
                source,
                arrow_csv.ReadOptions(
                    column_names=names, skip_rows=skip, block_size=LONGEST_LINE, encoding=encoding
                ),
                arrow_csv.ParseOptions(delimiter=chosen, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(include_columns=wanted, column_types=types),
            )
        except pa.ArrowInvalid:
            return None
        return loaded if len(loaded) == lines else None

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        loaded = parse(file.for_arrow(), encoding, above, positions, line_count - above)
        return load_rows(positions) if loaded is None else loaded.columns

    def stream(positions: list[int]) -> Batches:
        # A quote that is still open at the end of a stretch swallows this row, and so shows in the count.
        first, closing = 0, chosen * (len(table.header) - 1) + "\n"
        with file.open_text(_python_codec(encoding)) as text:
            list(islice(text, above))
            while stretch := text.read(STRETCH) + text.readline():
                data = (stretch.removesuffix("\n") + "\n" + closing).encode()
                loaded = parse(pa.BufferReader(data), "utf-8", 0, positions, data.count(b"\n"))
                if loaded is None:
                    rest = dropwhile(lambda row, done=above + first: row[0] <= done, rows())
                    yield from row_batches(table, rest, positions, first)
                    return
                first += len(loaded) - 1
                yield loaded.slice(0, len(loaded) - 1).columns

    padded = any(f'{chosen} "' in line for line in head) or f"{chosen} " in "".join(head[above - 1 : above])
    plain = not (padded or fenced or table.header is BASKETS)
    if plain and len(chosen) == 1 and chosen not in (" ", NO_SEPARATOR):
        table.load, table.stream = load, stream
    return table
