"""The two functions, beside `+ - * /`, from which components write their formulas.

They take NumPy and JAX arrays, and the symbols from which the CPU's sampler is compiled. So one formula
serves that sampler, the accelerator's, and queries.
"""

from typing import Any

import numpy as np

Real = Any  # a number, an array of NumPy or JAX, or `Symbolic`


class Symbolic:
    """A number in code that is being generated."""

    def log(self) -> Real:
        raise NotImplementedError

    def log_rising(self, start: Real, steps: Real) -> Real:
        raise NotImplementedError


def log(x: Real) -> Real:
    if isinstance(x, Symbolic):
        return x.log()
    return (np if isinstance(x, np.ndarray | float | int) else x.__array_namespace__()).log(x)


def log_rising(start: Real, steps: Real) -> Real:
    """log Γ(start + steps) − log Γ(start), for a positive `start` and any `steps` from 0."""
    end = start + steps
    if isinstance(end, Symbolic):
        return end.log_rising(start, steps)
    if isinstance(end, np.ndarray | float | int):
        from scipy.special import gammaln
    else:
        from jax.scipy.special import gammaln
    return gammaln(end) - gammaln(start)
