"""The loop over epochs that every gradient-trained model shares. It compiles nothing itself."""

import copy
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from ...data.errors import InputError
from ..checkpoint import CheckpointFile, packed, unpacked
from ..data_parallel import Tree

STRETCH = 256  # steps between two reads of the losses, each of which waits for the device

# From the parameters, the optimiser's state and a batch: the first two after a step, and the batch's loss.
Step = Callable[[Tree, Tree, Tree], tuple[Tree, Tree, Any]]


@dataclass
class Notes:
    """How far training has come."""

    steps: int = 0
    epoch: int = 0
    best_epoch: int = 0
    losses: list[float] = field(default_factory=list)  # of this epoch's steps
    curves: dict[str, list[float]] = field(default_factory=dict)
    seconds: float = 0.0
    random: Any = None  # the generator's state when this epoch began


def run_epochs(
    step: Step,
    parameters: Tree,
    state: Tree,
    batches: Callable[[], Iterable[Tree]],
    *,
    epochs: int,
    validate: Callable[[Tree], float] | None = None,
    patience: int = 2,
    progress: bool = False,
    place: Callable[[Tree], Tree] = copy.deepcopy,
    checkpoint: CheckpointFile | None = None,
    rng: np.random.Generator | None = None,
) -> tuple[Tree, dict[str, np.ndarray]]:
    """Take a `step` for each batch, calling `batches()` once an epoch. Return NumPy arrays and curves.

    `validate(parameters)` is lower for a better model. Training stops once it has not fallen for `patience`
    epochs, and returns its best epoch's parameters. The curves are `loss`, `validation_loss` and `seconds`.
    `place` copies the start to where the steps run, which may overwrite it. To go on from a `checkpoint`,
    the batches must depend only on the state of `rng`.
    """
    best, notes = parameters, Notes()
    random = (rng or np.random.default_rng(0)).bit_generator
    if checkpoint and (saved := checkpoint.resume()[1]):
        parameters, state, best = unpacked("trees", saved, (parameters, state, best))
        notes = Notes(**json.loads(str(saved["notes"])))
        random.state = notes.random
    parameters, state = place((parameters, state))
    curves = notes.curves = defaultdict(list, notes.curves)
    start = time.perf_counter() - notes.seconds
    with tqdm(desc="training", total=epochs, initial=notes.epoch, unit="epoch", disable=not progress) as bar:
        for epoch in range(notes.epoch, epochs):
            notes.epoch, notes.random = epoch, random.state
            rest, values = islice(batches(), len(notes.losses), None), [None]
            while values:
                values = []
                for batch in islice(rest, STRETCH):
                    parameters, state, value = step(parameters, state, batch)
                    values.append(value)
                notes.losses += map(float, jax.device_get(values))
                notes.steps, notes.seconds = notes.steps + len(values), time.perf_counter() - start
                if values and checkpoint and checkpoint.is_due():
                    trees = packed("trees", (parameters, state, best))
                    checkpoint.save(notes.steps, trees | {"notes": json.dumps(vars(notes))})
            figures, notes.losses = {"loss": float(np.mean(notes.losses))}, []
            if validate is not None:
                figures["validation_loss"] = float(validate(parameters))
            require_finite(figures, epoch)
            bar.set_postfix(figures, refresh=False)
            bar.update()
            for name, figure in (figures | {"seconds": time.perf_counter() - start}).items():
                curves[name].append(figure)
            if validate is None or np.argmin(curves["validation_loss"]) == epoch:
                best, notes.best_epoch = jax.tree.map(np.array, parameters), epoch
            elif epoch - notes.best_epoch >= patience:
                break
    require_finite(best, notes.best_epoch)  # the last step comes after the last loss
    return jax.tree.map(np.asarray, best), {name: np.array(each) for name, each in curves.items()}


def require_finite(tree: Tree, epoch: int) -> None:
    """Refuse a run that has diverged."""
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise InputError(
            f"Training diverged in epoch {epoch + 1}: the loss or a weight is NaN or infinite. "
            "Lower `learning_rate`."
        )
