"""Who may be making a query, in every kept draw, and how likely each of them is."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ...data.baskets import gather, padded
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models.persons.categorical import OwnItems
from ...models.persons.component import Readings
from ...models.persons.evidence import Observed
from ...models.persons.groups import owners, starts_of
from ...models.persons.own import OwnEvidence, edits_of
from ..posterior import Posterior
from .tallies import Neighbours, OwnCounts, Slots, Statistics

if TYPE_CHECKING:
    from .edited import EditedLikelihood, Pairs

VISIT_ITEMS = 20  # the newest items of a visit that are read
TINY = 1e-30
MOST_COPIED = 1 << 25  # bytes of topics
RARE_RETURNS = 0.02  # under this share of events, returns are stray duplicates


@dataclass(frozen=True, eq=False)
class Weighed:
    """Pairs of a query and a candidate. Query `q` has the pairs `starts[q]:starts[q + 1]`."""

    starts: np.ndarray
    query: np.ndarray  # [pair]
    row: np.ndarray  # [pair]
    weight: np.ndarray  # [pair], summing to 1 for each query
    tastes: np.ndarray  # [taste, topic]
    taste: np.ndarray  # [pair], the candidate's topic weights once the visit so far is counted
    pairs: "Pairs | None" = None  # as an edited likelihood takes them


class Candidates:
    """The rows of the kept draws, then a newcomer for each draw, then the population for each draw.

    An account's candidates are its own rows and the newcomers. An unknown account has the population.
    """

    def __init__(self, log: EventLog, posterior: Posterior, observed: Observed | None = None) -> None:
        posterior.evidence.require_code("queries")
        self.log, self.posterior, self.kept, self._observed = log, posterior, posterior.draws, observed
        self.edits = edits_of(posterior.evidence)
        sizes, self.draws = self.kept.sizes, len(self.kept)
        self.cell = owners(self.kept.row_starts)  # each row's account and draw
        self.rows = len(self.cell)
        self.draw = np.concatenate([self.cell % self.draws, np.tile(np.arange(self.draws), 2)])

        left = 1 - np.bincount(self.cell, self.kept.weight, sizes.size)
        has_newcomer = left > 1e-6
        cell_slots = starts_of(np.append(sizes.ravel() + has_newcomer, np.ones(self.draws, int)))
        row, weight = np.empty(cell_slots[-1], np.int64), np.ones(cell_slots[-1])
        own = np.arange(self.rows) + (cell_slots[: sizes.size] - self.kept.row_starts[:-1])[self.cell]
        row[own], weight[own] = np.arange(self.rows), self.kept.weight
        new = np.flatnonzero(has_newcomer)
        row[cell_slots[new + 1] - 1], weight[cell_slots[new + 1] - 1] = (
            self.rows + new % self.draws,
            left[new],
        )
        row[-self.draws :] = self.rows + self.draws + np.arange(self.draws)
        starts = cell_slots[:: self.draws]
        self.slots = Slots(
            starts, cell_slots[:-1].reshape(-1, self.draws) - starts[:-1, None], row, self.draw[row]
        )
        self.slot_prior = np.log(np.maximum(weight, TINY))

    def weigh(self, queries: Queries) -> Weighed:
        """Eq. 11's weights, with the newcomer's, given all that each query says.

        They are normalised over all draws together, since p(item | time) = E p(item, time) / E p(time).
        """
        starts, slots = gather(self.slots.starts, queries.account % len(self.slots.first))  # unknown is last
        query, row = owners(starts), self.slots.row[slots]
        belief, seating, predictives, laid_out = (
            self.slot_prior[slots],
            self.posterior.evidence.seating,
            {},
            None,
        )
        if seating:
            place, readings = np.arange(len(row)) - starts[query], Readings.of_queries(queries)
            predictives = {
                each.component.name: each.log_predictive(queries.account, readings, query, place, slots)
                for each in self.statistics
            }
        if self.edits.likelihood:
            from .edited import Pairs

            predictives = {name: each + 0 * belief for name, each in predictives.items()}
            predictives |= {seating.name: belief} if seating else {}
            laid_out = Pairs(
                self._first_pairs(queries.account, starts), row, predictives, self.topic_weights, row
            )
            belief = self.edited.log_weights(queries, laid_out, VISIT_ITEMS)
        else:
            for each in predictives.values():
                belief += each
        if seating and self.neighbours:
            asker, event, log_odds = self.neighbours.around(queries)
            pairs = self._first_pairs(queries.account, starts)[asker] + self.kept.labels[event]
            belief += np.bincount(pairs.ravel(), log_odds.repeat(self.draws), len(row))
        if np.count_nonzero(queries.person != UNKNOWN):
            pairs = np.flatnonzero((queries.person[query] != UNKNOWN) & (queries.account[query] != UNKNOWN))
            cell_starts, shared = self.overlaps
            cells = np.minimum(cell_starts[row[pairs]] + queries.person[query[pairs]], len(shared) - 1)
            belief[pairs] = np.log(shared[cells] + TINY)
        tastes, taste = self.topic_weights, row
        if len(queries.items):
            weighed = belief.copy() if self.edits.items else belief  # an edited likelihood has weighed it
            tastes, taste = self._add_visit(weighed, queries, starts, row), np.arange(len(row))
        weight = np.exp(belief - np.maximum.reduceat(belief, starts[:-1])[query])
        weight /= np.bincount(query, weight)[query]
        return Weighed(
            starts,
            query,
            row,
            weight,
            tastes,
            taste,
            laid_out and laid_out._replace(tastes=tastes, taste=taste),
        )

    @cached_property
    def edited(self) -> "EditedLikelihood":
        from .edited import EditedLikelihood

        assert isinstance(self.posterior.evidence, OwnEvidence)
        return EditedLikelihood(self.log, self.posterior.evidence, self.kept)

    def _first_pairs(self, account: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """[query, draw]: the pair that holds the account's first person."""
        return self.slots.first.take(account, 0) + starts[:-1, None]

    def _add_visit(
        self, belief: np.ndarray, queries: Queries, starts: np.ndarray, row: np.ndarray
    ) -> np.ndarray:
        """Add the log-likelihood of the visit, each item given those before, and return the new tastes."""
        sizes = queries.starts[1:] - queries.starts[:-1]
        visits = padded(queries.starts, queries.items, min(max(sizes.tolist()), VISIT_ITEMS)).T
        step, asker = (visits != UNKNOWN).nonzero()
        inner, pairs = gather(starts, asker)
        topics, share, rest = self.item_sources(
            queries.account[asker], visits[step, asker], inner, row[pairs]
        )
        strength = self.strengths[row]
        counts = self.topic_weights.take(row, axis=0) * strength[:, None]
        chances = np.empty(len(pairs), np.float32)
        for first, last in pairwise(inner[step.searchsorted(np.arange(len(visits) + 1))].tolist()):
            # A Pólya urn's step, with the item's topic counted by its posterior probabilities.
            part, these = slice(first, last), pairs[first:last] if last - first < len(row) else slice(None)
            joint, scale = self._topics_at(topics[part]), share[part] / strength[these]
            joint *= counts[these]
            from_topics = np.einsum("pt->p", joint) * scale
            chance = chances[part] = from_topics + rest[part]
            joint *= (scale / chance)[:, None]
            counts[these] += joint
            strength[these] += from_topics / chance
        belief += np.bincount(pairs, np.log(chances, dtype=float), len(row))
        counts /= strength[:, None]
        if np.count_nonzero(sizes) < len(sizes):
            # A query with no visit must get the very bits that it would get alone.
            idle = (sizes == 0).repeat(starts[1:] - starts[:-1])
            counts[idle] = self.topic_weights[row[idle]]
        return counts

    def item_sources(
        self, account: np.ndarray, item: np.ndarray, starts: np.ndarray, row: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each query's item may come from, for each pair.

        These are its draw and item as an index of `item_topics`, the chance that an event comes from a topic,
        and the chance that it comes from elsewhere and is this item.
        """
        listed = item.repeat(starts[1:] - starts[:-1])
        topics = self.draw[row] * len(self.log.items) + listed
        if not self.return_share:
            return topics, np.ones(len(row), np.float32), np.full(len(row), TINY, np.float32)
        own = self.own_shares[row]
        made = self.own_counts.per_pair(account, item, self._first_pairs(account, starts), len(row))
        return topics, 1 - own, (own * made / np.maximum(self.events[row], 1) + TINY).astype(np.float32)

    def item_chances(self, account: np.ndarray, item: np.ndarray, weighed: Weighed) -> np.ndarray:
        """Each pair's probability of its query's item."""
        topics, share, rest = self.item_sources(account, item, weighed.starts, weighed.row)
        return share * np.einsum("pt,pt->p", weighed.tastes[weighed.taste], self._topics_at(topics)) + rest

    @cached_property
    def return_share(self) -> float:
        """The share of events that go back to an item, in a model whose returns draw no topic; or else 0."""
        if self.posterior.evidence.tastes.returns or not len(self.log):
            return 0.0
        share = 1 - self.own_counts.pairs / len(self.log)
        return share if share >= RARE_RETURNS else 0.0

    @cached_property
    def own_shares(self) -> np.ndarray:
        """[candidate]: the chance that an event is one of their own items, and not from a topic."""
        return (self.return_share * self.events / (self.events + 1)).astype(np.float32)

    @cached_property
    def _alpha(self) -> np.ndarray:
        """[draw, topic]"""
        topics = self.kept.tastes.shape[1]
        return self.kept.hyperparameters["alpha"].reshape(self.draws, -1) * np.ones(topics)

    @cached_property
    def topic_weights(self) -> np.ndarray:
        """[candidate, topic]. The population weighs persons by their events."""
        events = self.kept.weight * np.diff(self.log.starts)[self.cell // self.draws] + TINY
        parts = (events.astype(np.float32), self.draw[: self.rows], np.arange(self.rows + 1))
        population = np.asarray(sparse.csc_array(parts, shape=(self.draws, self.rows)) @ self.kept.tastes)
        others = [each / each.sum(axis=1, keepdims=True) for each in (self._alpha, population)]
        return np.concatenate([self.kept.tastes, *others], dtype=np.float32)

    @cached_property
    def strengths(self) -> np.ndarray:
        """How many events each candidate's topic weights are worth. A true draw does not move."""
        known = np.full(self.rows, 1e9) if self.kept.taste_strength is None else self.kept.taste_strength
        return np.concatenate([known, np.tile(self._alpha.sum(axis=1), 2)], dtype=np.float32)

    @cached_property
    def item_topics(self) -> np.ndarray:
        """[draw, item, topic]. A copy is quicker to read, but a large one is not worth its memory."""
        table = self.kept.topic_items.transpose(0, 2, 1)
        return table if table.nbytes > MOST_COPIED else np.ascontiguousarray(table)

    def _topics_at(self, places: np.ndarray) -> np.ndarray:
        """[place, topic], from places among the draws and items of `item_topics`."""
        table = self.item_topics
        if table.flags.c_contiguous:
            return table.reshape(-1, table.shape[2]).take(places, axis=0)
        return np.ascontiguousarray(table[np.divmod(places, table.shape[1])])

    @cached_property
    def overlaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Starts and counts: candidate `c` shares `counts[starts[c] + p]` events with labelled person `p`."""
        widths = np.diff(self.posterior.labelling.starts)[self.cell // self.draws]
        starts = starts_of(np.pad(widths, (0, 2 * self.draws)))
        counts = np.zeros(starts[-1] + 1, np.float32)  # the last is for candidates who have no events
        for draw in range(self.draws):
            np.add.at(
                counts,
                starts[self.kept.event_rows(self.log, draw)] + self.posterior.labelling.label,
                np.float32(1),
            )
        return starts, counts

    @cached_property
    def events(self) -> np.ndarray:
        """[candidate] events made."""
        counts = (
            np.bincount(self.kept.event_rows(self.log, draw), minlength=len(self.draw))
            for draw in range(self.draws)
        )
        return sum(counts, np.zeros(len(self.draw)))

    @cached_property
    def own_counts(self) -> OwnCounts:
        return OwnCounts(self.log, self.kept.labels)

    @cached_property
    def statistics(self) -> list[Statistics]:
        evidence = self.posterior.evidence
        observed = self._observed or evidence.observe(self.log, self.posterior.labelling.label)
        labels = np.empty((observed.units, self.draws), self.kept.labels.dtype)
        labels[observed.unit] = self.kept.labels
        return [
            Statistics(each, observed.tables[each.name], labels, self.kept, self.slots)
            for each in evidence.components
            if each not in (evidence.seating, evidence.tastes, evidence.find(OwnItems))
            and each.name not in self.edits.replaced
        ]

    @cached_property
    def neighbours(self) -> Neighbours | None:
        evidence = self.posterior.evidence
        return (
            Neighbours(self.log, evidence.sittings, evidence.ties)
            if evidence.sittings and len(self.log)
            else None
        )
