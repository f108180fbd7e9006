"""Minibatches hold every account whole, and their padding counts for nothing."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from housemates.data.simulate import simulate_log
from housemates.inference.variational.compiling import compiled
from housemates.inference.variational.coordinates import placed
from housemates.inference.variational.guess import Guess
from housemates.inference.variational.minibatches import Division
from housemates.inference.variational.sites import Computed, total_cost
from housemates.models import household
from housemates.models.persons.groups import known_labels
from numpyro import handlers


@pytest.mark.parametrize("seed", range(3))
def test_very_uneven_accounts_are_dealt_whole_and_evenly(seed):
    log = simulate_log(accounts=150, events=12_000, unevenness=1.3, seed=seed)
    shares = Division.of(log, household.evidence(log, household.Settings()), None, 2000).shares
    assert len(shares) > 1 and len(shares) * max(len(share.events) for share in shares) < 2 * len(log)
    assert sorted(np.concatenate([share.events for share in shares])) == list(range(len(log)))
    for share in shares:
        assert np.array_equal(share.accounts[share.log.account], log.account[share.events])
        assert np.array_equal(share.log.item, log.item[share.events])


def test_padded_minibatches_estimate_the_whole_logs_density():
    """Each site is put where its hint says, which does not depend on how the accounts are dealt."""
    log = simulate_log(accounts=7, events=400, items=24, genres=3, unevenness=0.7)
    log, priors = replace(log, visit=None), household.Priors()
    evidence = household.evidence(log, household.Settings(topics=3))
    values = dict.fromkeys(evidence.hyperparameters, 0.7)
    guess = Guess(known_labels(log.account, log.person), log.item % 3, values)

    def cost(minibatch):
        model = partial(household.model, minibatch.batch, priors)
        at_hints = Computed(model, placed, minibatch.hints, lambda _, shape: np.zeros(shape))
        return total_cost(handlers.trace(at_hints).get_trace(), minibatch)

    run, costs = compiled(cost, brief=True), []
    with jax.enable_x64(True):
        for size in (None, 130):
            costs.append(
                [float(run(each)) for each in Division.of(log, evidence, None, size).minibatches(guess, 5)]
            )
    assert len(costs[1]) > 1 and np.mean(costs[1]) == pytest.approx(costs[0][0], rel=1e-6)
