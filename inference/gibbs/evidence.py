"""The log density of an assignment, with everything conjugate summed out, given the hyperparameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from .census import Census, time_moments
from .layout import Homes, Layout, power_above

Values = Mapping[str, float]
Occurrences = tuple[np.ndarray, np.ndarray]  # positive counts, and how often each occurs
TIME_NAMES = ("time_center", "time_strength", "time_dof", "time_spread")
FEW_PERSONS = 2**14  # for whom NumPy is quicker than a call to JAX


class Term(NamedTuple):
    names: tuple[str, ...]  # the hyperparameters that it depends on
    log_density: Callable[[Values], float]


def item_term(item_topics: np.ndarray, topics: int) -> Term:
    """The items given their topics: the one term that spans accounts."""
    items, totals = len(item_topics), np.unique(item_topics.sum(0)[:topics], return_counts=True)
    density = _dirichlet(_occurring(np.bincount(item_topics[item_topics > 0] - 1)), 1 / items, totals)
    return Term(("beta",), lambda values: density(values["beta"] * items))


def shard_terms(layout: Layout, homes: Homes, census: Census) -> list[Term]:
    """Everything else, for one shard's accounts. Its times were summed about 0."""
    form, (sizes, tastes, *totals) = layout.form, map(_occurring, jax.device_get(census.counts))
    place, weighted = _occurring(np.asarray(census.bins))
    home = np.searchsorted(homes.start, place) - 1
    count = place - homes.start[home]

    def bins_of(urn: int) -> tuple[Occurrences, np.ndarray]:
        mine = homes.urn[home] == urn
        return (count[mine], weighted[mine] / count[mine]), homes.base[home[mine]]

    taste = _dirichlet(bins_of(-1)[0], 1 / form.topics, tastes)
    terms = [Term(("alpha",), lambda values: taste(values["alpha"] * form.topics))]
    if not layout.has_persons:
        return terms
    terms.append(_seating(sizes, _occurring(np.asarray(census.lengths)), np.asarray(census.crowds)))
    terms += [
        _urn(f"{urn.name}_strength", *bins_of(index), totals[index]) for index, urn in enumerate(layout.urns)
    ]
    if form.has_repeats:
        own, fresh = np.dot(*totals[0]), np.dot(*tastes)

        def source(values: Values) -> float:
            return xlogy(own, values["repeat_share"]) + xlog1py(fresh, -values["repeat_share"])

        terms.append(Term(("repeat_share",), source))
    if form.has_time:
        terms.append(_calendar(totals[-1], census.times))
    stays = float(census.stays)
    return [*terms, Term((), lambda _: stays)]


def time_posterior(moments: Sequence[Any], values: Mapping[str, Any]) -> tuple[Any, ...]:
    """The paper's ν', ξ', η' and ρ', from each person's number of times, their mean and their scatter."""
    (count, mean, scatter), (center, strength, dof, spread) = moments, (values[name] for name in TIME_NAMES)
    pull = count / (strength + count)
    scatter = spread + scatter + strength * pull * (mean - center) ** 2
    return center + pull * (mean - center), strength + count, dof + count, scatter


def _occurring(times: np.ndarray) -> Occurrences:
    found = np.flatnonzero(times)
    return found + 1, times[found]


def _rising(occurrences: Occurrences, start: Any) -> float:
    """The log of the product of start (start + 1) … (start + count − 1)."""
    counts, times = occurrences
    return float(times @ (gammaln(counts + start) - gammaln(start)))


def _dirichlet(bins: Occurrences, base: np.ndarray | float, totals: Any) -> Callable[[float], float]:
    """Rows drawn from Dirichlet(strength · base), as a function of the strength."""
    return lambda strength: _rising(bins, strength * base) - _rising(totals, strength)


def _urn(name: str, bins: Occurrences, base: np.ndarray, totals: Occurrences) -> Term:
    density = _dirichlet(bins, base, totals)
    return Term((name,), lambda values: density(values[name]))


def _seating(sizes: Occurrences, lengths: Occurrences, crowds: np.ndarray) -> Term:
    """The Pitman-Yor probability of each account's partition. First events add only openings."""
    opened, later = crowds[::-1].cumsum()[::-1][1:], np.arange(1, len(crowds))
    sizes, lengths = ((counts - 1, times) for counts, times in (sizes, lengths))

    def log_density(values: Values) -> float:
        concentration, discount = values["concentration"], values["discount"]
        openings = float(opened @ np.log(concentration + discount * later))
        return openings + _rising(sizes, 1 - discount) - _rising(lengths, 1 + concentration)

    return Term(("concentration", "discount"), log_density)


def _calendar(occurrences: Occurrences, sums: list[Any]) -> Term:
    counts, times = occurrences
    with jax.enable_x64(True):
        moments, widen = time_moments(sums, power_above(times.sum(), FEW_PERSONS)), _compiled_widening
    if times.sum() < FEW_PERSONS:
        moments, widen = [np.asarray(each)[: times.sum()] for each in moments], _widening

    def log_density(values: Values) -> float:
        _, strength, dof, spread = prior = np.array([values[name] for name in TIME_NAMES])
        by_count = np.log1p(counts / strength) + counts * np.log(np.pi * spread)
        with jax.enable_x64(True):
            widening = float(widen(moments, prior))
        return _rising((counts / 2, times), dof / 2) - (times @ by_count + widening) / 2

    return Term(TIME_NAMES, log_density)


def _widening(moments: Sequence[Any], prior: Any) -> Any:
    """Σ η' log(ρ' / ρ). No two persons share a term, so for many this runs where their sums are."""
    _, _, dof, spread = time_posterior(moments, dict(zip(TIME_NAMES, prior, strict=True)))
    return (dof * spread.__array_namespace__().log(spread / prior[3])).sum()


_compiled_widening = jax.jit(_widening)
