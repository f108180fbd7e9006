"""A shard's events given their topics, as the conjugate parts see them, and the tables of persons' sums."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ...models.persons import parts
from ...models.persons.parts import Part, Sums
from ...models.persons.vectorised import apart
from .kernels import UNCHECKED, indices, pick, put, totals_by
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
    sums: Array  # [sum × account × person] float64: the counts, with the size first, and then the moments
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
        self.slots, self.counts = self.accounts * form.room, len(self.part(self.events).amounts.counts)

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
        slot, bins = (
            self.account * self.form.room + person,
            jnp.zeros(self.cells * self.words, self.word_type),
        )
        for cell in self.events.cells:
            bins = bins.at[cell * self.words + (person >> 1)].add(self._one(person), **UNCHECKED)
        kinds = zip(self.part(self.events).amounts, (jnp.int32, float), strict=True)
        sums = [totals_by(slot, each, self.slots, kind) for amounts, kind in kinds for each in amounts]
        return Tables(jnp.concatenate(sums, dtype=float), bins)

    def sums(self, tables: Tables, account: Array, person: Array) -> Sums:
        found = pick(list(tables.sums.reshape(-1, self.slots)), account * self.form.room + person)
        return Sums([each.astype(jnp.float32) for each in found[: self.counts]], found[self.counts :])

    def in_cells(self, tables: Tables, cells: Sequence[Array], person: Array, word: Array) -> list[Array]:
        """A person's count in each cell. Their `word` is given apart, so that two can share a look-up."""
        words = (pick(tables.bins, cell * self.words + word) for cell in cells)
        shift, mask = (person & 1) * self.half_word, (1 << self.half_word) - 1
        return [(each >> shift & mask).astype(jnp.float32) for each in words]

    def move(self, tables: Tables, account: Array, persons: Array, events: Events, moves: Array) -> Tables:
        """`tables` with each event that `moves` given from the first of `persons` to the second."""
        sign, (counts, moments) = jnp.array([[-1], [1]], jnp.int32), self.part(events).amounts
        amounts = apart(jnp.stack(apart([each.astype(float) for each in (*counts, *moments)])))
        slots = indices(len(amounts), 2) * self.slots + account * self.form.room + persons
        words = apart(jnp.stack(events.cells))[:, None] * self.words + (persons >> 1)
        sums = put(tables.sums, slots, sign * amounts[:, None], moves)
        return Tables(sums, put(tables.bins, words, sign * self._one(persons), moves))

    def _one(self, person: Array) -> Array:
        return jnp.ones((), self.word_type) << (person & 1) * self.half_word
