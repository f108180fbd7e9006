"""`basket`: what goes into a basket next, from the customer's habits, the basket so far and the trend.

A quick score over the whole catalogue picks a shortlist. On it, a small network over the signals below is
added, under a softmax, and on request the attention FM's terms. `models.ranking` has the parts.
"""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..data.baskets import DAY, Baskets, baskets_of, united
from ..data.events import EventLog
from ..data.queries import Queries
from ..data.vocabulary import UNKNOWN
from .baselines import ease
from .ranking.association import lifting, most_popular, same_customers, together
from .ranking.catalogue import FACTS, categories_of
from .ranking.cycles import CYCLE_FACTS, cycle_facts, rarity_then
from .ranking.evidence import (
    CATALOGUE_LINKS,
    SEASON_LINK,
    Evidence,
    Link,
    Recipe,
    knowledge,
    lacking,
    switched_off,
)
from .ranking.habits import CONTINUING, DEVICE, DURATIONS, FAVOURITES, VISIT, VISIT_CYCLE
from .ranking.history import Asking, History
from .ranking.likeness import likenesses
from .ranking.partners import PARTNER_SIGNALS, partners
from .ranking.prices import PRICE_FACTS, price_facts
from .ranking.saved import PREFIX
from .ranking.scorer import BlendedScorer
from .ranking.shortlist import CATEGORIES, CATEGORY_SIGNALS, EVERYONE, TOPIC_SIGNALS, TOPICS
from .ranking.topics import recount
from .ranking.variants import variants
from .scorer import Arrays
from .settings import CheckedSettings


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """Each switch, if false, takes one kind of signal away."""

    own_items: bool = True  # what the customer has bought, and in which baskets
    recency: bool = False  # and when
    cycle: bool = True  # how soon, and how surely, this customer and others come back for the item
    association: bool = True  # what is bought together
    partners: bool = True  # which items of the basket still lack their usual partners
    similar_customers: bool = False  # what those who bought the customer's items went on to buy
    same_customers: bool = True  # all else that the buyers of an item have bought, in any basket
    near_ids: bool = True  # items whose ids sort together, as a maker's barcodes do
    variants: bool = True  # and how often such items share a basket
    trend: bool = True  # recent popularity
    season: bool = True  # what sold at this time of earlier years
    price: bool = True
    category: bool = True
    taste: bool = False  # topics of the customer and of the basket
    attention: bool = False  # the attention FM's terms
    topics: int = 32
    dimensions: int = 16
    heads: int = 2
    neighbours: int = 64  # links kept for each item, in each table
    solved_items: int = 3000  # the commonest items, for which EASE is solved
    penalty: float = 200.0  # EASE's λ
    shortlist: int = 128  # items that the network and attention score
    examples: int = 90_000  # the most that are made for training
    epochs: int = 6
    learning_rate: float = 0.005


