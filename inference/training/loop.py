"""The Optax loop that every gradient-trained model shares."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

from ...data.errors import InputError

Tree = Any  # arrays, nested in whatever JAX can flatten


def minimise(
    loss: Callable[[Tree, Tree], jax.Array],
    parameters: Tree,
    optimiser: optax.GradientTransformation,
    batches: Callable[[], Iterable[Tree]],
    *,
    epochs: int,
    validate: Callable[[Tree], float] | None = None,
    patience: int = 2,
    progress: bool = False,
) -> tuple[Tree, dict[str, np.ndarray]]:
    """Descend `loss(parameters, batch)`, calling `batches()` once an epoch. Return NumPy arrays and curves.

    `validate(parameters)` is lower for a better model. Training stops once it has not fallen for `patience`
    epochs, and returns its best epoch's parameters. The curves are `loss`, `validation_loss` and `seconds`.
    """

    @partial(jax.jit, donate_argnums=(0, 1))
    def step(parameters: Tree, state: Tree, batch: Tree) -> tuple[Tree, Tree, jax.Array]:
        value, gradient = jax.value_and_grad(loss)(parameters, batch)
        updates, state = optimiser.update(gradient, state, parameters)
        return optax.apply_updates(parameters, updates), state, value

    parameters = jax.tree.map(jnp.array, parameters)  # a copy, since each step overwrites its input
    state = jax.jit(optimiser.init)(parameters)
    best, best_epoch = parameters, 0
    curves: dict[str, list[float]] = defaultdict(list)
    start = time.perf_counter()
    with tqdm(range(epochs), desc="training", unit="epoch", disable=not progress) as bar:
        for epoch in bar:
            values = []
            for batch in batches():
                parameters, state, value = step(parameters, state, batch)
                values.append(value)
            figures = {"loss": float(np.mean(jax.device_get(values)))}
            if validate is not None:
                figures["validation_loss"] = float(validate(parameters))
            require_finite(figures, epoch)
            bar.set_postfix(figures, refresh=False)
            for name, figure in (figures | {"seconds": time.perf_counter() - start}).items():
                curves[name].append(figure)
            if validate is None or np.argmin(curves["validation_loss"]) == epoch:
                best, best_epoch = jax.tree.map(np.array, parameters), epoch
            elif epoch - best_epoch >= patience:
                break
    require_finite(best, best_epoch)  # the last step comes after the last loss
    return jax.tree.map(np.asarray, best), {name: np.array(each) for name, each in curves.items()}


def require_finite(tree: Tree, epoch: int) -> None:
    """Refuse a run that has diverged."""
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise InputError(
            f"Training diverged in epoch {epoch + 1}: the loss or a weight is NaN or infinite. "
            "Lower `learning_rate`."
        )
