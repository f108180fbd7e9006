"""NumPyro's own tools: `MCMC` with the Gibbs kernel against enumeration, `Predictive` and `render_model`."""

from dataclasses import make_dataclass, replace

import housemates
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from housemates import GibbsKernel, InputError
from housemates.inference.gibbs import kernel
from housemates.inference.variational.compiling import compiled
from housemates.models import household, kit
from housemates.models.persons.batch import same_shape
from numpyro.infer import MCMC, Predictive
from numpyro.infer.inspect import get_model_relations
from scipy import stats
from scipy.special import softmax

LIMIT = -np.log(1e-4)
DRAWS, BATCHES = 1200, 30
GRID = np.geomspace(0.01, 15, 14)  # of a hyperparameter whose prior is Gamma(2, 2)
LEARNED = ("concentration", "beta")


@pytest.fixture(scope="module")
def tiny(problem):
    """The first unit has two events, which can have one topic."""
    return problem(
        item=[0, 1, 0, 2, 1],
        time=[-1.23, -0.7, -0.22, 0.3, 0.77],
        device=[0, 1, -1, 0, 2],
        parts=("time", "own_items", "device"),
        power=[1, 0.4, 1.3, 0.25, 0.8],
        first=[0, 1, 0, 3, 4],
        ties=((0, 1, 1.2), (2, 3, -1.0), (3, 4, 2.0)),
        charge=-1.0,
        values={"discount": 0.3},
    )


@pytest.fixture(scope="module")
def exact(tiny):
    """The partitions, and [partition, topics, concentration, β]. Each of those two bears on one axis."""
    persons = [each for each in tiny.all_persons() if each[0] == each[2]]
    topics, prior = tiny.all_topics(), stats.gamma.logpdf(GRID, 2, scale=0.5) + np.log(GRID)
    plain = replace(tiny, parts=())

    def changes(name, states):
        others = [replace(plain, values=plain.values | {name: each}) for each in GRID]
        found = np.array([[other.log_density(*state) for other in others] for state in states])
        return found + prior - np.array([[plain.log_density(*state)] for state in states])

    joint = np.log(tiny.posterior(persons, topics))[..., None, None]
    joint = joint + changes("concentration", [(each, topics[0]) for each in persons])[:, None, :, None]
    return persons, softmax(joint + changes("beta", [(persons[0], each) for each in topics])[:, None])


@pytest.fixture(scope="module")
def arguments(tiny):
    log, evidence = tiny.log(), tiny.evidence()
    priors = make_dataclass("Priors", list(tiny.values), bases=(kit.CheckedPriors,), frozen=True)
    given = tiny.values | dict.fromkeys(LEARNED, dist.Gamma(2.0, 2.0))
    return same_shape([kit.Batch.of(log, evidence, evidence.observe(log), 4)])[0], priors(**given)


@pytest.fixture(scope="module")
def drawn(arguments):
    """The kernel's samples and states, with the deterministic sites that `Predictive` finds from them."""

    def run(key):
        mcmc = MCMC(GibbsKernel(household.model), num_warmup=20, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, *arguments, extra_fields=("person", "topic", "log_joint", "is_full"))
        found = Predictive(household.model, mcmc.get_samples())(key, *arguments)
        return found | mcmc.get_samples() | mcmc.get_extra_fields()

    return jax.device_get(compiled(run, brief=True)(jax.random.key(0)))


def assert_mean(draws, expected):
    means = draws.reshape(BATCHES, -1).mean(axis=1)
    assert means.mean() == pytest.approx(expected, abs=4 * means.std(ddof=1) / np.sqrt(BATCHES))


def test_the_kernel_visits_states_as_often_as_the_posterior_says(tiny, exact, drawn, surprise):
    persons, joint = exact
    seen = [persons.index(tiny.canonical(each)) for each in drawn["person"][:, [0, 1, 0, 2, 3]].tolist()]
    assert surprise(seen, joint.sum((1, 2, 3)), BATCHES) < LIMIT and not drawn["is_full"].any()
    assert surprise(drawn["topic"] @ 2 ** np.arange(5)[::-1], joint.sum((0, 2, 3)), BATCHES) < LIMIT
    assert_mean(np.log(drawn["concentration"]), joint.sum((0, 1, 3)) @ np.log(GRID))
    assert_mean(np.log(drawn["beta"]), joint.sum((0, 1, 2)) @ np.log(GRID))
    untied = replace(tiny, ties=tiny.ties[1:]).posterior(persons, tiny.all_topics())
    assert surprise(seen, untied.sum(1), BATCHES) > LIMIT


