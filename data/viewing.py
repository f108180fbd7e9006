"""Simulated viewing in households whose persons are known.

A person follows a series or two for some weeks, mostly on one screen and at one hour, and then drops it for
another. Everyone shares the television, most have a phone or a tablet, and those get replaced. Nobody
watches two screens at once, but housemates do.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import InputError
from .simulate import FIRST_MONDAY, PEAK_HOURS, made_up_names

if TYPE_CHECKING:
    import pandas as pd

HOUSEHOLD_SHARES = (0.45, 0.25, 0.2, 0.1)  # of accounts with 1, 2, 3 and 4 persons
EPISODE_MINUTES, FILM_MINUTES = (12, 24, 45), 100
OWN_SCREENS = ("phone", "tablet", "laptop")
HOUR, DAY = 3600, 86400


@dataclass(frozen=True)
class Viewing:
    """The size and character of a simulated log of viewing."""

    accounts: int = 60
    weeks: int = 26
    items: int = 480  # series and films
    genres: int = 12
    persons: int | None = None  # in every account; None draws from 1 to 4
    series_at_once: int = 2  # that a person follows
    films: float = 0.15  # the share of sittings that go to a film
    routine: float = 0.7  # the share of a series' sittings that keep to its own screen and hour
    episodes: bool = False  # whether each episode is an item of its own
    seed: int = 0


def simulate_viewing(accounts: int = Viewing.accounts, **settings: Any) -> "pd.DataFrame":
    """Simulate households' viewing.

    Args:
        accounts: The number of households.
        **settings: The other fields of `Viewing`.

    Returns:
        A frame of `account, item, time, device, duration, person`, oldest play first. `duration` is in
        seconds, and `person` is `A` to `D` within each account.

    Example:
        >>> from housemates.data.viewing import simulate_viewing
        >>> simulate_viewing(2, weeks=4, persons=1)["person"].unique().tolist()
        ['A']
    """
    import pandas as pd

    world = Viewing(accounts, **settings)
    if min(accounts, world.weeks, world.genres, world.series_at_once) < 1 or world.items < 2 * world.genres:
        raise InputError(
            "A simulation needs an account, a week, a series at a time, and two items for each genre."
        )
    if world.persons not in (None, 1, 2, 3, 4):
        raise InputError(f"A simulated household has 1 to 4 persons, not {world.persons}.")
    rng, titles, plays = np.random.default_rng(world.seed), made_up_names(world.items, world.genres)[0], []
    for number in range(1, accounts + 1):
        size = world.persons or rng.choice(len(HOUSEHOLD_SHARES), p=HOUSEHOLD_SHARES) + 1
        home, booked = f"home-{number:0{max(len(str(accounts)), 3)}}", {}
        for name, peak in zip("ABCD"[:size], rng.permutation(PEAK_HOURS), strict=False):
            plays += [(home, *play, name) for play in _Viewer(world, titles, name, peak, rng).plays(booked)]
    frame = pd.DataFrame(plays, columns=["account", "item", "time", "device", "duration", "person"])
    frame["time"] = pd.to_datetime(FIRST_MONDAY + frame["time"].round(), unit="s")
    return frame.sort_values(["time", "account"], ignore_index=True)


@dataclass
class _Series:
    item: int
    screen: bool  # whether it is watched on the person's own
    hour: float
    left: int  # episodes
    seen: int = 0


class _Viewer:
    def __init__(
        self, world: Viewing, titles: list[str], name: str, peak: float, rng: np.random.Generator
    ) -> None:
        self.world, self.titles, self.peak, self.rng = world, titles, peak, rng
        self.genres, self.own_share = rng.integers(world.genres, size=2), rng.choice([0.15, 0.5, 0.85])
        self.own = f"{OWN_SCREENS[rng.integers(len(OWN_SCREENS))]} {name.lower()}"
        self.replaced = rng.uniform(0, 2 * 7 * world.weeks)  # the day; for half, after the log ends
        self.following = [self._series() for _ in range(world.series_at_once)]

    def plays(self, booked: dict[tuple[str, int], float]) -> list[tuple[str, float, str, int]]:
        """Item, start, device and duration. `booked` says until when each screen is in use on each day."""
        rng, world, found, free = self.rng, self.world, [], 0.0
        for day in np.flatnonzero(rng.random(7 * world.weeks) < rng.uniform(0.4, 0.9)).tolist():
            place = rng.integers(len(self.following))
            film = rng.random() < world.films
            series = self._series(episodes=1) if film else self.following[place]
            keeps_screen, keeps_hour = rng.random(2) < world.routine
            hour = rng.normal(series.hour, 0.5) if keeps_hour else rng.normal(self.peak, 2.5)
            start = max(day * DAY + hour * HOUR, free)
            on_own = series.screen if keeps_screen else rng.random() < self.own_share
            own = self.own + " (new)" * (day > self.replaced)
            device = own if on_own or start < booked.get(("tv", day), 0) else "tv"
            minutes = (
                FILM_MINUTES if film else EPISODE_MINUTES[series.item % world.genres % len(EPISODE_MINUTES)]
            )
            for _ in range(min(rng.geometric(0.5), series.left)):
                series.left, series.seen = series.left - 1, series.seen + 1
                title = self.titles[series.item] + f", episode {series.seen}" * (world.episodes and not film)
                found.append((title, start, device, int(60 * minutes * rng.uniform(0.85, 1))))
                free = start = start + found[-1][3] + rng.exponential(40)
            booked[device, day] = max(free, booked.get((device, day), 0))
            if not film and not series.left:
                self.following[place] = self._series()
        return found

    def _series(self, episodes: int | None = None) -> _Series:
        """A title from one of the person's genres. Popularity falls as 1 / (place + 3)."""
        rng, world = self.rng, self.world
        genre = rng.choice(self.genres) if rng.random() < 0.9 else rng.integers(world.genres)
        titles = (world.items - genre + world.genres - 1) // world.genres
        place = int(min(3 * (1 + titles / 3) ** rng.random() - 3, titles - 1))
        screen, hour = bool(rng.random() < self.own_share), rng.normal(self.peak, 2)
        return _Series(int(place * world.genres + genre), screen, hour, episodes or int(rng.integers(8, 40)))
