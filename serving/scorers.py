"""Which code scores a fit: its model's, or that of the ranking stage that is trained on top of it."""

from types import ModuleType

from ..data.errors import InputError
from ..inference.fitted import Fitted
from ..inference.job import Job, Outcome
from ..inference.posterior import Posterior
from ..models.catalog import Traits, resolve
from ..models.scorer import Scorer

RANKING_STAGE = "serving.household.scorer:HouseholdScorer"
PERSON_SCORER = "inference.prediction.scoring:PersonScorer"


def _name(traits: Traits) -> str:
    return RANKING_STAGE if traits.ranking_stage else traits.scorer or PERSON_SCORER


def scorer_of(fit: Fitted) -> Scorer:
    build = resolve(_name(fit.traits))
    try:
        if fit.traits.ranking_stage:
            return build(fit.log, fit.person_posterior, fit.arrays, fit.settings)
        return (
            build(fit.log, fit.person_posterior)
            if fit.traits.persons
            else build(fit.log, fit.arrays, fit.settings)
        )
    except KeyError as missing:
        raise InputError(
            f"The model is damaged: it has no {missing}. Copy it again, or fit again."
        ) from missing


def scorer_module(traits: Traits) -> ModuleType:
    """Where the scorer is, and with it the `learn` or `refresh` that `update` calls."""
    return resolve(_name(traits).partition(":")[0])


def train_ranking_stage(job: Job, posterior: Posterior) -> Outcome:
    """Learn to rank from the posterior of a fit's first stage. Only this call imports the training code."""
    from .household.training import train

    return train(job, posterior)
