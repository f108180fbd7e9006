"""R-hat and effective sample size.

A test holds them to ArviZ's, whose import would take a twelfth of a small fit's time.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

LEAST_DRAWS = 8  # each half of a single chain needs four
MOST_R_HAT, LEAST_ESS = 1.05, 100
COLUMNS = ["mean", "sd", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


def varying(scalars: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The [chain, draw] quantities that say something about mixing: those that are finite and ever change."""
    arrays = {str(name): np.asarray(each, float) for name, each in scalars.items() if name != "diverging"}
    return {
        name: each
        for name, each in arrays.items()
        if each.ndim == 2 and each.size and np.isfinite(each).all() and np.ptp(each) > 0
    }


def summary(scalars: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A row of rank-normalised diagnostics (Vehtari et al., 2021) for each quantity of `fit.trace`.

    A single chain's R-hat is that of its two halves. Too short a run gives no rows.
    """
    rows = {name: _row(each) for name, each in varying(scalars).items() if each.shape[1] >= LEAST_DRAWS}
    return pd.DataFrame.from_dict(rows, orient="index", columns=pd.Index(COLUMNS)).rename_axis("quantity")


def has_mixed(table: pd.DataFrame) -> bool:
    """Whether every row of a `summary` passes both thresholds."""
    return bool(len(table) and np.all((table["r_hat"] <= MOST_R_HAT) & (table["ess_bulk"] >= LEAST_ESS)))


def r_hat_text(r_hat: float) -> str:
    """Chains that stand still apart have no variance within them, and any huge R-hat says only that."""
    return f"{r_hat:.2f}" if r_hat <= 10 else "over 10"


def _row(draws: np.ndarray) -> list[float]:
    chains = draws if len(draws) > 1 else draws[0, draws.size % 2 :].reshape(2, -1)
    halves, compared, spread = _halves(draws), _halves(chains), draws.std(ddof=1)
    tails = [_ess(1.0 * (halves <= each)) for each in np.quantile(draws, (0.05, 0.95))]
    with np.errstate(divide="ignore", invalid="ignore"):  # a chain that never moves has no variance
        r_hat = max(_r_hat(_normal_scores(each)) for each in (compared, abs(compared - np.median(compared))))
    return [
        draws.mean(),
        spread,
        spread / _ess(halves) ** 0.5,
        _ess(_normal_scores(halves)),
        min(tails),
        r_hat,
    ]


def _halves(draws: np.ndarray) -> np.ndarray:
    length = draws.shape[1] // 2
    return np.concatenate([draws[:, :length], draws[:, -length:]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Blom's, from ranks that ties share."""
    ordered = np.sort(draws, axis=None)
    rank = (ordered.searchsorted(draws) + ordered.searchsorted(draws, "right") + 1) / 2
    return ndtri((rank - 3 / 8) / (draws.size + 1 / 4))


def _pooled_variance(chains: np.ndarray) -> float:
    return chains.var(axis=1).mean() + chains.mean(axis=1).var(ddof=1)


def _r_hat(chains: np.ndarray) -> float:
    return np.sqrt(_pooled_variance(chains) / chains.var(axis=1, ddof=1).mean())


def _ess(chains: np.ndarray) -> float:
    """By Geyer's initial monotone sequence: autocorrelations count in pairs, while those are positive."""
    if not np.ptp(chains):
        return chains.size
    length = chains.shape[1]
    power = abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(power.mean(axis=0))[:length] / length
    correlation = 1 - (chains.var(axis=1, ddof=1).mean() - covariance) / _pooled_variance(chains)
    correlation[0] = 1
    pairs = correlation[: (length - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    counted = np.append(pairs[:-1] <= 0, True).argmax()
    last = correlation[2 * counted] if pairs[counted] >= 0 else max(correlation[2 * counted], 0)
    time = 2 * np.minimum.accumulate(pairs[:counted]).sum() - 1 + last
    return chains.size / max(time, 1 / np.log10(chains.size))
