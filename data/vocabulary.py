"""The map between outside ids and array rows."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

UNKNOWN = -1
WHOLE_NUMBER = r"^(0|-?[1-9]\d{0,17})$"  # an id that comes back unchanged from an integer
_WHOLE = re.compile(r"(-?\d+)\.0+")


def id_text(value: object) -> str:
    """An id as text, the same for 1024, "1024" and 1024.0. Bytes that are not text become hexadecimal."""
    if type(value) is str:
        return value
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite():
        return str(int(value)) if value == int(value) else f"{value:f}".rstrip("0")
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text if text.isprintable() else value.hex()
    return str(value)


def one_or_many(ids: object) -> list[object]:
    """One id, or any collection of them, as a list."""
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]


def plain_id(text: str) -> str:
    """An id without what saving a file does to it: padding, odd spaces, split accents and `.0`."""
    text = unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))
    whole = "." in text and _WHOLE.fullmatch(text)
    return whole[1] if whole else text


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct ids as text, in an object array. An id's code is its position."""

    ids: np.ndarray
    integer: bool = False  # the ids came as integers, and go back as integers

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return dict(zip(self.ids.tolist(), range(len(self)), strict=True))

    @cached_property
    def _code_of_plain(self) -> dict[str, int]:
        return {plain: code for code, name in enumerate(self.ids) if (plain := plain_id(name)) != name}

    @cached_property
    def _as_given(self) -> np.ndarray:
        return self.ids.astype(np.int64) if self.integer else self.ids

    def code(self, name: object) -> int:
        """One id's code, or `UNKNOWN`."""
        text = id_text(name)
        if text in self._code_of:
            return self._code_of[text]
        plain = plain_id(text)
        return self._code_of.get(plain, self._code_of_plain.get(plain, UNKNOWN))

    def codes(self, ids: Iterable[object]) -> np.ndarray:
        """Each id's code, or `UNKNOWN`."""
        return np.fromiter(map(self.code, ids), np.int32)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """The ids of `codes`, as the user gave them. `UNKNOWN` gives None."""
        codes = np.asarray(codes)
        if np.count_nonzero(codes < 0):
            return np.append(self._as_given.astype(object), np.array([None]))[codes]
        return self._as_given[codes]

    @cached_property
    def _by_digits(self) -> dict[str, str]:
        return {name.lstrip("0"): name for name in self.ids if name.isdigit()}

    def apart_from_zeros(self, name: object) -> str | None:
        """The id that equals `name` but for leading zeros, if there is one."""
        text = plain_id(id_text(name))
        return self._by_digits.get(text.lstrip("0")) if text.isdigit() else None
