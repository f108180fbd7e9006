"""NumPyro's No-U-Turn sampler on a model's declaration. It is slow, and serves as a check on small logs."""

import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer.hmc import hmc
from tqdm import tqdm

from ...data.errors import InputError
from ...models.persons.settings import topic_count
from ..draws import Sample
from ..evaluation.running import HeldOutScore
from ..job import Job
from .compiling import compiled
from .coordinates import placed
from .guess import Guess
from .minibatches import Division
from .readout import Chain, Reading, draw_of, read_trace
from .sites import Computed, Minibatch, Take, Trace, array_shapes, total_cost
from .truncation import STEP, with_enough_room

MOST_EVENTS, MOST_WEIGHTS = 2000, 5000
USUAL_SWEEPS = 1000
TREE_DEPTH = 8
JITTER = 0.3  # of each coordinate at the start
HELD_OUT_POINTS = 50


def sample(job: Job) -> Sample:
    """Fit a model of persons by NUTS."""
    began, log = time.perf_counter(), job.log
    weights = topic_count(log, job.settings.topics) * (len(log.items) + STEP * len(log.accounts))
    if len(log) > MOST_EVENTS or weights > MOST_WEIGHTS:
        raise InputError(
            f"NUTS takes at most {MOST_EVENTS:,} events and {MOST_WEIGHTS:,} topic weights, and this fit has "
            f"{len(log):,} and {weights:,}. Use --method gibbs or --method svi."
        )
    evidence = job.module.evidence(log, job.settings)
    division = Division.of(log, evidence, job.anchors)
    sweeps = job.settings.sweeps or USUAL_SWEEPS
    sampler = sampler_for(job.module.model, job.priors, sweeps // 2)
    score = HeldOutScore(job, evidence) if job.held_out is not None and len(job.held_out) else None

    def run_chain(number: int, guess: Guess, persons: int) -> Chain:
        chain, rng = Chain(job, division, sweeps - sweeps // 2), np.random.default_rng([job.seed, number, 1])
        (whole,) = division.minibatches(guess, persons)
        state = sampler.start(rng.integers(2**31), whole)
        for sweep in tqdm(range(sweeps), f"Chain {number + 1}", unit="sweep", disable=not job.progress):
            state, reading = sampler.step(state, whole)
            readings, log_joint = [jax.device_get(reading)], -float(state.potential_energy)
            if not np.isfinite(log_joint):
                raise InputError("The model's density is not finite where NUTS starts. Try --method svi.")
            if sweep >= sweeps // 2:
                chain.add(readings, log_joint=log_joint, diverging=state.diverging)
            chain.curves["seconds"].append(time.perf_counter() - began)
            chain.curves["log_joint"].append(log_joint)
            if score:
                scored = (sweeps - 1 - sweep) % max(sweeps // HELD_OUT_POINTS, 1) == 0
                chain.curves["held_out"].append(
                    score(draw_of(job, division, readings)[0]) if scored else np.nan
                )
        return chain

    def run(guesses: list[Guess], persons: int) -> list[Chain]:
        with jax.enable_x64(True):
            return [run_chain(number, guess, persons) for number, guess in enumerate(guesses)]

    return with_enough_room(job, evidence, run)


class Sampler:
    """The compiled steps for one declaration and its priors."""

    def __init__(self, model: Callable[..., None], priors: Any, warm_up: int) -> None:
        self.model, self.priors, self.warm_up = model, priors, warm_up
        self.init_kernel, self.sample_kernel = hmc(potential_fn_gen=self._potential, algo="NUTS")
        self.start, self.step = compiled(self._start, brief=True), compiled(self._step, brief=False)

    def _trace(self, whole: Minibatch, take: Take) -> Trace:
        model = partial(self.model, whole.batch, self.priors)
        return handlers.trace(Computed(model, placed, whole.hints, take)).get_trace()

    def _potential(self, whole: Minibatch) -> Callable[[dict[str, Any]], Any]:
        return lambda position: total_cost(self._trace(whole, lambda key, _: position[key.site]), whole)

    def _start(self, seed: int, whole: Minibatch) -> Any:
        shapes = array_shapes(lambda take: self._trace(whole, take))
        position, unravel = ravel_pytree({key.site: np.zeros(shape) for key, shape in shapes.items()})
        key, jitter_key = jax.random.split(jax.random.key(seed))
        position = unravel(JITTER * jax.random.normal(jitter_key, position.shape))
        return self.init_kernel(
            position,
            self.warm_up,
            step_size=0.05,
            target_accept_prob=0.9,
            max_tree_depth=TREE_DEPTH,
            trajectory_length=None,  # pyright: ignore[reportArgumentType]
            model_args=(whole,),
            rng_key=key,
        )

    def _step(self, state: Any, whole: Minibatch) -> tuple[Any, Reading]:
        state = self.sample_kernel(state, model_args=(whole,))
        trace = self._trace(whole, lambda key, _: state.z[key.site])
        return state, read_trace(trace, whole.batch, jax.random.fold_in(state.rng_key, 1 << 20))


sampler_for = lru_cache(maxsize=4)(Sampler)
