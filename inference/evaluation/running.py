"""The held-out likelihood of single draws, to watch while a method runs."""

import numpy as np

from ...data.baskets import count_pairs
from ...models.persons.evidence import Evidence
from ..draws import Draw
from ..job import Job
from ..posterior import Draws, Labelling, Posterior
from ..prediction.scoring import PersonScorer
from ..repeats import COMMON_REPEATS, repeat_share
from .held_out import next_item_queries
from .metrics import is_repeat

MOST_EVENTS = 2000


class HeldOutScore:
    """log p(item | account, time, visit so far) of a job's held-out events, in total.

    Of many, a fixed sample is scored and scaled up. Where repeats are rare, it is the chance among the items
    that the account has not had, as in `compare`. Else a draw would lose by fitting what is never listed.
    """

    def __init__(self, job: Job, evidence: Evidence) -> None:
        assert job.held_out is not None
        self.log, self.evidence, self.events = job.log, evidence, len(job.held_out)
        self.queries, asked = next_item_queries(job.held_out, MOST_EVENTS)
        self.targets, self.observed = job.held_out.item[asked], evidence.observe(job.log)
        self.labelling = Labelling.of_one_person(job.log)
        self.new = ~is_repeat(job.log, self.queries.account, self.targets)
        self.had = None
        if repeat_share(job.log) < COMMON_REPEATS and self.new.any():
            accounts, self.asker = np.unique(self.queries.account, return_inverse=True)
            pairs = count_pairs(job.log.account, job.log.item, (len(job.log.accounts), len(job.log.items)))
            self.had = pairs[accounts].sign()

    def __call__(self, draw: Draw) -> float:
        scorer = PersonScorer(
            self.log, Posterior(self.evidence, Draws.of(self.log, [[draw]]), self.labelling), self.observed
        )
        log_p = scorer.log_probabilities(self.queries, self.targets)
        if self.had is not None and not scorer.has_repeats:
            left = np.maximum(1 - self.had @ scorer.item_table, 1e-6)[self.asker]  # [query, topic]
            log_p = (log_p - np.log((scorer.topic_mixture(self.queries) * left).sum(axis=1)))[self.new]
        return float(log_p.mean() * self.events)
