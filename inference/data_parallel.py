"""The devices that share a fit by gradients, in this process and in the others of its group.

An array is either replicated, the same on every device, or sharded, with a part for each. With one device
both are plain arrays, and nothing here adds to the compiled code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = Any  # arrays, nested in whatever JAX can flatten
AXIS = "device"
REPLICATED, SHARDED = PartitionSpec(), PartitionSpec(AXIS)


@dataclass(frozen=True)
class Replicas:
    """Every process must make the same calls in the same order, from one thread."""

    members: tuple[Any, ...] = (None,)  # by default, the one that JAX picks in this process

    @classmethod
    def every(cls) -> Self:
        members = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
        return cls(tuple(members)) if len(members) > 1 else cls()

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def mine(self) -> list[int]:
        """The places of this process's devices."""
        here = jax.process_index()
        return [
            place for place, each in enumerate(self.members) if each is None or each.process_index == here
        ]

    def spread(
        self, function: Callable[..., Any], takes: Sequence[PartitionSpec], gives: Sequence[PartitionSpec]
    ) -> Callable[..., Any]:
        """`function` on each device. It sees only its part of each `SHARDED` argument and result."""
        if len(self) == 1:
            return function

        def changed(change: Callable[[Any], Any], trees: Sequence[Tree], kinds: Sequence[Any]) -> Any:
            pairs = zip(trees, kinds, strict=True)
            return tuple(jax.tree.map(change, tree) if kind == SHARDED else tree for tree, kind in pairs)

        def on_one(*arguments: Tree) -> Any:
            results = function(*changed(lambda leaf: leaf[0], arguments, takes))
            return changed(lambda leaf: jnp.asarray(leaf)[None], results, gives)

        # Unchecked, a gradient stays on its device until `mean` is asked for.
        specs: Any = {"in_specs": tuple(takes), "out_specs": tuple(gives)}
        return jax.shard_map(on_one, mesh=self._mesh, check_vma=False, **specs)

    def mean(self, tree: Tree) -> Tree:
        """Within a function that is `spread`, the mean over the devices."""
        return tree if len(self) == 1 else jax.lax.pmean(tree, AXIS)

    def copy(self, tree: Tree) -> Tree:
        """A new copy on each device of what every process has."""
        if len(self) == 1:
            return jax.tree.map(jnp.array, tree)
        return jax.tree.map(lambda leaf: self._placed(REPLICATED, np.array(leaf)), tree)

    def shard(self, parts: Sequence[Tree]) -> Tree:
        """One of `parts` on each of this process's devices."""
        if len(self) == 1:
            return jax.device_put(parts[0])
        return jax.tree.map(lambda *leaves: self._placed(SHARDED, np.stack(leaves)), *parts)

    def cut(self, tree: Tree) -> Tree:
        """Shard the first axis of what every process has."""
        if len(self) == 1:
            return tree
        return jax.tree.map(
            lambda leaf: self._placed(SHARDED, np.stack(np.split(leaf, len(self)))[self.mine]), tree
        )

    def collect(self, sharded: Tree) -> list[Tree]:
        """Every device's part, in NumPy."""
        if len(self) == 1:
            return [jax.device_get(sharded)]
        whole = jax.device_get(self._gather(sharded))
        return [jax.tree.map(lambda leaf, place=place: leaf[place], whole) for place in range(len(self))]

    def near(self, copied: Tree) -> Tree:
        """The copy on one of this process's devices."""
        return copied if len(self) == 1 else jax.tree.map(lambda leaf: leaf.addressable_data(0), copied)

    def _placed(self, kind: PartitionSpec, array: np.ndarray) -> jax.Array:
        return jax.make_array_from_process_local_data(NamedSharding(self._mesh, kind), array)

    @cached_property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.members), (AXIS,))

    @cached_property
    def _gather(self) -> Callable[[Tree], Tree]:
        return jax.jit(lambda tree: tree, out_shardings=NamedSharding(self._mesh, REPLICATED))


ONE_REPLICA = Replicas()
