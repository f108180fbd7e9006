"""Latent Dirichlet allocation (Blei, Ng and Jordan): the shared-account model with one person and no time."""

# NumPyro types a draw as perhaps a Python number.
# pyright: reportIndexIssue=false

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import plate, sample

from ..data.events import EventLog
from .persons.batch import Batch
from .persons.distributions import TopicMixture
from .persons.mixture import events
from .persons.observed import Observed, observe_events
from .persons.settings import PersonSettings
from .priors import CheckedPriors, Positive, SimplexOverride, hyperparameter, simplex_prior


@dataclass(frozen=True)
class Settings(PersonSettings):
    """How the model is fitted."""

    topic_passes: int = 1


@dataclass(frozen=True)
class Priors(CheckedPriors):
    """A number is fixed and a distribution is learned."""

    alpha: Positive = dist.LogNormal(-2.0, 1.0)  # α, for each topic: how broad an account's taste is
    beta: Positive = dist.LogNormal(-3.0, 1.0)  # β, for each item: how broad a topic is

    # In place of the conjugate priors in `model`, for SVI and NUTS.
    topic_items: SimplexOverride = None
    topic_weights: SimplexOverride = None


PAPER = {"lanes": 1}
PAPER_PRIORS = {"alpha": 0.001, "beta": 0.001}


def observe(log: EventLog, settings: Settings) -> Observed:
    """What the methods see of a log."""
    return observe_events(log)


def model(batch: Batch, priors: Priors) -> None:
    """The generative story. It scores the batch's events, or simulates them if the batch has none."""
    alpha, beta = hyperparameter(priors, "alpha"), hyperparameter(priors, "beta")

    with plate("topic", batch.topics):
        topic_items = sample("topic_items", simplex_prior(priors, "topic_items", batch.items, beta))

    with plate("account", batch.accounts, dim=-2), plate("person", 1):
        topic_weights = sample("topic_weights", simplex_prior(priors, "topic_weights", batch.topics, alpha))

    # Each event picks a topic, and an item from that topic.
    events(batch, jnp.ones((batch.accounts, 1)), item=TopicMixture(topic_weights[batch.account], topic_items))
