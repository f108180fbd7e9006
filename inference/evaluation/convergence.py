"""R-hat and effective sample size.

It uses ArviZ's array interface, which loads neither Matplotlib nor the rest of ArviZ, and is the same in
every supported version.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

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
    from arviz_stats.base.array import array_stats

    chains = draws if len(draws) > 1 else draws[0, draws.size % 2 :].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # a chain that never moves has no variance
        figures = (
            array_stats.mcse(draws),
            array_stats.ess(draws, method="bulk"),
            array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            array_stats.rhat(chains),
        )
    return [draws.mean(), draws.std(ddof=1), *np.array(figures, float)]
