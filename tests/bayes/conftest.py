"""A simulated log whose persons and topics are beyond doubt."""

import numpy as np
import pytest
from housemates.data.building import Coded, build_log


@pytest.fixture(scope="session")
def periods():
    """16 accounts of one to three persons. Each has 30 events in a month of their own, from one of 3 topics.

    A topic is a block of 8 items. Their ids have two digits, so that they sort in that order.
    """
    rng = np.random.default_rng(0)
    account, person = np.array([(each, place) for each in range(16) for place in range(1 + each % 3)]).T
    topic, month = rng.integers(3, size=len(person)), 4 * person + rng.uniform(0, 1, len(person))
    who = np.arange(len(person)).repeat(30)
    codes = {
        "account": 10 + account[who],
        "person": person[who],
        "item": 10 + 8 * topic[who] + rng.integers(8, size=len(who)),
    }
    time = np.round(86400 * 30 * rng.normal(month[who], 0.25))
    return build_log(
        {name: Coded.numbered(each.astype(np.int32)) for name, each in codes.items()} | {"time": time}
    )


@pytest.fixture(scope="session")
def misplaced():
    def share(log, labels):
        """The share of pairs of one account's events that `labels` wrongly joins or parts."""
        pairs = log.account[:, None] == log.account
        return np.mean(((log.person[:, None] == log.person) != (labels[:, None] == labels))[pairs])

    return share
