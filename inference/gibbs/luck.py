"""Random numbers that are a function of a key, by SplitMix64 (Steele, Lea and Flood), in NumPy or Numba.

An account's key comes from its id, so its luck does not depend on which others are sampled beside it.
"""

from typing import Any, cast

import numpy as np
from numba.extending import register_jitable
from pandas.util import hash_array

from ...data.vocabulary import Vocabulary
from ...models.persons.groups import places

STRIDE = np.uint64(0x9E3779B97F4A7C15)  # from one key of a stream to the next


def keys_of(accounts: Vocabulary) -> np.ndarray:
    return cast(Any, hash_array)(np.asarray(accounts.ids, object), categorize=False)


def new_seed(rng: np.random.Generator) -> np.uint64:
    return rng.integers(2**64, dtype=np.uint64)


@register_jitable(forceinline=True)
def mixed(key: Any) -> Any:
    """64 random bits."""
    bits = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@register_jitable(forceinline=True)
def uniform_at(key: Any) -> Any:
    """Strictly between 0 and 1."""
    return (np.int64(mixed(key) >> np.uint64(12)) + 0.5) * 2.0**-52


def uniforms(keys: np.ndarray, account: np.ndarray) -> np.ndarray:
    """One for each row, from the key of its `account`, which is sorted, and its place there."""
    return uniform_at(keys[account] + places(account).astype(np.uint64) * STRIDE)
