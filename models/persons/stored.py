"""Whole draws as a fit's flat arrays, and back.

A row is one person in one draw. Rows are sorted by account and then by draw, so that everything known of
an account lies together.

| Array | Axes | Holds |
|---|---|---|
| `draw_chain` | draw | its chain |
| `draw_sizes` | account, draw | the number of rows |
| `event_draw_labels` | event, draw | the event's row, counted from the first of its account and draw |
| `row_NAME`, `row_strength_NAME` | row, ... | `Draw.persons` and their strengths |
| `topic_items`, `topic_strength` | draw, topic, ... | the topics and their strengths |
| `hyper_NAME` | draw, ... | `Draw.hyperparameters` |
"""

import numpy as np

from ...data.events import EventLog
from ..scorer import Arrays
from .draws import Draw
from .groups import owners, places, starts_of


def narrow(counts: np.ndarray) -> np.ndarray:
    """Whole numbers from 0, in the smallest type that holds them."""
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def named(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}


def take_events(arrays: Arrays, which: np.ndarray) -> Arrays:
    """The arrays that go with `log.take(which)`."""
    return {name: each[which] if name.startswith("event_") else each for name, each in arrays.items()}


def arrays_of(log: EventLog, chains: list[list[Draw]]) -> Arrays:
    """Lay draws out as arrays."""
    draws = [draw for chain in chains for draw in chain]
    order = np.argsort(np.concatenate([draw.person_account for draw in draws]), kind="stable")
    sizes = [np.bincount(draw.person_account, minlength=len(log.accounts)) for draw in draws]
    labels = [narrow(places(draw.person_account))[draw.event_person] for draw in draws]
    arrays = {
        "draw_chain": owners(starts_of(np.array([len(chain) for chain in chains]))),
        "draw_sizes": narrow(np.column_stack(sizes)),
        "event_draw_labels": np.column_stack(labels),
        "topic_items": np.stack([draw.topic_items for draw in draws], dtype=np.float32),
    }
    for name in draws[0].persons:
        # A person's period may be seconds long in a log of years.
        precision = np.float64 if name == "time_mean" else np.float32
        arrays[f"row_{name}"] = np.concatenate([draw.persons[name] for draw in draws], dtype=precision)[order]
    for name in draws[0].strengths:
        totals = [draw.strengths[name] for draw in draws]
        if name == "topic_items":
            arrays["topic_strength"] = np.stack(totals, dtype=np.float32)
        else:
            arrays[f"row_strength_{name}"] = np.concatenate(totals, dtype=np.float32)[order]
    for name in draws[0].hyperparameters:
        arrays[f"hyper_{name}"] = np.stack([draw.hyperparameters[name] for draw in draws], dtype=float)
    return arrays


def draws_of(log: EventLog, arrays: Arrays) -> list[list[Draw]]:
    """The draws that `arrays_of` was given, by chain."""
    sizes, chain_of = arrays["draw_sizes"], arrays["draw_chain"]
    row_account, row_draw = np.divmod(owners(starts_of(sizes.ravel())), len(chain_of))
    chains: list[list[Draw]] = [[] for _ in range(chain_of.max() + 1)]
    for draw, chain in enumerate(chain_of):
        rows = np.flatnonzero(row_draw == draw)
        persons = {name: each[rows] for name, each in named(arrays, "row_").items()}
        strengths = {name: persons.pop(f"strength_{name}") for name in named(persons, "strength_")}
        if "topic_strength" in arrays:
            strengths["topic_items"] = arrays["topic_strength"][draw]
        event_person = starts_of(sizes[:, draw])[log.account] + arrays["event_draw_labels"][:, draw]
        hyperparameters = {name: each[draw] for name, each in named(arrays, "hyper_").items()}
        topic_items = arrays["topic_items"][draw]
        chains[chain].append(
            Draw(event_person, row_account[rows], persons, topic_items, hyperparameters, strengths)
        )
    return chains


def labelled_persons(log: EventLog, arrays: Arrays) -> np.ndarray:
    """Each event's labelled person, counted over the whole log."""
    return arrays["person_starts"][log.account] + arrays["event_person"]
