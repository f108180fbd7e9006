"""From the values at a declaration's sites to the draws that every method returns."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ...data.errors import InputError
from ...models.persons.batch import Batch
from ...models.persons.draws import Draw, Sample
from ...models.persons.mixture import draw_persons
from ...models.persons.stored import narrow
from ..job import Job
from ..search.grouping import number_groups
from .layout import Layout
from .sites import Trace

NEEDED = ("topic_items", "topic_weights", "beliefs")
OF_PERSONS = ("weight", "topic_weights", "time_mean", "time_scale", "hour", "weekday", "device")
MOST_SHARE_LAST = 0.01  # of all events, on the last person that the truncation has room for


class Reading(NamedTuple):
    """What a draw needs of one batch's trace."""

    person: Any  # [row, slot], among the truncated persons
    values: dict[str, Any]
    strengths: dict[str, Any]
    scalars: dict[str, Any]
    likelihood: Any


def read_trace(trace: Trace, batch: Batch, key: Any) -> Reading:
    """Under `jit`. Where a guide is a Dirichlet, its mean and total say more than its draw."""
    if missing := [name for name in NEEDED if name not in trace]:
        raise InputError(
            f"The model has no site named {missing[0]}. Queries need the sites topic_items and "
            "topic_weights, sampled or deterministic, and the model must end by calling `events`."
        )
    values, strengths = {}, {}
    for name in trace.keys() & {"topic_items", *OF_PERSONS}:
        value, concentration = trace[name]["value"], trace[name].get("concentration")
        if concentration is not None:
            value = concentration / concentration.sum(-1, keepdims=True)
            strengths[name] = concentration.sum(-1)
        values[name] = value
    scalars = {
        name: site["value"]
        for name, site in trace.items()
        if site["type"] == "sample" and not site["is_observed"] and site["value"].shape == ()
    }
    person = draw_persons(key, batch, trace["beliefs"]["value"])
    return Reading(person, values, strengths, scalars, trace["events"]["fn"].log_factor)


def draw_of(job: Job, layout: Layout, readings: list[Reading]) -> tuple[Draw, np.ndarray]:
    """One draw from every batch's reading, and each person's place among the truncated persons."""
    person = layout.by_event(np.stack([each.person for each in readings]))
    event_person, account = number_groups(job.log.account, person)
    place = np.zeros(len(account), np.int64)
    place[event_person] = person
    shape = readings[0].values["weight"].shape

    def gathered(tables: list[dict[str, Any]]) -> dict[str, np.ndarray]:
        whole = {name: np.asarray(each) for name, each in tables[0].items()}
        for name in whole.keys() - {"topic_items"}:
            # An edited model may give all of an account's persons one value.
            stacked = np.stack(
                [np.broadcast_to(each[name], shape + whole[name].shape[2:]) for each in tables]
            )
            whole[name] = layout.by_account(stacked)[account, place]
        return whole

    persons = gathered([each.values for each in readings])
    topic_items = persons.pop("topic_items")
    fixed = {name: each for name, each in vars(job.priors).items() if isinstance(each, float)}
    scalars = {name: np.asarray(each, float) for name, each in (fixed | readings[0].scalars).items()}
    if "time_mean" in persons:
        persons["time_dof"] = np.full(len(place), np.inf)
    if layout.cells is not None:
        # Queries count a person's own items from their events, and give popularity the prior's part.
        own = scalars["repeat_share"] * np.bincount(event_person)
        persons["repeat_share"] = scalars["repeat_share"] * own / (own + scalars["repeat_strength"])
    strengths = gathered([each.strengths for each in readings])
    return Draw(event_person, account, persons, topic_items, scalars, strengths), place


class Chain:
    """A chain's labels and scalars at each of `count` draws, and a few evenly spaced whole draws."""

    def __init__(self, job: Job, layout: Layout, count: int) -> None:
        self.job, self.layout = job, layout
        self.draws: list[Draw] = []
        self.labels: list[np.ndarray] = []
        self.trace: dict[str, list[float]] = defaultdict(list)
        self.curves: dict[str, list[float]] = defaultdict(list)
        self._kept = set(np.linspace(count - 1, 0, job.settings.keep_draws).round().astype(int))
        self._on_last = np.zeros(len(job.log.accounts))

    def add(self, readings: list[Reading], **figures: float) -> None:
        log, (draw, place) = self.job.log, draw_of(self.job, self.layout, readings)
        if len(self.labels) in self._kept:
            self.draws.append(draw)
        self.labels.append(narrow(draw.event_person - np.searchsorted(draw.person_account, log.account)))
        figures |= readings[0].scalars | {"log_likelihood": sum(float(each.likelihood) for each in readings)}
        if last := readings[0].values["weight"].shape[1] - 1:
            figures["persons"] = len(place)
            self._on_last[draw.person_account[place == last]] += np.bincount(draw.event_person)[place == last]
        for name, value in figures.items():
            self.trace[name].append(float(value))

    @property
    def is_crowded(self) -> bool:
        """Whether the last stick holds mass: an event of some account's, or a share of the log's."""
        events = self._on_last / len(self.labels)
        return events.max() >= 1 or events.sum() > MOST_SHARE_LAST * len(self.job.log)


def sample_of(chains: list[Chain]) -> Sample:
    """The chains side by side. Curves that end early are padded with NaN."""
    steps = max(len(chain.curves["seconds"]) for chain in chains)

    def padded(curve: list[float]) -> list[float]:
        return curve + [np.nan] * (steps - len(curve))

    return Sample(
        draws=[chain.draws for chain in chains],
        labels=np.array([chain.labels for chain in chains]),
        trace={name: np.array([chain.trace[name] for chain in chains]) for name in chains[0].trace},
        curves={
            name: np.array([padded(chain.curves[name]) for chain in chains]) for name in chains[0].curves
        },
    )
