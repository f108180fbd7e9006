"""The household model: who shares an account, from its screens, sittings, runs, overlaps, clock and tastes.

A viewing picks a person, who picks a device among those in use at the time, an hour and a weekday, and for an
item that is new to the account a topic. Ties then pull the viewings of one run or sitting towards one person,
and push overlapping ones apart. A return to a series repeats what its last evening said, and counts for less.
Each new person pays a charge. With the ties and powers, it makes this a density and not a forward story.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpyro.distributions as dist
from housemates.models.kit import (
    Batch,
    CheckedPriors,
    Component,
    EventLog,
    Evidence,
    Fraction,
    Hour,
    Number,
    OwnItems,
    Period,
    PersonSettings,
    Positive,
    PositiveOverride,
    Power,
    Relative,
    Seating,
    SimplexOverride,
    Sittings,
    Tastes,
    Ties,
    Week,
    Weekday,
    events,
    kind_of,
    screen_among,
    topic_count,
)


@dataclass(frozen=True)
class Settings(PersonSettings):
    """How the model is fitted, and which of its parts are on."""

    chains: int | None = 4  # an account's persons can have several readings, and a chain may see only one
    topic_passes: int = 6  # α is the slowest to mix, and moves with each

    # What tells persons apart
    visits: bool = True
    calendar: bool = True
    clock: bool = True
    own_items: bool = True
    device: bool = True
    runs: bool = True
    overlaps: bool = True

    # What the ranking blends
    rank_persons: bool = True
    rank_topics: bool = True
    rank_repeats: bool = True
    rank_runs: bool = True
    rank_device: bool = True
    rank_duration: bool = False
    rank_season: bool = False
    rank_recent: bool = True
    rank_association: bool = True
    rank_popularity: bool = True
    rank_tempering: float = 0.25  # a power on each person's chance of being here, since labels err


@dataclass(frozen=True)
class Priors(CheckedPriors):
    """A number is fixed and a distribution is learned. The symbols are those of the shared-account model.

    All that bears on persons alone is fixed, so one account needs no others, and no odd one moves the rest.
    """

    concentration: Positive = 1.0  # γ: how readily an account gains a person, before its charge
    discount: Fraction = 0.0
    # Without floors on α and β, a topic would learn one person's own items by heart.
    alpha: Positive = dist.LogUniform(0.7, 10.0)  # α, for each topic: how broad a person's taste is
    beta: Positive = dist.LogUniform(0.03, 10.0)  # β, for each item: how broad a topic is

    # How many viewings it takes for a person to differ from their account
    device_strength: Positive = 0.25
    cue_strength: Positive = 0.25  # for each cue that has no prior of its own
    hour_strength: Positive = 12.0
    weekday_strength: Positive = 20.0
    week_strength: Positive = 10.0
    repeat_strength: Positive = 0.6

    # The periods of persons who visit once
    time_center: Number = 0.0  # ν
    time_strength: Positive = 0.01  # ξ
    time_dof: Positive = 1.0  # η
    time_spread: Positive = 0.01  # ρ

    # In place of the conjugate priors, for SVI and NUTS.
    topic_items: SimplexOverride = None
    topic_weights: SimplexOverride = None
    time_scale: PositiveOverride = None


class Weights(NamedTuple):
    """What each kind of evidence counts for, in one kind of log. `Power` and `Ties` explain their numbers."""

    charge: float  # nats for each person, in an account of 500 viewings
    seat: Power
    ties: Ties
    cue: Power
    hour: Power
    weekday: Power


def _in_runs(first: float, later: float, decay: float = 0) -> Power:
    return Power(first, first, later / first, decay, by_contrast=True)


def _by_sitting(power: float, by_contrast: bool = True) -> Power:
    return Power(power, 0, by_contrast=by_contrast)


# Those for runs were chosen on real households, and the others on single users merged into accounts.
RUNS = Weights(
    charge=12,
    seat=Power(0.9, 0.9, later=0.6, decay=1.2),
    ties=Ties(run=12, moved_run=3.4, overlap=-2.6, sitting=0.5, run_by="item", spread=3.2),
    cue=_in_runs(1.1, 1.05, decay=0.5),
    hour=_in_runs(0.4, 0.4),
    weekday=_in_runs(0.1, 0.08),
)
# The clock must then do a screen's work, and a short gap is as likely to be a housemate's.
RUNS_WITHOUT_SCREENS = RUNS._replace(
    charge=22,
    seat=Power(1.1, 1.1, later=0.1, decay=1.2),
    ties=replace(RUNS.ties, run=10, overlap=-3.7, sitting=0.09, spread=3.6),
    hour=_in_runs(0.65, 1.4),
    weekday=_in_runs(0.2, 0.2),
)
# With no item to follow, a screen's viewings of a few weeks stand in for a run.
ONE_OFFS = RUNS._replace(
    charge=12, seat=Power(later=0.75, decay=0.5), ties=replace(RUNS.ties, run_by="screen")
)
HABITS = Weights(40, Power(1, 0.02), Ties(overlap=-3, sitting=1), *map(_by_sitting, (1, 0.5, 0.25)))
UNMARKED_HABITS = HABITS._replace(charge=52, seat=Power(1, 0.2))
VISITS = Weights(
    58,
    Power(1, 0.06),
    Ties(overlap=-3, sitting=2.5, spread=4.5),
    *(_by_sitting(each, False) for each in (1, 0.8, 0.4)),
)
PERIOD = Power(1, 0.25)
LEAST_CONTRAST = 0.4  # for a viewing to say anything of taste


def evidence(log: EventLog, settings: Settings) -> Evidence:
    """What tells persons apart in this log."""
    cues = [name for name in log.cues if name != "device" or settings.device]
    screen = screen_among(cues)
    sittings = (
        Sittings.learn(log, screen) if settings.visits else Sittings(screen, log.has_clock, marked=False)
    )
    viewings = sittings.viewings(log)
    kind, is_marked = kind_of(viewings), viewings.visit is not None
    if kind == "runs" and settings.runs:
        weights = RUNS if screen else RUNS_WITHOUT_SCREENS
    elif kind == "one-offs" and screen and not is_marked:
        weights = ONE_OFFS
    else:
        weights = VISITS if kind == "visits" else HABITS if is_marked else UNMARKED_HABITS

    topics, least_contrast = topic_count(log, settings.topics), LEAST_CONTRAST * (kind != "visits")
    found: list[Component] = [
        Seating(power=weights.seat, charge=weights.charge),
        Tastes(topics=topics, returns=False, least_contrast=least_contrast),
        *(Relative(name, weights.cue) for name in cues),
    ]
    if settings.clock and log.has_clock:
        found += [Hour(power=weights.hour), Weekday(power=weights.weekday)]
    if settings.own_items and kind == "habits":
        found.append(OwnItems())
    # Housemates are there all year. The calendar counts only where the log shows that persons come and go.
    if settings.calendar and kind == "habits":
        found.append(Week(power=Power(1, 0)))
    if settings.calendar and kind == "visits":
        found.append(Period.of(log, power=PERIOD))
    return Evidence(
        tuple(found), sittings, weights.ties if settings.overlaps else replace(weights.ties, overlap=0)
    )


def model(batch: Batch, priors: Priors) -> None:
    """Each component samples its sites and scores every unit by person. `events` adds the ties."""
    events(batch, *(component.sites(batch, priors) for component in batch.components))
