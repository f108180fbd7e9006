"""The household model: the shared-account model with visits, a clock, repeats and devices.

`observe` decides which events draw their person, their time and each cue, and which events share a visit.
A part that it leaves out, because of a switch or because the log lacks it, drops out of `model` too.
"""

# NumPyro types a draw as perhaps a Python number.
# pyright: reportIndexIssue=false

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import plate, sample

from ..data.events import EventLog
from .persons.batch import Batch
from .persons.distributions import CellDirichlet, Choice, Repeating, TopicMixture, root_inverse_gamma
from .persons.habits import observe_habits
from .persons.mixture import events, stick_breaking
from .persons.observed import Observed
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
    """How the model is fitted, and which of its parts are on."""

    # What tells persons apart
    visits: bool = True
    calendar: bool = True
    clock: bool = True
    own_items: bool = True  # repeats
    device: bool = True

    # What the ranking blends
    rank_persons: bool = True
    rank_topics: bool = True
    rank_repeats: bool = True
    rank_runs: bool = True
    rank_device: bool = True
    rank_duration: bool = True
    rank_season: bool = True
    rank_recent: bool = True
    rank_association: bool = True
    rank_popularity: bool = True
    rank_tempering: float = 0.25  # a power on each person's chance of being here, since labels err


@dataclass(frozen=True)
class Priors(CheckedPriors):
    """A number is fixed and a distribution is learned. The symbols are those of the shared-account model."""

    concentration: Positive = 0.003  # γ: how readily an account gains a person
    discount: Fraction = 0.0
    # Without floors on α and β, a topic would learn one person's own items by heart.
    alpha: Positive = dist.LogUniform(0.05, 10.0)  # α, for each topic: how broad a person's taste is
    beta: Positive = dist.LogUniform(0.03, 10.0)  # β, for each item: how broad a topic is
    time_center: Number = 0.0  # ν
    time_strength: Positive = 0.05  # ξ
    time_dof: Positive = 4.0  # η
    time_spread: Positive = 0.2  # ρ

    # How many events it takes for a person to differ from the population. Without the two floors, one
    # long sitting would be enough.
    week_strength: Positive = dist.LogUniform(1.0, 1e4)
    hour_strength: Positive = dist.LogUniform(10.0, 1e4)
    weekday_strength: Positive = dist.LogNormal(3.0, 2.0)
    device_strength: Positive = dist.LogNormal(3.0, 2.0)
    repeat_strength: Positive = dist.LogNormal(3.0, 2.0)
    repeat_share: Fraction = dist.Beta(1.0, 1.0)  # of events that come from a person's own items

    # In place of the conjugate priors in `model`, for SVI and NUTS.
    topic_items: SimplexOverride = None
    topic_weights: SimplexOverride = None
    time_scale: PositiveOverride = None


def observe(log: EventLog, settings: Settings) -> Observed:
    """What the methods see of a log."""
    return observe_habits(log, settings)


def model(batch: Batch, priors: Priors) -> None:
    """The generative story. It scores the batch's events, or simulates them if the batch has none."""
    concentration, discount = hyperparameter(priors, "concentration"), hyperparameter(priors, "discount")
    alpha, beta = hyperparameter(priors, "alpha"), hyperparameter(priors, "beta")
    accounts, persons = plate("account", batch.accounts, dim=-2), plate("person", batch.persons, dim=-1)
    account, parts = batch.account, {}

    with plate("topic", batch.topics):
        topic_items = sample("topic_items", simplex_prior(priors, "topic_items", batch.items, beta))
    with accounts, plate("break", batch.persons - 1):
        rank = jnp.arange(1, batch.persons)
        sticks = sample("sticks", dist.Beta(1 - discount, concentration + rank * discount))
    with accounts, persons:
        topic_weights = sample("topic_weights", simplex_prior(priors, "topic_weights", batch.topics, alpha))
    parts["item"] = TopicMixture(topic_weights[account], topic_items)

    if batch.cells is not None:  # a person returns to their own items
        strength, share = hyperparameter(priors, "repeat_strength"), hyperparameter(priors, "repeat_share")
        own_items = sample("own_items", CellDirichlet(strength, batch.cells, batch.accounts, batch.persons))
        parts["item"] = Repeating(parts["item"], own_items, share, batch.cells, account)

    for cue, base in batch.cues.items():  # and has their own weeks, hours, weekdays and devices
        strength = hyperparameter(priors, f"{cue}_strength")
        with accounts, persons:
            parts[cue] = Choice(sample(cue, dist.Dirichlet(strength * base)), account)

    if "time" in batch.shown:  # and a period in which they are active
        center, strength = hyperparameter(priors, "time_center"), hyperparameter(priors, "time_strength")
        dof, spread = hyperparameter(priors, "time_dof"), hyperparameter(priors, "time_spread")
        with accounts, persons:
            time_scale = sample("time_scale", priors.time_scale or root_inverse_gamma(dof, spread))
            time_mean = sample("time_mean", dist.Normal(center, time_scale / jnp.sqrt(strength)))
        parts["time"] = dist.Normal(time_mean[account], time_scale[account])

    # One person makes a whole visit. Where visits are not marked, a short gap favours the same person.
    events(batch, stick_breaking(sticks), **parts)
