"""The events that a query reads, and how much each counts by its distance in time, events and visits."""

import numpy as np

from ..compiling import within_kernel
from .history import Asking, History

WINDOW = 2048  # events read, so that a query's cost does not grow with its account

# Event `i` of the window has the measure `m` at `measures[m + i]`. With constant offsets into one array, the
# compiler works on many events at once; the padding keeps the measures from sharing a set of the cache.
STRIDE = WINDOW + 16
MEASURES = 16 * STRIDE
WEIGHT, DAYS_AWAY, HOURS_AWAY, EVENTS_AWAY, VISITS_AWAY, PER_EVENT, SAME_DAY, LIKE_DAY = range(
    0, 8 * STRIDE, STRIDE
)
NEAR, LAST_WEEKS, LAST_DAYS, LAST_HUNDRED, LAST_DOZEN, LAST_VISITS, NARROW, WIDE = range(
    8 * STRIDE, MEASURES, STRIDE
)


@within_kernel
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


@within_kernel
def measure_events(
    history: History, presence: np.ndarray, events: np.ndarray, now: float, timed: bool, measures: np.ndarray
) -> tuple[float, int]:
    """Fill `measures` for `events`, nearest first. Return the surest person's chance, and the visits met.

    `WEIGHT` is the chance that the event's person is the one asking, and `PER_EVENT` its share of its visit.
    `LIKE_DAY` says whether its day and the query's are both at a weekend, or both not.
    """
    surest, possible = 0.0, 0
    for chance in presence:
        surest, possible = max(surest, chance), possible + (chance > 0)
    one, each_other = np.float32(1), np.float32(1 / max(possible - 1, 1))
    weekday, seen, rank, rank_day, visits_met, last_visit = weekday_of(now), 0.0, 0.0, np.inf, 0, -1
    for index in range(len(events)):
        event = events[index]
        here, certainty = presence[np.uint32(history.person[event])], history.certainty[event]
        weight = certainty * here + (one - certainty) * (one - here) * each_other
        day, visit = history.day[event], history.visit[event]
        rank = rank if day == rank_day else seen  # events at one moment are equally recent
        seen, rank_day, visits_met, last_visit = seen + weight, day, visits_met + (visit != last_visit), visit
        age, its_weekday = abs(now - day), weekday_of(day)
        measures[WEIGHT + index], measures[PER_EVENT + index] = weight, history.visit_size[event]
        measures[DAYS_AWAY + index], measures[HOURS_AWAY + index] = age, 24 * (age - np.rint(age))
        measures[EVENTS_AWAY + index], measures[VISITS_AWAY + index] = rank, visits_met
        measures[SAME_DAY + index] = its_weekday == weekday
        measures[LIKE_DAY + index] = (its_weekday > 4) == (weekday > 4)
    for index in range(len(events)):
        age, hours = measures[DAYS_AWAY + index], measures[HOURS_AWAY + index]
        measures[PER_EVENT + index] = one / measures[PER_EVENT + index]
        measures[NEAR + index] = one / (age + np.float32(0.04))
        measures[LAST_WEEKS + index], measures[LAST_DAYS + index] = faded(age, 0.05), faded(age, 0.7)
        measures[LAST_HUNDRED + index] = faded(measures[EVENTS_AWAY + index], 0.01)
        measures[LAST_DOZEN + index] = faded(measures[EVENTS_AWAY + index], 0.08)
        measures[LAST_VISITS + index] = faded(measures[VISITS_AWAY + index] - one, 0.2)
        measures[NARROW + index] = np.float32(timed) * faded(hours * hours, 0.5)
        measures[WIDE + index] = np.float32(timed) * faded(hours * hours, 0.06)
    return surest, visits_met


@within_kernel
def faded(distance: np.float32, rate: float) -> np.float32:
    root = np.float32(1) + distance * np.float32(rate)
    return np.float32(1) / (root * root)


@within_kernel
def weekday_of(day: float) -> float:
    """0 is Monday."""
    days = np.floor(day) + 3
    return days - 7 * np.floor((days + 0.5) * (1 / 7))
