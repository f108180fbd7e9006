"""Settings are checked by their annotations."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pytest
from housemates import InputError
from housemates.models.settings import CheckedSettings, NonNegative, Range


@dataclass(frozen=True)
class Settings(CheckedSettings):
    switch: bool = True
    count: int | None = None
    step: float = 1.0
    penalty: NonNegative | None = 0
    share: Annotated[float, Range(0, 0.5)] = 0.5
    loss: Literal["softmax", "logistic"] = "softmax"


@pytest.mark.parametrize(
    "name, right, wrong, words",
    [
        ("switch", [False], [0, "true", None], "true or false"),
        ("count", [None, 1, np.int64(3)], [0, 2.0, True, "2"], "a whole number from 1"),
        ("step", [2, 1e-9], [0, np.nan, np.inf, None], "a number above 0"),
        ("penalty", [None, 0.0], [-1e-9, np.nan], "a number from 0"),
        ("share", [0, 0.5], [0.51, "0.1"], "a number from 0 to 0.5"),
        ("loss", ["logistic"], ["hinge", 1], "softmax or logistic"),
    ],
)
def test_a_wrong_value_is_refused_by_name(name, right, wrong, words):
    for value in right:
        assert getattr(Settings(**{name: value}), name) is value
    for value in wrong:
        with pytest.raises(InputError, match=f"The setting {name} must be {words}, not"):
            Settings(**{name: value})
