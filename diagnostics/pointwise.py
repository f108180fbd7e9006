"""The pointwise likelihood for leave-one-out, and its predictive.

A point is one of an account's items: which item it was, given that the account had no other event with it.
Every model of persons has that datum, whatever else it reads, and a return to it cannot give it away.

The likelihood of a point is conditional on the other events' persons and topics. Its own person and topic,
and the Dirichlet weights, are summed out. Any such conditional has p(point | the rest) as its harmonic mean
over the posterior, and this one varies little enough for importance sampling.

An account that has had every item, as a log's only one has, would leave no choice. Then a point is an event.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from ..data.events import EventLog
from ..data.vocabulary import UNKNOWN
from ..inference.draws import Draw
from ..inference.parameters import dirichlet
from ..models.persons.categorical import OwnItems, in_all_bins, in_bin
from ..models.persons.component import Power, Readings, Table, Values, cell_keys
from ..models.persons.evidence import Evidence, Observed
from ..models.persons.groups import numbered, owners, places, ranks
from ..models.persons.seating import opening
from ..models.scorer import Arrays

HELD = 1e8  # the strength of a Dirichlet that stands for weights which cannot be summed out
TINY = 1e-30
MOST_RETURNS = 30  # of a point that are weighed. With more, all weight would fall on one draw


class Scored(NamedTuple):
    """Log-likelihoods [draw, point]."""

    first: np.ndarray
    returns: np.ndarray  # given the first, in a model whose returns draw topics too

    def left_out(self) -> np.ndarray:
        """`first`, moved so that its harmonic mean is that over the posterior without the point's returns.

        They have pulled the other events' topics towards their own, and importance weights undo that.
        """
        weighed = logsumexp(-self.returns, axis=0) - logsumexp(-self.returns - self.first, axis=0)
        return self.first + (weighed - (np.log(len(self.first)) - logsumexp(-self.first, axis=0)))


@dataclass(frozen=True, eq=False)
class Points:
    """The points of some accounts of a fit."""

    log: EventLog
    evidence: Evidence
    observed: Observed
    pinned: np.ndarray  # [unit]: whether its person was given to the fit
    is_whole: bool  # whether the fit has no other accounts
    overridden: frozenset[str]  # the sites whose conjugate priors were replaced
    width: int  # more than any account's persons in any draw
    edited: Callable[[Draw, Arrays, np.random.Generator], np.ndarray] | None = None  # as `OwnSites.scores`
    by_event: bool = False  # then `evidence` is `blind_to_items`

    @cached_property
    def of_event(self) -> np.ndarray:
        return np.arange(len(self.log)) if self.by_event else self._pair

    @cached_property
    def _pair(self) -> np.ndarray:
        return numbered(self.log.account, self.log.item)[0]

    @cached_property
    def return_share(self) -> float:
        """The chance that a point goes back to one of its person's items, and so draws no topic."""
        goes_back = self.by_event and not self.evidence.tastes.returns
        return 1 - (self._pair.max() + 1) / len(self.log) if goes_back else 0.0

    @cached_property
    def event(self) -> np.ndarray:
        """[point]: its first."""
        return np.unique(self.of_event, return_index=True)[1]

    @cached_property
    def items(self) -> np.ndarray:
        """The items that the accounts have. All others share one more column."""
        return np.unique(self.log.item)

    @cached_property
    def column(self) -> np.ndarray:
        """[event]"""
        return self.items.searchsorted(self.log.item)

    @cached_property
    def had(self) -> sparse.csr_array:
        """[account, column]: the items that no other point can be."""
        event = self.event[:0] if self.by_event else self.event
        at = (self.log.account[event], self.column[event])
        return sparse.csr_array((np.ones(len(event)), at), (len(self.log.accounts), len(self.items) + 1))

    def log_likelihoods(self, draw: Draw, count: int, rng: np.random.Generator) -> Scored:
        """A draw keeps no event's topic, so each of `count` rows draws them anew from its weights."""
        drawn, values, topics = self.observed.drawn, draw.hyperparameters, self.evidence.tastes.topics
        label = places(draw.person_account)[draw.event_person]
        person, width = self.observed.per_unit(label), self.width
        scores = self._person_scores(draw, person, rng)[self.observed.unit[self.event]]
        scores, topic_items = (
            scores - self._own_item_scores(person, values),
            lumped(draw.topic_items, self.items),
        )
        tastes = np.full((len(self.log.accounts), width, topics), float(np.mean(values["alpha"])))
        if "topic_weights" in self.overridden:
            tastes[:] = HELD * draw.tastes.mean(axis=0) + TINY
            tastes[draw.person_account, places(draw.person_account)] = HELD * draw.tastes + TINY
        items, found = self._item_masses(draw, topic_items), np.empty((count, 2, len(self.event)))
        for row in found:
            chances = dirichlet(draw.tastes, draw.taste_strength, rng)[draw.event_person[drawn]]
            chances = chances * dirichlet(topic_items, draw.topic_strength, rng).T[self.column[drawn]]
            row[:] = self._given_topics(label, person, scores, _pick(chances, rng), tastes, items)
        first = self._with_returns(found[:, 0], label, scores) if self.return_share else found[:, 0]
        return Scored(first, found[:, 1])

    def _with_returns(self, from_topics: np.ndarray, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """As in a query, a return is to the item of any other event of whoever made it."""
        is_own = label[:, None] == np.arange(self.width)
        same, events = (
            _counts((group, label), (group.max() + 1, self.width))[group] - is_own
            for group in (self._pair, self.log.account)
        )
        returning = self.return_share * softmax(scores, axis=1) * (events > 0)
        again = (returning * same / np.maximum(events, 1)).sum(axis=1)
        return np.log(again + (1 - returning.sum(axis=1)) * np.exp(from_topics))

    def predictions(self, draw: Draw, count: int, rng: np.random.Generator) -> np.ndarray:
        """[count, point]: an item that its person might have had in its place."""
        person, item = draw.event_person[self.event], self.log.item[self.event]
        found = np.tile(item, (count, 1))
        for own, taste in enumerate(draw.tastes):
            points, chances = np.flatnonzero(person == own), (taste @ draw.topic_items).astype(float)
            if self.return_share:
                made = np.bincount(item[points], minlength=len(chances)) / len(points)
                chances += self.return_share * (made - chances)
            same = chances[item[points]] * (not self.by_event)
            chances[self.items[self.had[[draw.person_account[own]]].indices]] = 0
            running = chances.cumsum()
            mass = rng.random((count, len(points))) * (running[-1] + same)
            found[:, points] = np.where(mass < running[-1], running.searchsorted(mass, "right"), item[points])
        return found

    def _person_scores(self, draw: Draw, person: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[unit, person]: the log odds on who made each unit, given the others, from all but its items."""
        observed, account = self.observed, owners(self.observed.starts)
        width, values = self.width, draw.hyperparameters
        is_own = person[:, None] == np.arange(width)
        if self.evidence.seating is None:
            return np.where(is_own, 0.0, -np.inf)
        members = np.zeros((len(self.log.accounts), width))
        np.add.at(members, (account, person), 1)
        taken, seats = members[account] > is_own, observed.tables[self.evidence.seating.name][0]
        is_new = ~taken & ((~taken).cumsum(axis=1) == 1)
        concentration = values["concentration"] * seats.by_account(seats.base)[account]
        predictives: dict[str, Any] = {
            name: sum(_unit_scores(table, person, width, values) for table in tables)
            for name, tables in observed.tables.items()
            if name != self.evidence.tastes.name
        }
        openings = opening(concentration, values["discount"], taken.sum(axis=1))
        predictives[self.evidence.seating.name] += is_new * openings[:, None]
        scores = self.edited(draw, predictives, rng) if self.edited else sum(predictives.values())
        scores = scores + observed.ties @ is_own.astype(float)
        return np.where(np.where(self.pinned[:, None], is_own, taken | is_new), scores, -np.inf)

    def _own_item_scores(self, person: np.ndarray, values: Values) -> np.ndarray | float:
        """[event, person]: what an event's own item adds to its unit's scores, where it is the point."""
        if not self.by_event or (component := self.evidence.find(OwnItems)) is None:
            return 0.0
        unit, total = self.observed.unit, 0.0
        entries = component.entries(Readings.of_events(self.log, self.event))
        for table, (bins, one) in zip(self.observed.tables[component.name], entries, strict=True):
            cell = table.keys.searchsorted(cell_keys(self.log.account, bins))
            in_unit = sparse.csr_array((table.amounts[0], (table.unit, table.cell)))[unit, cell][:, None]
            sums = table.by_person(person, self.width)[:, cell]
            sums = sums + in_unit * (person[unit, None] != np.arange(self.width)) - one
            total += table.term.predictive(
                np.maximum(sums, 0), one, table.base[cell, None], table.term.prior(values)
            )
        return total

    def _item_masses(self, draw: Draw, topic_items: np.ndarray) -> np.ndarray:
        """[topic, column]: each topic's Dirichlet without these accounts' events."""
        if "topic_items" in self.overridden or (draw.topic_strength is None and not self.is_whole):
            return HELD * topic_items + TINY
        prior = np.append(np.ones(len(self.items)), len(self.log.items) - len(self.items))
        prior = np.tile(np.mean(draw.hyperparameters["beta"]) * prior, (len(topic_items), 1))
        if self.is_whole or draw.topic_strength is None:
            return prior
        # The counts do not say whose they are, so each event takes back its likeliest share of them.
        counts, drawn = np.maximum(topic_items * draw.topic_strength[:, None] - prior, 0), self.observed.drawn
        shares = draw.tastes[draw.event_person[drawn]] * counts.T[self.column[drawn]] / draw.topic_strength
        own = np.zeros(counts.T.shape)
        np.add.at(own, self.column[drawn], shares / (shares.sum(axis=1, keepdims=True) + TINY))
        others, left = np.maximum(counts - own.T, 0), np.maximum(counts.sum(axis=0) - own.sum(axis=1), 0)
        return prior + others * left / (others.sum(axis=0) + TINY)

    def _given_topics(
        self,
        label: np.ndarray,
        person: np.ndarray,
        scores: np.ndarray,
        topic: np.ndarray,
        tastes: np.ndarray,
        items: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row of `Scored`, given the drawn events' `topic`. The Dirichlets are without their counts."""
        drawn, (_, width, topics), points = self.observed.drawn, tastes.shape, len(self.event)
        account, unit, column = (
            each[self.event] for each in (self.log.account, self.observed.unit, self.column)
        )
        point, made_by = self.of_event[drawn], label[drawn]
        tastes = tastes + _counts((self.log.account[drawn], made_by, topic), tastes.shape)
        items = items + _counts((topic, self.column[drawn]), items.shape)
        sizes = tastes.sum(axis=2)[account] - _counts((point, made_by), (points, width))
        left_out = _counts((point, topic), (points, topics))

        # The unit's other items go with it to whoever made it, and say who that was.
        is_inside, beside, is_other = (
            self.observed.unit[drawn] == unit[point],
            0,
            person[unit, None] != np.arange(width),
        )
        if np.bincount(self.observed.unit[drawn]).max() > 1:
            in_unit = _counts((self.observed.unit[drawn], topic), (len(person), topics))
            beside = in_unit[unit] - _counts((point[is_inside], topic[is_inside]), (points, topics))
            scores = scores + self._taste_scores(person, topic, tastes, in_unit)
            sizes += is_other * beside.sum(axis=1, keepdims=True)
        shares, rows = softmax(scores, axis=1) / sizes, account[:, None] * width + np.arange(width)
        mixing = sparse.csr_array(
            (shares.ravel(), rows.ravel(), np.arange(points + 1) * width), (points, tastes.size // topics)
        )
        weights = mixing @ tastes.reshape(-1, topics) + beside * (shares * is_other).sum(
            axis=1, keepdims=True
        )
        np.subtract.at(weights, (point, topic), shares[point, made_by])
        weights = np.maximum(weights, TINY)

        totals, this = items.sum(axis=1), np.maximum(items.T[column] - left_out, TINY)
        unseen = np.maximum(totals - self.had @ items.T, 0)[account]
        possible = totals - left_out if self.by_event else this + unseen
        weights /= totals - left_out
        first = np.log((weights * this).sum(axis=1) / (weights * possible).sum(axis=1))
        return first, self._of_returns(made_by, topic, tastes, this, totals - left_out)

    def _of_returns(
        self, made_by: np.ndarray, topic: np.ndarray, tastes: np.ndarray, this: np.ndarray, totals: np.ndarray
    ) -> np.ndarray:
        """[point]: the log predictive of its later events' item, each given those before it.

        `this` and `totals` [point, topic] are without its events. Each counts in the topics by their chances.
        """
        drawn, found = self.observed.drawn, np.zeros(len(this))
        point = self.of_event[drawn]
        if np.bincount(point).max(initial=0) < 2:
            return found
        maker, step = numbered(point, made_by)[0], ranks(point)
        own = np.empty((maker.max() + 1, tastes.shape[2]))
        own[maker] = tastes[self.log.account[drawn], made_by]
        own = np.maximum(own - _counts((maker, topic), own.shape), TINY)
        counted, variance = np.zeros_like(this), np.zeros_like(own)  # a person's count is the item's too
        for number in range(min(step.max(), MOST_RETURNS) + 1):
            at, who = point[step == number], maker[step == number]
            joint = (own[who] * (this[at] + counted[at]) + variance[who]) / (totals[at] + counted[at])
            chance = joint.sum(axis=1, keepdims=True)
            found[at] += (number > 0) * np.log(chance[:, 0] / own[who].sum(axis=1))
            shares = joint / chance
            own[who] += shares
            counted[at] += shares
            variance[who] += shares * (1 - shares)
        return found

    def _taste_scores(
        self, person: np.ndarray, topic: np.ndarray, tastes: np.ndarray, in_unit: np.ndarray
    ) -> np.ndarray:
        """[point, person]: the log predictive of the topics in its unit, but for its own."""
        account, (unit, used) = owners(self.observed.starts), in_unit.nonzero()
        is_own, sizes = person[:, None] == np.arange(tastes.shape[1]), in_unit.sum(axis=1, keepdims=True)

        def masses(unit: np.ndarray, topic: np.ndarray) -> np.ndarray:
            return np.maximum(
                tastes[account[unit], :, topic] - is_own[unit] * in_unit[unit, topic, None], TINY
            )

        totals = tastes.sum(axis=2)[account] - is_own * sizes
        scores = in_all_bins([0], [sizes], totals, [1])
        np.add.at(scores, unit, in_bin([0], [in_unit[unit, used, None]], masses(unit, used), [1]))
        drawn, scores = self.observed.drawn, scores[self.observed.unit[self.event]]
        is_first = drawn == self.event[self.of_event[drawn]]
        unit, topic = self.observed.unit[drawn[is_first]], topic[is_first]
        last = (masses(unit, topic) + (in_unit[unit, topic, None] - 1)) / (totals + (sizes - 1))[unit]
        scores[self.of_event[drawn[is_first]]] -= np.log(last)
        return scores


def blind_to_items(evidence: Evidence) -> Evidence:
    """Without the ties of runs, which would tell who made an event from its item.

    A return then picks its person as a first viewing does.
    """
    components = tuple(
        replace(each, power=Power(each.power.opening, each.power.going_on))
        if each is evidence.seating
        else each
        for each in evidence.components
    )
    return replace(evidence, components=components, ties=replace(evidence.ties, run=0, moved_run=0))


def lumped(topic_items: np.ndarray, items: np.ndarray) -> np.ndarray:
    """[topic, item + 1]: some items, and all the others together. Of a Dirichlet, that is one too."""
    others = np.ones(topic_items.shape[1], topic_items.dtype)
    others[items] = 0
    return np.column_stack([topic_items[:, items], topic_items @ others]).astype(float)


def _unit_scores(table: Table, person: np.ndarray, width: int, values: Values) -> np.ndarray:
    """[unit, person]: the log predictive of each unit's entries, given the other units'."""
    entry, unit = numbered(table.unit, table.cell)
    cell, amounts = np.full(len(unit), UNKNOWN), table.sums(entry, len(unit))[..., None]
    cell[entry] = table.cell
    sums = table.by_person(person, width)[:, cell] - amounts * (person[unit, None] == np.arange(width))
    scores = np.zeros((len(person), width))
    np.add.at(
        scores, unit, table.term.predictive(sums, amounts, table.base[cell, None], table.term.prior(values))
    )
    return scores


def _counts(at: tuple[np.ndarray, ...], shape: tuple[int, ...]) -> np.ndarray:
    return np.bincount(np.ravel_multi_index(at, shape), minlength=np.prod(shape)).reshape(shape)


def _pick(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column for each row."""
    running = chances.cumsum(axis=1)
    return (running[:, :-1] < running[:, -1:] * rng.random((len(running), 1))).sum(axis=1)
