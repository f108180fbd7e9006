"""`fit`, `load` and `Fit`: the one result type, whatever the model and the method."""

import logging
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .data.asking import one_query
from .data.errors import InputError
from .data.queries import Queries
from .data.writing import PathLike
from .inference.fitted import Fitted, load_fitted, save_fitted
from .models.catalog import BAYESIAN
from .models.persons.scoring import PersonScorer
from .models.scorer import Scorer
from .serving.ranking import Ranker, Rules
from .serving.scorers import train_ranking_stage
from .serving.selection import Lists

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from .diagnostics.known import PersonScores
    from .diagnostics.verdict import Verdict
    from .inference.configuration import GivenPriors

logger = logging.getLogger("housemates")


class Fit(Fitted):
    """A fitted model with the log that it was fitted to. It never changes; `update` returns another."""

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self)

    @property
    def scorer(self) -> Scorer:
        return self.ranker.scorer

    @property
    def person_scorer(self) -> PersonScorer:
        """The generative model's own predictions, without any ranking stage."""
        return self.ranker.person_scorer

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
        parts = list(list_tables(self.ranker, asked, rules, per_person, explain, titles))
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
        return who_table(self.ranker, ask(self, account, at, items, None, device, queries, cues))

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

    def verdict(self) -> "Verdict":
        """Whether the fit converged: print it, or read its `good`."""
        from .diagnostics.verdict import verdict

        return verdict(self)

    def score_persons(self) -> "PersonScores":
        """How well the persons found match the log's known persons."""
        from .diagnostics.known import score_persons

        return score_persons(self)

    def report(self, path: PathLike, **options: Any) -> None:
        """Write one self-contained HTML page about this fit."""
        from .diagnostics.report.page import report

        report([self], path, **options)

    def save(self, path: PathLike) -> None:
        """Write one NetCDF file, atomically. It holds every account's history."""
        save_fitted(self, path)


def fit(
    events: Any,
    model: PathLike | None = None,
    *,
    method: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    priors: "GivenPriors" = None,
    seed: int | None = None,
    hold_out: float | None = None,
    repeats: bool | None = None,
    anchors: bool | None = None,
    to_score: bool = False,
    start_from: Fit | PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Fit:
    """Fit a model to `events`: a pandas, Polars or Arrow frame, a path, or an `EventLog`.

    `model` is a name (household if not given) or the path of an edited copy of a model's file. `priors` maps
    names to numbers or NumPyro distributions. `hold_out` is a share of each account's newest visits to set
    aside. `repeats` says whether lists may hold items that the account has had; left out, the log decides.
    With `anchors`, events keep their known persons. With `to_score`, a fit that `score_persons` would refuse
    is refused before it starts. `start_from` is an earlier fit whose persons keep their numbers. A long fit
    by Gibbs, SVI or gradients keeps its progress in the file `checkpoint`, and goes on from it.
    `options` are the model's settings, such as `topics`, and the reader's, such as `until`.
    """
    from .inference.fitting import fit_model

    choices = {"model": model, "method": method, "preset": preset, "seed": seed, "hold_out": hold_out}
    arguments = choices | {"repeats": repeats, "anchors": anchors} | options
    fitted = fit_model(
        events,
        arguments,
        train_ranking_stage,
        priors=priors,
        config=config,
        to_score=to_score,
        start_from=start_from,
        checkpoint=checkpoint,
        progress=progress,
    )
    return Fit(**vars(fitted))


def load(path: PathLike) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run."""
    return Fit(**vars(load_fitted(path)))
