"""Sparse tables of which items go with which, in time and memory that grow as the log does."""

import numpy as np
from scipy import linalg, sparse

from ...data.baskets import Sparse
from ..baselines.neighbours import entry_rows, strongest
from ..compiling import kernel
from ..persons.groups import starts_of
from .selection import largest


def together(
    items: np.ndarray,
    groups: np.ndarray,
    item_count: int,
    lag_weights: np.ndarray,
    keep: int,
    event_weights: np.ndarray | None = None,
) -> sparse.csr_array:
    """[item, item]: the share of an item's company that each other item makes up, damped for popular ones.

    Events of one group are adjacent. An event's company is the rest of its group, and one that lies `lag`
    places later counts `lag_weights[len(lag_weights) // 2 + lag]`. Each row keeps its `keep` largest.
    """
    weights = np.ones(len(items), np.float32) if event_weights is None else event_weights
    counts = np.bincount(items, event_weights, item_count)
    damping = (1 + counts / 20) ** -0.5
    table = pair_counts(items, groups, weights, lag_weights, damping, keep, diagonal=False)
    table.data /= np.repeat((counts + 10) * lag_weights.mean(), np.diff(table.indptr)).astype(np.float32)
    return table


def same_customers(owned: Sparse, lags: np.ndarray, keep: int) -> sparse.csr_array:
    """`together` over all that each customer has had, by `owned` [customer, item], in a random order."""
    customer, sizes = entry_rows(owned), np.diff(owned.indptr)
    mixed = np.argsort(customer + np.random.default_rng(0).random(len(customer)) / 2)
    weights = 6 / np.sqrt(np.minimum(sizes, len(lags))[customer])
    return together(owned.indices[mixed], customer, owned.shape[1], lags, keep, weights)


def successors(
    items: np.ndarray,
    groups: np.ndarray,
    head: np.ndarray,
    item_count: int,
    decay: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """[head, head]: the ridge regression of each event's item on the items before it, weighted by `decay`.

    With x_t = Σ_lag decay[lag - 1] · onehot(item at t - lag), both Σ x xᵀ and Σ x yᵀ are counts of pairs.
    """
    codes = np.full(item_count, len(head), np.int32)  # every other item shares one code, which is dropped
    codes[head] = np.arange(len(head))
    ones, coded = np.ones(len(head) + 1), codes[items]
    weights = (coded < len(head)).astype(np.float32)

    def moments(lag_weights: np.ndarray) -> np.ndarray:
        table = pair_counts(coded, groups, weights, lag_weights, ones, len(ones), True)
        return table.toarray()[:-1, :-1].copy(order="F")  # LAPACK then works in place

    gram = moments(np.correlate(decay, decay, "full"))
    gram[np.diag_indices_from(gram)] += penalty
    cross = moments(np.concatenate([np.zeros(len(decay) + 1), decay]))
    return linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), cross, overwrite_b=True)


def lifting(weights: np.ndarray, keep: int, head: np.ndarray, item_count: int) -> sparse.csr_array:
    """[item, item]: each row's `keep` largest positive `weights` [head, head]."""
    place = max(len(head) - keep, 0)
    least = np.array([max(np.partition(row, place)[place], 1e-30) for row in weights], weights.dtype)
    rows, columns = np.nonzero(weights >= least[:, None])
    codes = head.astype(np.int32)
    parts = (weights[rows, columns].astype(np.float32), (codes[rows], codes[columns]))
    return strongest(sparse.csr_array(parts, shape=(item_count, item_count)), keep)


def most_popular(items: np.ndarray, limit: int) -> np.ndarray:
    """The codes of at most `limit` of the commonest items, in order."""
    counts = np.bincount(items)
    return np.sort(np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))])


def pair_counts(
    items: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    lag_weights: np.ndarray,
    column_scale: np.ndarray,
    keep: int,
    diagonal: bool,
) -> sparse.csr_array:
    """Weighted counts of pairs of nearby events, with the `keep` largest of each row."""
    size = len(column_scale)
    sizes = np.bincount(items, minlength=size)
    room = np.minimum(sizes * len(lag_weights), keep).sum()
    starts, columns, values = (
        np.zeros(size + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    _count_pairs(
        starts_of(sizes),
        np.require(items, np.int32, ["C", "W"]),
        np.require(groups, np.int32, ["C", "W"]),
        np.require(weights, np.float32, ["C", "W"]),
        lag_weights.astype(np.float32),
        column_scale.astype(np.float32),
        diagonal,
        np.empty(keep, np.int32),
        starts,
        columns,
        values,
    )
    # With wide starts, SciPy would widen the columns too.
    starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
    return sparse.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), shape=(size, size))


@kernel()
def _count_pairs(
    item_starts: np.ndarray,
    items: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    lag_weights: np.ndarray,
    column_scale: np.ndarray,
    diagonal: bool,
    chosen: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    size, reach = len(column_scale), len(lag_weights) // 2
    steps = np.array([1, -1] if lag_weights[:reach].any() else [1])
    sums, scaled, met = np.zeros(size, np.float64), np.zeros(size, np.float32), np.zeros(size, np.int32)
    item_events, filled = np.empty(len(items), np.int32), item_starts.copy()
    for event, item in enumerate(items):
        item_events[filled[item]] = event
        filled[item] += 1
    for item in range(size):
        count = 0
        for event in item_events[item_starts[item] : item_starts[item + 1]]:
            if weights[event] == 0:
                continue
            for step in steps:
                other = event + min(step, 0)
                while (
                    0 <= other < len(items) and abs(other - event) <= reach and groups[other] == groups[event]
                ):
                    partner, weight = items[other], weights[event] * lag_weights[reach + other - event]
                    if weight > 0 and (diagonal or partner != item):
                        if sums[partner] == 0:
                            met[count] = partner
                            count += 1
                        sums[partner] += weight
                    other += step
        for place in range(count):
            scaled[place] = sums[met[place]] * column_scale[met[place]]
            sums[met[place]] = 0
        found = largest(scaled[:count], chosen)
        for place in range(found):
            columns[starts[item] + place] = met[chosen[place]]
            values[starts[item] + place] = scaled[chosen[place]]
        starts[item + 1] = starts[item] + found
