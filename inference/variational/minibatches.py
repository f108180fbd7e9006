"""A log's accounts dealt into minibatches of one shape, each with a hint for its sites."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from scipy import sparse

from ...data.baskets import gather
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.batch import Batch, same_shape
from ...models.persons.component import Hint, Values
from ...models.persons.evidence import Evidence, Observed, accounts_of
from ...models.persons.groups import owners
from ...models.persons.own import edits_of
from ..data_parallel import ONE_REPLICA, Replicas
from .guess import Guess
from .sites import Minibatch, Start

MOST_WEIGHT = 100  # of a hyperparameter's hint, which may be far off however large the log
TOPIC_ROUNDS = 3  # of EM for a person's topic counts


@dataclass(frozen=True, eq=False)
class Share:
    """The accounts of one minibatch. Beliefs are [unit, person]."""

    accounts: np.ndarray  # in the whole log
    events: np.ndarray  # likewise
    log: EventLog
    evidence: Evidence
    observed: Observed
    batch: Batch  # without padding, or room for persons
    pinned: np.ndarray  # [unit]: whether an anchor names its person

    @cached_property
    def account(self) -> np.ndarray:
        """[unit]"""
        return owners(self.observed.starts)

    def by_account(self, beliefs: np.ndarray) -> np.ndarray:
        """[account, person]"""
        return np.add.reduceat(beliefs, self.observed.starts[:-1], dtype=float)

    def largest_first(self, beliefs: np.ndarray) -> np.ndarray:
        """Persons in the order that stick-breaking expects. One who is no unit's likeliest is closed."""
        sizes = self.by_account(beliefs) * (
            self.by_account(beliefs == beliefs.max(axis=1, keepdims=True)) > 0
        )
        beliefs = beliefs * (sizes > 0)[self.account]
        order = np.argsort(-sizes, axis=1, kind="stable")[self.account]
        return np.take_along_axis(beliefs, order, axis=1) / beliefs.sum(axis=1, keepdims=True)

    def start(self, beliefs: np.ndarray, topic_counts: np.ndarray, values: Values) -> Start:
        """Each site at its conjugate posterior, given beliefs. A unit with none is in no one's statistics."""
        hints = {self.evidence.tastes.name: Hint(topic_counts)}
        for component in self.evidence.components:
            if component is not self.evidence.tastes:
                sums = [
                    np.array([each @ beliefs for each in table]) for table in self._amounts[component.name]
                ]
                hints |= component.hints(self.observed.tables[component.name], sums, values)
        person = beliefs.argmax(axis=1)
        return Start(
            hints,
            self.by_account(beliefs),
            person,
            np.where(self.pinned, person, UNKNOWN),
            beliefs.any(axis=1),
        )

    def topic_chances(self, topic_items: np.ndarray) -> np.ndarray:
        """[row, slot, topic]: the chances of the items that draw topics."""
        return topic_items.T[self.batch.rows.item]

    def topic_counts(self, beliefs: np.ndarray, chances: np.ndarray, alpha: float) -> np.ndarray:
        """[account, person, topic]: the expected counts, given beliefs and `topic_chances`."""
        rows = self.batch.rows
        own = np.vstack([beliefs, 0 * beliefs[:1]])[np.minimum(rows.unit, len(beliefs))].swapaxes(1, 2)
        counts = np.zeros((len(self.accounts), beliefs.shape[1], chances.shape[2]), np.float32)
        places = (rows.account, np.arange(len(own)))
        totals: Any = sparse.csr_array((np.ones(len(own), np.float32), places), shape=(len(counts), len(own)))
        for _ in range(TOPIC_ROUNDS):
            tastes = (counts + np.float32(alpha))[rows.account]
            by_row = tastes * (own / (tastes @ chances.swapaxes(1, 2) + 1e-20) @ chances)
            counts = (totals @ by_row.reshape(len(own), counts[0].size)).reshape(counts.shape)
        return counts

    @cached_property
    def _amounts(self) -> dict[str, list[list[Any]]]:
        """By component, table and sum: what each unit adds to each cell, as [cell, unit]."""
        return {
            name: [
                [
                    sparse.csr_array(
                        (each, (table.cell, table.unit)), shape=(len(table.keys), len(self.account))
                    )
                    for each in table.amounts
                ]
                for table in tables
            ]
            for name, tables in self.observed.tables.items()
            if name != self.evidence.tastes.name
        }


