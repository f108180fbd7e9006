"""Simulated households whose persons are known.

A person has two favourite genres, a few titles that they come back to, an hour of the day, a liking for
weekends, a device and a period of activity. A visit is one person's, and mostly keeps to one genre.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from .building import Coded, build_log
from .errors import InputError
from .events import EventLog

if TYPE_CHECKING:
    import pandas as pd

GENRES = {
    "Cartoons": "Bunny Puppy Duckling Teddy Pony Penguin",
    "Crime": "Alibi Witness Heist Verdict Suspect Ransom",
    "Cooking": "Kitchen Bakery Supper Skillet Pantry Picnic",
    "Space": "Orbit Nebula Comet Rocket Galaxy Asteroid",
    "Romance": "Wedding Courtship Serenade Valentine Bouquet Honeymoon",
    "Sport": "Derby Marathon Striker Regatta Trophy Playoff",
    "Nature": "Reef Glacier Savanna Rainforest Tundra Lagoon",
    "Horror": "Crypt Phantom Ghoul Haunting Cellar Coffin",
    "History": "Dynasty Pharaoh Legion Armada Abbey Chariot",
    "Music": "Encore Ballad Quartet Chorus Sonata Jukebox",
    "Fantasy": "Dragon Wizard Goblin Amulet Griffin Spellbook",
    "Comedy": "Mix-up Prank Blunder Caper Fiasco Punchline",
}
ADJECTIVES = ("Amber", "Velvet", "Copper", "Hidden", "Distant", "Crooked", "Northern", "Restless", "Tiny")
DEVICES = ("tv", "phone", "tablet", "laptop")
HOUSEHOLD_SHARES = (0.3, 0.35, 0.2, 0.15)  # of accounts with 1, 2, 3 and 4 persons
PEAK_HOURS = (7.5, 12.5, 16.0, 19.0, 22.0)
FIRST_MONDAY = 1_704_067_200  # 2024-01-01
EVENTS_PER_ACCOUNT = 120
MEAN_VISIT = 3
FAVOURITES = 6


@dataclass(frozen=True)
class Households:
    """The size and character of a simulated log."""

    accounts: int = 200
    events: int | None = None  # in all; 120 for each account unless given
    items: int = 480
    genres: int = 12
    weeks: int = 52
    repeats: float = 0.3  # the share of events that return to one of the person's favourites
    unevenness: float = 0.4  # standard deviation of the log of an account's activity; 1.5 is very uneven
    seed: int = 0


def simulate(accounts: int = Households.accounts, **settings: Any) -> "pd.DataFrame":
    """A frame of `account, item, time, visit, device, category, person`, oldest event first.

    `settings` are the fields of `Households`. `person` is `A` to `D` within each account.
    """
    frame = simulate_log(accounts, **settings).to_frame()
    return frame.sort_values("time", kind="stable", ignore_index=True)


def simulate_log(accounts: int = Households.accounts, **settings: Any) -> EventLog:
    """The events of `simulate` as a log, with no text made for each event."""
    world = Households(accounts, **settings)
    events = EVENTS_PER_ACCOUNT * accounts if world.events is None else world.events
    if not 1 <= accounts <= events or min(world.items, world.genres, world.weeks) < 1:
        raise InputError("A simulation needs an account, an item, a genre, a week, and an event per account.")
    rng = np.random.default_rng(world.seed)
    household = rng.choice(len(HOUSEHOLD_SHARES), accounts, p=HOUSEHOLD_SHARES) + 1
    account = np.repeat(np.arange(accounts, dtype=np.int32), household)
    rank = np.arange(len(account), dtype=np.int32) - np.searchsorted(account, account)

    # Every person gets a visit where there are enough, and every account's first person in any case.
    visits = max(events // MEAN_VISIT, accounts)
    activity = rng.lognormal(0, world.unevenness, accounts)[account] * rng.lognormal(0, 0.3, len(account))
    visit_counts = np.zeros(len(account), np.int64)
    visit_counts[np.argsort(rank, kind="stable")[:visits]] = 1
    visit_counts += rng.multinomial(visits - visit_counts.sum(), activity / activity.sum())
    visitor = np.repeat(np.arange(len(account), dtype=np.int32), visit_counts)
    sizes = 1 + rng.multinomial(events - visits, np.full(visits, 1 / visits))
    visit = np.repeat(np.arange(visits, dtype=np.int32), sizes)
    position = np.arange(events) - (np.cumsum(sizes) - sizes)[visit]

    genres = min(world.genres, world.items)
    item = _items(rng, world, genres, visitor, visit, position)
    waited = np.cumsum(rng.integers(300, 1500, events))
    time = _visit_starts(rng, world, account, rank, visitor)[visit] + waited - waited[position == 0][visit]
    own_device = rng.integers(len(DEVICES), size=len(account))[visitor]
    device = np.where(rng.random(visits) < 0.6, own_device, rng.integers(len(DEVICES), size=visits))
    titles, genre_names = made_up_names(world.items, genres)
    homes = [f"home-{number:0{len(str(accounts))}}" for number in range(1, accounts + 1)]
    columns = {
        "account": Coded(account[visitor][visit], pa.array(homes)),
        "item": Coded(item, pa.array(titles)),
        "time": time,
        "visit": Coded.numbered(rng.permutation(visits).astype(np.int32)[visit]),  # ids reveal no person
        "device": Coded(device.astype(np.int32)[visit], pa.array(DEVICES)),
        "category": Coded(item % genres, pa.array(genre_names)),
        "person": Coded(rank.astype(np.int32)[visitor][visit], pa.array(list("ABCD"))),
    }
    return build_log(columns, {"name": "simulated households"})


def _items(
    rng: np.random.Generator,
    world: Households,
    genres: int,
    visitor: np.ndarray,
    visit: np.ndarray,
    position: np.ndarray,
) -> np.ndarray:
    """Each event's item. Item `i` is in genre `i % genres`, and `i + genres` is its sequel."""
    persons = visitor.max() + 1
    tastes = rng.integers(genres, size=(persons, 2), dtype=np.int32)

    def liked_genre(person: np.ndarray) -> np.ndarray:
        liked = tastes[person, (rng.random(person.shape) < 0.35).astype(np.int8)]
        return np.where(rng.random(person.shape) < 0.1, rng.integers(genres, size=person.shape), liked)

    def title_in(genre: np.ndarray) -> np.ndarray:
        # Popularity falls as 1 / (place + 3).
        titles = (world.items - genre + genres - 1) // genres
        place = np.minimum(3 * (1 + titles / 3) ** rng.random(genre.shape) - 3, titles - 1)
        return (place.astype(np.int32) * genres + genre).astype(np.int32)

    person = visitor[visit]
    genre = liked_genre(visitor)[visit]
    strays = rng.random(len(visit)) < 0.3
    genre[strays] = liked_genre(person[strays])
    item = title_in(genre)
    favourites = title_in(liked_genre(np.repeat(np.arange(persons), FAVOURITES))).reshape(persons, -1)
    returns = rng.random(len(visit)) < world.repeats
    item[returns] = favourites[person[returns], rng.integers(FAVOURITES, size=returns.sum())]
    follows = np.flatnonzero((position > 0) & ~returns & (rng.random(len(visit)) < 0.25))
    for step in np.unique(position[follows]):
        here = follows[position[follows] == step]
        sequel = item[here - 1] + genres
        item[here] = np.where(sequel < world.items, sequel, item[here])
    return item


