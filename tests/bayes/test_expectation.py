"""MAP-EM for the model with a fixed number of persons."""

import housemates
import numpy as np
import pytest
from housemates.data.errors import InputError


def test_it_climbs_to_the_planted_persons_and_topics(periods, misplaced):
    fit = housemates.fit(periods, "fixed-persons", persons=3, topics=3)
    climb = fit.curves["log_joint"][0]
    assert np.diff(climb).min() > -1e-6 * abs(climb[-1]) and len(climb) < 300
    full = periods.account % 3 == 2
    assert misplaced(periods.take(full), fit.labelling.label[full]) < 0.01
    assert fit.draws.topic_items[0].reshape(3, 3, 8).sum(-1).max(0).min() > 0.9


@pytest.mark.parametrize("persons", [1, 2])
def test_no_account_has_more_persons_than_asked(periods, persons):
    fit = housemates.fit(periods, "fixed-persons", persons=persons, topics=3)
    assert fit.people().groupby("account").size().max() == persons


def test_anchors_are_refused(periods):
    with pytest.raises(InputError, match="neither anchors"):
        housemates.fit(periods, "fixed-persons", anchors=True)
