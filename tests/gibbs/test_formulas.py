"""The formulas as they are compiled for the CPU, against SciPy."""

import numpy as np
import pytest
from housemates.data.errors import InputError
from housemates.inference.gibbs.formulas import Marginal
from housemates.models.kit import log, log_rising
from scipy.special import gammaln


def logarithm(sums, amounts, base, prior):
    return log(base)


def rising(sums, amounts, base, prior):
    return log_rising(base, amounts[0])


def each_of(predictive, bases, amount=0.0):
    return [Marginal(predictive, np.array([[amount]]), base)([]) for base in bases]


def test_the_quick_logarithm_is_as_close_as_it_says():
    x = np.geomspace(1e-40, 1e40, 2001)
    np.testing.assert_allclose(each_of(logarithm, x), np.log(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("steps", [0, 1e-6, 0.02, 0.5, 1, 2, 37.3, 20_000])
def test_the_rising_factorial_is_as_close_as_it_says(steps):
    """A start of a million is that of the search, under which topics say nothing."""
    start = np.geomspace(1e-12, 1e6, 501)
    exact = gammaln(start + steps) - gammaln(start)
    np.testing.assert_allclose(each_of(rising, start, steps), exact, rtol=1e-12, atol=2e-8)


def test_every_operator_means_what_it_does_in_numpy():
    def formula(sums, amounts, base, prior):
        x, y = amounts[0], amounts[1]
        compared = (x < y) * 1 + 2 * (x <= 1) + 4 * (x > y) + 8 * (x >= 1) + 16 * (x == 1) + 32 * (y != 2)
        return compared + abs(-x - 3) ** 1.5 / base + (np.float64(2) - y) / (1 + 1 / prior[1]) + sums[1]

    rng = np.random.default_rng(0)
    sums, base, times = rng.integers(3, size=(2, 21)).astype(float), rng.random(21) + 1, rng.random(21)
    expected = formula([0, 0], sums, base, [1, 3.0]) @ times
    assert Marginal(formula, sums, base, times)([1, 3.0]) == pytest.approx(expected, rel=1e-12)


def test_a_formula_that_cannot_be_compiled_is_refused_by_name():
    def moments(sums, amounts, base, prior):
        return sums[3]

    def branching(sums, amounts, base, prior):
        return base if amounts[0] > 0 else 0

    with pytest.raises(InputError, match="moments has 4 sums"):
        Marginal(moments, np.ones((4, 1)), 1)
    with pytest.raises(InputError, match=r"cannot compile branching: .* multiply by a comparison"):
        Marginal(branching, np.ones((1, 1)), 1)
