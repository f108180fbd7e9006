"""Training `household`'s ranking: each person's newest events are predicted from the rest of the log."""

from dataclasses import asdict

import numpy as np

from ...data.baskets import gather, ones_at
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...inference.job import Job, Outcome
from ...inference.posterior import Posterior
from ...inference.prediction.candidates import VISIT_ITEMS
from ...inference.training.blend import Plan, learn_blend
from ...inference.training.examples import Fold
from ...models.persons.groups import places
from ...models.ranking.evidence import Evidence
from ...models.ranking.history import History
from ...models.ranking.saved import PREFIX
from . import scorer as model

HELD_OUT = 0.2  # of each person's events
EXAMPLES = 36_000
OPENINGS = 2
AS_ONE = 0.5
MOST_AS_NEW = 0.05  # of the items
PLAN = Plan(shortlist=128, epochs=6, learning_rate=0.005)


def train(job: Job, posterior: Posterior) -> Outcome:
    """Learn the blend from the first stage's posterior, then count everything again on the whole log."""
    settings = asdict(job.settings)
    folds = held_out_folds(job.log, posterior, settings, np.random.default_rng(job.seed))
    blend = learn_blend(job, model.recipe_of(settings, job.log), folds, PLAN)
    return Outcome(model.count_all(job.log, posterior, settings) | blend.arrays, blend.curves)


def held_out_folds(
    log: EventLog, posterior: Posterior, settings: dict, rng: np.random.Generator
) -> list[Fold]:
    """Examples whose tables, topics and popularity count no held-out event; none if the log is too short."""
    timeline = model.Timeline.of(log, posterior, settings)
    # Persons who come and go are asked about as they leave, and a household after its log ends.
    as_one = (rng.random(len(log.accounts)) < AS_ONE)[log.account]
    held, cut = newest(np.where(as_one, posterior.labelling.starts[log.account], timeline.person), rng)
    shown = ~held & ~as_new(log, rng)[log.item[timeline.event]]
    if not held.any() or not shown.any():
        return []
    counted = model.count(log, timeline.event[shown], timeline.person[shown], posterior, settings)
    history = timeline.history(log)._replace(revealed=(held * np.arange(1, len(log) + 1)).astype(np.int32))
    asked, queries, horizon, stale = questions(log, timeline, history, cut, rng)
    past = np.sort(timeline.event[~held])
    persons = model.first_stage(log.take(past), posterior.of_events(past))
    asking = model.ask(queries, persons, counted[f"{PREFIX}tastes"], settings)
    targets = ones_at(np.arange(len(asked) + 1), history.item[asked], len(log.items))
    evidence = Evidence(log, model.recipe_of(settings, log), history, counted)
    return [Fold(evidence, asking._replace(horizon=horizon, stops=stale), targets, history.visit[asked])]


def as_new(log: EventLog, rng: np.random.Generator) -> np.ndarray:
    """[item]: whether training takes it for a new product, of which it would otherwise meet hardly any.

    About as many are taken as the catalogue has with no events.
    """
    counts = np.bincount(log.item, minlength=len(log.items))
    if log.catalogue is None:
        return np.zeros(len(counts), bool)
    return rng.random(len(counts)) < min(np.mean(counts == 0), MOST_AS_NEW)


def newest(person: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Whether each event is held out, and the first held-out event of its person.

    In a long log only some of the persons give events, as many as the examples need.
    """
    order, sizes = np.argsort(person, kind="stable"), np.bincount(person)
    giving = rng.random(len(sizes)) < max(2 * EXAMPLES / (HELD_OUT * len(person)), 500 / len(sizes))
    taken = np.minimum(HELD_OUT * sizes + rng.random(len(sizes)), sizes - 1).astype(np.int64) * giving
    first = np.append(order, 0)[np.cumsum(sizes) - taken]
    cut = np.where(taken > 0, first, len(person))[person]
    return np.arange(len(person)) >= cut, cut


def questions(
    log: EventLog, timeline: model.Timeline, history: History, cut: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Queries, np.ndarray, np.ndarray]:
    """The events asked for, in a random order, with their queries, their horizons and which are stale.

    Either the log is up to date, and the query sees all that came before it; or it is stale: the log stops
    some time before the visit, and the query brings the visit so far. Horizon `e + 1` reveals event `e`.
    """
    assert log.time is not None
    held = np.flatnonzero(history.revealed)
    held = held[np.argsort(history.visit[held], kind="stable")]
    turn = places(history.visit[held])
    # A list matters most as a visit opens, so each opening is asked for several times.
    place = np.concatenate([np.arange(len(held))] * 2 + [np.flatnonzero(turn == 0)] * OPENINGS)
    lots = rng.permutation(len(place))[:EXAMPLES]
    place, stale = place[lots], lots >= len(held)
    asked, earlier = held[place], turn[place]
    opening = held[place - earlier]
    # Short delays are the commonest.
    missed = (opening - np.minimum(cut[asked], opening) + 1) * rng.random(len(asked)) ** 2
    horizon = np.where(stale, opening - missed.astype(int), asked)
    spans = np.column_stack([place - stale * np.minimum(earlier, VISIT_ITEMS), place]).ravel()
    starts, entries = gather(spans, np.arange(0, len(spans), 2))
    nobody = np.full(len(asked), UNKNOWN, np.int32)
    queries = Queries(
        account=np.where(rng.random(len(asked)) < 0.02, nobody, log.account[asked]),
        time=np.where(rng.random(len(asked)) < 0.07, np.nan, log.time[asked]),
        person=nobody,
        cues=log.cues_at(timeline.event[asked]),
        starts=starts,
        items=history.item[held[entries]],
    )
    return asked, queries, horizon.astype(np.int32), stale
