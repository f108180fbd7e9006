"""Where a chain starts, and with it SVI, NUTS and `update`. One unit seldom opens a person, so it matters."""

from dataclasses import replace

import numpy as np

from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...models.persons.component import Values
from ...models.persons.gaussian import Period
from ...models.persons.groups import compact, numbered, owners, places, ranks
from .luck import new_seed, uniforms
from .moves import MOST_WHILE_HOT, Round
from .sampler import Sampler, State

PERIODS, LEAST_EVENTS = 5, 4  # pieces of an account at first, and their least mean size
HOTTEST, COOLING_ROUNDS, BONDINGS = 0.5, 21, (0.0, 0.5, 1.0)
INDIFFERENT = 1e6  # an α under which topics say nothing of persons
SETTLING_PASSES = 25
# On random topics, persons and hyperparameters would learn that nothing differs. Topics form soonest while
# tastes are narrow and items move freely, and then harden under the chain's own α and β.
FORMING, FORMING_PASSES, HARDENING_PASSES = {"alpha": 0.3, "beta": 0.4}, 170, 30


def first_state(
    sampler: Sampler,
    values: Values,
    rng: np.random.Generator,
    earlier: np.ndarray | None = None,
    anchors: np.ndarray | None = None,
    topic: np.ndarray | None = None,
    others: np.ndarray | int = 0,
    pieces: int = PERIODS,
) -> State:
    """Persons, and topics that suit them. `earlier` and `anchors` are labels, `UNKNOWN` where there is none.

    `topic` and `others` are as in `Sampler.start`. Where persons have periods, or some labels are earlier,
    an account with none is cut into `pieces` at its longest gaps. Otherwise each screen starts as a person,
    or units are dealt at random, and the density is flattened and slowly restored.
    """
    log, evidence = sampler.log, sampler.evidence
    is_random = topic is None
    topic = rng.integers(sampler.topics, size=len(sampler.drawn)) if topic is None else topic
    if not evidence.seating:
        return sampler.start(np.zeros(len(log), np.int32), topic, values, others)
    searches = evidence.find(Period) is None and earlier is None
    label = _by_screen(sampler, rng) if searches else cut_at_gaps(log, pieces)
    if earlier is not None:
        has_some = np.bincount(log.account, earlier != UNKNOWN)[log.account] > 0
        label = np.where(has_some, np.maximum(earlier, 0), label)
    if anchors is not None:
        label = compact(
            log.account, np.where(anchors == UNKNOWN, label, anchors + label.max() + 1)
        )  # a unit takes its greatest
    state = sampler.start(label, topic, values, others)
    if searches:
        coolings = np.linspace(HOTTEST, 1, COOLING_ROUNDS)
        rounds = [Round(BONDINGS[turn % 3], cooling=each) for turn, each in enumerate(coolings)]
        rounds += [Round(each, proposals=4) for each in BONDINGS]
        blind = sampler.draw_persons(replace(state, values={**values, "alpha": INDIFFERENT}), rng, rounds)
        state = replace(blind, values=values)
    if is_random:
        state = sampler.draw_topics(replace(state, values={**values, **FORMING}), rng, FORMING_PASSES)
    passes = HARDENING_PASSES if is_random else SETTLING_PASSES
    return sampler.draw_topics(replace(state, values=values), rng, passes)


def cut_at_gaps(log: EventLog, pieces: int) -> np.ndarray:
    """Each event's piece, once each account is cut at its longest gaps."""
    account, opens = log.account, np.zeros(len(log), bool)
    time = np.zeros(len(log)) if log.time is None else log.time
    gap = np.where(np.diff(account, prepend=UNKNOWN) == 0, np.diff(time, prepend=0), np.inf)
    most = np.clip(np.diff(log.starts) // LEAST_EVENTS, 1, pieces)[account]
    opens[np.lexsort((-gap, account))] = places(account) < most
    piece = np.cumsum(opens)
    return piece - piece[log.starts[account]]


def _by_screen(sampler: Sampler, rng: np.random.Generator) -> np.ndarray:
    log, sittings = sampler.log, sampler.evidence.sittings
    if sittings is None or sittings.screen is None:
        keys = sampler.keys + new_seed(rng)
        lots = [uniforms(keys[each.accounts], owners(each.starts))[each.unit] for each in sampler.shards]
        return (np.concatenate(lots) * MOST_WHILE_HOT).astype(int)
    screen, account = numbered(log.account, sittings.screens(log))
    first = np.unique(screen, return_index=True)[1]
    order, rank = np.lexsort((first, -np.bincount(screen))), np.empty(len(account), int)
    rank[order] = ranks(account[order])
    return rank[screen] % MOST_WHILE_HOT
