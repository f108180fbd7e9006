"""The values at a model's sites, drawn from their conjugate posteriors given a collapsed state."""

import numpy as np
from scipy.special import softmax

from ...models.persons.batch import Batch
from ...models.persons.categorical import Categorical, log_gammas
from ...models.persons.component import Values
from ...models.persons.distributions import TINY
from ...models.persons.relative import Relative
from ...models.persons.seating import Seating
from .collapsed import Tallies


def site_values(batch: Batch, tallies: Tallies, values: Values, rng: np.random.Generator) -> Values:
    """Each account's persons count from 0 without gaps. Those past the last are draws from the prior."""
    found = {
        "topic_items": softmax(log_gammas(tallies.items.T + values["beta"], rng), axis=-1) + TINY,
        "topic_weights": softmax(log_gammas(tallies.tastes + values["alpha"], rng), axis=-1) + TINY,
    }
    for name, (cells, *_) in batch.tables.items():
        component, sums, base = batch[name], tallies.sums[name][0], cells.base[:, None]
        if isinstance(component, Categorical):
            # The data say nothing of the total of a person's masses, so it is the prior's.
            shares = Categorical.posterior(component, sums, base, values, rng)[name] + TINY
            totals = np.zeros((2, batch.accounts + 1, batch.persons))
            np.add.at(totals[0], cells.account, shares)
            np.add.at(totals[1], cells.account, rng.gamma(values[component.strength] * base + 0 * shares))
            found[f"{name}_mass"] = shares / totals[0, cells.account] * totals[1, cells.account] + TINY
        elif isinstance(component, Relative):
            uses = component.posterior(sums, base, values, rng)[name]
            found[f"{name}_liking"] = uses / (sums[1] + 1e-9) + TINY
        else:
            own, bases = (
                np.zeros((len(sums), batch.accounts + 1, batch.persons)),
                np.ones((batch.accounts + 1, 1)),
            )
            own[:, cells.account], bases[cells.account] = sums, base
            if isinstance(component, Seating):
                found["sticks"] = _sticks(own[0, :-1], bases[:-1], values, rng)
            else:
                found |= component.posterior(own[:, :-1], bases[:-1], values, rng)
    return found


def _sticks(seats: np.ndarray, base: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
    """Logits of Beta(seats − d, γ + d · persons so far + later persons' seats), or 1 − d for a newcomer."""
    discounts = values["discount"] * np.where(seats > 0, np.minimum(seats, 1), 1)[:, :-1]
    onward = (
        values["concentration"] * base + discounts.cumsum(axis=1) + seats[:, :0:-1].cumsum(axis=1)[:, ::-1]
    )
    return log_gammas(np.where(seats > 0, seats, 1)[:, :-1] - discounts, rng) - log_gammas(onward, rng)
