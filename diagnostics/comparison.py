"""Fits side by side, on events that none of them saw."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.errors import InputError
from ..data.events import EventLog
from ..data.options import ReadOptions
from ..data.queries import Queries
from ..data.summary import counted
from ..data.vocabulary import UNKNOWN, Vocabulary
from ..data.writing import PathLike
from ..inference.configuration import import_model_file
from ..inference.evaluation.held_out import next_item_queries, occasions
from ..inference.evaluation.intervals import Estimate, estimate, rate, sign_test
from ..inference.evaluation.metrics import (
    HLU_MOST,
    is_repeat,
    log_probabilities,
    ranking_metrics,
    target_ranks,
)
from ..inference.evaluation.persons import matched
from ..inference.fitted import Fitted, load_fitted
from ..models.persons.groups import starts_of
from ..models.persons.own import is_from
from ..serving.people import shared_share
from ..serving.ranking import Ranker
from ..serving.rules import Rules
from .fairness import event_keys, fair_events, read_by_all
from .known import score_persons, why_not_scored
from .verdict import verdict

Fits = Fitted | PathLike | Iterable[Fitted | PathLike] | Mapping[str, Fitted | PathLike]
ModelFiles = PathLike | Iterable[PathLike] | None
MOST_EVENTS = 20_000  # more would narrow the intervals little, and each costs a score for every item
CELLS = 1 << 21  # scores held at once
ROWS_FOR_ONE_ACCOUNT = {"persons_per_account": "persons", "shared_accounts": "probability_shared"}


def listed(files: ModelFiles) -> list[PathLike]:
    return [files] if isinstance(files, str | os.PathLike) else list(files or ())


def named_fits(fits: Fits, model_file: ModelFiles = None) -> dict[str, Fitted]:
    """Fits by distinct names: those given, or their files', or their models'. Files are loaded."""
    if isinstance(fits, Mapping):
        names, given = list(map(str, fits)), list(fits.values())
    else:
        given = [fits] if isinstance(fits, Fitted | str | os.PathLike) else list(fits)
        names = [
            f"{each.model_name} ({each.method})" if isinstance(each, Fitted) else Path(each).name
            for each in given
        ]
    if not given:
        raise InputError("Give at least one fit.")
    uses, loaded = Counter(names), [each if isinstance(each, Fitted) else load_fitted(each) for each in given]
    for file in listed(model_file):
        module = import_model_file(file)
        copies = [place for place, each in enumerate(loaded) if each.model_file is not None]
        # If it is no fit's file, the first copy says so.
        for place in [each for each in copies if is_from(loaded[each].evidence, module)] or copies[:1]:
            loaded[place] = loaded[place].with_file(module)
    return {
        name if uses[name] == 1 else f"{name} #{place + 1}": each
        for place, (name, each) in enumerate(zip(names, loaded, strict=True))
    }


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found. Print it, or use `table`, which has a row for each fit."""

    figures: dict[str, dict[str, Estimate | float | str]]  # by fit, then by name
    agreement: pd.DataFrame  # [fit, fit]: the share of training events given to the same person
    notes: list[str]
    k: int
    one_account: bool = False

    @property
    def table(self) -> pd.DataFrame:
        """A column for each figure, and `NAME_error` for its standard error."""
        rows = []
        for name, figures in self.figures.items():
            rows.append({"fit": name})
            for key, each in figures.items():
                both = isinstance(each, Estimate)
                rows[-1] |= {key: each.mean, f"{key}_error": each.error} if both else {key: each}
        return pd.DataFrame(rows)

    def as_text(self) -> pd.DataFrame:
        """A column for each fit, with each figure written out beside its 95% interval."""
        shown = {
            name: {key: _text(each) for key, each in figures.items()}
            for name, figures in self.figures.items()
        }
        keys = list(max(shown.values(), key=len))
        keys += [key for figures in shown.values() for key in figures]
        text = pd.DataFrame(shown).reindex(list(dict.fromkeys(keys))).fillna("-")
        return text.rename(index=ROWS_FOR_ONE_ACCOUNT) if self.one_account else text

    def __str__(self) -> str:
        parts = [self.as_text().to_string()]
        if len(self.agreement) > 1:
            shares = self.agreement.to_string(float_format="{:.1%}".format)
            parts.append(f"Agreement on who made each event:\n{shares}")
        return "\n\n".join([*parts, "\n".join(self.notes)])


