"""The held-out likelihood of single draws, to watch while a method runs."""

from dataclasses import asdict

import numpy as np

from ...data.baskets import count_pairs
from ...models.persons.draws import Draw
from ...models.persons.observed import Calendar
from ...models.persons.scoring import PersonScorer
from ...models.persons.stored import arrays_of
from ...models.persons.tallies import habit_arrays
from ..job import Job
from ..repeats import COMMON_REPEATS, repeat_share
from .held_out import next_item_queries
from .metrics import is_repeat

MOST_EVENTS = 2000


class HeldOutScore:
    """log p(item | account, time, visit so far) of a job's held-out events, in total.

    Of many, a fixed sample is scored and scaled up. Where repeats are rare, it is the chance among the items
    that the account has not had, as in `compare`. Else a draw would lose by fitting what is never listed.
    """

    def __init__(self, job: Job) -> None:
        assert job.held_out is not None
        self.log, self.settings, self.events = job.log, asdict(job.settings), len(job.held_out)
        self.queries, asked = next_item_queries(job.held_out, MOST_EVENTS)
        self.targets, calendar = job.held_out.item[asked], Calendar.of(job.log)
        self.arrays = habit_arrays(job.log, self.settings, bool(self.settings.get("own_items")))
        self.arrays["calendar"] = np.array([calendar.center, calendar.scale])
        self.new = ~is_repeat(job.log, self.queries.account, self.targets)
        self.had = None
        if repeat_share(job.log) < COMMON_REPEATS and self.new.any():
            accounts, self.asker = np.unique(self.queries.account, return_inverse=True)
            pairs = count_pairs(job.log.account, job.log.item, (len(job.log.accounts), len(job.log.items)))
            self.had = pairs[accounts].sign()

    def __call__(self, draw: Draw) -> float:
        scorer = PersonScorer(self.log, self.arrays | arrays_of(self.log, [[draw]]), self.settings)
        log_p = scorer.log_probabilities(self.queries, self.targets)
        if self.had is not None and not scorer.has_repeats:
            left = np.maximum(1 - self.had @ scorer.item_table, 1e-6)[self.asker]  # [query, topic]
            log_p = (log_p - np.log((scorer.topic_mixture(self.queries) * left).sum(axis=1)))[self.new]
        return float(log_p.mean() * self.events)