def _visit_starts(
    rng: np.random.Generator, world: Households, account: np.ndarray, rank: np.ndarray, visitor: np.ndarray
) -> np.ndarray:
    """Each visit's first second."""
    persons, visits = len(account), len(visitor)
    length = rng.uniform(0.3, 1, persons)
    # Half of the persons are still active when the log ends.
    first = (1 - length) * np.minimum(rng.uniform(-0.3, 2.3, persons), 1).clip(0)
    week = np.floor((first[visitor] + length[visitor] * rng.random(visits)) * world.weeks)
    at_weekend = rng.random(visits) < rng.choice([0.08, 0.3, 0.75], persons)[visitor]
    weekday = np.where(at_weekend, rng.integers(5, 7, visits), rng.integers(5, size=visits))
    peaks = rng.permuted(np.tile(PEAK_HOURS, (world.accounts, 1)), axis=1)[account, rank]
    usual = (peaks + rng.normal(0, 0.5, persons))[visitor] + rng.normal(0, 1, visits)
    hour = np.where(rng.random(visits) < 0.15, rng.uniform(6, 24, visits), usual)
    return FIRST_MONDAY + np.round(((week * 7 + weekday) * 24 + hour) * 3600)


def made_up_names(items: int, genres: int) -> tuple[list[str], list[str]]:
    """Made-up titles and their genres. Numbers are added once the words run out."""

    def numbered(name: str, lap: int) -> str:
        return f"{name} {lap + 1}" if lap else name

    kinds = [(genre, nouns.split()) for genre, nouns in GENRES.items()]
    genre_laps = -(-genres // len(kinds))
    titles = []
    for item in range(items):
        place, genre = divmod(item, genres)
        genre_lap, kind = divmod(genre, len(kinds))
        nouns = kinds[kind][1]
        row, noun = divmod(place * genre_laps + genre_lap, len(nouns))
        adjective = ADJECTIVES[(row + noun + kind) % len(ADJECTIVES)]
        titles.append(numbered(f"{adjective} {nouns[noun]}", row // len(ADJECTIVES)))
    return titles, [numbered(kinds[genre % len(kinds)][0], genre // len(kinds)) for genre in range(genres)]