def _text(figure: Estimate | float | str) -> str:
    if not isinstance(figure, float) or figure >= 1000:
        return str(figure)
    return "-" if np.isnan(figure) else f"{figure:.3g}"


def compare(
    fits: Fits,
    events: Any = None,
    *,
    k: int = 10,
    options: ReadOptions | None = None,
    model_file: ModelFiles = None,
) -> Comparison:
    """Score fits on events that none of them saw. What would be unfair is refused.

    Args:
        fits: Fits of one log, or their files: one, a list, or a dictionary by name.
        events: Later events to test on. The default is those that `hold_out` set aside.
        k: The length of list that counts as a hit.
        options: How to read `events`.
        model_file: As for `load`, or a list. Each goes with the fits that were made from it.

    Returns:
        A `Comparison`: print it, or use its `table`.

    Example:
        >>> fits = [housemates.fit(events, model, hold_out=0.1) for model in ("unigram", "own-counts")]
        >>> housemates.compare(fits).table["model"].tolist()
        ['unigram', 'own-counts']
    """
    if k < 1:
        raise InputError(f"k must be a whole number from 1, not {k}.")
    fits = named_fits(fits, model_file)
    trained = read_by_all(next(iter(fits.values())).log)
    tested = fair_events(fits, events, options)
    queries, asked = next_item_queries(tested, MOST_EVENTS)
    ranks, log_p = _score(list(fits.values()), tested, queries, tested.item[asked], trained)
    kept = np.isfinite(ranks[0])
    if not kept.any():
        raise InputError("No held-out event is of an item that every fit may list. Give more events.")
    dropped, asked = int(np.sum(~kept)), asked[kept]
    clusters = (tested.account if _unit(tested) == "account" else occasions(tested))[asked]
    account = recode_ids(tested.account[asked], tested.accounts, trained.accounts)
    repeat = is_repeat(trained, account, recode_ids(tested.item[asked], tested.items, trained.items))

    values = {}
    for name, rank, each in zip(fits, ranks[:, kept], log_p[:, kept], strict=True):
        values[name] = ({} if np.isnan(each).all() else {"log_p": each}) | ranking_metrics(rank, k)
        if 0 < repeat.sum() < len(repeat):
            for kind, mask in (("repeat", repeat), ("new", ~repeat)):
                values[name][f"hit@{k}_{kind}"] = np.where(mask, values[name][f"hit@{k}"], np.nan)
    figures = {
        name: {"model": fit.model_name, "method": fit.method}
        | _averages(values, name, clusters, ("log_p", f"hit@{k}"))
        | _about(fit)
        for name, fit in fits.items()
    }
    notes = _notes(fits, tested, clusters, dropped)
    return Comparison(figures, _agreement(fits), notes, k, len(trained.accounts) == 1)


def _unit(tested: EventLog) -> str:
    """What intervals are clustered by. One account would be one cluster, which gives no interval."""
    return {0: "basket", 1: "visit"}.get(len(tested.accounts), "account")


def recode_ids(codes: np.ndarray, old: Vocabulary, new: Vocabulary) -> np.ndarray:
    """Codes of `old` as codes of `new`, `UNKNOWN` where it lacks the id."""
    return np.append(new.codes(old.ids), np.int32(UNKNOWN))[codes]


def in_codes(queries: Queries, source: EventLog, log: EventLog) -> Queries:
    """Queries in `source`'s codes, put into `log`'s."""
    items = recode_ids(queries.items, source.items, log.items)
    cues = {
        name: recode_ids(codes, source.cues[name].vocabulary, log.cues[name].vocabulary)
        for name, codes in queries.cues.items()
        if name in log.cues
    }
    return replace(
        queries,
        account=recode_ids(queries.account, source.accounts, log.accounts),
        cues=cues,
        starts=starts_of(items != UNKNOWN)[queries.starts],
        items=items[items != UNKNOWN],
    )


