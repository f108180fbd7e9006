"""Any source as a table. A file's format is told by its first bytes, not by its name."""

import bz2
import gzip
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import InputError
from ..options import FORMATS, ReadOptions
from .basket_lines import BASKETS
from .files import BLOCK, File, inner_file, naming_damage, unpacked
from .frames import feather_table, parquet_table, python_table
from .members import WORKBOOK, chosen_members, folder_members
from .parts import one_table
from .table import Layout, Table
from .text import open_text
from .workbook import workbook_table

DECOMPRESSORS = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open, rb"\xfd7zXZ": lzma.open}
MOST_LAYERS = 4  # of archives within archives
REFUSED = {
    rb"\x89HDF": "is a model or another HDF5 file, not a table. Check the arguments' order.",
    rb"(?s).{257}ustar\x20?[\x20\0]|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "must be unpacked first.",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype )?html": "is a web page, not a table. Export it as JSON or CSV.",
}


@contextmanager
def open_table(source: Any, options: ReadOptions, layout: Layout) -> Iterator[Table]:
    """A path or several, `-` for standard input, an open file, a frame, or Python lists."""
    if options.format not in (None, *FORMATS):
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {options.format!r}.")
    if names := options.columns:
        names = [str(each).strip() for each in (names.split(",") if isinstance(names, str) else names)]
    if given := BASKETS if options.format == "baskets" else names:
        layout = replace(layout, headerless=lambda rows, known: given)
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        name = _name_of(paths[0]) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
        with naming_damage(name):
            yield _paths_table(paths, name, options, layout)
    elif hasattr(type(source), "read"):
        with naming_damage(name := str(getattr(source, "name", "the file"))):
            yield _file_table(unpacked(source, name), options, layout)
    else:
        try:
            yield python_table(source, given)
        except (pa.ArrowException, UnicodeError) as error:
            raise InputError(f"The frame cannot be read as a table of ids and times: {error}") from error


def _name_of(path: str | os.PathLike) -> str:
    return "standard input" if path == "-" else str(path)


def _paths_table(paths: Sequence[Any], name: str, options: ReadOptions, layout: Layout) -> Table:
    def table_at(given: Any, options: ReadOptions = options) -> Table:
        path, name = Path(given).expanduser(), _name_of(given)
        if given == "-":
            return _file_table(unpacked(sys.stdin.buffer, name), options, layout)
        if not path.exists():
            raise InputError(f"{name} does not exist.")
        if path.is_dir():
            members = folder_members(path)
            return _members_table(
                name, members, lambda at: File(f"{Path(name, at)}", path / at), options, layout
            )
        if path.is_file():
            return _file_table(File(name, path), options, layout)
        with path.open("rb") as pipe:
            return _file_table(unpacked(pipe, name), options, layout)

    parts = {}
    for path in paths:
        with naming_damage(_name_of(path)):
            parts[Path(path).as_posix()] = table_at(path)
    return one_table(name, parts, options, layout, all_wanted=True)


def _members_table(
    name: str,
    members: list[str],
    fetch: Callable[[str], File],
    options: ReadOptions,
    layout: Layout,
    layers: int = 0,
) -> Table:
    """The log in a folder or an archive."""
    parts = {}
    for member in chosen_members(name, members, options.sheet, layout):
        with naming_damage(f"{name}/{member}"):
            file = fetch(member)
            sheet = (
                options.sheet
                if WORKBOOK.search(member) and not WORKBOOK.search(options.sheet or "")
                else None
            )
            if file.opening().strip() not in (b"", b"[]"):
                parts[member] = _file_table(file, replace(options, sheet=sheet), layout, layers)
    if not parts:
        raise InputError(f"{name} has no events: its files are empty.")
    return one_table(name, parts, options, layout)


def _file_table(file: File, options: ReadOptions, layout: Layout, layers: int = 0) -> Table:
    opening = file.opening()
    if layers > MOST_LAYERS:
        raise InputError(f"{file.name} is packed more than {MOST_LAYERS} times over. Unpack it first.")
    for magic, decompress in DECOMPRESSORS.items():
        if re.match(magic, opening):
            inner = inner_file(partial(_decompressed, file, decompress), file.name, layout.streamed)
            return _file_table(inner, options, layout, layers + 1)
    if options.format == "parquet" or (options.format is None and opening.startswith(b"PAR1\x15")):
        return parquet_table(file)
    if options.format == "excel" or opening.startswith(b"\xd0\xcf\x11\xe0"):
        return workbook_table(file, options.sheet, layout)
    if opening.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _zip_table(file, options, layout, layers + 1)
    if opening.startswith(b"ARROW1"):
        return feather_table(file)
    for magic, refusal in REFUSED.items():
        if re.match(magic, opening):
            raise InputError(f"{file.name} {refusal}")
    return open_text(file, options, layout)


@contextmanager
def _decompressed(file: File, decompress: Callable[..., Any]) -> Iterator[Any]:
    with file.open() as packed, decompress(packed) as stream:
        yield stream


@contextmanager
def _zipped(file: File, member: str) -> Iterator[Any]:
    with file.open() as packed, zipfile.ZipFile(packed) as archive, archive.open(member) as stream:
        yield stream


def _zip_table(file: File, options: ReadOptions, layout: Layout, layers: int) -> Table:
    def fetch(member: str) -> File:
        if archive.getinfo(member).flag_bits & 1:
            raise InputError(f"{file.name} needs a password. Unpack it first.")
        if archive.getinfo(member).header_offset < 0:
            raise zipfile.BadZipFile("its directory points outside it")
        streamed = layout.streamed and archive.getinfo(member).file_size > BLOCK
        opener = partial(_zipped, file, member) if streamed else partial(archive.open, member)
        return inner_file(opener, f"{file.name}/{member}", streamed)

    try:
        with file.open() as packed, zipfile.ZipFile(packed) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                return workbook_table(file, options.sheet, layout)
            members = [each for each in archive.namelist() if not each.endswith("/")]
            return _members_table(file.name, members, fetch, options, layout, layers)
    except NotImplementedError as error:
        raise InputError(
            f"{file.name} is compressed by a method that Python cannot unpack, such as the Deflate64 that "
            "Windows uses for large files. Unpack it first."
        ) from error
