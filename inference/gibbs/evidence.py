"""The log density of an assignment, with everything conjugate summed out, given the hyperparameters.

The counts are reduced once to how often each count occurs, so that each evaluation is cheap.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from .layout import Layout, Shard

Values = Mapping[str, float]
TIME_NAMES = ("time_center", "time_strength", "time_dof", "time_spread")


class Term(NamedTuple):
    names: tuple[str, ...]  # the hyperparameters that it depends on
    log_density: Callable[[Values], float]


def item_term(item_topics: np.ndarray, topics: int) -> Term:
    """The items given their topics: the one term that spans accounts."""
    items, counts = len(item_topics), item_topics[:, :topics]
    density = _dirichlet(*_occurrences(counts), 1 / items, counts.sum(0))
    return Term(("beta",), lambda values: density(values["beta"] * items))


def shard_terms(layout: Layout, shard: Shard, person: np.ndarray, topic: np.ndarray, room: int) -> list[Term]:
    """Everything else, for one shard's accounts."""
    events, topics = int(shard.lane_starts[-1]), layout.topics
    person, topic = person[:events], topic[:events]
    slot, slots = shard.account[:events] * room + person, (len(shard.account_starts) - 1) * room
    row = np.cumsum(np.bincount(slot, minlength=slots) > 0)[slot] - 1 if room > 1 else slot
    rows = int(row.max(initial=-1)) + 1
    counts = np.bincount(row * (topics + 1) + topic, minlength=rows * (topics + 1)).reshape(rows, topics + 1)
    taste = _dirichlet(*_occurrences(counts[:, :topics]), 1 / topics, counts[:, :topics].sum(1))
    terms = [Term(("alpha",), lambda values: taste(values["alpha"] * topics))]
    if not layout.has_persons:
        return terms
    terms.append(_seating(np.bincount(slot[shard.weighed[:events]], minlength=slots).reshape(-1, room)))
    for index, urn in enumerate(layout.urns):
        cell = shard.cell[:events, index]
        drawn = topic == topics if urn.name == "repeat" else cell > 0
        terms.append(
            _urn(f"{urn.name}_strength", cell[drawn], person[drawn], row[drawn], shard.cell_base, room)
        )
    if layout.has_repeats:
        own = int(counts[:, topics].sum())

        def source(values: Values) -> float:
            return xlogy(own, values["repeat_share"]) + xlog1py(events - own, -values["repeat_share"])

        terms.append(Term(("repeat_share",), source))
    if layout.has_time:
        timed = shard.timed[:events]
        terms.append(_calendar(row[timed], shard.time[:events][timed]))
    if layout.has_visits:
        link = shard.link[:events]
        stays = -np.log1p(-link[(link < 1) & (person == np.roll(person, 1))]).sum(dtype=float)
        terms.append(Term((), lambda _: float(stays)))
    return terms


def time_moments(
    row: np.ndarray, time: np.ndarray, rows: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each person's number of times, their mean, and their sum of squares about it."""
    count = np.bincount(row, minlength=rows)
    mean = np.bincount(row, time, rows) / np.maximum(count, 1)
    return count, mean, np.bincount(row, (time - mean[row]) ** 2, rows)


def time_posterior(moments: tuple[np.ndarray, ...], values: Values) -> tuple[np.ndarray, ...]:
    """The paper's ν', ξ', η' and ρ'."""
    (count, mean, scatter), (center, strength, dof, spread) = moments, (values[name] for name in TIME_NAMES)
    pull = count / (strength + count)
    scatter = spread + scatter + strength * pull * (mean - center) ** 2
    return center + pull * (mean - center), strength + count, dof + count, scatter


def _occurrences(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive counts that occur, and how often each does."""
    times = np.bincount(counts.ravel(), minlength=1)
    distinct = np.flatnonzero(times[1:]) + 1
    return distinct, times[distinct]


def _dirichlet(
    counts: np.ndarray, times: np.ndarray, base: np.ndarray | float, totals: np.ndarray
) -> Callable[[float], float]:
    """Rows drawn from Dirichlet(strength · base), as a function of the strength."""
    totals, total_times = np.unique(totals, return_counts=True)

    def log_density(strength: float) -> float:
        mass = strength * base
        cells = (times * (gammaln(counts + mass) - gammaln(mass))).sum()
        return float(cells - (total_times * (gammaln(totals + strength) - gammaln(strength))).sum())

    return log_density


def _urn(
    name: str, cell: np.ndarray, person: np.ndarray, row: np.ndarray, base: np.ndarray, room: int
) -> Term:
    pairs, counts = np.unique(cell * room + person, return_counts=True)
    # Cells with the same base and count add the same amount. A float32's bits serve as its key.
    keys = base[pairs // room].view(np.int32).astype(np.int64) << 32 | counts
    keys, times = np.unique(keys, return_counts=True)
    bases = (keys >> 32).astype(np.int32).view(np.float32).astype(float)
    density = _dirichlet(keys & 0xFFFFFFFF, times, bases, np.bincount(row))
    return Term((name,), lambda values: density(values[name]))


def _seating(sizes: np.ndarray) -> Term:
    """The Pitman-Yor probability of each account's partition. `sizes` is [account, person]."""
    persons, person_times = _occurrences(sizes)
    lengths, length_times = _occurrences(sizes.sum(1))
    later = np.arange(1, sizes.shape[1])
    opened = np.bincount((sizes > 0).sum(1), minlength=sizes.shape[1] + 1)[::-1].cumsum()[::-1][2:]

    def log_density(values: Values) -> float:
        concentration, discount = values["concentration"], values["discount"]
        return float(
            opened @ np.log(concentration + discount * later)
            + person_times @ (gammaln(persons - discount) - gammaln(1 - discount))
            - length_times @ (gammaln(lengths + concentration) - gammaln(1 + concentration))
        )

    return Term(("concentration", "discount"), log_density)


def _calendar(row: np.ndarray, time: np.ndarray) -> Term:
    moments = time_moments(row, time)
    counts, times = _occurrences(moments[0])

    def log_density(values: Values) -> float:
        _, strength, dof, spread = (values[name] for name in TIME_NAMES)
        _, _, new_dof, new_spread = time_posterior(moments, values)
        by_count = gammaln((dof + counts) / 2) - gammaln(dof / 2) - np.log1p(counts / strength) / 2
        by_count -= counts / 2 * np.log(np.pi * spread)
        return float(times @ by_count - (new_dof * np.log(new_spread / spread)).sum() / 2)

    return Term(TIME_NAMES, log_density)
