"""What every method sees of a log: the same arrays for Gibbs, SVI and NUTS."""

from dataclasses import dataclass

import numpy as np

from ...data.events import EventLog


@dataclass(frozen=True)
class Calendar:
    """The map from seconds to standardised time, in which the time priors are stated."""

    center: float
    scale: float

    @classmethod
    def of(cls, log: EventLog) -> "Calendar":
        if log.time is None:
            return cls(0.0, 1.0)
        return cls(float(log.time.mean()), float(log.time.std()) or 1.0)

    def standardise(self, seconds: np.ndarray) -> np.ndarray:
        return (seconds - self.center) / self.scale


def topic_count(log: EventLog, asked: int | None) -> int:
    """The number of topics. Unless asked, it grows with the cube root of the events, in steps of 8."""
    if asked is not None:
        return asked
    return int(min(8 * np.clip(round(len(log) ** (1 / 3) / 8), 1, 12), max(len(log.items), 2)))


def calendar_times(log: EventLog, calendar: Calendar) -> np.ndarray:
    """Standardised times, each spread evenly over the step to which the log rounds them.

    Tied times would let a Gaussian's variance shrink to nothing, so that each date became a person.
    """
    if log.time is None:
        return np.zeros(len(log))
    distinct = np.unique(log.time)
    step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    offsets = (np.arange(len(log)) * (np.sqrt(5) - 1) / 2) % 1 - 0.5
    return calendar.standardise(log.time + step * offsets)


@dataclass(frozen=True, eq=False)
class Cue:
    """A categorical sign of who is here. A person's bins have the prior Dirichlet(strength · base)."""

    bins: np.ndarray  # [event], `UNKNOWN` where the event does not show the cue
    base: np.ndarray  # [bin], the population's shares


@dataclass(frozen=True, eq=False)
class Observed:
    """A log as a model of persons sees it. Per-event arrays follow `order`, which keeps visits together.

    An event with `link` 1 has the person of the event before it. With a smaller link, having that person
    multiplies the density by 1 / (1 − link).
    """

    order: np.ndarray  # [event] indices into the log; accounts stay where they are
    link: np.ndarray  # [event]
    weighed: np.ndarray  # [event] whether the event's person is drawn from the account's weights
    time: np.ndarray  # [event] standardised
    timed: np.ndarray  # [event] whether `time` is drawn from the person's Gaussian
    cues: dict[str, Cue]
    popularity: np.ndarray | None = None  # [item] the base of a person's own items, if they have any

    def between(self, first: int, last: int) -> "Observed":
        """Events `first:last`, which should be whole accounts."""
        part = slice(first, last)
        cues = {name: Cue(cue.bins[part], cue.base) for name, cue in self.cues.items()}
        columns = (self.order[part], self.link[part], self.weighed[part], self.time[part], self.timed[part])
        return Observed(*columns, cues, self.popularity)


def observe_events(log: EventLog) -> Observed:
    """The first paper's view: every event draws its own person and time."""
    every = np.ones(len(log), bool)
    times = calendar_times(log, Calendar.of(log))
    return Observed(np.arange(len(log)), np.zeros(len(log), np.float32), every, times, every, {})
