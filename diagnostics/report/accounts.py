"""The report's close look at a few accounts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...data.asking import one_query
from ...data.errors import InputError
from ...data.summary import counted
from ...data.vocabulary import UNKNOWN
from ...inference.fitted import Fitted
from ...inference.labelling.summary import LEAST_EVENTS, LEAST_SHARE
from ...serving.people import account_codes, account_table, person_table
from ...serving.ranking import Ranker
from ...serving.recommending import ask, list_tables
from ...serving.rules import Rules
from .. import plots
from .markup import Html, facts, folded, picture, table, tag

TYPICAL = 3
MOST_ACCOUNTS = 20
MOST_ROWS = 10
STRAYS = (
    f"A group with under {LEAST_EVENTS} events and under {LEAST_SHARE:.0%} of its account's gets a label, "
    "but is not counted as a person."
)


def choose_accounts(fits: Sequence[Fitted], accounts: Any) -> list[str]:
    """The ids of the accounts asked for, which some fit must have, or else of a few typical ones."""
    if accounts is None:
        return _typical(next((fit for fit in fits if fit.traits.persons), fits[0]))
    chosen = []
    for account in [accounts] if np.ndim(accounts) == 0 else accounts:
        log = next((fit.log for fit in fits if fit.log.accounts.code(account) != UNKNOWN), fits[0].log)
        if not len(log.accounts):
            raise InputError("This log has no accounts to show.")
        chosen.append(log.accounts.ids[account_codes(log, [account])[0]])
    if len(set(chosen)) > MOST_ACCOUNTS:
        raise InputError(f"A report shows at most {MOST_ACCOUNTS} accounts. `people` describes them all.")
    return list(dict.fromkeys(chosen))


def _typical(fit: Fitted) -> list[str]:
    """Accounts of middling length: with two, three and one persons, where the fit has such."""
    lengths = np.diff(fit.log.starts)
    if not len(lengths):
        return []
    # The middle by events, so that a crowd of one-off accounts does not decide it.
    middle = np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf")
    order = np.argsort(np.abs(lengths - middle), kind="stable")
    persons = np.diff(fit.labelling.starts)[order] if fit.traits.persons else np.zeros(len(order))
    codes = [*(code for count in (2, 3, 1) for code in order[persons == count][:1]), *order[:TYPICAL]]
    return [str(fit.log.accounts.ids[code]) for code in dict.fromkeys(codes)][:TYPICAL]


def account_sections(fit: Fitted, accounts: list[str], names: np.ndarray) -> Iterator[Html]:
    """A part for each account that the fit has. The first is open."""
    accounts = [account for account in accounts if fit.log.accounts.code(account) != UNKNOWN]
    if not accounts:
        return
    yield tag("h3", "This account" if len(fit.log.accounts) == 1 else "Accounts")
    ranker = Ranker(fit)
    for place, account in enumerate(accounts):
        code = fit.log.accounts.code(account)
        heading = [counted(int(np.diff(fit.log.starts)[code]), "event")]
        if fit.traits.persons:
            heading.append(counted(int(np.diff(fit.labelling.starts)[code]), "person"))
        parts = _persons(ranker, account, names) if fit.traits.persons else _history(ranker, code, names)
        opened = {} if place else {"open": ""}
        title = tag("span", tag("bdi", account), f": {', '.join(heading)}")
        yield folded(title, *parts, class_="account", **opened)


def _persons(ranker: Ranker, account: str, names: np.ndarray) -> Iterator[Html]:
    fit = ranker.fit
    counts = account_table(fit, account).iloc[0]
    ends = sorted({counts["persons_low"], counts["persons_high"]})
    yield facts(
        {
            "probability that it is shared": _chance(counts["probability_shared"]),
            "persons, 90% interval": " to ".join(map(str, ends)),
        }
    )
    if counts["persons"] > counts["persons_high"]:
        yield tag("p", STRAYS, class_="note")
    yield picture(plots.timeline(fit, account), "Who made each event, and how sure the fit is of it.")
    yield picture(
        plots.profiles(fit, account, names), "When each person's events fall, and what they have most."
    )
    people = person_table(fit, account).nlargest(MOST_ROWS, "events").sort_values("person")
    lists = next(list_tables(ranker, ask(fit, account), Rules(5), per_person=True))
    lists = pd.Series(names[fit.log.items.codes(lists["item"])], dtype=object).groupby(
        lists["person"].to_numpy()
    )
    people = people.assign(
        confidence=people["confidence"].map(_chance),
        events=people["events"].map("{:,}".format),
        recommended=lists.agg(" · ".join).reindex(people["person"]).to_numpy(),
    )
    shown = ("person", "events", "confidence", "usual_hours", *fit.log.cues, "known_as", "recommended")
    yield table(people.filter(shown).rename(columns=lambda name: name.replace("_", " ")))


def _chance(share: float) -> str:
    """A share of draws is never a certainty."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def _history(ranker: Ranker, code: int, names: np.ndarray) -> Iterator[Html]:
    log = ranker.log
    had = pd.Series(log.item[slice(*log.starts[code : code + 2])]).value_counts().head(MOST_ROWS)
    listed = ranker.rank(one_query(log, log.accounts.ids[code]).queries, Rules(MOST_ROWS))[0][0]
    columns = {
        "has most": [f"{names[item]} ({count:,})" for item, count in zip(had.index, had, strict=True)],
        "recommended": names[listed[listed != UNKNOWN]],
    }
    yield table(pd.DataFrame({name: pd.Series(each, dtype=object) for name, each in columns.items()}))
