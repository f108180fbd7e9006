"""Move a posterior to a log with other codes."""

from dataclasses import replace

import numpy as np

from ...data.baskets import gather
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...inference.labelling.summary import count_persons
from ...inference.posterior import Posterior
from ...models.persons.groups import starts_of


def recode(old: EventLog, new: EventLog, posterior: Posterior, source: np.ndarray) -> Posterior:
    """The posterior for `new`, each of whose events is the `source` in `old`, or `UNKNOWN` if it is new.

    Whatever belonged to an account or an item that `new` lacks is left behind. A new account has no persons
    yet, and the labels of a new event mean nothing.
    """
    account, draws, labelling = old.accounts.codes(new.accounts.ids), posterior.draws, posterior.labelling
    stays = account != UNKNOWN
    draws = draws.at(event=source, account=account, row=gather(draws.row_starts[:: len(draws)], account)[1])
    topic_items = _columns(draws.topic_items, old.items.codes(new.items.ids))
    starts, persons = gather(labelling.starts, account)
    retired = labelling.highest_numbers()[account] * stays
    labelling = labelling.at(event=source, account=account, person=persons)
    return Posterior(
        posterior.evidence,
        replace(draws, sizes=draws.sizes * stays[:, None], topic_items=topic_items),
        replace(labelling, starts=starts, counts=labelling.counts * stays, retired=retired),
    )


def without_events(old: EventLog, new: EventLog, posterior: Posterior, kept: np.ndarray) -> Posterior:
    """The posterior for `new`, which has `old`'s events at the mask `kept`. Persons left with none go too."""
    posterior = recode(old, new, posterior, np.flatnonzero(kept))
    labelling = posterior.labelling
    person = labelling.persons(new)
    stays = np.bincount(person, minlength=len(labelling.number)) > 0
    places = starts_of(stays)
    starts = places[labelling.starts]
    label = (places[person] - starts[new.account]).astype(labelling.label.dtype)
    labelling = replace(labelling, label=label, starts=starts, number=labelling.number[stays])
    shrunk = np.diff(new.starts) < np.diff(old.starts)[old.accounts.codes(new.accounts.ids)]
    if shrunk.any():
        counts = np.array([count_persons(new, each) for each in posterior.draws.labels.T])
        labelling = labelling.with_counts(
            shrunk, counts[:, shrunk].reshape(len(labelling.counts), -1, shrunk.sum())
        )
    return replace(posterior, labelling=labelling)


def _columns(chances: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Probabilities over other outcomes. A new one is as likely as the rarest, which has only its prior."""
    if np.array_equal(codes, np.arange(chances.shape[-1])):
        return chances
    moved = chances[..., codes]
    moved[..., codes == UNKNOWN] = chances.min(axis=-1, keepdims=True) + 1e-12
    return moved / moved.sum(axis=-1, keepdims=True, dtype=float).astype(chances.dtype)
