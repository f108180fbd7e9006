"""`update`: new events, accounts and items in, forgotten accounts out."""

import logging
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ...data.asking import only_account
from ...data.catalogue import with_catalogue
from ...data.errors import InputError
from ...data.events import UNDONE_ROWS, EventLog
from ...data.joining import Settled, forget, join_and_settle
from ...data.options import ReadOptions
from ...data.summary import counted
from ...data.vocabulary import UNKNOWN, one_or_many
from ...inference.fitted import Fitted
from ...inference.intake import reading_options, take_in, take_in_catalogue
from ...inference.posterior import Posterior
from ...models.catalog import resolve
from ...models.persons.evidence import Evidence
from ...models.persons.own import edits_of
from ...models.scorer import Arrays
from ..population import without_accounts
from ..scorers import scorer_module
from .recoding import recode, without_events
from .relabelling import relabel

logger = logging.getLogger("housemates")
AnyFit = TypeVar("AnyFit", bound=Fitted)
GROWTH = 1.25  # each time that the log grows by this, the gaps within its sittings are learned again
CHANGES = ("events", "accounts", "items", "repeated", "returned", "forgotten_accounts", "forgotten_events")


def update(
    fit: AnyFit, events: Any, accounts: Any, catalogue: Any, reading: dict[str, Any], forget_all: bool
) -> AnyFit:
    """The fit with `events` and a `catalogue` added and then `accounts`, or all, forgotten."""
    accounts = [] if accounts is None else one_or_many(accounts)
    options = reading_options(reading, keep_anonymous=fit.traits.baskets, keep_returns=True)
    changes = events is not None or catalogue is not None or bool(accounts)
    if not (changes or forget_all):
        raise InputError("There is nothing to update. Give new events, a catalogue, or accounts to forget.")
    if fit.traits.persons or forget_all:
        fit.require_persons("a model that holds no account")
    if changes:
        fit = _changed(fit, events, accounts, catalogue, options)
    if not forget_all:
        return fit
    gone = {"forgotten_accounts": len(fit.log.accounts), "forgotten_events": len(fit.log)}
    logger.info(f"Forgot {counted(len(fit.log.accounts), 'account')} and {counted(len(fit.log), 'event')}.")
    return replace(without_accounts(fit), updates=[*fit.updates, dict.fromkeys(CHANGES, 0) | gone])


def _changed(
    fit: AnyFit, events: Any, accounts: list[object], catalogue: Any, options: ReadOptions
) -> AnyFit:
    log, posterior = fit.log, fit.person_posterior
    change = dict.fromkeys(CHANGES, 0)
    if events is not None:
        new = take_in(events, options, like=log)
        _require_accounts(fit, new)
        settled = join_and_settle(log, new)
        joined, change["returned"] = settled.joined, len(log) - len(settled.remaining)
        _tell_of_returns(settled, len(new.source.get(UNDONE_ROWS, ())), change["returned"])
        if change["returned"] and posterior:
            posterior = without_events(log, settled.remaining, posterior, settled.kept)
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
        # A site of cells is kept in the order of its account's cells, which a return may thin.
        if posterior and (added or (change["returned"] and edits_of(posterior.evidence).of_cells)):
            source = np.full(len(joined.log), UNKNOWN)
            source[joined.old_events] = np.arange(len(log))
            fit, posterior = _with_persons(
                fit, joined.log, recode(log, joined.log, posterior, source), joined.added
            )
        log = joined.log if added else replace(log, returns=joined.log.returns)
    if accounts:
        before, (log, kept) = log, forget(log, accounts)
        gone = len(before.accounts) - len(log.accounts), len(before) - len(log)
        change["forgotten_accounts"], change["forgotten_events"] = gone
        logger.info(f"Forgot {counted(gone[0], 'account')} and {counted(gone[1], 'event')}.")
        if posterior:
            posterior = without_events(before, log, posterior, kept)
    if catalogue is None and not (change["events"] or change["returned"] or change["forgotten_events"]):
        return replace(fit, log=replace(fit.log, returns=log.returns), updates=[*fit.updates, change])
    # Joining and forgetting keep only the items that have events.
    offered = fit.log.catalogue
    if catalogue is not None:
        offered = take_in_catalogue(catalogue, replace(log, catalogue=offered), fit.model)
    if offered is not None:
        before, log = log, with_catalogue(log, offered)
        if posterior:
            posterior = recode(before, log, posterior, np.arange(len(log)))
    if fit.held_out is not None:
        # They may now have been seen, or may belong to an account that is forgotten.
        logger.warning(f"Dropped the {counted(len(fit.held_out), 'event')} set aside for `compare`.")
    learned = {"arrays": _refresh(fit, log, posterior), "person_posterior": posterior}
    return replace(fit, log=log, **learned, held_out=None, updates=[*fit.updates, change])


def _tell_of_returns(settled: Settled, undone: int, cancelled: int) -> None:
    taken = [counted(settled.returns, "return")] * bool(settled.returns)
    taken += [f"{counted(undone, 'row')} of cancelled or refunded orders"] * bool(undone)
    if taken:
        logger.info(f"Took in {' and '.join(taken)}. Earlier events cancelled: {cancelled:,}.")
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


def _with_persons(
    fit: AnyFit, log: EventLog, posterior: Posterior, added: np.ndarray
) -> tuple[AnyFit, Posterior]:
    """The fit, and `posterior`, in `log`'s codes, with the persons of the events at the mask `added`."""
    posterior.evidence.require_code("an update")
    sizes = np.floor(np.log([len(fit.log), len(log)]) / np.log(GROWTH))
    if posterior.evidence.sittings and fit.model_file is None and sizes[1] > sizes[0]:
        module = resolve(fit.traits.module)
        relearned = module.evidence(log, module.Settings(**fit.settings))
        posterior = replace(posterior, evidence=_with_gaps(posterior.evidence, relearned))
    anchors = fit.anchors_in(log)
    if edits_of(posterior.evidence).likelihood:
        from .refitting import refit

        return refit(fit, log, posterior, added, anchors)
    most = fit.settings["persons"] if fit.method == "em" else None
    posterior = relabel(log, posterior, added, fit.seed, anchors, most, fit.settings.get("split_merge", True))
    logger.info(f"Persons: {len(posterior.labelling.number):,}, from {len(fit.labelling.number):,}.")
    return fit, posterior


def _with_gaps(evidence: Evidence, relearned: Evidence) -> Evidence:
    """Only the sittings' gaps are taken over. The kind of log stays that which the fit's draws assume."""
    ours, theirs = evidence.sittings, relearned.sittings
    kinds = [
        [each.ties, *((part.name, part.power) for part in each.components)] for each in (evidence, relearned)
    ]
    if kinds[0] != kinds[1]:
        logger.warning(
            "A new fit would weigh this log's evidence otherwise, now that it has grown. The model goes on "
            "as it was fitted. To change that, fit the whole log with --start-from."
        )
    if ours is None or theirs is None or replace(theirs, chances=ours.chances) != ours:
        return evidence
    return replace(evidence, sittings=theirs)


def _refresh(fit: Fitted, log: EventLog, posterior: Posterior | None) -> Arrays:
    """All that is learned but the persons, for the changed `log`."""
    module = scorer_module(fit.traits)
    if fit.method == "direct":
        return module.learn(log, module.Settings(**fit.settings))
    if fit.traits.ranking_stage:
        return fit.arrays | module.count_all(log, posterior, fit.settings)
    return fit.arrays if posterior else module.refresh(fit.log, log, fit.arrays, fit.settings)
