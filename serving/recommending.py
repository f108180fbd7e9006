"""Queries in the user's own ids, and the tables that answer them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..data.asking import Asked, one_query, read_queries
from ..data.errors import InputError
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN, one_or_many
from ..inference.fitted import Fitted
from .persons import known_as, with_labels
from .ranking import Ranker, take_queries
from .rules import Rules

logger = logging.getLogger("housemates")
ROWS_AT_ONCE = 500_000


def ask(
    fit: Fitted,
    account: Any = None,
    at: Any = None,
    items: Iterable[object] | str = (),
    person: object = None,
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
        like = one_query(fit.log, None, at, items, person, device, cues)
        if accounts := list(account):
            named = read_queries(pd.DataFrame({"account": accounts}), fit.log)
            asked = _for_accounts(named.accounts, named.queries.account, like, named.notes)
        else:
            asked = _for_accounts(np.zeros(0, object), np.zeros(0, np.int32), like, [])
    elif account is None and not items and len(fit.log.accounts):
        codes = np.arange(len(fit.log.accounts), dtype=np.int32)
        asked = _for_accounts(
            fit.log.accounts.labels(codes), codes, one_query(fit.log, None, at, (), person, device, cues), []
        )
    else:
        asked = one_query(fit.log, account, at, items, person, device, cues)
    for note in asked.notes:
        logger.warning(note)
    return replace(asked, queries=with_labels(fit, asked))


def _for_accounts(accounts: np.ndarray, codes: np.ndarray, like: Asked, notes: list[str]) -> Asked:
    """The one query in `like`, for each of `accounts`."""
    each = replace(take_queries(like.queries, np.zeros(len(codes), int)), account=codes)
    known = None if like.known_persons is None else like.known_persons.repeat(len(codes))
    return Asked(each, np.arange(len(codes)), accounts, [*notes, *like.notes], known)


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
    names = None
    if titles is not None:
        from ..data.lists import read_titles  # the whole reader, which a plain query does not need

        names = read_titles(titles, fit.log)
    persons, short = _describer(fit) if per_person or (queries.person != UNKNOWN).any() else None, 0
    step = max(min(ROWS_AT_ONCE // rules.k, ranker.at_once if explain else ROWS_AT_ONCE), 1)
    for first in range(0, max(len(queries), 1), step):
        part = queries.between(first, first + step)
        items, scores = ranker.rank(part, rules)
        query, rank = np.nonzero(items != UNKNOWN)
        short += int((np.bincount(query, minlength=len(part)) < rules.k).sum())
        listed, asker = items[query, rank], source[first + query]
        columns: dict[str, Any] = {"query": asked.ids[asker], "account": asked.accounts[asker]}
        label = np.maximum(part.person, 0) if per_person else part.person
        person = persons(part.account[query], label[query]) if persons else {}
        columns |= {"person": person.pop("person")} if person else {}
        columns |= {"rank": rank + 1, "item": fit.log.items.labels(listed), "score": scores[query, rank]}
        columns |= {"known_account": part.account[query] != UNKNOWN, **person}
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


def _describer(fit: Fitted) -> Callable[[np.ndarray, np.ndarray], dict[str, Any]]:
    """From accounts and labels to `person` and any `known_as`, which are blank where either is `UNKNOWN`."""
    names = known_as(fit)

    def columns(account: np.ndarray, label: np.ndarray) -> dict[str, Any]:
        blank = (account == UNKNOWN) | (label == UNKNOWN)
        rows = np.where(blank, 0, fit.labelling.starts[account] + label)
        numbers = {"person": pd.arrays.IntegerArray(fit.labelling.number[rows].astype(np.int64), blank)}
        return numbers if names is None else numbers | {"known_as": np.where(blank, "", names[rows])}

    return columns


def who_table(ranker: Ranker, asked: Asked) -> pd.DataFrame:
    """For each query, its account's persons from the likeliest down; a blank person is somebody new."""
    fit, queries, tables = ranker.fit, asked.queries, []
    persons, describe = np.append(np.diff(fit.labelling.starts), 0), _describer(fit)
    for first in range(0, max(len(queries), 1), ranker.at_once):
        part = queries.between(first, first + ranker.at_once)
        chances = ranker.person_scorer.presence(part) if len(part) else np.zeros((0, 1))
        chances = np.column_stack([np.maximum(1 - chances.sum(axis=1), 0), chances])
        query, column = np.nonzero(np.arange(chances.shape[1]) <= persons[part.account, None])
        order = np.lexsort((-chances[query, column], query))
        query, column = query[order], column[order]
        person = describe(part.account[query], column - 1)
        columns = {
            "query": asked.ids[first + query],
            "account": asked.accounts[first + query],
            "person": person.pop("person"),
            "probability": chances[query, column].round(6),
            "known_account": part.account[query] != UNKNOWN,
        }
        tables.append(pd.DataFrame(columns | person))
    return pd.concat(tables, ignore_index=True)
