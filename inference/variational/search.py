"""Opening and closing persons by the ELBO, as in Hughes and Sudderth's memoized inference.

Gradients move units between persons, but seldom open or close one. Given the shared parameters, the bound is
a sum over accounts. So every account tries a move at once, and keeps it if its own part of the bound rises.
A trial changes only the arrays that the compiled steps are given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np

from ...models.persons.component import Values
from ...models.persons.distributions import TINY
from .minibatches import Share
from .moves import CYCLE, Moves
from .optimiser import Local, Optimiser, Pace, Sites
from .sites import Minibatch, Start

PATIENCE = 3 * len(CYCLE)  # failed moves in a row, after which an account is left alone
MOST_TRIALS = 10 * PATIENCE
PASSES_PER_CLIMB = 12
MOST_SHORTFALL = 3.0  # nats a person that gradients may add to the bound, and still be spared
DRAWS = 3  # from the guide, with the same noise in every trial
LEAST_GAIN, ERRORS = 1.0, 2.0  # nats that a move must gain, beyond so many standard errors
REGROUPINGS = 3
BRIEF, THOROUGH = np.geomspace(0.75, 0.25, 6), np.geomspace(1, 0.025, 24)  # the size of each gradient step
MEMORY = (0.3, 0.6)  # Adam's. The first gradients are huge, and a long memory of them would stall the rest

Beliefs = list[np.ndarray]  # for each device, [unit, person]


@dataclass(frozen=True, eq=False)
class Frozen:
    """A guide's shared parameters, held fixed for a search."""

    optimiser: Optimiser
    shared: Any
    fresh: Local  # under which every site is where its hint says
    draws: list[Sites]
    typical: Sites  # the first draw, with the topics at their mean
    topic_items: np.ndarray
    values: Values  # of the hyperparameters, for hints

    @classmethod
    def of(cls, optimiser: Optimiser, shared: Any, fresh: Local, first: Minibatch, values: Values) -> Self:
        drawn = [optimiser.draw_shared(shared, fresh, first, number) for number in range(DRAWS)]
        sites, topics = drawn[0]
        typical = {name: topics.get(name, each) for name, each in sites.items()}
        values = {**values, **{name: float(each) for name, each in sites.items() if not each.ndim}}
        draws = [each for each, _ in drawn]
        return cls(optimiser, shared, fresh, draws, typical, np.asarray(topics["topic_items"]), values)