def test_its_log_joint_is_the_closed_form(tiny, drawn):
    for at in range(0, DRAWS, 100):
        values = {name: float(drawn[name][at]) for name in LEARNED}
        state = drawn["person"][at, [0, 1, 0, 2, 3]], drawn["topic"][at]
        expected = replace(tiny, values=tiny.values | values).log_density(*state)
        expected += stats.gamma.logpdf([*values.values()], 2, scale=0.5).sum()
        assert drawn["log_joint"][at] == pytest.approx(expected, abs=1e-3)


def test_the_sites_are_drawn_from_their_conjugate_posteriors(tiny, arguments, drawn):
    """Each is held against its mean given the state, for the person who made the second event."""
    values, at, person = tiny.values, np.arange(DRAWS), drawn["person"][:, [0, 1, 0, 2, 3]]
    mine, who, (items, totals) = person == person[:, [1]], person[:, 1], arguments[0].tables["own_items"]
    seats, in_first, concentration = (
        mine @ tiny.power,
        drawn["topic"] == 0,
        drawn["concentration"] * np.exp(0.1),
    )
    (device,), urn = arguments[0].tables["device"], values["repeat_strength"]
    uses, exposure = (mine[:, [0, 1, 3, 4]][:, device.unit] * (device.cell == 1) @ device.amounts.T).T
    expected = {
        "weight": (seats - 0.3 * np.minimum(seats, 1)) / (tiny.power.sum() + concentration),
        "time_mean": (0.5 * 0.2 + mine @ (tiny.power * tiny.time)) / (0.5 + seats),
        "topic_weights": ((mine & in_first).sum(1) + 0.4) / (mine.sum(1) + 0.8),
        "topic_items": (in_first @ (1 * (tiny.item == 1)) + drawn["beta"])
        / (in_first.sum(1) + 3 * drawn["beta"]),
        "device_liking": (0.6 + uses) / (0.6 + exposure),
        "own_items": (mine @ (tiny.power * (tiny.item == 1)) + urn * items.base[1])
        / (seats + urn * totals.base),
    }
    places = {
        "topic_weights": (0, who, 0),
        "topic_items": (0, 1),
        "device_liking": (1, who),
        "own_items": (1, who),
    }
    is_plain = person.max(axis=1) < 3  # in a full room, the last person also has the newcomers' weight
    for name, mean in expected.items():
        found = drawn[name][(at, *places.get(name, (0, who)))]
        assert_mean((found - mean) * is_plain, 0)
    assert_mean(drawn["own_items_mass"][at, :, who].sum(axis=1), urn * totals.base[0])


def test_a_log_becomes_the_arguments_of_its_model(small_events):
    options = {"topics": 3, "truncation": 5, "priors": {"alpha": 0.7}}
    model, (batch, priors) = housemates.numpyro_model(small_events, "shared-account", **options)
    assert (batch.accounts, batch.persons, len(batch.present), priors.alpha) == (12, 5, 720, 0.7)
    parents = get_model_relations(model, (batch, priors))["sample_sample"]  # what `render_model` draws
    assert {*parents["time_mean"]} == {"time_center", "time_strength", "time_scale"}
    assert {*parents["events"]} == {"sticks", "time_mean", "time_scale", "topic_items", "topic_weights"}
    shapes = jax.eval_shape(
        lambda key: Predictive(model, num_samples=2)(key, batch, priors), jax.random.key(0)
    )
    assert shapes["topic_weights"].shape == (2, 12, 5, 3)


def test_the_kernel_draws_every_site_of_household(small_events):
    model, arguments = housemates.numpyro_model(small_events.assign(room=np.arange(720) % 2), cues=["room"])
    state = jax.eval_shape(
        lambda key: GibbsKernel(model).init(key, 0, None, arguments, {}), jax.random.key(0)
    )
    assert {"alpha", "sticks", "hour_mass", "device_liking", "room_liking", "topic_items"} <= {*state.z}


def test_what_gibbs_cannot_follow_is_refused(small_events, monkeypatch):
    model, (batch, priors) = housemates.numpyro_model(small_events, "lda", topics=2)

    def edited(batch, priors):
        numpyro.sample("mood", dist.Normal())
        model(batch, priors)

    monkeypatch.setattr(kernel, "FLOAT32_EVENTS", 100)
    for function, given, words in [
        (edited, priors, "mood"),
        (model, replace(priors, topic_weights="LogisticNormal(0, 1)"), "sums out topic_weights"),
        (model, priors, "enable_x64"),
    ]:
        with pytest.raises(InputError, match=words):
            GibbsKernel(function).init(jax.random.key(0), 0, None, (batch, given), {})
    with pytest.raises(InputError, match="not a NumPyro model"):
        housemates.numpyro_model(small_events, "ease")
    with pytest.raises(InputError, match="needs accounts and times"):
        housemates.numpyro_model(small_events[["account", "item"]])
