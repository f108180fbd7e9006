"""The formulas as Numba compiles them, against SciPy."""

import numba
import numpy as np
import pytest
from housemates.data.errors import InputError
from housemates.inference.gibbs.formulas import address_of
from housemates.models.kit import log, log_rising
from scipy.special import gammaln


@numba.njit
def both(starts, steps):
    found = np.empty((2, len(starts)))
    for at in range(len(starts)):
        found[0, at], found[1, at] = log(starts[at]), log_rising(starts[at], steps[at])
    return found


def test_the_quick_logarithm_is_as_close_as_it_says():
    x = np.geomspace(1e-40, 1e40, 20_001)
    np.testing.assert_allclose(both(x, x)[0], np.log(x), rtol=0, atol=2e-11)


@pytest.mark.parametrize("steps", [0, 1e-6, 0.02, 0.5, 1, 2, 37.3, 20_000])
def test_the_rising_factorial_is_as_close_as_it_says(steps):
    """A start of a million is that of the search, under which topics say nothing."""
    start = np.geomspace(1e-12, 1e6, 5001)
    found = both(start, np.full(len(start), float(steps)))[1]
    np.testing.assert_allclose(found, gammaln(start + steps) - gammaln(start), rtol=0, atol=3e-5)


def test_a_term_with_too_many_sums_is_refused_by_name():
    def moments(sums, amounts, base, prior):
        return sums[3]

    with pytest.raises(InputError, match="moments has 4 sums"):
        address_of(moments, 4)
