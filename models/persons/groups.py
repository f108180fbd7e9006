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


def previous(*keys: np.ndarray) -> np.ndarray:
    """For each row, the last row before it with the same `keys`, or -1."""
    order = np.lexsort(keys[::-1])
    same = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    before = np.full(len(order), -1)
    before[order[1:][same]] = order[:-1][same]
    return before


def ranks(*keys: np.ndarray) -> np.ndarray:
    """For each row, how many rows before it have the same `keys`."""
    order = np.lexsort(keys[::-1])
    opens = np.ones(len(order), bool)
    opens[1:] = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    found = np.empty(len(order), np.int64)
    found[order] = places(opens.cumsum())
    return found


def chains(before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's chain and each chain's first row, where a row follows the earlier one `before` it, or -1."""
    first = np.where(before < 0, np.arange(len(before)), before)
    while not np.array_equal(further := first[first], first):
        first = further
    return (np.cumsum(before < 0) - 1)[first], np.flatnonzero(before < 0)


def narrow(counts: np.ndarray) -> np.ndarray:
    """Whole numbers from 0, in the smallest type that holds them."""
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def numbered(group: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's (group, label) pair, counted from 0 over the pairs that occur, and each pair's group."""
    width = np.int64(label.max(initial=0)) + 1
    keys, pair = distinct(group * width + label)
    return pair, keys // width


def compact(group: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The labels of each group, counted from 0 without gaps."""
    pair, owner = numbered(group, label)
    return narrow(places(owner))[pair]


def known_labels(group: np.ndarray, label: np.ndarray) -> np.ndarray:
    """As `compact`, but a label of -1 stays as it is."""
    found = np.full(len(label), -1, np.int32)
    found[label >= 0] = compact(group[label >= 0], label[label >= 0])
    return found


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, which count from 0, and each row's place among them."""
    if not len(keys) or keys.max() >= 4 * len(keys):  # a table of every key would be larger than a sort
        return np.unique(keys, return_inverse=True)
    used = np.zeros(keys.max() + 1, bool)
    used[keys] = True
    return np.flatnonzero(used), (np.cumsum(used) - 1)[keys]
