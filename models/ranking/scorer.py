"""Scores and reasons from a shortlist and a blend. Queries need NumPy and Numba, not JAX."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ...data.events import EventLog
from ...data.queries import Queries
from ..scorer import Arrays
from .blend import attended, attention, embed, logarithms, network
from .evidence import PREFIX, Evidence
from .history import Asking
from .reasons import Context, Wording, lifts

BLEND = PREFIX + "blend_"
CHUNK = 16  # queries whose signals fit in a core's cache
EXPLAINED = 2048  # an item that the quick score ranks lower than this is said to be just popular


class BlendedScorer(ABC):
    """Gives probabilities: the blend shares out again what the quick score gave to the shortlist."""

    def __init__(self, log: EventLog, arrays: Arrays, settings: dict) -> None:
        self.log, self.arrays, self.settings = log, arrays, settings
        self.weights = {
            name.removeprefix(BLEND): np.array(each, np.float32, order="C")
            for name, each in arrays.items()
            if name.startswith(BLEND)
        }
        self.length = int(self.weights["shortlist"][0])

    @property
    @abstractmethod
    def evidence(self) -> Evidence:
        """The model's signals, on the whole log."""

    @abstractmethod
    def asking(self, queries: Queries) -> Asking:
        """The queries, with who is taken to be asking."""

    def person_names(self, account: int) -> list[str]:
        """What to call each person of a known account, if the model has persons."""
        return []

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        return embed(self.evidence.tables.profiles, self.weights["item_vectors"])

    def scores(self, queries: Queries) -> np.ndarray:
        """The chance of each item [query, item]."""
        asking = self.asking(queries)
        scores = np.empty((len(queries), len(self.log.items)), np.float32)
        for first in range(0, len(queries), CHUNK):
            part, rows = asking.between(first, first + CHUNK), scores[first : first + CHUNK]
            items, signals, _, _ = self.evidence.shortlists(part, self.weights["quick"], self.length, rows)
            quick = signals[:, :, -1].copy()
            gains = self.gains(signals) + self.attention_gains(part, items)
            chances = quick * np.exp(np.clip(gains, -30, 30))
            chances *= quick.sum(1, keepdims=True) / (chances.sum(1, keepdims=True) + 1e-37)
            listed = items >= 0
            rows[listed.nonzero()[0], items[listed]] = chances[listed]
        return scores

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        """Which habits and which other items lifted each of `items` [query, rank]."""
        asking = self.asking(queries)
        return [self._reasons(asking.between(query, query + 1), each) for query, each in enumerate(items)]

    def _reasons(self, asking: Asking, items: np.ndarray) -> list[str]:
        evidence, quick, account = self.evidence, self.weights["quick"], int(asking.account[0])
        listed, signals, keys, weights = (each[0] for each in evidence.shortlists(asking, quick, EXPLAINED))
        signals, matches = signals[: max(np.count_nonzero(listed >= 0), 1)], listed == items[:, None]
        own = signals[matches.argmax(1)]
        lift = lifts(evidence.recipe, own, np.median(signals, axis=0), quick, self.gains)
        day = np.nan_to_num(asking.day[0], nan=evidence.tables.last_day)
        context = Context(
            visit=asking.items[asking.starts[0] : asking.starts[1]],
            events=np.arange(*evidence.history.starts[account : account + 2]) if account >= 0 else items[:0],
            day=np.nan if self.log.time is None else float(day),
            keys=keys,
            weights=weights,
            names=self.person_names(account) if account >= 0 else [],
            presence=asking.presence[0],
            has_clock=self.log.has_clock,
        )
        wording = Wording(evidence, quick, self.log.items, context)
        return list(map(wording.sentence, items, own, lift * matches.any(1)[:, None]))

    def gains(self, signals: np.ndarray) -> np.ndarray:
        """What the network, if the log could teach one, adds to the log quick score. Overwrites `signals`."""
        if "last" not in self.weights:
            return np.zeros(signals.shape[:2], np.float32)
        return network(self.weights, logarithms(signals, self.weights["floor"], self.weights["ceiling"]))

    def attention_gains(self, asking: Asking, items: np.ndarray) -> np.ndarray | float:
        """What the attention FM adds, if the model has one."""
        if "keys" not in self.weights:
            return 0.0
        held, vectors = attended(asking), self._item_vectors
        who = embed(asking.taste[:, None], self.weights["customer_vectors"])
        return attention(self.weights, vectors[items], vectors[held], held >= 0, who)
