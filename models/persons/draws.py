"""What Gibbs, SVI and NUTS all return for a model of persons."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Draw:
    """One whole draw, with labels of its own. Persons are rows, sorted by account; each made an event.

    `persons` holds what the model's parts know of each person:

    - `weight` [person]: chance of making the account's next visit; what is left of 1 is a newcomer's
    - `topic_weights` [person, topic]
    - `time_mean`, `time_scale`, `time_dof` [person]: a Student-t over standardised calendar time, with
      infinite `time_dof` for a Gaussian
    - `hour`, `weekday`, `device` [person, bin]: probabilities
    - `repeat_share` [person]: chance that an event comes from the person's own items, not from a topic

    Gibbs sums these out, so it gives their means, and in `strengths` each Dirichlet row's total
    (`topic_items` too), from which true draws can be made. SVI does the same where its guide is a
    Dirichlet. Otherwise the methods give draws, and no strengths.
    """

    event_person: np.ndarray  # [event], a row
    person_account: np.ndarray  # [person]
    persons: dict[str, np.ndarray]
    topic_items: np.ndarray  # [topic, item]
    hyperparameters: dict[str, np.ndarray]  # every field of the priors that is a number, learned or fixed
    strengths: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Sample:
    """A method's whole output. For SVI, a chain is a restart."""

    draws: list[list[Draw]]  # [chain][draw], few
    labels: np.ndarray  # [chain, draw, event], many: each event's person, counted from 0 in its account
    trace: dict[str, np.ndarray]  # [chain, draw], every draw after warm-up of the label-free scalars
    curves: dict[str, np.ndarray]  # [chain, step], from the start: `seconds`, `held_out`, `elbo`, `log_joint`
