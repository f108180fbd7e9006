"""The steps on persons for a CPU: what `moves.py` needs to run, and what it leaves."""

from collections.abc import Sequence

import numpy as np

from ...models.persons.component import Values
from ...models.persons.groups import starts_of
from .blocks import Scratch
from .formulas import MOST_PRIORS, MOST_SUMS
from .moves import Round, move
from .packing import Packing
from .tallies import Tallies

ROOM = 16  # for persons, at first


def draw_persons(
    packing: Packing,
    person: np.ndarray,
    topic: np.ndarray,
    values: Values,
    keys: np.ndarray,
    firmness: np.ndarray,
    rounds: Sequence[Round],
) -> tuple[np.ndarray, Tallies]:
    """Each unit's person after the `rounds`, and their tallies. `keys` and `firmness` are [account]."""
    person, priors = person.copy(), np.ones((len(packing.terms), MOST_PRIORS))
    for row, term in zip(priors, packing.terms, strict=True):
        row[: len(term.hyperparameters)] = term.prior(values)
    starts = starts_of(packing.entries + 1)
    starts[packing.packed.seats + 1 :] += len(person)  # a person may have no seat
    tallies = Tallies(
        np.empty((1 + MOST_SUMS, starts[-1])),
        starts[:-1],
        starts[:-1].copy(),
        np.zeros(len(keys), int),
        np.zeros(1),
    )
    given, room, done = (tallies, person, topic, keys, firmness, priors, np.array(rounds, float)), ROOM, 0
    # With the same key and more room, an account comes out as it would with no limit at all.
    while (done := move(packing.packed, Scratch.of(*packing.most, room), *given, done)) < len(keys):
        room *= 2
    return person, tallies
