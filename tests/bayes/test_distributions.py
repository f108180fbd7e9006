"""The guide's arithmetic, against SciPy."""

import jax
import numpy as np
import pytest
from housemates.models.persons.distributions import LogisticNormal, LogitBeta, stick_breaking
from housemates.models.persons.gamma import dirichlet_divergence, gamma_divergence, log_gamma_draw
from scipy import integrate, special, stats

SHAPES = np.array([0.001, 0.05, 0.5, 3.0, 400.0], np.float32)


@pytest.mark.parametrize(("steps", "error"), [(2, 0.005), (8, 0.001)])
def test_gamma_draws_and_their_slopes(steps, error):
    count = 200_000
    noise = np.random.default_rng(0).uniform(1e-7, 1 - 1e-7, (1 + steps, count, 1)).astype(np.float32)
    run = jax.jit(lambda noise: jax.jvp(lambda shape: log_gamma_draw(noise, shape), (SHAPES,), (SHAPES**0,)))
    for shape, draws, slopes in zip(SHAPES, *np.array(run(noise), float).transpose(0, 2, 1), strict=True):
        # 1.95 / √n is the Kolmogorov distance that exact draws pass once in a thousand.
        assert stats.kstest(draws, stats.loggamma(float(shape)).cdf).statistic < error + 1.95 / np.sqrt(count)
        # E log G is ψ(shape), so the mean slope is ψ′(shape).
        assert slopes.mean() == pytest.approx(
            special.polygamma(1, shape), rel=0.02, abs=4 * stats.sem(slopes)
        )


def test_the_dirichlet_divergence_and_its_gradient():
    def exact(prior, counts):
        after = prior + counts
        normalisers = [special.gammaln(each.sum()) - special.gammaln(each).sum() for each in (after, prior)]
        return (
            normalisers[0] - normalisers[1] + counts @ (special.digamma(after) - special.digamma(after.sum()))
        )

    point = np.array([[0.01, 0.3, 2.0, 0.05], [3.0, 0.001, 40.0, 0.4]])
    value, gradient = jax.jit(jax.value_and_grad(lambda each: dirichlet_divergence(*each)))(point)
    steps = 1e-7 * np.eye(8).reshape(8, 2, 4)
    slopes = [(exact(*(point + step)) - exact(*(point - step))) / 2e-7 for step in steps]
    assert value == pytest.approx(exact(*point), rel=1e-4)
    np.testing.assert_allclose(gradient.ravel(), slopes, rtol=1e-3, atol=1e-4)


def test_the_gamma_divergence():
    prior, after = stats.gamma(1.5, scale=1 / 0.2), stats.gamma(1.5 + 4, scale=1 / (0.2 + 3))
    exact = integrate.quad(lambda x: after.pdf(x) * (after.logpdf(x) - prior.logpdf(x)), 0, 30)[0]
    assert jax.jit(gamma_divergence)(1.5, 0.2, 4.0, 3.0) == pytest.approx(exact, rel=1e-4)


def test_the_logistic_normal_density():
    """The log ratios to the last weight are jointly normal."""
    loc, scale, value = np.array([0.3, -1.0, 0.5]), np.array([0.5, 2.0, 1.0]), np.array([0.2, 0.1, 0.7])
    ratios = stats.multivariate_normal(loc[:2] - loc[2], np.diag(scale[:2] ** 2) + scale[2] ** 2)
    exact = ratios.logpdf(np.log(value[:2] / value[2])) - np.log(value).sum()
    assert jax.jit(LogisticNormal(loc, scale).log_prob)(value) == pytest.approx(exact, rel=1e-5)


def test_the_logit_of_a_beta():
    prior, logits = LogitBeta(np.float32(0.8), np.float32(2.5)), np.linspace(-6, 6, 7)
    share, exact = special.expit(logits), stats.beta(0.8, 2.5)
    densities, draws = jax.jit(lambda key: (prior.log_prob(logits), prior.sample(key, (20_000,))))(
        jax.random.key(0)
    )
    np.testing.assert_allclose(densities, exact.logpdf(share) + np.log(share * (1 - share)), atol=1e-4)
    assert stats.kstest(special.expit(draws), exact.cdf).pvalue > 1e-3


def test_what_a_person_leaves_of_the_stick_has_no_floor():
    """Under a tiny concentration the logits are in the hundreds."""
    found = jax.jit(stick_breaking)(np.array([0.0, 300.0, 500.0]))
    np.testing.assert_allclose(found, np.log(0.5) - np.array([0, 0, 300, 800]), rtol=1e-6)
