"""One query's reading of its account's history: a row of habit signals for each of the account's items."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from .history import Asking, History

# Columns of an item's row. All but the first count an event by the chance that its person is the one asking.
HABITS = (
    "account count",
    "own share",
    "own share, last hundred",
    "own share, last dozen",
    "own share, last weeks",
    "own share at this hour",
    "own share at this part of the day",
    "own share on this weekday",
    "account share at this hour",
    "own share in like visits",
    "own share after the last item",
    "own share of openings",
    "nearness in time",
    "days known",
    "in the visit",
    "place in the visit",
)
COUNT, OWN, SLOW, FAST, WEEKS, HOUR, DAYPART, WEEKDAY, ANYONE, ALIKE, NEXT, OPENS = range(12)
NEARNESS, AGE, IN_VISIT, PLACE = range(12, 16)

# Facts about the query as a whole, which tell the blend how far to trust each habit.
CIRCUMSTANCES = (
    "visit size",
    "time given",
    "days since the nearest event",
    "surest person",
    "own events",
    "own items",
    "events at this hour",
    "events in like visits",
    "events after the last item",
    "days past the log",
)

# Weighted lists of items, from which associations are followed.
VISIT, LATEST, RECENT, FAVOURITES = range(4)
LATEST_LENGTH, RECENT_LENGTH = 8, 32

WINDOW = 2048  # events read, so that a query's cost does not grow with its account
VISIT_CELLS = 2 * WINDOW


@register_jitable
def admit(item: int, slots: np.ndarray, touched: np.ndarray, rows: np.ndarray) -> None:
    """Give an item the next slot, and a row of zeros. `touched[0]` counts the slots; row 0 stays empty."""
    touched[0] += 1
    slots[item] = touched[0]
    touched[touched[0]] = item
    for column in range(rows.shape[1]):
        rows[touched[0], column] = 0


@register_jitable
def append(
    kind: int, key: Any, weight: Any, keys: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> None:
    """Add to one of a query's weighted lists, if it has room."""
    if sizes[kind] < keys.shape[1]:
        keys[kind, sizes[kind]] = key
        weights[kind, sizes[kind]] = weight
        sizes[kind] += 1


@register_jitable(error_model="numpy")
def nearest_events(history: History, account: int, day: float, horizon: int, events: np.ndarray) -> int:
    """Fill `events` with the visible ones nearest to `day`, on either side, and return their number."""
    if account < 0:
        return 0
    first, last = history.starts[account], history.starts[account + 1]
    days, revealed = history.day, history.revealed
    after, high = first, last
    while after < high:
        middle = (after + high) // 2
        if days[middle] <= day:
            after = middle + 1
        else:
            high = middle
    before, found = after - 1, 0
    while found < len(events) and (before >= first or after < last):
        if after == last or (before >= first and day - days[before] <= days[after] - day):
            event, before = before, before - 1
        else:
            event, after = after, after + 1
        if revealed[event] <= horizon:
            events[found] = event
            found += 1
    return found


