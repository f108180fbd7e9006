"""Move a fit of persons to a log with other codes."""

import numpy as np

from ...data.baskets import gather
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import starts_of
from ...models.persons.stored import labelled_persons
from ...models.scorer import Arrays


def recode(old: EventLog, new: EventLog, arrays: Arrays, sources: np.ndarray, targets: np.ndarray) -> Arrays:
    """The arrays for `new`, whose events `targets` are `old`'s events `sources`.

    Whatever belonged to an account, item or device that `new` lacks is left behind. A new account has no
    persons yet, and a new event has zeros.
    """
    arrays = dict(arrays)
    account = old.accounts.codes(new.accounts.ids)
    rows = gather(starts_of(arrays["draw_sizes"].sum(axis=1, dtype=np.int64)), account)[1]
    for name, values in arrays.items():
        if name.startswith("row_"):
            arrays[name] = values[rows]
        elif name.startswith("event_"):
            arrays[name] = np.zeros((len(new), *values.shape[1:]), values.dtype)
            arrays[name][targets] = values[sources]
    arrays["person_starts"], persons = gather(arrays["person_starts"], account)
    arrays["person_number"] = arrays["person_number"][persons]
    arrays["draw_sizes"] = arrays["draw_sizes"][account] * (account != UNKNOWN)[:, None]
    arrays["person_counts"] = arrays["person_counts"][..., account] * (account != UNKNOWN)
    item = old.items.codes(new.items.ids)
    arrays |= {name: _columns(arrays[name], item) for name in ("topic_items", "popularity") if name in arrays}
    if "row_device" in arrays and "device" in old.cues and "device" in new.cues:
        before, after = old.cues["device"].vocabulary, new.cues["device"].vocabulary
        if len(after):
            arrays["row_device"] = _columns(arrays["row_device"], before.codes(after.ids))
        else:
            del arrays["row_device"]
            arrays.pop("row_strength_device", None)
    return arrays


def without_events(old: EventLog, new: EventLog, arrays: Arrays, kept: np.ndarray) -> Arrays:
    """The arrays for `new`, which has `old`'s events at the mask `kept`. A person left with none goes too."""
    arrays = recode(old, new, arrays, np.flatnonzero(kept), np.arange(len(new)))
    person = labelled_persons(new, arrays)
    stays = np.bincount(person, minlength=len(arrays["person_number"])) > 0
    places = starts_of(stays)
    starts = places[arrays["person_starts"]]
    label = (places[person] - starts[new.account]).astype(arrays["event_person"].dtype)
    return arrays | {
        "person_starts": starts,
        "person_number": arrays["person_number"][stays],
        "event_person": label,
    }


def _columns(chances: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Probabilities over other outcomes. A new one is as likely as the rarest, which has only its prior."""
    if np.array_equal(codes, np.arange(chances.shape[-1])):
        return chances
    moved = chances[..., codes]
    moved[..., codes == UNKNOWN] = chances.min(axis=-1, keepdims=True) + 1e-12
    return moved / moved.sum(axis=-1, keepdims=True, dtype=float).astype(chances.dtype)
