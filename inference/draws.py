"""What Gibbs, SVI, NUTS and EM all return for a model of persons."""

from dataclasses import dataclass, field

import numpy as np

from ..models.persons.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Draw:
    """One whole draw, with labels of its own. Its persons are sorted by account, and each made an event.

    Gibbs sums tastes and topics out, so it gives their means, and each Dirichlet's total as its strength. SVI
    does the same where its guide is a Dirichlet. Otherwise they are true draws, with no strengths.
    """

    event_person: np.ndarray  # [event]
    person_account: np.ndarray  # [person]
    weight: np.ndarray  # [person] the chance of making the account's next visit; the rest is a newcomer's
    tastes: np.ndarray  # [person, topic]
    topic_items: np.ndarray  # [topic, item]
    hyperparameters: dict[str, np.ndarray]  # the priors that are numbers, and any other site that all share
    taste_strength: np.ndarray | None = None  # [person]
    topic_strength: np.ndarray | None = None  # [topic]
    # Those [person, ...] that the method did not sum out. One of cells has its account's in order, then NaN.
    sites: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Sample:
    """A method's whole output. For SVI, a chain is a restart."""

    evidence: Evidence
    draws: list[list[Draw]]  # [chain][draw], few
    labels: np.ndarray  # [chain, draw, event], many: each event's person, counted from 0 in its account
    trace: dict[str, np.ndarray]  # [chain, draw], every draw after warm-up of the label-free scalars
    curves: dict[str, np.ndarray]  # [chain, step], from the start: `seconds`, `held_out`, `elbo`, `log_joint`
