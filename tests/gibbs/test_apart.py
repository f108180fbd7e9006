"""With a fit's topics held, an account's persons do not depend on the accounts beside it."""

import numpy as np
import pytest
from housemates.data.reading import read_events
from housemates.data.viewing import simulate_viewing
from housemates.inference.gibbs import sampler as sampling
from housemates.inference.gibbs.conditional import Given, sample_apart
from housemates.inference.labelling.summary import labelling_of
from housemates.inference.posterior import Draws
from housemates.models import household
from housemates.models.persons.evidence import accounts_of
from scipy.special import softmax

LIMIT = -np.log(1e-4)


@pytest.mark.parametrize("device", [True, False])
def test_an_account_comes_out_the_same_in_any_company(device, monkeypatch):
    log = read_events(simulate_viewing(6, seed=3).groupby("account").head(120))
    evidence = household.evidence(log, household.Settings(topics=4, device=device))
    values = dict.fromkeys(evidence.hyperparameters, 2.0) | {"discount": 0.0, "beta": 0.1}
    items = np.random.default_rng(0).dirichlet(np.ones(len(log.items) - 3), 4)

    def found(log):
        sample = sample_apart(log, evidence, [Given(items, np.full(4, 500.0), values)] * 2, seed=1)
        labelling = labelling_of(log, Draws.of(log, sample.draws), sample.labels, None, None)
        return np.vstack([*sample.labels, labelling.label, labelling.probability])

    monkeypatch.setattr(sampling, "CPU_EVENTS", 400)
    some = np.flatnonzero(np.isin(log.account, [1, 4, 5]))
    whole = found(log)
    assert (whole[-1] < 1).mean() > 0.2
    np.testing.assert_array_equal(found(accounts_of(log, np.array([1, 4, 5]), some)), whole[:, some])


def test_topics_are_drawn_from_the_counts_that_are_held(problem, formulas, surprise):
    tiny = problem(item=[0, 0, 2], time=[0, 0, 0], items=3)
    sampler, rng = tiny.sampler(3000, fitted_items=2), np.random.default_rng(0)
    counts, states = np.array([[5, 1], [2, 9], [0, 0]]), tiny.all_topics()
    state = sampler.start(np.zeros(9000, int), np.zeros(9000, int), tiny.values, counts)
    state = sampler.draw_topics(state, rng, 30)
    chances = (counts + 0.3) / (counts.sum(0) + 2 * 0.3)
    exact = [
        np.log(chances[tiny.item, each]).sum()
        + formulas.dirichlet(np.bincount(each, None, 2), np.full(2, 0.4))
        for each in states
    ]
    assert (
        surprise([states.index(tuple(each)) for each in state.topic[0].reshape(-1, 3)], softmax(exact))
        < LIMIT
    )
    np.testing.assert_array_equal(state.item_topics[:, :2], counts)
