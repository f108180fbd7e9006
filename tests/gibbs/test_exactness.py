"""The sampler's frequencies against posteriors found by enumeration."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from housemates.inference.gibbs import evidence, persons
from housemates.models.persons import parts, vectorised
from scipy import stats

LIMIT = -np.log(1e-4)  # a right sampler fails one seed in 10,000
OFF, EVEN = [-1] * 4, [0.5, 0.5]
CUES = ("week", "hour", "weekday", "device")


@pytest.fixture(scope="module")
def paper(problem):
    return problem(account=[0, 0, 0, 1, 1], item=[0, 0, 1, 1, 2], time=[-1.2, -0.9, 0.8, 0.1, 1.5])


def chain_surprises(paper, surprise, split_merge=False, accelerated=False, topic_values=None, sweeps=3000):
    """Of the whole chain's partitions, and of its topics."""
    all_persons, all_topics = paper.all_persons(), paper.all_topics()
    sampler, rng, seen = paper.sampler(accelerated=accelerated), np.random.default_rng(0), []
    state = sampler.start(np.zeros(5, int), np.zeros(5, int), paper.values)
    for _ in range(sweeps):
        state = sampler.draw_topics(replace(state, values=paper.values | (topic_values or {})), rng)
        state = sampler.draw_persons(replace(state, values=paper.values), rng)
        if split_merge:
            state = sampler.split_or_merge(state, rng)
        person, topic = sampler.layout.gather(state.person), sampler.layout.gather(state.topic)
        seen.append((all_persons.index(paper.canonical(person)), all_topics.index(tuple(topic))))
    exact, seen = paper.posterior(all_persons, all_topics), np.array(seen)
    return surprise(seen[:, 0], exact.sum(1), 30), surprise(seen[:, 1], exact.sum(0), 30)


@pytest.mark.parametrize("split_merge", [False, True])
def test_the_chain_visits_states_as_often_as_the_posterior_says(paper, surprise, split_merge):
    assert max(chain_surprises(paper, surprise, split_merge)) < LIMIT


def test_the_chain_is_exact_with_an_accelerators_kernels(paper, surprise):
    assert max(chain_surprises(paper, surprise, accelerated=True, sweeps=1500)) < LIMIT


def test_a_broken_topic_conditional_is_caught(paper, surprise):
    assert chain_surprises(paper, surprise, topic_values={"alpha": 1.5})[1] > LIMIT


def test_a_broken_person_conditional_is_caught(paper, surprise, monkeypatch):
    """The Student-t loses the factor that depends on its degrees of freedom."""
    monkeypatch.setattr(parts, "_squared_gamma_ratio", lambda x: 1.0)
    broken = jax.jit(lambda *arguments: draw(*arguments), static_argnums=5)
    draw = persons.draw_persons.__wrapped__
    monkeypatch.setattr(persons, "draw_persons", broken)
    assert chain_surprises(paper, surprise)[0] > LIMIT


PARTS = {
    "whole visits": {"link": [0, 1, 0, 1], "weighed": [1, 0, 1, 1]},
    "a long visit": {"link": [0, 0, 1, 1], "weighed": [1, 1, 0, 1]},
    "links": {"link": [0, 0.8, 0.3, 0.6]},
    "calendar": {"timed": [1, 0, 1, 1], "cues": {"week": ([0, 0, 1, 1], [0.3, 0.7])}},
    "clock": {"cues": {"hour": ([0, 1, 0, 1], [0.2, 0.8]), "weekday": ([1, -1, 1, 0], EVEN)}},
    "device": {"cues": {"device": ([0, 1, -1, 0], [0.1, 0.9])}},
    "repeats": {"topic": [2, 2, 0, 2]},
    "discount": {"values": {"discount": 0.4}},
}
PARTS["everything"] = {name: each for part in PARTS.values() for name, each in part.items()} | {
    "link": [0, 0.7, 0, 1],
    "cues": PARTS["calendar"]["cues"] | PARTS["clock"]["cues"] | PARTS["device"]["cues"],
}


def household(problem, part):
    """Parts are switched off by their masks, so that all cases share one compiled kernel."""
    part = {"link": [0, 1e-9, 0, 0], "timed": [1, 0, 0, 0]} | part
    topic, values, cues = part.pop("topic", [0, 0, 1, 0]), part.pop("values", {}), part.pop("cues", {})
    cues = dict.fromkeys(CUES, (OFF, EVEN)) | cues
    tiny = problem(
        item=[0, 1, 0, 0], time=[-1.2, 0.8, -0.9, 0.3], cues=cues, popularity=[0.2, 0.5, 0.3], **part
    )
    tiny.values |= values
    return tiny, topic


