"""The JAX sweep as a kernel for `numpyro.infer.MCMC`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from ...data.errors import InputError
from ...models.persons.batch import Batch
from ...models.persons.component import Values
from ...models.priors import CheckedPriors
from ..declaration import check_density
from .collapsed import Collapsed, Tallies
from .sites import site_values

SPARSE = {"alpha": -2.5, "beta": -3.0}  # unconstrained. From a smoother start no topics form
SLICE_WIDTH, MOST_TRIALS = 3.0, 40  # on the unconstrained scale
FLOAT32_UNITS, FLOAT32_EVENTS = 1000, 100_000  # in an account, and in all
HELD_SWEEPS = 25  # of the warm-up. On random topics, hyperparameters would learn that nothing differs


class GibbsState(NamedTuple):
    """Any field can be kept, with `extra_fields`."""

    i: Array  # sweeps so far
    z: dict[str, Array]  # the model's latent sites
    person: Array  # [unit], counted from 0 in each account
    topic: Array  # [drawn event]
    log_joint: Array  # with the conjugate sites summed out
    is_full: Array  # whether the truncation kept a new person out of some account
    rng_key: Array


class GibbsKernel(MCMCKernel):
    """Collapsed Gibbs for a model of persons, on the arguments that `numpyro_model` makes.

    A sweep draws each topic, each unit's person and each learned hyperparameter. The sites that it sums out
    are then drawn from their conjugate posteriors, so a sample has every latent site. `Predictive` gives the
    deterministic ones, such as `weight` and `beliefs`.

    Args:
        model: The function. One that is not its components' conjugate model is refused.
        lanes: How many events' topics are drawn at once. 1 is exact, and an accelerator needs thousands.

    Example:
        >>> model, arguments = housemates.numpyro_model(events, "lda")
        >>> housemates.GibbsKernel(model).model is model
        True
    """

    def __init__(self, model: Callable[[Batch, Any], None], lanes: int = 1) -> None:
        if not isinstance(lanes, int) or lanes < 1:
            raise InputError(f"`lanes` must be a whole number from 1, not {lanes!r}.")
        self.model, self.lanes = model, lanes

    @property
    def sample_field(self) -> str:
        return "z"

    def get_diagnostics_str(self, state: GibbsState) -> str:
        return f"log joint {state.log_joint:.1f}"

    def init(
        self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Any:
        """`init_params` may give hyperparameters their first values, unconstrained as NumPyro has them."""
        batch, priors = (lambda batch, priors: (batch, priors))(*model_args, **model_kwargs)
        self._prepare(batch, priors)
        self._held = min(num_warmup // 2, HELD_SWEEPS)
        return _each_chain(jax.jit(self._start), rng_key, rng_key, init_params or {})

    def sample(self, state: GibbsState, model_args: Any, model_kwargs: Any) -> GibbsState:
        return _each_chain(self._sweep, state.rng_key, state)

    def _prepare(self, batch: Batch, priors: CheckedPriors) -> None:
        _require_conjugate(self.model, batch, priors)
        self._collapsed = collapsed = Collapsed(batch, self.lanes)
        is_large = (
            np.bincount(collapsed.account).max() > FLOAT32_UNITS or len(collapsed.unit) > FLOAT32_EVENTS
        )
        if is_large and jnp.result_type(float) != np.float64:
            raise InputError("This log's sums are too large for float32. Call numpyro.enable_x64() first.")
        given = {name: priors.named(name) for name in sorted(collapsed.evidence.hyperparameters)}
        self._learned = {name: each for name, each in given.items() if isinstance(each, Distribution)}
        self._fixed = {name: each for name, each in given.items() if name not in self._learned}

        def latent() -> dict[str, Array]:
            trace = handlers.trace(handlers.seed(self.model, 0)).get_trace(batch, priors)
            sampled = {name: site for name, site in trace.items() if site["type"] == "sample"}
            return {name: site["value"] for name, site in sampled.items() if not site["is_observed"]}

        self._sites = {name: each for name, each in jax.eval_shape(latent).items() if name not in given}
        tallies = jax.eval_shape(collapsed.tallies, batch.start, collapsed.item)
        empty = jax.tree.map(lambda each: np.zeros(each.shape), tallies)
        drawn = site_values(batch, empty, dict.fromkeys(given, 0.5), np.random.default_rng(0))
        for name, each in self._sites.items():
            if name not in drawn or np.shape(drawn[name]) != each.shape:
                raise InputError(f"No component's `posterior` draws the site {name}. Use NumPyro's NUTS.")

    def _start(self, key: Array, given: dict[str, Array]) -> GibbsState:
        key, topic_key, free_key = jax.random.split(key, 3)
        z = {name: jnp.zeros(each.shape, each.dtype) for name, each in self._sites.items()}
        offsets = jax.random.uniform(free_key, (len(self._learned),), minval=-1)
        for (name, prior), offset in zip(self._learned.items(), offsets, strict=True):
            z[name] = biject_to(prior.support)(given.get(name, SPARSE.get(name, 0) + offset))
        collapsed = self._collapsed
        topic = jax.random.randint(topic_key, collapsed.item.shape, 0, collapsed.topics, jnp.int32)
        person = jnp.asarray(collapsed.batch.start, jnp.int32)
        return GibbsState(jnp.array(0), z, person, topic, jnp.zeros(()), jnp.array(False), key)

    def _sweep(self, state: GibbsState) -> GibbsState:
        key, seed_key, *keys = jax.random.split(state.rng_key, 2 + len(self._learned))
        collapsed, seeds = self._collapsed, jax.random.bits(seed_key, (4,), jnp.uint32)
        values, is_held = self._fixed | {name: state.z[name] for name in self._learned}, state.i < self._held
        topic = collapsed.draw_topics(state.person, state.topic, values, seeds[:1])
        person, is_full = collapsed.draw_persons(state.person, topic, values, seeds[1])
        tallies = collapsed.tallies(person, topic)
        for (name, prior), own in zip(self._learned.items(), keys, strict=True):
            transform = biject_to(prior.support)

            def density(free: Array, name: str = name, transform: Any = transform) -> Array:
                value = transform(free)
                log_prior = self._learned[name].log_prob(value) + transform.log_abs_det_jacobian(free, value)
                return log_prior + collapsed.log_density(tallies, values | {name: value}, name)

            drawn = transform(_slice_step(density, transform.inv(values[name]), own))
            values[name] = jnp.where(is_held, values[name], drawn)
        log_joint = collapsed.log_density(tallies, values) + collapsed.log_ties(person)
        log_joint += sum(prior.log_prob(values[name]) for name, prior in self._learned.items())
        # The components' posteriors are NumPy's. No sweep depends on their draws.
        z = jax.pure_callback(
            self._site_values, self._sites, tallies, values, seeds[2:], vmap_method="sequential"
        )
        z |= {name: values[name] for name in self._learned}
        return GibbsState(state.i + 1, z, person, topic, log_joint, is_full, key)

    def _site_values(self, tallies: Tallies, values: Values, seed: Array) -> dict[str, np.ndarray]:
        tallies, values = jax.tree.map(partial(np.asarray, dtype=float), (tallies, values))
        found = site_values(self._collapsed.batch, tallies, values, np.random.default_rng(np.asarray(seed)))
        return {name: found[name].astype(each.dtype) for name, each in self._sites.items()}


def _require_conjugate(model: Callable[[Batch, Any], None], batch: Batch, priors: CheckedPriors) -> None:
    for name in ("topic_items", "topic_weights", *(f"{each.name}_scale" for each in batch.components)):
        if priors.named(name) is not None:
            raise InputError(f"Gibbs sums out {name}, so it takes no prior on it. Use NumPyro's NUTS.")
    for kind in map(type, batch.components):
        if "terms" not in next(vars(each) for each in kind.__mro__ if {"sites", "terms"} & {*vars(each)}):
            raise InputError(f"{kind.__name__} has no terms that sum its sites out. Use NumPyro's NUTS.")
    check_density(model, priors, batch)


def _each_chain(function: Callable[..., GibbsState], key: Array, *given: Any) -> GibbsState:
    """With `chain_method="vectorized"` there is a key for each chain."""
    return (function if is_prng_key(key) else jax.vmap(function))(*given)


def _slice_step(log_density: Callable[[Array], Array], x: Array, key: Array) -> Array:
    """One draw by shrinking an interval of a fixed width (Neal 2003)."""
    uniform = jax.random.uniform(key, (MOST_TRIALS + 2,))
    left = x - SLICE_WIDTH * uniform[-1]

    def tried(state: tuple[Any, ...]) -> tuple[Any, ...]:
        turn, level, left, right, *_ = state
        # The first turn finds the level, so the density is compiled once.
        trial = jnp.where(turn < 0, x, left + (right - left) * uniform[turn])
        height = log_density(trial)
        level = jnp.where(turn < 0, height + jnp.log1p(-uniform[-2]), level)
        ends = jnp.where(trial < x, trial, left), jnp.where(trial > x, trial, right)
        return turn + 1, level, *ends, trial, (turn >= 0) & (height >= level)

    first = (-1, jnp.zeros_like(x), left, left + SLICE_WIDTH, x, False)
    *_, trial, is_inside = lax.while_loop(lambda state: ~state[-1] & (state[0] < MOST_TRIALS), tried, first)
    return jnp.where(is_inside, trial, x)
