"""Each component's three faces are one model: its predictive, its marginal and its NumPyro sites."""

from dataclasses import make_dataclass
from itertools import product

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from housemates.data.reading import read_events
from housemates.inference.variational.compiling import compiled
from housemates.models import kit
from housemates.models.persons.batch import Batch
from housemates.models.persons.evidence import STOCK
from housemates.models.persons.tastes import ITEMS
from numpyro import handlers
from scipy import special, stats

PERSONS, POWER = 2, kit.Power(opening=1.3, going_on=0.4)
COMPONENTS = [
    kit.Seating(power=POWER, charge=2.0),
    kit.Tastes(topics=2),
    kit.Hour(power=POWER),
    kit.Weekday(power=POWER),
    kit.Week(power=POWER),
    kit.OwnItems(power=POWER),
    kit.Relative("device", POWER),
    kit.Gaussian("duration", POWER),
    kit.Period(power=POWER, center=1.705e9, scale=1e6),
]
EVIDENCE = kit.Evidence(tuple(COMPONENTS), kit.Sittings("device", chances=(0.6,) * 9))
SEEDS = range(4)


def of_kind(kind):
    chosen = [each for each in COMPONENTS if isinstance(each, kind)]
    return pytest.mark.parametrize("component", chosen, ids=lambda each: each.name)


@pytest.fixture(scope="module")
def log():
    rng, size = np.random.default_rng(0), 40
    time = 1.705e9 + 86400 * 3 * rng.integers(6, size=size) + 3600 * rng.uniform(0, 5, size)
    columns = {
        "account": rng.choice(list("ab"), size),
        "item": rng.choice(list("uvwxyz"), size),
        "time": pd.to_datetime(time.round(), unit="s"),
        "device": rng.choice(["tv", "phone", "tablet", None], size),
        "duration": np.where(rng.random(size) < 0.2, np.nan, rng.integers(1, 6, size)),
    }
    return read_events(pd.DataFrame(columns))


@pytest.fixture(scope="module")
def observed(log):
    return EVIDENCE.observe(log)


def drawn(seed, observed):
    """A generator, hyperparameters, and each unit's person."""
    rng = np.random.default_rng(seed)
    values = {name: rng.lognormal() for name in sorted(EVIDENCE.hyperparameters)}
    return rng, values | {"discount": rng.uniform(0, 0.5)}, rng.integers(PERSONS, size=observed.units)


def marginal(tables, person, values):
    return sum(
        table.term.marginal(table.by_person(person, PERSONS), table.base[:, None], values).sum()
        for table in tables
    )


def declared(component, batch):
    """From hyperparameters and sites' values: the log prior, the scores [unit, person], and the priors."""

    def run(values, sites):
        kind = make_dataclass("Priors", values, namespace={"named": kit.CheckedPriors.named})
        with handlers.trace() as trace, handlers.substitute(data=sites):
            scores = component.sites(batch, kind(**values))
        sampled = {name: site for name, site in trace.items() if site["type"] == "sample"}
        assert sampled.keys() == sites.keys()
        prior = sum(site["fn"].log_prob(site["value"]).sum() for site in sampled.values())
        return prior, scores, {name: site["fn"] for name, site in sampled.items()}

    def call(*given):
        with jax.enable_x64(True):
            return jax.device_get(run_compiled(*given))

    run_compiled = compiled(run, brief=True)
    return call


def joint(run, values, sites, person):
    prior, scores, _ = run(values, sites)
    return prior + scores[np.arange(len(person)), person].sum()


def test_every_stock_component_is_here():
    assert {type(each) for each in COMPONENTS} == set(STOCK.values())


@of_kind(kit.Component)
def test_the_predictive_is_the_ratio_of_marginals(component, observed):
    for seed, table in product(SEEDS, observed.tables[component.name]):
        rng, values, _ = drawn(seed, observed)
        # A few units have a person already, a few are being added, and the rest play no part.
        before, added, _ = table.by_person(rng.choice(3, observed.units, p=[0.2, 0.2, 0.6]), 3).T.swapaxes(
            1, 2
        )
        term, base = table.term, table.base
        ratio = term.marginal(before + added, base, values) - term.marginal(before, base, values)
        assert np.abs(ratio).max() > 1e-3
        np.testing.assert_allclose(term.predictive(before, added, base, term.prior(values)), ratio, atol=1e-9)
        assert not term.marginal(0 * before, base, values).any()


