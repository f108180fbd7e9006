"""Fits that set the same events aside."""

from dataclasses import replace

import housemates
import numpy as np
import pytest
from housemates.inference.evaluation.held_out import set_aside


@pytest.fixture(scope="session")
def tested_fit(plant, small_log):
    """A hand-built fit of persons, with held-out events and every kind of curve."""
    training, held_out = set_aside(small_log, 0.2)
    rise = np.array([[1], [1.1]]) * -np.exp(-np.arange(40) / 4)
    curves = {
        "seconds": np.tile(np.arange(40.0), (2, 1)),
        "held_out": len(held_out) * (rise - 3),
        "log_joint": 600 * (rise - 5),
    }
    curves |= {"ranking_loss": np.array([3.0, 2, 1]), "ranking_validation_loss": np.array([3.0, 2, 2.5])}
    return replace(plant(training, habits=True), held_out=held_out, curves=curves, seconds=40.0)


@pytest.fixture(scope="session")
def unigram_fit(small_log):
    return housemates.fit(small_log, "unigram", hold_out=0.2, seed=5)
