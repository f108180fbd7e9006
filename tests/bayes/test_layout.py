"""Batches hold every account whole, with little padding."""

import numpy as np
import pytest
from housemates.data.simulate import simulate_log
from housemates.inference.variational.layout import Layout
from housemates.models import household


@pytest.mark.parametrize("seed", range(4))
def test_very_uneven_accounts_come_back_as_they_went_in(seed):
    log = simulate_log(accounts=150, events=12_000, unevenness=1.3, seed=seed)
    log = log.take(log.account != 7)
    layout = Layout.of(log, household.observe(log, household.Settings()), 2000)
    batches = [layout.batch(number, 2, 2) for number in range(len(layout.accounts))]
    assert len(batches) > 1 and layout.events.size < 2 * len(log)

    def by_event(read):
        return layout.by_event(
            np.stack([np.broadcast_to(read(each), each.present.shape) for each in batches])
        )

    within = by_event(lambda batch: batch.account)
    number = layout.by_event(np.indices(layout.events.shape)[0])
    assert np.array_equal(layout.accounts[number, within], log.account)
    assert np.array_equal(by_event(lambda batch: batch.values["item"]), log.item)
    assert np.array_equal(by_event(lambda batch: batch.cells.item[batch.cells.of_event]), log.item)
    assert np.array_equal(by_event(lambda batch: batch.cells.account[batch.cells.of_event]), within)
    openers = by_event(lambda batch: batch.opener) * len(batches) + number
    assert (
        len(np.unique([openers, log.visit], axis=1).T) == len(np.unique(openers)) == len(np.unique(log.visit))
    )
