"""The two functions, beside `+ - * /`, from which components write their formulas.

They take NumPy and JAX arrays here. `inference/gibbs/formulas.py` gives Numba their scalar forms, so one
formula serves the CPU's sampler, the accelerator's, and queries.
"""

from typing import Any

import numpy as np

Real = Any  # a number, or an array of NumPy or JAX


def log(x: Real) -> Real:
    return (np if isinstance(x, np.ndarray | float | int) else x.__array_namespace__()).log(x)


def log_rising(start: Real, steps: Real) -> Real:
    """log Γ(start + steps) − log Γ(start), for a positive `start` and any `steps` from 0."""
    end = start + steps
    if isinstance(end, np.ndarray | float | int):
        from scipy.special import gammaln
    else:
        from jax.scipy.special import gammaln
    return gammaln(end) - gammaln(start)
