"""Metrics by name, worked out from a cell's answers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.errors import InputError
from ..data.vocabulary import UNKNOWN
from ..inference.evaluation import metrics
from ..models.scorer import Arrays

# A value for each target, query, person or account, and the unit that it is clustered in.
# A figure of the whole fit is one value, with no units.
Values = tuple[np.ndarray, np.ndarray | None]

RANKING = re.compile(r"(?:(repeat|new) )?(?:(hit|recall|ndcg|unserved)@([1-9]\d*)|(mrr|hlu|log_p))")
OF_A_FIT = ("coverage", "accuracy", "calibration_error", "shared_share", "seconds", "cpu_seconds")
OF_ACCOUNTS = ("ari", "count_error", "count_exact", "single_kept")
LOWER_IS_BETTER = ("unserved", "count_error", "calibration_error", "seconds", "cpu_seconds")
MOST = dict.fromkeys(("log_p", "ari", "count_error", "seconds", "cpu_seconds")) | {"hlu": metrics.HLU_MOST}


@dataclass(frozen=True)
class Metric:
    """`values(cell)` is None where the metric does not apply, such as `ari` for a model without persons."""

    values: Callable[[Arrays], Values | None]
    sign: int  # 1 if more is better, or -1
    most: float | None  # of a rate, whose least is 0


def metric_named(name: str) -> Metric:
    """A metric such as `hit@10`, `new ndcg@20`, `hlu` or `ari`."""
    kind = name
    if found := RANKING.fullmatch(name):
        kind = found[2] or found[4]
        values = partial(_of_ranks, kind, int(found[3] or 0), found[1])
    elif name in OF_A_FIT:
        values = partial(_of_a_fit, name)
    elif name in OF_ACCOUNTS:
        values = partial(_of_accounts, name)
    elif name == "diversity":
        values = _diversity
    else:
        raise InputError(
            f"There is no metric named {name!r}. There are hit@N, recall@N, ndcg@N, unserved@N, mrr, hlu "
            "and log_p, each also after 'repeat' or 'new'; "
            f"and diversity, {', '.join(OF_ACCOUNTS + OF_A_FIT)}."
        )
    return Metric(values, -1 if kind in LOWER_IS_BETTER else 1, MOST.get(kind, 1.0))


def _of_ranks(kind: str, n: int, part: str | None, cell: Arrays) -> Values | None:
    kept = np.ones(len(cell["rank"]), bool) if part is None else cell["repeat"] == (part == "repeat")
    group = cell["query"]
    if kind == "log_p":
        return _where(kept & ~np.isnan(cell["log_p"]), cell["log_p"], cell["unit"])
    if kind == "unserved":
        group = cell.get("person", np.full(len(kept), UNKNOWN))
        kept &= group != UNKNOWN
    if not kept.any():
        return None
    ranks = cell["rank"][kept]
    _, firsts, group = np.unique(group[kept], return_index=True, return_inverse=True)
    values = {
        "hit": lambda: 1 - metrics.unserved(ranks, group, n),
        "unserved": lambda: metrics.unserved(ranks, group, n),
        "recall": lambda: metrics.recall(ranks, n, group),
        "ndcg": lambda: metrics.ndcg(ranks, n, group),
        "mrr": lambda: metrics.reciprocal_rank(ranks, group),
        "hlu": lambda: np.bincount(group, metrics.half_life_utility(ranks)) / np.bincount(group),
    }
    return values[kind](), cell["unit"][kept][firsts]


def _of_a_fit(name: str, cell: Arrays) -> Values | None:
    return (cell[name].reshape(1), None) if name in cell else None


def _diversity(cell: Arrays) -> Values | None:
    units = cell["unit"][np.unique(cell["query"], return_index=True)[1]]
    return _where(~np.isnan(cell["diversity"]), cell["diversity"], units)


def _of_accounts(name: str, cell: Arrays) -> Values | None:
    if "ari" not in cell:
        return None
    true, found = cell["true_persons"], cell["found_persons"]
    kept, values = {
        "ari": (true > 1, cell["ari"]),
        "count_error": (true > 0, np.abs(found - true)),
        "count_exact": (true > 0, found == true),
        "single_kept": (true == 1, found == 1),
    }[name]
    return _where(kept, values.astype(float), cell["account"])


def _where(kept: np.ndarray, values: np.ndarray, units: np.ndarray) -> Values | None:
    return (values[kept], units[kept]) if kept.any() else None
