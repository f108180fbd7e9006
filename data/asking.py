"""Queries, from a table or from Python values. A single query needs neither pandas nor Arrow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import InputError
from .events import EventLog
from .moments import moment
from .numerals import TOTAL, any_number, duration
from .options import ReadOptions
from .queries import Queries
from .times import for_queries, iso
from .vocabulary import UNKNOWN, Vocabulary, id_text, one_or_many, plain_id

if TYPE_CHECKING:
    from .tables.columns import Columns

PERSON_ADVICE = "A person is a number from 1 or a known name, as `people` lists them."


@dataclass(frozen=True, eq=False)
class Asked:
    """Queries, with what goes back out beside their answers."""

    queries: Queries
    ids: np.ndarray  # [query] as given, or counted from 0
    accounts: np.ndarray  # [query] as given, None where blank
    notes: list[str]  # for the user: unknown ids, and times inside the training log
    known_persons: np.ndarray | None = None  # [query] codes in `log.persons`, of the persons asked for


def one_query(
    log: EventLog,
    account: object = None,
    at: Any = None,
    items: Iterable[object] = (),
    person: object = None,
    device: object = None,
    cues: Mapping[str, object] | None = None,
) -> Asked:
    """`person` is a number from 1, or a known name. `cues` has values of the log's cues and numbers."""
    account = only_account(log) if account is None else account
    items = one_or_many(items)
    code, codes, notes = (
        UNKNOWN if account is None else log.accounts.code(account),
        log.items.codes(items),
        [],
    )
    if code == UNKNOWN and account is not None and len(log.accounts):
        notes += [
            f"Account {account!r} is not in the training log.",
            *_zeros("account", [account], log.accounts),
        ]
    if unknown := [item for item, each in zip(items, codes.tolist(), strict=True) if each == UNKNOWN]:
        notes += _unknown("item", unknown, len(unknown), len(items), log.items)
        codes = codes[codes != UNKNOWN]
    label, known = (UNKNOWN, UNKNOWN) if person is None else _person(person, log)
    if person is not None and label == known == UNKNOWN:
        raise InputError(f"{person!r} is no person. {PERSON_ADVICE}")
    if not isinstance(cues, Mapping | None):
        raise InputError(f"A query's `cues` must map columns to values, not {cues!r}.")
    if device is not None:
        cues = {**(cues or {}), "device": device}
    cue_codes, numbers = _given(log, cues, notes) if cues else ({}, {})
    time = moment(at, log.source.get("time"))
    if time < log.last_time:
        notes.append(_inside("The query is", log))
    queries = Queries(
        np.array([code], np.int32),
        np.array([time]),
        np.array([label], np.int32),
        np.array([0, len(codes)]),
        codes,
        cue_codes,
        numbers,
    )
    return Asked(queries, np.zeros(1, np.int64), np.array([account], object), notes, np.array([known]))


def _person(given: object, log: EventLog) -> tuple[int, int]:
    """A person as a number less 1, and as a code in the log's known persons. Either may be `UNKNOWN`."""
    text = plain_id(id_text(given))
    label = int(text) - 1 if text.isdecimal() and len(text) < 10 else UNKNOWN
    return label, UNKNOWN if log.persons is None else log.persons.code(given)


def _given(log: EventLog, values: Mapping[str, object], notes: list[str]) -> tuple[dict, dict]:
    """One query's cues and numbers, each by its name in the log or by its column's."""
    cues, numbers = {}, {}
    for name, value in values.items():
        if value is None:
            continue
        if name not in log.cues and name not in log.numbers:
            name = {column: role for role, column in log.source.get("columns", {}).items()}.get(name, name)
        if name in log.numbers:
            numbers[name] = np.array([_number(name, value)])
        elif name in log.cues and (code := log.cues[name].vocabulary.code(value)) != UNKNOWN:
            cues[name] = np.array([code], np.int32)
        elif name in log.cues or name == "device":
            notes.append(f"The {name} {value!r} is not in the training log, and was ignored.")
        else:
            has = ", ".join(map(repr, [*log.cues, *log.numbers])) or "none"
            raise InputError(f"The model has no cue {name!r}. It has {has}. `fit --cue COLUMN` adds one.")
    return cues, numbers


def _number(name: str, value: object) -> float:
    number = (duration if name == "duration" else any_number)(str(value))
    if np.isinf(number):
        raise InputError(f"The query's {name} must be a number, not {value!r}.")
    return number


def read_queries(source: Any, log: EventLog, options: ReadOptions | None = None) -> Asked:
    """A table of `account`, and optionally `query`, `time`, `person`, `items` joined by `|`, and cues."""
    from .tables.columns import Columns
    from .tables.names import QUERY_ROLES, Roles, listed, tiers_of
    from .tables.opening import open_table
    from .tables.table import Layout

    tiers = QUERY_ROLES | {name: tiers_of(name) for name in (*log.cues, *log.numbers)}
    roles = Roles(tiers, earlier=log.source.get("columns", {}), has_options=False)
    with open_table(source, options or ReadOptions(), Layout(roles)) as table:
        picked = roles.pick(table.header, table.name)
        if not picked or not ({"account", "items"} & set(picked) or only_account(log)):
            raise InputError(
                f"{table.name} needs an 'account' or an 'items' column. It has {listed(table.header)}."
            )
        columns = Columns(table, picked | ({} if table.typed else {"": 0}))
        label = columns.cells.pop("", None)
        columns.names.pop("", None)
        rows = np.flatnonzero(columns.filled())
        if label is not None and len(rows) and (total := _total(columns, label, int(rows[-1]), log)):
            table.notes.append(f"{table.place(int(rows[-1]))}, {total!r}, was taken for totals and skipped.")
            rows = rows[:-1]
        if not len(rows):
            raise InputError(f"{table.name} has no queries.")
        asked = _from_columns(columns, rows, log)
    if unused := [name for name in table.header if name and name not in columns.names.values()]:
        asked.notes.append(f"Columns of {table.name} that were not used: {listed(unused)}.")
    return asked


