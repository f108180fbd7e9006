"""NumPyro's SVI over minibatches that each keep their own accounts' parameters.

A step touches the shared parameters and one minibatch's, so its cost does not grow with the log.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import optax
from jax.tree_util import keystr, tree_leaves_with_path, tree_map_with_path
from numpyro import handlers
from numpyro.infer import SVI

from .compiling import compiled
from .guide import Bound, guide
from .readout import Reading, read_trace
from .sites import Minibatch

# With a tiny concentration, the likelihood's gradient comes in rare spikes. If Adam scaled the faint pull of
# the prior up to full steps, it would drain the counts in between.
FAINT = 0.2  # nats

Local = dict[str, Any]  # one minibatch's parameters and Adam's moments for them, by their path in the state


class Optimiser:
    """The compiled steps for one declaration and its priors. They hold no state of their own."""

    def __init__(self, model: Callable[..., None], priors: Any, batches: int, brief: bool) -> None:
        # Shared parameters move at every minibatch, and each gives a noisier gradient for them.
        adams: Any = {
            "local": optax.adam(1.0, b2=0.99, eps=FAINT * batches),
            "shared": optax.adam(batches**-0.5, b2=0.99, eps=FAINT),
        }
        rule = optax.chain(
            optax.zero_nans(),
            optax.clip(1e15),  # so that Adam's squares stay finite
            optax.multi_transform(adams, {scope: scope for scope in adams}),
            optax.inject_hyperparams(optax.scale)(step_size=1.0),
        )
        self.svi = SVI(
            lambda minibatch: model(minibatch.batch, priors), partial(guide, model, priors), rule, Bound()
        )
        self.start = compiled(self._start, brief=True)
        self.step, self.draw = compiled(self._step, brief), compiled(self._draw, brief)

    def _start(self, seed: int, minibatch: Minibatch) -> tuple[Any, Local]:
        # On a CPU the default generator takes five times as long, which is half of a step.
        state = self.svi.init(jax.random.key(seed, impl="philox4x32"), minibatch)
        return state, _local(state)

    def _step(self, state: Any, local: Local, minibatch: Minibatch, rate: Any) -> tuple[Any, Local, Any]:
        state, loss = self.svi.update(optax.tree.set(_insert(state, local), step_size=rate), minibatch)
        return state, _local(state), -loss

    def _draw(self, state: Any, local: Local, minibatch: Minibatch, number: int) -> Reading:
        """Draws of one `number` have the same shared sites in every minibatch."""
        key, person_key = jax.random.split(jax.random.fold_in(state.rng_key, number))
        seeded = handlers.substitute(
            handlers.seed(self.svi.guide, key), self.svi.get_params(_insert(state, local))
        )
        trace = handlers.trace(seeded).get_trace(minibatch)
        return read_trace(trace, minibatch.batch, jax.random.fold_in(person_key, minibatch.number))


optimiser_for = lru_cache(maxsize=4)(Optimiser)


def _local(state: Any) -> Local:
    return {keystr(path): leaf for path, leaf in tree_leaves_with_path(state) if "'local'" in keystr(path)}


def _insert(state: Any, local: Local) -> Any:
    return tree_map_with_path(lambda path, leaf: local.get(keystr(path), leaf), state)
