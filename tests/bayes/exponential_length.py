"""A kind of evidence with a formula of its own, to paste into a copy of a model's file."""

from dataclasses import dataclass

import numpy as np
import numpyro
import numpyro.distributions as dist
from housemates.models.kit import UNKNOWN, Component, Entries, Hint, Term, hyperparameter, log, log_rising


def lomax(sums, amounts, base, prior):
    """A cell holds the number of plays and their total length."""
    shape, rate = prior[0] + sums[0], prior[1] + sums[1]
    return log_rising(shape, amounts[0]) + shape * log(rate) - (shape + amounts[0]) * log(rate + amounts[1])


@dataclass(frozen=True)
class ExponentialLength(Component):
    """A play's minutes are exponential, at a person's own `pace` ~ Gamma(`pace_shape`, `pace_rate`)."""

    name: str = "pace"

    @property
    def terms(self):
        return [Term(lomax, ("pace_shape", "pace_rate"))]

    def entries(self, readings):
        minutes = readings.number("duration") / 60
        given = np.isfinite(minutes)
        return [Entries(np.where(given, 0, UNKNOWN), np.array([given, np.nan_to_num(minutes)]))]

    def sites(self, batch, priors):
        prior = dist.Gamma(hyperparameter(priors, "pace_shape"), hyperparameter(priors, "pace_rate"))
        with batch.each_person():
            pace = numpyro.sample("pace", prior)
        (table,) = batch.tables[self.name]
        (plays, minutes), pace = table.amounts[..., None], table.at_entries(pace)
        return batch.by_unit(table, plays * log(pace) - minutes * pace)

    def posterior(self, sums, base, values, rng):
        return {"pace": rng.gamma(values["pace_shape"] + sums[0]) / (values["pace_rate"] + sums[1])}

    def hints(self, tables, sums, values):
        plays, minutes = map(tables[0].by_account, sums[0])
        return {"pace": Hint(minutes, plays)}
