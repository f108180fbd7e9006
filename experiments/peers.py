"""Other libraries' models, to run beside ours. They come with the `peers` extra."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..api import Fit
from ..data.errors import InputError
from ..data.events import EventLog
from ..data.queries import Queries
from ..data.vocabulary import UNKNOWN
from ..inference.repeats import COMMON_REPEATS, repeat_share
from ..models.baselines.base import Baseline, counts_of, popularity_of
from ..models.catalog import Traits
from ..models.settings import CheckedSettings, NonNegative
from ..serving.ranking import Ranker


@dataclass(frozen=True)
class AlsSettings(CheckedSettings):
    factors: int = 64
    regularization: NonNegative = 10.0
    alpha: NonNegative = 2.0
    iterations: int = 15


@dataclass(frozen=True)
class LdaSettings(CheckedSettings):
    topics: int = 32
    sweeps: int = 300
    alpha: float = 0.1  # where tomotopy's own tuning of it starts
    beta: float = 0.05


def implicit_model(log: EventLog, settings: AlsSettings, seed: int) -> Any:
    """implicit's ALS, fitted."""
    from implicit.cpu.als import AlternatingLeastSquares  # pyright: ignore[reportMissingImports]
    from threadpoolctl import threadpool_limits  # pyright: ignore[reportMissingImports]

    with threadpool_limits(1, "blas"):  # implicit runs threads of its own
        model: Any = AlternatingLeastSquares(**asdict(settings), random_state=seed)
        model.fit(sparse.csr_matrix(counts_of(log)), show_progress=False)
    return model


def _als(log: EventLog, settings: AlsSettings, seed: int) -> tuple[np.ndarray, np.ndarray]:
    model = implicit_model(log, settings, seed)
    return model.user_factors, model.item_factors.T


def tomotopy_model(log: EventLog, settings: LdaSettings, seed: int) -> Any:
    """tomotopy's LDA with a document for each account, not yet trained."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "builtin type .* has no __module__", DeprecationWarning)
        import tomotopy  # pyright: ignore[reportMissingImports]

    model: Any = tomotopy.LDAModel(k=settings.topics, alpha=settings.alpha, eta=settings.beta, seed=seed)
    for items in np.split(log.item.astype(str), log.starts)[1:-1]:
        model.add_doc(items.tolist())
    return model


def tomotopy_factors(model: Any, log: EventLog) -> tuple[np.ndarray, np.ndarray]:
    """[account, topic] and [topic, item]."""
    topic_items = np.zeros((model.k, len(log.items)))
    columns = np.array(list(model.used_vocabs), int)
    topic_items[:, columns] = [model.get_topic_word_dist(topic) for topic in range(model.k)]
    return np.array([account.get_topic_dist() for account in model.docs]), topic_items


def _lda(log: EventLog, settings: LdaSettings, seed: int) -> tuple[np.ndarray, np.ndarray]:
    model = tomotopy_model(log, settings, seed)
    model.train(settings.sweeps, workers=1)  # more workers would make the seed useless
    return tomotopy_factors(model, log)


class Peer(NamedTuple):
    library: str
    settings: type
    factors: Callable[[EventLog, Any, int], tuple[np.ndarray, np.ndarray]]  # [account, k] and [k, item]


PEERS = {
    "implicit-als": Peer("implicit", AlsSettings, _als),
    "tomotopy-lda": Peer("tomotopy", LdaSettings, _lda),
}


class FactorScorer(Baseline):
    """An account's factors times the items', or popularity for an unknown account."""

    def scores(self, queries: Queries) -> np.ndarray:
        scores, known = np.tile(self.popularity, (len(queries), 1)), queries.account != UNKNOWN
        scores[known] = self.arrays["accounts"][queries.account[known]] @ self.arrays["items"]
        return scores

    def reasons(self, queries: Queries, items: np.ndarray) -> list[list[str]]:
        return np.full(items.shape, "liked by similar accounts").tolist()


class PeerFit(Fit):
    """A peer's result, whose lists follow the same rules as any other model's."""

    @property
    def traits(self) -> Traits:
        return Traits(self.model, module="", scorer="", scores="score")

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self, FactorScorer(self.log, self.arrays, self.settings))


def fit_peer(log: EventLog, name: str, seed: int = 0, repeats: bool | None = None, **settings: Any) -> Fit:
    """Fit one of `PEERS` to a log in which every account has events."""
    if not len(log.accounts):
        raise InputError(f"{name} needs accounts, and this log has only anonymous baskets.")
    peer = PEERS[name]
    chosen = peer.settings(**settings)
    accounts, items = peer.factors(log, chosen, seed)
    arrays = popularity_of(log) | {"accounts": accounts, "items": items}
    keeps_repeats = repeat_share(log) >= COMMON_REPEATS if repeats is None else repeats
    return PeerFit(name, "direct", log, asdict(chosen), {}, arrays, keeps_repeats, seed=seed)
