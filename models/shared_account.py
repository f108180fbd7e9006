"""The shared-account model of Kabutoya, Iwata, Uchiyama and Fujimura.

An account holds an unknown number of persons. Each has a taste over topics and a period in which they
are active. Time is calendar time, standardised by the log's mean and standard deviation.
"""

from dataclasses import dataclass

import numpyro.distributions as dist
from housemates.models.kit import (
    Batch,
    CheckedPriors,
    EventLog,
    Evidence,
    Fraction,
    Number,
    Period,
    PersonSettings,
    Positive,
    PositiveOverride,
    Seating,
    SimplexOverride,
    Tastes,
    events,
    topic_count,
)


@dataclass(frozen=True)
class Settings(PersonSettings):
    """How the model is fitted."""


@dataclass(frozen=True)
class Priors(CheckedPriors):
    """A number is fixed and a distribution is learned."""

    concentration: Positive = dist.Gamma(2.0, 4.0)  # γ: how readily an account gains a person
    discount: Fraction = 0.0  # above 0, the Dirichlet process becomes a Pitman-Yor process
    alpha: Positive = dist.LogNormal(-2.0, 1.0)  # α, for each topic: how broad a person's taste is
    beta: Positive = dist.LogNormal(-3.0, 1.0)  # β, for each item: how broad a topic is
    time_center: Number = 0.0  # ν: where persons' periods lie
    # These three are learned within bounds. Left free, they shrink a period until each sitting is a person.
    time_strength: Positive = dist.LogUniform(0.01, 10.0)  # ξ: how close to ν periods lie
    time_dof: Positive = dist.LogUniform(0.5, 2.0)  # η: how alike their lengths are
    time_spread: Positive = dist.LogUniform(0.004, 10.0)  # ρ: how long they are

    # In place of the conjugate priors, for SVI and NUTS.
    topic_items: SimplexOverride = None
    topic_weights: SimplexOverride = None
    time_scale: PositiveOverride = None


PAPER = {"lanes": 1, "split_merge": False, "topic_passes": 1}
PAPER_PRIORS = {
    "concentration": 0.003,
    "alpha": 0.001,
    "beta": 0.001,
    "time_center": 0.0,
    "time_strength": 1.0,
    "time_dof": 2.0,
    "time_spread": 1.0,
}


def evidence(log: EventLog, settings: Settings) -> Evidence:
    """What tells persons apart. Every event draws its own person, time and topic."""
    return Evidence((Seating(), Period.of(log), Tastes(topics=topic_count(log, settings.topics))))


def model(batch: Batch, priors: Priors) -> None:
    """The generative story. Each step samples its sites, and gives every event's log-likelihood by person."""
    # An account has weights over persons, w ~ stick-breaking(γ), and an event picks a person by them.
    person = batch["weight"].sites(batch, priors)
    # A person has a period, σ² ~ InverseGamma(η/2, ρ/2) and μ ~ Normal(ν, σ²/ξ), and picks a time from it.
    time = batch["time"].sites(batch, priors, mean_prior=lambda center, scale: dist.Normal(center, scale))
    # A person has a taste, θ ~ Dirichlet(α), picks a topic by it, and an item by its φ ~ Dirichlet(β).
    item = batch["topic_weights"].sites(batch, priors)
    events(batch, person, time, item)
