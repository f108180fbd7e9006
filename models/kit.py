"""All that a model's file imports from housemates. These names stay here, wherever their code moves."""

from ..data.events import EventLog
from ..data.vocabulary import UNKNOWN
from .persons.arithmetic import log, log_rising
from .persons.batch import Batch
from .persons.categorical import Categorical, Hour, OwnItems, Week, Weekday
from .persons.component import Component, Entries, Hint, Power, Readings, Term
from .persons.distributions import LogisticNormal
from .persons.evidence import Evidence
from .persons.gaussian import Gaussian, Period
from .persons.kinds import kind_of
from .persons.mixture import events
from .persons.own import Nonconjugate
from .persons.plates import Plates
from .persons.relative import Relative
from .persons.seating import Seating
from .persons.settings import PersonSettings, topic_count
from .persons.sittings import Sittings, screen_among
from .persons.tastes import Tastes
from .persons.ties import Ties
from .priors import (
    CheckedPriors,
    Fraction,
    Number,
    Positive,
    PositiveOverride,
    SimplexOverride,
    hyperparameter,
)

__all__ = [
    "UNKNOWN",
    "Batch",
    "Categorical",
    "CheckedPriors",
    "Component",
    "Entries",
    "EventLog",
    "Evidence",
    "Fraction",
    "Gaussian",
    "Hint",
    "Hour",
    "LogisticNormal",
    "Nonconjugate",
    "Number",
    "OwnItems",
    "Period",
    "PersonSettings",
    "Plates",
    "Positive",
    "PositiveOverride",
    "Power",
    "Readings",
    "Relative",
    "Seating",
    "SimplexOverride",
    "Sittings",
    "Tastes",
    "Term",
    "Ties",
    "Week",
    "Weekday",
    "events",
    "hyperparameter",
    "kind_of",
    "log",
    "log_rising",
    "screen_among",
    "topic_count",
]  # fmt: skip
