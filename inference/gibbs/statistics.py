"""A shard's events given their topics, as the conjugate parts see them, and the tables of persons' sums."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...models.persons import parts
from ...models.persons.parts import Part, Sums
from .kernels import UNCHECKED, pick, put, totals_by
from .layout import TIMED, WEIGHED, Form, Shard


class Weights(NamedTuple):
    """The hyperparameters that the moves on persons read."""

    concentration: Array
    discount: Array
    strengths: Array  # [1 + urn]: the topics' αZ, then each urn's
    time_prior: Array  # ν, ξ, η, ρ


class Events(NamedTuple):
    """Arrays of one shape: all the shard's events, or any that were picked from them."""

    flags: Array
    time: Array
    cells: list[Array]  # the item's source, which is a topic or the person's own items; then each cue's


class Tables(NamedTuple):
    counts: list[Array]  # each [account × person]: the size, each urn's total, and the number of times
    moments: list[Array]
    bins: Array  # [cell × word]. A word holds two persons' counts. With visits, a last one holds a mark


class Model:
    """The parts of one shard. Cells for each account's topics follow the shard's own."""

    def __init__(self, shard: Shard, topic: Array, weights: Weights, form: Form) -> None:
        self.weights, self.form, self.base, self.account = weights, form, shard.cell_base, shard.account
        self.accounts = len(shard.account_starts) - 1
        self.cells = len(self.base) + self.accounts * form.topics
        self.words, self.half_word = form.room // 2 + form.has_visits, 16 if form.longest <= 2**16 else 32
        self.word_type = jnp.dtype(f"int{2 * self.half_word}")
        source, cues = len(self.base) + self.account * form.topics + topic, list(shard.cells)
        if form.has_repeats:
            source = jnp.where(topic == form.topics, cues.pop(0), source)
        self.events = Events(shard.flags, shard.time, [source, *cues])

    def part(self, events: Events) -> Part:
        weights, form, (taste, *strengths) = self.weights, self.form, self.weights.strengths
        from_topic = (
            events.cells[0] >= len(self.base) if form.has_repeats else jnp.ones_like(events.flags, bool)
        )
        chosen = [
            parts.seating(events.flags & WEIGHED > 0, weights.discount),
            parts.urn(from_topic, 0, taste / form.topics, taste),
        ]
        for slot, strength in enumerate(strengths, start=not form.has_repeats):
            cell = events.cells[slot]
            mass = strength * pick(self.base, jnp.minimum(cell, len(self.base) - 1))
            chosen.append(parts.urn(cell >= self.accounts if slot else ~from_topic, slot, mass, strength))
        if form.has_time:
            chosen.append(parts.gaussian(events.flags & TIMED > 0, events.time, weights.time_prior))
        return parts.together(chosen)

    def tally(self, person: Array) -> Tables:
        slot, slots = self.account * self.form.room + person, self.accounts * self.form.room
        bins, (counts, moments) = (
            jnp.zeros(self.cells * self.words, self.word_type),
            self.part(self.events).amounts,
        )
        for cell in self.events.cells:
            bins = bins.at[cell * self.words + (person >> 1)].add(self._one(person), **UNCHECKED)
        counts = [totals_by(slot, each, slots) for each in counts]
        return Tables(counts, [totals_by(slot, each, slots, float) for each in moments], bins)

    def sums(self, tables: Tables, account: Array, person: Array) -> Sums:
        counts, moments = pick((tables.counts, tables.moments), account * self.form.room + person)
        return Sums([each.astype(jnp.float32) for each in counts], moments)

    def in_cells(self, tables: Tables, cells: Sequence[Array], person: Array, word: Array) -> list[Array]:
        """A person's count in each cell. Their `word` is given apart, so that two can share a look-up."""
        words = (pick(tables.bins, cell * self.words + word) for cell in cells)
        shift, mask = (person & 1) * self.half_word, (1 << self.half_word) - 1
        return [(each >> shift & mask).astype(jnp.float32) for each in words]

    def credit(self, tables: Tables, account: Array, person: Array, events: Events, times: Array) -> Tables:
        """`tables` with each event added to its `person` so many `times`."""
        slot, amounts = account * self.form.room + person, tuple(map(list, self.part(events).amounts))
        sums = jax.tree.map(lambda table, amount: put(table, slot, times * amount), tables[:2], amounts)
        words = [cell * self.words + (person >> 1) for cell in events.cells]
        return Tables(*sums, put(tables.bins, words, times * self._one(person)))

    def _one(self, person: Array) -> Array:
        return jnp.ones((), self.word_type) << (person & 1) * self.half_word
