"""One answer to who made each event, from many draws.

The answer is the partition of each account with the least expected variation of information that a local
search finds (Wade and Ghahramani, 2018). Parting one person's events costs a, and joining two persons' costs
1 (Dahl, Johnson and Müller, 2022). With f(n) = n log n, and but for a constant, the loss is

    Σ_k f(n_k) − (1 + a) · mean over draws of Σ_kl f(n_kl)

where n_k counts person k's events, and n_kl those of them that the draw gives to its person l. Under this
loss a small cluster that comes and goes between draws costs more to keep than to absorb.
"""

import numpy as np
from scipy import sparse

from ...data.vocabulary import UNKNOWN
from ...models.persons.groups import distinct, heaviest, owners, spans, starts_of
from .alignment import match

PARTING = 0.8  # a. At 1, an account that most draws split, each a little differently, is called one person
SEARCHED, STARTS = 40, 4  # the most draws that the search reads, and how many of them it starts from
BLOCK, BLOCK_EVENTS = 4_000_000, 250_000  # labels and events handled at once, which bounds the memory


def estimate_partition(
    labels: np.ndarray, starts: np.ndarray, anchors: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each event's person, and the share of draws that agree once their persons are matched one to one.

    `labels` is [draw, event], counted from 0 in each account, and account `a` has the events
    `starts[a]:starts[a + 1]`. The labels returned may have gaps. Persons with `anchors` are never joined.
    """
    pinned = np.zeros(starts[-1], bool) if anchors is None else anchors != UNKNOWN
    person, probability = np.zeros(starts[-1], np.int32), np.ones(starts[-1], np.float32)
    for first, last in spans(starts, min(max(BLOCK // len(labels), 1), BLOCK_EVENTS)):
        if labels[:, first:last].any():
            inside = starts[np.searchsorted(starts, first) : np.searchsorted(starts, last) + 1]
            few = labels[:: -(-len(labels) // SEARCHED), first:last]
            person[first:last] = _Search(few, inside - first).run(pinned[first:last])
            probability[first:last] = _Search(labels[:, first:last], inside - first).agreement(
                person[first:last]
            )
    return person, probability


def _f(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(np.maximum(counts, 1))


class _Search:
    """The search in a block of accounts, all at once.

    Events that every draw puts together move as one atom. A slot is an account and a label; a partition is
    each atom's slot; a cluster is a slot in one draw.
    """

    def __init__(self, labels: np.ndarray, starts: np.ndarray) -> None:
        self.draws, account = len(labels), owners(starts)
        factors = np.random.default_rng(0).integers(2**64, size=self.draws + 1, dtype=np.uint64)
        signature = account.astype(np.uint64) * factors[-1]
        for draw, factor in zip(labels, factors, strict=False):
            signature += draw.astype(np.uint64) * factor
        # In the order of their first events, so that no account's ties are broken by its place among others.
        _, first, atom = np.unique(signature, True, True)
        first, self.atom = distinct(first[atom])
        sizes = np.bincount(self.atom)
        self.weight, self.account, labels = sizes.astype(float), account[first], labels[:, first]

        widths = np.zeros(len(starts) - 1, np.int64)
        np.maximum.at(widths, self.account, labels.max(axis=0).astype(np.int64) + 1)
        slot_starts = starts_of(widths)
        self.slots, self.slot_account = int(slot_starts[-1]), owners(slot_starts)
        self.first_slot = slot_starts[self.account]
        self.partitions = labels + self.first_slot
        self.cluster = (self.partitions + self.slots * np.arange(self.draws)[:, None]).T  # [atom, draw]
        parts = (np.ones(self.cluster.size), self.cluster.ravel(), np.arange(len(first) + 1) * self.draws)
        self.memberships = sparse.csr_array(parts, shape=(len(first), self.slots * self.draws))

    def run(self, pinned: np.ndarray) -> np.ndarray:
        """Each event's label in the best partition found. `pinned` events stay as a draw has them."""
        best, held = self.first_slot, np.bincount(self.atom, pinned) > 0
        least = np.bincount(self.slot_account, self._slot_losses(self._overlaps(best)))
        least[np.bincount(self.account, held, len(least)) > 1] = np.inf
        for start in np.unique(np.linspace(0, self.draws - 1, STARTS).astype(int)):
            drawn = self.partitions[start]
            partition, losses = self._merge(np.where(held, drawn, self._vote(drawn)), held)
            loss = np.bincount(self.slot_account, losses)
            best = np.where((loss < least - 1e-9)[self.account], partition, best)
            least = np.minimum(loss, least)
        return (best - self.first_slot)[self.atom]

    def agreement(self, labels: np.ndarray) -> np.ndarray:
        """The share of draws that give each event its label. The labels must split no atom."""
        partition = self.first_slot.copy()
        partition[self.atom] = self.first_slot[self.atom] + labels
        return (self._matched(partition)[self.cluster] == partition[:, None]).mean(axis=1)[self.atom]

    def _moves(self, target: np.ndarray, weight: np.ndarray | float = 1.0) -> sparse.csr_array:
        """[source, slot]: `weight` where the source goes to the slot."""
        kept = target != UNKNOWN
        parts = (np.broadcast_to(weight, target.shape)[kept], target[kept], starts_of(kept))
        return sparse.csr_array(parts, shape=(len(target), self.slots))

    def _overlaps(self, partition: np.ndarray) -> sparse.csr_array:
        """n_kl, as [slot, cluster]."""
        return self._moves(partition, self.weight).T.tocsr() @ self.memberships

    def _slot_losses(self, overlaps: sparse.csr_array) -> np.ndarray:
        slot = owners(overlaps.indptr)
        sizes = np.bincount(slot, overlaps.data, self.slots) / self.draws
        return _f(sizes) - (1 + PARTING) * np.bincount(slot, _f(overlaps.data), self.slots) / self.draws

    def _matched(self, partition: np.ndarray) -> np.ndarray:
        """Each cluster's slot, one to one within its draw."""
        pairs = self._overlaps(partition).tocoo()
        slot_in_draw = pairs.col // self.slots * self.slots + pairs.row
        partner = match(pairs.col, slot_in_draw, pairs.data, self.slots * self.draws)
        return np.where(partner == UNKNOWN, UNKNOWN, partner % self.slots)

    def _vote(self, partition: np.ndarray) -> np.ndarray:
        """Give each atom to the person that most draws give it to."""
        votes = self.memberships @ self._moves(self._matched(partition)) + self._moves(partition, 0.5)
        return votes.indices[heaviest(owners(votes.indptr), votes.data, len(partition))].astype(np.int64)

    def _merge(self, partition: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Merge each person into the larger one that draws most often join them to, while the loss falls.

        Returns the partition, and each slot's part of its loss. The atoms that are `held` do not move.
        """
        overlaps, slots = self._overlaps(partition), np.arange(self.slots)
        while True:
            sizes = np.bincount(partition, self.weight, self.slots)
            together = (overlaps @ overlaps.T).tocoo()
            order = sizes + slots / self.slots
            upward = order[together.col] > order[together.row]
            smaller, larger = together.row[upward], together.col[upward]
            nearest = heaviest(smaller, together.data[upward] / sizes[larger], self.slots)
            partner = np.append(larger, UNKNOWN)[nearest]
            apart = self._slot_losses(overlaps)
            joined = self._slot_losses(overlaps + self._moves(partner) @ overlaps)
            gains = (partner != UNKNOWN) & (joined < apart + apart[partner] - 1e-9)
            gains[partition[held]] = False
            moving = gains & ~gains[partner]
            if not moving.any():
                return partition, apart
            target = np.where(moving, partner, slots)
            partition, overlaps = target[partition], self._moves(target).T.tocsr() @ overlaps
