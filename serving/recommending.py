"""Queries in the user's own ids, and the tables that answer them."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..data.asking import Asked, one_query, read_queries
from ..data.errors import InputError
from ..data.lists import read_ids, read_titles
from ..data.queries import Queries
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN, one_or_many
from ..inference.fitted import Fitted
from ..models.persons.groups import owners
from .ranking import Ranker, Rules, take_queries

logger = logging.getLogger("housemates")
ROWS_AT_ONCE = 500_000


def ask(
    fit: Fitted,
    account: Any = None,
    at: Any = None,
    items: Iterable[object] | str = (),
    person: int | None = None,
    device: object = None,
    queries: Any = None,
    cues: Mapping[str, object] | None = None,
) -> Asked:
    """Read one query, a table of them or, given neither an account nor items, one for every account."""
    items = one_or_many(items)
    if queries is None and hasattr(account, "columns"):
        account, queries = None, account
    if queries is not None:
        if items or any(each is not None for each in (account, at, person, device, cues)):
            raise InputError("A table of queries brings its own accounts, times, items, persons and cues.")
        asked = read_queries(queries, fit.log)
    elif isinstance(account, Iterable) and not isinstance(account, str):
        named = read_queries(pd.DataFrame({"account": list(account)}), fit.log)
        like = one_query(fit.log, None, at, items, person, device, cues)
        asked = _for_accounts(named.accounts, named.queries.account, like, named.notes)
    elif account is None and not items and len(fit.log.accounts):
        codes = np.arange(len(fit.log.accounts), dtype=np.int32)
        asked = _for_accounts(
            fit.log.accounts.labels(codes), codes, one_query(fit.log, None, at, (), person, device, cues), []
        )
    else:
        asked = one_query(fit.log, account, at, items, person, device, cues)
    for note in asked.notes:
        logger.warning(note)
    return replace(asked, queries=_with_labels(fit, asked.queries))


def _for_accounts(accounts: np.ndarray, codes: np.ndarray, like: Asked, notes: list[str]) -> Asked:
    """The one query in `like`, for each of `accounts`."""
    each = replace(take_queries(like.queries, np.zeros(len(codes), int)), account=codes)
    return Asked(each, np.arange(len(codes)), accounts, [*notes, *like.notes])


def _with_labels(fit: Fitted, queries: Queries) -> Queries:
    """Turn the numbers by which users know persons into labels."""
    if queries.person.max(initial=UNKNOWN) == UNKNOWN:
        return queries
    fit.require_persons("a list for one person")
    starts, numbers = fit.arrays["person_starts"], fit.arrays["person_number"]
    named = np.flatnonzero((queries.person != UNKNOWN) & (queries.account != UNKNOWN))
    account = queries.account[named].astype(np.int64)
    keys, wanted = owners(starts) << 32 | numbers, account << 32 | queries.person[named] + 1
    found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    for miss in np.flatnonzero(keys[found] != wanted)[:1]:
        there = ", ".join(map(str, numbers[starts[account[miss]] : starts[account[miss] + 1]]))
        raise InputError(
            f"Account {fit.log.accounts.ids[account[miss]]!r} has no person "
            f"{queries.person[named[miss]] + 1}. It has {there}; `people` describes them."
        )
    labels = np.full(len(queries), UNKNOWN, np.int32)
    labels[named] = found - starts[account]
    return replace(queries, person=labels)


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
                codes = fit.log.items.codes(read_ids(ids))
                banned[codes[codes != UNKNOWN]] = ban
                if unknown := int((codes == UNKNOWN).sum()):
                    logger.warning(
                        f"The {name} list has {counted(unknown, 'item')} that the model has not seen."
                    )
        if banned.all():
            raise InputError("The allow and deny lists leave none of the model's items to recommend.")
    return Rules(k, False if new_only else repeats, banned, diversity)


def list_tables(
    ranker: Ranker,
    asked: Asked,
    rules: Rules,
    per_person: bool = False,
    explain: bool = False,
    titles: Any = None,
) -> Iterator[pd.DataFrame]:
    """The table of `recommend`, in parts of a bounded size. There is always at least one."""
    fit, queries, source = ranker.fit, asked.queries, np.arange(len(asked.queries))
    if per_person:
        fit.require_persons("a list for each person")
        queries, source = ranker.for_each_person(queries, np.ones(len(queries), bool))
    names = None if titles is None else read_titles(titles, fit.log)
    with_person, short = per_person or bool((queries.person != UNKNOWN).any()), 0
    step = max(min(ROWS_AT_ONCE // rules.k, ranker.at_once if explain else ROWS_AT_ONCE), 1)
    for first in range(0, max(len(queries), 1), step):
        part = queries.between(first, first + step)
        items, scores = ranker.rank(part, rules)
        query, rank = np.nonzero(items != UNKNOWN)
        short += int((np.bincount(query, minlength=len(part)) < rules.k).sum())
        listed, asker = items[query, rank], source[first + query]
        columns: dict[str, Any] = {"query": asked.ids[asker], "account": asked.accounts[asker]}
        if with_person:
            label = np.maximum(part.person, 0) if per_person else part.person
            columns["person"] = person_numbers(fit, part.account[query], label[query])
        columns |= {"rank": rank + 1, "item": fit.log.items.labels(listed), "score": scores[query, rank]}
        columns["known_account"] = part.account[query] != UNKNOWN
        if names is not None:
            columns["title"] = names[listed]
        if explain:
            reasons = ranker.scorer.reasons(part, np.maximum(items, 0)) if len(part) else []
            columns["reason"] = np.array(reasons, object).reshape(items.shape)[query, rank]
        yield pd.DataFrame(columns, copy=False)
    if short:
        dropping = rules.repeats is None and not fit.keeps_repeats and len(fit.log.accounts)
        logger.warning(
            f"{counted(short, 'list')} came out shorter than {rules.k}: too few items are eligible."
            + (" --repeats keep allows those that the account has had." if dropping else "")
        )


def person_numbers(fit: Fitted, account: np.ndarray, label: np.ndarray) -> Any:
    """The numbers of labelled persons, blank where the account or the label is `UNKNOWN`."""
    blank = (account == UNKNOWN) | (label == UNKNOWN)
    rows = np.where(blank, 0, fit.arrays["person_starts"][account] + label)
    return pd.arrays.IntegerArray(fit.arrays["person_number"][rows].astype(np.int64), blank)


def who_table(ranker: Ranker, asked: Asked) -> pd.DataFrame:
    """For each query, its account's persons from the likeliest down; a blank person is somebody new."""
    fit, queries, tables = ranker.fit, asked.queries, []
    persons = np.append(np.diff(fit.arrays["person_starts"]), 0)
    for first in range(0, max(len(queries), 1), ranker.at_once):
        part = queries.between(first, first + ranker.at_once)
        chances = ranker.person_scorer.presence(part) if len(part) else np.zeros((0, 1))
        chances = np.column_stack([np.maximum(1 - chances.sum(axis=1), 0), chances])
        query, column = np.nonzero(np.arange(chances.shape[1]) <= persons[part.account, None])
        order = np.lexsort((-chances[query, column], query))
        query, column = query[order], column[order]
        columns = {
            "query": asked.ids[first + query],
            "account": asked.accounts[first + query],
            "person": person_numbers(fit, part.account[query], column - 1),
            "probability": chances[query, column].round(6),
            "known_account": part.account[query] != UNKNOWN,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
