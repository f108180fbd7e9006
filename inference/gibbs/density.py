"""The log density of a state, with everything conjugate summed out, as a function of the hyperparameters."""

from collections.abc import Iterator
from functools import cached_property

from ...models.persons.component import Term, Values
from ...models.persons.tastes import ITEMS
from .formulas import Marginal
from .sampler import Sampler, State

Factor = tuple[Term, Marginal]


class Density:
    """It is the product of the components' marginals, the topics' own, the partition's and the ties.

    With `topics_only`, it has just the factors that depend on the topics.
    """

    def __init__(self, sampler: Sampler, state: State, topics_only: bool = False) -> None:
        self.factors = list(_of_topics(sampler, state))
        self.factors += [] if topics_only else _of_persons(sampler, state)
        self.persons = sum(int(each.persons.sum()) for each in state.tallies)
        self.ties = sum(float(each.ties[0]) for each in state.tallies)

    @cached_property
    def by_name(self) -> dict[str, list[Factor]]:
        found: dict[str, list[Factor]] = {}
        for factor in self.factors:
            for name in factor[0].hyperparameters:
                found.setdefault(name, []).append(factor)
        return found

    def __call__(self, name: str | None, values: Values) -> float:
        """The sum of the factors that depend on the named hyperparameter, or of all."""
        total, factors = (self.ties, self.factors) if name is None else (0.0, self.by_name.get(name, ()))
        for term, marginal in factors:
            total += marginal(term.prior(values))
        return total


def _of_topics(sampler: Sampler, state: State) -> Iterator[Factor]:
    """Counts are whole numbers, and few of them are distinct."""
    topics, items = sampler.topics, len(state.item_topics)
    terms, bases = (*sampler.evidence.tastes.terms, ITEMS[0]), (1, topics, 1)
    for term, base, events in zip(terms, bases, sampler.topic_tallies(state), strict=True):
        (size,) = events.nonzero()
        yield term, Marginal(term.predictive, size[None], base, events[size] / size)
    yield ITEMS[1], Marginal(ITEMS[1].predictive, state.totals[None, :topics], items)


def _of_persons(sampler: Sampler, state: State) -> Iterator[Factor]:
    seating = sampler.evidence.seating
    for shard, tallies in zip(sampler.shards, state.tallies, strict=False):
        assert shard.packing is not None and seating is not None
        packed = shard.packing.packed
        for number, term in enumerate(shard.packing.terms):
            cells = tallies.cells[: 1 + packed.widths[number], tallies.starts[number] : tallies.ends[number]]
            if cells.size:
                yield term, Marginal(term.predictive, cells[1:], cells[0])
        for term, sums, base in seating.partition(*tallies.seats(packed), packed.openness):
            yield term, Marginal(term.predictive, sums, base)