class Search:
    """The moves in one minibatch, which has a share on each device.

    A trial's guide is the components' conjugate posterior given its persons. Where that does not suit the
    model, as after an edit, it `climbs` from there by gradients.
    """

    def __init__(self, frozen: Frozen, minibatch: Minibatch, shares: Sequence[Share], local: Local) -> None:
        self.frozen, self.minibatch, self.shares = frozen, minibatch, shares
        self.optimiser, self.replicas = frozen.optimiser, frozen.optimiser.replicas
        self.shapes = jax.tree.map(np.shape, self.replicas.collect(minibatch.start)[0])
        self.chances = [share.topic_chances(frozen.topic_items) for share in shares]
        self.beliefs = self._sorted(self._beliefs(minibatch.start, local))

    def gains_by_climbing(self) -> bool:
        """Whether the conjugate posterior falls short of the guide that gradients find."""
        plain, climbed = (np.hstack(self._bounds(self.beliefs, climbs)) for climbs in (False, True))
        persons = sum(np.count_nonzero(each) for each in map(Share.by_account, self.shares, self.beliefs))
        return not (climbed - plain).mean(axis=0).sum() < MOST_SHORTFALL * persons

    def run(self, unsettled: np.ndarray, climbs: bool, passes: int, rng: np.random.Generator) -> np.ndarray:
        """Try moves in the `unsettled` [account of the whole log], and return which have moved.

        Trials that climb are dear, so a fit that is allowed few `passes` makes few.
        """
        best, moved = self._bounds(self.beliefs, climbs), np.zeros_like(unsettled)
        patience = PATIENCE * unsettled
        trials = np.clip(passes // PASSES_PER_CLIMB, len(CYCLE), MOST_TRIALS) if climbs else MOST_TRIALS
        for trial in range(trials):
            if not any(patience[share.accounts].any() for share in self.shares):
                break
            turn, kind = divmod(trial, len(CYCLE))
            moves = [Moves(*each, turn, rng) for each in zip(self.shares, self.beliefs, strict=True)]
            proposed = self._refined(moves, list(map(CYCLE[kind], moves)), climbs)
            for at, (share, bounds) in enumerate(
                zip(self.shares, self._bounds(proposed, climbs), strict=True)
            ):
                gains, left = bounds - best[at], patience[share.accounts]
                error = gains.std(axis=0, ddof=1) / np.sqrt(DRAWS)
                wins = (left > 0) & (gains.mean(axis=0) > LEAST_GAIN + ERRORS * error)
                wins &= share.by_account(proposed[at].argmax(axis=1) != moves[at].label) > 0
                best[at] = np.where(wins, bounds, best[at])
                self.beliefs[at] = np.where(wins[share.account, None], proposed[at], self.beliefs[at])
                patience[share.accounts] = np.where(wins, PATIENCE, np.maximum(left - 1, 0))
                moved[share.accounts[wins]] = True
        return moved

    def guide_for(self, beliefs: Beliefs, climbs: bool) -> tuple[Local, Start]:
        start, local = self._start(beliefs), self.frozen.fresh
        return self._climbed(start, local, THOROUGH, len(THOROUGH) // 2) if climbs else local, start

    def _bounds(self, beliefs: Beliefs, climbs: bool) -> list[np.ndarray]:
        """For each device, [draw, account]: the accounts' parts of the bound."""
        local, start = self.guide_for(beliefs, climbs)
        given = (self.frozen.shared, local, self.minibatch._replace(start=start))
        bounds = [self.optimiser.draw(*given, sites, at).bounds for at, sites in enumerate(self.frozen.draws)]
        pairs = zip(self.shares, self.replicas.collect(bounds), strict=True)
        return [np.array(each, float)[:, : len(share.accounts)] for share, each in pairs]

    def _refined(self, moves: list[Moves], allowed: Beliefs, climbs: bool) -> Beliefs:
        """A few rounds of hard EM from a proposal, and one of the model's own beliefs."""
        beliefs = [each & (each.sum(axis=1, keepdims=True) == 1) for each in allowed]
        local = self.frozen.fresh
        for _ in range(REGROUPINGS):
            start = self._start(beliefs)
            local = self._climbed(start, local, BRIEF, len(BRIEF)) if climbs else local
            scores = [np.log(each + TINY) for each in self._beliefs(start, local, tied=False)]
            beliefs = list(map(Moves.regrouped, moves, scores, beliefs, allowed))
            pairs = zip(self.shares, beliefs, strict=True)
            allowed = [(share.by_account(each) > 0)[share.account] for share, each in pairs]
        return self._sorted(self._beliefs(self._start(beliefs), local))

    def _climbed(self, start: Start, local: Local, rates: np.ndarray, held: int) -> Local:
        """Gradient steps for the accounts' own sites. In the first `held`, units keep to their persons."""
        shared = self.frozen.shared
        for number, rate in enumerate(rates.tolist()):
            known = start.person if number < held else start.known
            minibatch = self.minibatch._replace(start=start._replace(known=known))
            moved, local, _ = self.optimiser.step(shared, local, minibatch, Pace(rate, *MEMORY))
            shared = shared._replace(rng_key=moved.rng_key)
        return local

    def _start(self, beliefs: Beliefs) -> Start:
        values, parts = self.frozen.values, []
        for at in self.replicas.mine:
            share, own = self.shares[at], beliefs[at].astype(np.float32)
            counts = share.topic_counts(own, self.chances[at], values["alpha"])
            parts.append(share.start(own, counts, values).padded(self.shapes))
        return self.replicas.shard(parts)

    def _beliefs(self, start: Start, local: Local, tied: bool = True) -> Beliefs:
        """With every site in the middle of its guide."""
        frozen, minibatch = self.frozen, self.minibatch._replace(start=start)
        outcome = self.optimiser.draw(frozen.shared, local, minibatch, frozen.typical, 0, False, tied)
        pairs = zip(self.shares, self.replicas.collect(outcome.beliefs), strict=True)
        return [each[: len(share.account)] for share, each in pairs]

    def _sorted(self, beliefs: Beliefs) -> Beliefs:
        return list(map(Share.largest_first, self.shares, beliefs))