def many_chains(tiny, topic, move, pinned=None, start=(0, 0, 0, 0), copies=1000, accelerated=False):
    """Given the topics, copies of an account are independent chains."""
    sampler, rng = (
        tiny.sampler(copies, lanes=32, accelerated=accelerated, pinned=pinned),
        np.random.default_rng(1),
    )
    shard = sampler.layout.shards[0]
    sampler.layout.shards[0] = shard._replace(cell_base=np.resize(shard.cell_base, 2**14))
    state = sampler.start(np.tile(start, copies), np.tile(topic, copies), tiny.values)
    ends = []
    for sweep in range(60):
        state = getattr(sampler, move)(state, rng)
        if sweep % 20 == 19:
            ends.append(sampler.layout.gather(state.person).reshape(copies, -1))
    return np.concatenate(ends)


@pytest.mark.parametrize("move", ["draw_persons", "split_or_merge"])
@pytest.mark.parametrize("part", PARTS)
def test_each_part_under_each_move(problem, surprise, part, move):
    tiny, topic = household(problem, PARTS[part])
    states = tiny.all_persons()
    seen = [states.index(tiny.canonical(each)) for each in many_chains(tiny, topic, move)]
    assert surprise(seen, tiny.posterior(states, [topic])[:, 0]) < LIMIT


def test_an_accelerators_race_draws_visits_from_the_same_posterior(problem, surprise):
    tiny, topic = household(problem, PARTS["everything"])
    states = tiny.all_persons()
    ends = many_chains(tiny, topic, "draw_persons", accelerated=True)
    seen = [states.index(tiny.canonical(each)) for each in ends]
    assert surprise(seen, tiny.posterior(states, [topic])[:, 0]) < LIMIT


def test_known_persons_stay_and_the_rest_follow_the_posterior(problem, surprise):
    tiny, topic = household(problem, PARTS["calendar"])
    states = [each for each in tiny.all_persons() if each[0] != each[3]]
    for move in ("split_or_merge", "draw_persons"):
        ends = many_chains(tiny, topic, move, pinned=[1, 0, 0, 1], start=(1, 0, 0, 0))
        assert (ends[:, [0, 3]] == [1, 0]).all()
    seen = [states.index(tiny.canonical(each)) for each in ends]
    assert surprise(seen, tiny.posterior(states, [topic])[:, 0]) < LIMIT


@pytest.mark.parametrize("kernel", ["cpu", "jax"])
@pytest.mark.parametrize(("topics", "item"), [(2, [0, 0, 1]), (19, [1])])
def test_topics_and_repeats_given_persons(problem, surprise, kernel, topics, item):
    tiny = problem(item=item, time=item, popularity=[0.2, 0.5, 0.3], topics=topics)
    sampler, rng = (
        tiny.sampler(accelerated=kernel == "jax"),
        np.random.default_rng(2),
    )
    person, states, seen = np.zeros(len(item), int), tiny.all_topics(), []
    state = sampler.start(person, person, tiny.values)
    for _ in range(3000):
        state = sampler.draw_topics(state, rng)
        seen.append(states.index(tuple(sampler.layout.gather(state.topic))))
    assert surprise(seen, tiny.posterior([person], states)[0], 30) < LIMIT


@pytest.mark.parametrize("few_persons", [1, 100])
def test_the_log_joint_is_the_chain_rules(problem, monkeypatch, few_persons):
    monkeypatch.setattr(evidence, "FEW_PERSONS", few_persons)
    tiny, _ = household(problem, PARTS["everything"])
    sampler, rng = tiny.sampler(), np.random.default_rng(3)
    for person in (each for each in tiny.all_persons() if each[2] == each[3]):
        topic = rng.integers(3, size=4)
        terms, _ = sampler.terms(sampler.start(np.array(person), topic, tiny.values))
        found = sum(term.log_density(tiny.values) for term in terms)
        assert found == pytest.approx(tiny.log_density(person, topic), abs=1e-5)


@pytest.mark.parametrize("before", [0, 1, 7, 5000])
def test_the_time_predictive_is_the_student_t(before):
    times = (1 + 1e-3 * np.random.default_rng(4).normal(size=before + 1)).astype(np.float32).astype(float)
    (center, strength, dof, spread), past = (0.0, 1e-6, 0.5, 1e-5), times[1:]
    with jax.enable_x64(True):
        part = parts.gaussian(
            jnp.array(True), jnp.float32(times[0]), jnp.float32([center, strength, dof, spread])
        )
        sums = parts.Sums([jnp.float32(before)], jnp.array([past.sum(), past @ past]))
        found = float(part.predict(sums, []).log()) - np.log(np.pi) / 2
    mean = past.sum() / (strength + before)
    spread += past @ past - (strength + before) * mean**2
    scale = np.sqrt(spread * (strength + before + 1) / ((strength + before) * (dof + before)))
    assert found == pytest.approx(stats.t.logpdf(times[0], dof + before, mean, scale), abs=2e-4)


def test_the_quick_logarithm_is_as_close_as_it_says():
    x = np.append(0, np.geomspace(1e-12, 1e30, 20_001)).astype(np.float32)
    np.testing.assert_allclose(jax.jit(vectorised.log1p)(x), np.log1p(x.astype(float)), rtol=1e-6)
