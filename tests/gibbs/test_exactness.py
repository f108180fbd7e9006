"""The sampler's frequencies against posteriors found by enumeration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from housemates.data.reading import read_events
from housemates.inference.gibbs.density import Density
from housemates.inference.gibbs.moves import Round
from housemates.inference.gibbs.sampler import Sampler
from housemates.models import household, kit
from housemates.models.persons.gaussian import student
from scipy.special import softmax

LIMIT = -np.log(1e-4)  # a right sampler fails one seed in 10,000
COPIES = {False: 1500, True: 600}  # of an account, by whether JAX draws; it is slow on a CPU
DRAWS, SPLITS = [Round()], [Round(draws=False, proposals=3)]


@pytest.fixture(scope="module")
def paper(problem):
    return problem(account=[0, 0, 0, 1, 1], item=[0, 0, 1, 1, 2], time=[-1.2, -0.9, 0.8, 0.1, 1.5])


@pytest.fixture(scope="module")
def chain_surprises(paper, surprise):
    all_persons, all_topics = paper.all_persons(), paper.all_topics()
    exact = paper.posterior(all_persons, all_topics)

    def measure(rounds=DRAWS, topic_values=None, sweeps=3000, **options):
        """Of the whole chain's partitions, and of its topics."""
        sampler, rng, seen = paper.sampler(**options), np.random.default_rng(0), []
        state = sampler.start(np.zeros(5, int), np.zeros(5, int), paper.values)
        for _ in range(sweeps):
            state = sampler.draw_topics(replace(state, values=paper.values | (topic_values or {})), rng)
            state = sampler.draw_persons(replace(state, values=paper.values), rng, rounds)
            person, topic = paper.canonical(sampler.labels(state)), tuple(state.topic[0])
            seen.append((all_persons.index(person), all_topics.index(topic)))
        persons, topics = np.transpose(seen)
        return surprise(persons, exact.sum(1), 30), surprise(topics, exact.sum(0), 30)

    return measure


@pytest.mark.parametrize("proposals", [0, 1])
def test_the_chain_visits_states_as_often_as_the_posterior_says(chain_surprises, proposals):
    assert max(chain_surprises([Round(proposals=proposals)])) < LIMIT


def test_the_chain_is_exact_with_an_accelerators_kernels(chain_surprises):
    assert max(chain_surprises(on_device=True, sweeps=900)) < LIMIT


def test_a_broken_topic_conditional_is_caught(chain_surprises):
    assert chain_surprises(topic_values={"alpha": 1.5})[1] > LIMIT


def broken_student(sums, amounts, base, prior):
    """The Student-t without the factor that depends on its degrees of freedom."""
    return student(sums, amounts, base, prior) - kit.log_rising((prior[2] + sums[0]) / 2, amounts[0] / 2)


@dataclass(frozen=True)
class BrokenPeriod(kit.Period):
    @property
    def terms(self):
        return [super().terms[0]._replace(predictive=broken_student)]


def test_a_broken_person_conditional_is_caught(paper, chain_surprises):
    broken = BrokenPeriod(**vars(paper.evidence().find(kit.Period)))
    assert chain_surprises(evidence=paper.evidence(time=broken))[0] > LIMIT


TOPIC = [0, 0, 1, 0, 1]
TIES = ((0, 1, 1.2), (1, 2, 0.7), (0, 2, 0.5), (2, 3, -1.0), (3, 4, 2.0), (0, 4, -0.6))
ALL = ("time", "hour", "weekday", "week", "own_items", "device")
CASES = {name: {"parts": (name,)} for name in ALL} | {
    "seats": {},
    "discount": {"values": {"discount": 0.4}},
    "charge": {"charge": 12.0},
    "units": {"parts": ("time", "device"), "first": [0, 1, 0, 3, 3]},
    "ties": {"ties": TIES},
    "everything": {"parts": ALL, "ties": TIES, "charge": -4.0, "values": {"discount": 0.3}},
}


def five_events(problem, case):
    usual = {"item": [0, 1, 0, 2, 1], "time": [-1.23, -0.7, -0.22, 0.3, 0.77], "device": [0, 1, -1, 0, 2]}
    return problem(**usual | {"parts": (), "power": [1, 0.4, 1.3, 0.25, 0.8]} | CASES[case])


def many_chains(sampler, person, topic, values, rounds, firmness=None):
    """Given the topics, copies of an account are independent chains. [chain and time, event]"""
    copies, rng, ends = len(sampler.log.accounts), np.random.default_rng(1), []
    state = sampler.start(np.tile(person, copies), np.tile(topic, copies), values)
    for _ in range(4):
        for _ in range(8 if sampler.on_device else 1):
            state = sampler.draw_persons(state, rng, rounds if sampler.on_device else rounds * 30, firmness)
        ends.append(sampler.labels(state).reshape(copies, -1))
    return np.concatenate(ends)


