"""Tiny problems, and their exact posteriors from the chain rule, written with no help from the sampler."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, make_dataclass
from itertools import product

import jax
import numpy as np
import pytest
from housemates.data.events import EventLog
from housemates.data.vocabulary import Vocabulary
from housemates.inference.gibbs.chain import Sampler
from housemates.inference.gibbs.layout import Plan, lay_out
from housemates.models.persons.observed import Cue, Observed
from scipy import special, stats

VALUES = {
    "concentration": 0.9,
    "discount": 0.0,
    "alpha": 0.4,
    "beta": 0.3,
    "time_center": 0.2,
    "time_strength": 0.5,
    "time_dof": 3.0,
    "time_spread": 0.6,
    "repeat_share": 0.4,
    "repeat_strength": 1.5,
    "week_strength": 0.8,
    "hour_strength": 2.0,
    "weekday_strength": 1.2,
    "device_strength": 0.6,
}


def partitions(size):
    labels = [()]
    for _ in range(size):
        labels = [(*each, label) for each in labels for label in range(max(each, default=-1) + 2)]
    return labels


def canonical(labels):
    first = {}
    return tuple(first.setdefault(label, len(first)) for label in labels)


@dataclass
class Problem:
    """One account's events, or several accounts' if `account` says so."""

    item: list
    time: list
    account: list | None = None
    link: list | None = None
    weighed: list | None = None
    timed: list | None = None
    cues: dict = field(default_factory=dict)
    popularity: list | None = None
    values: dict = field(default_factory=lambda: dict(VALUES))
    topics: int = 2
    items: int = 3

    def __post_init__(self):
        size = len(self.item)
        self.account, self.link = self.account or [0] * size, self.link or [0] * size
        self.weighed, self.timed = self.weighed or [1] * size, self.timed or [1] * size

    def log_density(self, person, topic):
        """Each event given the ones before it."""
        v, seen, times, total = self.values, Counter(), {}, 0.0

        def urn(owner, outcome, mass, strength):
            chance = (seen[owner, outcome] + mass) / (seen[owner] + strength)
            seen.update([owner, (owner, outcome)])
            return np.log(chance)

        for event, (account, item, t) in enumerate(zip(self.account, self.item, self.time, strict=True)):
            who, link = (account, person[event]), self.link[event]
            same = event > 0 and person[event] == person[event - 1]
            if link == 1 and not same:
                return -np.inf
            total -= np.log(1 - link) if link < 1 and same else 0
            if self.weighed[event]:
                opening = v["concentration"] + v["discount"] * seen["persons", account]
                weight = seen["size", who] - v["discount"] if seen["size", who] else opening
                total += np.log(weight / (seen["length", account] + v["concentration"]))
                seen.update(
                    [("size", who), ("length", account)] + [("persons", account)] * (not seen["size", who])
                )
            if self.timed[event]:
                before = np.array(times.setdefault(who, []))
                strength, dof = v["time_strength"] + len(before), v["time_dof"] + len(before)
                center = (before.sum() + v["time_strength"] * v["time_center"]) / strength
                spread = v["time_spread"] + before @ before + v["time_strength"] * v["time_center"] ** 2
                scale = np.sqrt((spread - strength * center**2) * (strength + 1) / (strength * dof))
                z = (t - center) / scale
                total -= np.log(scale * np.sqrt(dof)) + special.betaln(dof / 2, 0.5)
                total -= (dof + 1) / 2 * np.log1p(z * z / dof)
                times[who].append(t)
            for name, (bins, base) in self.cues.items():
                if bins[event] >= 0:
                    strength = v[f"{name}_strength"]
                    total += urn((name, who), bins[event], strength * base[bins[event]], strength)
            if topic[event] == self.topics:
                total += np.log(v["repeat_share"])
                total += urn(
                    ("own", who), item, v["repeat_strength"] * self.popularity[item], v["repeat_strength"]
                )
                continue
            total += np.log(1 - v["repeat_share"]) if self.popularity else 0
            total += urn(("taste", who), topic[event], v["alpha"], v["alpha"] * self.topics)
            total += urn(("topic", topic[event]), item, v["beta"], v["beta"] * self.items)
        return total

    def all_persons(self):
        sizes = Counter(self.account).values()
        return [sum(each, ()) for each in product(*map(partitions, sizes))]

    def all_topics(self):
        return list(product(range(self.topics + bool(self.popularity)), repeat=len(self.item)))

    def posterior(self, persons, topics):
        """[person, topic] over the given states."""
        return special.softmax([[self.log_density(person, topic) for topic in topics] for person in persons])

    def canonical(self, person):
        return sum((canonical(np.compress(np.equal(self.account, a), person)) for a in set(self.account)), ())

    def sampler(self, copies=1, shards=1, views=1, lanes=1, accelerated=False, pinned=None):
        """A sampler for `copies` of the accounts, with every hyperparameter fixed.

        Its window is so short that visits cross it.
        """

        def tiled(values, dtype):
            return np.tile(np.array(values, dtype), copies)

        accounts, size = max(self.account) + 1, len(self.item) * copies
        account = (np.array(self.account) + accounts * np.arange(copies)[:, None]).ravel().astype(np.int32)
        names = (
            Vocabulary(np.arange(count).astype(str).astype(object))
            for count in (accounts * copies, self.items)
        )
        log = EventLog(*names, account, tiled(self.item, np.int32), np.arange(size))
        observed = Observed(
            np.arange(size),
            tiled(self.link, np.float32),
            tiled(self.weighed, bool),
            tiled(self.time, float),
            tiled(self.timed, bool),
            {name: Cue(tiled(bins, np.int32), np.array(base)) for name, (bins, base) in self.cues.items()},
            self.popularity and np.array(self.popularity),
        )
        plan, devices = (
            Plan(shards, views, shards // views, lanes, lanes, accelerated, window=2),
            jax.devices()[:1] * shards,
        )
        layout = lay_out(log, observed, self.topics, plan, devices, pinned=pinned and tiled(pinned, bool))
        priors = make_dataclass("Priors", self.values)(**self.values)
        return Sampler(layout, priors, ThreadPoolExecutor(1))


@pytest.fixture(scope="session")
def problem():
    return Problem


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
