"""Queries under an edited likelihood: the user's own function, run on each query with the saved draws."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from ...data.baskets import padded
from ...data.errors import InputError
from ...data.events import EventLog
from ...data.queries import Queries
from ...data.vocabulary import UNKNOWN
from ...models.persons.component import Readings
from ...models.persons.own import OwnEvidence
from ...models.persons.standins import Given, run_model
from ..posterior import Draws
from ..prior_draws import saved_or_drawn
from ..runtime import compilation_cache
from ..variational.compiling import compiled
from ..variational.sites import by_person

NEWCOMERS = 8  # the fewest draws from the prior that stand for somebody new, in each draw of the fit
CELLS_AT_ONCE, MOST_QUERIES = 1 << 21, 256
TINY = 1e-30

_tracing = (
    threading.Lock()
)  # SVI's restarts score held-out events on threads, and NumPyro's handlers are global


class Pairs(NamedTuple):
    """The candidates of some queries, as `Candidates` lays them out."""

    first: np.ndarray  # [query, draw]: the pair that holds the first of them
    row: np.ndarray  # [pair]
    predictives: dict[str, np.ndarray]  # [pair], by conjugate component
    tastes: np.ndarray  # [taste, topic]
    taste: np.ndarray  # [pair]


class Account(NamedTuple):
    """One query's account in one draw. Arrays are [person, ...]; spare places hold draws of a newcomer."""

    is_saved: Any
    sites: dict[str, Any]
    predictives: dict[str, Any]
    tastes: Any
    weight: Any


