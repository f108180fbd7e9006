"""Whether lists may hold the items that an account has had."""

import logging

import numpy as np

from ..data.building import group_codes
from ..data.events import EventLog
from ..data.vocabulary import UNKNOWN

logger = logging.getLogger("housemates")

COMMON_REPEATS = 0.03  # from this share of repeats, lists keep the items that an account has had


def repeat_share(log: EventLog) -> float:
    """The share of events in which an account goes back to an item. Duplicate rows are not repeats."""
    known = log.take(log.account != UNKNOWN) if log.starts[0] else log
    if not len(known):
        return 0.0
    occasion = known.time if known.time is not None else known.visit
    pairs = np.sort(known.account.astype(np.int64) * len(log.items) + known.item)
    distinct = np.count_nonzero(pairs[1:] != pairs[:-1]) + 1
    occasions = (
        len(known) if occasion is None else group_codes([known.account, occasion, known.item]).max() + 1
    )
    return float(1 - distinct / occasions)


def repeat_policy(log: EventLog, asked: bool | None) -> bool:
    """Whether to keep repeats: as asked, or else as the log suggests."""
    if not len(log.accounts):
        return bool(asked)
    if asked is None and len(log.accounts) == 1 and not log.starts[0]:
        logger.info("The log has one account, which has had every item, so lists hold items that it has had.")
        return True
    share = repeat_share(log)
    keeps = share >= COMMON_REPEATS if asked is None else asked
    outcome = "may hold" if keeps else "leave out"
    cause = f" (--repeats {'drop' if keeps else 'keep'} changes that)" if asked is None else ", as asked"
    logger.info(f"{share:.1%} of events are repeats. Lists {outcome} items that the account has had{cause}.")
    return keeps
