"""The factorization machine with attention of Ueno and Sasano: BFM, with attention over the basket.

The score is in `factorization.py`. Training, ranking and updating are BFM's.
"""

from dataclasses import dataclass

from . import bfm
from .bfm import PAPER, Scorer, refresh

__all__ = ["PAPER", "Scorer", "Settings", "refresh"]


@dataclass(frozen=True)
class Settings(bfm.Settings):
    heads: int = 2
    head_size: int | None = None  # of queries, keys and values; None is `dimensions` / `heads`
