"""Which purchases were later returned in full."""

import numpy as np

from .building import group_codes, sort_order


def returned(
    account: np.ndarray, item: np.ndarray, time: np.ndarray | None, quantity: np.ndarray
) -> np.ndarray:
    """A mask of the purchases that later negative quantities cancel.

    A return first cancels the account's latest earlier purchase of that item and that quantity. Returns
    left over count against the latest purchases, and cancel those that they use up. A quantity of NaN,
    or of 0, plays no part.
    """
    pair = account.astype(np.int64) << 32 | item
    rows = np.flatnonzero(np.isin(pair, pair[quantity < 0]) & (np.abs(quantity) > 0))
    cancelled = np.zeros(len(quantity), bool)
    if len(rows):
        keys = [(quantity[rows] < 0).astype(np.int8), np.abs(quantity[rows]).astype(float)]
        rows = rows[sort_order(keys if time is None else [time[rows], *keys])]
        amount = np.round(quantity[rows].astype(float) * 1000).astype(
            np.int64
        )  # whole numbers add up exactly
        alike = group_codes([account[rows], item[rows], np.abs(amount)])
        matched = _used_up(alike, np.sign(amount))
        matched |= _used_up(alike[::-1], -np.sign(amount)[::-1])[::-1]  # the returns that did the cancelling
        matched |= _used_up(group_codes([account[rows], item[rows]]), np.where(matched, 0, amount))
        cancelled[rows] = matched & (amount > 0)
    return cancelled


def _used_up(group: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """The positive amounts after which their group's running total falls back to where it was before."""
    order = np.argsort(group, kind="stable")
    # Each group starts above all totals of the one before it, so one pass serves them all.
    steps = amount[order]
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    swing = np.add.reduceat(np.abs(steps), starts)
    lift = np.zeros(len(steps), np.int64)
    lift[starts[1:]] = swing[:-1] + swing[1:] + 1
    total = np.cumsum(steps + lift)
    lowest_later = np.minimum.accumulate(total[::-1])[::-1]
    used_up = np.empty(len(steps), bool)
    used_up[order] = (steps > 0) & (lowest_later <= total - steps)
    return used_up
