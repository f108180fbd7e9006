"""One query's reading of its account's history: a row of habit signals for each of the account's items."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from .history import Asking, History

# Columns of an item's row. An "own" one counts an event by the chance that its person is the one asking.
SHARES = (
    "own share",
    "own share, last hundred",
    "own share, last dozen",
    "own share, last weeks",
    "own share, last days",
    "own share at this hour",
    "own share at this hour, last weeks",
    "own share at this part of the day",
    "own share on this weekday",
    "account share at this hour",
    "account share, last days",
    "own share in like visits",
    "own share after the last item",
    "own share of openings",
    "own share of visits",
    "own share of visits, last few",
    "device share, last weeks",
    "device share, last days",
    "own share of time played, last days",
)
# The quick score adds up the columns before these. They only describe an item, so the network alone has them.
DESCRIPTIONS = ("days known", "visits", "days between visits", "rarity then", "last duration", "share played")
HABITS = (
    "account count",
    *SHARES,
    "nearness in time",
    "nearness on the device",
    "nearness in items",
    "nearness in items on the device",
    "nearness in visits",
    "rate in visits since the first",
    "in the visit",
    "place in the visit",
    *DESCRIPTIONS,
)
COUNT, OWN, SLOW, FAST, WEEKS, DAYS, HOUR, HOUR_WEEKS, DAYPART, WEEKDAY, ANYONE, ANYONE_DAYS = range(12)
ALIKE, NEXT, OPENS, BY_VISIT, BY_VISIT_FEW, DEVICE_WEEKS, DEVICE_DAYS, PLAYED = range(12, 20)
NEARNESS, DEVICE_NEARNESS, ORDER, DEVICE_ORDER, VISIT_ORDER, RATE, IN_VISIT, PLACE = range(20, 28)
AGE, VISITS, CYCLE, RARITY, DURATION, FINISHED = range(28, 34)
# Scratch columns: the visit in which the item was last met, and the age of its nearest event.
LAST_VISIT, LEAST_AGE = len(HABITS), len(HABITS) + 1
ROW_LENGTH = len(HABITS) + 2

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
    "own visits",
    "events, last days",
    "events on the device, last weeks",
    "events on the device, last days",
)

# Groups of the signals above, which models switch together.
CONTINUING = (
    "own share, last days",
    "own share at this hour, last weeks",
    "account share, last days",
    "nearness in items",
    "events, last days",
)
DEVICE = tuple(name for name in (*HABITS, *CIRCUMSTANCES) if "device" in name)
DURATIONS = ("own share of time played, last days", "last duration", "share played")
VISIT_CYCLE = (
    "own share of visits",
    "own share of visits, last few",
    "nearness in visits",
    "rate in visits since the first",
    "visits",
    "days between visits",
    "own visits",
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
def nearest_events(history: History, asking: Asking, query: int, day: float, events: np.ndarray) -> int:
    """Fill `events` with the visible ones nearest to `day`, on either side, and return their number."""
    account, horizon = asking.account[query], asking.horizon[query]
    if account < 0:
        return 0
    first, last = history.starts[account], history.starts[account + 1]
    if asking.stops[query]:
        last = min(last, horizon)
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
    found = nearest_events(history, asking, query, now, events)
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
    device, devices, durations = asking.device[query], history.device, history.duration
    seen, rank, rank_day = 0.0, 0.0, np.inf
    items_met, device_items_met, visits_met, last_visit = 0, 0, 0, -1
    for index in range(found):
        event = np.uint32(events[index])
        here = presence[persons[event]]
        weight = certainties[event] * here + (1 - certainties[event]) * (1 - here) / others
        if days[event] != rank_day:  # events at one moment are equally recent
            rank, rank_day = seen, days[event]
        seen += weight
        visits_met, last_visit = visits_met + (visits[event] != last_visit), visits[event]
        age = abs(now - days[event])
        if slots[items[event]] == 0:
            admit(items[event], slots, touched, rows)
        slot = np.uint32(slots[items[event]])
        # The signals that count events whole leave out those that are surely a housemate's.
        counts = weight > 0.1 * surest
        if counts and rows[slot, VISITS] == 0:  # the item's nearest event
            items_met += 1
            rows[slot, ORDER], rows[slot, VISIT_ORDER] = 1 / items_met**2, 1 / visits_met
            rows[slot, LEAST_AGE], rows[slot, DURATION] = age, durations[event]
        if counts and rows[slot, LAST_VISIT] != visits_met:
            rows[slot, LAST_VISIT] = visits_met
            rows[slot, VISITS] += 1
            rows[slot, CYCLE] = age
        last_weeks, last_days = 1 / (1 + age * 0.05) ** 2, 1 / (1 + age * 0.7) ** 2
        rows[slot, COUNT] += 1
        rows[slot, OWN] += weight
        rows[slot, SLOW] += weight / (1 + rank * 0.01) ** 2
        rows[slot, FAST] += weight / (1 + rank * 0.08) ** 2
        rows[slot, WEEKS] += weight * last_weeks
        rows[slot, DAYS] += weight * last_days
        rows[slot, ANYONE_DAYS] += counts * last_days
        rows[slot, BY_VISIT] += weight / visit_sizes[event]
        rows[slot, BY_VISIT_FEW] += weight / (visit_sizes[event] * (0.8 + 0.2 * visits_met) ** 2)
        rows[slot, PLAYED] += weight * last_days * durations[event] / 30
        rows[slot, NEARNESS] = max(rows[slot, NEARNESS], weight / (age + 0.04))
        rows[slot, AGE] = max(rows[slot, AGE], weight * age)
        rows[slot, RARITY] += history.rarity_then[event]
        rows[slot, FINISHED] = max(rows[slot, FINISHED], durations[event])
        if counts and device >= 0 and devices[event] == device:
            if rows[slot, DEVICE_ORDER] == 0:
                device_items_met += 1
                rows[slot, DEVICE_ORDER], rows[slot, DEVICE_NEARNESS] = (
                    1 / device_items_met**2,
                    1 / (age + 0.04),
                )
            rows[slot, DEVICE_WEEKS] += last_weeks
            rows[slot, DEVICE_DAYS] += last_days
        if timed:
            hours = 24 * abs(age - np.floor(age + 0.5))
            narrow, wide = 1 / (1 + 0.5 * hours**2) ** 2, 1 / (1 + 0.06 * hours**2) ** 2
            its_weekday = (int(np.floor(days[event])) + 3) % 7
            rows[slot, HOUR] += weight * narrow
            rows[slot, HOUR_WEEKS] += weight * wide * last_weeks**2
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
        for column in range(OWN, PLAYED + 1):
            totals[column] += rows[slot, column]
    circumstances[0], circumstances[1], circumstances[3] = len(visit), timed, surest
    circumstances[2] = abs(now - days[events[0]]) if found else 0
    circumstances[4], circumstances[5] = totals[OWN], touched[0] - in_visit
    circumstances[6], circumstances[7], circumstances[8] = totals[HOUR], totals[ALIKE], totals[NEXT]
    circumstances[9], circumstances[10], circumstances[11] = max(now - last_day, 0), visits_met, totals[DAYS]
    circumstances[12], circumstances[13] = totals[DEVICE_WEEKS], totals[DEVICE_DAYS]
    finish_rows(rows[: touched[0] + 1])


@register_jitable(error_model="numpy")
def finish_rows(rows: np.ndarray) -> None:
    """Turn the sums into shares, rates and means. Row 0 holds the shares' totals, and is emptied."""
    totals = rows[0]
    for column in range(OWN, PLAYED + 1):
        totals[column] = 1 / (totals[column] + 1)  # one imagined event keeps thin evidence weak
    for slot in range(1, len(rows)):
        for column in range(OWN, PLAYED + 1):
            rows[slot, column] *= totals[column]
        rows[slot, RATE] = rows[slot, VISITS] / (rows[slot, LAST_VISIT] + 1)
        rows[slot, CYCLE] = (rows[slot, CYCLE] - rows[slot, LEAST_AGE]) / max(rows[slot, VISITS] - 1, 1)
        rows[slot, FINISHED] = rows[slot, DURATION] / (rows[slot, FINISHED] + 1e-6)
    for column in range(OWN, PLAYED + 1):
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
