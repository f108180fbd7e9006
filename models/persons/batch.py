"""Whole accounts laid out for a NumPyro declaration."""

from dataclasses import dataclass, field
from typing import Any

import jax


def _size() -> Any:
    return field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batch:
    """Events in rows of equal width. An account fills as many rows as it needs, and shares none.

    So an account is padded by less than a row, however long the longest is, and a row's events meet
    their account's persons in one small matrix product.
    """

    account: Any  # [row, 1], counted within the batch
    present: Any  # [row, slot]: False for padding
    values: dict[str, Any]  # [row, slot] for `item`, `time` and so on; empty to simulate them
    accounts: int = _size()
    persons: int = _size()  # the truncation
    topics: int = _size()
    items: int = _size()
