"""Compiling a declaration, which XLA turns into hundreds of small kernels."""

from collections.abc import Callable
from typing import Any

import jax
import numpyro


def compiled(function: Callable[..., Any], brief: bool) -> Callable[..., Any]:
    """`function` under `jit`. For `brief` work on a CPU, optimising kernels takes longer than they run."""

    def unchecked(*arguments: Any) -> Any:
        # Under `jit` NumPyro's checks cannot raise, and only add kernels.
        with numpyro.validation_enabled(False), jax.default_matmul_precision("highest"):
            return function(*arguments)

    on_cpu = {"xla_backend_optimization_level": 0 if brief else 1}
    return jax.jit(unchecked, compiler_options=on_cpu if jax.default_backend() == "cpu" else None)
