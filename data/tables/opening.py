"""Any source as a table. A file's format is told by its first bytes, not by its name."""

import bz2
import errno
import gzip
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import InputError
from ..options import FORMATS, ReadOptions
from ..vocabulary import id_text
from .names import listed
from .table import BASKETS, HEAD, Layout, Rows, Table, arrow_column, find_header, table_of_rows
from .text import open_text

DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
MOVIELENS_MEMBERS = ("u.data", "ratings.dat", "ratings.csv")
DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowInvalid)


@contextmanager
def open_table(source: Any, options: ReadOptions, layout: Layout) -> Iterator[Table]:
    """A path, `-` for standard input, an open file, or a pandas, Polars or Arrow frame."""
    if options.format not in (None, *FORMATS):
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {options.format!r}.")
    if not isinstance(source, str | os.PathLike) and not hasattr(type(source), "read"):
        try:
            yield _frame_table(source)
        except pa.ArrowException as error:
            raise InputError(f"The frame cannot be read as a table of ids and times: {error}") from error
        return
    if options.format == "baskets":
        layout = replace(layout, headerless=lambda rows, known: BASKETS)
    elif names := options.columns:
        names = [each.strip() for each in (names.split(",") if isinstance(names, str) else names)]
        layout = replace(layout, headerless=lambda rows, known: names)
    stream = sys.stdin.buffer if source == "-" else source if hasattr(source, "read") else None
    name = (
        "standard input" if source == "-" else str(getattr(stream, "name", "the file") if stream else source)
    )
    try:
        with ExitStack() as stack:
            path = _spooled(stream, stack) if stream else Path(source).expanduser()
            if not path.exists():
                raise InputError(f"{name} does not exist.")
            if not (path.is_file() or path.is_dir()):
                path = _spooled(stack.enter_context(path.open("rb")), stack)
            yield _file_table(path, name, options, layout, stack)
    except UnicodeError as error:
        raise InputError(
            f"{name} is not in the text encoding that it seemed to be. Give its --encoding."
        ) from error
    except DAMAGE as error:
        outside = getattr(error, "errno", None) in (errno.EACCES, errno.ENOSPC)
        cause = "cannot be read" if outside else "is damaged or cut short"
        raise InputError(f"{name} {cause}: {str(error).splitlines()[0]}") from error


def _spooled(stream: Any, stack: ExitStack) -> Path:
    """A temporary copy, because a table is read more than once."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="housemates-"))) / "table"
    text = isinstance(stream.read(0), str)
    with path.open("w", encoding="utf-8", newline="") if text else path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _file_table(path: Path, name: str, options: ReadOptions, layout: Layout, stack: ExitStack) -> Table:
    if path.is_dir():
        return _parquet_table(path, name)
    with path.open("rb") as file:
        magic = file.read(8)
    for start, decompress in DECOMPRESSORS.items():
        if magic.startswith(start):
            with decompress(path) as stream:
                return _file_table(_spooled(stream, stack), name, options, layout, stack)
    if options.format == "parquet" or (options.format is None and magic.startswith(b"PAR1\x15")):
        return _parquet_table(path, name)
    if options.format == "excel" or magic.startswith(b"\xd0\xcf\x11\xe0"):
        return _workbook_table(path, name, options, layout)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                return _workbook_table(path, name, options, layout)
            member = _member(archive, name, options.sheet)
            if archive.getinfo(member).flag_bits & 1:
                raise InputError(f"{name} needs a password. Unpack it first.")
            with archive.open(member) as stream:
                return _file_table(_spooled(stream, stack), name, replace(options, sheet=None), layout, stack)
    if magic.startswith(b"\x89HDF"):
        raise InputError(f"{name} is a model or another HDF5 file, not a table. Check the arguments' order.")
    if magic.startswith(b"ARROW1"):
        return _arrow_table(pa.ipc.open_file(path).read_all(), name)
    return open_text(path, name, options, layout)


def _member(archive: zipfile.ZipFile, name: str, wish: str | None) -> str:
    files = [each for each in archive.namelist() if not each.endswith("/")]
    files = [each for each in files if not Path(each).name.lower().startswith((".", "readme", "license"))]
    wishes = (wish,) if wish else MOVIELENS_MEMBERS
    found = [each for each in files if each in wishes or Path(each).name in wishes] or ([] if wish else files)
    if len(found) != 1:
        raise InputError(f"{name} holds {listed(files) or 'no table'}. Choose one file with --sheet.")
    return found[0]


def _parquet_table(path: Path, name: str) -> Table:
    import pyarrow.parquet as pq

    if path.is_dir() and not any(path.rglob("*.parquet")):
        raise InputError(f"{name} is a folder with no Parquet files. Name a file in it.")
    schema = pq.ParquetDataset(path).schema if path.is_dir() else pq.read_schema(path)

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        names = [schema.names[at] for at in positions]
        if path.is_dir():
            return pq.read_table(path, columns=names, read_dictionary=names).columns
        with pq.ParquetFile(path, read_dictionary=names) as file:
            return [file.read([each]).column(0) for each in names]

    return Table(name, schema.names, load, typed=True, unit="row", first_line=0)


def _workbook_table(path: Path, name: str, options: ReadOptions, layout: Layout) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if options.sheet not in (None, *book.sheet_names):
            raise InputError(f"{name} has no sheet {options.sheet!r}. It has {listed(book.sheet_names)}.")
        titles = [options.sheet] if options.sheet else book.sheet_names
        sheets = {title: _sheet_cells(book, title) for title in titles}
    except CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}") from error

    def rows(title: str) -> Rows:
        return ((line, list(map(id_text, row))) for line, row in enumerate(sheets[title], 1))

    def fit(title: str) -> tuple[int, bool]:
        head = [row for _, row in islice(rows(title), HEAD)]
        return find_header(head, layout.roles)[1], bool(head)

    best = max(titles, key=fit)
    rivals = [title for title in titles if fit(title) == fit(best)]
    if len(rivals) > 1 and fit(best)[0]:
        raise InputError(
            f"{name} has several sheets that could be meant: {listed(rivals)}. Choose with --sheet."
        )
    return table_of_rows(name, lambda: rows(best), layout, unit="row")


def _sheet_cells(book: Any, title: str) -> list[list[Any]]:
    """A cell merged over several rows belongs to each of them."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _frame_table(frame: Any) -> Table:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
        header = list(map(str, frame.columns))
    elif isinstance(frame, dict) and len({len(each) for each in frame.values()}) == 1:
        columns, header = list(frame.values()), list(map(str, frame))
    elif hasattr(frame, "__arrow_c_stream__"):
        return _arrow_table(pa.table(frame), "the frame")
    else:
        raise InputError(
            f"Cannot read a {type(frame).__name__}. Give a path, or a pandas, Polars or Arrow frame."
        )

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return [arrow_column(columns[at]) for at in positions]

    return Table("the frame", header, load, typed=True, unit="row", first_line=0)


def _arrow_table(table: pa.Table, name: str) -> Table:
    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return table.select(positions).columns

    return Table(name, table.column_names, load, typed=True, unit="row", first_line=0)
