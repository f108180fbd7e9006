"""An event log as plain numeric arrays, for the model file."""

import json
from collections.abc import Mapping

import numpy as np

from .events import PER_EVENT, VOCABULARIES, EventLog
from .vocabulary import Vocabulary

NUMERIC = (*PER_EVENT, "item_category")
RETURNS = "returns_"


def log_to_arrays(log: EventLog) -> dict[str, np.ndarray]:
    """One-dimensional arrays by name. Ids and `source` are JSON, held as bytes."""
    arrays = {name: each for name in NUMERIC if (each := getattr(log, name)) is not None}
    if log.returns is not None:
        arrays |= {RETURNS + name: each for name, each in log_to_arrays(log.returns).items()}
    texts: dict[str, object] = {"source": log.source}
    for name in VOCABULARIES.values():
        if (vocabulary := getattr(log, name)) is not None:
            texts[name] = {"ids": vocabulary.ids.tolist(), "integer": vocabulary.integer}
    return arrays | {name: np.frombuffer(json.dumps(each).encode(), np.uint8) for name, each in texts.items()}


def log_from_arrays(arrays: Mapping[str, np.ndarray]) -> EventLog:
    """The log that `log_to_arrays` was given."""
    fields: dict = {name: np.asarray(arrays[name]) for name in NUMERIC if name in arrays}
    for name in VOCABULARIES.values():
        if name in arrays:
            saved = json.loads(arrays[name].tobytes())
            fields[name] = Vocabulary(np.array(saved["ids"], object), saved["integer"])
    if returns := {name.removeprefix(RETURNS): arrays[name] for name in arrays if name.startswith(RETURNS)}:
        fields["returns"] = log_from_arrays(returns)
    return EventLog(**fields, source=json.loads(arrays["source"].tobytes()))
