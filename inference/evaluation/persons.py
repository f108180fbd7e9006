"""Who made each event: one labelling scored against another.

Labels are whole numbers that mean something only within their account. Events whose true person is
`UNKNOWN` are left out of every score.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from ...data.vocabulary import UNKNOWN
from .intervals import Estimate, estimate, rate


def person_rows(account: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each event's person, numbered from 0 over all accounts, and each such person's account."""
    width = np.int64(labels.max(initial=0)) + 1
    keys, rows = np.unique(account * width + labels, return_inverse=True)
    return rows, keys // width


def _overlaps(first: np.ndarray, second: np.ndarray) -> sparse.coo_array:
    table = sparse.coo_array((np.ones(len(first)), (first, second)))
    table.sum_duplicates()
    return table


def account_scores(account: np.ndarray, truth: np.ndarray, found: np.ndarray) -> pd.DataFrame:
    """A row for each account: its `true_persons`, its `found_persons`, and the adjusted Rand index `ari`."""
    known = truth != UNKNOWN
    accounts, account = np.unique(account[known], return_inverse=True)
    true_rows, true_account = person_rows(account, truth[known])
    found_rows, found_account = person_rows(account, found[known])
    overlaps = _overlaps(true_rows, found_rows)

    def pairs(sizes: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return np.bincount(owners, sizes * (sizes - 1.0) / 2)

    both = pairs(overlaps.data, true_account[overlaps.row])
    in_truth = pairs(np.bincount(true_rows), true_account)
    in_found = pairs(np.bincount(found_rows), found_account)
    chance = in_truth * in_found / np.maximum(pairs(np.bincount(account), np.arange(len(accounts))), 1)
    same = (both == in_truth) & (both == in_found)  # the only case in which the index can be 0/0
    ari = np.divide(both - chance, (in_truth + in_found) / 2 - chance, out=np.ones(len(both)), where=~same)
    columns = {"true_persons": np.bincount(true_account), "found_persons": np.bincount(found_account)}
    return pd.DataFrame({**columns, "ari": ari}, index=pd.Index(accounts, name="account"))


def person_metrics(account: np.ndarray, truth: np.ndarray, found: np.ndarray) -> dict[str, Estimate]:
    """Means over accounts: `ari` over the shared ones, `single_kept` over the others, the rest over all."""
    table = account_scores(account, truth, found)
    true, counted, ari = (table[name].to_numpy() for name in ("true_persons", "found_persons", "ari"))
    return {
        "ari": estimate(ari[true > 1]),
        "count_error": estimate(np.abs(counted - true)),
        "count_exact": rate(counted == true),
        "single_kept": rate(counted[true == 1] == 1),
    }


def matched(account: np.ndarray, truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """1 for each event that is right under the one-to-one matching of labels that gets the most right.

    The others get 0, or NaN where the true person is unknown.
    """
    known = truth != UNKNOWN
    true_rows = person_rows(account[known], truth[known])[0]
    found_rows = person_rows(account[known], found[known])[0]
    overlaps = _overlaps(found_rows, true_rows)
    overlaps.data += 1
    # A spare partner for each found person lets all be matched; every edge then gains the same 1.
    edges = sparse.hstack([overlaps, sparse.eye_array(found_rows.max() + 1)], format="csr")
    partner = csgraph.min_weight_full_bipartite_matching(edges, maximize=True)[1]
    right = np.full(len(truth), np.nan)
    right[known] = partner[found_rows] == true_rows
    return right


@dataclass(frozen=True, eq=False)
class Calibration:
    """Stated probabilities against how often they came true."""

    bins: pd.DataFrame  # a row for each bin with events: events, probability, accuracy, low, high
    error: float  # expected calibration error: the mean over events of their bin's |accuracy - probability|


def calibration(
    probability: np.ndarray, right: np.ndarray, account: np.ndarray | None = None, bins: int = 10
) -> Calibration:
    """Bin events by probability, in equal widths. Each bin's interval is clustered by account."""
    place = np.where(np.isnan(right), UNKNOWN, np.minimum(probability * bins, bins - 1).astype(int))
    rows = []
    for each in np.unique(place[place != UNKNOWN]):
        inside = place == each
        accuracy = rate(right[inside], None if account is None else account[inside])
        low, high = accuracy.low, accuracy.high
        rows.append((inside.sum(), probability[inside].mean(dtype=float), accuracy.mean, low, high))
    table = pd.DataFrame(rows, columns=["events", "probability", "accuracy", "low", "high"])
    error = np.average(np.abs(table["accuracy"] - table["probability"]), weights=table["events"])
    return Calibration(table, float(error))
