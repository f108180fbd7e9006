"""Items that may be postage, fees or adjustments, for the user to check."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .events import EventLog
from .options import ReadOptions
from .reading import read_events
from .tables.names import TITLE, Roles

_FEE = re.compile(
    r"postage|shipping|delivery|carriage|freight|handling|fees?|(sur)?charges?|commission|discount|coupon|"
    r"voucher|giftcard|deposit|adjust(ment)?|manual|rounding|tax|vat|tip|gratuity|insurance|"
    r"versand(kosten)?|porto|pfand|livraison|env[ií]o",
    re.IGNORECASE,
)
_CODE = re.compile(r"\d{3}|^\d+$")
SHOWN = 10
MOST_WORDS = 3  # of a fee's name, which opens or ends with such a word


def possible_fees(log: EventLog, paths: list[str], options: ReadOptions) -> list[dict[str, Any]]:
    """A shop's commonest items that are named like a fee, or whose ids are words among product codes.

    The log's `paths` are read again with `options` if they have the items' names in a column of their own.
    """
    if log.quantity is None and (log.visit is None or "duration" in log.numbers):
        return []
    ids, names = log.items.ids, _names(log, paths, options)
    coded = np.array([bool(_CODE.search(each)) for each in ids])
    odd = ~coded & (coded.mean() >= 0.8)
    for at, texts in enumerate(zip(ids, names, strict=True)):
        words = [re.findall(r"[^\W\d_]+", str(text)) for text in texts if text is not None]
        odd[at] |= any(
            len(each) <= MOST_WORDS and any(map(_FEE.fullmatch, each[:1] + each[-1:])) for each in words
        )
    counts, found = np.bincount(log.item, minlength=len(ids)), np.flatnonzero(odd)
    found = found[np.argsort(-counts[found], kind="stable")[:SHOWN]]
    return [
        {"item": item, "events": int(counts[code]), "name": names[code]}
        for item, code in zip(log.items.labels(found).tolist(), found, strict=True)
    ]


def _names(log: EventLog, paths: list[str], options: ReadOptions) -> np.ndarray:
    """A name for each item, or None. An item has one category, so the names are read as those."""
    unused = log.source["unused_columns"]
    found = Roles({"name": TITLE}).matches("name", unused)
    streams = any(not (Path(path).is_file() or Path(path).is_dir()) for path in paths)
    if not found or streams or unused.count(unused[found[0]]) > 1:
        return np.full(len(log.items), None)
    named = read_events(paths, replace(options, category_column=unused[found[0]]))
    assert named.categories is not None and named.item_category is not None
    return named.categories.labels(named.item_category[named.items.codes(log.items.ids)])
