"""How `household` ranks: by the habits, topics and recent items of whoever is probably here."""

from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from ...data.baskets import DAY, count_pairs
from ...data.events import EventLog
from ...data.memory import release_memory
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...inference.posterior import Posterior
from ...inference.prediction.presence import Presence
from ...inference.prediction.scoring import PersonScorer
from ...inference.prediction.tallies import BLOCK_EVENTS
from ...models.baselines import ease
from ...models.compiling import kernel
from ...models.persons.groups import spans
from ...models.persons.sittings import Sittings, screen_among
from ...models.ranking.association import lifting, most_popular, successors, together
from ...models.ranking.catalogue import FACTS, categories_of
from ...models.ranking.evidence import (
    CATALOGUE_LINKS,
    SEASON_LINK,
    Evidence,
    Link,
    Recipe,
    knowledge,
    lacking,
    switched_off,
)
from ...models.ranking.habits import (
    CONTINUING,
    DEVICE,
    DURATIONS,
    FAVOURITES,
    HABITS,
    LATEST,
    RECENT,
    VISIT_CYCLE,
)
from ...models.ranking.history import Asking, History
from ...models.ranking.likeness import likenesses, topic_newcomers
from ...models.ranking.saved import PREFIX
from ...models.ranking.scorer import BlendedScorer
from ...models.ranking.shortlist import EVERYONE, TOPIC_SIGNALS, TOPICS
from ...models.ranking.topics import recount
from ...models.scorer import Arrays

NEW_IN_TOPIC = Link("new in a topic", TOPICS, "topic_newcomers")
LINKS = (
    Link("follows the latest items", LATEST, "follows"),
    Link("near the latest items", LATEST, "near"),
    Link("near recent items", RECENT, "near"),
    Link("regression on recent items", RECENT, "successors"),
    Link("regression on favourites", FAVOURITES, "regression"),
    *CATALOGUE_LINKS,
    NEW_IN_TOPIC,
    SEASON_LINK,
    Link("leads a topic", TOPICS, "topic_leaders"),
    Link("leads the catalogue", EVERYONE, "leaders"),
)
SWITCHES = {
    "rank_repeats": (*HABITS, "events at this hour", "events in like visits", "events after the last item"),
    "rank_runs": (*CONTINUING, *VISIT_CYCLE),
    "rank_device": DEVICE,
    "rank_duration": DURATIONS,
    "rank_season": (SEASON_LINK.name,),
    "rank_recent": (*(link.name for link in LINKS[:4]), "topics of the moment"),
    "rank_association": tuple(link.name for link in LINKS[:5]),
    "rank_topics": (*TOPIC_SIGNALS, "leads a topic", NEW_IN_TOPIC.name),
    "rank_popularity": (*FACTS[:3], "days on offer", "days unsold"),
}
# Held-out events are each person's newest, not the log's, so these would mean one thing in training and
# another afterwards.
MISLEADING = ("days past the log", "days unsold", "popularity, last day", "rarity then")
ASKED_DRAWS = 8  # of the first stage, by which it says who is here
NEIGHBOURS = 64  # links kept for each item, in each table; a regression keeps twice as many
SOLVED_ITEMS = 1500  # the commonest items, for which the two regressions are solved
SUCCESSOR_PENALTY, EASE_PENALTY = 1000.0, 200.0
NEAR, FOLLOWS, DECAY = 12, 3, 0.9  # how many of a person's events a pair may span, and its loss with each
TOPIC_STEPS = 8


