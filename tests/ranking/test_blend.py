"""The blend's score against a direct evaluation, and its training against differences and Optax."""

import numpy as np
import optax
from housemates.inference.training.blend import Plan, first_weights
from housemates.inference.training.gradients import STACK, AdamW, Baskets, Batch, loss_and_gradient
from housemates.models.ranking.blend import attention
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
    np.testing.assert_allclose(found[0], [expected, expected, offered @ who], rtol=1e-6)


def test_the_gradient_is_the_slope_of_the_loss_in_every_weight():
    rng, count, places, slots, signals, topics = np.random.default_rng(0), 2 * STACK, 5, 3, 6, 7
    shapes = first_weights(Plan(places, 1, 0.1, HEADS, SIZE), signals, topics, rng)
    weights = {name: rng.normal(0, 0.3, each.shape) for name, each in shapes.items()}
    offered, held, taste = (rng.normal(size=(count, rows, topics)) for rows in (places, slots, 1))
    baskets = Baskets(offered, held, rng.random((count, slots)) < 0.5, taste)
    chances, offsets = rng.random((2, count, places))
    batch = Batch(chances, rng.normal(size=(count, places, signals)), offsets, baskets)
    gradient = loss_and_gradient(weights, batch)[1]
    for name, each in weights.items():
        step = rng.normal(0, 1e-7, each.shape)
        up, down = (loss_and_gradient(weights | {name: at}, batch)[0] for at in (each + step, each - step))
        np.testing.assert_allclose((gradient[name] * step).sum(), (up - down) / 2, rtol=1e-5, err_msg=name)


def test_adamw_takes_the_steps_of_optax():
    start, *slopes = ({"x": each} for each in np.random.default_rng(0).standard_normal((4, 5), np.float32))
    optimiser, zeros = optax.adamw(0.1, weight_decay=0.5), {"x": np.zeros(5, np.float32)}
    ours, our_state, theirs, their_state = start, AdamW(0, zeros, zeros), start, optimiser.init(start)
    for slope in slopes:
        ours, our_state = our_state.step(ours, slope, 0.1, 0.5)
        updates, their_state = optimiser.update(slope, their_state, theirs)
        theirs = optax.apply_updates(theirs, updates)
    np.testing.assert_allclose(ours["x"], theirs["x"], atol=1e-5)