class EditedLikelihood:
    def __init__(self, log: EventLog, evidence: OwnEvidence, draws: Draws) -> None:
        self.log, self.evidence, self.draws = log, evidence, draws
        self.tables = evidence.observe(log, draws.labels[:, 0]).tables if evidence.edits.of_cells else {}
        self.persons = (int(draws.sizes.max(initial=0)) // NEWCOMERS + 2) * NEWCOMERS
        topics = {"topic_items": draws.topic_items} if evidence.edits.items else {}
        self.shared = jax.device_put(draws.hyperparameters | topics)

    def log_weights(self, queries: Queries, pairs: Pairs, visit_items: int) -> np.ndarray:
        """[pair]: the log of each candidate's weight times their likelihood of the query.

        The visit so far counts only if the model has edited the likelihood of items.
        """
        items = np.full((len(queries), 1), UNKNOWN)
        if self.evidence.edits.items and len(queries.items):
            items = np.hstack([items, padded(queries.starts, queries.items, visit_items)])
        pair, scores = self._run(_weigh, queries, pairs, items, np.zeros(len(pairs.row)))
        pair, scores = pair[pair != UNKNOWN], np.maximum(scores[pair != UNKNOWN], -1e30)
        top = np.full(len(pairs.row), -np.inf)
        np.maximum.at(top, pair, scores)
        return top + np.log(np.bincount(pair, np.exp(scores - top[pair])) / np.bincount(pair))

    def item_chances(self, queries: Queries, pairs: Pairs, weight: np.ndarray) -> np.ndarray:
        """[query, item]: the pairs' likelihoods, each normalised over items, and mixed by `weight`."""
        items = np.broadcast_to(np.arange(len(self.log.items)), (len(queries), len(self.log.items)))
        return self._run(_mix, queries, pairs, items, weight)[1].sum(axis=1)

    def _given(self, queries: Queries) -> Given:
        evidence, readings = self.evidence, Readings.of_queries(queries)
        given = Given.of(evidence, readings, evidence.edits.columns, self.log.cues)
        components = {each.name: each for each in evidence.components}
        for site, name, term in evidence.edits.of_cells:
            bins, width = components[name].entries(readings)[term].bin, self.draws.sites[site].shape[1]
            entries = given.tables[name]
            entries[term] = entries[term].among(self.tables[name][term], queries.account, bins, width)
        return given

    def _run(
        self,
        answer: Callable[..., Any],
        queries: Queries,
        pairs: Pairs,
        items: np.ndarray,
        weight: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pair at each place [query, draw, person], or `UNKNOWN`; and the `answer` [query, draw, ...]."""
        sizes = np.diff(pairs.first.ravel(), append=len(pairs.row)).reshape(*pairs.first.shape, 1)
        place = np.arange(self.persons)
        pair = pairs.first[..., None] + np.minimum(place, sizes - 1)
        is_saved = pairs.row[pair] < len(self.draws.weight)
        is_used = (place < sizes) | ~is_saved
        share = weight[pair] * is_used / np.bincount(pair[is_used])[pair]
        edits = self.evidence.edits
        given = self._given(queries)
        predictives = {each.name: np.zeros(len(pairs.row)) for each in self.evidence.components}
        # Few shapes, so that little is compiled.
        step = int(np.clip(CELLS_AT_ONCE // (pair[0].size * items.shape[1]), 1, MOST_QUERIES))
        step, found = 1 if len(queries) < 16 else step, []
        for first in range(0, len(queries), step):
            some = np.minimum(np.arange(first, first + step), len(queries) - 1)
            at, row = pair[some], pairs.row[pair[some]]
            accounts = Account(
                is_saved[some],
                {
                    name: each.take(row, axis=0, mode="clip")
                    for name, each in (self.draws.sites | {"weight": self.draws.weight}).items()
                },
                {name: each[at] for name, each in (predictives | pairs.predictives).items()},
                pairs.tastes[pairs.taste[at]] if edits.items else None,
                share[some],
            )
            asked = jax.tree.map(partial(np.take, indices=some, axis=0), (given, items))
            with _tracing, compilation_cache():
                found.append(
                    _program(self.evidence, answer, len(self.log.items))(self.shared, accounts, *asked)
                )
        answers = np.concatenate(found)[: len(queries)]
        if np.isnan(answers).any():
            raise InputError(
                f"The model in {self.evidence.file} gives a query a likelihood that is not a number."
            )
        return np.where(is_used, pair, UNKNOWN), answers


def _weigh(scores: Any, items: Any, weight: Any) -> Any:
    """[person], from the `scores` [item, person] of no item and then of each of the visit's."""
    return scores[0] + jnp.where(items[:, None] == UNKNOWN, 0, scores - scores[0]).sum(axis=0)


def _mix(scores: Any, items: Any, weight: Any) -> Any:
    return jax.nn.softmax(jnp.maximum(scores, -1e30), axis=0) @ weight


@lru_cache(maxsize=8)
def _program(evidence: OwnEvidence, answer: Callable[..., Any], size: int) -> Callable[..., Any]:
    def one(shared: dict[str, Any], number: Any, account: Account, given: Given, items: Any) -> Any:
        scores = jax.vmap(partial(_scores, evidence, size, shared, number, account, given))(items)
        return answer(scores, items, account.weight)

    def every(shared: dict[str, Any], accounts: Account, given: Given, items: Any) -> Any:
        draws = jax.vmap(one, (0, 0, 0, None, None))
        numbers = jnp.arange(accounts.weight.shape[1])
        return jax.vmap(draws, (None, None, 0, 0, 0))(shared, numbers, accounts, given, items)

    return compiled(every, brief=False)


def _scores(
    evidence: OwnEvidence,
    size: int,
    shared: dict[str, Any],
    number: Any,
    account: Account,
    given: Given,
    item: Any,
) -> Any:
    """[person]: what the function passes to `events` for an `item`, in the draw of that `number`."""
    assert evidence.module is not None and evidence.priors is not None
    predictives, tastes = account.predictives, evidence.tastes.name
    if account.tastes is not None:
        chances = account.tastes @ shared["topic_items"][:, item]
        predictives = predictives | {tastes: jnp.where(item == UNKNOWN, 0, jnp.log(chances + TINY))}

    def value_of(site: dict[str, Any]) -> Any:
        name, is_latent = site["name"], site["type"] == "sample" and not site["is_observed"]
        if name == tastes and account.tastes is not None:
            return account.tastes[None]
        if name in shared and (is_latent or name == "topic_items"):
            return shared[name]
        if not is_latent:
            return None
        if name not in account.sites:
            return jnp.full(site["fn"].shape(), jnp.nan)
        saved = account.sites[name]
        saved = saved.swapaxes(0, 1) if "account" in site["infer"] else saved[None]
        return saved_or_drawn(site, saved, account.is_saved[None])

    key = jax.random.fold_in(jax.random.key(0), number)
    with handlers.block(), handlers.seed(rng_seed=key), handlers.substitute(substitute_fn=value_of):
        run = run_model(evidence.module.model, evidence.priors(), evidence, given, predictives, item, size)
    seating = evidence.seating.name if evidence.seating else None
    weights = predictives[seating] if seating in evidence.edits.replaced else 0
    return (jnp.zeros((1, len(account.weight))) + sum(run.likelihoods or ()))[0] + weights


def item_table(evidence: OwnEvidence, trace: Mapping[str, Any], nothing: Given) -> Any:
    """[account, person, item]: each item's chance under the sites of a `trace`, with `nothing` else given."""
    shared, own = _kept_sites(trace)
    tastes, shared["topic_items"] = trace[evidence.tastes.name]["value"], trace["topic_items"]["value"]
    size, zeros = shared["topic_items"].shape[1], jnp.zeros(tastes.shape[1])

    def one(sites: dict[str, Any], tastes: Any) -> Any:
        account = Account(
            zeros == 0, sites, {each.name: zeros for each in evidence.components}, tastes, zeros
        )
        scores = jax.vmap(partial(_scores, evidence, size, shared, 0, account, nothing))(jnp.arange(size))
        return jax.nn.softmax(scores.T)

    return jax.vmap(one)(own, tastes)


def _kept_sites(trace: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of the latent sites that a fit keeps: those that all share, and those of persons."""
    shared, own = {}, {}
    for name, site in trace.items():
        if site["type"] == "sample" and not site["is_observed"] and "account" not in site["infer"]:
            plates = {frame.name for frame in site["cond_indep_stack"]} - {"person"}
            if "account" not in plates:
                shared[name] = site["value"]
            elif plates == {"account"}:
                own[name] = by_person(site, site["value"])
    return shared, own


def require_saved_sites(evidence: OwnEvidence, trace: Mapping[str, Any], log: EventLog) -> None:
    """Refuse a likelihood that rests on a site which a fit does not keep."""
    shared, own = _kept_sites(
        {name: site | {"value": np.full(np.shape(site["value"]), 0.5)} for name, site in trace.items()}
    )
    latent = [name for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]]
    own = {name: each[0, :1] for name, each in own.items()}
    own |= {
        name: np.full((1, 1, *trace[name]["value"].shape[2:]), 0.5) for name, *_ in evidence.edits.of_cells
    }
    if not (lost := [name for name in latent if name not in shared | own]):
        return
    one, topics = np.ones(2), evidence.tastes.topics
    predictives = {each.name: one for each in evidence.components}
    account = Account(one > 0, own, predictives, np.ones((2, topics)), one)
    given = Given.of(evidence, Readings.of_events(log, np.arange(1)), evidence.edits.columns, log.cues)
    given, size = jax.tree.map(lambda each: each[0], given), len(log.items)
    shared["topic_items"] = np.ones((topics, size))
    if np.isnan(compiled(partial(_scores, evidence, size), brief=True)(shared, 0, account, given, 0)).any():
        raise InputError(
            f"Queries cannot follow the likelihood in {evidence.file}, since a fit does not keep its site "
            f"{lost[-1]}. Sample it in `batch.each_person()`, or by `batch.sample_cells` on a component's "
            "table, with `to_event` for any further axes."
        )
