"""The one result type, whatever the model and the method."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .data.arrays import events_from_arrays, events_to_arrays, log_from_arrays, log_to_arrays
from .data.asking import one_query
from .data.errors import InputError
from .data.events import EventLog
from .data.queries import Queries
from .data.writing import PathLike
from .inference.storage import damaged, read_file, write_file
from .models.catalog import BAYESIAN, MODELS, Traits, resolve, traits_of
from .models.persons.scoring import PersonScorer
from .models.scorer import Arrays, Scorer
from .serving.ranking import Ranker, Rules
from .serving.selection import Lists

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

logger = logging.getLogger("housemates")

HEADER = [
    *("model", "method", "settings", "priors", "keeps_repeats", "seed", "seconds"),
    *("model_file", "anchored", "updates"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model with the log that it was fitted to. It never changes; `update` returns another."""

    model: str
    method: str
    log: EventLog
    settings: dict[str, Any]
    priors: dict[str, Any]  # names and arguments
    arrays: Arrays
    keeps_repeats: bool  # whether lists may hold what the account has had
    scalars: Arrays = field(default_factory=dict)  # [chain, draw], free of labels
    curves: Arrays = field(default_factory=dict)  # [chain, step] or [step]
    held_out: EventLog | None = None  # in `log`'s codes
    seed: int = 0
    seconds: float = 0.0  # wall time of the fit
    model_file: str | None = None  # the name of the user's own copy, if that was fitted
    anchored: bool = False  # whether the known persons were given to the fit
    updates: list[dict[str, int]] = field(default_factory=list)  # what each `update` since has changed

    def __repr__(self) -> str:
        sizes = (
            f"{len(self.log):,} events, {len(self.log.accounts):,} accounts, {len(self.log.items):,} items"
        )
        return f"<Fit of {self.model} by {self.method}: {sizes}>"

    @property
    def traits(self) -> Traits:
        return traits_of(self.model)

    @cached_property
    def scorer(self) -> Scorer:
        return resolve(self.traits.scorer)(self.log, self.arrays, self.settings)

    @cached_property
    def person_scorer(self) -> PersonScorer:
        """The generative model's own predictions, without any ranking stage."""
        self.require_persons("who is here")
        return (
            self.scorer
            if isinstance(self.scorer, PersonScorer)
            else PersonScorer(self.log, self.arrays, self.settings)
        )

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self)

    def require_persons(self, wanted: str) -> None:
        if not self.traits.persons:
            raise InputError(f"{self.model} does not tell persons apart. For {wanted}, fit household.")

    def recommend(
        self,
        account: Any = None,
        at: Any = None,
        items: Iterable[object] | str = (),
        *,
        person: int | None = None,
        device: object = None,
        cues: Mapping[str, object] | None = None,
        queries: Any = None,
        k: int = 10,
        per_person: bool = False,
        repeats: bool | None = None,
        new_only: bool = False,
        allow: Any = None,
        deny: Any = None,
        diversity: float = 0.0,
        explain: bool = False,
        titles: Any = None,
    ) -> "pd.DataFrame":
        """Lists of `k` items: for an account, for several, for a table of `queries`, or for every account.

        `at` is the time and `items` the visit so far. `repeats` overrides the fit's policy on items that the
        account has had. `allow` and `deny` are ids or files of them, and `diversity` runs from 0 to 1.
        """
        import pandas as pd

        from .serving.recommending import ask, list_tables, rules_of

        rules = rules_of(self, k, repeats, new_only, allow, deny, diversity)
        asked = ask(self, account, at, items, person, device, queries, cues)
        parts = list(list_tables(self, asked, rules, per_person, explain, titles))
        return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)

    def top_items(
        self, account: object, at: Any = None, items: Iterable[object] = (), k: int = 10
    ) -> list[Any]:
        """The items that `recommend` lists for one query, without the cost of a table."""
        asked = one_query(self.log, account, at, items)
        for note in asked.notes:
            # Unknown ids are routine for a server, but ids that have lost their zeros are a fault.
            logger.log(logging.WARNING if "leading zeros" in note else logging.DEBUG, note)
        listed = self.rank(asked.queries, k)[0][0]
        return self.log.items.labels(listed[listed >= 0]).tolist()

    def rank(self, queries: Queries, k: int = 10) -> Lists:
        """Item codes [query, rank], padded with -1, and their scores."""
        return self.ranker.rank(queries, Rules(k))

    def scores(self, queries: Queries) -> np.ndarray:
        """[query, item], with -inf for what would not be listed."""
        return self.ranker.scores(queries, Rules())

    def people(self, account: Any = None, by: str = "person", titles: Any = None) -> "pd.DataFrame":
        """A row for each person or, `by="account"`, the posterior over each account's number of persons."""
        from .serving.people import account_table, person_table

        self.require_persons("people")
        if by not in ("person", "account"):
            raise InputError(f"`by` must be person or account, not {by!r}.")
        return person_table(self, account, titles) if by == "person" else account_table(self, account)

    def assign(self, account: Any = None) -> "pd.DataFrame":
        """Who made each event, and with what probability, in the input's order."""
        from .serving.people import assign_table

        self.require_persons("who made each event")
        return assign_table(self, account)

    def who(
        self,
        account: Any = None,
        at: Any = None,
        items: Iterable[object] | str = (),
        *,
        device: object = None,
        cues: Mapping[str, object] | None = None,
        queries: Any = None,
    ) -> "pd.DataFrame":
        """Who is probably here, given the time, the visit so far and the device. A blank person is new."""
        from .serving.recommending import ask, who_table

        self.require_persons("who is here")
        return who_table(self, ask(self, account, at, items, None, device, queries, cues))

    def shared_share(self) -> tuple[float, float, float]:
        """The share of accounts with more than one person: its mean, and the ends of a 90% interval."""
        from .serving.people import shared_share

        self.require_persons("the share of shared accounts")
        return shared_share(self)

    def update(self, events: Any = None, *, forget: Any = (), **reading: Any) -> Self:
        """Take in new events and remove the accounts in `forget`, without a refit."""
        from .serving.updating.update import update

        return update(self, events, forget, reading)

    @cached_property
    def posterior(self) -> "xr.Dataset":
        """The kept draws, with aligned labels and real ids, for ArviZ."""
        from .diagnostics.inference_data import posterior_of

        self._require_draws()
        return posterior_of(self.log, self.arrays)

    @cached_property
    def trace(self) -> "xr.Dataset":
        """Every draw after warm-up of the quantities that have no labels, for ArviZ."""
        from .diagnostics.inference_data import trace_of

        self._require_draws()
        return trace_of(self.scalars)

    def _require_draws(self) -> None:
        if self.method not in BAYESIAN:
            raise InputError(f"{self.model} is not fitted by a Bayesian method, so it has no draws.")

    def verdict(self) -> Any:
        """Whether the fit converged: print it, or read its `good`."""
        from .diagnostics.verdict import verdict

        return verdict(self)

    def score_persons(self) -> Any:
        """How well the persons found match the log's known persons."""
        from .diagnostics.known import score_persons

        return score_persons(self)

    def report(self, path: PathLike, **options: Any) -> None:
        """Write one self-contained HTML page about this fit."""
        from .diagnostics.report.page import report

        report([self], path, **options)

    def save(self, path: PathLike) -> None:
        """Write one NetCDF file, atomically. It holds every account's history."""
        groups = {
            "log": log_to_arrays(self.log),
            "arrays": self.arrays,
            "trace": self.scalars,
            "curves": self.curves,
        }
        if self.held_out is not None:
            groups["held_out"] = events_to_arrays(self.held_out)
        write_file(path, {name: getattr(self, name) for name in HEADER}, groups)


def load(path: PathLike) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run."""
    header, groups = read_file(path, HEADER)
    if header["model"] not in MODELS:
        raise InputError(f"{path} holds a {header['model']!r} model, which needs a newer housemates.")
    try:
        log = log_from_arrays(groups["log"])
        held_out = events_from_arrays(groups["held_out"], log) if "held_out" in groups else None
        arrays, scalars, curves = groups["arrays"], groups["trace"], groups["curves"]
        return Fit(**header, log=log, arrays=arrays, scalars=scalars, curves=curves, held_out=held_out)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path) from error
