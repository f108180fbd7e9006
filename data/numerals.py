"""One number or duration, in any spelling."""

import re

import numpy as np

# Blank in a column of times or numbers. In a column of ids these are ids: `NA` is a title.
MISSING = ("", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "<na>", "not available")
# The label of a spreadsheet's last row.
TOTAL = re.compile(
    r"((grand |sub ?)?totals?|sum|totale|totaal|summe|gesamt|合計|総計|итого):?", re.IGNORECASE
)
_DURATION = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)")


def duration(text: str) -> float:
    """Seconds, H:MM:SS or M:SS as seconds, NaN if blank or negative, and infinity for anything else."""
    if not (match := _DURATION.fullmatch(text.strip())):
        return np.nan if -np.inf < (seconds := any_number(text)) < 0 else seconds
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def any_number(text: str) -> float:
    """A number in any locale's spelling, NaN for a blank, and infinity for anything else."""
    text = re.sub(r"[\s'’]", "", text).replace("−", "-").lower()
    if text in MISSING:
        return np.nan
    text = re.sub(r"^\((.*)\)$|^(.+)-$", r"-\1\2", text)  # accountants' negatives
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
        text = text.replace(",", "")
    elif "," in text:
        text = text.replace(".", "").replace(",", ".")
    try:
        return float(text)
    except ValueError:
        return np.inf