@pytest.fixture(scope="module")
def partition_surprise(surprise):
    def measure(tiny, rounds, sampled=None, on_device=False):
        """Of the partitions of `sampled`, which should be those of `tiny`."""
        sampled, states = sampled or tiny, tiny.all_persons()
        ends = many_chains(
            sampled.sampler(COPIES[on_device], on_device=on_device), [0] * 5, TOPIC, sampled.values, rounds
        )
        seen = [states.index(tiny.canonical(each)) for each in ends.tolist()]
        return surprise(seen, tiny.posterior(states, [TOPIC])[:, 0])

    return measure


@pytest.mark.parametrize("rounds", [DRAWS, SPLITS], ids=["draws", "splits"])
@pytest.mark.parametrize("case", [each for each in CASES if "ties" not in CASES[each]])
def test_each_component_under_each_move(problem, partition_surprise, case, rounds):
    assert partition_surprise(five_events(problem, case), rounds) < LIMIT


@pytest.mark.parametrize("rounds", [DRAWS, SPLITS], ids=["draws", "splits"])
@pytest.mark.parametrize("bonding", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("case", ["ties", "everything"])
def test_ties_under_each_move_and_bonding(problem, partition_surprise, case, bonding, rounds):
    assert partition_surprise(five_events(problem, case), [rounds[0]._replace(bonding=bonding)]) < LIMIT


def test_an_accelerator_draws_persons_from_the_same_posterior(problem, partition_surprise):
    assert partition_surprise(five_events(problem, "everything"), DRAWS, on_device=True) < LIMIT


@pytest.mark.parametrize("on_device", [False, True])
def test_each_accounts_ties_and_charge_have_its_own_firmness(problem, surprise, on_device):
    tiny, firmness = five_events(problem, "everything"), np.resize([1.4, 0.4], COPIES[on_device])
    sampler, states = tiny.sampler(len(firmness), on_device=on_device), tiny.all_persons()
    ends = many_chains(sampler, [0] * 5, TOPIC, tiny.values, [Round(0.5 * (not on_device))], firmness)
    for place, factor in enumerate(firmness[:2]):
        ties = tuple((one, other, odds * factor ** np.sign(odds)) for one, other, odds in TIES)
        seen = [states.index(tiny.canonical(each)) for each in ends[place::2].tolist()]
        firm = replace(tiny, ties=ties, charge=tiny.charge * factor)
        assert surprise(seen, firm.posterior(states, [TOPIC])[:, 0]) < LIMIT


@pytest.mark.parametrize(
    "wrong",
    [
        {"ties": tuple(each for each in TIES if each[2] > 0)},
        {"parts": ALL[:-1]},
        {"power": [1, 0.4, 1, 0.25, 1]},
        {"values": {"discount": 0.15}},
        {"charge": 0.0},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_sampler_of_a_slightly_different_model_is_caught(problem, partition_surprise, wrong):
    tiny = five_events(problem, "everything")
    assert partition_surprise(tiny, [Round(0.5, proposals=1)], replace(tiny, **wrong)) > LIMIT


@pytest.mark.parametrize(
    ("rounds", "on_device"),
    [(DRAWS, False), ([Round(1.0)], False), ([Round(0.5, proposals=6)], False), (DRAWS, True)],
)
def test_known_persons_stay_and_the_rest_follow_the_posterior(problem, surprise, rounds, on_device):
    tiny = five_events(problem, "everything")
    sampler = tiny.sampler(COPIES[on_device], anchors=[1, -1, -1, 0, -1], on_device=on_device)
    ends = many_chains(sampler, [1, 0, 0, 0, 0], TOPIC, tiny.values, rounds)
    assert (ends[:, [0, 3]] == [1, 0]).all()
    states = [each for each in tiny.all_persons() if each[0] != each[3]]
    seen = [states.index(tiny.canonical(each)) for each in ends.tolist()]
    assert surprise(seen, tiny.posterior(states, [TOPIC])[:, 0]) < LIMIT


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(("topics", "item"), [(2, [0, 0, 1]), (19, [1])])
def test_topics_given_persons(problem, surprise, on_device, topics, item):
    tiny = problem(item=item, time=item, topics=topics)
    sampler, rng = tiny.sampler(on_device=on_device), np.random.default_rng(2)
    person, states, seen = np.arange(len(item)) % 2, tiny.all_topics(), []
    state = sampler.start(person, 0 * person, tiny.values)
    for _ in range(1500):
        state = sampler.draw_topics(state, rng)
        seen.append(states.index(tuple(state.topic[0])))
    assert surprise(seen, tiny.posterior([person], states)[0], 30) < LIMIT


@pytest.mark.parametrize("case", ["units", "everything", "two accounts"])
def test_the_log_joint_is_the_closed_form(problem, paper, case):
    tiny = five_events(problem, case) if case in CASES else paper
    sampler, rng = tiny.sampler(), np.random.default_rng(3)
    for person in (np.array(each)[tiny.first] for each in tiny.all_persons()):
        topic = rng.integers(2, size=5)
        density = Density(sampler, sampler.start(2 * person, topic, tiny.values))
        assert density(None, tiny.values) == pytest.approx(tiny.log_density(person, topic), abs=1e-8)


def test_a_hyperparameters_factors_are_all_that_depend_on_it(problem):
    tiny, person = five_events(problem, "everything"), np.array([0, 1, 0, 2, 1])
    sampler = tiny.sampler()
    density = Density(sampler, sampler.start(person, np.array(TOPIC), tiny.values))
    for name, value in tiny.values.items():
        other = replace(tiny, values=tiny.values | {name: 1.5 * value})
        change = other.log_density(person, TOPIC) - tiny.log_density(person, TOPIC)
        assert density(name, other.values) - density(name, tiny.values) == pytest.approx(change), name


def evenings(copies):
    """A series on the television, whose first evening has two episodes, and a phone that overlaps it."""
    plays = pd.DataFrame(
        [
            ("saga", "2024-01-01 20:00", "tv", 2400),
            ("saga", "2024-01-01 20:41", "tv", 2400),
            ("clips", "2024-01-01 20:50", "phone", 900),
            ("news", "2024-01-01 21:24", "tv", 1200),
            ("saga", "2024-01-02 20:10", "tv", 2400),
            ("clips", "2024-01-09 08:00", "phone", 900),
            ("saga", "2024-01-10 08:30", "phone", 2400),
        ],
        columns=["item", "time", "device", "duration"],
    ).astype({"time": "datetime64[s]"})
    return read_events(pd.DataFrame({"account": range(copies)}).merge(plays, how="cross"))


@pytest.mark.parametrize("on_device", [False, True])
def test_the_household_model_on_its_own_units_and_ties(problem, formulas, surprise, on_device):
    """The oracle reads the sums that the evidence makes of the log, and none of its formulas."""
    log, topic, priors = evenings(1), 0, household.Priors()
    evidence = household.evidence(log, household.Settings(topics=2))
    evidence = replace(evidence, sittings=replace(evidence.sittings, chances=(0.6,) * 4 + (0.0,) * 5))
    observed, values = evidence.observe(log), {name: priors.named(name) for name in evidence.hyperparameters}
    (seats,), ties = observed.tables["weight"], observed.ties.toarray()
    values |= {"alpha": 0.4, "beta": 0.3, "concentration": 3 / seats.base[0]}
    assert 3 < observed.units < len(log) and ties.min() < 0 < ties.max() and "device" in observed.tables

    def log_density(person):
        total = np.sum(ties * np.equal.outer(person, person)) / 2
        for component in evidence.components:
            table = observed.tables[component.name][0]
            sums = np.zeros((max(person) + 1, len(table.keys), len(table.amounts)))
            np.add.at(sums, (np.take(person, table.unit), table.cell), table.amounts.T)
            prior = values[table.term.hyperparameters[0]]
            if isinstance(component, kit.Seating):
                total += formulas.seating(sums.ravel(), prior * table.base[0], values["discount"])
            elif isinstance(component, kit.Relative):
                total += sum(formulas.poisson(*each.T, prior) for each in sums)
            else:
                total += sum(formulas.dirichlet(each[:, 0], prior * table.base) for each in sums)
        return total

    tiny = problem(item=[0] * observed.units, time=[0] * observed.units)
    states, first = tiny.all_persons(), np.unique(observed.unit, return_index=True)[1]
    exact = softmax([log_density(each) for each in states])
    sampler = Sampler(
        evenings(COPIES[on_device]), evidence, ThreadPoolExecutor(1), lanes=1, on_device=on_device
    )
    rounds = [Round(), Round(0.5, proposals=2), Round(1.0, proposals=2)]
    ends = many_chains(sampler, [0] * len(log), [topic] * len(observed.drawn), values, rounds)
    assert exact.max() < 0.9
    assert surprise([states.index(tiny.canonical(each)) for each in ends[:, first].tolist()], exact) < LIMIT