# For any parameters θ, marginal = prior(θ) · likelihood(θ) / posterior(θ). SciPy gives the posteriors.


@of_kind(kit.Categorical)
def test_a_categoricals_marginal_is_that_of_its_sites(component, log, observed):
    run, tables = (
        declared(component, Batch.of(log, EVIDENCE, observed, PERSONS)),
        observed.tables[component.name],
    )
    for seed in SEEDS:
        (rng, values, person), table, posterior = drawn(seed, observed), tables[0], 0.0
        masses, counts = rng.lognormal(size=(len(table.keys), PERSONS)), table.by_person(person, PERSONS)[0]
        for cells, each in product(table.account == np.arange(2)[:, None], range(PERSONS)):
            prior, total = values[component.strength] * table.base[cells], masses[cells, each].sum()
            posterior += stats.dirichlet.logpdf(masses[cells, each] / total, prior + counts[cells, each])
            posterior += stats.gamma.logpdf(total, prior.sum()) - (cells.sum() - 1) * np.log(total)
        found = joint(run, values, {f"{component.name}_mass": masses}, person) - posterior
        assert found == pytest.approx(marginal(tables, person, values))


@of_kind(kit.Relative)
def test_a_relative_cues_marginal_is_that_of_its_sites(component, log, observed):
    run, tables = (
        declared(component, Batch.of(log, EVIDENCE, observed, PERSONS)),
        observed.tables[component.name],
    )
    for seed in SEEDS:
        rng, values, person = drawn(seed, observed)
        shape, rate = values[component.strength] + tables[0].by_person(person, PERSONS)
        liking = rng.lognormal(size=shape.shape)
        found = joint(run, values, {"device_liking": liking}, person)
        found -= stats.gamma.logpdf(liking, shape, scale=1 / rate).sum()
        assert found == pytest.approx(marginal(tables, person, values))


@of_kind(kit.Gaussian)
def test_a_gaussians_marginal_is_that_of_its_sites(component, log, observed):
    run, tables = (
        declared(component, Batch.of(log, EVIDENCE, observed, PERSONS)),
        observed.tables[component.name],
    )
    for seed in SEEDS:
        rng, values, person = drawn(seed, observed)
        center, strength, dof, spread = tables[0].term.prior(values)
        count, total, squares = tables[0].by_person(person, PERSONS)
        middle = (strength * center + total) / (strength + count)
        spread = spread + squares + strength * center**2 - (strength + count) * middle**2
        mean, scale = rng.normal(size=count.shape), rng.lognormal(size=count.shape)
        posterior = stats.norm.logpdf(mean, middle, scale / np.sqrt(strength + count)) + np.log(2 * scale)
        posterior += stats.invgamma.logpdf(scale**2, (dof + count) / 2, scale=spread / 2)
        sites = {f"{component.name}_mean": mean, f"{component.name}_scale": scale}
        found = joint(run, values, sites, person) - posterior.sum()
        assert found == pytest.approx(marginal(tables, person, values))


def test_the_tastes_marginal_is_that_of_their_sites(log):
    """The sites sum topics out, so their posterior is a mixture over every event's topic."""
    log = log.take(np.r_[0:3, -2:0])
    observed, topics, items = EVIDENCE.observe(log), EVIDENCE.tastes.topics, len(log.items)
    run, drawn_by = declared(EVIDENCE.tastes, Batch.of(log, EVIDENCE, observed, PERSONS)), observed.drawn
    for seed in SEEDS:
        (rng, values, person), mixture = drawn(seed, observed), []
        sites = {
            "topic_items": rng.dirichlet(np.ones(items), topics),
            "topic_weights": rng.dirichlet(np.ones(topics), (2, PERSONS)),
        }
        for topic in product(range(topics), repeat=len(drawn_by)):
            by_topic, by_person, total = np.zeros((topics, items)), np.zeros((2, PERSONS, topics)), 0.0
            np.add.at(by_topic, (topic, log.item[drawn_by]), 1)
            np.add.at(by_person, (log.account[drawn_by], person[observed.unit[drawn_by]], topic), 1)
            for counts, terms, site in zip(
                (by_topic, by_person), (ITEMS, EVIDENCE.tastes.terms), sites, strict=True
            ):
                size, (prior,) = counts.shape[-1], terms[0].prior(values)
                total += terms[0].marginal(counts[None], 1, values).sum()
                total += terms[1].marginal(counts.sum(-1)[None], size, values).sum()
                rows = zip(sites[site].reshape(-1, size), counts.reshape(-1, size), strict=True)
                total += sum(stats.dirichlet.logpdf(shares, prior + own) for shares, own in rows)
            mixture.append(total)
        assert joint(run, values, sites, person) == pytest.approx(special.logsumexp(mixture))


