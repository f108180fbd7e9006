"""The score of `factorization.Network`, as queries compute it: against a tile of `LANES` items at a time.

An item is the column (e_s, w_s, 1), and a query is a few rows. Softmax ignores a shift, so each head takes
the basket's first item as its origin, and then

    score = ⟨first row, item⟩ + Σ_heads Σ_b softmax_b(⟨key_b, item⟩) ⟨value_b, item⟩

where the first item's key and value are 0. A head adds at most its largest ⟨value_b, item⟩. That bound needs
no keys and no softmax, and few tiles have an item that it lets into a list.
"""

from typing import NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from .compiling import kernel, within_kernel
from .heaps import empty, offer, put_in_order
from .lanes import (
    LANES,
    Lanes,
    aligned,
    exponential,
    larger,
    minus,
    over,
    plus,
    product,
    reaches,
    smaller,
    spread,
    store,
    times,
)
from .scorer import Arrays, Exclusions

BIAS, ONE = -2, -1  # the last places of a row or an item's column
VALUE, KEY = range(2)


class Tiles(NamedTuple):
    """A network's weights. Items go by falling bias, so that the first tiles fill a list with good ones."""

    columns: np.ndarray  # [tile, dimension + 2, lane]
    item: np.ndarray  # [place], with `LANES` places to a tile
    place: np.ndarray  # [item]
    accounts: np.ndarray  # [account, dimension + 1]: u, and w0 + w_u. The last is for an unknown account
    maps: np.ndarray  # [head, value or key, dimension, dimension]: W^V W^O and W^K W^Qᵀ

    @classmethod
    def of(cls, weights: Arrays) -> Self:
        item = np.argsort(-weights["item_bias"], kind="stable")
        size = weights["item_vectors"].shape[1]
        columns = aligned(-(-len(item) // LANES) * (size + 2)).reshape(-1, size + 2, LANES)
        place = np.argsort(item)
        columns[place // LANES, :, place % LANES] = np.column_stack(
            [weights["item_vectors"], weights["item_bias"], np.ones(len(item), np.float32)]
        )
        accounts = np.zeros((len(weights["account_bias"]) + 1, size + 1), np.float32)
        accounts[:-1, :-1], accounts[:-1, -1] = weights["account_vectors"], weights["account_bias"]
        accounts[:, -1] += weights["bias"]
        maps = np.zeros((len(weights.get("to_key", ())), 2, size, size), np.float32)
        if len(maps):
            maps[:, VALUE] = weights["to_value"] @ weights["to_output"]
            maps[:, KEY] = weights["to_key"] @ weights["to_query"].swapaxes(1, 2)
        return cls(columns, item, place, accounts, maps)


class Rows(NamedTuple):
    """What some queries multiply the items by."""

    first: np.ndarray  # [query, dimension + 2]
    starts: np.ndarray  # [query + 1]: each one's `others`
    others: np.ndarray  # [basket item but the first, head, value or key, dimension + 2]


@register_jitable(error_model="numpy")
def _rows(tiles: Tiles, account: np.ndarray, starts: np.ndarray, items: np.ndarray) -> Rows:
    """From baskets of distinct items. With no heads, a = Σ e_b goes whole into the first row."""
    heads, size = len(tiles.maps), tiles.maps.shape[2]
    bounds = np.zeros(len(account) + 1, np.int64)
    for query in range(len(account)):
        bounds[query + 1] = bounds[query] + max(starts[query + 1] - starts[query] - 1, 0)
    first = np.zeros((len(account), size + 2), np.float32)
    others = np.zeros((bounds[-1], heads, 2, size + 2), np.float32)
    held, origin, earlier = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.float32)
    for query in range(len(account)):
        who, row, shared = tiles.accounts[account[query]], first[query], 0.0
        for number in range(starts[query + 1] - starts[query]):
            tile, lane = divmod(tiles.place[items[starts[query] + number]], LANES)
            shared += tiles.columns[tile, BIAS, lane]
            for at in range(size):
                each = tiles.columns[tile, at, lane]
                if not number:
                    origin[at], earlier[at] = each, 0
                shared += each * earlier[at]
                held[at], earlier[at] = each - origin[at], earlier[at] + each
                if not heads:
                    row[at] += each
            for head in range(heads):
                if not number:
                    _add_mapped(origin, tiles.maps[head, VALUE], row)
                    continue
                own = others[bounds[query] + number - 1, head]
                _add_mapped(held, tiles.maps[head, KEY], own[KEY])
                _add_mapped(held, tiles.maps[head, VALUE], own[VALUE])
                own[VALUE, ONE] = _dot(who, own[VALUE], size)
        row[BIAS], row[ONE] = 1, who[-1] + shared + _dot(who, row, size)
        for at in range(size):
            row[at] += who[at]
    return Rows(first, bounds, others)


@within_kernel
def _add_mapped(vector: np.ndarray, matrix: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(vector)):
        factor = vector[row]
        for column in range(len(vector)):
            total[column] += factor * matrix[row, column]


@within_kernel
def _dot(left: np.ndarray, right: np.ndarray, size: int) -> float:
    total = 0.0
    for at in range(size):
        total += left[at] * right[at]
    return total


@within_kernel
def _score(rows: Rows, query: int, tile: np.ndarray, scores: np.ndarray) -> None:
    """Fill `scores` [lane]. The softmax is taken in one pass, against the largest logit so far."""
    total = product(rows.first[query], tile)
    for head in range(rows.others.shape[1]):
        top, weighted, best, mass = spread(0.0), spread(0.0), spread(0.0), spread(1.0)
        for other in range(rows.starts[query], rows.starts[query + 1]):
            logit = product(rows.others[other, head, KEY], tile)
            gain, higher = product(rows.others[other, head, VALUE], tile), larger(top, logit)
            kept, share = exponential(minus(top, higher)), exponential(minus(logit, higher))
            weighted, mass = plus(times(weighted, kept), times(share, gain)), plus(times(mass, kept), share)
            top, best = higher, larger(best, gain)
        total = plus(total, smaller(over(weighted, mass), best))  # not even rounding may pass the bound
    store(total, scores)


@within_kernel
def _bound(rows: Rows, query: int, tile: np.ndarray) -> Lanes:
    total = product(rows.first[query], tile)
    for head in range(rows.others.shape[1]):
        best = spread(0.0)
        for other in range(rows.starts[query], rows.starts[query + 1]):
            best = larger(best, product(rows.others[other, head, VALUE], tile))
        total = plus(total, best)
    return total


@kernel(error_model="numpy")
def score_all(
    tiles: Tiles, account: np.ndarray, starts: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> None:
    """Fill `scores` [query, item]."""
    rows, placed = _rows(tiles, account, starts, items), np.empty((8, len(tiles.columns) * LANES), np.float32)
    for first in range(0, len(account), len(placed)):
        count = min(len(placed), len(account) - first)
        for tile in range(len(tiles.columns)):
            for each in range(count):
                _score(rows, first + each, tiles.columns[tile], placed[each, tile * LANES :])
        for each in range(count):
            for item in range(len(tiles.place)):
                scores[first + each, item] = placed[each, np.uintp(tiles.place[item])]


@kernel(error_model="numpy")
def score_some(
    tiles: Tiles, account: np.ndarray, starts: np.ndarray, items: np.ndarray, offered: np.ndarray
) -> np.ndarray:
    """The scores of `offered` [query, candidate], with the bits that `score_all` gives them."""
    rows, tile = _rows(tiles, account, starts, items), np.zeros(tiles.columns.shape[1:], np.float32)
    scores = np.empty((len(account), offered.shape[1] + LANES), np.float32)
    for query in range(len(account)):
        for first in range(0, offered.shape[1], LANES):
            for lane in range(min(LANES, offered.shape[1] - first)):
                source, its_lane = divmod(tiles.place[offered[query, first + lane]], LANES)
                for at in range(len(tile)):
                    tile[at, lane] = tiles.columns[source, at, its_lane]
            _score(rows, query, tile, scores[query, first:])
    return scores[:, : offered.shape[1]]


@kernel(error_model="numpy")
def list_best(
    tiles: Tiles,
    account: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    exclusions: Exclusions,
    listed: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `listed` [query, rank] and its `scores`. A tile stays in the cache while all queries meet it."""
    rows, found = _rows(tiles, account, starts, items), np.empty(LANES, np.float32)
    for query in range(len(account)):
        empty(listed[query], scores[query])
    for tile in range(len(tiles.columns)):
        columns, held = tiles.columns[tile], tiles.item[tile * LANES : (tile + 1) * LANES]
        for query in range(len(account)):
            if reaches(_bound(rows, query, columns), scores[query, 0]):
                _score(rows, query, columns, found)
                for lane in range(len(held)):
                    if found[lane] >= scores[query, 0]:
                        offer(listed[query], scores[query], exclusions, query, held[lane], found[lane])
    for query in range(len(account)):
        put_in_order(listed[query], scores[query])
