"""What `household` learns of sittings where the log marks none."""

from dataclasses import replace

import numpy as np
import pytest
from housemates.data.simulate import simulate_log
from housemates.models.persons.clock import HOUR
from housemates.models.persons.sittings import GAP_EDGES, Sittings


def continuation(log):
    """For each bin of gaps between plays' starts, the chance that a sitting goes on."""
    return np.array(Sittings.learn(replace(log, numbers={}), None).chances)


@pytest.mark.parametrize("weeks", [1, 2, 52])
def test_gaps_within_visits_link_events_and_longer_ones_do_not(weeks):
    """A simulated visit's events are 5 to 25 minutes apart, so the shortest gaps are only chance."""
    links = continuation(simulate_log(300, weeks=weeks, events=300 * min(12 * weeks, 120)))
    assert (links[np.digitize([300, 1500], GAP_EDGES)] > 0.8).all()
    assert not links[np.digitize(3 * HOUR, GAP_EDGES) :].any()
    assert (np.diff(links) <= 0).all()


@pytest.mark.parametrize("seconds", [0, 60, 10 * HOUR])
def test_a_log_shorter_than_a_day_has_links(seconds):
    log = simulate_log(3)
    links = continuation(replace(log, time=(log.time - log.time.min()) / np.ptp(log.time) * seconds))
    assert ((links >= 0) & (links < 1)).all()
