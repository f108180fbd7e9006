"""What exports of orders leave out: the fields of an order's later lines, guests' ids, and dates."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .building import Coded, group_codes
from .tables.cells import distinct, spread
from .times import DAY
from .vocabulary import UNKNOWN

GUEST = r"(?i)^(0|0\.0|-1|guest|anonymous)$"
FIRST_SUNDAY = 17167  # 2017-01-01, in days
LONGEST_GAP = 30  # in days; a longer one is written as this


def blank(values: np.ndarray) -> np.ndarray:
    """Where codes or numbers have no value."""
    return np.isnan(values) if values.dtype.kind == "f" else values == UNKNOWN


def filled_within(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Blank codes or numbers take the value that the rest of their group agree on."""
    missing = blank(values)
    gaps = np.flatnonzero(missing & (group != UNKNOWN))
    if not len(gaps):
        return values
    lowest, highest = np.full((2, group.max() + 2), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, group[~missing], values[~missing].astype(float))
    np.maximum.at(highest, group[~missing], values[~missing].astype(float))
    gaps = gaps[lowest[group[gaps]] == highest[group[gaps]]]
    values = values.copy()
    values[gaps] = lowest[group[gaps]]
    return values


def order_field(visit: np.ndarray | None, codes: np.ndarray) -> np.ndarray:
    """Spread a column over each order's lines if it is given once for every order, or on first lines."""
    given = codes != UNKNOWN
    if visit is None or given.all() or not given.any():
        return codes
    written = np.bincount(visit[given] + 1, minlength=visit.max() + 2)[1:]
    first_only = not (given[1:] & (visit[1:] == visit[:-1])).any()
    return (
        filled_within(visit, codes)
        if written.max(initial=0) == 1 and (first_only or written.all())
        else codes
    )


def continued(visit: np.ndarray, bare: np.ndarray) -> np.ndarray:
    """Where no order's id is written twice, the `bare` lines, which have only an item, continue the last."""
    if not bare.any() or np.bincount(visit + 1)[1:].max(initial=0) != 1:
        return visit
    return visit[np.maximum.accumulate(np.where(bare, 0, np.arange(len(visit))))]


def with_spare(own: Coded, spare: Coded, wanted: np.ndarray) -> Coded:
    """The `wanted` rows take the id that their spare has in other rows, or else the spare itself."""
    codes = filled_within(spare.codes, np.where(wanted, UNKNOWN, own.codes))
    stand_in = wanted & (codes == UNKNOWN) & (spare.codes != UNKNOWN)
    codes = np.where(stand_in, len(own.ids) + spare.codes, np.where(wanted, codes, own.codes))
    merged, ids = distinct(pa.concat_arrays([own.ids, spare.ids]))
    return Coded(spread(merged, codes, UNKNOWN), ids, own.integer and (spare.integer or not stand_in.any()))


def like_guests(account: Coded) -> np.ndarray:
    """The rows whose account has an id that shops give to guests."""
    return spread(
        pc.match_substring_regex(account.ids, GUEST).to_numpy(zero_copy_only=False), account.codes, False
    )


def are_guests(rows: np.ndarray, account: np.ndarray, email: Coded | None, visit: np.ndarray | None) -> bool:
    """Ids may simply count from 0. Guests show by their many addresses, or else by their many orders."""
    if email is not None and (email.codes[rows] != UNKNOWN).any():
        return len(set(email.codes[rows].tolist()) - {UNKNOWN}) > 1
    others = ~rows & (account != UNKNOWN)
    if visit is None or not others.any():
        return False
    orders = np.unique(group_codes([account[others], visit[others]]), return_index=True)[1]
    return len(np.unique(visit[rows])) >= 2 * np.bincount(account[others][orders]).max()


def times_from_gaps(
    account: np.ndarray, number: np.ndarray, weekday: np.ndarray, hour: np.ndarray, gap: np.ndarray
) -> np.ndarray:
    """Times with these weekdays, hours and days between orders. All accounts start in one made-up week."""
    _, first, order = np.unique(
        group_codes([account, np.nan_to_num(number)]), return_index=True, return_inverse=True
    )
    weekday, gap = np.nan_to_num(weekday[first]), np.nan_to_num(gap[first])
    step = gap + (gap >= LONGEST_GAP) * ((np.diff(weekday, prepend=0) - gap) % 7)
    opens = np.diff(account[first], prepend=-2) != 0
    total = np.cumsum(step)
    opening = np.maximum.accumulate(np.where(opens, np.arange(len(first)), 0))
    day = FIRST_SUNDAY + weekday[opening] + total - total[opening]
    seconds = day[order] * DAY + np.nan_to_num(hour) * 3600
    return np.where(np.isnan(number) | (np.abs(seconds) > 1e11), np.nan, seconds)