class Timeline(NamedTuple):
    """A log's events with their persons, by account and time. Events of one moment are in a random order."""

    event: np.ndarray  # index in the log
    label: np.ndarray
    certainty: np.ndarray
    person: np.ndarray  # counted over the whole log
    visit: np.ndarray

    @classmethod
    def of(cls, log: EventLog, posterior: Posterior, settings: dict) -> Self:
        """With `rank_persons` off, each account's first person has made all of its events."""
        assert log.time is not None
        event, labelling = np.empty(len(log), np.int32), posterior.labelling
        rng, blocks = np.random.default_rng(0), [slice(*span) for span in spans(log.starts, BLOCK_EVENTS)]
        for part in blocks:
            time, account = log.time[part], log.account[part]
            moves_on = (np.diff(time, prepend=np.nan) != 0) | (np.diff(account, prepend=UNKNOWN) != 0)
            event[part] = part.start + np.argsort(
                np.cumsum(moves_on) + rng.random(len(time)) / 2, kind="stable"
            )
        label, certainty = labelling.label[event], labelling.probability[event]
        if not settings["rank_persons"]:
            label, certainty = np.zeros_like(label), np.ones_like(certainty)
        person = labelling.starts.astype(np.int32)[log.account] + label
        sittings = posterior.evidence.sittings or Sittings()
        return cls(
            event, label, certainty, person, sittings.of_persons(log.take(event), person).astype(np.int32)
        )

    def history(self, log: EventLog) -> History:
        """The same, as the kernels read it."""
        assert log.time is not None
        columns = {"person": self.label, "certainty": self.certainty}
        if screen := screen_among(log.cues):
            columns["device"] = log.cues[screen].codes[self.event]
        if "duration" in log.numbers:
            columns["duration"] = np.fmax(log.numbers["duration"][self.event] / 60, 0)
        return History.of(log.starts, log.item[self.event], log.time, self.visit, **columns)


def recipe_of(settings: dict, log: EventLog) -> Recipe:
    """What a fit of `log` with these settings ranks by."""
    without = switched_off(SWITCHES, settings).union(MISLEADING, lacking(log))
    if log.catalogue is None:
        without |= {NEW_IN_TOPIC.name}
    return Recipe(LINKS, without, RECENT, skip_visit=False)


def count(
    log: EventLog, events: np.ndarray, person: np.ndarray, posterior: Posterior, settings: dict
) -> Arrays:
    """Everything that is counted from some of the log's `events`, in a timeline's order, made by `person`."""
    assert log.time is not None
    recipe, size = recipe_of(settings, log), len(log.items)
    release_memory()
    order = np.argsort(person, kind="stable")
    person, events = person[order], events[order]
    items = log.item[events]
    del order
    owners = count_pairs(person, items, (len(posterior.labelling.number), size))
    head, tables = most_popular(items, SOLVED_ITEMS), {}
    if recipe.needs("near"):
        lags = DECAY ** np.abs(np.arange(-NEAR, NEAR + 1))
        tables["near"] = together(items, person, size, lags, NEIGHBOURS)
    if recipe.needs("follows"):
        lags = np.append(np.zeros(FOLLOWS + 1), 0.5 ** np.arange(FOLLOWS))
        tables["follows"] = together(items, person, size, lags, NEIGHBOURS)
    if recipe.needs("successors"):
        solved = successors(items, person, head, size, DECAY ** np.arange(2 * NEAR), SUCCESSOR_PENALTY)
        np.fill_diagonal(solved, 0)
        tables["successors"] = lifting(solved, 2 * NEIGHBOURS, head, size)
    if recipe.needs("regression"):
        solved = ease.solve(owners[:, head].sign(), EASE_PENALTY)
        tables["regression"] = lifting(solved, 2 * NEIGHBOURS, head, size)
    if log.catalogue is not None and log.item_category is not None:
        category, categories = categories_of(log.item_category, size)
        tables["related_categories"] = together(
            category[items], person, categories, np.ones(2 * NEAR + 1), 64
        )
    release_memory()
    first_chain = posterior.draws.topic_items[posterior.draws.chain == 0]
    topics = recount(owners, first_chain.mean(0).T, TOPIC_STEPS)
    if recipe.needs(NEW_IN_TOPIC.table):
        tables[NEW_IN_TOPIC.table] = topic_newcomers(log, items, topics.items)
    counted = knowledge(log, recipe, items, log.time[events] / DAY, owners, topics, tables, {})
    release_memory()
    return counted | likenesses(log, recipe)


def count_all(log: EventLog, posterior: Posterior, settings: dict) -> Arrays:
    """Everything that is counted from the whole log."""
    event, person = attrgetter("event", "person")(Timeline.of(log, posterior, settings))
    return count(log, event, person, posterior, settings)


def first_stage(log: EventLog, posterior: Posterior) -> Presence:
    """Who is here, by a few of the draws. A list gains nothing from more, and each slows a query."""
    draws = np.unique(np.linspace(0, len(posterior.draws) - 1, ASKED_DRAWS).round().astype(int))
    return Presence(PersonScorer(log, replace(posterior, draws=posterior.draws.some(draws))))


