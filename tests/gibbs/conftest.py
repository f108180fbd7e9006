"""Tiny problems, and their exact posteriors in closed form, written with no help from the components."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pytest
from housemates.data.events import Cue, EventLog
from housemates.data.vocabulary import Vocabulary
from housemates.inference.gibbs.sampler import Sampler
from housemates.models import kit
from housemates.models.persons.categorical import ITEM_MASS
from housemates.models.persons.component import Observations
from housemates.models.persons.evidence import Observed
from housemates.models.persons.seating import LEAST_CHARGE, USUAL_SIZE
from scipy import sparse, stats
from scipy.special import gammaln, softmax

DAY, MONDAY = 86400.0, 1_704_067_200.0
VALUES = {
    "concentration": 0.9,
    "discount": 0.0,
    "alpha": 0.4,
    "beta": 0.3,
    "time_center": 0.2,
    "time_strength": 0.5,
    "time_dof": 3.0,
    "time_spread": 0.6,
    "repeat_strength": 1.5,
    "week_strength": 0.8,
    "hour_strength": 2.0,
    "weekday_strength": 1.2,
    "device_strength": 0.6,
}
GIVEN = kit.Power(going_on=0)  # one less each event's link, which a problem sets
COMPONENTS = {
    "time": kit.Period(power=GIVEN, center=MONDAY, scale=DAY),
    "hour": kit.Hour(power=GIVEN),
    "weekday": kit.Weekday(power=GIVEN),
    "week": kit.Week(power=GIVEN),
    "own_items": kit.OwnItems(power=GIVEN),
    "device": kit.Relative("device", GIVEN, weeks=2.0),
}


def partitions(size):
    labels = [()]
    for _ in range(size):
        labels = [(*each, label) for each in labels for label in range(max(each, default=-1) + 2)]
    return labels


def canonical(labels):
    first = {}
    return tuple(first.setdefault(label, len(first)) for label in labels)


class Formulas:
    """Log marginal likelihoods of one person, or for `seating` of one account."""

    @staticmethod
    def dirichlet(counts, masses):
        whole = gammaln(np.sum(masses)) - gammaln(np.sum(masses) + np.sum(counts))
        return whole + np.sum(gammaln(masses + counts) - gammaln(masses))

    @staticmethod
    def poisson(uses, exposures, strength):
        before = strength * np.log(strength) - gammaln(strength)
        return np.sum(before + gammaln(strength + uses) - (strength + uses) * np.log(strength + exposures))

    @staticmethod
    def normal(values, weights, center, strength, dof, spread):
        count = weights.sum()
        mean = weights @ values / count
        after = spread + weights @ (values - mean) ** 2
        after += strength * count / (strength + count) * (mean - center) ** 2
        total = gammaln((dof + count) / 2) - gammaln(dof / 2) - count / 2 * np.log(np.pi)
        total += dof / 2 * np.log(spread) - (dof + count) / 2 * np.log(after)
        return total + np.log(strength / (strength + count)) / 2

    @staticmethod
    def seating(seats, concentration, discount):
        total = np.log(concentration + discount * np.arange(len(seats))).sum()
        total += np.sum(gammaln(seats - discount * np.minimum(seats, 1)) - gammaln(1 - discount))
        return total + gammaln(concentration) - gammaln(concentration + seats.sum())


@dataclass(frozen=True)
class Dictated(kit.Evidence):
    """The stock components, on whatever units, powers and ties a problem has."""

    pairs: tuple = ()

    def observe(self, log, known=None):
        index, numbers = np.arange(len(log)), log.numbers
        first, unit = np.unique(index - numbers["back"], return_inverse=True)
        readings, ties = kit.Readings.of_events(log, index), sparse.csr_array((len(first), len(first)))
        link, contrast = 1 - numbers["power"], np.ones(len(log))
        seen = Observations(readings, log.account, unit, link, index < 0, contrast, log.item)
        for one, other, log_odds in self.pairs:
            left, right = unit[numbers["place"] == one], unit[numbers["place"] == other]
            ties += sparse.csr_array((np.full(len(left), log_odds), (left, right)), ties.shape)
        starts = log.account[first.astype(int)].searchsorted(np.arange(len(log.accounts) + 1))
        tables = {each.name: each.tables(seen) for each in self.components}
        return Observed(unit.astype(np.int32), starts, (ties + ties.T).tocsr(), tables, index)


@dataclass
class Problem:
    """One account's events, or several accounts' if `account` says so. Times are days from a Monday."""

    item: list
    time: list
    account: list | None = None
    parts: tuple = ("time",)  # beside the seating and the tastes
    power: list | None = None
    first: list | None = None  # the first event of each one's unit
    device: list | None = None
    ties: tuple = ()  # two events, and the log odds on one person
    charge: float = 0.0
    values: dict = field(default_factory=dict)
    topics: int = 2
    items: int = 3

    def __post_init__(self):
        size, self.values = len(self.item), VALUES | self.values
        usual = {"account": [0] * size, "power": [1.0] * size, "first": range(size), "device": [0] * size}
        for name in ("item", "time", *usual):
            given = getattr(self, name)
            setattr(self, name, np.array(usual[name] if given is None else given))

    def log_density(self, person, topic):
        person, topic, v = np.array(person), np.array(topic), self.values
        if (person != person[self.first]).any():
            return -np.inf
        total = sum(log_odds for one, other, log_odds in self.ties if person[one] == person[other])
        for each in range(self.topics):
            counts = np.bincount(self.item[topic == each], minlength=self.items)
            total += Formulas.dirichlet(counts, np.full(self.items, v["beta"]))
        for ours in (self.account == each for each in set(self.account)):
            members = [ours & (person == each) for each in set(person[ours])]
            nats = max(self.charge * np.sqrt(ours.sum() / USUAL_SIZE), min(self.charge, LEAST_CHARGE))
            concentration = v["concentration"] * np.exp(-nats)
            total += Formulas.seating(np.dot(members, self.power), concentration, v["discount"])
            for mine in members:
                counts = np.bincount(topic[mine], minlength=self.topics)
                total += Formulas.dirichlet(counts, np.full(self.topics, v["alpha"]))
                total += sum(self._of_part(part, ours * self.power, mine * self.power) for part in self.parts)
        return total

    def _of_part(self, part, ours, mine):
        """`ours` and `mine` are each event's power for the account and for the person."""
        v, week = self.values, self.time // 7
        if part == "time":
            prior = (v[f"time_{name}"] for name in ("center", "strength", "dof", "spread"))
            return Formulas.normal(self.time, mine, *prior)
        if part == "device":
            used = self.device[:, None] == np.arange(self.device.max() + 1)
            near = stats.norm.pdf(week[:, None], week, 2.0) * ours @ used
            shares = near / near.sum(axis=1, keepdims=True) * used.any(axis=1, keepdims=True)
            return Formulas.poisson(mine @ used, mine @ shares, v["device_strength"])
        bins = {"hour": self.time * 24 % 24 // 1, "weekday": self.time % 7 // 1, "week": week}
        bins = bins.get(part, self.item)
        used = bins[:, None] == np.unique(bins[ours > 0])
        if part != "own_items":
            shares = ours @ used + 0.1
            return Formulas.dirichlet(mine @ used, v[f"{part}_strength"] * shares / shares.sum())
        mass = had = used.shape[1]
        for _ in range(12):
            mass = had / np.log1p(np.count_nonzero(ours) / mass)
        masses = np.append(np.full(had, ITEM_MASS), mass - had * ITEM_MASS)
        return Formulas.dirichlet(np.append(mine @ used, 0), v["repeat_strength"] * masses)

    def all_persons(self):
        sizes = Counter(self.account).values()
        return [sum(each, ()) for each in product(*map(partitions, sizes))]

    def all_topics(self):
        return list(product(range(self.topics), repeat=len(self.item)))

    def posterior(self, persons, topics):
        """[person, topic] over the given states."""
        return softmax([[self.log_density(person, topic) for topic in topics] for person in persons])

    def canonical(self, person):
        return canonical(person) if not self.account.any() else self._by_account(np.asarray(person))

    def _by_account(self, person):
        return sum((canonical(person[self.account == each]) for each in set(self.account)), ())

    def log(self, copies=1):
        def tiled(values, kind=np.int32):
            return np.tile(np.array(values, kind), copies)

        def names(count):
            return Vocabulary(np.arange(count).astype(str).astype(object))

        accounts, place = self.account.max() + 1, np.arange(len(self.item))
        numbers = {"power": self.power, "back": place - self.first, "place": place}
        return EventLog(
            names(accounts * copies),
            names(self.items),
            (self.account + accounts * np.arange(copies)[:, None]).ravel().astype(np.int32),
            tiled(self.item),
            np.arange(len(place) * copies),
            MONDAY + DAY * tiled(self.time, float),
            cues={"device": Cue(tiled(self.device), names(self.device.max() + 1))},
            numbers={name: tiled(each, float) for name, each in numbers.items()},
        )

    def evidence(self, **swapped):
        parts = ((COMPONENTS | swapped)[name] for name in self.parts)
        seating = kit.Seating(power=GIVEN, charge=self.charge)
        return Dictated((seating, kit.Tastes(topics=self.topics), *parts), pairs=self.ties)

    def sampler(self, copies=1, evidence=None, anchors=None, lanes=1, **options):
        """A sampler for `copies` of the accounts."""
        anchors = anchors and np.tile(anchors, copies)
        evidence, pool = evidence or self.evidence(), ThreadPoolExecutor(1)
        return Sampler(self.log(copies), evidence, pool, anchors, lanes, **options)


@pytest.fixture(scope="session")
def problem():
    return Problem


@pytest.fixture(scope="session")
def formulas():
    return Formulas


@pytest.fixture(scope="session")
def surprise():
    def measure(states, exact, batches=None):
        """How far the states' frequencies are from `exact`: the log odds against so large a chi-square.

        For a chain, `batches` means give the factor by which its correlation widens the errors.
        """
        exact = np.asarray(exact)
        hits = np.asarray(states)[:, None] == np.arange(len(exact))
        if hits[:, exact == 0].any():
            return np.inf
        common = exact * len(hits) >= 10
        hits, exact = hits[:, common], exact[common]
        square = len(hits) * ((hits.mean(0) - exact) ** 2 / exact).sum()
        if batches:
            spread = hits.reshape(batches, -1, len(exact)).mean(1).var(0, ddof=1) * len(hits) / batches
            square /= max((spread / (exact * (1 - exact))).mean(), 1)
        return -stats.chi2.logsf(square, len(exact) - 1)

    return measure
