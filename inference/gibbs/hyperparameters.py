"""Scalar hyperparameters, slice-sampled (Neal 2003) under whatever priors the model declares."""

import math
from collections.abc import Callable, Collection
from functools import lru_cache

import numpy as np
from numpyro.distributions import Distribution

from ...models.persons.component import Values
from ...models.priors import CheckedPriors
from .prior_table import WIDEST, PriorTable

# From a smoother start no topics form, and the hyperparameters then learn that there are none.
SPARSE = {"alpha": 0.1, "beta": 0.05}
START_DRAWS, LEEWAY = 15, 8.0  # nats by which the prior may prefer its own median
STEP, MOST_STEPS = 1.0, 8  # on the unconstrained scale


_table_of = lru_cache(32)(PriorTable)  # a model's default priors are the same objects in every fit


class Hyperpriors:
    """The numbers that a model's evidence reads: some fixed, some learned."""

    def __init__(self, priors: CheckedPriors, names: Collection[str]) -> None:
        given = {name: priors.named(name) for name in sorted(names)}
        self.learned = {
            name: _table_of(each)
            for name, each in given.items()
            if isinstance(each, Distribution) and not each.shape()
        }
        # An edited model, which Gibbs only starts, may lack some of them.
        numbers = vars(priors) | given
        self.fixed = {
            name: each if isinstance(each, float) else 1.0
            for name, each in numbers.items()
            if isinstance(each, float) or name in given.keys() - self.learned.keys()
        }

    def log_density(self, values: Values) -> float:
        return sum(prior.log_density(values[name]) for name, prior in self.learned.items())

    def start(self, rng: np.random.Generator, wanted: Values = SPARSE) -> dict[str, float]:
        """The median of a few draws from each prior, but as near what is `wanted` as the prior allows."""
        values = dict(self.fixed)
        for name, prior in self.learned.items():
            typical = prior.quantile(float(np.median(rng.random(START_DRAWS))))
            nearest = max(wanted.get(name, typical), prior.low * (1 + 1e-3))
            allowed = prior.log_density(nearest) > prior.log_density(typical) - LEEWAY
            values[name] = nearest if allowed else typical
        return values

    def update(
        self,
        values: Values,
        likelihood: Callable[[str, Values], float],
        rng: np.random.Generator,
        names: Collection[str] | None = None,
    ) -> dict[str, float]:
        """Draw each learned value, or those of `names`. `likelihood` sums the terms that depend on one."""
        values = dict(values)
        for name, prior in self.learned.items():

            def density(x: float, name: str = name, prior: PriorTable = prior) -> float:
                """On the log scale, for a positive number."""
                if prior.low >= 0 and abs(x) > WIDEST:
                    return -math.inf
                values[name], jacobian = (math.exp(x), x) if prior.low >= 0 else (x, 0.0)
                before = prior.log_density(values[name])
                return before + jacobian + likelihood(name, values) if before > -math.inf else -math.inf

            if names is None or name in names:
                drawn = slice_step(density, math.log(values[name]) if prior.low >= 0 else values[name], rng)
                values[name] = math.exp(drawn) if prior.low >= 0 else drawn
        return values


def slice_step(log_density: Callable[[float], float], x: float, rng: np.random.Generator) -> float:
    """One draw by stepping out and shrinking."""
    level = log_density(x) - rng.exponential()
    left = x - STEP * rng.random()
    right, to_left = left + STEP, int(MOST_STEPS * rng.random())
    for _ in range(to_left):
        if not log_density(left) > level:
            break
        left -= STEP
    for _ in range(MOST_STEPS - 1 - to_left):
        if not log_density(right) > level:
            break
        right += STEP
    while right - left > 1e-12 * max(abs(x), 1):
        trial = left + (right - left) * rng.random()
        if log_density(trial) > level:
            return trial
        left, right = (trial, right) if trial < x else (left, trial)
    return x
