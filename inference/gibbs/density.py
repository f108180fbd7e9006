"""The log density of a state, with everything conjugate summed out, as a function of the hyperparameters."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...models.persons.component import Term, Values
from ...models.persons.tastes import ITEMS
from .sampler import Sampler, State


class Factor(NamedTuple):
    hyperparameters: tuple[str, ...]
    log_density: Callable[[Values], float]


class Density:
    """It is the product of the components' marginals, the topics' own, the partition's and the ties."""

    def __init__(self, sampler: Sampler, state: State) -> None:
        counts, seating = state.item_topics[:, : sampler.topics], sampler.evidence.seating
        self.factors = [
            _of_counts(ITEMS[0], counts[counts > 0], 1),
            _of_counts(ITEMS[1], counts.sum(0), len(counts)),
        ]
        self.persons = 0
        if seating is None:
            for shard, topic in zip(sampler.shards, state.topic, strict=True):
                cells = np.bincount(shard.drawing.account * np.int64(sampler.topics) + topic)
                found = zip(
                    sampler.evidence.tastes.terms,
                    (cells, np.diff(shard.drawing.starts)),
                    (1, sampler.topics),
                    strict=True,
                )
                self.factors += [_of_counts(*each) for each in found]
            return
        tastes = sampler.evidence.tastes.terms
        for shard, (found, ties) in zip(sampler.shards, sampler.statistics(state), strict=True):
            assert shard.packing is not None
            for term, (sums, base, _) in zip(shard.packing.terms, found, strict=True):
                if len(base):
                    whole = term in tastes
                    self.factors.append(
                        _of_counts(term, sums[0].astype(int), base[0])
                        if whole
                        else _of_sums(term, sums, base)
                    )
            sums, _, account = found[shard.packing.seats]
            partition = partial(
                seating.log_partition, np.asarray(account), sums[0], shard.packing.packed.openness
            )
            self.factors.append(Factor(seating.terms[0].hyperparameters, partition))
            self.factors.append(Factor((), lambda _, ties=ties: ties))
            self.persons += sums.shape[1]

    def __call__(self, name: str | None, values: Values) -> float:
        """The sum of the factors that depend on the named hyperparameter, or of all."""
        return math.fsum(
            each.log_density(values) for each in self.factors if name in (None, *each.hyperparameters)
        )


def _of_sums(term: Term, sums: np.ndarray, base: np.ndarray) -> Factor:
    return Factor(term.hyperparameters, lambda values: float(term.marginal(sums, base, values).sum()))


def _of_counts(term: Term, counts: np.ndarray, base: float) -> Factor:
    """Whole numbers with one base. Few of them are distinct."""
    times = np.bincount(counts)
    found = np.flatnonzero(times)
    sums, times = found[None].astype(float), times[found]
    return Factor(term.hyperparameters, lambda values: float(term.marginal(sums, base, values) @ times))
