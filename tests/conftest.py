"""Fixtures that several areas share."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from housemates.api import Fit, fit
from housemates.cli.main import main
from housemates.data.simulate import simulate, simulate_log
from housemates.inference.draws import Sample
from housemates.inference.gibbs.sampler import Sampler
from housemates.inference.labelling.summary import summarise
from housemates.models import household, shared_account
from housemates.models.catalog import resolve, traits_of
from housemates.models.persons.groups import known_labels, places

SMALL = {"accounts": 12, "events": 720, "items": 48, "genres": 6}
QUICK = {"sweeps": 20, "keep_draws": 2, "epochs": 2}
HYPERPARAMETERS = {"alpha": 0.1, "beta": 0.05, "concentration": 0.3}
HYPERPARAMETERS |= {"time_center": 0.0, "time_strength": 1.0, "time_dof": 2.0, "time_spread": 1.0}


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


@pytest.fixture(scope="session")
def plant():
    """Build a fit from a simulated log's true persons and genres, with no sampling.

    Each draw has labels of its own for both, and gives a share `noise` of units to a wrong person. With
    `habits` it has `household`'s evidence, but no ranking stage.
    """

    def build(log, chains=2, draws=3, noise=0.03, habits=False):
        rng, module, topics = (
            np.random.default_rng(0),
            household if habits else shared_account,
            len(log.categories),
        )
        evidence = module.evidence(log, module.Settings(topics=topics))
        values = {name: each for name, each in vars(module.Priors()).items() if isinstance(each, float)}
        values |= HYPERPARAMETERS
        truth, kept = known_labels(log.account, log.person), []
        unit = evidence.observe(log, truth).unit
        with ThreadPoolExecutor(1) as pool:
            sampler = Sampler(log, evidence, pool, truth, lanes=1)
            for _ in range(chains * draws):
                is_wrong, other = rng.random(len(log)) < noise, rng.integers(6, size=len(log))
                person = rng.permutation(6)[np.where(is_wrong[unit], other[unit], truth)]
                topic = rng.permutation(topics)[log.item_category[log.item[sampler.drawn]]]
                kept.append(sampler.draw(sampler.start(person, topic, values)))
        labels = np.array([places(draw.person_account)[draw.event_person] for draw in kept])
        trace = {"log_joint": rng.normal(size=(chains, 100))}
        by_chain = [kept[first : first + draws] for first in range(0, len(kept), draws)]
        posterior = summarise(log, Sample(evidence, by_chain, labels.reshape(chains, draws, -1), trace, {}))
        settings = {"topics": topics}
        return Fit("shared-account", "gibbs", log, settings, {}, {}, True, trace, person_posterior=posterior)

    return build


@pytest.fixture(scope="session")
def planted_fit(plant, small_log):
    """A hand-built fit whose persons have hours, weekdays, devices and sittings."""
    return plant(small_log, habits=True)


@pytest.fixture(scope="session")
def learned():
    """Every array that a fit has learned, by group."""
    return lambda fit: {"arrays": fit.arrays} | (fit.person_posterior.groups() if fit.traits.persons else {})


@pytest.fixture(scope="session")
def altered():
    """A fit with some fields of its posterior's `draws` or `labelling` replaced."""

    def alter(fit, part, **arrays):
        changed = {part: replace(getattr(fit, part), **arrays)}
        return replace(fit, person_posterior=replace(fit.person_posterior, **changed))

    return alter


@pytest.fixture(scope="session")
def quick_fit():
    """`housemates.fit` with settings that finish in moments, and are good for nothing else."""

    def run(events, model, **options):
        known = {field.name for field in fields(resolve(traits_of(model).module).Settings)}
        return fit(events, model, **{name: each for name, each in QUICK.items() if name in known} | options)

    return run