@register_jitable(error_model="numpy")
def read_habits(
    history: History,
    asking: Asking,
    query: int,
    last_day: float,
    rarity: np.ndarray,
    events: np.ndarray,
    overlaps: np.ndarray,
    slots: np.ndarray,
    touched: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    circumstances: np.ndarray,
) -> None:
    """Fill the `HABITS` columns of `rows`, the query's `circumstances`, and its lists of items."""
    visit = asking.items[asking.starts[query] : asking.starts[query + 1]]
    for back in range(len(visit)):
        item = visit[len(visit) - 1 - back]
        if slots[item] == 0:
            admit(item, slots, touched, rows)
        slot = slots[item]
        rows[slot, IN_VISIT] += 1
        rows[slot, PLACE] = max(rows[slot, PLACE], 1 / (1 + back))
        append(VISIT, item, 1.0, keys, weights, sizes)
        append_recent(item, 1.0, float(back), keys, weights, sizes)
    in_visit, last_item = touched[0], visit[-1] if len(visit) else -2

    timed = not np.isnan(asking.day[query])
    now = asking.day[query] if timed else last_day
    found = nearest_events(history, asking.account[query], now, asking.horizon[query], events)
    items, days, visits, visit_sizes = history.item, history.day, history.visit, history.visit_size
    persons, certainties, previous = history.person, history.certainty, history.previous
    for index in range(found):
        overlaps[visits[events[index]] % VISIT_CELLS] = 0
    for index in range(found):
        event = np.uint32(events[index])
        if 0 < slots[items[event]] <= in_visit:
            overlaps[visits[event] % VISIT_CELLS] += rarity[items[event]]

    presence, surest, possible = asking.presence[query], 0.0, 0
    for chance in presence:
        surest, possible = max(surest, chance), possible + (chance > 0)
    others = max(possible - 1, 1)
    weekday = (int(np.floor(now)) + 3) % 7  # 0 is Monday
    seen, rank, rank_day = 0.0, 0.0, np.inf
    for index in range(found):
        event = np.uint32(events[index])
        here = presence[persons[event]]
        weight = certainties[event] * here + (1 - certainties[event]) * (1 - here) / others
        if days[event] != rank_day:  # events at one moment are equally recent
            rank, rank_day = seen, days[event]
        seen += weight
        age = abs(now - days[event])
        if slots[items[event]] == 0:
            admit(items[event], slots, touched, rows)
        slot = np.uint32(slots[items[event]])
        rows[slot, COUNT] += 1
        rows[slot, OWN] += weight
        rows[slot, SLOW] += weight / (1 + rank * 0.01) ** 2
        rows[slot, FAST] += weight / (1 + rank * 0.08) ** 2
        rows[slot, WEEKS] += weight / (1 + age * 0.05) ** 2
        rows[slot, NEARNESS] = max(rows[slot, NEARNESS], weight / (age + 0.04))
        rows[slot, AGE] = max(rows[slot, AGE], weight * age)
        if timed:
            hours = 24 * abs(age - np.floor(age + 0.5))
            narrow, wide = 1 / (1 + 0.5 * hours**2) ** 2, 1 / (1 + 0.06 * hours**2) ** 2
            its_weekday = (int(np.floor(days[event])) + 3) % 7
            rows[slot, HOUR] += weight * narrow
            rows[slot, ANYONE] += narrow
            rows[slot, DAYPART] += weight * wide * ((its_weekday > 4) == (weekday > 4))
            rows[slot, WEEKDAY] += weight * wide * (its_weekday == weekday)
        rows[slot, ALIKE] += weight * overlaps[visits[event] % VISIT_CELLS] ** 2 / (visit_sizes[event] + 4)
        rows[slot, NEXT] += weight * (previous[event] == last_item)
        rows[slot, OPENS] += weight * (previous[event] < 0)
        if weight > 0.02 and sizes[RECENT] < RECENT_LENGTH:
            append_recent(items[event], weight, rank + len(visit), keys, weights, sizes)

    totals = rows[0]
    for slot in range(1, touched[0] + 1):
        for column in range(OWN, OPENS + 1):
            totals[column] += rows[slot, column]
    circumstances[0], circumstances[1], circumstances[3] = len(visit), timed, surest
    circumstances[2] = abs(now - days[events[0]]) if found else 0
    circumstances[4], circumstances[5] = totals[OWN], touched[0] - in_visit
    circumstances[6], circumstances[7], circumstances[8] = totals[HOUR], totals[ALIKE], totals[NEXT]
    circumstances[9] = max(now - last_day, 0)
    for column in range(OWN, OPENS + 1):
        totals[column] = 1 / (totals[column] + 1)  # one imagined event keeps thin evidence weak
    for slot in range(1, touched[0] + 1):
        for column in range(OWN, OPENS + 1):
            rows[slot, column] *= totals[column]
    for column in range(OWN, OPENS + 1):
        totals[column] = 0


@register_jitable
def append_recent(
    item: int, weight: float, rank: float, keys: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> None:
    """List an item that lies `rank` events from the query."""
    if sizes[LATEST] < LATEST_LENGTH:
        append(LATEST, item, weight / (1 + 0.5 * rank) ** 2, keys, weights, sizes)
    if sizes[RECENT] < RECENT_LENGTH:
        append(RECENT, item, weight / (1 + 0.1 * rank), keys, weights, sizes)
