"""The settings that the models of persons share. They say how to fit; the priors say what is believed."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real

from ...data.errors import InputError


@dataclass(frozen=True)
class CheckedSettings:
    """Settings that are switches, counts from 1 or positive numbers, as their annotations say."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_number = (
                isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf
            )
            is_count = is_number and isinstance(value, Integral)
            rules = {
                bool: (isinstance(value, bool), "true or false"),
                float: (is_number, "a positive number"),
                int: (is_count, "a whole number from 1"),
                int | None: (is_count or value is None, "a whole number from 1"),
            }
            holds, wanted = rules.get(field.type, (True, ""))
            if not holds:
                raise InputError(f"The setting {field.name} must be {wanted}, not {value!r}.")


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
