"""Writing results so that no failure damages an existing file."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import errno
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from .errors import InputError, printable

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
ENDINGS = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
# What a spreadsheet would run. Apostrophes in front are included so that escaping can be undone exactly.
FORMULA = r"'*[=+\-@\t\r]"
ROWS_PER_WRITE = 200_000


def check_output(output: PathLike | None, inputs: Iterable[object] = (), *, table: bool = False) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is one of `inputs`.

    Inputs that are not paths are ignored. With `table`, the ending must be one that `write_table` knows.
    """
    if output == "-" and not table:
        raise InputError("Only tables can go to standard output. Name a file to write.")
    if output is None or output == "-":
        return
    path = Path(output)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied. Choose another place.")
    for each in inputs:
        if (
            isinstance(each, str | os.PathLike)
            and path.exists()
            and os.path.exists(each)
            and path.samefile(each)
        ):
            raise InputError(f"{path} is also an input, and would be overwritten. Choose another output.")
    if table and path.suffix.lower() not in ENDINGS:
        raise InputError(f"Cannot tell what format {path} should have. End its name in {', '.join(ENDINGS)}.")


@contextmanager
def atomic(path: PathLike, mode: int = 0o777) -> Iterator[Path]:
    """Yield a temporary file in the same folder, which replaces `path` once the block has succeeded.

    From its first byte, it gives other users no more than `mode` does, nor than a file that it replaces.
    """
    check_output(path)
    target = Path(path).resolve()  # a link keeps pointing at the new contents
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file to write.")
    temporary = target.with_name(f".{target.stem[:40]}.{uuid.uuid4().hex[:8]}.partial{target.suffix}")
    try:
        earlier = target.stat().st_mode if target.exists() else None
        temporary.touch(mode & (earlier or mode) & 0o666 | 0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if earlier is not None:
            temporary.chmod(earlier & 0o777 & (mode | 0o700))
        temporary.replace(target)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO):
            raise
        raise InputError(
            f"Cannot write {path}: {os.strerror(error.errno).lower()}. Any earlier file of that name is "
            "unchanged. Free some space or choose another place."
        ) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_table(table: "pd.DataFrame | Iterable[pd.DataFrame]", path: PathLike | None = None) -> None:
    """Write CSV, TSV, Parquet or JSON Lines by the path's ending, or CSV on standard output.

    `table` is a frame, or one or more parts with the same columns, which are written as they come.
    """
    import pandas as pd

    parts = [table] if isinstance(table, pd.DataFrame) else table
    if path is None or path == "-":
        _write_text(parts, sys.stdout, ".csv")
        return
    check_output(path, table=True)
    ending = Path(path).suffix.lower()
    with atomic(path) as temporary:
        if ending == ".parquet":
            write_parquet(iter(parts), temporary)
        else:
            with temporary.open("w", encoding="utf-8", newline="") as file:
                _write_text(parts, file, ending)


def write_parquet(parts: "Iterator[pd.DataFrame]", path: Path | IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from .tables.table import arrow_column

    tables = (pa.table({str(name): arrow_column(column) for name, column in part.items()}) for part in parts)
    first = next(tables)
    schema = pa.schema(
        [each.with_type(pa.string()) if each.type == pa.null() else each for each in first.schema]
    )
    with pq.ParquetWriter(path, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _write_text(parts: "Iterable[pd.DataFrame]", file: IO[str], ending: str) -> None:
    header = True
    for part in parts:
        for first in range(0, max(len(part), 1), ROWS_PER_WRITE):
            rows = part.iloc[first : first + ROWS_PER_WRITE]
            if ending in (".csv", ".tsv"):
                text = _delimited(rows, "," if ending == ".csv" else "\t", header)
                file.write(printable(text) if file.isatty() else text)
            elif len(rows):
                options: dict[str, Any] = {"date_format": "iso", "date_unit": "us", "double_precision": 15}
                times = {
                    name: _cells(rows[name]).to_pandas().array
                    for name in rows
                    if rows[name].dtype.kind == "M"
                }
                rows.assign(**times).to_json(file, orient="records", lines=True, force_ascii=False, **options)
            header = False


def _cells(column: Any) -> Any:
    """A pandas column as Arrow text, with nulls where it is blank."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.dtype.kind == "b":
        return pc.if_else(pa.array(column), "True", "False")
    if column.dtype.kind in "iuf":
        return pa.array(column).cast(pa.string())
    if column.dtype.kind == "M" and column.dt.tz is None:
        text = pa.array(column).cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.replace_substring(text, ".000000", "")
    return pa.array(column.astype("string")).cast(pa.string())


def _delimited(rows: "pd.DataFrame", separator: str, header: bool) -> str:
    """Rows as CSV text. Arrow's own writer would quote every text cell, and pandas's is ten times slower."""
    import pandas as pd
    import pyarrow.compute as pc

    columns = []
    for _, column in rows.items():
        cells = _cells(column).fill_null("")
        if column.dtype.kind not in "biufM":
            distinct = pc.unique(cells)
            runs = pc.and_not(
                pc.match_substring_regex(distinct, f"^{FORMULA}"),
                pc.match_substring_regex(distinct, r"^-\d+(\.\d+)?$"),
            )
            safe = pc.if_else(runs, pc.binary_join_element_wise("'", distinct, ""), distinct)
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(safe, '"', '""'), '"', "")
            # Any separator is quoted, because a spreadsheet splits on its locale's own.
            safe = pc.if_else(pc.match_substring_regex(safe, '[,;\t"\r\n]'), quoted, safe)
            cells = safe.take(pc.index_in(cells, distinct))
        columns.append(cells)
    lines = pc.binary_join_element_wise(*columns, separator).to_pylist()
    names = _delimited(pd.DataFrame([list(map(str, rows.columns))]), separator, False) if header else ""
    return names + "\n".join([*lines, ""])
