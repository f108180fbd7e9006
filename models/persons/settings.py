"""The settings that the models of persons share. They say how to fit; the priors say what is believed."""

from dataclasses import dataclass

import numpy as np

from ...data.events import EventLog
from ..settings import CheckedSettings

USUAL_CHAINS = 2


@dataclass(frozen=True)
class PersonSettings(CheckedSettings):
    """None leaves the choice to the method."""

    topics: int | None = None
    sweeps: int | None = None  # for each chain, warm-up included; for SVI, the most passes over the log
    chains: int | None = None  # for SVI, restarts
    keep_draws: int = 10  # whole draws kept from each chain

    # Gibbs
    lanes: int | None = None  # one lane is the paper's exact sampler
    split_merge: bool = True
    topic_passes: int = 4  # topic steps in a sweep; they cost far less than its person step

    # SVI and NUTS
    truncation: int | None = None  # persons an account has room for at first

    # SVI
    batch_events: int | None = None
    learning_rate: float = 0.25
    tolerance: float = 0.005  # the gain in the ELBO, in nats an event, that counts as a plateau


def topic_count(log: EventLog, asked: int | None) -> int:
    """The number of topics. Unless asked, it grows with the cube root of the events, in steps of 8."""
    if asked is not None:
        return asked
    return int(min(8 * np.clip(round(len(log) ** (1 / 3) / 8), 1, 12), max(len(log.items), 2)))
