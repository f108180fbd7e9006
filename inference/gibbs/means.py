"""A chain's assignments as a `Draw`: the posterior means of what the sampler sums out."""

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.draws import Draw
from ...models.persons.observed import Observed
from .evidence import Values, time_posterior


def person_rows(account: np.ndarray, person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each event's person as a row, counting only persons who have events, and each row's account."""
    room = int(person.max()) + 1
    slot = account.astype(np.int64) * room + person
    occupied = np.bincount(slot) > 0
    return (np.cumsum(occupied, dtype=np.int32) - 1)[slot], (np.flatnonzero(occupied) // room).astype(
        np.int32
    )


def draw_of(
    log: EventLog, observed: Observed, person: np.ndarray, topic: np.ndarray, values: Values, topics: int
) -> Draw:
    """`person` and `topic` follow the log's order."""
    event_person, account = person_rows(log.account, person)
    rows, row, items = len(account), event_person[observed.order], len(log.items)
    persons, strengths = {}, {}

    def means(name: str, counts: np.ndarray, mass: np.ndarray | float) -> np.ndarray:
        counts = counts.astype(np.float32) + np.float32(mass)
        strengths[name] = counts.sum(1)
        return counts / strengths[name][:, None]

    topic_items = means("topic_items", _table(topic, log.item, topics + 1, items)[:topics], values["beta"])
    tastes = _table(event_person, topic, rows, topics + 1)
    persons["topic_weights"] = means("topic_weights", tastes[:, :topics], values["alpha"])
    persons["weight"] = np.ones(rows)
    if "concentration" in values:
        sizes = np.bincount(row[observed.weighed], minlength=rows)
        strengths["weight"] = np.bincount(account, sizes)[account] + values["concentration"]
        persons["weight"] = (sizes - values["discount"]) / strengths["weight"]
        if observed.timed.any():
            persons |= _periods(observed, row, values)
    for name, cue in observed.cues.items():
        if name != "week":  # past weeks say who made past events, and no more
            shown = cue.bins != UNKNOWN
            counts = _table(row[shown], cue.bins[shown], rows, len(cue.base))
            persons[name] = means(name, counts, values[f"{name}_strength"] * cue.base)
    if observed.popularity is not None:
        own = tastes[:, topics]
        persons["repeat_share"] = values["repeat_share"] * own / (own + values["repeat_strength"])
    persons = {name: each.astype(np.float32) for name, each in persons.items()}
    hyperparameters = {name: np.asarray(value) for name, value in values.items()}
    return Draw(event_person, account, persons, topic_items, hyperparameters, strengths)


def _periods(observed: Observed, row: np.ndarray, values: Values) -> dict[str, np.ndarray]:
    """Each person's Student-t over time. A person with no timed event is described by their first."""
    rows, timed = int(row.max()) + 1, observed.timed.copy()
    first = np.full(rows, len(row))
    np.minimum.at(first, row, np.arange(len(row)))
    timed[first[np.bincount(row[timed], minlength=rows) == 0]] = True
    row, time = row[timed], observed.time[timed]
    count = np.bincount(row, minlength=rows)
    mean = np.bincount(row, time, rows) / np.maximum(count, 1)
    center, strength, dof, spread = time_posterior(
        (count, mean, np.bincount(row, (time - mean[row]) ** 2, rows)), values
    )
    scale = np.sqrt(spread * (strength + 1) / (strength * dof))
    return {"time_mean": center, "time_scale": scale, "time_dof": dof}


def _table(row: np.ndarray, column: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return np.bincount(row.astype(np.int64) * columns + column, minlength=rows * columns).reshape(
        rows, columns
    )
