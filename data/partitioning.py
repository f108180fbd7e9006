"""A log of any size, regrouped on disk into parts that each hold whole accounts."""

import hashlib
import mmap
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .streaming import KEY

BUCKET_BITS = 20  # a part is a range of these leading bits of the keys
# A part has this share of the log, within bounds. The workers play no part, so any number may resume a job.
PARTS, LEAST_EVENTS, MOST_EVENTS = 32, 10_000, 125_000


class Partition:
    """Each piece is written to `scratch` in the order of its keys, so a part has one stretch of each."""

    def __init__(self, pieces: Iterable[pa.Table], scratch: IO[bytes]) -> None:
        self._scratch, self._edges = scratch, [0]
        counts, digest = np.zeros(1 << BUCKET_BITS, np.int64), hashlib.sha256()
        for piece in pieces:
            keys = piece[KEY].to_numpy()
            ordered = piece.take(np.argsort(keys, kind="stable")).combine_chunks()
            for batch in ordered.to_batches():
                scratch.write(data := batch.serialize())
                for content in chain.from_iterable(map(_contents, batch.columns)):
                    digest.update(content)
                self._edges.append(self._edges[-1] + len(data))
            counts += np.bincount((keys >> np.uint64(64 - BUCKET_BITS)).astype(int), minlength=len(counts))
            self._schema = piece.schema
        scratch.flush()
        self.digest, self.events = digest.hexdigest(), int(counts.sum())
        size = np.clip(self.events // PARTS, LEAST_EVENTS, MOST_EVENTS)
        used = np.flatnonzero(counts)
        part = (counts.cumsum() - counts)[used] // size
        self._lowest = used[np.diff(part, prepend=-1) > 0].astype(np.uint64) << np.uint64(64 - BUCKET_BITS)

    def __len__(self) -> int:
        return len(self._lowest)

    def __getitem__(self, part: int) -> pa.Table:
        stretches = []
        for first, last in pairwise(self._edges):
            # A mapping lasts for one stretch, or the pages around those that were read would pile up.
            whole = pa.py_buffer(mmap.mmap(self._scratch.fileno(), 0, access=mmap.ACCESS_READ))
            batch = pa.ipc.read_record_batch(whole[first:last], self._schema)
            start, end, *_ = *batch[KEY].to_numpy().searchsorted(self._lowest[part : part + 2]), len(batch)
            stretches.append(batch.take(np.arange(start, end)))
        return pa.Table.from_batches(stretches).combine_chunks()


def _contents(column: pa.Array) -> list[Any]:
    """Its values as bytes. Arrow's own buffers may hold anything under a null, or past the end."""
    if not pa.types.is_string(column.type):
        return [column.to_numpy(zero_copy_only=False).data]
    texts = column.fill_null("")
    joined = pc.call_function(
        "binary_join", [pa.ListArray.from_arrays([0, len(texts)], texts), pa.scalar("")]
    )
    return [pc.call_function("binary_length", [texts]).to_numpy().data, joined[0].as_buffer()]
