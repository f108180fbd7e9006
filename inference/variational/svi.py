"""Stochastic variational inference on a model's declaration. A chain is a restart."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import jax
import numpy as np
from tqdm import tqdm

from ...data.errors import InputError
from ...models.persons.draws import Sample
from ..evaluation.running import HeldOutScore
from ..job import Job
from .layout import Layout
from .optimiser import optimiser_for
from .readout import Chain, Reading, draw_of
from .start.guess import Guess
from .start.hints import minibatches
from .truncation import with_enough_room

DRAWS = 40  # of the labels and scalars, from each restart
MOST_PASSES = 2000
BATCH_EVENTS, EVENTS_PER_ITEM = 20_000, 4  # every step draws all the topics, which must not be most of it
WINDOW_PASSES, WINDOW_EVENTS = (20, 80), 400_000  # between two looks at the bound; a small log's is noisy
RATES = (1.0, 0.3, 0.1)  # of the learning rate, until each plateau in turn
DEADLINES = (0.6, 0.85)  # the shares of the allowed passes at which the rate falls anyway
BRIEF_EVENTS = 3000


def sample(job: Job) -> Sample:
    """Fit a model of persons by SVI."""
    began = time.perf_counter()
    size = job.settings.batch_events or max(BATCH_EVENTS, EVENTS_PER_ITEM * len(job.log.items))
    layout = Layout.of(job.log, job.module.observe(job.log, job.settings), size)
    score = HeldOutScore(job) if job.held_out is not None and len(job.held_out) else None

    def run(guesses: list[Guess], persons: int) -> list[Chain]:
        restarts = [Restart(job, layout, guess, persons, number) for number, guess in enumerate(guesses)]
        stop = threading.Event()
        with (
            tqdm(desc="Optimising", unit="pass", disable=not job.progress) as bar,
            ThreadPoolExecutor(len(guesses)) as pool,
        ):
            try:
                return list(pool.map(lambda restart: restart.run(began, score, bar, stop), restarts))
            finally:
                stop.set()

    return with_enough_room(job, layout, run)


@dataclass
class Plateaus:
    """The learning rate, which falls each time that the bound stops rising."""

    window: int
    least_gain: float
    most_passes: int
    stage: int = 0
    bounds: list[float] = field(default_factory=list)

    @property
    def done(self) -> bool:
        return self.stage == len(RATES) or len(self.bounds) >= self.most_passes

    def note(self, bound: float) -> None:
        self.bounds.append(bound)
        passes, window = len(self.bounds), self.window
        if passes % window == 0 and passes >= 2 * window:
            before, now = np.median(np.reshape(self.bounds[-2 * window :], (2, window)), axis=1)
            self.stage += bool(now - before < self.least_gain)
        self.stage = max(self.stage, sum(passes >= share * self.most_passes for share in DEADLINES))


class Restart:
    """One optimisation from one guess."""

    def __init__(self, job: Job, layout: Layout, guess: Guess, persons: int, number: int) -> None:
        self.job, self.layout = job, layout
        self.batches = minibatches(layout, guess, persons, job.anchors)
        self.optimiser = optimiser_for(
            job.module.model, job.priors, len(self.batches), len(job.log) < BRIEF_EVENTS
        )
        seed = np.random.default_rng([job.seed, number, 1]).integers(2**31, dtype=np.int32)
        self.state, local = self.optimiser.start(seed, self.batches[0])
        self.locals = [local] * len(self.batches)
        # NumPyro's handlers are not safe across threads, so everything is traced here, before any starts.
        self.optimiser.step(self.state, local, self.batches[0], np.float32(0))
        self.optimiser.draw(self.state, local, self.batches[0], 0)

    def run(self, began: float, score: HeldOutScore | None, bar: tqdm, stop: threading.Event) -> Chain:
        job, settings = self.job, self.job.settings
        window = int(np.clip(WINDOW_EVENTS // len(job.log), *WINDOW_PASSES))
        plateaus = Plateaus(window, settings.tolerance * len(job.log), settings.sweeps or MOST_PASSES)
        count = max(DRAWS, settings.keep_draws)
        chain = Chain(job, self.layout, count)
        while not plateaus.done:
            if stop.is_set():
                return chain
            plateaus.note(self._one_pass(settings.learning_rate * RATES[plateaus.stage]))
            chain.curves["seconds"].append(time.perf_counter() - began)
            if score:
                scored = plateaus.done or len(plateaus.bounds) % (window // 2) == 1
                chain.curves["held_out"].append(
                    score(draw_of(job, self.layout, self._read(0))[0]) if scored else np.nan
                )
            bar.update()
        chain.curves["elbo"] = plateaus.bounds
        if not np.isfinite(np.median(plateaus.bounds[-window:])):
            raise InputError(
                "The ELBO is not finite. Check that the model gives every event some chance, "
                "or lower the setting learning_rate."
            )
        for number in range(count):
            chain.add(self._read(number))
        return chain

    def _one_pass(self, rate: float) -> float:
        """Step through every minibatch, and return the mean of their estimates of the bound."""
        bounds = []
        for number, batch in enumerate(self.batches):
            self.state, self.locals[number], bound = self.optimiser.step(
                self.state, self.locals[number], batch, np.float32(rate)
            )
            bounds.append(float(bound))
        return float(np.mean(bounds))

    def _read(self, number: int) -> list[Reading]:
        readings = []
        for local, batch in zip(self.locals, self.batches, strict=True):
            reading = jax.device_get(self.optimiser.draw(self.state, local, batch, number))
            if readings:
                del reading.values["topic_items"]  # the same in every minibatch, and large
            readings.append(reading)
        return readings
