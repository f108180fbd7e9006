"""The dense part of ranking a large batch, on JAX's device: products, exclusions and the best few of a row.

Only shortlists come back. The host settles their order, so a list has the bits that it has alone.
"""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from .selection import Lists

CELLS = 1 << 27  # scores held at once: 512 MB
MOST_QUERIES = 2048
EXCLUSIONS = 1 << 17  # made by one call, so that their number never changes a shape
GROUP = 32  # items that are passed over together if the best of them is not good enough


class Accelerator:
    """Shortlists from a catalogue of `items`. A topic model's table stays on the device."""

    def __init__(self, items: int, topic_table: np.ndarray | None) -> None:
        self.items, self.topic_table = items, jax.device_put(topic_table)
        self.rows = int(np.clip(CELLS // items, 1, MOST_QUERIES))

    def products(self, mixture: np.ndarray) -> Iterator[tuple[np.ndarray, jax.Array]]:
        """A topic model's scores for up to `rows` queries, in the form that `JaxScorer.blocks` gives."""
        filled = np.pad(mixture, ((0, self.rows - len(mixture)), (0, 0)))
        yield np.arange(len(mixture)), _product(filled, self.topic_table)

    def shortlists(
        self,
        scores: jax.Array,
        forbidden: list[tuple[np.ndarray, np.ndarray]],
        banned: np.ndarray | None,
        width: int,
    ) -> Lists:
        """Each row's best `width` items, in the catalogue's order. `scores` is used up.

        `forbidden` has rows and items, and `banned` is a mask of items. Ties may go either way.
        """
        for row, item in forbidden:
            cells = (row * self.items + item).astype(np.int32)
            cells = np.pad(cells, (0, -len(cells) % EXCLUSIONS), constant_values=scores.size)
            for some in cells.reshape(-1, EXCLUSIONS):
                scores = _exclude(scores, some)
        items, values = jax.device_get(_best(scores, banned, width))
        order = items.argsort(axis=1)
        return np.take_along_axis(items, order, 1), np.take_along_axis(values, order, 1)


@jax.jit
def _product(mixture: jax.Array, table: jax.Array) -> jax.Array:
    return jnp.matmul(mixture, table, precision="highest")


@partial(jax.jit, donate_argnums=0)
def _exclude(scores: jax.Array, cells: jax.Array) -> jax.Array:
    return scores.ravel().at[cells].set(-jnp.inf, mode="drop").reshape(scores.shape)


@partial(jax.jit, static_argnums=2)
def _best(scores: jax.Array, banned: jax.Array | None, width: int) -> tuple[jax.Array, jax.Array]:
    rows, items = scores.shape
    if banned is not None:
        scores = jnp.where(banned, -jnp.inf, scores)
    if items < 2 * width * GROUP:
        values, best = jax.lax.top_k(scores, width)
        return best, values
    # `top_k` may sort a whole row. The best items lie in the groups with the best maxima, which are few.
    grouped = jnp.pad(scores, ((0, 0), (0, -items % GROUP)), constant_values=-jnp.inf).reshape(
        rows, -1, GROUP
    )
    groups = jax.lax.top_k(grouped.max(2), width)[1]
    offered = (groups[..., None] * GROUP + jnp.arange(GROUP)).reshape(rows, -1)
    scores = jnp.take_along_axis(scores, offered, 1, mode="fill", fill_value=-jnp.inf)
    values, best = jax.lax.top_k(scores, width)
    return jnp.take_along_axis(offered, best, 1), values
