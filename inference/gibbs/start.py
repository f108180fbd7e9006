"""What a chain starts from. Single visits seldom open or close a person, so the start matters."""

from concurrent.futures import Executor

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import spans
from ...models.persons.observed import Observed
from ..job import Job
from ..processes import ProcessGroup
from ..search.grouping import Grouping
from ..search.habits import search_habits
from .evidence import Values
from .hyperparameters import SPARSE
from .layout import Layout

BLOCK_EVENTS = 2**17  # searched at a time, in whole accounts
PERIODS = 5
BETA_SHARE, SMOOTHEST_BETA = 0.3, 0.3  # of an item's mean count in a topic, and at most


def first_values(log: EventLog, layout: Layout) -> Values:
    """Whole accounts need a smoother β than persons do, or items settle in topics that mean nothing yet."""
    mean_count = len(log) / len(log.items) / layout.form.topics
    beta = float(np.clip(BETA_SHARE * mean_count, SPARSE["beta"], SMOOTHEST_BETA))
    return SPARSE if layout.has_persons else SPARSE | {"beta": beta}


def first_persons(
    job: Job,
    observed: Observed,
    values: Values,
    rng: np.random.Generator,
    pool: Executor,
    processes: ProcessGroup,
) -> np.ndarray:
    """Labels in the log's order: the job's own, else persons with items of their own, else periods."""
    log, person = job.log, np.zeros(len(job.log), np.int32)
    blocks = spans(log.starts, BLOCK_EVENTS)

    def search(span: tuple[int, int], rng: np.random.Generator) -> None:
        seen = observed.between(*span)
        anchors = np.full(len(seen.order), UNKNOWN) if job.anchors is None else job.anchors[seen.order]
        grouping = Grouping(np.unique(log.account[seen.order], return_inverse=True)[1], seen.link, anchors)
        label = np.zeros(len(seen.order), np.int64)
        if job.start_labels is not None:
            label = grouping.impose(label, job.start_labels[seen.order])
        elif seen.popularity is None:
            label = grouping.cut_at_gaps(seen.time, PERIODS)
        label = grouping.impose(label, anchors)
        if job.start_labels is None and seen.popularity is not None:
            label = search_habits(grouping, log.item[seen.order], seen, label, values, rng)
        person[seen.order] = label

    mine = slice(processes.rank, None, processes.size)
    list(pool.map(search, blocks[mine], rng.spawn(len(blocks))[mine]))
    return processes.total(person)
