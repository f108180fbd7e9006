"""Scalar hyperparameters, slice-sampled (Neal 2003) under whatever priors the model declares."""

import math
from collections.abc import Callable
from dataclasses import fields
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution
from scipy.special import expit

from .evidence import Values

FRACTIONS, UNBOUNDED = ("discount", "repeat_share"), ("time_center",)  # the rest are positive
# From a smoother start no topics form, and the hyperparameters then learn that there are none.
SPARSE = {"alpha": 0.1, "beta": 0.05, "repeat_share": 0.3, "repeat_strength": 10.0}
START_DRAWS, LEEWAY = 15, 8.0  # nats by which the prior may prefer its own median
STEP, MOST_STEPS, WIDEST = 1.0, 8, 40.0  # on the unconstrained scale


class Hyperpriors:
    """The numbers in a model's priors: some fixed, some learned."""

    def __init__(self, priors: Any) -> None:
        scalars = {field.name: getattr(priors, field.name) for field in fields(priors)}
        self.fixed = {name: each for name, each in scalars.items() if isinstance(each, float)}
        self.learned = {name: each for name, each in scalars.items() if isinstance(each, Distribution)}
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
        for index, name in enumerate(self.learned):

            def density(x: float, index: int = index, name: str = name) -> float:
                if abs(x) > WIDEST and name not in UNBOUNDED:
                    return -math.inf
                value, jacobian = _constrain(name, x)
                prior = self.log_densities(trial := values | {name: value})[index]
                return prior + jacobian + likelihood(name, trial) if prior > -math.inf else -math.inf

            values[name] = _constrain(name, slice_step(density, _unconstrain(name, values[name]), rng))[0]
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


def _constrain(name: str, x: float) -> tuple[float, float]:
    """The value, and the log of the map's derivative."""
    if name in UNBOUNDED:
        return x, 0.0
    if name in FRACTIONS:
        return float(expit(x)), -float(np.logaddexp(0, x) + np.logaddexp(0, -x))
    return math.exp(x), x


def _unconstrain(name: str, value: float) -> float:
    if name in UNBOUNDED:
        return value
    return math.log(value) - (math.log1p(-value) if name in FRACTIONS else 0)
