"""About how many rows some files have, from their sizes and their first bytes."""

import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..options import ReadOptions
from .files import DAMAGE, MIB
from .members import chosen_members, folder_members
from .opening import DECOMPRESSORS
from .table import Layout

LOOKED_AT = 16  # files, which stand for the rest


def estimated_rows(source: Any, options: ReadOptions, layout: Layout) -> float:
    """It counts 0 for whatever cannot be judged quickly. Any fault is left for the reader to name."""
    files: list[Path] = []
    for given in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(given, str | os.PathLike):
            return 0
        if (path := Path(given).expanduser()).is_dir():
            members = chosen_members(str(given), folder_members(path), options.sheet, layout)
            files += [path / member for member in members]
        elif path.is_file():
            files.append(path)
    some, rows = files[:: -(-len(files) // LOOKED_AT) or 1], 0.0
    for path in some:
        with suppress(*DAMAGE, RuntimeError):
            rows += _rows_in(path, options, layout)
    return rows and rows * sum(map(os.path.getsize, files)) / sum(map(os.path.getsize, some))


def _rows_in(path: Path, options: ReadOptions, layout: Layout) -> float:
    with path.open("rb") as raw:
        opening, size = raw.peek(16), path.stat().st_size
        if opening.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            return pq.read_metadata(path).num_rows
        if opening.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(raw) as archive:
                if "[Content_Types].xml" in (names := archive.namelist()) or "mimetype" in names:
                    return 0
                members = chosen_members(str(path), [n for n in names if n[-1] != "/"], options.sheet, layout)
                sizes = {member: archive.getinfo(member).file_size for member in members}
                with archive.open(max(members, key=sizes.__getitem__)) as stream:
                    return _lines(stream) / max(stream.tell(), 1) * sum(sizes.values())
        for magic, decompress in DECOMPRESSORS.items():
            if re.match(magic, opening):
                with decompress(raw) as stream:
                    return _lines(stream) * size / raw.tell()
        return _lines(raw) * size / max(raw.tell(), 1)


def _lines(stream: IO[bytes] | Any) -> int:
    """The lines in the first stretch, unless it is binary, or JSON with a line for each field."""
    start = stream.read(MIB)
    return 0 if re.match(rb"PAR1|ARROW1|PK\x03|\xd0\xcf|\x89HDF|\W*[\[{]\s*\n", start) else start.count(b"\n")
