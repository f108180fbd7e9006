"""How many persons an account has room for. The room grows until the last of them is as good as empty."""

import logging
from collections.abc import Callable
from dataclasses import replace

from ...models.persons.evidence import Evidence
from ...models.persons.settings import USUAL_CHAINS
from ..draws import Sample
from ..job import Job
from ..processes import ProcessGroup
from .guess import Guess, first_guesses
from .readout import Chain, sample_of

logger = logging.getLogger("housemates")

MOST_PERSONS = 64
STEP = 4  # the room is a multiple of this, so that compiled code is used again


def with_enough_room(
    job: Job,
    evidence: Evidence,
    run: Callable[[list[Guess], int], list[Chain]],
    earlier: tuple[list[Guess], int] | None = None,
) -> Sample:
    """`run` from a guess for each chain, and again with twice the room while the last stick holds mass.

    `earlier` has the guesses and the room of a fit that is taken up again.
    """
    asked = job.settings.truncation or 0
    most = max(MOST_PERSONS, asked)
    guesses, asked = earlier or (_guesses(job, evidence), asked)
    if not evidence.seating:
        return sample_of(evidence, run(guesses, 1))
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
        logger.info(f"The last stick holds mass, so the fit goes on with room for {room} persons.")
        guesses = [
            replace(guess, label=chain.labels[-1]) for guess, chain in zip(guesses, fitted, strict=True)
        ]
        fitted = run(guesses, room)
    return sample_of(evidence, fitted)


def _guesses(job: Job, evidence: Evidence) -> list[Guess]:
    """The processes take the chains in turn, so that all start from the very same numbers."""
    processes, chains = ProcessGroup.current(), range(job.settings.chains or USUAL_CHAINS)
    shares = processes.exchange(first_guesses(job, evidence, chains[processes.rank :: processes.size]))
    return [Guess.unpacked(chain, shares[chain % processes.size]) for chain in chains]
