"""NumPyro's SVI over minibatches that each keep their own accounts' parameters.

A step touches the shared parameters and one minibatch's, so its cost does not grow with the log. With
several devices each takes a minibatch, and they average their gradients for the shared parameters.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.tree_util import keystr, tree_leaves_with_path, tree_map_with_path
from numpyro import handlers
from numpyro.infer import SVI

from ..data_parallel import REPLICATED, SHARDED, Replicas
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

    def __init__(
        self, model: Callable[..., None], priors: Any, batches: int, brief: bool, replicas: Replicas
    ) -> None:
        # On a CPU, Philox is several times as fast as the default. JAX 0.10 cannot compile it in `shard_map`.
        self.replicas, self.generator = replicas, "philox4x32" if len(replicas) == 1 else "threefry2x32"
        # Shared parameters move at every step, and each gives a noisier gradient for them.
        adams: Any = {
            "local": optax.adam(1.0, b2=0.99, eps=FAINT * batches),
            "shared": optax.adam((batches // len(replicas)) ** -0.5, b2=0.99, eps=FAINT),
        }
        rule = optax.chain(
            optax.zero_nans(),
            optax.clip(1e15),  # so that Adam's squares stay finite
            optax.stateless(lambda gradient, _: {**gradient, "shared": replicas.mean(gradient["shared"])}),  # pyright: ignore
            optax.multi_transform(adams, {scope: scope for scope in adams}),
            optax.inject_hyperparams(optax.scale)(step_size=1.0),
        )
        self.svi = SVI(
            lambda minibatch: model(minibatch.batch, priors), partial(guide, model, priors), rule, Bound()
        )
        takes = [REPLICATED, SHARDED, SHARDED, REPLICATED]
        self.start = compiled(
            replicas.spread(self._start, [REPLICATED, SHARDED], [REPLICATED, SHARDED]), brief=True
        )
        self.step = compiled(replicas.spread(self._step, takes, [REPLICATED, SHARDED, REPLICATED]), brief)
        self.draw = compiled(replicas.spread(self._draw, takes, [REPLICATED, SHARDED]), brief)

    def _start(self, seed: int, minibatch: Minibatch) -> tuple[Any, Local]:
        return _split(self.svi.init(jax.random.key(seed, impl=self.generator), minibatch))

    def _step(self, shared: Any, local: Local, minibatch: Minibatch, rate: Any) -> tuple[Any, Local, Any]:
        state, loss = self.svi.update(optax.tree.set(self._joined(shared, local), step_size=rate), minibatch)
        return *_split(state), -self.replicas.mean(loss)

    def _draw(self, shared: Any, local: Local, minibatch: Minibatch, number: int) -> tuple[Any, Reading]:
        """The topics, and the rest of a reading. A `number` has the same shared sites in any minibatch."""
        state = self._joined(shared, local)
        key, person_key = jax.random.split(jax.random.fold_in(state.rng_key, number))
        seeded = handlers.substitute(handlers.seed(self.svi.guide, key), self.svi.get_params(state))
        trace = handlers.trace(seeded).get_trace(minibatch)
        reading = read_trace(trace, minibatch.batch, jax.random.fold_in(person_key, minibatch.number))
        return reading.shared.pop("topic_items"), reading

    def _joined(self, shared: Any, local: Local) -> Any:
        key = jax.random.wrap_key_data(shared.rng_key, impl=self.generator)
        return _insert(shared, local)._replace(rng_key=key)


optimiser_for = lru_cache(maxsize=4)(Optimiser)


def _split(state: Any) -> tuple[Any, Local]:
    """What all minibatches share, in plain numbers and with a 0 for each local array; and those arrays."""
    local = {keystr(path): leaf for path, leaf in tree_leaves_with_path(state) if "'local'" in keystr(path)}
    shared = _insert(state, dict.fromkeys(local, jnp.zeros(())))
    return shared._replace(rng_key=jax.random.key_data(shared.rng_key)), local


def _insert(state: Any, local: Local) -> Any:
    return tree_map_with_path(lambda path, leaf: local.get(keystr(path), leaf), state)
