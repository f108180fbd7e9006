"""Confidence intervals, and the paired sign test."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error and confidence interval. One cluster gives no error, so NaN."""

    mean: float
    error: float
    low: float
    high: float

    def __str__(self) -> str:
        return self.text(3)

    def text(self, places: int) -> str:
        """The mean ± half the interval, or with both ends where it is lopsided, as near a rate's bounds."""
        mean, half = f"{self.mean:.{places}f}", (self.high - self.low) / 2
        if abs(self.high - self.mean - half) > min(0.1 * half, abs(self.low)) + 1e-9:
            return f"{mean} ({self.low:.{places}f} to {self.high:.{places}f})"
        return mean if np.isnan(half) else f"{mean} ± {half:.{places}f}"


def estimate(values: np.ndarray, clusters: np.ndarray | None = None, level: float = 0.95) -> Estimate:
    """The mean of `values`, leaving out NaN, with a Student-t interval.

    Values of one cluster, such as an account, may be correlated. With G clusters and n values the variance
    is G/(G - 1) · Σ_clusters (Σ residuals)² / n², on G - 1 degrees of freedom.
    """
    mean, error, count = _clustered_mean(values, clusters)
    reach = float(special.stdtrit(count - 1, (1 + level) / 2)) * error
    return Estimate(mean, error, mean - reach, mean + reach)


def rate(
    values: np.ndarray, clusters: np.ndarray | None = None, level: float = 0.95, most: float = 1.0
) -> Estimate:
    """Like `estimate`, for values from 0 to `most`, with Wilson's interval, which stays within those bounds.

    Its sample size is the effective one, p(1 - p) / error². Where the clusters do not differ, as when there
    are no hits, it is their number.
    """
    mean, error, count = _clustered_mean(values, clusters)
    if np.isnan(error):
        return Estimate(mean, error, error, error)
    share = min(max(mean / most, 0.0), 1.0)
    spread = share * (1 - share)
    size = spread / (error / most) ** 2 if spread and error > 1e-12 else count
    weight = float(special.stdtrit(count - 1, (1 + level) / 2)) ** 2 / size
    reach = math.sqrt(weight * spread + weight**2 / 4)
    low, high = (most * (share + weight / 2 + side * reach) / (1 + weight) for side in (-1, 1))
    return Estimate(mean, error, min(max(low, 0.0), mean), max(min(high, most), mean))


def _clustered_mean(values: np.ndarray, clusters: np.ndarray | None) -> tuple[float, float, int]:
    """The mean, its standard error and the number of clusters."""
    values = np.asarray(values, float)
    kept = ~np.isnan(values)
    if not kept.any():
        return np.nan, np.nan, 0
    mean = float(values[kept].mean())
    residuals = values[kept] - mean if np.isfinite(mean) else np.full(kept.sum(), np.nan)
    if clusters is not None:
        residuals = np.bincount(np.unique(clusters[kept], return_inverse=True)[1], residuals)
    count = len(residuals)
    if count < 2:
        return mean, np.nan, count
    return mean, float(np.sqrt(count / (count - 1) * np.sum(residuals**2)) / kept.sum()), count


@dataclass(frozen=True)
class SignTest:
    """How often the first of two beat the second, and the two-sided exact p-value. Ties are left out."""

    wins: int
    losses: int
    p_value: float


def sign_test(first: np.ndarray, second: np.ndarray, clusters: np.ndarray | None = None) -> SignTest:
    """Compare paired values, higher being better. With `clusters`, each one votes once, by its total."""
    differences = np.asarray(first, float) - second
    if clusters is not None:
        differences = np.bincount(np.unique(clusters, return_inverse=True)[1], differences)
    wins, losses = int(np.sum(differences > 0)), int(np.sum(differences < 0))
    tail = special.bdtr(min(wins, losses), wins + losses, 0.5)
    return SignTest(wins, losses, min(1.0, 2 * float(tail)))
