"""The held-out likelihood of single draws, to watch while a method runs."""

from dataclasses import asdict

import numpy as np

from ...models.persons.draws import Draw
from ...models.persons.observed import Calendar
from ...models.persons.scoring import PersonScorer
from ...models.persons.stored import arrays_of
from ...models.persons.tallies import habit_arrays
from ..job import Job
from .held_out import next_item_queries

MOST_EVENTS = 2000


class HeldOutScore:
    """log p(item | account, time, visit so far) of a job's held-out events, in total.

    Of many, a fixed sample is scored and scaled up.
    """

    def __init__(self, job: Job) -> None:
        assert job.held_out is not None
        self.log, self.settings, self.events = job.log, asdict(job.settings), len(job.held_out)
        self.queries, asked = next_item_queries(job.held_out, MOST_EVENTS)
        self.targets, calendar = job.held_out.item[asked], Calendar.of(job.log)
        self.arrays = habit_arrays(job.log, self.settings, bool(self.settings.get("own_items")))
        self.arrays["calendar"] = np.array([calendar.center, calendar.scale])

    def __call__(self, draw: Draw) -> float:
        scorer = PersonScorer(self.log, self.arrays | arrays_of(self.log, [[draw]]), self.settings)
        return float(scorer.log_probabilities(self.queries, self.targets).mean() * self.events)