def ask(queries: Queries, stage: Presence, tastes: np.ndarray, settings: dict) -> Asking:
    """The queries, with the chance that each person is here and the `tastes` [person, topic] that follow.

    A newcomer's chance goes to the known persons, since only they have a history to rank by.
    """
    starts, most = stage.persons.labelling.starts, len(tastes) if settings["rank_persons"] else 1
    account, person = queries.account.astype(np.int32), queries.person.astype(np.int32)
    starts, tastes = starts.astype(np.int64, copy=False), np.ascontiguousarray(tastes, np.float32)
    width, doubtful = _crowding(starts, account, person, most)
    inferred = np.zeros((len(queries), width))
    if doubtful:
        stage.fill(queries, inferred)
    presence = np.empty(inferred.shape, np.float32)
    taste = np.empty((len(queries), tastes.shape[1]), np.float32)
    _share_out(starts, account, person, inferred, float(settings["rank_tempering"]), tastes, presence, taste)
    return Asking.of(queries, presence, taste, screen_among(stage.persons.log.cues) or "")


@kernel()
def _crowding(starts: np.ndarray, account: np.ndarray, person: np.ndarray, most: int) -> tuple[int, bool]:
    """The most persons that any query's account has, and whether any query leaves it open who is here."""
    width, doubtful = 1, False
    for query in range(len(account)):
        if account[query] != UNKNOWN:
            size = min(int(starts[account[query] + 1] - starts[account[query]]), most)
            width, doubtful = max(width, size), doubtful or (size > 1 and person[query] == UNKNOWN)
    return width, bool(doubtful)


@kernel(error_model="numpy")
def _share_out(
    starts: np.ndarray,
    account: np.ndarray,
    person: np.ndarray,
    inferred: np.ndarray,
    tempering: float,
    tastes: np.ndarray,
    presence: np.ndarray,
    taste: np.ndarray,
) -> None:
    """Fill `presence` from the first stage's `inferred`, which is overwritten, and mix `taste` by it."""
    width, topics = presence.shape[1], taste.shape[1]
    for query in range(len(account)):
        known, chances, total = account[query] != UNKNOWN, inferred[query], 1e-300
        first = starts[account[query]]
        size = min(starts[account[query] + 1] - first, width) if known else 0
        for label in range(size):
            chance = chances[label] if person[query] == UNKNOWN else 1.0 * (label == person[query])
            chances[label] = 1e-20 + chance**tempering  # even, should the first stage be sure of a newcomer
            total += chances[label]
        for label in range(width):
            presence[query, label] = chances[label] = chances[label] / total if label < size else 0.0
        for topic in range(topics):
            mixed = 0.0 if known else 1 / topics
            for label in range(size):
                mixed += chances[label] * tastes[first + label, topic]
            taste[query, topic] = mixed


class HouseholdScorer(BlendedScorer):
    """The chance that each item is the next in the account."""

    def __init__(self, log: EventLog, posterior: Posterior, arrays: Arrays, settings: dict) -> None:
        self.posterior = posterior
        super().__init__(log, arrays, settings)

    @cached_property
    def persons(self) -> Presence:
        """The first stage, which says who is here."""
        return first_stage(self.log, self.posterior)

    @cached_property
    def evidence(self) -> Evidence:
        history = Timeline.of(self.log, self.posterior, self.settings).history(self.log)
        recipe = recipe_of(self.settings, self.log)
        if f"{PREFIX}{NEW_IN_TOPIC.table}_starts" not in self.arrays:  # older files have no such table
            recipe = replace(recipe, without=recipe.without | {NEW_IN_TOPIC.name})
        return Evidence(self.log, recipe, history, self.arrays)

    def asking(self, queries: Queries) -> Asking:
        return ask(queries, self.persons, self.arrays[f"{PREFIX}tastes"], self.settings)

    def person_names(self, account: int) -> list[str]:
        if not self.settings["rank_persons"]:
            return ["the account"]
        first, last = self.posterior.labelling.starts[account : account + 2]
        return [f"person {number}" for number in self.posterior.labelling.number[first:last]]
