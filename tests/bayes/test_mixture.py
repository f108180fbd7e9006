"""An accelerator sums over persons by associative scans, and a CPU by a loop."""

import jax
import numpy as np
from housemates.models.persons import mixture
from housemates.models.persons.batch import Batch


def test_the_scans_agree_with_the_loop(monkeypatch):
    rng, shape, persons = np.random.default_rng(0), (4, 16), 3
    present = np.arange(shape[1]) < np.array([16, 11, 1, 16])[:, None]
    link = np.where(present, rng.choice([0, 0.5, 0.999], shape), 1).astype(np.float32)
    link[[0, 2, 3], 0] = 0  # the first account fills two rows
    batch = Batch(None, present, {}, {}, {}, None, link, None, None, 3, persons, 1, 1)
    scores = rng.normal(0, 3, (*shape, persons)).astype(np.float32)
    scores[0, 3, 1:] = scores[0, 4, :2] = -1e30  # neighbours anchored to different persons
    scores[~present] = 0

    def answers(parallel):
        def run(scores):
            summed = jax.value_and_grad(lambda each: mixture._sum_out(batch, each)[::-1], has_aux=True)
            (likelihood, beliefs), gradient = summed(scores)
            return likelihood, beliefs, gradient, mixture.draw_persons(jax.random.key(0), batch, beliefs)

        monkeypatch.setattr(mixture, "_in_parallel", lambda: parallel)
        return jax.jit(run)(scores)

    for looped, scanned in zip(answers(False), answers(True), strict=True):
        assert np.isfinite(looped).all()
        np.testing.assert_allclose(scanned, looped, rtol=1e-4, atol=1e-5)
