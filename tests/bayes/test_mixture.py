"""The sum over who made each unit, against enumeration."""

from itertools import product

import jax
import numpy as np
import pytest
from housemates.inference.variational.compiling import compiled
from housemates.models.persons.batch import Batch, TiedPairs
from housemates.models.persons.mixture import draw_persons, events
from numpyro import handlers
from scipy import special, stats

UNITS, PERSONS = 5, 3
LABELS = np.array(list(product(range(PERSONS), repeat=UNITS)))
PAIRS, FREE = np.array([(0, 1), (1, 2), (0, 2), (2, 3), (3, 4)]).T, np.full(UNITS, -1)
UNUSED = dict.fromkeys(["tables", "rows", "components", "accounts", "items"])


def _summed(scores, ties, known):
    """The likelihood and the beliefs. One more unit is padding."""
    present, known = np.arange(UNITS + 1) < UNITS, jax.numpy.append(known, -1)
    batch = Batch(ties=ties, present=present, known=known, start=known.clip(0), persons=PERSONS, **UNUSED)
    trace = handlers.trace(events).get_trace(batch, jax.numpy.pad(scores, ((0, 1), (0, 0))))
    return trace["events"]["fn"].log_factor, trace["beliefs"]["value"][:UNITS]


summed = compiled(_summed, brief=True)


def problem(seed, strength):
    """Scores, ties, and the log density of each labelling."""
    rng = np.random.default_rng(seed)
    scores, odds = rng.normal(0, 2, (UNITS, PERSONS)), strength * rng.normal(0.5, 1, PAIRS.shape[1])
    kept = slice(None if strength else 0)
    ties = TiedPairs(PAIRS.ravel()[kept], PAIRS[::-1].ravel()[kept], np.tile(odds, 2)[kept])
    return scores, ties, scores[np.arange(UNITS), LABELS].sum(1) + np.equal(*LABELS.T[PAIRS]).T @ odds


@pytest.mark.parametrize("known", [FREE, np.array([2, -1, -1, 0, -1])])
def test_without_ties_the_sum_is_exact(known):
    scores, ties, density = problem(0, 0)
    allowed = ((known < 0) | (known == LABELS)).all(1)
    likelihood, beliefs = summed(scores, ties, known)
    assert likelihood == pytest.approx(special.logsumexp(density[allowed]), abs=1e-4)
    exact = np.tensordot(special.softmax(density[allowed]), np.eye(PERSONS)[LABELS[allowed]], 1)
    np.testing.assert_allclose(beliefs, exact, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("strength", "gap"), [(0.2, 0.03), (2.0, np.inf)])
def test_with_ties_it_is_the_bound_of_its_beliefs_and_close_where_they_are_weak(seed, strength, gap):
    scores, ties, density = problem(seed, strength)
    likelihood, beliefs = jax.device_get(summed(scores, ties, FREE))
    chances = beliefs[np.arange(UNITS), LABELS].prod(1, dtype=float)
    assert likelihood == pytest.approx(chances @ density + stats.entropy(chances), abs=1e-4)
    assert 0 <= special.logsumexp(density) - likelihood < gap


def test_persons_are_drawn_by_their_beliefs():
    beliefs, draws = np.array([0.2, 0, 0.7, 0.1, 0], np.float32), 20_000
    counts = np.bincount(
        compiled(draw_persons, True)(jax.random.key(0), np.tile(beliefs, (draws, 1))), minlength=5
    )
    assert not counts[beliefs == 0].any()
    assert stats.chisquare(counts[beliefs > 0], [4000, 14_000, 2000]).pvalue > 1e-3
