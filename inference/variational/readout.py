"""From the values at a declaration's sites to the draws that every method returns."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ...data.errors import InputError
from ...data.vocabulary import UNKNOWN
from ...models.persons.batch import Batch
from ...models.persons.evidence import Evidence
from ...models.persons.groups import compact, numbered, places
from ...models.persons.mixture import draw_persons
from ...models.persons.own import edits_of
from ..draws import Draw, Sample
from ..job import Job
from .minibatches import Division
from .sites import Trace, by_person, log_likelihood

NEEDED = ("topic_items", "topic_weights", "beliefs")
MOST_SHARE_LAST = 0.01  # of all events, on the last person that the truncation has room for


class Reading(NamedTuple):
    """What a draw needs of one batch's trace."""

    person: Any  # [unit], among the truncated persons
    shared: dict[str, Any]  # the sites that belong to no account
    own: dict[str, Any]  # [account, person, ...], or [cell, person, ...]
    likelihood: Any


def read_trace(trace: Trace, batch: Batch, key: Any) -> Reading:
    """Under `jit`. A Dirichlet guide of tastes or topics gives its mean and total, not its draw."""
    if missing := [name for name in NEEDED if name not in trace]:
        raise InputError(
            f"The model has no site named {missing[0]}. Queries need the sites topic_items and "
            "topic_weights, sampled or deterministic, and the model must end by calling `events`."
        )
    shared, own = {}, {}
    for name, site in trace.items():
        plates = {frame.name for frame in site.get("cond_indep_stack", ())}
        is_latent = site["type"] == "sample" and not site["is_observed"] and "account" not in site["infer"]
        if name in ("weight", "topic_weights", *batch.kept):
            own[name] = site["value"]
        elif site["type"] != "plate" and plates - {"person"} == {"account"}:
            own[name] = by_person(site, site["value"])
        elif name == "topic_items" or (is_latent and "account" not in plates):
            shared[name] = site["value"]
    for name, found in (("topic_items", shared), ("topic_weights", own)):
        if (concentration := trace[name].get("concentration")) is not None:
            found[f"{name} strength"] = concentration.sum(-1)
            found[name] = concentration / concentration.sum(-1, keepdims=True)
    return Reading(draw_persons(key, trace["beliefs"]["value"]), shared, own, log_likelihood(trace))


def draw_of(job: Job, division: Division, readings: list[Reading]) -> tuple[Draw, np.ndarray]:
    """One draw from every batch's reading, and each person's place among the truncated persons."""
    person, (number, member) = np.empty(len(job.log), np.int64), np.zeros((2, len(job.log.accounts)), int)
    for at, (share, reading) in enumerate(zip(division.shares, readings, strict=True)):
        person[share.events] = reading.person[share.observed.unit]
        number[share.accounts], member[share.accounts] = at, np.arange(len(share.accounts))
    event_person, account = numbered(job.log.account, person)
    place = np.zeros(len(account), np.int64)
    place[event_person] = person
    own, tables = {}, {name: table for name, *table in edits_of(division.evidence).of_cells}
    for name in readings[0].own:
        stacked = np.stack([each.own[name] for each in readings])
        if name in tables:
            cells = _cells(division, *tables[name])[account]
            own[name] = stacked[number[account, None], cells, place[:, None]]
            own[name] = np.where(
                np.expand_dims(cells >= 0, tuple(range(2, own[name].ndim))), own[name], np.nan
            )
            continue
        # An edited model may give all persons one value.
        own[name] = stacked[number[account], member[account] % stacked.shape[1], place % stacked.shape[2]]
    assert job.priors is not None
    fixed = {name: each for name, each in vars(job.priors).items() if isinstance(each, float)}
    given = {name: job.priors.named(name) for name in division.evidence.hyperparameters}
    unused = {name: each if isinstance(each, float) else 1.0 for name, each in given.items()}
    shared: dict[str, Any] = {
        name: np.asarray(each) for name, each in (unused | fixed | readings[0].shared).items()
    }
    tastes, weight = own.pop("topic_weights"), own.pop("weight", np.ones(len(account)))
    strengths = own.pop("topic_weights strength", None), shared.pop("topic_items strength", None)
    return Draw(
        event_person, account, weight, tastes, shared.pop("topic_items"), shared, *strengths, own
    ), place


def _cells(division: Division, component: Any, term: Any) -> np.ndarray:
    """[account, place]: each account's cells in its minibatch's table, and `UNKNOWN` past its last."""
    owners = [share.accounts[share.observed.tables[component][term].account] for share in division.shares]
    found = np.full(
        (len(division.log.accounts), np.bincount(np.hstack(owners), minlength=1).max(initial=1)), UNKNOWN
    )
    for account in owners:
        found[account, places(account)] = np.arange(len(account))
    return found


class Chain:
    """A chain's labels and scalars at each of `count` draws, and a few evenly spaced whole draws."""

    def __init__(self, job: Job, division: Division, count: int) -> None:
        self.job, self.division = job, division
        self.draws: list[Draw] = []
        self.labels: list[np.ndarray] = []
        self.trace: dict[str, list[float]] = defaultdict(list)
        self.curves: dict[str, list[float]] = defaultdict(list)
        self._kept = set(np.linspace(count - 1, 0, job.settings.keep_draws).round().astype(int))
        self._on_last = np.zeros(len(job.log.accounts))

    def add(self, readings: list[Reading], **figures: float) -> None:
        log, (draw, place) = self.job.log, draw_of(self.job, self.division, readings)
        if len(self.labels) in self._kept:
            self.draws.append(draw)
        self.labels.append(compact(log.account, draw.event_person))
        figures |= {name: each for name, each in readings[0].shared.items() if not np.ndim(each)}
        figures["log_likelihood"] = sum(float(each.likelihood) for each in readings)
        if "weight" in readings[0].own:
            last = readings[0].own["weight"].shape[1] - 1
            figures["persons"] = len(place)
            self._on_last[draw.person_account[place == last]] += np.bincount(draw.event_person)[place == last]
        for name, value in figures.items():
            self.trace[name].append(float(value))

    @property
    def is_crowded(self) -> bool:
        """Whether the last stick holds mass: an event of some account's, or a share of the log's."""
        events = self._on_last / len(self.labels)
        return events.max() >= 1 or events.sum() > MOST_SHARE_LAST * len(self.job.log)


def sample_of(evidence: Evidence, chains: list[Chain]) -> Sample:
    """The chains side by side. Curves that end early are padded with NaN."""
    steps = max(len(chain.curves["seconds"]) for chain in chains)

    def padded(curve: list[float]) -> list[float]:
        return curve + [np.nan] * (steps - len(curve))

    return Sample(
        evidence=evidence,
        draws=[chain.draws for chain in chains],
        labels=np.array([chain.labels for chain in chains]),
        trace={name: np.array([chain.trace[name] for chain in chains]) for name in chains[0].trace},
        curves={
            name: np.array([padded(chain.curves[name]) for chain in chains]) for name in chains[0].curves
        },
    )
