"""A scalar prior's log density as a table, since one call of JAX costs more than a sweep of a small log."""

import math
from bisect import bisect_left

import jax
import numpy as np
from numpyro.distributions import Distribution
from scipy.special import expit

from ...data.errors import InputError

OFFSETS = np.sinh(np.linspace(-36, 36, 2**15))  # on the unconstrained scale: close near 0, and far beyond
WIDEST = 40.0  # the log of a value's distance from a bound


class PriorTable:
    """Its points crowd around the prior's median, where interpolation is off by under 10⁻⁵."""

    def __init__(self, prior: Distribution) -> None:
        self.low = float(getattr(prior.support, "lower_bound", -math.inf))
        self.high = float(getattr(prior.support, "upper_bound", math.inf))
        log_prob, center, scale = jax.jit(prior.log_prob), 0.0, 1.0
        for _ in range(3):  # the first two find the prior
            free = center + scale * OFFSETS
            values = self._constrained(free)
            with jax.enable_x64(True):
                densities = np.asarray(log_prob(values))
            kept = np.isfinite(densities) & (np.diff(values, prepend=values[0]) > 0)
            if kept.sum() < 2:
                raise InputError(
                    f"This {type(prior).__name__} prior has no density. To fix a value, give a number."
                )
            self.values, self.log_densities = values[kept], densities[kept]
            masses = np.cumsum(
                np.exp(self.log_densities - self.log_densities.max()) * np.gradient(self.values)
            )
            self.shares = masses / masses[-1]
            first, middle, last = self.shares.searchsorted([0.25, 0.5, 0.75])
            free = free[kept]
            center, scale = free[middle], min(free[min(last + 1, len(free) - 1)] - free[first], 1.0)

    def _constrained(self, free: np.ndarray) -> np.ndarray:
        near = free.clip(-WIDEST, WIDEST)
        if math.isfinite(self.low) and math.isfinite(self.high):
            return self.low + (self.high - self.low) * expit(near)
        if math.isfinite(self.low):
            return self.low + np.exp(near)
        return self.high - np.exp(-near) if math.isfinite(self.high) else free

    def log_density(self, value: float) -> float:
        """Not by `np.interp`, which hands Python's lock to another chain at each of a sweep's many calls."""
        values, densities = self.values.data, self.log_densities.data
        if not values[0] <= value <= values[-1]:
            return -math.inf
        at = bisect_left(values, value, 1)
        share = (values[at] - value) / (values[at] - values[at - 1])
        return densities[at] + share * (densities[at - 1] - densities[at])

    def quantile(self, share: float) -> float:
        return float(np.interp(share, self.shares, self.values))
