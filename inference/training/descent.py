"""Descent of a JAX loss by an Optax optimiser, on one device or several."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import optax

from ..data_parallel import ONE_REPLICA, REPLICATED, SHARDED, Replicas, Tree
from ..processes import ProcessGroup
from .loop import Step, run_epochs


def minimise(
    loss: Callable[[Tree, Tree], jax.Array],
    parameters: Tree,
    optimiser: optax.GradientTransformation,
    batches: Callable[[], Iterable[Tree]],
    *,
    validate: Callable[[Tree], float] | None = None,
    replicas: Replicas = ONE_REPLICA,
    **options: Any,
) -> tuple[Tree, dict[str, np.ndarray]]:
    """Descend `loss(parameters, batch)` by `run_epochs`, which takes the `options`.

    `replicas` share the first axis of each batch, over which the loss must be a mean.
    """
    processes = ProcessGroup.current() if len(replicas) > 1 else ProcessGroup()

    def agreed(copies: Tree) -> float:
        """Unlike machines may round differently, and must still stop at the same epoch."""
        assert validate is not None
        return processes.total(validate(replicas.near(copies))) / processes.size

    return run_epochs(
        _step_of(loss, optimiser, replicas),
        parameters,
        jax.jit(optimiser.init)(parameters),
        lambda: map(replicas.cut, batches()),
        validate=agreed if validate else None,
        place=replicas.copy,
        **options,
    )


def _step_of(
    loss: Callable[[Tree, Tree], jax.Array], optimiser: optax.GradientTransformation, replicas: Replicas
) -> Step:
    def step(parameters: Tree, state: Tree, batch: Tree) -> tuple[Tree, Tree, jax.Array]:
        with jax.default_matmul_precision("highest"):
            value, gradient = replicas.mean(jax.value_and_grad(loss)(parameters, batch))
        updates, state = optimiser.update(gradient, state, parameters)
        return optax.apply_updates(parameters, updates), state, value

    return jax.jit(
        replicas.spread(step, [REPLICATED, REPLICATED, SHARDED], [REPLICATED] * 3), donate_argnums=(0, 1)
    )
