"""A model's batch with its conjugate sites summed out: the steps and the density, as functions JAX traces."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from ...data.vocabulary import UNKNOWN
from ...models.persons.arithmetic import log_rising
from ...models.persons.batch import Batch
from ...models.persons.component import Table, Term, Values, cell_keys
from ...models.persons.evidence import Evidence, Observed
from ...models.persons.groups import starts_of
from ...models.persons.seating import opening
from ...models.persons.tastes import ITEMS
from .accelerated import Lanes, by_step, person_pass, topic_passes


class Tallies(NamedTuple):
    """The sufficient statistics of a state."""

    items: Any  # [item, topic]
    tastes: Any  # [account, person, topic]
    members: Any  # [account, person]: units
    sums: dict[str, list[Any]]  # [sum, cell, person], for each table of the batch


class Collapsed:
    """A state is each unit's `person` and each drawn event's `topic`."""

    def __init__(self, batch: Batch, lanes: int) -> None:
        self.batch, self.evidence, units = batch, Evidence(batch.components), len(batch.present)
        row, slot = np.nonzero(np.asarray(batch.rows.unit) < units)
        self.item, self.unit = (np.asarray(each)[row, slot] for each in (batch.rows.item, batch.rows.unit))
        self.lanes, self.topics = min(lanes, len(row)), self.evidence.tastes.topics
        self.account = np.zeros(units, np.int32)  # of each unit
        self.account[self.unit] = batch.rows.account[row]
        if self.evidence.seating:
            (seats,) = batch.tables[self.evidence.seating.name]
            self.account[seats.unit] = seats.account[seats.cell]
            self.account, self.openness = np.maximum.accumulate(self.account), np.ones(batch.accounts)
            self.openness[seats.account] = seats.base
            self._lanes = Lanes.of(self.evidence, self._observed(), batch.known != UNKNOWN, self.openness)
            # Each event's place among the steps. Its topic's cell is known only when the step is traced.
            self._events = by_step(self._lanes.lane, self.unit, np.arange(len(row)), np.ones((1, len(row))))

    def _observed(self) -> Observed:
        batch, tastes, units = self.batch, self.evidence.tastes, len(self.account)
        accounts, ones, owner = (
            np.arange(batch.accounts),
            np.ones((1, len(self.unit))),
            self.account[self.unit],
        )
        tables = {
            tastes.name: [
                Table(term, cell_keys(accounts.repeat(bins), 0), base, self.unit, owner * bins, ones)
                for term, bins in zip(tastes.terms, (self.topics, 1), strict=True)
                for base in [np.full(batch.accounts * bins, self.topics / bins)]
            ]
        }
        for name, own in batch.tables.items():
            tables[name] = [
                Table(term, cell_keys(account, 0), base, unit[real], cell[real], amounts[:, real])
                for term, (account, base, unit, cell, amounts) in zip(batch[name].terms, own, strict=True)
                for real in [unit < units]
            ]
        ties = sparse.csr_array((batch.ties.log_odds, batch.ties[:2]), shape=(units, units))
        starts = starts_of(np.bincount(self.account, minlength=batch.accounts))
        return Observed(np.arange(units), starts, ties, tables, np.arange(len(self.unit)))

    def draw_topics(self, person: Array, topic: Array, values: Values, seeds: Array) -> Array:
        """A pass for each of `seeds`."""
        document = self.account[self.unit] * self.batch.persons + person[self.unit]
        given = (document, self.item, topic, self._items(topic), values["alpha"], values["beta"], seeds)
        return topic_passes(*given, self.batch.accounts * self.batch.persons, self.topics, self.lanes)[0]

    def draw_persons(self, person: Array, topic: Array, values: Values, seed: Array) -> tuple[Array, Array]:
        """Each account's persons then count from 0 without gaps. Also says whether one ran out of room."""
        if not self.evidence.seating:
            return person, jnp.array(False)
        lanes, event, cell = self._lanes, np.arange(len(self.unit)), self.unit * self.topics + topic
        # A unit's events in one topic are one entry, that of the first.
        size = len(person) * self.topics
        first = jnp.full(size, len(event)).at[cell].min(event)[cell] == event
        amounts, at = first * jnp.bincount(cell, length=size)[cell], self._events.target
        stepped = list(lanes.stepped)
        stepped[lanes.tastes] = self._events._replace(
            target=(self.account[self.unit] * self.topics + topic)[at],
            amounts=self._events.amounts * amounts[at][:, None],
        )
        terms, bases = tuple(each.term for each in lanes.tables), [each.base for each in lanes.tables]
        given = (jnp.append(person, 0), stepped, bases, lanes.fixed, values, seed)
        person, is_full = person_pass(*given, terms, self.batch.persons)
        place = (self._members(person[:-1]) > 0).cumsum(axis=1, dtype=jnp.int32) - 1
        return place[self.account, person[:-1]], is_full

    def tallies(self, person: Array, topic: Array) -> Tallies:
        batch, at = self.batch, (self.account[self.unit], person[self.unit], topic)
        sums = {
            name: [
                jnp.zeros((len(each.amounts), len(each.base), batch.persons))
                .at[:, each.cell, person.take(each.unit, mode="clip")]
                .add(each.amounts)
                for each in own
            ]
            for name, own in batch.tables.items()
        }
        tastes = jnp.zeros((batch.accounts, batch.persons, self.topics)).at[at].add(1)
        return Tallies(self._items(topic).astype(float), tastes, self._members(person), sums)

    def log_density(self, tallies: Tallies, values: Values, name: str | None = None) -> Any:
        """The factors that depend on the named hyperparameter, or all but the ties."""
        total = sum(
            term.marginal(sums, base, values).sum()
            for term, sums, base in self._factors(tallies)
            if name in (None, *term.hyperparameters)
        )
        seating = self.evidence.seating
        if seating and name in (None, *seating.terms[0].hyperparameters):
            own = jnp.asarray(values["concentration"]) * self.openness
            openings = opening(own[:, None], values["discount"], np.arange(self.batch.persons))
            seated = (
                own[self.batch.tables[seating.name][0].account],
                tallies.sums[seating.name][0].sum((0, 2)),
            )
            is_opened = np.arange(self.batch.persons) < (tallies.members > 0).sum(axis=1, keepdims=True)
            total += jnp.where(is_opened, openings, 0).sum() - log_rising(*seated).sum()
        return total

    def log_ties(self, person: Array) -> Array:
        unit, other, log_odds = self.batch.ties
        return jnp.sum((person[unit] == person[other]) * log_odds) / 2

    def _factors(self, tallies: Tallies) -> Iterator[tuple[Term, Any, Any]]:
        for (of_bin, of_all), counts in (
            (ITEMS, tallies.items.T),
            (self.evidence.tastes.terms, tallies.tastes),
        ):
            yield of_bin, counts[None], 1
            yield of_all, counts.sum(axis=-1)[None], counts.shape[-1]
        for name, own in self.batch.tables.items():
            for term, cells, sums in zip(self.batch[name].terms, own, tallies.sums[name], strict=True):
                yield term, sums, cells.base[:, None]

    def _items(self, topic: Array) -> Array:
        return jnp.zeros((self.batch.items, self.topics), jnp.int32).at[self.item, topic].add(1)

    def _members(self, person: Array) -> Array:
        return jnp.zeros((self.batch.accounts, self.batch.persons)).at[self.account, person].add(1)
