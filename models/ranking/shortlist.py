"""A quick score for every item, and the full signals of the few that it ranks highest.

The quick score is a weighted sum of sparse signals, so a query touches only the items that its account has
had or that a table links it to. Each query is worked alone, so no result depends on the batch.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..compiling import kernel
from ..lanes import LINE, prefetch
from .fading import MEASURES, WINDOW
from .habits import (
    CIRCUMSTANCES,
    FAVOURITES,
    HABITS,
    IN_VISIT,
    OWN,
    ROW_LENGTH,
    SLOW,
    VISIT,
    VISIT_CELLS,
    WEEKS,
    append,
    read_habits,
)
from .history import Asking, History
from .partners import PARTNER_SIGNALS, read_partners
from .seasons import season_of
from .selection import largest

# Lists of keys other than items. `habits` numbers the lists of items. `EVERYONE` holds only the key 0.
CATEGORIES, OWN_CATEGORIES, TOPICS, SEASON, EVERYONE = range(FAVOURITES + 1, FAVOURITES + 6)
LISTS, LIST_LENGTH, FAVOURITE_COUNT, TOPIC_COUNT, OWN_CATEGORY_COUNT = EVERYONE + 1, 96, 24, 4, 12

TOPIC_SIGNALS = ("taste", "topics of the moment")
CATEGORY_SIGNALS = ("category in the visit", "own category", "own category, last weeks", "related category")
HABIT_COUNT, CIRCUMSTANCE_COUNT, PARTNER_COUNT = len(HABITS), len(CIRCUMSTANCES), len(PARTNER_SIGNALS)


class Tables(NamedTuple):
    """What is known of the items. The link tables are stacked as the rows of one sparse matrix."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    routes: np.ndarray  # [route, 2]: the list to follow, and the first row of the table to follow it through
    related_categories: int  # the first row of that table
    partners: int  # the same, or -1 without it
    partner_mass: np.ndarray  # [item]: the sum of its row there
    category: np.ndarray  # [item], counted from 0, with a last one for "none"
    category_count: int
    topic_items: np.ndarray  # [item, topic]
    profiles: np.ndarray  # [item, topic]
    rarity: np.ndarray  # [item]
    facts: np.ndarray  # [item, fact]
    popularity: np.ndarray  # [item]: the first fact, in one run of memory
    last_day: float
    moment: int  # the list whose topics are those of the moment
    skip_visit: bool  # never list what the visit holds


