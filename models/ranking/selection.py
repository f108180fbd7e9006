"""The largest few of many values, in linear time."""

import numpy as np
from numba.extending import register_jitable


@register_jitable
def largest(values: np.ndarray, chosen: np.ndarray) -> int:
    """Fill `chosen` with the places of the largest positive float32 `values`, and return their number.

    Positive floats sort as their bits do, so a histogram of the leading bits finds the threshold without a
    sort. Values within about 5% of it count as equal, and the earliest are taken. Places come in order.
    """
    bits = values.view(np.int32)
    top = 0
    for place in range(len(bits)):
        top = max(top, bits[place])
    top, counts = top >> 19, np.zeros(513, np.int32)
    for place in range(len(bits)):
        counts[_depth(bits[place], top)] += 1
    level, room = 0, len(chosen)
    while level < 511 and counts[level] < room:
        room -= counts[level]
        level += 1
    found = 0
    for place in range(len(bits)):  # with no branch on a value, since few could be predicted
        if found == len(chosen):
            break
        depth = np.int64(_depth(bits[place], top))
        is_tie = (depth == level) & (room > 0)
        chosen[np.uintp(found)] = place
        found, room = found + ((depth < level) | is_tie), room - is_tie
    return found


@register_jitable
def _depth(bits: int, top: int) -> np.uintp:
    """How many bins a value lies below the largest, up to 511; or 512 if it is not positive."""
    return np.uintp(max(min(top - (bits >> 19), 511), 512 * (bits <= 0)))
