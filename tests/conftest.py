"""Fixtures that several areas share."""

import os
from dataclasses import dataclass, fields

import numpy as np
import pytest
from housemates.api import Fit, fit
from housemates.cli.main import main
from housemates.data.building import group_codes
from housemates.data.simulate import simulate, simulate_log
from housemates.inference.labelling.summary import summarise
from housemates.models.catalog import resolve, traits_of
from housemates.models.persons.draws import Draw, Sample
from housemates.models.persons.groups import places
from housemates.models.persons.observed import Calendar

SMALL = {"accounts": 12, "events": 720, "items": 48, "genres": 6}
QUICK = {"sweeps": 20, "keep_draws": 2, "epochs": 2}
ALPHA, BETA, CONCENTRATION = 0.1, 0.05, 0.3


def pytest_configure(config):
    """Keep compiled code out of the user's own cache."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "jax"))


@pytest.fixture(scope="session")
def small_events():
    """A small frame of simulated households, with the true `person`. Copy it before changing it."""
    return simulate(**SMALL)


@pytest.fixture(scope="session")
def small_log():
    """The same events as a log."""
    return simulate_log(**SMALL)


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Run `housemates WORDS...` in this process."""

    def run(*words):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Finished(code, *capsys.readouterr())

    return run


def posterior_means(log, labels, topic_of_item, habits):
    """The draw that a collapsed sampler would report for these persons and topics."""
    person = group_codes([log.account, labels])
    size, topic = np.bincount(person), topic_of_item[log.item]
    account = log.account[np.unique(person, return_index=True)[1]]

    def dirichlet(rows, columns, shape, prior):
        counts = np.full(shape, prior)
        np.add.at(counts, (rows, columns), 1)
        return counts / counts.sum(axis=1, keepdims=True), counts.sum(axis=1)

    topics, time = topic_of_item.max() + 1, Calendar.of(log).standardise(log.time)
    tables = {"topic_weights": dirichlet(person, topic, (len(size), topics), ALPHA)}
    topic_items, topic_totals = dirichlet(topic, log.item, (topics, len(log.items)), BETA)
    total = np.diff(log.starts)[account] + CONCENTRATION
    tables["weight"] = size / total, total
    if habits:
        tables["hour"] = dirichlet(person, (log.time % 86400 // 3600).astype(int), (len(size), 24), 0.2)
        tables["weekday"] = dirichlet(person, (log.time // 86400 + 3).astype(int) % 7, (len(size), 7), 1.0)
        device = log.cues["device"]
        tables["device"] = dirichlet(person, device.codes, (len(size), len(device.vocabulary)), 0.5)
    strength, dof = 1.0 + size, 2.0 + size
    mean = np.bincount(person, time) / strength
    spread = 1.0 + np.bincount(person, time**2) - strength * mean**2
    persons = {name: table for name, (table, _) in tables.items()}
    persons |= {
        "time_mean": mean,
        "time_scale": np.sqrt(spread * (strength + 1) / (strength * dof)),
        "time_dof": dof,
    }
    if habits:
        persons["repeat_share"] = size / (size + 50.0)
    numbers = {"alpha": ALPHA, "beta": BETA, "concentration": CONCENTRATION, "discount": 0.0}
    numbers |= {"time_center": 0.0, "time_strength": 1.0, "time_dof": 2.0, "time_spread": 1.0}
    strengths = {name: totals for name, (_, totals) in tables.items()} | {"topic_items": topic_totals}
    return Draw(
        person,
        account,
        persons,
        topic_items,
        {name: np.array(each) for name, each in numbers.items()},
        strengths,
    )


@pytest.fixture(scope="session")
def plant():
    """Build a fit by hand from a simulated log's true persons and genres, with no sampler.

    Each draw has labels of its own for both, and gives a share `noise` of events to a wrong person.
    """

    def build(log, chains=2, draws=3, noise=0.03, habits=False):
        rng, kept = np.random.default_rng(0), []
        for _ in range(chains * draws):
            labels = rng.permutation(6)[
                np.where(rng.random(len(log)) < noise, rng.integers(6, size=len(log)), log.person)
            ]
            kept.append(
                posterior_means(log, labels, rng.permutation(len(log.categories))[log.item_category], habits)
            )
        labels = np.array([places(draw.person_account)[draw.event_person] for draw in kept]).reshape(
            chains, draws, -1
        )
        trace = {"log_joint": rng.normal(size=(chains, 100))}
        sample = Sample(
            [kept[first : first + draws] for first in range(0, len(kept), draws)], labels, trace, {}
        )
        return Fit("shared-account", "gibbs", log, {}, {}, summarise(log, sample, {}), True, trace)

    return build


@pytest.fixture(scope="session")
def planted_fit(plant, small_log):
    """A hand-built fit whose persons have hours, weekdays, devices and repeats."""
    return plant(small_log, habits=True)


@pytest.fixture(scope="session")
def quick_fit():
    """`housemates.fit` with settings that finish in moments, and are good for nothing else."""

    def run(events, model, **options):
        known = {field.name for field in fields(resolve(traits_of(model).module).Settings)}
        return fit(events, model, **{name: each for name, each in QUICK.items() if name in known} | options)

    return run