@kernel(prefetch.__wrapped__, error_model="numpy")
def gather(
    history: History,
    tables: Tables,
    asking: Asking,
    quick: np.ndarray,
    shortlists: np.ndarray,
    signals: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill in each query's shortlist, padded with -1, its `signals` [query, place, signal] and its lists.

    `quick` [new or known to the account, signal] weighs the habits, the links and the first fact. The quick
    score is the last signal; `scores` [query, item] gets it for every item, unless it has no rows.
    """
    item_count = len(tables.category)
    # An item in play has a slot, from 1. The account's and the visit's come first, and have `rows` of habits.
    slots, touched = np.zeros(item_count, np.int32), np.empty(item_count + 2, np.int32)
    rows = np.empty((item_count + 1, ROW_LENGTH), np.float32)
    links, sums = (
        np.empty((2 * len(tables.routes), item_count + 1), np.float32),
        np.empty(item_count + 1, np.float32),
    )
    events, event_slots = np.empty(WINDOW, np.uint32), np.empty(WINDOW, np.uint32)
    measures, overlaps = np.empty(MEASURES, np.float32), np.empty(VISIT_CELLS, np.float32)
    sizes, circumstances = np.empty(LISTS, np.int32), np.empty(CIRCUMSTANCE_COUNT, np.float32)
    categories = np.empty((tables.category_count, 4), np.float32)
    moment = np.empty(tables.profiles.shape[1], np.float32)
    places = np.zeros(item_count + 1, np.int32)
    for column in range(ROW_LENGTH):
        rows[0, column] = 0
    for query in range(len(shortlists)):
        touched[0] = 0
        for kind in range(LISTS):
            sizes[kind] = 0
        lists, shares, chosen = keys[query], weights[query], shortlists[query]
        read_habits(
            history, asking, query, tables.last_day, tables.rarity, events, event_slots, measures, overlaps,
            slots, touched, rows, lists, shares, sizes, circumstances,
        )  # fmt: skip
        own = rows[: touched[0] + 1]
        complete_lists(tables, asking.taste[query], touched, rows, sums, lists, shares, sizes)
        read_categories(tables, touched, rows, lists, shares, sizes, categories)
        if not np.isnan(asking.day[query]):
            append(SEASON, season_of(asking.day[query]), 1.0, lists, shares, sizes)
        follow_links(tables, lists, shares, sizes, slots, touched, links)
        popularity, in_play = tables.popularity, sums[: touched[0] + 1]
        base = score_slots(quick, popularity, tables.skip_visit, touched, own, links, in_play)
        found = largest(in_play, chosen)
        describe(
            tables, asking.taste[query], chosen[:found], touched, own, links, sums, categories,
            circumstances, lists, shares, sizes, moment, signals[query],
        )  # fmt: skip
        if tables.partners >= 0:
            read_partners(
                tables.starts[tables.partners :], tables.columns, tables.values, tables.partner_mass,
                popularity, lists[VISIT, : sizes[VISIT]], chosen[:found], slots, touched, own, places,
                signals[query, :, -1 - PARTNER_COUNT : -1],
            )  # fmt: skip
        for place in range(len(chosen)):
            chosen[place] = touched[chosen[place]] if place < found else -1
        if len(scores):
            row = scores[query]
            for item in range(item_count):
                row[item] = base * popularity[item]
            for slot in range(1, len(in_play)):
                row[np.uint32(touched[slot])] = in_play[slot]
        for slot in range(1, len(in_play)):
            slots[np.uint32(touched[slot])] = 0


@register_jitable(error_model="numpy")
def complete_lists(
    tables: Tables,
    taste: np.ndarray,
    touched: np.ndarray,
    rows: np.ndarray,
    scratch: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """List the favourite items, the visit's categories, and the main topics; scale each list to 1."""
    for slot in range(touched[0]):
        scratch[slot] = rows[slot + 1, SLOW]
    chosen = keys[FAVOURITES]
    for place in range(largest(scratch[: touched[0]], chosen[:FAVOURITE_COUNT])):
        append(FAVOURITES, touched[chosen[place] + 1], scratch[chosen[place]], keys, weights, sizes)
    chosen = keys[TOPICS]
    for place in range(largest(taste, chosen[:TOPIC_COUNT])):
        append(TOPICS, chosen[place], taste[chosen[place]], keys, weights, sizes)
    for place in range(sizes[VISIT]):
        append(CATEGORIES, tables.category[keys[VISIT, place]], 1.0, keys, weights, sizes)
    append(EVERYONE, 0, 1.0, keys, weights, sizes)
    for kind in range(LISTS):
        total = 0.0
        for place in range(sizes[kind]):
            total += weights[kind, place]
        for place in range(sizes[kind]):
            weights[kind, place] /= total


@register_jitable(error_model="numpy")
def read_categories(
    tables: Tables,
    touched: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    categories: np.ndarray,
) -> None:
    """Fill `categories` [category, `CATEGORY_SIGNALS`], and list the account's. None is no likeness."""
    cells, category_of = categories.reshape(-1), tables.category
    starts, columns, values = tables.starts, tables.columns, tables.values
    for cell in range(len(cells)):
        cells[cell] = 0
    if len(categories) == 1:
        return
    for slot in range(1, touched[0] + 1):
        category = category_of[touched[slot]]
        categories[category, 0] += rows[slot, IN_VISIT]
        categories[category, 1] += rows[slot, OWN]
        categories[category, 2] += rows[slot, WEEKS]
    for place in range(sizes[CATEGORIES]):
        row = tables.related_categories + keys[CATEGORIES, place]
        for entry in range(starts[row], starts[row + 1]):
            categories[columns[entry], 3] += weights[CATEGORIES, place] * values[entry]
    for column in range(4):
        categories[-1, column] = 0
    if (tables.routes[:, 0] == OWN_CATEGORIES).any():
        usual, chosen = categories[:, 1].copy(), keys[OWN_CATEGORIES]
        for place in range(largest(usual, chosen[:OWN_CATEGORY_COUNT])):
            append(OWN_CATEGORIES, chosen[place], usual[chosen[place]], keys, weights, sizes)


@register_jitable(error_model="numpy")
def follow_links(
    tables: Tables,
    keys: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    slots: np.ndarray,
    touched: np.ndarray,
    links: np.ndarray,
) -> None:
    """Fill two rows of `links` [signal, slot] for each route: the weighted sum of links, and the strongest.

    Slots are given out without a branch, since half of the items met may be new.
    Unsigned indices spare Numba's check for negative ones.
    """
    starts, columns, values, routes = tables.starts, tables.columns, tables.values, tables.routes
    free, cleared = np.uint32(touched[0] + 1), np.empty(len(routes), np.uint64)
    for route in range(len(routes)):
        kind, totals, peaks = routes[route, 0], links[2 * route], links[2 * route + 1]
        reach = np.int64(free)  # the slots in use, should every link of the route lead to a new item
        for place in range(sizes[kind]):
            row = routes[route, 1] + keys[kind, place]
            reach += starts[row + 1] - starts[row]
        cleared[route] = min(reach, len(totals))
        for slot in range(cleared[route]):
            totals[slot] = peaks[slot] = 0
        for place in range(sizes[kind]):
            row, weight = routes[route, 1] + keys[kind, place], weights[kind, place]
            coming = routes[route, 1] + keys[kind, min(place + 1, sizes[kind] - 1)]
            for entry in range(starts[coming], starts[coming + 1], LINE):
                prefetch(columns, entry)
                prefetch(values, entry)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                item, value = np.uint32(columns[entry]), values[entry]
                is_new = np.uint32(slots[item] == 0)
                at = np.uint32(slots[item] + is_new * free)
                touched[free], slots[item] = item, at
                free = np.uint32(free + is_new)
                totals[at] += weight * value
                peaks[at] = max(peaks[at], value)
    touched[0] = free - 1
    for route in range(len(routes)):
        totals, peaks = links[2 * route], links[2 * route + 1]
        for slot in range(cleared[route], np.uint64(free)):
            totals[slot] = peaks[slot] = 0


@register_jitable(_nrt=False, fastmath=True, error_model="numpy")
def score_slots(
    quick: np.ndarray,
    popularity: np.ndarray,
    skip_visit: bool,
    touched: np.ndarray,
    own: np.ndarray,
    links: np.ndarray,
    sums: np.ndarray,
) -> np.float32:
    """Give each slot its quick score, as a probability. Other items have the result times popularity."""
    mass, untouched = np.float32(1e-30), np.float32(1)
    sums[0] = 0
    for slot in range(1, len(sums)):
        share = popularity[np.uint32(touched[slot])]
        sums[slot] = share * (quick[1, -1] if slot < len(own) else quick[0, -1])
        untouched -= share
    for signal in range(len(links)):
        row, new, known = links[signal], quick[0, HABIT_COUNT + signal], quick[1, HABIT_COUNT + signal]
        for slot in range(len(sums)):
            sums[slot] += row[slot] * (known if slot < len(own) else new)
    for slot in range(1, len(own)):
        total = sums[slot]
        for column in range(HABIT_COUNT):
            total += quick[1, column] * own[slot, column]
        sums[slot] = 0 if skip_visit and own[slot, IN_VISIT] > 0 else total
    for slot in range(len(sums)):
        mass += sums[slot]
    scale = np.float32(1 / (mass + quick[0, -1] * max(untouched, 0)))
    for slot in range(len(sums)):
        sums[slot] *= scale
    return scale * quick[0, -1]


@register_jitable(_nrt=False, fastmath=True, error_model="numpy")
def describe(
    tables: Tables,
    taste: np.ndarray,
    chosen: np.ndarray,
    touched: np.ndarray,
    own: np.ndarray,
    links: np.ndarray,
    sums: np.ndarray,
    categories: np.ndarray,
    circumstances: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    moment: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Write the chosen slots' signals: habits, links, facts, topics, category, circumstances; quick score."""
    facts, topic_items, profiles, category = (
        tables.facts,
        tables.topic_items,
        tables.profiles,
        tables.category,
    )
    for topic in range(len(moment)):
        moment[topic] = 0
    for place in range(sizes[tables.moment]):
        item, weight = keys[tables.moment, place], weights[tables.moment, place]
        for topic in range(len(moment)):
            moment[topic] += weight * profiles[item, topic]
    # One kind of signal at a time, so that the processor can fetch several items' rows at once.
    at = HABIT_COUNT + len(links)
    for place in range(len(chosen)):
        slot, written = np.uint32(chosen[place]), signals[place]
        habits = own[slot if slot < len(own) else np.uint32(0)]
        for column in range(HABIT_COUNT):
            written[column] = habits[column]
        written[-1] = sums[slot]
    for column in range(len(links)):
        link = links[column]
        for place in range(len(chosen)):
            signals[place, HABIT_COUNT + column] = link[np.uint32(chosen[place])]
    for place in range(len(chosen)):
        item = np.uint32(touched[np.uint32(chosen[place])])
        of_item, rest = signals[place, at:], signals[place, at + facts.shape[1] :]
        for column in range(facts.shape[1]):
            of_item[column] = facts[item, column]
        liked, fitting = np.float32(0), np.float32(0)
        for topic in range(len(moment)):
            liked += taste[topic] * topic_items[item, topic]
            fitting += moment[topic] * profiles[item, topic]
        rest[0], rest[1] = liked, fitting
        for column in range(4):
            rest[2 + column] = categories[np.uint32(category[item]), column]
        for column in range(CIRCUMSTANCE_COUNT):
            rest[6 + column] = circumstances[column]
