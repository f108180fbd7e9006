"""Confidence intervals, and the paired sign test."""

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
        return f"{self.mean:.3f}" + ("" if np.isnan(self.error) else f" ± {self.high - self.mean:.3f}")


def estimate(values: np.ndarray, clusters: np.ndarray | None = None, level: float = 0.95) -> Estimate:
    """The mean of `values`, leaving out NaN, with a Student-t interval.

    Values of one cluster, such as an account, may be correlated. With G clusters and n values the variance
    is G/(G - 1) · Σ_clusters (Σ residuals)² / n², on G - 1 degrees of freedom.
    """
    values = np.asarray(values, float)
    kept = ~np.isnan(values)
    if not kept.any():
        return Estimate(np.nan, np.nan, np.nan, np.nan)
    mean = float(values[kept].mean())
    residuals = values[kept] - mean if np.isfinite(mean) else np.full(kept.sum(), np.nan)
    if clusters is not None:
        residuals = np.bincount(np.unique(clusters[kept], return_inverse=True)[1], residuals)
    count = len(residuals)
    if count < 2:
        return Estimate(mean, np.nan, np.nan, np.nan)
    error = float(np.sqrt(count / (count - 1) * np.sum(residuals**2)) / kept.sum())
    reach = float(special.stdtrit(count - 1, (1 + level) / 2)) * error
    return Estimate(mean, error, mean - reach, mean + reach)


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
