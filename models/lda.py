"""Latent Dirichlet allocation (Blei, Ng and Jordan): the shared-account model with one person and no time."""

from dataclasses import dataclass

import numpyro.distributions as dist
from housemates.models.kit import (
    Batch,
    CheckedPriors,
    EventLog,
    Evidence,
    PersonSettings,
    Positive,
    SimplexOverride,
    Tastes,
    events,
    topic_count,
)


@dataclass(frozen=True)
class Settings(PersonSettings):
    """How the model is fitted."""

    topic_passes: int = 1


@dataclass(frozen=True)
class Priors(CheckedPriors):
    """A number is fixed and a distribution is learned."""

    alpha: Positive = dist.LogNormal(-2.0, 1.0)  # α, for each topic: how broad an account's taste is
    beta: Positive = dist.LogNormal(-3.0, 1.0)  # β, for each item: how broad a topic is

    # In place of the conjugate priors, for SVI and NUTS.
    topic_items: SimplexOverride = None
    topic_weights: SimplexOverride = None


PAPER = {"lanes": 1}
PAPER_PRIORS = {"alpha": 0.001, "beta": 0.001}


def evidence(log: EventLog, settings: Settings) -> Evidence:
    """With no seating, an account has one person."""
    return Evidence((Tastes(topics=topic_count(log, settings.topics)),))


def model(batch: Batch, priors: Priors) -> None:
    """An account has a taste, θ ~ Dirichlet(α), picks a topic by it, and an item by φ ~ Dirichlet(β)."""
    events(batch, batch["topic_weights"].sites(batch, priors))
