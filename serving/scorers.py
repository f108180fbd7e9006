"""Which code scores a fit: its model's, or that of the ranking stage that is trained on top of it."""

from types import ModuleType

from ..data.errors import InputError
from ..inference.fitted import Fitted
from ..inference.job import Job, Outcome
from ..models.catalog import Traits, resolve
from ..models.scorer import Arrays, Scorer

RANKING_STAGE = "serving.household.scorer:HouseholdScorer"


def _name(traits: Traits) -> str:
    return RANKING_STAGE if traits.ranking_stage else traits.scorer


def scorer_of(fit: Fitted) -> Scorer:
    build = resolve(_name(fit.traits))
    try:
        return build(fit.log, fit.arrays, fit.settings)
    except KeyError as missing:
        raise InputError(
            f"The model is damaged: it has no {missing}. Copy it again, or fit again."
        ) from missing


def scorer_module(traits: Traits) -> ModuleType:
    """Where the scorer is, and with it the `learn` or `refresh` that `update` calls."""
    return resolve(_name(traits).partition(":")[0])


def train_ranking_stage(job: Job, arrays: Arrays) -> Outcome:
    """Learn to rank from the `arrays` of a fit's first stage. Only this call imports the training code."""
    from .household.training import train

    return train(job, arrays)
