"""The household model, cut down to sittings, hours and tastes, with new evidence: a play's length."""

from dataclasses import dataclass

import numpy as np
from housemates.models.kit import (
    CheckedPriors,
    Evidence,
    Fraction,
    Gaussian,
    Hour,
    Number,
    PersonSettings,
    Positive,
    Seating,
    Sittings,
    Tastes,
    Ties,
    events,
    topic_count,
)


@dataclass(frozen=True)
class LogLength(Gaussian):
    """The log of a play's minutes is normal around its person's own mean."""

    name: str = "length"

    def values(self, readings):
        return np.log(np.maximum(readings.number("duration"), 1) / 60)


@dataclass(frozen=True)
class Settings(PersonSettings):
    """How the model is fitted."""


@dataclass(frozen=True)
class Priors(CheckedPriors):
    concentration: Positive = 0.01
    discount: Fraction = 0.0
    alpha: Positive = 1.0
    beta: Positive = 1.0
    hour_strength: Positive = 12.0
    length_center: Number = 3.0
    length_strength: Positive = 0.1
    length_dof: Positive = 4.0
    length_spread: Positive = 1.0


def evidence(log, settings):
    components = (Seating(), Tastes(topics=topic_count(log, settings.topics)), Hour(), LogLength())
    return Evidence(components, Sittings.learn(log, None), Ties(sitting=1.0))


def model(batch, priors):
    events(batch, *(component.sites(batch, priors) for component in batch.components))
