"""Why an item was listed: the groups of signals without which its score would fall most, in plain words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...data.baskets import gather
from ...data.vocabulary import Vocabulary
from ..persons.groups import owners
from .catalogue import FACTS
from .evidence import SEASON_LINK, Evidence, Recipe
from .habits import COUNT, FAVOURITES, HABITS, HOUR, IN_VISIT, OWN
from .likeness import LIKENESSES
from .partners import PARTNER_SIGNALS
from .saved import STRONGEST
from .shortlist import CATEGORIES, CATEGORY_SIGNALS, EVERYONE, OWN_CATEGORIES, SEASON, TOPIC_SIGNALS, TOPICS

GROUPS = ("habit", "association", "likeness", "category", "taste", "popularity")
LEAST_LIFT = np.log(1.25)
MOST_REASONS = 3


class Context(NamedTuple):
    """One query, as far as its reasons need it."""

    visit: np.ndarray  # its items
    events: np.ndarray  # its account's, in the history
    day: float
    keys: np.ndarray  # [list, entry]
    weights: np.ndarray  # [list, entry]
    names: list[str]  # of the account's persons, by label; none if the model has no persons
    presence: np.ndarray  # [label]
    has_clock: bool


def group_columns(recipe: Recipe) -> np.ndarray:
    """[group, signal]: which signals belong to each of `GROUPS`."""

    def links(*sources: int) -> list[str]:
        return [link.name for link in recipe.links if link.source in sources]

    alike = [link.name for link in recipe.links if link.table in LIKENESSES]
    members = (
        HABITS,
        (*(name for name in links(*range(FAVOURITES + 1)) if name not in alike), *PARTNER_SIGNALS),
        alike,
        (*CATEGORY_SIGNALS, *links(CATEGORIES, OWN_CATEGORIES)),
        (*TOPIC_SIGNALS, *links(TOPICS)),
        (*FACTS[:4], *links(SEASON, EVERYONE)),
    )
    names = [name.removesuffix(STRONGEST) for name in recipe.names]
    return np.array([np.isin(names, each) for each in members]) & recipe.used


def lifts(
    recipe: Recipe, signals: np.ndarray, typical: np.ndarray, quick: np.ndarray, gains: Callable
) -> np.ndarray:
    """[item, group]: how far an item's log score falls when a group of its `signals` is made `typical`."""
    width = quick.shape[1]
    typical = np.where(np.arange(len(typical)) < width - 1, 0, typical)  # no habit and no link
    variants = np.where(group_columns(recipe)[:, None], typical, signals)
    variants = np.concatenate([signals[None], variants], dtype=np.float32)
    known = variants[:, :, COUNT] + variants[:, :, IN_VISIT] > 0
    rates = (quick[known.astype(int)] * variants[:, :, :width]).sum(-1) + 1e-30
    variants[:, :, -1] *= rates / rates[0]
    scores = np.log(rates) + gains(variants)
    return (scores[0] - scores[1:]).T


class Wording:
    """Puts one query's lifts into words."""

    def __init__(self, evidence: Evidence, quick: np.ndarray, items: Vocabulary, context: Context) -> None:
        self.evidence, self.items, self.context = evidence, items, context
        tables, parts = evidence.tables, []
        for route, (kind, first_row) in enumerate(tables.routes):
            if kind <= FAVOURITES:
                starts, entries = gather(tables.starts, first_row + context.keys[kind])
                entry = owners(starts)
                terms = (
                    quick[0, len(HABITS) + 2 * route] * context.weights[kind, entry] * tables.values[entries]
                )
                alike = np.full(len(terms), evidence.recipe.followed[route].table in LIKENESSES)
                parts.append((context.keys[kind, entry], tables.columns[entries], terms, alike))
        self.links = [np.concatenate(each) for each in zip(*parts, strict=True)]

    def sentence(self, item: int, signals: np.ndarray, lift: np.ndarray) -> str:
        """The strongest few reasons, strongest first."""
        order = [group for group in np.argsort(-lift) if lift[group] > LEAST_LIFT]
        phrases = (getattr(self, GROUPS[group])(item, signals) for group in order)
        return "; ".join([each for each in phrases if each][:MOST_REASONS]) or "popular"

    def habit(self, item: int, signals: np.ndarray) -> str:
        """How often and how lately the account, or its main taker of the item, has had it."""
        history, context = self.evidence.history, self.context
        events = context.events[history.item[context.events] == item]
        if not len(events):
            return "already in the visit"
        words = "bought"
        if context.names:
            label = np.bincount(
                history.person[events], context.presence[history.person[events]] + 1e-9
            ).argmax()
            words, events = f"{context.names[label]} has had it", events[history.person[events] == label]
        words += {1: " once", 2: " twice"}.get(len(events), f" {len(events)} times")
        if context.has_clock and len(events) > 1 and signals[HOUR] > 1.5 * signals[OWN]:
            words += ", often at this hour"
        earlier = history.day[events][history.day[events] <= context.day]
        if len(earlier):
            days = int(context.day // 1 - earlier.max() // 1)
            words += ", last " if len(events) > 1 else ", "
            words += {0: "on the same day", 1: "the day before"}.get(days, f"{days} days before")
        return words

    def association(self, item: int, signals: np.ndarray) -> str:
        """What the item is had with."""
        return self._linked(item, "goes with", by_likeness=False)

    def likeness(self, item: int, signals: np.ndarray) -> str:
        """What the item's title or id resembles."""
        return self._linked(item, "like", by_likeness=True)

    def _linked(self, item: int, words: str, by_likeness: bool) -> str:
        """The two items with the strongest links to this one; those of the visit come first."""
        sources, targets, terms, alike = self.links
        linked = (targets == item) & (terms > 0) & (alike == by_likeness)
        in_visit = linked & np.isin(sources, self.context.visit)
        chosen = in_visit if in_visit.any() else linked
        if not chosen.any():
            return ""
        codes, which = np.unique(sources[chosen], return_inverse=True)
        best = codes[np.argsort(-np.bincount(which, terms[chosen]), kind="stable")[:2]]
        return f"{words} {' and '.join(self.items.ids[best])}" + ("" if in_visit.any() else ", had before")

    def category(self, item: int, signals: np.ndarray) -> str:
        """How the item's category bears on the basket or on the customer."""
        category, visit = self.evidence.tables.category, self.context.visit
        same, usual, _, related = signals[np.isin(self.evidence.recipe.names, CATEGORY_SIGNALS)]
        if same:
            return f"same category as {self.items.ids[visit[category[visit] == category[item]][0]]}"
        return "from a usual category" if usual else "its category goes with the basket" if related else ""

    def taste(self, item: int, signals: np.ndarray) -> str:
        """Whose topics the item fits."""
        context = self.context
        if not len(context.events):
            return "like the other items" if len(context.visit) else ""
        return f"{context.names[context.presence.argmax()] if context.names else 'the customer'}'s taste"

    def popularity(self, item: int, signals: np.ndarray) -> str:
        """Whether the item is in season, rising, or just popular."""
        names = self.evidence.recipe.names
        facts = names.index(FACTS[0])
        if SEASON_LINK.name in names and signals[names.index(SEASON_LINK.name)] > signals[facts + 3]:
            return "popular at this time of year"
        return "popular lately" if signals[facts + 1] > 1.25 * signals[facts + 3] else "popular"
