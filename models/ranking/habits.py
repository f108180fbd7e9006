"""One query's reading of its account's history: a row of habit signals for each of the account's items."""

from typing import Any

import numpy as np

from ..compiling import within_kernel
from .fading import (
    DAYS_AWAY,
    EVENTS_AWAY,
    LAST_DAYS,
    LAST_DOZEN,
    LAST_HUNDRED,
    LAST_VISITS,
    LAST_WEEKS,
    LIKE_DAY,
    NARROW,
    NEAR,
    PER_EVENT,
    SAME_DAY,
    VISITS_AWAY,
    WEIGHT,
    WIDE,
    WINDOW,
    measure_events,
    nearest_events,
)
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

VISIT_CELLS = 2 * WINDOW


@within_kernel
def admit(item: int, slots: np.ndarray, touched: np.ndarray, rows: np.ndarray) -> None:
    """Give an item the next slot, and a row of zeros. `touched[0]` counts the slots; row 0 stays empty."""
    touched[0] += 1
    slots[item] = touched[0]
    touched[touched[0]] = item
    for column in range(rows.shape[1]):
        rows[touched[0], column] = 0


@within_kernel
def append(
    kind: int, key: Any, weight: Any, keys: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> None:
    """Add to one of a query's weighted lists, if it has room."""
    if sizes[kind] < keys.shape[1]:
        keys[kind, sizes[kind]] = key
        weights[kind, sizes[kind]] = weight
        sizes[kind] += 1


@within_kernel
def read_habits(
    history: History,
    asking: Asking,
    query: int,
    last_day: float,
    rarity: np.ndarray,
    events: np.ndarray,
    event_slots: np.ndarray,
    measures: np.ndarray,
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
    now, account = asking.day[query] if timed else last_day, asking.account[query]
    if not timed and account >= 0 and history.starts[account] < history.starts[account + 1]:
        latest = history.starts[account + 1] - 1  # which may be newer than the fit, in `label`
        now = now if history.revealed[latest] else max(now, history.day[latest])
    found = nearest_events(history, asking, query, now, events)
    events = events[:found]
    surest, visits_met = measure_events(history, asking.presence[query], events, now, timed, measures)
    for index in range(found):
        item = np.uint32(history.item[events[index]])
        if slots[item] == 0:
            admit(item, slots, touched, rows)
        event_slots[index] = slots[item]
    for index in range(found):
        item, weight = history.item[events[index]], measures[WEIGHT + index]
        if weight > 0.02:
            append_recent(item, weight, measures[EVENTS_AWAY + index] + len(visit), keys, weights, sizes)
        if sizes[RECENT] == RECENT_LENGTH:
            break
    add_shares(history, events, measures, last_item, event_slots, rows)
    add_nearest(history, events, measures, asking.device[query], surest, event_slots, rows)
    if in_visit:
        add_like_visits(history, events, measures, rarity, in_visit, overlaps, event_slots, rows)

    totals = rows[0]
    for slot in range(1, touched[0] + 1):
        for column in range(OWN, PLAYED + 1):
            totals[column] += rows[slot, column]
    circumstances[0], circumstances[1], circumstances[3] = len(visit), timed, surest
    circumstances[2] = measures[DAYS_AWAY] if found else 0
    circumstances[4], circumstances[5] = totals[OWN], touched[0] - in_visit
    circumstances[6], circumstances[7], circumstances[8] = totals[HOUR], totals[ALIKE], totals[NEXT]
    circumstances[9], circumstances[10], circumstances[11] = max(now - last_day, 0), visits_met, totals[DAYS]
    circumstances[12], circumstances[13] = totals[DEVICE_WEEKS], totals[DEVICE_DAYS]
    finish_rows(rows[: touched[0] + 1])


@within_kernel
def add_shares(
    history: History,
    events: np.ndarray,
    measures: np.ndarray,
    last_item: int,
    event_slots: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Count each event for its item, by the chance that its person is the one asking."""
    previous, durations = history.previous, history.duration
    for index in range(len(events)):
        event, weight = events[index], measures[WEIGHT + index]
        row = rows[event_slots[index]]
        last_weeks, last_days = measures[LAST_WEEKS + index], weight * measures[LAST_DAYS + index]
        narrow, wide = measures[NARROW + index], weight * measures[WIDE + index]
        of_visit = weight * measures[PER_EVENT + index]
        row[COUNT] += np.float32(1)
        row[OWN] += weight
        row[SLOW] += weight * measures[LAST_HUNDRED + index]
        row[FAST] += weight * measures[LAST_DOZEN + index]
        row[WEEKS] += weight * last_weeks
        row[DAYS] += last_days
        row[HOUR] += weight * narrow
        row[HOUR_WEEKS] += wide * last_weeks * last_weeks
        row[DAYPART] += wide * measures[LIKE_DAY + index]
        row[WEEKDAY] += wide * measures[SAME_DAY + index]
        row[ANYONE] += narrow
        row[NEXT] += weight * np.float32(previous[event] == last_item)
        row[OPENS] += weight * np.float32(previous[event] < 0)
        row[BY_VISIT] += of_visit
        row[BY_VISIT_FEW] += of_visit * measures[LAST_VISITS + index]
        row[PLAYED] += last_days * durations[event] * np.float32(1 / 30)
        row[NEARNESS] = max(row[NEARNESS], weight * measures[NEAR + index])
        row[AGE] = max(row[AGE], weight * measures[DAYS_AWAY + index])
        row[RARITY] += history.rarity_then[event]
        row[FINISHED] = max(row[FINISHED], durations[event])


@within_kernel
def add_nearest(
    history: History,
    events: np.ndarray,
    measures: np.ndarray,
    device: int,
    surest: float,
    event_slots: np.ndarray,
    rows: np.ndarray,
) -> None:
    """The signals that count events whole, and so leave out those that are surely a housemate's."""
    items_met, device_items_met = 0, 0
    for index in range(len(events)):
        if measures[WEIGHT + index] <= 0.1 * surest:
            continue
        event = events[index]
        row = rows[event_slots[index]]
        age, visits_met = measures[DAYS_AWAY + index], measures[VISITS_AWAY + index]
        if row[VISITS] == 0:  # the item's nearest event
            items_met += 1
            row[ORDER], row[VISIT_ORDER] = 1 / items_met**2, 1 / visits_met
            row[LEAST_AGE], row[DURATION] = age, history.duration[event]
        if row[LAST_VISIT] != visits_met:
            row[LAST_VISIT], row[CYCLE] = visits_met, age
            row[VISITS] += np.float32(1)
        row[ANYONE_DAYS] += measures[LAST_DAYS + index]
        if device >= 0 and history.device[event] == device:
            if row[DEVICE_ORDER] == 0:
                device_items_met += 1
                row[DEVICE_ORDER], row[DEVICE_NEARNESS] = 1 / device_items_met**2, measures[NEAR + index]
            row[DEVICE_WEEKS] += measures[LAST_WEEKS + index]
            row[DEVICE_DAYS] += measures[LAST_DAYS + index]


@within_kernel
def add_like_visits(
    history: History,
    events: np.ndarray,
    measures: np.ndarray,
    rarity: np.ndarray,
    in_visit: int,
    overlaps: np.ndarray,
    event_slots: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Count each event by how much its visit shares with the query's, whose items have the first slots."""
    items, visits = history.item, history.visit
    for cell in range(VISIT_CELLS):
        overlaps[cell] = 0
    for index in range(len(events)):
        event = events[index]
        if event_slots[index] <= in_visit:
            overlaps[visits[event] % VISIT_CELLS] += rarity[items[event]]
    for index in range(len(events)):
        event = events[index]
        shared = overlaps[visits[event] % VISIT_CELLS]
        if shared > 0:
            alike = measures[WEIGHT + index] * shared**2 / (history.visit_size[event] + 4)
            rows[event_slots[index], ALIKE] += alike


@within_kernel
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


@within_kernel
def append_recent(
    item: int, weight: float, rank: float, keys: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> None:
    """List an item that lies `rank` events from the query."""
    if sizes[LATEST] < LATEST_LENGTH:
        append(LATEST, item, weight / (1 + 0.5 * rank) ** 2, keys, weights, sizes)
    if sizes[RECENT] < RECENT_LENGTH:
        append(RECENT, item, weight / (1 + 0.1 * rank), keys, weights, sizes)