def test_the_seatings_marginal_is_that_of_its_sticks(log, observed):
    """A partition's marginal adds up every way to give its persons a stick each.

    That is exact where each person has a whole seat or more, but for a tail past the last stick.
    """
    seating, room, (table,) = EVIDENCE.seating, 150, observed.tables["weight"]
    run, (near, far) = declared(seating, Batch.of(log, EVIDENCE, observed, room)), np.triu_indices(room, 1)
    for seed in SEEDS:
        rng, values, person = drawn(seed, observed)
        sticks, seats = rng.uniform(0.01, 0.1, (2, room - 1)), table.by_person(person, PERSONS)[0]
        _, scores, priors = run(values, {"sticks": special.logit(sticks)})
        weights = np.pad(sticks, ((0, 0), (0, 1)), constant_values=1)
        weights[:, 1:] *= np.cumprod(1 - sticks, axis=1)
        assert scores[np.arange(len(person)), person].sum() == pytest.approx(
            np.sum(seats * np.log(weights[:, :2]))
        )

        prior, found = priors["sticks"], 0.0
        prior = prior.base_dist if isinstance(prior, dist.ExpandedDistribution) else prior
        for own, yes, no in zip(
            seats, *np.broadcast_arrays(prior.concentration1, prior.concentration0), strict=True
        ):
            # The log of E[stick^taken · (1 − stick)^passed], for each stick and each way to take or pass it
            def moment(taken, passed, yes=yes, no=no):
                return np.append(special.betaln(yes + taken, no + passed) - special.betaln(yes, no), 0)

            ways = []
            for one, other in (own, own[::-1]):
                both, single = (np.append(0, moment(0, each).cumsum()) for each in (one + other, other))
                ways.append(
                    both[near]
                    + moment(one, other)[near]
                    + single[far]
                    - single[near + 1]
                    + moment(other, 0)[far]
                )
            found += special.logsumexp(ways)
        factors = seating.partition(np.arange(2).repeat(PERSONS), seats.ravel(), table.base)
        partition = sum(term.marginal(sums, base, values).sum() for term, sums, base in factors)
        assert seats.min() > 1 and found == pytest.approx(
            marginal([table], person, values) + partition, abs=1e-4
        )


def test_an_empty_persons_weight_has_no_floor(log, observed):
    """Under one, a unit that takes a fiftieth of a seat would be nearly as likely with anybody."""
    run, (table,) = (
        declared(EVIDENCE.seating, Batch.of(log, EVIDENCE, observed, 3)),
        observed.tables["weight"],
    )
    scores = run(drawn(0, observed)[1], {"sticks": np.full((2, 2), 500.0)})[1]
    seats = np.bincount(table.unit, table.amounts[0])
    np.testing.assert_allclose(scores, np.outer(seats, [0, -500, -1000]), atol=1e-9)


def test_a_replaced_device_is_no_sign_of_a_second_person():
    """Over its own months each phone is all that the account uses, so its uses are just those expected."""
    days = np.r_[0:60:3, 200:260:3]
    columns = {
        "item": days,
        "time": pd.to_datetime(days, unit="D"),
        "device": np.where(days < 99, "old", "new"),
    }
    log = read_events(pd.DataFrame(columns).assign(account="a"))
    (table,) = kit.Evidence((kit.Tastes(), kit.Relative("device"))).observe(log).tables["device"]
    uses, exposures = table.by_person(1 * (days > 99), 2)
    np.testing.assert_allclose(exposures, uses, atol=1e-9)
    assert uses.sum() == len(days)
