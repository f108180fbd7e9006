"""NumPyro's SVI over minibatches that each keep their own accounts' parameters.

A step touches the shared parameters and one minibatch's, so its cost does not grow with the log. With
several devices each takes a minibatch, and they average their gradients for the shared parameters.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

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
from .sites import Minibatch, Trace, account_costs, is_local

# With a tiny concentration, the likelihood's gradient comes in rare spikes. If Adam scaled the faint pull of
# the prior up to full steps, it would drain the counts in between.
FAINT = 0.2  # nats

Local = dict[str, Any]  # one minibatch's parameters and Adam's moments for them, by their path in the state
Sites = dict[str, Any]
TOPICS = ("topic_items", "topic_items strength")


class Pace(NamedTuple):
    """How a step is taken, under Optax's names."""

    step_size: float
    b1: float = 0.9  # how long Adam remembers the gradients of the accounts' own sites
    b2: float = 0.99


class Outcome(NamedTuple):
    """What comes of one draw in a minibatch."""

    reading: Reading
    beliefs: Any  # [unit, person]
    bounds: Any  # [account]: each one's part of the bound


class Optimiser:
    """The compiled steps for one declaration and its priors. They hold no state of their own."""

    def __init__(
        self, model: Callable[..., None], priors: Any, batches: int, brief: bool, replicas: Replicas
    ) -> None:
        # On a CPU, Philox is several times as fast as the default. JAX 0.10 cannot compile it in `shard_map`.
        self.replicas, self.generator = replicas, "philox4x32" if len(replicas) == 1 else "threefry2x32"
        # Shared parameters move at every step, and each gives a noisier gradient for them.
        adams: Any = {
            "local": optax.inject_hyperparams(optax.adam)(1.0, eps=FAINT * batches),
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
        self.draw_shared = compiled(replicas.spread(self._draw_shared, takes, [REPLICATED] * 2), brief)
        self._compiled_draw = compiled(
            replicas.spread(self._draw, takes + [REPLICATED] * 3, [SHARDED]), brief
        )

    def _start(self, seed: int, minibatch: Minibatch) -> tuple[Any, Local]:
        return _split(self.svi.init(jax.random.key(seed, impl=self.generator), minibatch))

    def _step(self, shared: Any, local: Local, minibatch: Minibatch, pace: Pace) -> tuple[Any, Local, Any]:
        state, loss = self.svi.update(
            optax.tree.set(self._joined(shared, local), **pace._asdict()), minibatch
        )
        return *_split(state), -self.replicas.mean(loss)

    def draw(
        self,
        shared: Any,
        local: Local,
        minibatch: Minibatch,
        sites: Sites,
        number: int,
        noisy: bool = True,
        tied: bool = True,
    ) -> Outcome:
        """A draw of the accounts' own sites, given the shared `sites`. Its reading has no topics."""
        return self._compiled_draw(shared, local, minibatch, sites, number, noisy, tied)[0]

    def _draw_shared(
        self, shared: Any, local: Local, minibatch: Minibatch, number: int
    ) -> tuple[Sites, Sites]:
        """The sites of no account, and the topics as a reading has them. Neither depends on the minibatch."""
        state = self._joined(shared, local)
        trace = self._trace(state, minibatch, {}, number)
        reading = read_trace(trace, minibatch.batch, state.rng_key)
        latent = [site for site in trace.values() if "cost" in site and not is_local(site)]
        topics = {name: each for name, each in reading.shared.items() if name in TOPICS}
        return {site["name"]: site["value"] for site in latent}, topics

    def _draw(
        self,
        shared: Any,
        local: Local,
        minibatch: Minibatch,
        sites: Sites,
        number: int,
        noisy: Any,
        tied: Any,
    ) -> tuple[Outcome]:
        state, data = self._joined(shared, local), minibatch.data
        data = replace(data, ties=data.ties._replace(log_odds=data.ties.log_odds * tied))

        def outcome(present: Any) -> Outcome:
            some = minibatch._replace(data=data, start=minibatch.start._replace(placed=present))
            trace = self._trace(state, some, sites, number, noisy)
            key = jax.random.fold_in(jax.random.fold_in(state.rng_key, number), minibatch.number + 1)
            reading = read_trace(trace, minibatch.batch, key)
            reading = reading._replace(
                shared={name: each for name, each in reading.shared.items() if name not in TOPICS}
            )
            return Outcome(reading, trace["beliefs"]["value"], account_costs(trace, minibatch))

        # The model gives only its likelihood's total, so that is taken over each account's units in turn.
        axes: Any = Outcome(Reading._make((None, None, None, 0)), None, None)
        reading, beliefs, costs = jax.vmap(outcome, out_axes=axes)(
            minibatch.account == jnp.arange(data.accounts)[:, None]
        )
        return (
            Outcome(
                reading._replace(likelihood=reading.likelihood.sum()), beliefs, reading.likelihood - costs
            ),
        )

    def _trace(self, state: Any, minibatch: Minibatch, sites: Sites, number: int, noisy: Any = True) -> Trace:
        key = jax.random.fold_in(jax.random.fold_in(state.rng_key, number), 0)
        seeded = handlers.substitute(handlers.seed(self.svi.guide, key), self.svi.get_params(state) | sites)
        return handlers.trace(seeded).get_trace(minibatch, noisy)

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
