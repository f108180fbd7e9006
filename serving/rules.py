"""What a list may hold, from the user's options. No pandas here, unless a file is read."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..data.errors import InputError
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN
from ..inference.fitted import Fitted

logger = logging.getLogger("housemates")

POOL = 5  # a diverse list is chosen from this many times as many items
SPARE = 4  # places beyond the list in an accelerator's shortlist


@dataclass(frozen=True, eq=False)
class Rules:
    """What a list may hold."""

    k: int = 10
    repeats: bool | None = None  # None follows the fit's policy
    banned: np.ndarray | None = None  # [item]
    diversity: float = 0.0
    new_to_person: bool = False  # a query for one person may list what only the others have had

    def __post_init__(self) -> None:
        if not isinstance(self.k, (int, Integral)) or self.k < 1:
            raise InputError(f"k must be a whole number from 1, not {self.k!r}.")
        if not 0 <= self.diversity <= 1:
            raise InputError(f"The diversity must lie between 0 and 1, not {self.diversity}.")

    @property
    def pool(self) -> int:
        """How many of the best items a list is chosen from."""
        return POOL * self.k if self.diversity else self.k

    @property
    def width(self) -> int:
        """The places in an accelerator's shortlist: a power of two, so that few sizes are compiled."""
        return 1 << int(self.pool + SPARE - 1).bit_length()


def rules_of(
    fit: Fitted,
    k: int = 10,
    repeats: bool | None = None,
    new_only: bool = False,
    allow: Any = None,
    deny: Any = None,
    diversity: float = 0.0,
) -> Rules:
    """Rules from the user's options."""
    if new_only and repeats:
        raise InputError("A list cannot both keep repeats and hold only new items. Ask for one of them.")
    banned = None
    if allow is not None or deny is not None:
        banned = np.full(len(fit.log.items), allow is not None)
        for name, ids, ban in (("allow", allow, False), ("deny", deny, True)):
            if ids is not None:
                codes = fit.log.items.codes(_ids(ids))
                banned[known := codes[codes != UNKNOWN]] = ban
                if unknown := len(codes) - len(known):
                    logger.warning(
                        f"The {name} list has {counted(unknown, 'item')} that the model has not seen."
                    )
        if np.count_nonzero(banned) == len(banned):
            raise InputError("The allow and deny lists leave none of the model's items to recommend.")
    return Rules(k, False if new_only else repeats, banned, diversity, new_only)


def _ids(ids: Any) -> Iterable[object]:
    if isinstance(ids, list | tuple | set):
        return ids
    from ..data.lists import read_ids

    return read_ids(ids)
