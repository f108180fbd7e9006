"""The first guess as a hint for each site of the declaration, in minibatches."""

import jax
import numpy as np

from ....data.vocabulary import UNKNOWN
from ...data_parallel import ONE_REPLICA, Replicas
from ...search.evidence import Period
from ..layout import Layout
from ..sites import Hint, Minibatch
from .guess import Guess

MOST_WEIGHT = 100  # of a hyperparameter's hint, which may be far off however large the log


def minibatches(
    layout: Layout, guess: Guess, persons: int, anchors: np.ndarray | None, replicas: Replicas = ONE_REPLICA
) -> list[Minibatch]:
    """The layout's batches with room for `persons`, each with its accounts' hints, sharded to `replicas`."""
    scalars = {
        name: Hint(value, min(len(layout.log.accounts), MOST_WEIGHT) * 1.0)
        for name, value in guess.values.items()
    }
    shared = replicas.shard([scalars | {"topic_items": Hint(guess.item_topics.T)}] * len(replicas.mine))
    own, made, topics = _account_hints(layout, guess, persons), [], guess.item_topics.shape[1]
    known = (
        None if anchors is None else np.where(anchors[layout.observed.order] == UNKNOWN, UNKNOWN, guess.label)
    )
    repeats = None
    if layout.cells is not None:
        cell = np.where(guess.repeated, layout.cells.of_event, UNKNOWN)
        repeats = _table(cell, guess.label, len(layout.cells.base), persons)

    def minibatch(number: int) -> Minibatch:
        accounts = layout.accounts[number]
        hints = jax.tree.map(lambda table: table[accounts], own)
        if repeats is not None:
            hints["own_items"] = Hint(repeats[layout.batch_cells[number]])
        batch = layout.batch(number, persons, topics, known)
        return Minibatch(batch, hints, accounts != UNKNOWN, number, len(layout.accounts))

    for first in range(0, len(layout.accounts), len(replicas)):
        sharded = replicas.shard([minibatch(first + place) for place in replicas.mine])
        made.append(sharded._replace(hints=shared | sharded.hints))
    return made


def _account_hints(layout: Layout, guess: Guess, persons: int) -> dict[str, Hint]:
    """[account, person, ...] for each site."""
    account, observed, shape = layout.log.account, layout.observed, (len(layout.log.accounts), persons)
    slot, slots = account.astype(np.int64) * persons + guess.label, shape[0] * persons

    def sums(by_event: np.ndarray) -> np.ndarray:
        return np.bincount(slot, by_event, slots).reshape(shape)

    topics = np.zeros((slots, guess.person_topics.shape[1]), np.float32)
    topics[np.unique(slot)] = guess.person_topics
    seats = sums(observed.weighed) + 1e-9
    onward = np.cumsum(seats[:, ::-1], axis=1)[:, ::-1]
    hints = {
        "topic_weights": Hint(topics.reshape(*shape, -1)),
        "sticks": Hint((seats / onward)[:, :-1], onward[:, :-1]),
    }
    for name, cue in observed.cues.items():
        hints[name] = Hint(
            _table(np.where(cue.bins == UNKNOWN, UNKNOWN, slot), cue.bins, slots, len(cue.base)).reshape(
                *shape, -1
            )
        )
    if observed.timed.any() and persons > 1:
        period = Period(observed.time, observed.timed)
        moments = np.stack([sums(column) for column in period.statistics.T], axis=-1)
        _, _, dof, spread = (each.T for each in period.posterior(moments, guess.values))
        count, before = moments[..., 0], guess.values["time_spread"]
        # The guide adds the prior itself, so these are the events' own mean and spread.
        scale = np.sqrt(np.maximum(spread - before, before / 100) / np.maximum(count, 1))
        mean = moments[..., 1] / np.maximum(count, 1)
        hints |= {"time_scale": Hint(scale, 2 * count), "time_mean": Hint(mean, count * dof / spread)}
    return hints


def _table(row: np.ndarray, column: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Counts of the events whose row is known."""
    cells = (row.astype(np.int64) * columns + column)[row != UNKNOWN]
    return np.bincount(cells, minlength=rows * columns).reshape(rows, columns).astype(np.float32)
