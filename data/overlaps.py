"""Files that overlap, as two downloads of one history do. The rows that they share count once."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow.compute as pc

from .building import Coded, group_codes, sort_order
from .times import DAY
from .vocabulary import plain_id

COPY = "already in another file"
MOST_ROWS = 1 << 20  # by which files are judged
AGREEMENT, LEAST_SHARED = 0.9, 3
BEYOND_CHANCE = 3  # times the rows that are repeated within files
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

    Equal rows may be separate events. Two files overlap if they agree on nearly all rows of the period that
    both cover, or if they share far more exact events than any file repeats.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.has_visits = names, False
        self.fingerprint, self.file, self.time = np.zeros(0, np.uint64), np.zeros(0, np.int32), np.zeros(0)

    def add(
        self, fingerprint: np.ndarray, file: np.ndarray, time: np.ndarray | None, has_visits: bool
    ) -> None:
        self.has_visits |= has_visits
        both = np.append(self.fingerprint, fingerprint)
        limit = np.partition(both, MOST_ROWS)[MOST_ROWS] if len(both) > MOST_ROWS else both.max(initial=0)
        old, new = self.fingerprint <= limit, np.flatnonzero(fingerprint <= limit)
        self.fingerprint = np.append(self.fingerprint[old], fingerprint[new])
        self.file = np.append(self.file[old], file[new])
        self.time = np.append(self.time[old], np.full(len(new), np.nan) if time is None else time[new])

    def histories(self) -> Histories:
        row = np.unique(self.fingerprint, return_inverse=True)[1]
        occurrence = _occurrences([row, self.file])
        order = sort_order([row, occurrence, self.file])
        is_twin = (np.diff(row[order]) == 0) & (np.diff(occurrence[order]) == 0)
        first, second = order[:-1][is_twin], order[1:][is_twin]
        if not len(first):
            return Histories()
        pairs, pair, shared = np.unique(
            [self.file[first], self.file[second]], axis=1, return_inverse=True, return_counts=True
        )
        agree = shared >= AGREEMENT * self._in_common_period(*pairs)
        agree &= np.bincount(pair.ravel(), occurrence[first] == 0) >= LEAST_SHARED
        is_timed = not np.isnan(self.time).any()
        if self.has_visits or np.ptp(self.time % DAY) > 0:
            overlap, doubted = agree | (shared > BEYOND_CHANCE * np.count_nonzero(occurrence)), shared > 0
            cause = "such rows are also repeated within files, and these files differ in other rows"
        elif is_timed:
            overlap, doubted = agree, shared > 0
            cause = "a date alone does not tell one event from another"
        else:
            overlap, doubted = np.zeros_like(agree), agree
            cause = "with no time or visit, nothing tells one event from another"
        from scipy.sparse import coo_array, csgraph

        links = coo_array((np.ones(overlap.sum()), pairs[:, overlap]), shape=(len(self.names),) * 2)
        history = csgraph.connected_components(links, directed=False)[1]
        doubted &= history[pairs[0]] != history[pairs[1]]
        notes = [
            f"{self.names[one]} and {self.names[other]} have some equal rows. They count each time, since "
            f"{cause}. If the files overlap, fit one and `update` with the other."
            for one, other in pairs.T[doubted][:1]
        ]
        return Histories(history if overlap.any() else None, tuple(notes))

    def _in_common_period(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each pair of files, the fewer of the rows that they have in the period that both cover."""
        moment = np.unique(self.time, return_inverse=True)[1]
        keys, starts = (
            np.sort((self.file.astype(np.int64) << 32) + moment),
            np.array([one, other], np.int64) << 32,
        )
        earliest = (keys[keys.searchsorted(starts)] - starts).max(axis=0)
        latest = (keys[keys.searchsorted(starts + (1 << 32)) - 1] - starts).min(axis=0)
        return (keys.searchsorted(starts + latest, "right") - keys.searchsorted(starts + earliest)).min(
            axis=0
        )


def copies(
    fingerprint: np.ndarray, file: np.ndarray, history: np.ndarray, is_undone: np.ndarray, blanks: np.ndarray
) -> np.ndarray:
    """The rows that a file of the same `history` has as well. A row repeated within a file keeps its count.

    The one that stays is of a cancelled order if any is, and otherwise has the fewest `blanks`.
    """
    row = np.unique(fingerprint, return_inverse=True)[1]
    occurrence = _occurrences([row, file], is_undone.astype(np.int8))
    return _occurrences([row, history[file], occurrence], (~is_undone).astype(np.int8), blanks) > 0


def _occurrences(keys: Sequence[np.ndarray], *by: np.ndarray) -> np.ndarray:
    """How many rows with the same `keys` come before each, in the order of `by` and then of the rows."""
    group = group_codes(keys)
    order, found = sort_order([group, *by]), np.empty(len(group), np.int32)
    found[order] = np.arange(len(group)) - group[order].searchsorted(group[order])
    return found