LINKS = (
    Link("bought together", VISIT, "together"),
    Link("bought together lately", VISIT, "lately"),
    Link("regression on the basket", VISIT, "regression"),
    Link("bought with favourites", FAVOURITES, "together"),
    Link("bought after favourites", FAVOURITES, "later"),
    Link("bought by the same customers", VISIT, "customers"),
    Link("bought by the favourites' customers", FAVOURITES, "customers"),
    Link("variant of the basket's", VISIT, "variants"),
    Link("variant of a favourite", FAVOURITES, "variants"),
    Link("id near the basket's", VISIT, "near_ids", 0.01),
    Link("id near a favourite's", FAVOURITES, "near_ids", 0.01),
    *CATALOGUE_LINKS,
    SEASON_LINK,
    Link("leads a category in the basket", CATEGORIES, "category_leaders"),
    Link("leads a topic", TOPICS, "topic_leaders"),
    Link("leads the catalogue", EVERYONE, "leaders"),
)
RECENCY = (
    "own share, last hundred",
    "own share, last dozen",
    "own share, last weeks",
    "own share at this hour",
    "own share at this part of the day",
    "own share on this weekday",
    "nearness in time",
    "days known",
)
OWN_CYCLE = (*VISIT_CYCLE, "rarity then")
SWITCHES = {
    "own_items": ("account count", "own share", "own share in like visits", *RECENCY, *OWN_CYCLE),
    "recency": (*RECENCY, "own category, last weeks"),
    "cycle": (*OWN_CYCLE, *CYCLE_FACTS),
    "association": (*(link.name for link in LINKS[:7]), "related category", *PARTNER_SIGNALS),
    "partners": PARTNER_SIGNALS,
    "similar_customers": ("bought after favourites",),
    "same_customers": tuple(link.name for link in LINKS if link.table == "customers"),
    "near_ids": tuple(link.name for link in LINKS if link.table in ("near_ids", "variants")),
    "variants": tuple(link.name for link in LINKS if link.table == "variants"),
    "trend": (*FACTS[:3], "days on offer", "days unsold", "bought together lately", *CYCLE_FACTS[2:]),
    "season": (SEASON_LINK.name,),
    "price": PRICE_FACTS,
    "category": (*CATEGORY_SIGNALS, "category popularity", "leads a category in the basket"),
    "taste": (*TOPIC_SIGNALS, "leads a topic"),
}
# A basket has no order, and one customer. What is watched for days on end has signals of its own.
MEANINGLESS = (
    "own share after the last item",
    "own share of openings",
    "place in the visit",
    "events after the last item",
    "account share at this hour",
    "surest person",
    *CONTINUING,
    *DEVICE,
    *DURATIONS,
)
REACH = 48  # in a larger basket, an item is counted with this many others on each side, in a random order
FIRST_STEPS, LATER_STEPS = 40, 10  # of EM for the topics, from random ones and from earlier ones
LATELY = 10.0  # days in which a pair loses half of its weight


def recipe_of(settings: dict, log: EventLog) -> Recipe:
    """What a fit of `log` with these settings ranks by."""
    unpriced = () if "price" in log.numbers else PRICE_FACTS
    without = switched_off(SWITCHES, settings).union(MEANINGLESS, lacking(log), unpriced)
    return Recipe(LINKS, without, VISIT, skip_visit=True, more_facts=(*CYCLE_FACTS, *PRICE_FACTS))


def seconds_of(baskets: Baskets) -> np.ndarray:
    """Each basket's time. Without times, all are at one moment."""
    return np.zeros(len(baskets)) if baskets.time is None else baskets.time


