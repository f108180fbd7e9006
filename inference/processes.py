"""Several processes that fit one model, through `jax.distributed`. One process alone is a group of one."""

import io
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from ..data.errors import InputError


@dataclass
class ProcessGroup:
    """Every process must make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    bytes_added: int = 0  # all that this process has given to `total`

    @classmethod
    def current(cls) -> Self:
        jax = sys.modules.get("jax")
        if jax is None or not jax.distributed.is_initialized():
            return cls()
        return cls(jax.process_index(), jax.process_count())

    def total(self, mine: Any) -> Any:
        """The sum over processes, the same on each."""
        if self.size == 1:
            return mine
        import jax

        mine = np.asarray(mine)
        self.bytes_added += mine.nbytes
        sharding, add = _adder()
        with jax.enable_x64(True):
            return np.array(add(jax.make_array_from_process_local_data(sharding, mine[None])))

    def exchange(self, mine: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Every process's named arrays."""
        if self.size == 1:
            return [mine]
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **mine)
        return [np.load(io.BytesIO(each)) for each in self._shared(packed.getvalue())]

    def _shared(self, mine: bytes) -> list[bytes]:
        """Every process's bytes."""
        sizes = self.total(len(mine) * (np.arange(self.size) == self.rank))
        return [
            self.total(np.frombuffer(mine if rank == self.rank else bytes(int(size)), np.uint8)).tobytes()
            for rank, size in enumerate(sizes)
        ]


def assemble(coordinator: str, processes: int, process: int) -> None:
    """Wait for the other processes. Call it before anything else uses JAX."""
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator needs a host and a port, as in node0:7000, not {coordinator!r}.")
    if not 0 <= process < processes:
        raise InputError(f"--process counts from 0, so it must be under {processes}.")
    import jax

    # A machine's own name often resolves to loopback, where no other could reach it. So only an address is
    # bound as it is; for a name, JAX listens on every interface.
    is_address = re.fullmatch(r"localhost|[\d.]+|\[.*\]", host)
    jax.distributed.initialize(
        coordinator, processes, process, coordinator_bind_address=coordinator if is_address else None
    )


@cache
def _adder() -> tuple[Any, Any]:
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    one_each = {device.process_index: device for device in jax.devices()}
    mesh = Mesh(np.array([one_each[rank] for rank in sorted(one_each)]), ("process",))
    everywhere = NamedSharding(mesh, PartitionSpec())
    add = jax.jit(lambda parts: parts.sum(0, dtype=parts.dtype), out_shardings=everywhere)
    return NamedSharding(mesh, PartitionSpec("process")), add