def _score(
    fits: list[Fitted], tested: EventLog, queries: Queries, targets: np.ndarray, trained: EventLog
) -> tuple[np.ndarray, np.ndarray]:
    """Ranks and log-probabilities [fit, query], among the trained items that all fits may list."""
    candidates = Vocabulary(trained.items.ids[np.unique(trained.item)])
    targets = recode_ids(targets, tested.items, candidates)
    columns = [fit.log.items.codes(candidates.ids) for fit in fits]
    own, rankers = [in_codes(queries, tested, fit.log) for fit in fits], list(map(Ranker, fits))
    ranks, log_p = np.full((2, len(fits), len(queries)), np.nan)
    step = max(CELLS // len(candidates), 1)
    for first in range(0, len(queries), step):
        part = slice(first, first + step)
        tables = [
            ranker.scores(each.between(first, first + step), Rules())[:, column]
            for ranker, each, column in zip(rankers, own, columns, strict=True)
        ]
        barred = np.any([table == -np.inf for table in tables], axis=0)
        for place, (fit, table) in enumerate(zip(fits, tables, strict=True)):
            table[barred] = -np.inf
            ranks[place, part] = target_ranks(table, targets[part])
            if fit.traits.scores != "score":
                log_p[place, part] = log_probabilities(table, targets[part], fit.traits.scores == "logit")
    return ranks, log_p


def _averages(
    values: dict[str, dict[str, np.ndarray]], name: str, clusters: np.ndarray, contested: tuple[str, ...]
) -> dict[str, Estimate | float | str]:
    """One fit's means and, for the `contested` figures, its paired difference from the best fit."""
    figures: dict[str, Estimate | float | str] = {}
    for key, each in values[name].items():
        most = HLU_MOST if key == "hlu" else 1
        figures[key] = estimate(each, clusters) if key == "log_p" else rate(each, clusters, most=most)
        rivals = [other[key] for other in values.values() if key in other]
        if key in contested and len(rivals) > 1:
            best = max(rivals, key=np.mean)
            figures[f"{key}_vs_best"] = estimate(each - best, clusters)
            figures[f"{key}_sign_test"] = np.nan if each is best else sign_test(each, best, clusters).p_value
    return figures


def _about(fit: Fitted) -> dict[str, Estimate | float | str]:
    figures: dict[str, Estimate | float | str] = {}
    if fit.traits.persons:
        figures["persons_per_account"] = float(fit.labelling.counts.mean())
        figures["shared_accounts"] = shared_share(fit)[0]
    if why_not_scored(fit) is None and not np.isnan((ari := score_persons(fit).metrics["ari"]).mean):
        figures["ari"] = ari
    return figures | {"verdict": verdict(fit).grade, "seconds": round(float(fit.seconds), 1)}


def _agreement(fits: dict[str, Fitted]) -> pd.DataFrame:
    logs = {name: fit.log for name, fit in fits.items() if fit.traits.persons}
    orders = {name: np.argsort(event_keys(log), kind="stable") for name, log in logs.items()}
    labels = {name: fits[name].labelling.label[order].astype(int) for name, order in orders.items()}
    table = pd.DataFrame(1.0, index=pd.Index(logs), columns=pd.Index(logs))
    for one, other in combinations(logs, 2):
        share = matched(logs[one].account[orders[one]], labels[one], labels[other]).mean()
        table.loc[one, other] = table.loc[other, one] = share
    return table


def _notes(fits: dict[str, Fitted], tested: EventLog, clusters: np.ndarray, dropped: int) -> list[str]:
    unit = _unit(tested)
    notes = [
        f"Tested on {counted(len(clusters), 'event')} of {counted(len(np.unique(clusters)), unit)}. "
        f"± or a range is a 95% interval, clustered by {unit}.",
        "log_p is the mean log p(item | account, time, visit so far), for models that give probabilities.",
    ]
    if len(fits) > 1:
        notes.append(
            f"vs_best is the paired difference from the best fit, and sign_test its p-value over {unit}s."
        )
    if len(tested) > MOST_EVENTS:
        notes.append(f"The events were drawn by lot from {len(tested):,}.")
    if dropped:
        notes.append(
            f"Left out: {counted(dropped, 'event')} whose item is new to the log, or that a fit may not list."
        )
    if len({fit.keeps_repeats for fit in fits.values()}) > 1:
        notes.append("Some fits never list repeats, so all were tested on new items only.")
    if len({len(fit.log) for fit in fits.values()}) > 1:
        notes.append("Some fits also learned from anonymous baskets, which the others cannot use.")
    if len({fit.anchored for fit in fits.values() if fit.traits.persons}) > 1:
        notes.append("Some fits were given known persons as anchors, and the others were not.")
    return notes