def count(log: EventLog, baskets: Baskets, settings: Settings, start: np.ndarray, steps: int) -> Arrays:
    """Everything that is counted from `baskets`. The topics take `steps` of EM from `start` [item, topic]."""
    recipe, size = recipe_of(asdict(settings), log), baskets.item_count
    basket, days = baskets.basket, seconds_of(baskets)[baskets.basket] / DAY
    mixed = np.argsort(basket + np.random.default_rng(0).random(len(basket)) / 2)
    items, lags = baskets.items[mixed], np.ones(2 * REACH + 1)
    # A large basket says less about each of its pairs.
    trust, ages = 3 / np.sqrt(baskets.sizes), days.max() - seconds_of(baskets) / DAY
    weights = np.maximum(trust, 3 / np.sqrt(2 * REACH))[basket]
    tables = {}
    if recipe.needs("together"):
        tables["together"] = together(items, basket, size, lags, settings.neighbours, weights)
    if recipe.needs("lately"):
        fading = np.maximum(0.5 ** (ages / LATELY), 1e-6)[basket]
        tables["lately"] = together(items, basket, size, lags, settings.neighbours // 2 + 1, weights * fading)
    emphasis = trust * (0.25 + 0.5 ** (ages / (3 * LATELY)))
    if PARTNER_SIGNALS[0] not in recipe.without:
        tables["partners"] = partners(items, basket, size, lags, emphasis[basket] / emphasis[basket].mean())
    if recipe.needs("later"):
        customer = baskets.account[basket]
        order = np.argsort(customer, kind="stable")[np.count_nonzero(customer == UNKNOWN) :]
        onward = np.append(np.zeros(REACH + 1), np.ones(REACH))
        tables["later"] = together(
            items[order], customer[order], size, onward, settings.neighbours, weights[order]
        )
    category, categories = categories_of(log.item_category, size)
    if recipe.needs("customers"):
        tables["customers"] = same_customers(baskets.own_counts, lags, settings.neighbours)
    if recipe.needs("variants"):
        tables["variants"] = variants(log.items.ids, baskets, category)
    if recipe.needs("regression"):
        head = most_popular(items, settings.solved_items)
        scale = np.sqrt(emphasis / emphasis[basket].mean(), dtype=np.float32)
        solved = ease.solve(sparse.diags_array(scale) @ baskets.matrix[:, head], settings.penalty)
        tables["regression"] = lifting(solved, settings.neighbours, head, size)
    if settings.category and log.item_category is not None:
        tables["related_categories"] = together(category[items], basket, categories, lags, 64, weights)
    anonymous = baskets.matrix[np.flatnonzero(baskets.account == UNKNOWN)]
    topics = recount(
        sparse.csr_array(sparse.vstack([baskets.own_counts.power(0.5), anonymous])), start, steps
    )
    topics = topics._replace(tastes=topics.tastes[: baskets.account_count])
    facts = cycle_facts(baskets, ages, category) if settings.cycle else {}
    if PRICE_FACTS[0] in recipe.facts:
        facts |= price_facts(log, baskets)
    return knowledge(log, recipe, items, days, baskets.own_counts, topics, tables, facts)


def refresh(old_log: EventLog, new_log: EventLog, arrays: Arrays, settings: dict) -> Arrays:
    """Count again on `new_log`. The blend is kept, and the topics go on from where they were."""
    old = arrays[f"{PREFIX}topic_items"]
    start, codes = np.tile(old.mean(0), (len(new_log.items), 1)), new_log.items.codes(old_log.items.ids)
    start[codes[codes != UNKNOWN]] = old[codes != UNKNOWN]
    counted = count(new_log, baskets_of(new_log), Settings(**settings), start, LATER_STEPS)
    return arrays | counted | likenesses(new_log, recipe_of(settings, new_log))


def evidence_of(log: EventLog, baskets: Baskets, arrays: Arrays, settings: dict) -> Evidence:
    """The signals that `baskets` give, with the `arrays` counted from them."""
    order = np.argsort(baskets.account, kind="stable")
    own = baskets.take(order[baskets.account[order] != UNKNOWN])
    starts = own.starts[np.searchsorted(own.account, np.arange(own.account_count + 1))]
    seconds = seconds_of(own)[own.basket]
    history = History.of(starts, own.items, seconds, own.basket, rarity_then=rarity_then(own.items, seconds))
    return Evidence(log, recipe_of(settings, log), history, arrays)


def ask(queries: Queries, tastes: np.ndarray, timed: bool) -> Asking:
    """Queries whose baskets are sets, with each customer's `tastes`; an unknown one has even tastes."""
    visits = (queries.starts, queries.items)
    time = queries.time if timed else np.full(len(queries), np.nan)
    known = queries.account != UNKNOWN
    taste = np.full((len(queries), tastes.shape[1]), 1 / tastes.shape[1], np.float32)
    taste[known] = tastes[queries.account[known]]
    starts, items = united(visits) if len(queries.items) > 1 else visits
    sets = Queries(queries.account, time, queries.person, starts, items, queries.cues, queries.numbers)
    return Asking.of(sets, np.ones((len(queries), 1), np.float32), taste)


class Scorer(BlendedScorer):
    """The chance that each item is the next to go into the basket."""

    @cached_property
    def evidence(self) -> Evidence:
        return evidence_of(self.log, baskets_of(self.log), self.arrays, self.settings)

    def asking(self, queries: Queries) -> Asking:
        return ask(queries, self.arrays[f"{PREFIX}tastes"], self.log.time is not None)
