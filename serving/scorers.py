"""Which code scores a fit: its model's, or that of the ranking stage that is trained on top of it."""

from types import ModuleType

from ..inference.fitted import Fitted
from ..inference.job import Job, Outcome
from ..models.catalog import Traits, resolve
from ..models.scorer import Arrays, Scorer

RANKING_STAGE = "serving.household.scorer:HouseholdScorer"


def _name(traits: Traits) -> str:
    return RANKING_STAGE if traits.ranking_stage else traits.scorer


def scorer_of(fit: Fitted) -> Scorer:
    return resolve(_name(fit.traits))(fit.log, fit.arrays, fit.settings)


def scorer_module(traits: Traits) -> ModuleType:
    """Where the scorer is, and with it the `learn` or `refresh` that `update` calls."""
    return resolve(_name(traits).partition(":")[0])


def train_ranking_stage(job: Job, arrays: Arrays) -> Outcome:
    """Learn to rank from the `arrays` of a fit's first stage. Only this call imports the training code."""
    from .household.training import train

    return train(job, arrays)
