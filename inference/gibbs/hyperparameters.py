"""Scalar hyperparameters, slice-sampled (Neal 2003) under whatever priors the model declares."""

import math
from collections.abc import Callable, Collection
from itertools import compress

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from ...models.persons.component import Values
from ...models.priors import CheckedPriors

# From a smoother start no topics form, and the hyperparameters then learn that there are none.
SPARSE = {"alpha": 0.1, "beta": 0.05}
START_DRAWS, LEEWAY = 15, 8.0  # nats by which the prior may prefer its own median
STEP, MOST_STEPS, WIDEST = 1.0, 8, 40.0  # on the unconstrained scale


class Hyperpriors:
    """The numbers that a model's evidence reads: some fixed, some learned."""

    def __init__(self, priors: CheckedPriors, names: Collection[str]) -> None:
        given = {name: priors.named(name) for name in sorted(names)}
        self.learned = {
            name: each for name, each in given.items() if isinstance(each, Distribution) and not each.shape()
        }
        # An edited model, which Gibbs only starts, may lack some of them.
        numbers = vars(priors) | given
        self.fixed = {
            name: each if isinstance(each, float) else 1.0
            for name, each in numbers.items()
            if isinstance(each, float) or name in given.keys() - self.learned.keys()
        }
        # A single call of a compiled function costs less than one eager `log_prob`.
        self._densities, self._draws = jax.jit(self._all_densities), jax.jit(self._all_draws)
        # An accelerator takes a millisecond to answer. JAX has a CPU unless it was told not to.
        self._place = "cpu" if "cpu" in (jax.config.values["jax_platforms"] or "cpu") else None

    def _all_draws(self, seed: jax.Array) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), len(self.learned))
        pairs = zip(self.learned.values(), keys, strict=True)
        return jnp.array([prior.sample(key, (START_DRAWS,)) for prior, key in pairs]).reshape(-1, START_DRAWS)

    def _all_densities(self, values: jax.Array) -> jax.Array:
        pairs = zip(self.learned.values(), values, strict=True)
        return jnp.array([_log_prob(prior, value) for prior, value in pairs])

    def log_densities(self, values: Values) -> np.ndarray:
        with jax.enable_x64(True), jax.default_device(self._place):
            return np.asarray(self._densities(np.array([values[name] for name in self.learned])))

    def start(self, rng: np.random.Generator, wanted: Values = SPARSE) -> dict[str, float]:
        """The median of a few draws from each prior, but what is `wanted` wherever the prior allows it."""
        draws = np.asarray(self._draws(rng.integers(2**31, dtype=np.int32)))
        typical = dict(zip(self.learned, np.median(draws, axis=-1).tolist(), strict=True))
        allowed = self.log_densities({**typical, **wanted}) > self.log_densities(typical) - LEEWAY
        sparse = {name: wanted[name] for name in compress(self.learned, allowed) if name in wanted}
        return self.fixed | typical | sparse

    def update(
        self, values: Values, likelihood: Callable[[str, Values], float], rng: np.random.Generator
    ) -> dict[str, float]:
        """Draw each learned value in turn. `likelihood` sums the terms that depend on the named one."""
        values = dict(values)
        for index, (name, prior) in enumerate(self.learned.items()):
            positive = getattr(prior.support, "lower_bound", -math.inf) >= 0

            def density(x: float, index: int = index, name: str = name, positive: bool = positive) -> float:
                """On the log scale, for a positive number."""
                if positive and abs(x) > WIDEST:
                    return -math.inf
                value, jacobian = (math.exp(x), x) if positive else (x, 0.0)
                prior = self.log_densities(trial := values | {name: value})[index]
                return prior + jacobian + likelihood(name, trial) if prior > -math.inf else -math.inf

            drawn = slice_step(density, math.log(values[name]) if positive else values[name], rng)
            values[name] = math.exp(drawn) if positive else drawn
        return values


def slice_step(log_density: Callable[[float], float], x: float, rng: np.random.Generator) -> float:
    """One draw by stepping out and shrinking."""
    level = log_density(x) - rng.exponential()
    left = x - STEP * rng.random()
    right, to_left = left + STEP, int(rng.integers(MOST_STEPS))
    for _ in range(to_left):
        if not log_density(left) > level:
            break
        left -= STEP
    for _ in range(MOST_STEPS - 1 - to_left):
        if not log_density(right) > level:
            break
        right += STEP
    while right - left > 1e-12 * max(abs(x), 1):
        trial = rng.uniform(left, right)
        if log_density(trial) > level:
            return trial
        left, right = (trial, right) if trial < x else (left, trial)
    return x


def _log_prob(prior: Distribution, value: jax.Array) -> jax.Array:
    assert prior.support is not None
    return jnp.where(prior.support(value), prior.log_prob(value), -jnp.inf)
