"""Operations on ragged groups of array rows."""

from itertools import pairwise

import numpy as np


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each of the groups of `sizes` starts, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.asarray(sizes).cumsum(out=starts[1:])
    return starts


def owners(starts: np.ndarray) -> np.ndarray:
    """Each row's group."""
    if len(starts) == 2:
        return np.zeros(starts[1] - starts[0], np.int64)
    return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])


def places(group: np.ndarray) -> np.ndarray:
    """Each row's place in its group, from 0. `group` is sorted."""
    rows = np.arange(len(group))
    opens = np.ones(len(group), bool)
    opens[1:] = group[1:] != group[:-1]
    return rows - np.maximum.accumulate(rows * opens)


def openers(group: np.ndarray) -> np.ndarray:
    """For each row, the first row of its group. Groups need not lie together, and are numbered from -1."""
    first = np.full(group.max(initial=0) + 2, len(group), np.int32)
    np.minimum.at(first, group, np.arange(len(group), dtype=np.int32))
    return first[group]


def heaviest(group: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """The first of the heaviest rows in each of `count` groups; `len(group)` where a group is empty."""
    top = np.full(count, -np.inf)
    np.maximum.at(top, group, weight.astype(float))
    rows = np.flatnonzero(weight == top[group])
    best = np.full(count, len(group))
    np.minimum.at(best, group[rows], rows)
    return best


def spans(starts: np.ndarray, rows: int) -> list[tuple[int, int]]:
    """The first and last row of stretches of whole groups, each of about `rows` rows."""
    total = int(starts[-1])
    return list(
        pairwise(np.unique(starts[np.searchsorted(starts, [*range(0, total, rows), total])]).tolist())
    )
