"""How many persons an account has room for. The room grows until the last of them is as good as empty."""

import logging
from collections import ChainMap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...data.machine import usable_cores
from ...models.persons.draws import Sample
from ...models.persons.observed import topic_count
from ..job import Job
from ..processes import ProcessGroup
from .layout import Layout
from .readout import Chain, sample_of
from .start.guess import Guess, first_guess

logger = logging.getLogger("housemates")

USUAL_CHAINS = 2
SEEDS, MOST_PERSONS = 16, 64
STEP = 4  # the room is a multiple of this, so that compiled code is used again


def with_enough_room(
    job: Job,
    layout: Layout,
    run: Callable[[list[Guess], int], list[Chain]],
    earlier: tuple[list[Guess], int] | None = None,
) -> Sample:
    """`run` from a guess for each chain, and again with twice the room while the last stick holds mass.

    `earlier` has the guesses and the room of a fit that is taken up again.
    """
    asked = job.settings.truncation or 0
    most = max(MOST_PERSONS, asked)
    guesses, asked = earlier or (_guesses(job, layout, most), asked)
    if not hasattr(job.priors, "concentration"):
        return sample_of(run(guesses, 1))
    found = max(int(guess.label.max()) + 1 for guess in guesses)
    room = max(asked or min((found // STEP + 1) * STEP, most), found, 2)
    fitted = run(guesses, room)
    while any(chain.is_crowded for chain in fitted):
        if room >= most:
            logger.warning(
                f"Some accounts fill the room for {room} persons, so their number is understated. "
                "Raise the setting truncation, or use --method gibbs, which has no limit."
            )
            break
        room = min(2 * room, most)
        logger.info(f"The last stick holds mass, so the fit starts again with room for {room} persons.")
        fitted = run(guesses, room)
    return sample_of(fitted)


def _guesses(job: Job, layout: Layout, most: int) -> list[Guess]:
    """The processes take the chains in turn, so that all start from the very same numbers."""
    processes, chains = ProcessGroup.current(), range(job.settings.chains or USUAL_CHAINS)
    mine = chains[processes.rank :: processes.size]
    with ThreadPoolExecutor(usable_cores()) as pool:
        made = pool.map(lambda chain: _guess(job, layout, chain, most).packed(chain), mine)
        shares = processes.exchange(ChainMap(*made))
    return [Guess.unpacked(chain, shares[chain % processes.size]) for chain in chains]


def _guess(job: Job, layout: Layout, chain: int, most: int) -> Guess:
    """A guess from more seeds than any account turns out to need."""
    topics, seeds = (
        topic_count(job.log, job.settings.topics),
        SEEDS if hasattr(job.priors, "concentration") else 1,
    )
    while True:
        guess = first_guess(job, layout, topics, seeds, np.random.default_rng([job.seed, chain]))
        if not 1 < seeds < most or guess.label.max() + 1 < seeds:
            return guess
        seeds = min(2 * seeds, most)