@dataclass(frozen=True, eq=False)
class Division:
    log: EventLog
    evidence: Evidence
    shares: list[Share]

    @classmethod
    def of(
        cls,
        log: EventLog,
        evidence: Evidence,
        anchors: np.ndarray | None,
        batch_events: int | None = None,
        devices: int = 1,
    ) -> Self:
        """Shares of about `batch_events` events, or one for the whole log; as many for each of `devices`."""
        lengths = np.diff(log.starts)
        # No more shares than the longest account allows, or the others would be mostly padding.
        count = int(np.clip(round(len(log) / (batch_events or len(log))), 1, len(log) // lengths.max()))
        count, shares = max(count // devices, 1) * devices, []
        turn = np.argsort(np.argsort(-lengths, kind="stable")) % (2 * count)
        width = int(2 ** np.clip(np.round(np.log2(len(log) / len(log.accounts) / 4)), 2, 5))
        for number in range(count):  # dealt back and forth, which evens the totals
            accounts = np.flatnonzero(np.minimum(turn, 2 * count - 1 - turn) == number)
            events = gather(log.starts, accounts)[1]
            own = accounts_of(log, accounts, events)
            known = np.full(len(events), UNKNOWN) if anchors is None else anchors[events]
            observed = evidence.observe(own, None if anchors is None else known)
            batch, pinned = Batch.of(own, evidence, observed, 1, width), observed.per_unit(known) != UNKNOWN
            shares.append(Share(accounts, events, own, evidence, observed, batch, pinned))
        return cls(log, evidence, shares)

    def minibatches(self, guess: Guess, persons: int, replicas: Replicas = ONE_REPLICA) -> list[Minibatch]:
        """With room for `persons`, and dealt to the `replicas`."""
        log, topics = self.log, self.evidence.tastes.topics
        topic_items, starts = np.zeros((topics, len(log.items)), np.float32), []
        for share in self.shares:
            observed, drawn = share.observed, share.events[share.observed.drawn]
            np.add.at(topic_items, (guess.topic[drawn], log.item[drawn]), 1)
            counts = np.zeros((len(share.accounts), persons, topics), np.float32)
            np.add.at(counts, (share.log.account[observed.drawn], guess.label[drawn], guess.topic[drawn]), 1)
            beliefs = np.eye(persons)[observed.per_unit(guess.label[share.events])]
            starts.append(share.start(beliefs, counts, guess.values))
        edits = edits_of(self.evidence)
        kept = (*edits.of_persons, *(name for name, *_ in edits.of_cells))
        batches = same_shape([replace(share.batch, persons=persons, kept=kept) for share in self.shares])
        shapes = jax.tree.map(lambda *each: np.max([one.shape for one in each], axis=0, initial=1), *starts)

        weight = float(min(len(log.accounts), MOST_WEIGHT))
        shared = {name: Hint(value, weight) for name, value in guess.values.items()} | {
            "topic_items": Hint(topic_items)
        }
        shared, made = replicas.shard([shared] * len(replicas.mine)), []
        for first in range(0, len(batches), len(replicas)):
            own = []
            for number in (first + place for place in replicas.mine):
                share, batch = self.shares[number], batches[number]
                real = np.arange(batch.accounts) < len(share.accounts)
                account = np.pad(
                    share.account, (0, len(batch.present) - len(share.account)), constant_values=UNKNOWN
                )
                own.append(
                    Minibatch(batch, {}, starts[number].padded(shapes), account, real, number, len(batches))
                )
            made.append(replicas.shard(own)._replace(shared_hints=shared))
        return made
