"""Stochastic variational inference on a model's declaration. A chain is a restart."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from ...data.errors import InputError
from ...models.scorer import Arrays
from ..checkpoint import CheckpointFile, packed, unpacked
from ..data_parallel import Replicas
from ..draws import Sample
from ..evaluation.running import HeldOutScore
from ..job import Job
from .guess import Guess
from .minibatches import Division
from .optimiser import Local, Pace, optimiser_for
from .readout import Chain, Reading, draw_of
from .search import Frozen, Search
from .sites import Start
from .truncation import with_enough_room

DRAWS = 40  # of the labels and scalars, from each restart
MOST_PASSES = 2000
BATCH_EVENTS, EVENTS_PER_ITEM = 20_000, 4  # every step draws all the topics, which must not be most of it
WINDOW_PASSES, WINDOW_EVENTS = (20, 80), 400_000  # between two looks at the bound; a small log's is noisy
RATES = (1.0, 0.3, 0.1)  # of the learning rate, until each plateau in turn
LAST = len(RATES) - 1  # the stage in which no moves are tried
DEADLINES = (0.6, 0.85)  # the shares of the allowed passes at which the rate falls anyway
BRIEF_EVENTS = 3000


def sample(job: Job) -> Sample:
    """Fit a model of persons by SVI."""
    run = Run(job)
    return with_enough_room(job, run.division.evidence, run.chains, run.earlier())


class Run:
    """What the restarts of one fit share."""

    def __init__(self, job: Job) -> None:
        self.job, self.began, self.replicas = job, time.perf_counter(), Replicas.every()
        size = job.settings.batch_events or max(BATCH_EVENTS, EVENTS_PER_ITEM * len(job.log.items))
        evidence = job.module.evidence(job.log, job.settings)
        self.division = Division.of(job.log, evidence, job.anchors, size, len(self.replicas))
        self.score = HeldOutScore(job, evidence) if job.held_out is not None and len(job.held_out) else None
        self.progress = CheckpointFile(job, "pass", len(self.replicas))
        self.saved = self.progress.resume()[1]
        self.began -= float(self.saved.get("seconds", 0))

    def earlier(self) -> tuple[list[Guess], int] | None:
        """The guesses and the room that the checkpoint has."""
        guesses = [Guess.unpacked(chain, self.saved) for chain in range(self.saved.get("chains", 0))]
        return (guesses, int(self.saved["persons"])) if guesses else None

    def chains(self, guesses: list[Guess], persons: int) -> list[Chain]:
        """Optimise from each guess, with room for `persons`. All pause whenever a checkpoint is due."""
        restarts = [Restart(self, guess, persons, number) for number, guess in enumerate(guesses)]
        self.saved, stop = {}, threading.Event()

        def passes() -> int:
            return sum(len(restart.plateaus.bounds) for restart in restarts)

        def advance(restart: Restart) -> Chain | None:
            return restart.advance(bar, lambda: stop.is_set() or self.progress.is_due())

        with (
            tqdm(desc="Optimising", initial=passes(), unit="pass", disable=not self.job.progress) as bar,
            ThreadPoolExecutor(len(guesses)) as pool,
        ):
            spread = pool.map if len(self.replicas) == 1 else map  # exchanges must come in one order
            try:
                while len(chains := list(filter(None, spread(advance, restarts)))) < len(restarts):
                    seconds = time.perf_counter() - self.began
                    arrays = {"chains": len(guesses), "persons": persons, "seconds": seconds}
                    for number, (guess, restart) in enumerate(zip(guesses, restarts, strict=True)):
                        arrays |= guess.packed(number)
                        arrays |= {f"{number}/{name}": each for name, each in restart.packed().items()}
                    self.progress.save(passes(), arrays)
            finally:
                stop.set()
        return chains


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
        if passes % window == 0:
            before, now = np.median(np.reshape(self.bounds[-(window // 2) * 2 :], (2, -1)), axis=1)
            self.stage += bool(2 * (now - before) < self.least_gain)
        self.stage = max(self.stage, self._due)

    def go_back(self) -> None:
        """Stay at the rate before, if there is time."""
        self.stage = max(self.stage - 1, self._due)

    @property
    def _due(self) -> int:
        return sum(len(self.bounds) >= share * self.most_passes for share in DEADLINES)


class Restart:
    """One optimisation from one guess."""

    def __init__(self, run: Run, guess: Guess, persons: int, number: int) -> None:
        job, settings, self.run, self.replicas = run.job, run.job.settings, run, run.replicas
        self.batches = run.division.minibatches(guess, persons, run.replicas)
        self.optimiser = optimiser_for(
            job.module.model, job.priors, len(run.division.shares), len(job.log) < BRIEF_EVENTS, run.replicas
        )
        seed = np.random.default_rng([job.seed, number, 1]).integers(2**31, dtype=np.int32)
        self.shared, local = self.optimiser.start(seed, self.batches[0])
        self.fresh, self.locals, self.values, self.number = (
            local,
            [local] * len(self.batches),
            guess.values,
            number,
        )
        self.unsettled = np.ones(len(job.log.accounts), bool)
        self.climbs: bool | None = None  # whether trials need gradient steps; the first search finds out
        window = int(np.clip(WINDOW_EVENTS // len(job.log), *WINDOW_PASSES))
        self.plateaus = Plateaus(window, settings.tolerance * len(job.log), settings.sweeps or MOST_PASSES)
        self.chain = Chain(job, run.division, max(DRAWS, settings.keep_draws))
        if run.saved:
            self._restore({name.removeprefix(f"{number}/"): each for name, each in run.saved.items()})
        # NumPyro's handlers are not safe across threads, so everything is traced here, before any starts.
        first = (self.shared, self.locals[0], self.batches[0])
        jax.block_until_ready(self.optimiser.step(*first, Pace(0.0)))
        jax.block_until_ready(self.optimiser.draw(*first, self.optimiser.draw_shared(*first, 0)[0], 0))

    def advance(self, bar: tqdm, pauses: Callable[[], bool]) -> Chain | None:
        """The finished chain; or nothing, if `pauses` says so after a pass."""
        job, score, chain, plateaus = self.run.job, self.run.score, self.chain, self.plateaus
        if chain.labels:
            return chain
        while not plateaus.done:
            self._pass_and_search()
            chain.curves["seconds"].append(time.perf_counter() - self.run.began)
            if score:
                scored = plateaus.done or len(plateaus.bounds) % (plateaus.window // 2) == 1
                chain.curves["held_out"].append(
                    score(draw_of(job, self.run.division, self._read(0))[0]) if scored else np.nan
                )
            bar.update()
            if pauses():
                return None
        chain.curves["elbo"] = plateaus.bounds
        if not np.isfinite(np.median(plateaus.bounds[-plateaus.window :])):
            raise InputError(
                "The ELBO is not finite. Check that the model gives every event some chance, "
                "or lower the setting learning_rate."
            )
        for number in range(max(DRAWS, job.settings.keep_draws)):
            chain.add(self._read(number))
        return chain

    def packed(self) -> dict[str, Any]:
        """All that `advance` has changed, as named arrays. The draws are made again from it."""
        notes = json.dumps([self.plateaus.stage, self.plateaus.bounds, self.climbs, self.chain.curves])
        own = [self.replicas.collect(each) for each in self._own()]
        return packed("trees", (self.shared, own, self.unsettled)) | {"notes": notes}

    def _own(self) -> list[tuple[Local, Start]]:
        return [(local, batch.start) for local, batch in zip(self.locals, self.batches, strict=True)]

    def _restore(self, arrays: Arrays) -> None:
        replicas = self.replicas
        like = (self.shared, [[each] * len(replicas) for each in self._own()], self.unsettled)
        shared, steps, self.unsettled = unpacked("trees", arrays, like)
        self.shared = replicas.copy(shared)
        for number, parts in enumerate(steps):
            self._take(number, *replicas.shard([parts[place] for place in replicas.mine]))
        self.plateaus.stage, self.plateaus.bounds, self.climbs, curves = json.loads(str(arrays["notes"]))
        self.chain.curves = defaultdict(list, curves)

    def _take(self, number: int, local: Local, start: Start) -> None:
        self.locals[number], self.batches[number] = local, self.batches[number]._replace(start=start)

    def _pass_and_search(self) -> None:
        """Moves are tried whenever the rate is to fall. It falls to the last only once none is accepted."""
        plateaus, stage, moves = self.plateaus, self.plateaus.stage, np.nan
        plateaus.note(self._one_pass(self.run.job.settings.learning_rate * RATES[stage]))
        if not self.run.division.evidence.seating:
            return
        if stage < min(plateaus.stage, LAST):
            moved = self._search()
            if (moves := int(moved.sum())) and stage == LAST - 1:
                self.unsettled = moved
                plateaus.go_back()
        self.chain.curves["moves"].append(moves)

    def _search(self) -> np.ndarray:
        """Try moves in the unsettled accounts, and return which have moved."""
        job, shares, devices = self.run.job, self.run.division.shares, len(self.replicas)
        frozen = Frozen.of(self.optimiser, self.shared, self.fresh, self.batches[0], self.values)
        rng = np.random.default_rng([job.seed, self.number, 2, len(self.plateaus.bounds)])
        moved = np.zeros_like(self.unsettled)
        for number, batch in enumerate(self.batches):
            own = shares[number * devices : (number + 1) * devices]
            if not any(self.unsettled[share.accounts].any() for share in own):
                continue
            search = Search(frozen, batch, own, self.locals[number])
            if self.climbs is None:
                self.climbs = search.gains_by_climbing()
            if (some := search.run(self.unsettled, self.climbs, self.plateaus.most_passes, rng)).any():
                moved |= some
                self._take(number, *search.guide_for(search.beliefs, self.climbs))
        return moved

    def _one_pass(self, rate: float) -> float:
        """Step through every minibatch, and return the mean of their estimates of the bound."""
        bounds, running = [], []
        for number, batch in enumerate(self.batches):
            self.shared, self.locals[number], bound = self.optimiser.step(
                self.shared, self.locals[number], batch, Pace(float(rate))
            )
            # Waiting for the step before keeps the device busy, with only two steps' arrays in memory.
            bounds += map(float, running)
            running = [bound]
        return float(np.mean([*bounds, *map(float, running)]))

    def _read(self, number: int) -> list[Reading]:
        sites, topics = self.optimiser.draw_shared(self.shared, self.fresh, self.batches[0], number)
        readings = []
        for local, batch in zip(self.locals, self.batches, strict=True):
            readings += self.replicas.collect(
                self.optimiser.draw(self.shared, local, batch, sites, number).reading
            )
        readings[0].shared.update(jax.device_get(topics))
        return readings
