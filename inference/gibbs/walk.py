"""The loop under both moves on persons: lanes walk their visits in step, keeping each part's sums current."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...models.persons.parts import UNCHECKED, Part, pick

# On a CPU, XLA would hand each tiny step's table update to other threads, which more than doubles its cost.
# The cores are better spent on other shards and chains.
kernel = partial(
    jax.jit, static_argnames="form", compiler_options={"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
)

# From what was given for the visit's last event, the visit's log density [lane, person] and the persons'
# sizes without it: its label, how often to add it to each person, and a figure to report.
Choose = Callable[[Any, Array, Array], tuple[Array, Array, Array]]


class _Cursor(NamedTuple):
    """Where each lane is. A visit is walked once to score it, and again to settle it on its person."""

    event: Array
    opener: Array
    settling: Array
    density: Array  # [lane, person] of the visit so far
    weighed: Array  # events of the visit so far
    label: Array
    added: Array  # [lane, person]


def walk(
    model: list[Part],
    room: int,
    person: Array | None,
    goes_on: Array | None,
    lane_starts: Any,
    choose: Choose,
    given: Any,
) -> tuple[Array, Array]:
    """Take every visit from its `person`, score it under each column, and add it where `choose` says.

    With no `person`, the sums start empty. With no `goes_on`, each event is a visit. While a visit is scored,
    its events are added to every other column, so that each is predicted given the ones before it. Its own
    column loses them one by one, which by exchangeability gives the same product.

    Returns each event's label, and `choose`'s figure at each visit's last event.
    """
    size, first, ends = len(model[0].entries.row), lane_starts[:-1], lane_starts[1:]
    padding, blank = size - 1, jnp.zeros((len(first), room), jnp.float32)
    closing = None if goes_on is None else (~jnp.roll(goes_on, -1), ~jnp.roll(goes_on, -2))
    fetch = _fetcher(([part.entries for part in model], person, closing, given))

    def step(state: tuple) -> tuple:
        at, tables, results = state
        event = jnp.where(at.event < ends, at.event, padding)
        entries, current, closes, given = fetch(event)
        own = blank if current is None else blank + (current[:, None] == jnp.arange(room, dtype=jnp.int32))
        in_place = closes is None and current is not None  # then only two columns of a row change
        if in_place:
            tables = [entry.credit(table, current, -1) for entry, table in zip(entries, tables, strict=True)]
        without = [entry.read(table) for entry, table in zip(entries, tables, strict=True)]
        if closes is not None:
            removal = jnp.where(at.settling[:, None], own - 1, -own)
            without = [entry.add(sums, removal) for entry, sums in zip(entries, without, strict=True)]
        density = sum(
            (part.predict(entry, sums) for part, entry, sums in zip(model, entries, without, strict=True)),
            blank if closes is None else at.density,
        )
        weighed, sizes = entries[0].amount[:, 0], without[0][:, 0]
        if closes is None:
            label, change, figure = choose(given, density, sizes)
            at = at._replace(event=at.event + 1)
        else:
            label, added, figure = choose(given, density, sizes - at.weighed[:, None] * (1 - own))
            label, figure = jnp.where(at.settling, at.label, label), jnp.where(closes[0], figure, 0)
            added = jnp.where(at.settling[:, None], at.added, added)
            scoring = ~closes[0] & ~at.settling
            change = jnp.where(scoring[:, None], 1 - own, added)
            rewinds = closes[0] & (at.opener < at.event) & (at.event < ends)
            finishes = at.settling & closes[1]
            following = jnp.where(rewinds, at.opener, at.event + 1 + finishes)
            at = _Cursor(
                following,
                jnp.where(scoring, at.opener, following),
                rewinds | (at.settling & ~finishes),
                jnp.where(scoring[:, None], density, 0),
                jnp.where(scoring, at.weighed + weighed, 0),
                label,
                added,
            )
        if in_place:
            tables = [entry.credit(table, label, 1) for entry, table in zip(entries, tables, strict=True)]
        else:
            triples = zip(entries, tables, without, strict=True)
            tables = [entry.write(table, entry.add(sums, change)) for entry, table, sums in triples]
        return (
            at,
            tables,
            results.at[event].set(jnp.stack([label.astype(jnp.float32), figure], 1), **UNCHECKED),
        )

    cursor = _Cursor(
        first, first, jnp.zeros(len(first), bool), blank, blank[:, 0], jnp.zeros_like(first), blank
    )
    tables = [part.empty(room) if person is None else part.tally(person, room) for part in model]
    state = (cursor, tables, jnp.zeros((size, 2), jnp.float32))
    results = lax.while_loop(lambda state: (state[0].event < ends).any(), step, state)[2].at[padding].set(0)
    return results[:, 0].astype(jnp.int32), results[:, 1]


def _fetcher(tree: Any) -> Callable[[Array], Any]:
    """Reads a tree of per-event arrays at some events. Look-ups cost, so there is one for each type."""
    leaves, structure = jax.tree.flatten(tree)
    kinds = [jnp.dtype(jnp.int32 if leaf.dtype == bool else leaf.dtype) for leaf in leaves]
    packed = {
        kind: jnp.concatenate(
            [
                leaf.reshape(len(leaf), -1).astype(kind)
                for leaf, its in zip(leaves, kinds, strict=True)
                if its == kind
            ],
            1,
        )
        for kind in dict.fromkeys(kinds)
    }

    def fetch(event: Array) -> Any:
        rows, used, found = (
            {kind: pick(table, event) for kind, table in packed.items()},
            dict.fromkeys(packed, 0),
            [],
        )
        for leaf, kind in zip(leaves, kinds, strict=True):
            start, used[kind] = used[kind], used[kind] + math.prod(leaf.shape[1:])
            mine = rows[kind][:, start : used[kind]]
            found.append(mine.reshape(len(event), *leaf.shape[1:]).astype(leaf.dtype))
        return jax.tree.unflatten(structure, found)

    return fetch
