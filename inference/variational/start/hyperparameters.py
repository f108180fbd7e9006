"""Point estimates of the hyperparameters, under the user's priors."""

from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, biject_to
from scipy.optimize import minimize

from ...search.evidence import Values

GRID = np.linspace(-20, 12, 641)  # in unconstrained space


@lru_cache(maxsize=8)
def _tabulate(priors: Any) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each learned scalar's value and log prior along `GRID`, so that the search needs no JAX."""

    def table(prior: Any) -> tuple[Any, Any]:
        transform = biject_to(prior.support)
        value = transform(jnp.asarray(GRID))
        density = prior.log_prob(value) + transform.log_abs_det_jacobian(GRID, value)
        return value, jnp.nan_to_num(density, nan=-1e20, neginf=-1e20)

    given = {field.name: getattr(priors, field.name) for field in fields(priors)}
    learned = {
        name: each for name, each in given.items() if isinstance(each, Distribution) and not each.shape()
    }
    return jax.device_get(jax.jit(lambda: {name: table(prior) for name, prior in learned.items()})())


def first_values(priors: Any) -> dict[str, float]:
    """The fixed numbers, and for the learned ones the prior's mode in unconstrained space."""
    fixed = {name: value for name, value in vars(priors).items() if isinstance(value, float)}
    return fixed | {
        name: float(value[density.argmax()]) for name, (value, density) in _tabulate(priors).items()
    }


def improve(
    priors: Any, values: Values, names: tuple[str, ...], evidence: Callable[[Values], float]
) -> dict[str, float]:
    """`values`, with the learned ones among `names` moved to where prior times evidence is highest."""
    tables = {name: table for name, table in _tabulate(priors).items() if name in names}
    if not tables:
        return dict(values)

    def at(free: np.ndarray) -> dict[str, float]:
        return {
            **values,
            **{
                name: float(np.interp(x, GRID, tables[name][0])) for name, x in zip(tables, free, strict=True)
            },
        }

    def cost(free: np.ndarray) -> float:
        prior = sum(
            np.interp(x, GRID, density) for (_, density), x in zip(tables.values(), free, strict=True)
        )
        return -prior - evidence(at(free))

    start = np.array([np.interp(values[name], value, GRID) for name, (value, _) in tables.items()])
    options = {"initial_simplex": start + np.eye(len(start) + 1, len(start)), "xatol": 0.05, "fatol": np.inf}
    return at(minimize(cost, start, method="Nelder-Mead", options=options).x)
