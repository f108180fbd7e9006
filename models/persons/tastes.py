"""A person's weights over topics, from which their items come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .categorical import in_all_bins, in_bin
from .component import Component, Entries, Observations, Table, Term, Values, cell_keys
from .groups import distinct, previous

if TYPE_CHECKING:
    from ..priors import CheckedPriors
    from .plates import Plates

ITEMS = Term(in_bin, ("beta",)), Term(in_all_bins, ("beta",))  # topics' shares of items: a cell, and a topic


@dataclass(frozen=True)
class Tastes(Component):
    """topic ~ Dirichlet(β) over items; a person ~ Dirichlet(α) over topics; an item ~ one of their topics.

    The bins of this urn are latent, and the sampler draws them in a step of their own.
    """

    name: str = "topic_weights"
    topics: int = 1
    returns: bool = True  # whether a return to an item draws a topic too, or only its first viewing does
    least_contrast: float = 0.0  # in an account with less, only the first viewing of a run draws one

    @property
    def terms(self) -> Sequence[Term]:
        return [Term(in_bin, ("alpha",)), Term(in_all_bins, ("alpha",))]

    def drawn(self, seen: Observations) -> np.ndarray:
        """The observations that draw a topic."""
        is_told = seen.contrast >= self.least_contrast
        if not is_told.all():
            is_told |= previous(seen.account, seen.run) < 0
        return np.flatnonzero((self.returns | ~seen.is_return) & is_told)

    def tables(self, seen: Observations) -> list[Table]:
        """Each account has a cell for every topic. The entries are in that of topic 0, until one is drawn."""
        drawn = self.drawn(seen)
        (accounts, owner), ones = distinct(seen.account[drawn]), np.ones((1, len(drawn)))
        keys, unit = cell_keys(accounts[:, None], np.arange(self.topics)).ravel(), seen.unit[drawn]
        return [
            Table(self.terms[0], keys, np.ones(len(keys)), unit, owner * self.topics, ones),
            Table(
                self.terms[1],
                cell_keys(accounts, 0),
                np.full(len(accounts), 1.0 * self.topics),
                unit,
                owner,
                ones,
            ),
        ]

    def entries(self, readings: Any) -> Sequence[Entries]:
        return []  # a query's items are weighed with their topics summed out

    def means(self, counts: np.ndarray, prior: str, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The Dirichlet posterior of each row of `counts`, as its mean and its total."""
        masses = counts.astype(np.float32) + np.float32(values[prior])
        totals = masses.sum(axis=1)
        return masses / totals[:, None], totals

    def sites(self, batch: "Plates", priors: "CheckedPriors") -> Any:
        import jax.numpy as jnp
        import numpyro

        from ..priors import simplex_prior
        from .distributions import TINY

        items = simplex_prior(priors, "topic_items", batch.items, "beta")
        topics = simplex_prior(priors, self.name, self.topics, "alpha")
        with numpyro.plate("topic", self.topics):
            topic_items: Any = numpyro.sample("topic_items", items)
        with batch.each_person():
            weights: Any = numpyro.sample(self.name, topics)
        # A product over topics, so that no array is as large as events × persons × topics.
        rows = batch.rows
        chances = jnp.einsum(
            "rsz,rpz->rsp", topic_items.T[rows.item], weights[rows.account], precision="highest"
        )
        return batch.by_unit(rows, jnp.log(chances + TINY))
