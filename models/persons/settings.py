"""The settings that the models of persons share. They say how to fit; the priors say what is believed."""

from dataclasses import dataclass

from ..settings import CheckedSettings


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
    topic_passes: int = 5  # topic steps in a sweep; they cost far less than its person step

    # SVI and NUTS
    truncation: int | None = None  # persons an account has room for at first

    # SVI
    batch_events: int | None = None
    learning_rate: float = 0.25
    tolerance: float = 0.005  # the gain in the ELBO, in nats an event, that counts as a plateau
