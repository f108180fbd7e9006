"""`PersonScorer.presence` in one kernel, for the ranking stage, whose lone queries cannot wait for NumPy.

It reads the tables that `Candidates` makes from the components. `who` does without it, and so without Numba.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models.compiling import kernel, within_kernel
from ...models.persons.component import BIN_BITS, Readings
from ...models.persons.gaussian import on_curves
from ...models.persons.groups import starts_of
from .candidates import TINY, VISIT_ITEMS, Candidates
from .scoring import PersonScorer
from .tallies import NO_TIES, NONE

QUERIES_AT_ONCE = 256  # NumPy holds a row of topics for each person, draw and query

register_jitable(_nrt=False, error_model="numpy")(on_curves)


class Seats(NamedTuple):
    """Each account's candidates, as in `Slots`, and the labelled persons whose events they made."""

    starts: np.ndarray
    first: np.ndarray
    row: np.ndarray
    prior: np.ndarray  # [slot]
    labels: np.ndarray  # [event, draw]
    events: np.ndarray  # [candidate]
    overlap_starts: np.ndarray
    overlaps: np.ndarray


class Terms(NamedTuple):
    """The log predictives of every component's terms, one term after another."""

    components: np.ndarray  # [component + 1] its terms
    starts: np.ndarray  # [term + 1] its cells
    is_curve: np.ndarray  # [term]
    keys: np.ndarray  # [cell]
    offsets: np.ndarray  # [cell] where its candidates lie in `tabled`, or else in `curves`
    tabled: np.ndarray
    curves: np.ndarray


class Sources(NamedTuple):
    """Where a visit's items may come from: the candidates' topics, and their own items."""

    tastes: np.ndarray  # [candidate, topic]
    strengths: np.ndarray
    topics: np.ndarray  # flat
    steps: np.ndarray  # in `topics`, to the next draw, item and topic
    own_shares: np.ndarray
    own_keys: np.ndarray  # as in `OwnCounts`
    own_labels: np.ndarray
    own_counts: np.ndarray


class Presence:
    """Who is here. An edited likelihood, or a predictive that has no table, is left to `persons`."""

    def __init__(self, persons: PersonScorer) -> None:
        self.persons, self.candidates = persons, persons.candidates
        self._tables = _tables_of(self.candidates)

    def fill(self, queries: Queries, chances: np.ndarray) -> None:
        """Add to `chances` [query, label], at least for known accounts' queries that name no person."""
        if self._tables is None:
            for first in range(0, len(queries), QUERIES_AT_ONCE):
                found = self.persons.presence(queries.between(first, first + QUERIES_AT_ONCE))
                chances[first : first + QUERIES_AT_ONCE, : found.shape[1]] = found
            return
        says_nothing = not (queries.cues or queries.numbers or np.count_nonzero(queries.time == queries.time))
        _infer(
            *self._tables,
            queries.account.astype(np.int32),
            queries.person.astype(np.int32),
            queries.starts.astype(np.int64),
            queries.items.astype(np.int32),
            *(self._blank if says_nothing and len(queries) == 1 else self._read(queries)),
            chances,
        )

    def _read(self, queries: Queries) -> tuple[np.ndarray, ...]:
        """What the queries' times and cues say: their bins, values and ties."""
        readings, neighbours = Readings.of_queries(queries), self.candidates.neighbours
        entries = [each for own in self.candidates.statistics for each in own.component.entries(readings)]
        values = [each.amounts[1] for each in entries if each.amounts.ndim > 1]
        return (
            np.array([each.bin for each in entries] or [queries.account], np.int64),
            np.array(values or [queries.time], float),
            *(neighbours.around(queries) if neighbours else NO_TIES),
        )

    @cached_property
    def _blank(self) -> tuple[np.ndarray, ...]:
        return self._read(Queries(np.zeros(1, int), np.array([np.nan]), NONE, NONE, NONE))


def _tables_of(candidates: Candidates) -> tuple[Seats, Terms, Sources] | None:
    if candidates.edits.likelihood or candidates.edits.items or not candidates.posterior.evidence.seating:
        return None
    nothing = Readings(np.zeros(0), NONE, {}, {})
    keys, offsets, is_curve = [], [], []
    tabled, curves = [np.zeros(0, np.float32)], [np.zeros((0, 4))]
    for own in candidates.statistics:
        for number, each in enumerate(own.component.entries(nothing)):
            is_curve.append(each.amounts.ndim > 1)
            if is_curve[-1] and (candidates.kept.sites or not own.is_student):
                return None
            tables = curves if is_curve[-1] else tabled
            keys.append(own.keys[number])
            offsets.append(own.offsets[number] + sum(map(len, tables)))
            tables.append(own.curves if is_curve[-1] else own.table(number, each.amounts))
    terms = Terms(
        starts_of(np.array([len(each.tables) for each in candidates.statistics], int)),
        starts_of(np.array(list(map(len, keys)), int)),
        np.array(is_curve, bool),
        *map(np.concatenate, ([NONE, *keys], [NONE, *offsets], tabled, curves)),
    )
    slots, labels = candidates.slots, np.require(candidates.kept.labels, np.int16, ["C", "W"])
    seats = Seats(
        np.ascontiguousarray(slots.starts),
        slots.first,
        slots.row,
        candidates.slot_prior,
        labels,
        candidates.events,
        *candidates.overlaps,
    )
    topics, own = candidates.item_topics, candidates.own_counts if candidates.return_share else None
    sources = Sources(
        candidates.topic_weights,
        candidates.strengths,
        np.require(topics.ravel("K"), np.float32, ["W"]),
        np.array(topics.strides) // topics.itemsize,
        candidates.own_shares,
        own.keys if own else NONE,
        own.labels.astype(np.int16) if own else labels[:0],
        own.counts if own else np.zeros(0, np.int32),
    )
    return seats, terms, sources


