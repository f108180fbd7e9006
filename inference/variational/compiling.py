"""Compiling a declaration, which XLA turns into hundreds of small kernels."""

from collections.abc import Callable
from typing import Any

import jax
import numpyro


def compiled(function: Callable[..., Any], brief: bool) -> Callable[..., Any]:
    """`function` under `jit`. For `brief` work, optimising the kernels takes longer than running them."""

    def unchecked(*arguments: Any) -> Any:
        # Under `jit` NumPyro's checks cannot raise, and only add kernels.
        with numpyro.validation_enabled(False):
            return function(*arguments)

    return jax.jit(unchecked, compiler_options={"xla_backend_optimization_level": 0 if brief else 1})
