"""The tables of who is behind each account."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..data.baskets import count_pairs, gather
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.lists import read_titles
from ..data.vocabulary import UNKNOWN, one_or_many
from ..inference.fitted import Fitted
from ..models.persons.groups import owners, places, starts_of
from .persons import known_as

TOP_ITEMS = 5
MOST_LISTED = 5  # `people` by account gives the chance of each count below this, and of this or more


def account_codes(log: EventLog, accounts: Any) -> np.ndarray:
    """The sorted codes of one account or several, or of all if None. An unknown one is an error."""
    if accounts is None:
        return np.arange(len(log.accounts))
    names = one_or_many(accounts)
    codes = log.accounts.codes(names)
    for place in np.flatnonzero(codes == UNKNOWN)[:1]:
        near = log.accounts.apart_from_zeros(names[place])
        hint = (
            f"{near!r} differs only in its leading zeros" if near else f"its first is {log.accounts.ids[0]!r}"
        )
        raise InputError(f"The model has no account {str(names[place])!r}; {hint}.")
    return np.unique(codes)


def assign_table(fit: Fitted, accounts: Any = None) -> pd.DataFrame:
    """A row for each event, in the input's order."""
    events = gather(fit.log.starts, account_codes(fit.log, accounts))[1]
    events = events[np.argsort(fit.log.row[events], kind="stable")]
    log, person = fit.log.take(events), fit.labelling.persons(fit.log)[events]
    columns = {
        "row": log.row,
        "account": log.accounts.labels(log.account),
        "item": log.items.labels(log.item),
        "time": log.timestamps(np.full(len(log), np.nan) if log.time is None else log.time, log.fold),
        "person": fit.labelling.number[person].astype(np.int64),
        "probability": fit.labelling.probability[events].astype(float).round(4),
    }
    if (known := known_as(fit)) is not None:
        columns["known_as"] = known[person]
    return pd.DataFrame(columns, copy=False)


def person_table(
    fit: Fitted, accounts: Any = None, titles: Any = None, popularity: np.ndarray | None = None
) -> pd.DataFrame:
    """A row for each person that `assign` names. `popularity` [item] orders items that they had as often."""
    codes = account_codes(fit.log, accounts)
    event_starts, events = gather(fit.log.starts, codes)
    starts, rows = gather(fit.labelling.starts, codes)
    log, place = fit.log.take(events), owners(starts)
    person = starts[owners(event_starts)] + fit.labelling.label[events]
    sizes = np.bincount(person, minlength=len(rows))
    columns: dict[str, Any] = {
        "account": log.accounts.labels(codes[place]),
        "person": fit.labelling.number[rows].astype(np.int64),
        "events": sizes,
        "share": (sizes / np.diff(event_starts)[place]).round(4),
        "confidence": (np.bincount(person, fit.labelling.probability[events]) / sizes).round(4),
    }
    if log.time is not None:
        span = pd.Series(log.timestamps(log.time, log.fold)).groupby(person).agg(["min", "max"])
        columns |= {"first": pd.DatetimeIndex(span["min"]), "last": pd.DatetimeIndex(span["max"])}
        if fit.log.has_clock:
            columns["usual_hours"] = _usual_hours(person, log.time, len(rows))
    columns |= {name: _commonest(person, cue.codes, cue.vocabulary.ids, 1) for name, cue in log.cues.items()}
    if (known := known_as(fit)) is not None:
        columns["known_as"] = known[rows]
    names = log.items.ids if titles is None else read_titles(titles, fit.log)
    if popularity is None:
        popularity = np.bincount(fit.log.item, minlength=len(names))
    columns["top_items"] = _commonest(person, log.item, names, TOP_ITEMS, popularity)
    return pd.DataFrame(columns)


def _usual_hours(person: np.ndarray, time: np.ndarray, count: int) -> np.ndarray:
    """The shortest run of hours, round the clock, that holds two thirds of each person's events."""
    hours = np.bincount(person * 24 + (time % 86400 // 3600).astype(int), minlength=24 * count).reshape(
        -1, 24
    )
    held, first, length = hours.copy(), np.zeros(count, int), np.zeros(count, int)
    for width in range(1, 25):
        done = (length == 0) & (3 * held.max(axis=1) >= 2 * hours.sum(axis=1))
        first[done], length[done] = held[done].argmax(axis=1), width
        held += np.roll(hours, -width, axis=1)
    spans = np.array([[f"{start:02}:00-{end:02}:00" for end in range(24)] for start in range(24)], object)
    return spans[first, (first + length) % 24]


def _commonest(
    person: np.ndarray, codes: np.ndarray, names: np.ndarray, most: int, popularity: np.ndarray | None = None
) -> Any:
    """Each person's commonest names, joined by `|`. Equals go by any `popularity`, then by their codes."""
    count = int(person.max(initial=UNKNOWN)) + 1
    pairs = count_pairs(codes, person, (len(names), count)).tocoo()
    order = np.lexsort((pairs.row if popularity is None else -popularity[pairs.row], -pairs.data, pairs.col))
    order = order[places(pairs.col[order]) < most]
    offsets = starts_of(np.bincount(pairs.col[order], minlength=count)).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, pa.array(names, pa.string()).take(pairs.row[order]))
    return pc.call_function("binary_join", [lists, pa.scalar("|")]).to_numpy(zero_copy_only=False)


def account_table(fit: Fitted, accounts: Any = None) -> pd.DataFrame:
    """A row for each account, with the posterior over its number of persons."""
    codes = account_codes(fit.log, accounts)
    counts = _counts(fit)[:, codes]
    low, high = np.quantile(counts, [0.05, 0.95], axis=0, method="inverted_cdf").astype(np.int64)
    columns = {
        "account": fit.log.accounts.labels(codes),
        "events": np.diff(fit.log.starts)[codes],
        "persons": np.diff(fit.labelling.starts)[codes],
        "probability_shared": (counts > 1).mean(axis=0),
        "persons_mean": counts.mean(axis=0),
        "persons_low": low,
        "persons_high": high,
        **{f"probability_{count}": (counts == count).mean(axis=0) for count in range(1, MOST_LISTED)},
        f"probability_{MOST_LISTED}_or_more": (counts >= MOST_LISTED).mean(axis=0),
    }
    return pd.DataFrame(columns).round(4)


def shared_share(fit: Fitted) -> tuple[float, float, float]:
    shares = (_counts(fit) > 1).mean(axis=1)
    low, high = np.quantile(shares, [0.05, 0.95])
    return float(shares.mean()), float(low), float(high)


def describe_persons(fit: Fitted) -> str:
    """One line on the persons found."""
    found, (mean, low, high) = len(fit.labelling.number), shared_share(fit)
    if len(fit.log.accounts) == 1:
        chance = "over 99%" if mean > 0.99 else "under 1%" if mean < 0.01 else f"{mean:.0%}"
        return f"Persons found: {found:,}. The probability that this account is shared is {chance}."
    return (
        f"Persons found: {found:,}. About {mean:.0%} of accounts are shared "
        f"(90% interval {low:.0%} to {high:.0%}, if the model is right)."
    )


def _counts(fit: Fitted) -> np.ndarray:
    return fit.labelling.counts.reshape(-1, len(fit.log.accounts))
