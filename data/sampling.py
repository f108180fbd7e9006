"""A random sample of a log's accounts, read without holding the rest."""

from collections import Counter
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import InputError
from .events import EventLog
from .options import ReadOptions
from .reading import require_events
from .streaming import KEY, Stream


def read_sample(events: Any, options: ReadOptions, accounts: int, seed: int = 0) -> EventLog:
    """All events of the `accounts` with the least hashes, and the same share of any anonymous visits.

    So the choice depends on the ids and the seed alone, and a larger sample holds a smaller one.
    """
    if isinstance(accounts, bool) or not isinstance(accounts, Integral) or accounts < 1:
        raise InputError(f"--sample must be a number of accounts, from 1, not {accounts!r}.")
    stream, least, limit = Stream(events, options, seed=seed), np.zeros(0, np.uint64), np.uint64(2**64 - 1)
    held: list[pa.Table] = []
    total = pruned = 0
    for piece in stream:
        keys = piece[KEY].to_numpy()
        least = np.union1d(least, keys[(keys <= limit) & piece["account"].is_valid().to_numpy()])
        if len(least) > accounts:
            least = least[:accounts]
            limit = least[-1]
        held.append(piece.filter(keys <= limit))
        total += len(piece)
        if sum(map(len, held)) > 2 * pruned:
            held = [each.filter(each[KEY].to_numpy() <= limit) for each in held]
            pruned = sum(map(len, held))
    held = [each.filter(each[KEY].to_numpy() <= limit) for each in held]
    log = stream.description.log(pa.concat_tables(held))
    log.source["skipped"] = dict(
        Counter(stream.description.source["skipped"]) + Counter(log.source["skipped"])
    )
    require_events(len(log), log.source)
    if total > sum(map(len, held)):
        log.source["sampled_from"] = total
    return log
