"""The household model: who shares an account, from its screens, sittings, runs, overlaps, clock and tastes.

A viewing picks a person, who picks a device among those in use at the time, an hour and a weekday, and for an
item that is new to the account a topic. Ties then pull the viewings of one run or sitting towards one person,
and push overlapping ones apart. A return to a series repeats what its last evening said, so it counts for less.
"""

from dataclasses import dataclass, replace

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
    Returns,
    Seating,
    SimplexOverride,
    Sittings,
    Tastes,
    Ties,
    Week,
    Weekday,
    events,
    topic_count,
)


@dataclass(frozen=True)
class Settings(PersonSettings):
    """How the model is fitted, and which of its parts are on."""

    chains: int | None = 4  # an account's persons can have several readings, and a chain may see only one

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
    rank_duration: bool = True
    rank_season: bool = True
    rank_recent: bool = True
    rank_association: bool = True
    rank_popularity: bool = True
    rank_tempering: float = 0.25  # a power on each person's chance of being here, since labels err


@dataclass(frozen=True)
class Priors(CheckedPriors):
    """A number is fixed and a distribution is learned. The symbols are those of the shared-account model.

    All that bears on persons alone is fixed, so that one account needs no others, and no odd one moves the rest.
    """

    concentration: Positive = 1.0  # γ: how readily an account gains a person, before its charge
    discount: Fraction = 0.0
    # Without floors on α and β, a topic would learn one person's own items by heart.
    alpha: Positive = dist.LogUniform(0.3, 10.0)  # α, for each topic: how broad a person's taste is
    beta: Positive = dist.LogUniform(0.03, 10.0)  # β, for each item: how broad a topic is

    # How many viewings it takes for a person to differ from their account
    device_strength: Positive = 1.0
    cue_strength: Positive = 1.0  # for each cue that has no prior of its own
    hour_strength: Positive = 12.0
    weekday_strength: Positive = 20.0
    week_strength: Positive = 5.0
    repeat_strength: Positive = 1.0

    # The periods of persons who visit once
    time_center: Number = 0.0  # ν
    time_strength: Positive = 0.002  # ξ
    time_dof: Positive = 1.0  # η
    time_spread: Positive = 0.002  # ρ

    # In place of the conjugate priors, for SVI and NUTS.
    topic_items: SimplexOverride = None
    topic_weights: SimplexOverride = None
    time_scale: PositiveOverride = None


# What each kind of evidence counts for. These were chosen on real households, and checked on others.
SEAT = Power(opening=1, going_on=0.02, first=0.9, later=0.6, decay=1.2)
BARE_SEAT = Power(opening=1, going_on=0.02, first=1.0, later=0.2, decay=1.2)  # with no screen to pay for it
SCREEN_SEAT = Power(first=1.0, later=1.0, decay=0.5)  # with no item to join two screens
CUE = Power(opening=1, going_on=0, first=1.1, later=1.2, decay=0.5, by_contrast=True)
HOUR = Power(opening=0.8, going_on=0, first=0.4, later=0.45, by_contrast=True)
WEEKDAY = Power(opening=0.4, going_on=0, first=0.1, later=0.1, by_contrast=True)
RUN, MOVED_RUN, OVERLAP = 6.0, 3.6, -2.5  # log odds on one person
SITTING, SITTING_AMONG_RUNS = 1.0, 0.4  # the power on a short gap's odds
CHARGE, CHARGE_AMONG_RUNS = 14.0, 5.0  # nats for a person, in an account of 500 viewings
STAY, WSTAY = 0.1, 0.0
LEAST_CONTRAST = 0.4  # for a viewing to say anything of taste


def evidence(log: EventLog, settings: Settings) -> Evidence:
    """What tells persons apart in this log."""
    cues = [name for name in log.cues if name != "device" or settings.device]
    screen = "device" if "device" in cues else next(iter(cues), None)
    sittings = (
        Sittings.learn(log, screen) if settings.visits else Sittings(screen, log.has_clock, marked=False)
    )
    returns = Returns.learn(sittings.viewings(log))
    runs, habits, visitors = returns.runs * settings.runs, returns.habits, returns.visitors

    charge = CHARGE_AMONG_RUNS * runs + CHARGE * (1 - runs - visitors)
    found: list[Component] = [
        Seating(power=SCREEN_SEAT if returns.by_screen else SEAT if screen else BARE_SEAT, charge=charge),
        Tastes(topics=topic_count(log, settings.topics), returns=False, least_contrast=LEAST_CONTRAST),
        *(Relative(name, CUE) for name in cues),
    ]
    if settings.clock and log.has_clock:
        found += [Hour(power=HOUR), Weekday(power=WEEKDAY)]
    if settings.own_items and habits:
        found.append(OwnItems(power=Power(habits, habits, habits, habits)))
    # Housemates are there all year. The calendar counts only where the log shows that persons come and go.
    if settings.calendar and habits + visitors:
        found.append(Week(power=Power(habits + visitors, visitors * WSTAY, 0, 0)))
    if settings.calendar and visitors:
        found.append(Period.of(log, power=Power(visitors, visitors * STAY, 0, 0)))

    sitting = SITTING + runs * (SITTING_AMONG_RUNS - SITTING)
    ties = Ties(RUN * runs, MOVED_RUN * runs, OVERLAP * settings.overlaps, sitting)
    return Evidence(tuple(found), sittings, ties, replace(returns, runs=runs))


def model(batch: Batch, priors: Priors) -> None:
    """Each component samples its sites and scores every unit by person. `events` adds the ties."""
    events(batch, *(component.sites(batch, priors) for component in batch.components))
