"""The kernel of `Grouping.move`. It takes one account through all rounds, so its counts stay in the cache."""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

STRETCH = 12  # factors that are multiplied before chances are scaled up, too few to underflow


@numba.njit(cache=True, nogil=True, error_model="numpy")
def move_runs(
    account_starts: np.ndarray,
    runs: np.ndarray,
    run_starts: np.ndarray,
    free: np.ndarray,
    stay: np.ndarray,
    categories: np.ndarray,
    masses: np.ndarray,
    totals: np.ndarray,
    room: int,
    rounds: int,
    rng: np.random.Generator,
    label: np.ndarray,
) -> None:
    """Redraw each `free` run's `label`, from 0 to `room`, with chance one half in each of `rounds`.

    Account `a` has `runs[account_starts[a]:account_starts[a + 1]]`. `stay[r]` multiplies the chance that run
    `r` has the label of the one before it. Each row of `categories` [urn, event] is a Pólya urn for each
    person, whose prior has `masses[category]` and the sum `totals[urn]`. An urn whose sum is 0 is not
    normalised. No two urns share a category, and a negative one is not shown.
    """
    most = 0
    for account in range(len(account_starts) - 1):
        events = 0
        for run in runs[account_starts[account] : account_starts[account + 1]]:
            events += run_starts[run + 1] - run_starts[run]
        most = max(most, events * len(categories))
    # An entry is one event in one urn. Its `cells` are rows of `counts`: its category's, and its urn's.
    cells, own, prior = np.zeros((most, 2), np.uint32), np.zeros((most, 2), np.int32), np.zeros((most, 2))
    cell_of, bounds = np.zeros(len(masses), np.uint32), np.zeros(len(runs) + 1, np.int64)
    places, persons = np.zeros(len(runs), np.int64), np.zeros(len(runs), np.int64)
    chances, points = np.zeros(room), np.zeros(len(runs))
    for account in range(len(account_starts) - 1):
        its = runs[account_starts[account] : account_starts[account + 1]]
        size = _list_entries(its, run_starts, categories, masses, totals, cell_of, bounds, cells, own, prior)
        counts = np.zeros((size, room), np.int32)
        for place, run in enumerate(its):
            _count(cells, bounds[place], bounds[place + 1], label[run], 1, counts)
        for _ in range(rounds):
            picked, moved = 0, 0
            for place, run in enumerate(its):  # without a branch, which would be mispredicted half the time
                places[picked], points[picked] = place, 2 * rng.random()
                picked += (points[picked] < 1) & free[run]
            for turn in range(picked):
                place = places[turn]
                run = its[place]
                _predict(cells, own, prior, bounds[place], bounds[place + 1], label[run], counts, chances)
                if run > 0:
                    chances[label[run - 1]] *= stay[run]
                if run + 1 < len(label):
                    chances[label[run + 1]] *= stay[run + 1]
                places[moved], persons[moved] = place, _pick(chances, points[turn])
                moved += persons[moved] != label[run]
            for move in range(moved):
                place, person = places[move], persons[move]
                _count(cells, bounds[place], bounds[place + 1], label[its[place]], -1, counts)
                _count(cells, bounds[place], bounds[place + 1], person, 1, counts)
                label[its[place]] = person


@register_jitable
def _list_entries(
    runs: np.ndarray,
    run_starts: np.ndarray,
    categories: np.ndarray,
    masses: np.ndarray,
    totals: np.ndarray,
    cell_of: np.ndarray,
    bounds: np.ndarray,
    cells: np.ndarray,
    own: np.ndarray,
    prior: np.ndarray,
) -> int:
    """Fill in one account's entries, and return its number of cells. Cell 0 always counts nothing.

    `own` is what an entry's run has in its cells, and `prior` takes in the run's earlier events.
    """
    size, entries = 1 + len(categories), 0
    for place, run in enumerate(runs):
        for event in range(run_starts[run], run_starts[run + 1]):
            for urn in range(len(categories)):
                category = categories[urn, event]
                if category >= 0:
                    if cell_of[category] == 0:
                        cell_of[category], size = size, size + 1
                    cells[entries, 0], cells[entries, 1] = cell_of[category], (1 + urn) * (totals[urn] > 0)
                    prior[entries, 0], prior[entries, 1] = masses[category], totals[urn] + (totals[urn] == 0)
                    entries += 1
        bounds[place + 1] = entries
    seen = np.zeros(size, np.int32)
    for place, run in enumerate(runs):
        for side in range(2):
            for entry in range(bounds[place], bounds[place + 1]):
                prior[entry, side] += seen[cells[entry, side]]
                seen[cells[entry, side]] += cells[entry, side] > 0
            for entry in range(bounds[place], bounds[place + 1]):
                own[entry, side] = seen[cells[entry, side]]
            for entry in range(bounds[place], bounds[place + 1]):
                seen[cells[entry, side]] = 0
        for event in range(run_starts[run], run_starts[run + 1]):
            for urn in range(len(categories)):
                cell_of[categories[urn, event]] = 0
    return size


@register_jitable(error_model="numpy", forceinline=True)
def _count(cells: np.ndarray, first: Any, last: Any, person: Any, change: int, counts: np.ndarray) -> None:
    for entry in range(first, last):
        counts[cells[entry, 0], person] += change
        counts[cells[entry, 1], person] += change * (cells[entry, 1] > 0)


@register_jitable(error_model="numpy", forceinline=True)
def _predict(
    cells: np.ndarray,
    own: np.ndarray,
    prior: np.ndarray,
    first: Any,
    last: Any,
    now: Any,
    counts: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Each person's chance of a run's entries, each given those before it, up to a common factor."""
    for person in range(np.uint64(len(chances))):
        chances[person] = 1
    while first < last:
        top, start, first = 0.0, first, min(first + STRETCH, last)
        for person in range(np.uint64(len(chances))):
            above, below, is_own = 1.0, 1.0, np.int32(person == now)
            for entry in range(np.uint64(start), np.uint64(first)):
                above *= counts[cells[entry, 0], person] - is_own * own[entry, 0] + prior[entry, 0]
                below *= counts[cells[entry, 1], person] - is_own * own[entry, 1] + prior[entry, 1]
            chances[person] *= above / below
            top = max(top, chances[person])
        if first < last:
            for person in range(np.uint64(len(chances))):
                chances[person] /= top


@register_jitable(error_model="numpy", forceinline=True)
def _pick(chances: np.ndarray, point: float) -> int:
    """The person at `point`, from 0 to 1, of the way through `chances`."""
    total, person = 0.0, 0
    for each in range(np.uint64(len(chances))):
        total += chances[each]
        chances[each] = total
    for each in range(np.uint64(len(chances) - 1)):
        person += chances[each] < point * total
    return person