@kernel(on_curves, error_model="numpy")
def _infer(
    seats: Seats,
    terms: Terms,
    sources: Sources,
    account: np.ndarray,
    person: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    asker: np.ndarray,
    event: np.ndarray,
    log_odds: np.ndarray,
    chances: np.ndarray,
) -> None:
    """`bins` is [term, query] and `values` [curve, query]. The last three inputs are `Neighbours.around`."""
    cells, made = np.empty(len(terms.is_curve), np.int64), np.empty((VISIT_ITEMS, 0), np.float32)
    counts = np.empty(sources.tastes.shape[1], np.float32)
    topics, belief = np.empty((VISIT_ITEMS, len(counts)), np.float32), np.empty(0)
    for query in range(len(account)):
        if account[query] == UNKNOWN or person[query] != UNKNOWN:
            continue
        first, last = seats.starts[account[query]], seats.starts[account[query] + 1]
        if len(belief) < last - first:
            belief, made = np.empty(last - first), np.empty((VISIT_ITEMS, last - first), np.float32)
        own = belief[: last - first]
        for place in range(len(own)):
            own[place] = seats.prior[first + place]
        _add_terms(terms, account[query], bins[:, query], values[:, query], cells, own)
        for tie in range(_first_from(asker, query), _first_from(asker, query + 1)):
            for draw in range(seats.labels.shape[1]):
                own[seats.first[account[query], draw] + seats.labels[event[tie], draw]] += log_odds[tie]
        visit = items[max(starts[query], starts[query + 1] - VISIT_ITEMS) : starts[query + 1]]
        if len(visit):
            _add_visit(seats, sources, account[query], visit, made, topics, counts, own)
        _share_among_persons(seats, seats.row[first:last], own, chances[query])


@within_kernel
def _first_from(keys: np.ndarray, wanted: int) -> int:
    """`searchsorted`, which takes Numba far longer to compile."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@within_kernel
def _add_terms(
    terms: Terms, account: int, bins: np.ndarray, values: np.ndarray, cells: np.ndarray, belief: np.ndarray
) -> None:
    """A component counts only if the account has a cell for each of its terms."""
    curve = -1
    for component in range(len(terms.components) - 1):
        own, found = range(terms.components[component], terms.components[component + 1]), True
        for term in own:
            key, first = (np.int64(account) << BIN_BITS) + bins[term], terms.starts[term]
            cells[term] = first + _first_from(terms.keys[first : terms.starts[term + 1]], key)
            found &= terms.keys[cells[term]] == key
        for term in own:
            curve, at = curve + terms.is_curve[term], terms.offsets[cells[term]]
            for place in range(len(belief) * found):
                if terms.is_curve[term]:
                    belief[place] += on_curves(terms.curves[at + place], values[curve])
                else:
                    belief[place] += terms.tabled[at + place]


@register_jitable(_nrt=False, fastmath={"reassoc", "contract"}, error_model="numpy")
def _add_visit(
    seats: Seats,
    sources: Sources,
    account: int,
    visit: np.ndarray,
    made: np.ndarray,
    topics: np.ndarray,
    counts: np.ndarray,
    belief: np.ndarray,
) -> None:
    """The urn of `Candidates._add_visit`, a candidate at a time."""
    firsts, steps = seats.first[account], sources.steps
    for step in range(len(visit)):
        for place in range(len(belief)):
            made[step, place] = 0
        key = (np.int64(account) << BIN_BITS) + visit[step]
        for entry in range(_first_from(sources.own_keys, key), _first_from(sources.own_keys, key + 1)):
            for draw in range(len(firsts)):
                made[step, firsts[draw] + sources.own_labels[entry, draw]] += sources.own_counts[entry]
    for draw in range(len(firsts)):
        for step in range(len(visit)):
            for topic in range(len(counts)):
                at = draw * steps[0] + visit[step] * steps[1] + topic * steps[2]
                topics[step, topic] = sources.topics[np.uintp(at)]
        for place in range(firsts[draw], firsts[draw + 1] if draw + 1 < len(firsts) else len(belief)):
            row = seats.row[seats.starts[account] + place]
            strength, own = sources.strengths[row], sources.own_shares[row]
            for topic in range(len(counts)):
                counts[topic] = sources.tastes[row, topic] * strength
            for step in range(len(visit)):
                total, scale = np.float32(0), (np.float32(1) - own) / strength
                for topic in range(len(counts)):
                    total += topics[step, topic] * counts[topic]
                chance = np.float32(
                    total * scale + own * made[step, place] / max(seats.events[row], 1) + TINY
                )
                growth = scale / chance
                for topic in range(len(counts)):
                    counts[topic] += topics[step, topic] * counts[topic] * growth
                strength += total * growth
                belief[place] += np.log(chance)


@within_kernel
def _share_among_persons(seats: Seats, rows: np.ndarray, belief: np.ndarray, chances: np.ndarray) -> None:
    top, total = -np.inf, 0.0
    for each in belief:
        top = max(top, each)
    for place in range(len(belief)):
        belief[place] = np.exp(belief[place] - top)
        total += belief[place]
    for place in range(len(belief)):
        row = rows[place]
        share, first = belief[place] / total / max(seats.events[row], 1), seats.overlap_starts[row]
        for label in range(seats.overlap_starts[row + 1] - first):
            chances[label] += share * seats.overlaps[first + label]
