"""Files that overlap, as two downloads of one history do. The rows that they share count once."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow.compute as pc

from .building import Coded, group_codes, occurrences, sort_order
from .orders import filled_within
from .vocabulary import plain_id

COPY = "already in another file"
MOST_ROWS = 1 << 20  # by which files are judged
AGREEMENT, LEAST_SHARED = 0.9, 3
MIXER = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(columns: Sequence[Coded | np.ndarray]) -> np.ndarray:
    """A hash of each row, which is the same in whatever piece of a log it stands."""
    from pandas.util import hash_array

    found: Any = np.uint64(0)
    for column in columns:
        if isinstance(column, Coded):
            ids = np.array(column.ids.to_numpy(zero_copy_only=False), object)
            odd = pc.or_(pc.invert(pc.string_is_ascii(column.ids)), pc.ends_with(column.ids, ".0"))
            odd = pc.indices_nonzero(odd).to_numpy()
            ids[odd] = list(map(plain_id, ids[odd]))
            hashes = np.append(cast(Any, hash_array)(ids, categorize=False), np.uint64(0))[column.codes]
        else:
            hashes = cast(Any, hash_array)(column.astype(float))
        found = (found ^ hashes) * MIXER
        found ^= found >> np.uint64(29)
    return found


class Histories(NamedTuple):
    of_file: np.ndarray | None = None  # files that overlap have one number; None if none do
    notes: tuple[str, ...] = ()


class Overlaps:
    """Judges files by the rows with the least fingerprints, so a log read in pieces is judged as if whole.

    Equal rows may be separate events. Two files overlap only if they agree on nearly all rows of the period
    that both cover, and those rows have a time or a visit.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.fingerprint, self.file, self.time = np.zeros(0, np.uint64), np.zeros(0, np.int32), np.zeros(0)

    def add(self, fingerprint: np.ndarray, file: np.ndarray, time: np.ndarray) -> None:
        """In a log without times, `time` is 0 for a row of a visit and NaN for any other."""
        both = np.append(self.fingerprint, fingerprint)
        limit = np.partition(both, MOST_ROWS)[MOST_ROWS] if len(both) > MOST_ROWS else both.max(initial=0)
        old, new = self.fingerprint <= limit, np.flatnonzero(fingerprint <= limit)
        self.fingerprint = np.append(self.fingerprint[old], fingerprint[new])
        self.file = np.append(self.file[old], file[new])
        self.time = np.append(self.time[old], time[new])

    def histories(self) -> Histories:
        row = np.unique(self.fingerprint, return_inverse=True)[1]
        occurrence = occurrences([row, self.file])
        order = sort_order([row, occurrence, self.file])
        is_twin = (np.diff(row[order]) == 0) & (np.diff(occurrence[order]) == 0)
        first, second = order[:-1][is_twin], order[1:][is_twin]
        if not len(first):
            return Histories()
        pairs, pair, shared = np.unique(
            [self.file[first], self.file[second]], axis=1, return_inverse=True, return_counts=True
        )
        is_placed, enough = ~np.isnan(self.time[first]), AGREEMENT * self._in_common_period(*pairs)
        placed = np.bincount(pair.ravel(), is_placed)
        is_varied = np.bincount(pair.ravel(), occurrence[first] == 0) >= LEAST_SHARED
        overlap, doubted = is_varied & (placed >= enough), (placed > 0) | (is_varied & (shared >= enough))
        from scipy.sparse import coo_array, csgraph

        links = coo_array((np.ones(overlap.sum()), pairs[:, overlap]), shape=(len(self.names),) * 2)
        history = csgraph.connected_components(links, directed=False)[1]
        doubted &= history[pairs[0]] != history[pairs[1]]
        causes = np.where(
            placed > 0,
            "they are too few of the rows in the period that both cover to show an overlap",
            "with no time or visit, nothing tells one event from another",
        )
        notes = [
            f"{self.names[pairs[0, at]]} and {self.names[pairs[1, at]]} have some equal rows. They count "
            f"each time, since {causes[at]}. If the files overlap, fit one and `update` with the other."
            for at in np.flatnonzero(doubted)[:1]
        ]
        return Histories(history if overlap.any() else None, tuple(notes))

    def _in_common_period(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each pair of files, the more of the rows that they have in the period that both cover.

        A download may hold only a part of its first and last day, so the period's ends count for the fewer.
        """
        moment = np.unique(self.time, return_inverse=True)[1]
        keys, starts = (
            np.sort((self.file.astype(np.int64) << 32) + moment),
            np.array([one, other], np.int64) << 32,
        )
        earliest = (keys[keys.searchsorted(starts)] - starts).max(axis=0)
        latest = (keys[keys.searchsorted(starts + (1 << 32)) - 1] - starts).min(axis=0)
        whole = keys.searchsorted(starts + latest, "right") - keys.searchsorted(starts + earliest)
        inside = np.maximum(
            keys.searchsorted(starts + latest) - keys.searchsorted(starts + earliest, "right"), 0
        )
        return inside.max(axis=0) + (whole - inside).min(axis=0)


def copies(
    fingerprint: np.ndarray,
    file: np.ndarray,
    history: np.ndarray,
    details: Sequence[np.ndarray],
    is_undone: np.ndarray,
    blanks: np.ndarray,
) -> np.ndarray:
    """The rows that a file of the same `history` has as well. A row repeated within a file keeps its count.

    Rows that differ in one of the `details` are no copies, and a blank there matches a value that is alone.
    The one that stays is of a cancelled order if any is, and otherwise has the fewest `blanks`.
    """
    row = group_codes([np.unique(fingerprint, return_inverse=True)[1], history[file]])
    row = group_codes([row, *(filled_within(row, codes) for codes in details)])
    occurrence = occurrences([row, file], is_undone.astype(np.int8))
    return occurrences([row, occurrence], (~is_undone).astype(np.int8), blanks) > 0
