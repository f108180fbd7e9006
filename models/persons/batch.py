"""Whole accounts laid out for a NumPyro declaration."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax


class Cells(NamedTuple):
    """The items that persons may return to: each account's own, then one cell for all the rest."""

    account: Any  # [cell], sorted; padding belongs to an account past the last
    item: Any  # [cell]
    base: Any  # [cell]: popularity, which sums to 1 in each account
    of_event: Any  # [row, slot]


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
    values: dict[str, Any]  # [row, slot] for `item`, `time` and each cue; empty to simulate them
    shown: dict[str, Any]  # [row, slot]: which events draw their `person`, their `time` and each cue
    cues: dict[str, Any]  # [bin]: the population's shares
    opener: Any  # [row, slot]: the flat index of the visit's first event; None if no visit is certain
    link: Any  # [row, slot]: as in `Observed`, and 1 for padding; None if no visit is uncertain
    cells: Cells | None
    known: Any  # [row, slot]: an anchored event's person, and -1 for the others; None without anchors
    accounts: int = _size()
    persons: int = _size()  # the truncation
    topics: int = _size()
    items: int = _size()
