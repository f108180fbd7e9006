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
    for each in bits:
        top = max(top, each >> 19)
    counts = np.zeros(512, np.int32)
    for each in bits:
        if each > 0:
            counts[min(top - (each >> 19), 511)] += 1
    level, room = 0, len(chosen)
    while level < 511 and counts[level] < room:
        room -= counts[level]
        level += 1
    found = 0
    for place in range(len(bits)):
        depth = min(top - (bits[place] >> 19), 511)
        if depth <= level and bits[place] > 0 and (depth < level or room > 0):
            room -= depth == level
            chosen[found] = place
            found += 1
    return found
