"""A fit of persons from a file of format 1, as today's posterior."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from ..data.events import EventLog
from ..models.catalog import resolve
from ..models.persons.evidence import Evidence
from ..models.persons.gaussian import PRIORS, Period
from ..models.persons.seating import Seating
from ..models.persons.tastes import Tastes
from ..models.scorer import Arrays
from .expectation import CLOSED
from .posterior import Draws, Labelling, Posterior

KEPT = {"alpha", "beta"}  # the priors of a `household` that mean what they did


def priors_from_format_1(model: str, priors: dict[str, Any]) -> dict[str, Any]:
    """The priors that still describe the migrated posterior."""
    return {name: each for name, each in priors.items() if model != "household" or name in KEPT}


def from_format_1(
    model: str, settings: dict[str, Any], log: EventLog, arrays: Arrays
) -> tuple[Posterior, Arrays]:
    """The posterior, and the ranking stage's arrays. Every draw, label and probability stays as it was.

    A `household` takes today's evidence and default priors, by which queries and updates are then weighed.
    """
    tastes, count = Tastes(topics=arrays["topic_items"].shape[1]), len(arrays["draw_chain"])
    values = {name.removeprefix("hyper_"): each for name, each in arrays.items() if name.startswith("hyper_")}
    defaults: dict[str, Any] = {
        "alpha": 1 / tastes.topics,
        "beta": 1.0,
        "concentration": CLOSED,
        "discount": 0.0,
    }
    defaults |= {f"time_{name}": each for name, each in zip(PRIORS, (0.0, 1.0, 2.0, 1.0), strict=True)}
    evidence, sites = Evidence((tastes,)), {}
    if model == "household":
        module = resolve("models.household")
        known = {each.name: settings[each.name] for each in fields(module.Settings) if each.name in settings}
        evidence = module.evidence(log, module.Settings(**known | {"topics": tastes.topics}))
        defaults |= {name: each for name, each in vars(module.Priors()).items() if isinstance(each, float)}
        values = {name: values[name] for name in values.keys() & KEPT}
    elif "row_time_mean" in arrays:
        center, scale = arrays["calendar"].tolist()
        evidence = Evidence((Seating(), replace(Period.of(log), center=center, scale=scale), tastes))
        if not np.isfinite(arrays["row_time_dof"]).all():  # SVI, NUTS and EM gave the parameters themselves
            sites = {name: arrays[f"row_{name}"] for name in ("time_mean", "time_scale")}
    draws = Draws(
        chain=arrays["draw_chain"],
        sizes=arrays["draw_sizes"],
        labels=arrays["event_draw_labels"],
        weight=arrays["row_weight"],
        tastes=arrays["row_topic_weights"],
        taste_strength=arrays.get("row_strength_topic_weights"),
        topic_items=arrays["topic_items"],
        topic_strength=arrays.get("topic_strength"),
        hyperparameters={name: np.full(count, each) for name, each in defaults.items()} | values,
        sites=sites,
    )
    names = ("event_person", "event_probability", "person_starts", "person_number", "person_counts")
    ranking = {name: each for name, each in arrays.items() if name.startswith("ranking_")}
    return Posterior(evidence, draws, Labelling(*(arrays[name] for name in names))), ranking
