"""The pointwise likelihood against leave-one-out by enumeration."""

from dataclasses import replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.diagnostics.pointwise import Points, Scored
from housemates.inference.draws import Draw
from scipy.special import logsumexp

EVENTS = {"account": [0, 0, 0, 1], "item": [0, 1, 2, 0], "time": [-1.2, -0.9, 0.8, 0.1], "items": 5}
CASES = {
    "single events": {"values": {"alpha": 0.15, "beta": 0.1, "discount": 0.3}},
    "a unit, a tie and a cue": {
        "parts": ("device", "hour"),
        "device": [0, 1, 1, 0],
        "first": [0, 0, 2, 3],
        "ties": ((0, 2, -0.8),),
        "power": [1, 0.4, 1.3, 1],
        "values": {"alpha": 0.15, "beta": 0.1},
    },
}


def left_out(tiny, persons):
    """log p(an event's item | the other events, and that its account has it no other time)."""
    found = []
    for event, item in enumerate(tiny.item):
        had = set(tiny.item[tiny.account == tiny.account[event]]) - {item}
        marginal = {}
        for other in set(range(tiny.items)) - had:
            changed = replace(tiny, item=np.where(np.arange(len(tiny.item)) == event, other, tiny.item))
            states = [(person, topic) for person in persons for topic in tiny.all_topics()]
            marginal[other] = logsumexp([changed.log_density(*each) for each in states])
        found.append(marginal[item] - logsumexp(list(marginal.values())))
    return np.array(found)


def draw_of(tiny, person, topic):
    keys, person = np.unique(tiny.account * 10 + person, return_inverse=True)
    tastes, items = (
        np.full((len(keys), 2), tiny.values["alpha"]),
        np.full((2, tiny.items), tiny.values["beta"]),
    )
    np.add.at(tastes, (person, topic), 1)
    np.add.at(items, (topic, tiny.item), 1)
    means = (each / each.sum(axis=1, keepdims=True) for each in (tastes, items))
    return Draw(person, keys // 10, np.ones(len(keys)), *means, tiny.values, tastes.sum(1), items.sum(1))


@pytest.mark.parametrize("case", CASES)
def test_the_harmonic_mean_over_the_posterior_is_leave_one_out(problem, case):
    tiny, rng = problem(**EVENTS | CASES[case]), np.random.default_rng(0)
    log, evidence, persons, topics = tiny.log(), tiny.evidence(), tiny.all_persons(), tiny.all_topics()
    observed, exact = evidence.observe(log), tiny.posterior(persons, topics)
    points = Points(log, evidence, observed, np.zeros(observed.units, bool), True, frozenset(), 4)
    mean, variance = np.zeros((2, len(log)))
    for person, topic in zip(*exact.nonzero(), strict=True):
        count = int(1500 * exact[person, topic]) + 2
        weights = np.exp(
            -points.log_likelihoods(draw_of(tiny, persons[person], topics[topic]), count, rng).first
        )
        mean += exact[person, topic] * weights.mean(axis=0)
        variance += exact[person, topic] ** 2 * weights.var(axis=0, ddof=1) / count
    error = np.sqrt(variance) / mean
    assert error.max() < 0.03
    assert (np.abs(-np.log(mean) - left_out(tiny, persons)) < 4 * error + 1e-9).all()


def test_the_pull_of_an_items_returns_on_other_events_is_undone(problem):
    account, item, values = [0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 2, 0, 1], {"alpha": 0.1, "beta": 0.2}
    tiny, once = (
        problem(item[at:], [0] * (7 - at), account[at:], parts=(), items=30, values=values) for at in (0, 2)
    )
    log, evidence, topics, rng = tiny.log(), tiny.evidence(), tiny.all_topics(), np.random.default_rng(0)
    observed, counts = evidence.observe(log), rng.multinomial(2000, tiny.posterior([(0,) * 7], topics)[0])
    points = Points(log, evidence, observed, np.zeros(observed.units, bool), True, frozenset(), 2)
    rows = [
        points.log_likelihoods(draw_of(tiny, np.zeros(7, int), topics[at]), counts[at], rng)
        for at in counts.nonzero()[0]
    ]
    scored, exact = Scored(*np.concatenate(rows, axis=1)), left_out(once, [(0,) * 5])[0]
    plain, found = (-np.log(np.exp(-each[:, 0]).mean()) for each in (scored.first, scored.left_out()))
    assert abs(found - exact) < abs(plain - exact) / 3


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # a weight has few values here
def test_arviz_gives_a_real_fit_its_exact_leave_one_out(problem):
    import arviz

    account, item = [0, 0, 1, 1, 2, 2, 3], [0, 1, 0, 1, 2, 3, 2]
    tiny = problem(item, [0] * 7, account, parts=(), items=4, values={"alpha": 0.3, "beta": 0.3})
    priors = {name: tiny.values[name] for name in ("alpha", "beta")}
    events = pd.DataFrame({"account": account, "item": item})
    data = housemates.fit(events, "lda", topics=2, priors=priors, sweeps=2000, keep_draws=100).to_arviz(
        draws=300
    )
    weights = np.exp(-data.log_likelihood["item_rank"])
    error = weights.mean("chain").coarsen(draw=15).mean().std("draw") / np.sqrt(20) / weights.mean()
    loo = arviz.loo(data, pointwise=True)
    found = (loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i).sortby("row")
    assert (np.abs(found - left_out(tiny, [(0,) * 7])) < 4 * error).all() and error.mean() < 0.05
