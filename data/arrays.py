"""An event log as plain numeric arrays, for the model file."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .events import PER_EVENT, VOCABULARIES, Catalogue, Cue, EventLog
from .vocabulary import Vocabulary

RETURNS = "returns_"
FORMAT_1 = {"device": "cue_0"}  # its one cue had an array of its own name, and the ids in `devices`


def log_to_arrays(log: EventLog) -> dict[str, np.ndarray]:
    """One-dimensional arrays by name. Ids, the names of columns and `source` are JSON, held as bytes."""
    arrays = events_to_arrays(log)
    if log.item_category is not None:
        arrays["item_category"] = log.item_category
    if log.returns is not None:
        arrays |= {RETURNS + name: each for name, each in log_to_arrays(log.returns).items()}
    texts = {name: _ids(each) for name in VOCABULARIES.values() if (each := getattr(log, name)) is not None}
    cues = {name: _ids(cue.vocabulary) for name, cue in log.cues.items()}
    others = {"source": log.source, "cues": cues, "numbers": list(log.numbers)}
    if log.catalogue is not None:
        others["catalogue"] = vars(log.catalogue)
    return arrays | {
        name: np.frombuffer(json.dumps(each).encode(), np.uint8) for name, each in (texts | others).items()
    }


def log_from_arrays(arrays: Mapping[str, np.ndarray]) -> EventLog:
    """The log that `log_to_arrays` was given."""

    def text(name: str) -> Any:
        return json.loads(arrays[name].tobytes())

    fields: dict = {name: _vocabulary(text(name)) for name in VOCABULARIES.values() if name in arrays}
    if returns := {name.removeprefix(RETURNS): arrays[name] for name in arrays if name.startswith(RETURNS)}:
        fields["returns"] = log_from_arrays(returns)
    if "catalogue" in arrays:
        fields["catalogue"] = Catalogue(**text("catalogue"))
    if "cues" in arrays:
        cues, numbers = text("cues"), text("numbers")
    else:
        cues, numbers = {name: text("devices") for name in FORMAT_1 if name in arrays}, []
    fields |= _events(arrays, {name: _vocabulary(ids) for name, ids in cues.items()}, numbers)
    return EventLog(**fields, item_category=arrays.get("item_category"), source=text("source"))


def events_to_arrays(log: EventLog) -> dict[str, np.ndarray]:
    """The columns without their ids. Cues and numbers go by position, since users choose their names."""
    arrays = {name: each for name in PER_EVENT if (each := getattr(log, name)) is not None}
    arrays |= {f"cue_{at}": cue.codes for at, cue in enumerate(log.cues.values())}
    return arrays | {f"number_{at}": each for at, each in enumerate(log.numbers.values())}


def events_from_arrays(arrays: Mapping[str, np.ndarray], like: EventLog) -> EventLog:
    """The events that `events_to_arrays` was given, which have the columns and the ids of `like`."""
    vocabularies = {name: cue.vocabulary for name, cue in like.cues.items()}
    return replace(like, **_events(arrays, vocabularies, list(like.numbers)))


def _events(arrays: Mapping[str, np.ndarray], cues: dict[str, Vocabulary], numbers: list[str]) -> dict:
    arrays = {FORMAT_1.get(name, name): np.asarray(each) for name, each in arrays.items()}
    return {name: arrays[name] for name in PER_EVENT if name in arrays} | {
        "cues": {name: Cue(arrays[f"cue_{at}"], ids) for at, (name, ids) in enumerate(cues.items())},
        "numbers": {name: arrays[f"number_{at}"] for at, name in enumerate(numbers)},
    }


def _ids(vocabulary: Vocabulary) -> dict[str, Any]:
    return {"ids": vocabulary.ids.tolist(), "integer": vocabulary.integer}


def _vocabulary(saved: dict[str, Any]) -> Vocabulary:
    return Vocabulary(np.array(saved["ids"], object), saved["integer"])
