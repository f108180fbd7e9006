"""The shared-account model's predecessor: PLSA with the same number of persons in every account.

An event picks one of its account's persons, who draws a Gaussian time, a topic, and an item from that
topic. MAP-EM fits it, so its priors are pseudo-observations and belong to its settings.
"""

from dataclasses import dataclass

from .settings import CheckedSettings


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """Time is standardised, as in the shared-account model."""

    persons: int = 3
    topics: int | None = None  # None chooses from the log's size
    sweeps: int = 300  # the most rounds of EM
    tolerance: float = 1e-5  # the gain in the log joint, in nats an event, at which EM stops

    # Each weight's Dirichlet prior has a concentration of 1 plus its smoothing.
    person_smoothing: float = 0.1
    topic_smoothing: float = 0.25
    item_smoothing: float = 0.25

    # The normal-inverse-gamma prior on a person's period, centred on the log's mean time
    time_strength: float = 0.01
    time_dof: float = 2.0
    time_spread: float = 0.01
