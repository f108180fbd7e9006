"""Columns of cells as ids and as numbers. Each distinct cell is looked at once."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..building import Coded
from ..errors import InputError
from ..numerals import any_number, duration
from ..vocabulary import UNKNOWN, id_text, plain_id
from ..writing import FORMULA
from .table import Table

CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


def distinct(column: pa.ChunkedArray | pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each cell's position among the distinct values, or `UNKNOWN` for a null, and those values."""
    if isinstance(column.type, pa.BaseExtensionType):  # such as UUIDs
        column = pa.array([each and str(each) for each in column.to_pylist()], pa.string())
    if pa.types.is_null(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(pa.string())
    if isinstance(column, pa.ChunkedArray) and column.num_chunks > 1 and column.type == CODED_TEXT:
        first, last = column.chunk(0).dictionary, column.chunk(column.num_chunks - 1).dictionary
        if pc.sum(pc.is_in(last, first), min_count=0).as_py() < len(last) / 100:
            return _distinct_by_sorting(column.chunks)
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.indices.cast(pa.int32()).fill_null(UNKNOWN).to_numpy(), encoded.dictionary


def _distinct_by_sorting(chunks: list[pa.DictionaryArray]) -> tuple[np.ndarray, pa.Array]:
    """For chunks that share few values, as with visits. Hashing them would take far more memory."""
    values = pa.concat_arrays([chunk.dictionary for chunk in chunks])
    ranks = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    one_of_each = np.empty(ranks.max() + 1, np.int32)
    one_of_each[ranks] = np.arange(len(ranks), dtype=np.int32)
    own_ranks = np.split(ranks, np.cumsum([len(chunk.dictionary) for chunk in chunks[:-1]]))
    codes = [
        spread(own, chunk.indices.fill_null(UNKNOWN).to_numpy(), UNKNOWN)
        for own, chunk in zip(own_ranks, chunks, strict=True)
    ]
    return np.concatenate(codes), values.take(one_of_each)


def spread(values: np.ndarray, codes: np.ndarray, blank: object) -> np.ndarray:
    """`values[codes]`, with `blank` for `UNKNOWN`."""
    return np.append(values, np.array(blank, values.dtype))[codes]


def cell_texts(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the distinct cells, or `UNKNOWN` for a null, and those as trimmed text."""
    if pa.types.is_nested(column.type):
        column = pa.array([str(each) if each else None for each in column.to_pylist()], pa.string())
    codes, values = distinct(column)
    return codes, [text.rstrip("\0").strip() for text in as_text(values).fill_null("").to_pylist()]


def as_text(values: pa.Array) -> pa.Array:
    """Arrow's own cast keeps a decimal's zeros, and refuses bytes that are not text."""
    if pa.types.is_decimal(values.type) or "binary" in str(values.type):
        return pa.array([each if each is None else id_text(each) for each in values.to_pylist()], pa.string())
    return values.cast(pa.string())


def is_blank(column: pa.ChunkedArray) -> bool:
    """Whether no cell has a value. The first few mostly tell."""
    return not any(
        text not in ("", "nan") for cells in (column[:20], column) for text in cell_texts(cells)[1]
    )


def read_id_column(column: pa.ChunkedArray | pa.Array, table: Table, role: str) -> Coded:
    """Ids as text, exactly as given. Only padding and a spreadsheet's escapes are taken off written text."""
    if pa.types.is_nested(column.type):
        raise InputError(f"The {role} column of {table.name} holds lists or records. Give each event a row.")
    codes, values = distinct(column)
    if pa.types.is_floating(values.type):
        values = _whole_if_possible(values, table, role)
    elif pa.types.is_decimal(values.type):
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int64())
    integer = pa.types.is_integer(values.type) and (pc.max(values).as_py() or 0) < 2**63
    given = as_text(values)
    trimmed = pc.utf8_trim_whitespace(given)
    texts = given if table.typed else _unescaped(pc.utf8_rtrim(trimmed, "\0"))
    texts = texts if integer else one_spelling(texts, numbers=role == "account")
    blank = pc.equal(trimmed, "")
    if texts.null_count or pc.any(blank).as_py() or not texts.equals(given):
        merged, texts = distinct(pc.if_else(blank, None, texts))
        codes = spread(merged, codes, UNKNOWN)
    return Coded(codes, texts, integer)


def _whole_if_possible(values: pa.Array, table: Table, role: str) -> pa.Array:
    """pandas turns integer ids into floats as soon as one is missing."""
    numbers = values.to_numpy(zero_copy_only=False)
    blank = np.isnan(numbers)
    if (np.abs(numbers[~blank]) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)).any():
        raise InputError(
            f"The {role} ids in {table.name} are floats too large to be exact, so different ids may have "
            "merged. Load that column as text or as integers."
        )
    whole = (numbers[~blank] % 1 == 0).all()
    return pa.array(np.where(blank, 0, numbers).astype(np.int64) if whole else numbers, mask=blank)


def one_spelling(texts: pa.Array, numbers: bool) -> pa.Array:
    """An id that also occurs in its plain form takes that form. `.0` counts only with `numbers`."""
    odd = pc.invert(pc.string_is_ascii(texts))
    odd = (pc.or_(odd, pc.ends_with(texts, ".0")) if numbers else odd).fill_null(False)
    if not pc.any(odd).as_py():
        return texts
    given = texts.filter(odd)
    plain = pa.array([plain_id(text) for text in given.to_pylist()], pa.string())
    return pc.replace_with_mask(texts, odd, pc.if_else(pc.is_in(plain, texts), plain, given))


def _unescaped(texts: pa.Array) -> pa.Array:
    """Undo `write_table`'s apostrophe, and the `="007"` that exports use to keep zeros."""
    if not pc.any(pc.or_(pc.starts_with(texts, "'"), pc.starts_with(texts, '="'))).as_py():
        return texts
    texts = pc.replace_substring_regex(texts, r'^="([^"]*)"$', r"\1")
    return pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")


def read_number_column(
    column: pa.ChunkedArray, table: Table, wanted: np.ndarray, advice: str, durations: bool = False
) -> np.ndarray:
    """Numbers, or durations in seconds; NaN where blank. Any other cell is an error in the `wanted` rows."""
    if pa.types.is_nested(column.type):
        raise InputError(f"{table.name} has lists or records in a column of numbers. {advice}")
    codes, values = distinct(column)
    if pa.types.is_duration(values.type):
        values = pa.array(values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    texts = values.cast(pa.string()).fill_null("").to_pylist()
    read, kind = (duration, "duration in seconds or H:MM:SS") if durations else (any_number, "number")
    numbers = spread(np.array([read(text) for text in texts], float), codes, np.nan)
    if len(bad := np.flatnonzero(np.isinf(numbers) & wanted)):
        raise InputError(f"{table.place(int(bad[0]))}: {texts[codes[bad[0]]]!r} is not a {kind}. {advice}")
    if durations and not table.typed and (code := _with_thousands(texts)) is not None:
        place = table.place(int(np.argmax(codes == code)))
        raise InputError(f"{place}: the point in {texts[code]!r} may set thousands apart. {advice}")
    return numbers


def _with_thousands(texts: list[str]) -> int | None:
    """Which text is like 2.640 among others like 634, which no way of writing decimals would give."""
    pointed = [at for at, text in enumerate(texts) if "." in text]
    if all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", texts[at]) for at in pointed):
        whole = [text for text in texts if text.isdigit() and text != "0"]
        if whole and max(map(len, whole)) <= 3:
            return next((at for at in pointed if texts[at].endswith("0")), None)
    return None
