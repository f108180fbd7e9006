"""The blend's score, against a direct evaluation."""

import jax
import numpy as np
from housemates.models.ranking.blend import attention, network
from scipy.special import softmax

SIZE, HEADS = 4, 2


def test_attention_is_the_papers_sum_and_ignores_padding_and_order():
    rng = np.random.default_rng(0)
    to_query, to_key, to_value = rng.normal(size=(3, HEADS, SIZE, 3))
    to_output = rng.normal(size=(HEADS, 3, SIZE))
    offered, basket, who = rng.normal(size=(5, SIZE)), rng.normal(size=(3, SIZE)), rng.normal(size=SIZE)
    expected = []
    for candidate in offered:
        heads = [
            softmax(basket @ to_key[head] @ (candidate @ to_query[head])) @ basket @ to_value[head]
            for head in range(HEADS)
        ]
        summary = np.concatenate(heads) @ np.concatenate(to_output)
        expected.append(candidate @ who + candidate @ summary + who @ summary)
    weights = {"keys": np.hstack(to_key @ to_query.swapaxes(1, 2)), "values": np.hstack(to_value @ to_output)}
    slots = np.array([[0, 1, 2, -1], [-1, 2, 0, 1], [-1, -1, -1, -1]])
    found = attention(weights, np.stack([offered] * 3), basket[slots], slots >= 0, np.tile(who, (3, 1, 1)))
    np.testing.assert_allclose(found, [expected, expected, offered @ who], rtol=1e-6)


def test_the_network_scores_alike_in_training_and_in_queries():
    rng = np.random.default_rng(0)
    shapes = {"first": (6, 5), "first_bias": 5, "second": (5, 3), "second_bias": 3, "last": 3}
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs = rng.standard_normal((2, 7, 6), np.float32)
    np.testing.assert_allclose(jax.jit(network)(weights, inputs), network(weights, inputs), atol=1e-4)