def _total(columns: "Columns", label: Any, row: int, log: EventLog) -> str | None:
    """The word that marks a row as a spreadsheet's totals, unless the row names something in the log."""
    cells = {role: (each[row].as_py() or "").strip() for role, each in (columns.cells | {"": label}).items()}
    items = [cells.get("items", ""), *cells.get("items", "").split("|")]
    known = [item for item in items if log.items.code(item) != UNKNOWN]
    known += (
        [cells["account"]] if "account" in cells and log.accounts.code(cells["account"]) != UNKNOWN else []
    )
    if not all(map(str.isdecimal, known)):  # a sum may equal an id by chance
        return None
    return next(filter(TOTAL.fullmatch, cells.values()), None)


def _from_columns(columns: "Columns", rows: np.ndarray, log: EventLog) -> Asked:
    notes, size = list(columns.table.notes), len(rows)
    wanted = np.zeros(columns.size, bool)
    wanted[rows] = True
    codes = {role: np.full(size, UNKNOWN, np.int32) for role in ("account", "person")}
    given = {"query": np.arange(size), "account": np.full(size, only_account(log), object)}
    if only_account(log):
        codes["account"][:] = 0
    vocabularies = {name: cue.vocabulary for name, cue in log.cues.items()}
    for role, vocabulary in ({"query": None, "account": log.accounts} | vocabularies).items():
        if role not in columns:
            continue
        ids = columns.ids(role)[rows]
        given[role] = ids.vocabulary().labels(ids.codes)
        if vocabulary:
            codes[role] = ids.codes_in(vocabulary)
            unknown = ids.codes[(codes[role] == UNKNOWN) & (ids.codes != UNKNOWN)]
            notes += _unknown(
                role, ids.ids.take(np.unique(unknown)).to_pylist(), len(unknown), size, vocabulary
            )
    known = None
    if "person" in columns:
        ids = columns.ids("person")[rows]
        persons = [*(_person(each, log) for each in ids.ids.to_pylist()), (UNKNOWN, UNKNOWN)]
        codes["person"], known = np.array(persons, np.int32).T[:, ids.codes].copy()
        for bad in np.flatnonzero((ids.codes != UNKNOWN) & (codes["person"] == UNKNOWN) & (known == UNKNOWN))[
            :1
        ]:
            name = ids.ids[ids.codes[bad]].as_py()
            raise InputError(f"{columns.table.place(int(rows[bad]))}: {name!r} is no person. {PERSON_ADVICE}")
    time = np.full(size, np.nan)
    if times := columns.times(for_queries(log.source.get("time")), wanted):
        time = times.seconds[rows]
        notes += times.notes
    if inside := np.count_nonzero(time < log.last_time):
        notes.append(_inside(f"{inside:,} of {size:,} queries are", log))
    starts, items = np.zeros(size + 1, np.int64), np.zeros(0, np.int32)
    if "items" in columns:
        row, ids = columns.id_lists("items", log.items)
        row, ids = row[wanted[row]], ids[wanted[row]]
        items = ids.codes_in(log.items)
        unknown = ids.codes[items == UNKNOWN]
        notes += _unknown(
            "item", ids.ids.take(np.unique(unknown)).to_pylist(), len(unknown), len(items), log.items
        )
        starts = np.searchsorted(row[items != UNKNOWN], np.append(rows, columns.size))
        items = items[items != UNKNOWN]
    cues = {name: codes[name] for name in log.cues if name in codes}
    advice = "Correct it, or leave it blank."
    measured = {name: columns.numbers(name, wanted, advice)[rows] for name in log.numbers if name in columns}
    queries = Queries(codes["account"], time, codes["person"], starts, items, cues, measured)
    return Asked(queries, given["query"], given["account"], notes, known)


def only_account(log: EventLog) -> str | None:
    """The account of a log that was read as one account's, which queries need not name."""
    unnamed = len(log.accounts) == 1 and "account" not in log.source.get("columns", ["account"])
    return log.accounts.ids[0] if unnamed else None


def _unknown(role: str, names: list[Any], count: int, total: int, vocabulary: Vocabulary) -> list[str]:
    if not count:
        return []
    share = f"{count:,} of {total:,} {role}s asked about ({count / total:.1%})"
    return [f"{share} are not in the training log, such as {names[0]!r}.", *_zeros(role, names, vocabulary)]


def _zeros(role: str, names: list[Any], vocabulary: Vocabulary) -> list[str]:
    for name in names:
        if (twin := vocabulary.apart_from_zeros(name)) is not None:
            return [
                f"The {role} {name!r} matches {twin!r} only without leading zeros, and counts as unknown. "
                "Spreadsheets and pandas drop such zeros: keep ids as text."
            ]
    return []


def _inside(subject: str, log: EventLog) -> str:
    return (
        f"{subject} dated inside the training log, which ends at {iso(log.last_time)}, so later events "
        "inform the answer. To test on the past, fit with --until."
    )
