"""Tables whose cells have types: frames, Python lists, Arrow and Parquet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from ..errors import InputError
from .basket_lines import BASKETS, DATED
from .files import MIB, File
from .table import BATCH, HEAD, Batches, Table, arrow_column, one_batch


def python_table(source: Any, names: Sequence[str] | None) -> Table:
    """A frame, a dict of columns, records, or lists. Those are baskets unless their columns have `names`."""
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        levels = [level for level in source.index.names if level is not None and level not in source.columns]
        frame = source.reset_index(levels) if levels else source
        return _table_of(frame.columns, [frame.iloc[:, at] for at in range(frame.shape[1])])
    if isinstance(source, Mapping):
        if all(map(_is_list, source.values())) and len(set(map(len, source.values()))) == 1:
            return _table_of(source, list(source.values()))
        raise InputError("A dict must hold columns, as lists of one length.")
    if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "to_list"):  # a series has that
        return arrow_table(pa.table(source), "the frame")
    rows = list(source) if isinstance(source, Iterable) else []
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        return _table_of(keys, [[row.get(key) for row in rows] for key in keys])
    if rows and all(map(_is_list, rows)):
        return lists_table([list(row) for row in rows], names, "the lists")
    raise InputError(
        f"Cannot read a {type(source).__name__} like this one. Give paths, a pandas, Polars or Arrow frame, "
        "or a list of baskets."
    )


def _is_list(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def lists_table(rows: list[list[Any]], names: Sequence[str] | None, name: str) -> Table:
    if names is None and all(any(DATED.search(str(cell)) for cell in row) for row in rows[:HEAD]):
        raise InputError(
            f"The rows of {name} have times, so they seem to be events, not baskets. Name their --columns, "
            "or give --format baskets."
        )
    if names is None or names is BASKETS:
        return _table_of(["items"], [rows], name)
    if any(len(row) != len(names) for row in rows):
        raise InputError(f"Each row of {name} must have {len(names)} values, one for each of --columns.")
    return _table_of(names, [list(column) for column in zip(*rows, strict=True)], name)


def _table_of(header: Iterable[object], columns: list[Any], name: str = "the frame") -> Table:
    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return [arrow_column(columns[at]) for at in positions]

    return Table(name, list(map(str, header)), load, typed=True, unit="row", first_line=0)


def arrow_table(table: pa.Table, name: str) -> Table:
    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return table.select(positions).columns

    return Table(name, table.column_names, load, typed=True, unit="row", first_line=0)


def feather_table(file: File) -> Table:
    """Arrow trusts its own files: it would allocate whatever size, and follow whatever offset, they give."""

    def stream(positions: list[int]) -> Batches:
        reader = pa.ipc.open_file(file.for_arrow())
        for number in range(reader.num_record_batches):
            try:
                batch = reader.get_batch(number)
            except MemoryError as error:
                raise InputError(f"{file.name} is damaged, or too large for the memory: {error}") from error
            batch.validate(full=True)
            for first in range(0, len(batch), BATCH):
                yield [pa.chunked_array([batch.column(at).slice(first, BATCH)]) for at in positions]

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        return one_batch(stream(positions), len(positions))

    header = pa.ipc.open_file(file.for_arrow()).schema.names
    return Table(file.name, header, load, typed=True, unit="row", first_line=0, stream=stream)


def parquet_table(file: File) -> Table:
    import pyarrow.parquet as pq

    header = pq.read_schema(file.for_arrow()).names

    def load(positions: list[int]) -> list[pa.ChunkedArray]:
        names = [header[at] for at in positions]
        with pq.ParquetFile(
            file.for_arrow(), read_dictionary=names, page_checksum_verification=True
        ) as parquet:
            columns = [parquet.read([each]).column(0) for each in names]
            size = parquet.metadata.num_rows
        for column in columns:
            column.validate(full=True)
            if len(column) != size:
                raise pa.ArrowInvalid("its columns differ in length")
        return columns

    def stream(positions: list[int]) -> Batches:
        names, size = [header[at] for at in positions], 0
        with pq.ParquetFile(
            file.for_arrow(), buffer_size=MIB, pre_buffer=False, page_checksum_verification=True
        ) as parquet:
            for batch in parquet.iter_batches(BATCH, columns=names):
                batch.validate(full=True)
                size += len(batch)
                yield [pa.chunked_array([batch.column(name)]) for name in names]
            if size != parquet.metadata.num_rows:
                raise pa.ArrowInvalid("its columns differ in length")

    return Table(file.name, header, load, typed=True, unit="row", first_line=0, stream=stream)
