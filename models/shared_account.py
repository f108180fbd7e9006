"""The shared-account model of Kabutoya, Iwata, Uchiyama and Fujimura.

An account holds an unknown number of persons. Each has a taste over topics and a period in which they
are active. Time is calendar time, standardised by the log's mean and standard deviation.
"""

# NumPyro types a draw as perhaps a Python number.
# pyright: reportIndexIssue=false

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import plate, sample

from ..data.events import EventLog
from .persons.batch import Batch
from .persons.distributions import TopicMixture, root_inverse_gamma
from .persons.mixture import events, stick_breaking
from .persons.observed import Observed, observe_events
from .persons.settings import PersonSettings
from .priors import (
    CheckedPriors,
    Fraction,
    Number,
    Positive,
    PositiveOverride,
    SimplexOverride,
    hyperparameter,
    simplex_prior,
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

    # In place of the conjugate priors in `model`, for SVI and NUTS.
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


def observe(log: EventLog, settings: Settings) -> Observed:
    """What the methods see of a log."""
    return observe_events(log)


def model(batch: Batch, priors: Priors) -> None:
    """The generative story. It scores the batch's events, or simulates them if the batch has none."""
    concentration, discount = hyperparameter(priors, "concentration"), hyperparameter(priors, "discount")
    alpha, beta = hyperparameter(priors, "alpha"), hyperparameter(priors, "beta")
    center, strength = hyperparameter(priors, "time_center"), hyperparameter(priors, "time_strength")
    dof, spread = hyperparameter(priors, "time_dof"), hyperparameter(priors, "time_spread")

    with plate("topic", batch.topics):
        topic_items = sample("topic_items", simplex_prior(priors, "topic_items", batch.items, beta))

    with plate("account", batch.accounts, dim=-2):
        with plate("break", batch.persons - 1):
            rank = jnp.arange(1, batch.persons)
            sticks = sample("sticks", dist.Beta(1 - discount, concentration + rank * discount))
        with plate("person", batch.persons):
            topic_weights = sample(
                "topic_weights", simplex_prior(priors, "topic_weights", batch.topics, alpha)
            )
            time_scale = sample("time_scale", priors.time_scale or root_inverse_gamma(dof, spread))
            time_mean = sample("time_mean", dist.Normal(center, time_scale / jnp.sqrt(strength)))

    # Each event picks a person, who picks a time, a topic, and an item from that topic.
    account = batch.account
    events(
        batch,
        stick_breaking(sticks),
        item=TopicMixture(topic_weights[account], topic_items),
        time=dist.Normal(time_mean[account], time_scale[account]),
    )
