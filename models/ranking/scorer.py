"""Scores and reasons from a shortlist and a blend. Queries need NumPy and Numba, not JAX."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ...data.events import EventLog
from ...data.queries import Queries
from ..compiling import kernel
from ..heaps import choose
from ..scorer import Arrays, Exclusions
from .blend import attended, attention, centred_roots
from .evidence import Evidence, Recipe
from .history import Asking
from .layers import Layers, outputs
from .reasons import Context, Wording, lifts
from .saved import BLEND, OPENING, names_from_array

CHUNK = 16  # queries whose signals fit in a core's cache
EXPLAINED = 2048  # an item that the quick score ranks lower than this is said to be just popular


class Blend:
    """The weights saved under `prefix`. They name their signals, so they outlast a change of the recipe."""

    def __init__(self, recipe: Recipe, arrays: Arrays, prefix: str) -> None:
        saved = {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}

        def columns(key: str) -> list[int]:
            return [recipe.names.index(name) for name in names_from_array(saved.pop(key))]

        self.quick = recipe.prior_quick
        self.quick[:, columns("quick_signals")] = saved.pop("quick")
        self.inputs = np.array(columns("input_signals"), np.intp)
        self.length = int(saved.pop("shortlist")[0])
        self.weights = {name: np.array(each, np.float32, order="C") for name, each in saved.items()}
        self.layers = Layers.of(self.weights, self.inputs) if "last" in saved else None

    def gains(self, signals: np.ndarray) -> np.ndarray:
        """What the network, if the log could teach one, adds to the log quick score."""
        if self.layers is None:
            return np.zeros(signals.shape[:2], np.float32)
        return outputs(self.layers, np.ascontiguousarray(signals, np.float32))


class BlendedScorer(ABC):
    """Gives probabilities: the blend shares out again what the quick score gave to the shortlist."""

    def __init__(self, log: EventLog, arrays: Arrays, settings: dict) -> None:
        self.log, self.arrays, self.settings = log, arrays, settings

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
    def _blends(self) -> tuple[Blend, Blend]:
        """For a visit under way, and for an empty one."""
        usual = Blend(self.evidence.recipe, self.arrays, BLEND)
        has_two = f"{OPENING}quick" in self.arrays
        return usual, Blend(self.evidence.recipe, self.arrays, OPENING) if has_two else usual

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        return centred_roots(self.evidence.tables.profiles) @ self._blends[0].weights["item_vectors"]

    def scores(self, queries: Queries) -> np.ndarray:
        """The chance of each item [query, item]."""
        (usual, opening), starts = self._blends, queries.starts
        if not len(queries.items):
            return self._scores(queries, opening)
        if usual is opening or len(queries) == 1 or (begun := starts[1:] > starts[:-1]).all():
            return self._scores(queries, usual)
        scores = np.empty((len(queries), len(self.log.items)), np.float32)
        under_way = queries.with_visits(begun, starts[np.append(True, begun)], queries.items)
        empty = queries.with_visits(~begun, np.zeros_like(starts[np.append(True, ~begun)]), queries.items[:0])
        scores[begun], scores[~begun] = self._scores(under_way, usual), self._scores(empty, opening)
        return scores

    def fill_lists(
        self, queries: Queries, exclusions: Exclusions, items: np.ndarray, scores: np.ndarray
    ) -> None:
        choose(self.scores(queries), exclusions, items, scores)

    def _scores(self, queries: Queries, blend: Blend) -> np.ndarray:
        asking = self.asking(queries)
        scores = np.empty((len(queries), len(self.log.items)), np.float32)
        for first in range(0, len(queries), CHUNK):
            part, rows = asking.between(first, first + CHUNK), scores[first : first + CHUNK]
            items, signals, _, _ = self.evidence.shortlists(part, blend.quick, blend.length, rows)
            gains = blend.gains(signals)
            if "keys" in blend.weights:
                gains += self._attention_gains(blend.weights, part, items)
            _share_again(items, signals, gains, rows)
        return scores

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        """Which habits and which other items lifted each of `items` [query, rank]."""
        asking = self.asking(queries)
        return [self._reasons(asking.between(query, query + 1), each) for query, each in enumerate(items)]

    def _reasons(self, asking: Asking, items: np.ndarray) -> list[str]:
        blend = self._blends[int(asking.starts[0] == asking.starts[1])]
        evidence, quick, account = self.evidence, blend.quick, int(asking.account[0])
        listed, signals, keys, weights = (each[0] for each in evidence.shortlists(asking, quick, EXPLAINED))
        signals, matches = signals[: max(np.count_nonzero(listed >= 0), 1)], listed == items[:, None]
        own = signals[matches.argmax(1)]
        lift = lifts(evidence.recipe, own, np.median(signals, axis=0), quick, blend.gains)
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

    def _attention_gains(self, weights: Arrays, asking: Asking, items: np.ndarray) -> np.ndarray:
        held, vectors = attended(asking), self._item_vectors
        who = centred_roots(asking.taste[:, None]) @ weights["customer_vectors"]
        return attention(weights, vectors.take(items, 0), vectors.take(held, 0), held >= 0, who)[0]


@kernel(error_model="numpy")
def _share_again(items: np.ndarray, signals: np.ndarray, gains: np.ndarray, scores: np.ndarray) -> None:
    """Give each shortlist's quick mass to its items by quick · exp(gain). Overwrites `gains`."""
    quick = signals[:, :, -1]
    for query in range(len(items)):
        before, after = 0.0, 1e-37
        for place in range(items.shape[1]):
            gain = min(max(gains[query, place], np.float32(-30)), np.float32(30))
            gains[query, place] = quick[query, place] * np.exp(gain)
            before, after = before + quick[query, place], after + gains[query, place]
        for place in range(items.shape[1]):
            if items[query, place] >= 0:
                scores[query, items[query, place]] = gains[query, place] * (before / after)
