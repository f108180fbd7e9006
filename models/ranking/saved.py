"""How a blend's arrays name their signals, and the names for files from 0.1.0, which went by position."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..scorer import Arrays

PREFIX = "ranking_"
BLEND, OPENING = PREFIX + "blend_", PREFIX + "opening_"  # a model may have a second blend, for empty visits
STRONGEST = ", strongest"  # ends the name of a link's second signal

# The signals of 0.1.0 in their order: habits, then the links that were switched on, then the rest.
OLD_HABITS = (
    "account count; own share; own share, last hundred; own share, last dozen; own share, last weeks; "
    "own share at this hour; own share at this part of the day; own share on this weekday; "
    "account share at this hour; own share in like visits; own share after the last item; "
    "own share of openings; nearness in time; days known; in the visit; place in the visit"
)
OLD_LINKS = {
    "basket": {
        "bought together": ("association",),
        "bought together lately": ("association", "trend"),
        "regression on the basket": ("association",),
        "bought with favourites": ("association",),
        "leads a category in the basket": ("category",),
        "leads a topic": ("taste",),
        "leads the catalogue": (),
    },
    "household": {
        "follows the latest items": ("rank_association", "rank_recent"),
        "near the latest items": ("rank_association", "rank_recent"),
        "near recent items": ("rank_association", "rank_recent"),
        "regression on recent items": ("rank_association", "rank_recent"),
        "regression on favourites": ("rank_association",),
        "leads a topic": ("rank_topics",),
        "leads the catalogue": (),
    },
}
OLD_REST = (
    "popularity, last weeks; popularity, last days; popularity, last day; popularity; repeat rate; "
    "days on offer; days unsold; category popularity; taste; topics of the moment; category in the visit; "
    "own category; own category, last weeks; related category; visit size; time given; "
    "days since the nearest event; surest person; own events; own items; events at this hour; "
    "events in like visits; events after the last item; days past the log; quick score"
)
OLD_SETTINGS = {  # how 0.1.0 ranked, in the settings that it did not have
    "basket": dict.fromkeys(("cycle", "partners", "similar_customers", "near_ids", "season", "price"), False),
    "household": dict.fromkeys(("rank_runs", "rank_device", "rank_duration", "rank_season"), False)
    | {"rank_tempering": 0.5},
}
LATER_SWITCHES = {"basket": ("same_customers", "variants")}  # off in a file that does not have them


def names_to_array(names: Iterable[str]) -> np.ndarray:
    return np.frombuffer("\n".join(names).encode(), np.uint8)


def names_from_array(array: np.ndarray) -> list[str]:
    return array.tobytes().decode().splitlines()


def with_named_signals(model: str, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """A saved fit's settings and arrays. Signals newer than it are off, and one from 0.1.0 gets names."""
    settings = dict.fromkeys(LATER_SWITCHES.get(model, ()), False) | settings
    if f"{BLEND}quick" not in arrays or f"{BLEND}quick_signals" in arrays:
        return settings, arrays
    links = [name for name, switches in OLD_LINKS[model].items() if all(map(settings.get, switches))]
    linked = [name + suffix for name in links for suffix in ("", STRONGEST)]
    names = [*OLD_HABITS.split("; "), *linked, *OLD_REST.split("; ")]
    return settings | OLD_SETTINGS[model], arrays | {
        f"{BLEND}quick_signals": names_to_array(names[: arrays[f"{BLEND}quick"].shape[1]]),
        f"{BLEND}input_signals": names_to_array(names),
    }
