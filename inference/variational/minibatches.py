"""A log's accounts dealt into minibatches of one shape, each with a hint for its sites."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import numpy as np

from ...data.baskets import gather
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.batch import Batch, pad_alike, same_shape
from ...models.persons.component import Hint
from ...models.persons.evidence import Evidence, Observed, accounts_of
from ..data_parallel import ONE_REPLICA, Replicas
from .guess import Guess
from .sites import Minibatch

MOST_WEIGHT = 100  # of a hyperparameter's hint, which may be far off however large the log


class Share(NamedTuple):
    """The accounts of one minibatch."""

    accounts: np.ndarray  # in the whole log
    events: np.ndarray  # likewise
    log: EventLog
    observed: Observed


@dataclass(frozen=True, eq=False)
class Division:
    log: EventLog
    evidence: Evidence
    anchors: np.ndarray | None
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
        for number in range(count):  # dealt back and forth, which evens the totals
            accounts = np.flatnonzero(np.minimum(turn, 2 * count - 1 - turn) == number)
            events = gather(log.starts, accounts)[1]
            own = accounts_of(log, accounts, events)
            shares.append(
                Share(
                    accounts, events, own, evidence.observe(own, None if anchors is None else anchors[events])
                )
            )
        return cls(log, evidence, anchors, shares)

    def minibatches(self, guess: Guess, persons: int, replicas: Replicas = ONE_REPLICA) -> list[Minibatch]:
        """With room for `persons`, and dealt to the `replicas`."""
        log, topics = self.log, self.evidence.tastes.topics
        width = int(2 ** np.clip(np.round(np.log2(len(log) / len(log.accounts) / 4)), 2, 5))
        topic_items, batches, hints = np.zeros((topics, len(log.items)), np.float32), [], []
        for share in self.shares:
            observed, drawn = share.observed, share.events[share.observed.drawn]
            np.add.at(topic_items, (guess.topic[drawn], log.item[drawn]), 1)
            batch = Batch.of(share.log, self.evidence, observed, persons, width)
            start = observed.per_unit(guess.label[share.events])
            pinned = self.anchors is not None and observed.per_unit(self.anchors[share.events]) != UNKNOWN
            batches.append(replace(batch, start=start, known=np.where(pinned, start, UNKNOWN)))
            hints.append(self._hints(share, guess, start, persons))
        batches, structure = same_shape(batches), jax.tree.structure(hints[0])
        columns = [pad_alike(each, 0) for each in zip(*map(jax.tree.leaves, hints), strict=True)]
        hints = [jax.tree.unflatten(structure, each) for each in zip(*columns, strict=True)]

        weight = float(min(len(log.accounts), MOST_WEIGHT))
        shared = {name: Hint(value, weight) for name, value in guess.values.items()} | {
            "topic_items": Hint(topic_items)
        }
        shared, made = replicas.shard([shared] * len(replicas.mine)), []
        for first in range(0, len(batches), len(replicas)):
            own = []
            for number in (first + place for place in replicas.mine):
                real = np.arange(batches[number].accounts) < len(self.shares[number].accounts)
                own.append(Minibatch(batches[number], hints[number], real, number, len(batches)))
            dealt = replicas.shard(own)
            made.append(dealt._replace(hints=shared | dealt.hints))
        return made

    def _hints(self, share: Share, guess: Guess, person: np.ndarray, persons: int) -> dict[str, Hint]:
        tastes, drawn = self.evidence.tastes, share.events[share.observed.drawn]
        counts = np.zeros((len(share.accounts), persons, tastes.topics), np.float32)
        np.add.at(
            counts, (share.log.account[share.observed.drawn], guess.label[drawn], guess.topic[drawn]), 1
        )
        hints = {tastes.name: Hint(counts)}
        for component in self.evidence.components:
            if component is not tastes:
                tables = share.observed.tables[component.name]
                hints |= component.hints(
                    tables, [each.by_person(person, persons) for each in tables], guess.values
                )
        return hints
