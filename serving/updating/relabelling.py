"""Find the persons of the accounts that have new events again, by the sampler that `fit` uses."""

from dataclasses import replace

import numpy as np

from ...data.baskets import gather
from ...data.events import EventLog
from ...data.vocabulary import UNKNOWN
from ...inference.gibbs.conditional import sample_given
from ...inference.gibbs.start import PERIODS
from ...inference.labelling.summary import labelling_of
from ...inference.parameters import person_parameters
from ...inference.posterior import OF_PERSONS, Draws, Labelling, Posterior
from ...models.persons.evidence import accounts_of
from ...models.persons.settings import PersonSettings
from ..population import last_draws, topic_strengths


def relabel(
    log: EventLog,
    posterior: Posterior,
    added: np.ndarray,
    seed: int,
    anchors: np.ndarray | None,
    most: int | None,
    split_merge: bool,
) -> Posterior:
    """`posterior`, which is in `log`'s codes, with the events at the mask `added` taken in.

    Persons keep the numbers that most of their events had. `most` is a model's fixed number of persons.
    """
    accounts, old, labelling = np.unique(log.account[added]), posterior.draws, posterior.labelling
    events = gather(log.starts, accounts)[1]
    part, is_new = accounts_of(log, accounts, events), added[events]
    earlier = np.where(is_new, UNKNOWN, labelling.label[events])
    numbers = np.append(labelling.number, 0)[np.where(is_new, UNKNOWN, labelling.persons(log)[events])]
    chains = last_draws(old, len(log))
    settings = PersonSettings(keep_draws=len(old) // len(chains), split_merge=split_merge and not most)
    known = None if anchors is None else anchors[events]
    sample = sample_given(part, posterior.evidence, chains, settings, seed, earlier, known, most or PERIODS)
    observed, rng = posterior.evidence.observe(part, known), np.random.default_rng(seed)
    if old.sites:
        for chain in sample.draws:
            for place, draw in enumerate(chain):
                drawn = person_parameters(part, posterior.evidence, observed, draw, rng)
                # A site that only an edited model's function has takes the fitted persons' mean.
                usual = {
                    name: np.repeat(each.mean(0)[None], len(draw.weight), 0)
                    for name, each in old.sites.items()
                }
                chain[place] = replace(
                    draw, sites={name: drawn[name].values if name in drawn else usual[name] for name in usual}
                )
    new = Draws.of(part, sample.draws)
    found = labelling_of(part, new, sample.labels, numbers, known)
    found = found.above(labelling.highest_numbers()[accounts], part, numbers)
    fresh = part.item[observed.drawn[is_new[observed.drawn]]]
    draws = _with_items(_draws(old, new, accounts, events), new, fresh, len(log))
    return Posterior(posterior.evidence, draws, _labelling(labelling, found, accounts, events))


def _with_items(old: Draws, new: Draws, items: np.ndarray, events: int) -> Draws:
    """Each draw keeps its own topics, and counts the new events' `items` by their topics in its `new` one."""
    items, counts = np.unique(items, return_counts=True)
    strengths = topic_strengths(old, events).astype(np.float32)
    drawn = new.topic_items[..., items] * topic_strengths(new, events)[..., None]
    drawn = np.maximum(drawn - new.hyperparameters["beta"].reshape(len(new), -1).mean(1)[:, None, None], 1e-9)
    masses = old.topic_items * strengths[..., None]
    masses[..., items] += counts * drawn / drawn.sum(axis=1, keepdims=True)
    totals = masses.sum(axis=2, dtype=float).astype(np.float32)
    masses /= totals[..., None]
    return replace(old, topic_items=masses, topic_strength=None if old.topic_strength is None else totals)


def _spliced(
    starts: np.ndarray, new_starts: np.ndarray, accounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Starts, and indices into the old rows followed by the new, once some `accounts` have their new rows."""
    source = np.arange(len(starts) - 1)
    source[accounts] = len(source) + np.arange(len(accounts))
    return gather(np.append(starts[:-1], starts[-1] + new_starts), source)


def _with(old: np.ndarray, at: np.ndarray, new: np.ndarray) -> np.ndarray:
    whole = old.astype(np.result_type(old, new))
    whole[at] = new
    return whole


def _draws(old: Draws, new: Draws, accounts: np.ndarray, events: np.ndarray) -> Draws:
    rows = _spliced(old.row_starts[:: len(old)], new.row_starts[:: len(new)], accounts)[1]
    own = {
        name: None
        if getattr(old, name) is None
        else np.concatenate([getattr(old, name), getattr(new, name)])[rows]
        for name in OF_PERSONS
    }
    return replace(
        old,
        **own,
        sizes=_with(old.sizes, accounts, new.sizes),
        labels=_with(old.labels, events, new.labels),
        sites={name: np.concatenate([each, new.sites[name]])[rows] for name, each in old.sites.items()},
    )


def _labelling(old: Labelling, new: Labelling, accounts: np.ndarray, events: np.ndarray) -> Labelling:
    starts, persons = _spliced(old.starts, new.starts, accounts)
    return Labelling(
        _with(old.label, events, new.label),
        _with(old.probability, events, new.probability),
        starts,
        np.append(old.number, new.number)[persons],
        old.with_counts(accounts, new.counts).counts,
        old.highest_numbers(),
    )
