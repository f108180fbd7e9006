"""The log density of a state, with everything conjugate summed out, as a function of the hyperparameters."""

from collections.abc import Collection, Iterator
from typing import Any

from ...models.persons.component import Term, Values
from ...models.persons.tastes import ITEMS
from .formulas import Marginal
from .sampler import Sampler, State

Factor = tuple[Term, Any, Any, Any]  # with its cells' sums, bases and how often each occurs


class Density:
    """It is the product of the components' marginals, the topics' own, the partition's and the ties.

    With `names`, it leaves out the factors that depend on none of those hyperparameters.
    """

    def __init__(self, sampler: Sampler, state: State, names: Collection[str] | None = None) -> None:
        self.factors: dict[str | None, list[tuple[Term, Marginal]]] = {None: []}
        for term, *cells in (*_of_topics(sampler, state), *_of_persons(sampler, state, names)):
            if _is_wanted(term, names):
                marginal = Marginal(term.predictive, *cells)
                for name in {None, *term.hyperparameters}:
                    self.factors.setdefault(name, []).append((term, marginal))
        self.persons = sum(int(each.persons.sum()) for each in state.tallies)
        self.ties = sum(float(each.ties[0]) for each in state.tallies)

    def __call__(self, name: str | None, values: Values) -> float:
        """The sum of the factors that depend on the named hyperparameter, or of all."""
        total = self.ties if name is None else 0.0
        for term, marginal in self.factors.get(name, ()):
            total += marginal(term.prior(values))
        return total


def _is_wanted(term: Term, names: Collection[str] | None) -> bool:
    return names is None or any(name in names for name in term.hyperparameters)


def _of_topics(sampler: Sampler, state: State) -> Iterator[Factor]:
    """Counts are whole numbers, and few of them are distinct."""
    terms, bases = (*sampler.evidence.tastes.terms, ITEMS[0]), (1, sampler.topics, 1)
    for term, base, events in zip(terms, bases, sampler.topic_tallies(state), strict=True):
        (size,) = events.nonzero()
        yield term, size[None], base, events[size] / size
    yield ITEMS[1], state.totals[None, : sampler.topics], len(state.item_topics), 1


def _of_persons(sampler: Sampler, state: State, names: Collection[str] | None) -> Iterator[Factor]:
    seating = sampler.evidence.seating
    for shard, tallies, openness in zip(sampler.shards, state.tallies, state.openness, strict=False):
        assert shard.packing is not None and seating is not None
        packed = shard.packing.packed
        for number, term in enumerate(shard.packing.terms):
            cells = tallies.cells[: 1 + packed.widths[number], tallies.starts[number] : tallies.ends[number]]
            yield term, cells[1:], cells[0], 1
        if _is_wanted(seating.terms[0], names):
            yield from ((*each, 1) for each in seating.partition(*tallies.seats(packed), openness))
