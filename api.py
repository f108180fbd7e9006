"""`fit`, `load` and `Fit`: the one result type, whatever the model and the method.

In the examples, `events` is a frame of simulated households, and `fit` is a fit of persons to it.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from .data.asking import one_query
from .data.errors import InputError
from .data.queries import Queries
from .data.writing import PathLike
from .inference.fitted import Fitted, load_fitted, save_fitted
from .inference.prediction.scoring import PersonScorer
from .models.catalog import BAYESIAN
from .models.scorer import Scorer
from .serving.persons import with_labels
from .serving.ranking import Ranker
from .serving.rules import Rules, rules_of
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
        person: object = None,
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
        """List what each query will want next.

        Args:
            account: An id or a list of ids. With neither it nor `items`, every account is asked about.
            at: The time on the log's local clock, as text or a datetime.
            items: The visit or basket so far, oldest first.
            person: A number from `people`, or a known person's name.
            device: What is being watched on.
            cues: Values of the log's other cues, by column.
            queries: A frame or file with a row for each query, in place of all the above.
            k: The length of each list.
            per_person: Give a list for each person of each account.
            repeats: Whether lists may hold what the account has had. None keeps the fit's policy.
            new_only: List only what is new to the person, if there is one, and else to the account.
            allow: The only items to list, as ids or a file of them.
            deny: Items never to list, likewise.
            diversity: From 0 to 1, how far to trade score for variety.
            explain: Add a `reason` column.
            titles: A frame or file of items and titles, for a `title` column.

        Returns:
            A row for each listed item: `query, account, rank, item, score, known_account`.

        Example:
            >>> fit.recommend("home-01", at="2025-01-03 20:00", k=3)["rank"].tolist()
            [1, 2, 3]
        """
        import pandas as pd

        from .serving.recommending import ask, list_tables

        rules = rules_of(self, k, repeats, new_only, allow, deny, diversity)
        asked = ask(self, account, at, items, person, device, queries, cues)
        parts = list(list_tables(self.ranker, asked, rules, per_person, explain, titles))
        return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)

    def top_items(
        self,
        account: object,
        at: Any = None,
        items: Iterable[object] = (),
        k: int = 10,
        *,
        person: object = None,
        device: object = None,
        cues: Mapping[str, object] | None = None,
        new_only: bool = False,
        allow: Any = None,
        deny: Any = None,
    ) -> list[Any]:
        """One query's list, without the cost of a frame. The arguments are those of `recommend`.

        Returns:
            The ids of the items, best first.

        Example:
            >>> len(fit.top_items("home-01", k=5, person=1, new_only=True))
            5
        """
        rules = rules_of(self, k, False if new_only else None, new_only and person is not None, allow, deny)
        asked = one_query(self.log, account, at, items, person, device, cues)
        for note in asked.notes:
            logger.warning(note)
        listed = self.ranker.rank(asked.queries if person is None else with_labels(self, asked), rules)[0][0]
        return self.log.items.labels(listed[listed >= 0]).tolist()

    def rank(self, queries: Queries, k: int = 10) -> Lists:
        """Item codes [query, rank], padded with -1, and their scores."""
        return self.ranker.rank(queries, Rules(k))

    def scores(self, queries: Queries) -> np.ndarray:
        """[query, item], with -inf for what would not be listed."""
        return self.ranker.scores(queries, Rules())

    def people(self, account: Any = None, by: str = "person", titles: Any = None) -> "pd.DataFrame":
        """Describe the persons found.

        Args:
            account: An id or a list of ids; all if None.
            by: "person", or "account" for the posterior over each account's number of persons.
            titles: A frame or file of items and titles, for `top_items`.

        Returns:
            A row for each person, or for each account.

        Example:
            >>> int(fit.people()["events"].sum()) == len(events)
            True
        """
        from .serving.people import account_table, person_table

        self.require_persons("people")
        if by not in ("person", "account"):
            raise InputError(f"`by` must be person or account, not {by!r}.")
        return person_table(self, account, titles) if by == "person" else account_table(self, account)

    def assign(self, account: Any = None) -> "pd.DataFrame":
        """Say who made each event.

        Args:
            account: An id or a list of ids; all if None.

        Returns:
            A row for each event, in the input's order: `row, account, item, time, person, probability`.

        Example:
            >>> labelled = events.assign(found=fit.assign()["person"])
        """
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
        """Say who is probably here now. The arguments are those of `recommend`.

        Returns:
            For each query, its account's persons from the likeliest down, each with a `probability`.
            A blank `person` is somebody new.

        Example:
            >>> here = fit.who("home-01", at="2025-01-03 20:00", device="tv")
            >>> round(float(here["probability"].sum()), 3)
            1.0
        """
        from .serving.recommending import ask, who_table

        self.require_persons("who is here")
        return who_table(self.ranker, ask(self, account, at, items, None, device, queries, cues))

    def shared_share(self) -> tuple[float, float, float]:
        """The share of accounts with more than one person.

        Returns:
            Its posterior mean, and the ends of a 90% interval.

        Example:
            >>> mean, low, high = fit.shared_share()
        """
        from .serving.people import shared_share

        self.require_persons("the share of shared accounts")
        return shared_share(self)

    def update(
        self,
        events: Any = None,
        *,
        forget: Any = (),
        forget_all: bool = False,
        catalogue: Any = None,
        **reading: Any,
    ) -> Self:
        """Take in new events, and remove accounts, without a refit.

        Args:
            events: Anything that `housemates.fit` takes. Events that the fit has already are skipped.
            forget: The accounts to remove.
            forget_all: Keep only what accounts share. Such a fit answers through `label` alone.
            catalogue: More items, as for `housemates.fit`.
            **reading: The reader's options. Those of the fit apply unless given.

        Returns:
            A new fit, whose `updates[-1]` counts what changed.

        Example:
            >>> fit.update(forget=["home-01"]).updates[-1]["forgotten_accounts"]
            1
        """
        from .serving.updating.update import update

        return update(self, events, forget, catalogue, reading, forget_all)

    def label(
        self,
        events: Any,
        table: str | Iterable[str] = "assign",
        *,
        chains: int | None = None,
        k: int = 10,
        at: Any = None,
        per_person: bool = False,
        new_only: bool = False,
        **reading: Any,
    ) -> Any:
        """Find the persons of any accounts from their events alone, with the topics held as they are.

        It changes nothing and can be pickled, and no account's answer depends on the others in `events`.

        Args:
            events: A frame or files with every event of each of some accounts.
            table: "assign", "people", "accounts" (`people` by account) or "lists"; or several of them.
            chains: Run only this many of the fit's chains, which is faster.
            k: The length of each list.
            at: The time of the lists, as in `recommend`.
            per_person: Give a list for each person of each account.
            new_only: List only what is new, as in `recommend`.
            **reading: The reader's options. Those of the fit apply unless given.

        Returns:
            The table; or, for several, a dict of them by name.

        Example:
            >>> len(fit.label(events[:100]))
            100
        """
        from .inference.intake import reading_options
        from .serving.label.lists import Listing
        from .serving.label.step import Labeller, label_frame

        names = [table] if isinstance(table, str) else list(table)
        labeller = Labeller.of(self, names, Listing(k, at, per_person, new_only), chains)
        tables = label_frame(labeller, events, reading_options(reading))
        return tables[table] if isinstance(table, str) else tables

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what was cached for queries."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def posterior(self) -> "xr.Dataset":
        """The kept draws, with aligned labels and real ids, for ArviZ."""
        from .diagnostics.inference_data import posterior_of

        self._require_draws()
        return posterior_of(self.log, self.require_persons("draws"))

    @cached_property
    def trace(self) -> "xr.Dataset":
        """Every draw after warm-up of the quantities that have no labels, for ArviZ."""
        from .diagnostics.inference_data import trace_of

        self._require_draws()
        return trace_of(self.scalars)

    def to_arviz(self, accounts: Any = None, draws: int | None = None, seed: int = 0) -> Any:
        """Gather all that ArviZ reads, for a bounded sample of accounts.

        Args:
            accounts: An id or a list of ids; a sample if None.
            draws: How many to make for each chain. None makes enough for `arviz.loo`.
            seed: Fits of one log get the same sample from the same seed, so `arviz.compare` takes them.

        Returns:
            The installed ArviZ's own container, with the groups `posterior`, `sample_stats`, `prior`,
            `log_likelihood`, `posterior_predictive` and `observed_data`. `posterior` is small enough to
            plot whole, and `full_posterior` has the rest. `arviz.loo` leaves out one item of an account.

        Example:
            >>> "weight" in fit.to_arviz("home-01", draws=8).posterior
            True
        """
        from .diagnostics.groups import to_arviz

        self._require_draws()
        return to_arviz(self, accounts, draws, seed)

    def _require_draws(self) -> None:
        if self.method not in BAYESIAN:
            raise InputError(f"{self.model} is not fitted by a Bayesian method, so it has no draws.")

    def verdict(self) -> "Verdict":
        """Judge whether the fit converged.

        Returns:
            A `Verdict`: print it, or read its `grade` or `good`.

        Example:
            >>> housemates.fit(events, "unigram").verdict().grade
            'unchecked'
        """
        from .diagnostics.verdict import verdict

        return verdict(self)

    def score_persons(self) -> "PersonScores":
        """Score the persons found against the log's known persons, which must not have been anchors.

        Returns:
            Scores to print, with `metrics` by name and the `calibration` of `assign`.

        Example:
            >>> ari = fit.score_persons().metrics["ari"].mean
        """
        from .diagnostics.known import score_persons

        return score_persons(self)

    def report(self, path: PathLike, **options: Any) -> None:
        """Write one self-contained HTML page about this fit.

        Args:
            path: The file to write.
            **options: Those of `housemates.report`.

        Example:
            >>> housemates.fit(events, "unigram").report("report.html", accounts=["home-01"])
        """
        from .diagnostics.report.page import report

        report([self], path, **options)

    def save(self, path: PathLike) -> None:
        """Write one NetCDF file, atomically. It holds every account's history.

        Args:
            path: The file to write.

        Example:
            >>> fit.save("model.nc")
        """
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
    sample: int | None = None,
    hold_out: float | None = None,
    repeats: bool | Literal["keep", "drop"] | None = None,
    anchors: bool | None = None,
    catalogue: Any = None,
    to_score: bool = False,
    start_from: Fit | PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Fit:
    """Fit a model to a log of events.

    Args:
        events: A pandas, Polars or Arrow frame, a path, or an `EventLog`.
        model: A name, or the path of an edited copy of a model's file. The default is household.
        method: "gibbs", "svi" or "nuts", for a Bayesian model.
        preset: "paper" takes the published settings and priors.
        config: A TOML file of any of these choices. Arguments override it.
        priors: Numbers, NumPyro distributions or text such as "Gamma(2, 4)", by name.
        seed: The same seed gives the same fit. The default is 0.
        sample: Learn from only this many accounts, chosen by the seed. The rest are never held in memory.
        hold_out: The share of each account's newest visits to set aside for `compare`.
        repeats: Whether lists may hold items that the account has had. None lets the log decide.
        anchors: Hold events to their known persons.
        catalogue: A frame or a file of items with titles or categories, which may then be listed unsold.
        to_score: Refuse at once a fit that `score_persons` would refuse.
        start_from: An earlier fit, whose persons keep their numbers.
        checkpoint: A file in which a long fit keeps its progress, and from which it goes on.
        progress: Show progress bars.
        **options: The model's settings, such as `topics`, and the reader's, such as `until`.

    Returns:
        The fit, which holds its log.

    Raises:
        InputError: If the events or an option cannot be used.

    Example:
        >>> housemates.fit(events, "ease", penalty=20).settings["penalty"]
        20
    """
    from .inference.fitting import fit_model

    choices = {"model": model, "method": method, "preset": preset, "seed": seed, "hold_out": hold_out}
    arguments = choices | {"repeats": repeats, "anchors": anchors, "sample": sample} | options
    fitted = fit_model(
        events,
        arguments,
        train_ranking_stage,
        priors=priors,
        config=config,
        catalogue=catalogue,
        to_score=to_score,
        start_from=start_from,
        checkpoint=checkpoint,
        progress=progress,
    )
    return Fit(**vars(fitted))


def load(path: PathLike, model_file: PathLike | None = None) -> Fit:
    """Read a model file. No code in it is run.

    Args:
        path: A file that `Fit.save` or `housemates fit` wrote.
        model_file: The edited model that was fitted, if it defines components of its own. It is run.

    Returns:
        The fit.

    Raises:
        InputError: If the file is missing, damaged, foreign or from a newer version.

    Example:
        >>> fit.save("model.nc")
        >>> housemates.load("model.nc").model == fit.model
        True
    """
    if model_file is None:
        return Fit(**vars(load_fitted(path)))
    from .inference.configuration import import_model_file

    return Fit(**vars(load_fitted(path, import_model_file(model_file))))
