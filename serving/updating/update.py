"""`update`: new events, accounts and items in, forgotten accounts out."""

import logging
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ...data.asking import only_account
from ...data.catalogue import with_catalogue
from ...data.errors import InputError
from ...data.events import EventLog
from ...data.joining import Settled, forget, join_and_settle
from ...data.options import ReadOptions
from ...data.summary import counted
from ...data.vocabulary import one_or_many
from ...inference.configuration import READING, unknown_name
from ...inference.fitted import Fitted
from ...inference.intake import take_in, take_in_catalogue
from ...models.scorer import Arrays
from ..scorers import scorer_module
from .folding import fold_in
from .recoding import recode, without_events

logger = logging.getLogger("housemates")
AnyFit = TypeVar("AnyFit", bound=Fitted)


def update(fit: AnyFit, events: Any, accounts: Any, catalogue: Any, reading: dict[str, Any]) -> AnyFit:
    """The fit with `events` and a `catalogue` added and then `accounts` forgotten."""
    accounts = [] if accounts is None else one_or_many(accounts)
    if events is None and catalogue is None and not accounts:
        raise InputError("There is nothing to update. Give new events, a catalogue, or accounts to forget.")
    for name in reading.keys() - READING:
        raise unknown_name("reading option", name, READING)
    log, arrays = fit.log, fit.arrays
    change = dict.fromkeys(
        ("events", "accounts", "items", "repeated", "returned", "forgotten_accounts", "forgotten_events"), 0
    )
    if events is not None:
        options = ReadOptions(**reading, keep_anonymous=fit.traits.baskets, keep_returns=True)
        new = take_in(events, options, like=log)
        _require_accounts(fit, new)
        settled = join_and_settle(log, new)
        joined, change["returned"] = settled.joined, len(log) - len(settled.remaining)
        _tell_of_returns(settled, change["returned"])
        if change["returned"] and fit.traits.persons:
            arrays = without_events(log, settled.remaining, arrays, settled.kept)
        log = settled.remaining
        added = len(joined.log) - len(log)
        change |= {
            "events": added,
            "accounts": joined.new_accounts,
            "items": joined.new_items,
            "repeated": joined.repeated,
        }
        logger.info(
            f"Added {counted(added, 'event')}, {counted(joined.new_accounts, 'new account')} and "
            f"{counted(joined.new_items, 'new item')}. Already in the model: {joined.repeated:,}."
        )
        if added and fit.traits.persons:
            arrays = recode(log, joined.log, arrays, np.arange(len(log)), joined.old_events)
            rng, anchors = np.random.default_rng(fit.seed), joined.log.person if fit.anchored else None
            arrays = fold_in(joined.log, arrays, joined.added, fit.settings, rng, anchors)
            logger.info(f"New persons: {len(arrays['person_number']) - len(fit.arrays['person_number']):,}.")
        log = joined.log if added else replace(log, returns=joined.log.returns)
    if accounts:
        before, (log, kept) = log, forget(log, accounts)
        gone = len(before.accounts) - len(log.accounts), len(before) - len(log)
        change["forgotten_accounts"], change["forgotten_events"] = gone
        logger.info(f"Forgot {counted(gone[0], 'account')} and {counted(gone[1], 'event')}.")
        if fit.traits.persons:
            arrays = without_events(before, log, arrays, kept)
    if catalogue is None and not (change["events"] or change["returned"] or change["forgotten_events"]):
        return replace(fit, log=replace(fit.log, returns=log.returns), updates=[*fit.updates, change])
    # Joining and forgetting keep only the items that have events.
    offered = fit.log.catalogue
    if catalogue is not None:
        offered = take_in_catalogue(catalogue, replace(log, catalogue=offered), fit.model)
    if offered is not None:
        before, log, every = log, with_catalogue(log, offered), np.arange(len(log))
        if fit.traits.persons:
            arrays = recode(before, log, arrays, every, every)
    if fit.held_out is not None:
        # They may now have been seen, or may belong to an account that is forgotten.
        logger.warning(f"Dropped the {counted(len(fit.held_out), 'event')} set aside for `compare`.")
    return replace(
        fit, log=log, arrays=_refresh(fit, log, arrays), held_out=None, updates=[*fit.updates, change]
    )


def _tell_of_returns(settled: Settled, cancelled: int) -> None:
    if settled.returns:
        logger.info(f"Took in {counted(settled.returns, 'return')}. Earlier events cancelled: {cancelled:,}.")
    if settled.unsure:
        logger.warning(
            f"{counted(settled.unsure, 'return')} may undo purchases whose quantities the model does not "
            "have, and those purchases stay. To settle them, fit again on the whole log."
        )


def _require_accounts(fit: Fitted, new: EventLog) -> None:
    """Events with no account column would be nobody's, or would make up an account."""
    anonymous = not len(new.accounts) and not fit.traits.baskets
    made_up = len(fit.log.accounts) and only_account(new) and only_account(new) not in fit.log.accounts.ids
    if anonymous or made_up:
        raise InputError(
            "The new events have no accounts, and the model's have. Name them with --account-column."
        )


def _refresh(fit: Fitted, log: EventLog, arrays: Arrays) -> Arrays:
    module = scorer_module(fit.traits)
    if fit.method == "direct":
        return module.learn(log, module.Settings(**fit.settings))
    return module.refresh(fit.log, log, arrays, fit.settings) if hasattr(module, "refresh") else arrays
