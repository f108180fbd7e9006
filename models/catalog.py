"""The table of models. It names their code without importing it."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from ..data.errors import InputError

DEFAULT_MODEL = "household"
BAYESIAN = ("gibbs", "svi", "nuts")


@dataclass(frozen=True)
class Traits:
    """What the rest of the package needs to know of a model."""

    about: str
    module: str  # holds `Settings`, and perhaps `PAPER`, `Priors` and `PAPER_PRIORS`
    scorer: str | None  # None for a model of persons, which is scored from its posterior
    methods: tuple[str, ...] = ("direct",)  # the default first
    persons: bool = False  # says who made each event
    baskets: bool = False  # learns from anonymous baskets too
    completes: bool = False  # never lists what is in the basket already
    needs_time: bool = False
    scores: str = "probability"  # or "logit", or "score" if they only order the items
    trainer: str | None = None  # for the method "gradient", which of `inference.methods` trains it
    ranking_stage: bool = False  # whether `serving` trains a second stage that ranks its lists


def _of_persons(
    about: str, name: str, methods: tuple[str, ...] = BAYESIAN, needs_time: bool = True
) -> Traits:
    return Traits(about, f"models.{name}", None, methods, persons=True, needs_time=needs_time)


def _of_baskets(about: str, name: str, trainer: str | None = None, scores: str = "score") -> Traits:
    module, method = f"models.{name}", "gradient" if trainer else "direct"
    return Traits(
        about,
        module,
        f"{module}:Scorer",
        (method,),
        baskets=True,
        completes=True,
        scores=scores,
        trainer=trainer,
    )


def _baseline(about: str, name: str, baskets: bool = False, scores: str = "score") -> Traits:
    module = f"models.baselines.{name}"
    return Traits(about, module, f"{module}:Scorer", baskets=baskets, scores=scores)


MODELS = {
    "household": replace(
        _of_persons("persons with screens, sittings, runs, hours and tastes", "household"), ranking_stage=True
    ),
    "basket": _of_baskets("baskets, from repeats, association and trend", "basket", "blend", "probability"),
    "shared-account": _of_persons("persons with topics and an active period", "shared_account"),
    "attention-fm": _of_baskets(
        "a factorization machine with attention", "attention_fm", "factorization", "logit"
    ),
    "bfm": _of_baskets("the basket-sensitive factorization machine", "bfm", "factorization", "logit"),
    "lda": _of_persons("topics, with one person in each account", "lda", needs_time=False),
    "unigram": _baseline("popularity", "unigram", baskets=True, scores="probability"),
    "user-cf": _baseline("what similar accounts have", "user_cf"),
    "fixed-persons": _of_persons("the same number of persons in every account", "fixed_persons", ("em",)),
    "own-counts": _of_baskets("what the account has had most often", "baselines.own_counts"),
    "rules": _of_baskets("association rules", "baselines.rules"),
    "ease": _of_baskets("a ridge regression from items to items", "baselines.ease"),
    "damib": _baseline("item neighbours, with something for each part of the account", "damib"),
}


def traits_of(model: str) -> Traits:
    if model not in MODELS:
        raise InputError(f"There is no model named {model!r}. The models are {', '.join(MODELS)}.")
    return MODELS[model]


def method_of(model: str, asked: str | None) -> str:
    """The method to fit `model` by."""
    methods = traits_of(model).methods
    if asked is not None and asked not in methods:
        raise InputError(
            f"{model} cannot be fitted by {asked!r}. Leave the method out, or use {' or '.join(methods)}."
        )
    return asked or methods[0]


def resolve(name: str) -> Any:
    """Import `module` or `module:attribute` from this package."""
    module, _, attribute = name.partition(":")
    return resolve_name(f"housemates.{module}:{attribute}")
