"""Labelling files of any size into a folder, a part at a time."""

import hashlib
import io
import json
import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ...data.errors import InputError
from ...data.memory import release_memory
from ...data.options import ReadOptions
from ...data.partitioning import Partition
from ...data.reading import require_events
from ...data.streaming import Description
from ...data.summary import counted, how_read, skips
from ...data.vocabulary import one_or_many
from ...data.writing import PathLike, write_parquet
from ...inference.intake import tell
from .folder import Folder
from .step import Labeller
from .workers import Workers, dask_workers, local_workers

logger = logging.getLogger("housemates")
Labelled = tuple[dict[str, bytes], dict[str, int]]  # a Parquet file for each table, and the rows skipped


def label_files(
    labeller: Labeller,
    events: Any,
    path: PathLike,
    options: ReadOptions,
    scheduler: str | None = None,
    progress: bool = False,
) -> None:
    """Write the parts that the folder at `path` does not have yet."""
    folder = Folder(path, labeller.tables, labeller.population.file_mode, one_or_many(events))
    choices = {"tables": list(labeller.tables), "chains": labeller.chains} | (
        asdict(labeller.listing) if "lists" in labeller.tables else {}
    )
    job = {"model": _digest(labeller), "options": choices}
    folder.require_free(job)
    # The scratch file has no name, so no kill can leave it. A job that resumes reads its events again.
    with (
        local_workers(labeller) if scheduler is None else dask_workers(labeller, scheduler) as workers,
        tempfile.TemporaryFile(dir=folder.path if folder.path.exists() else folder.path.parent) as scratch,
    ):
        stream = labeller.stream(events, options)
        try:
            partition = Partition(
                tqdm(labeller.pieces(stream), "Reading", unit=" pieces", **_bar(progress)), scratch
            )
        except OSError as error:
            raise InputError(
                f"Cannot keep the events beside {path} while they are labelled: {error}."
            ) from error
        pa.default_memory_pool().release_unused()
        description, source = stream.description, stream.description.source
        require_events(partition.events, source)
        read = f"Read {counted(partition.events, 'event')}, and made {counted(len(partition), 'part')}."
        tell([read, *how_read(source, labeller.population.log.has_clock), *source["notes"]], source["notes"])
        reading = [len(partition), description.integer, source["time"]]
        folder.start(job | {"events": f"{partition.digest} {json.dumps(reading, sort_keys=True)}"})
        left = [part for part in range(len(partition)) if not folder.has(part)]
        if done := len(partition) - len(left):
            logger.info(f"{path} has {counted(done, 'part')} of them already.")
        skipped: Counter[str] = Counter()
        results = _results(workers, partition, left, description)
        for part, (files, rows) in tqdm(results, "Labelling", len(left), unit=" parts", **_bar(progress)):
            folder.write(part, files)
            skipped += rows
    folder.finish()
    tell([*skips(skipped), f"Wrote {', '.join(labeller.tables)} in {path}."], [])


def _bar(progress: bool) -> dict[str, Any]:
    return {"disable": None if progress else True, "leave": False}


def _results(
    workers: Workers, partition: Partition, parts: list[int], description: Description
) -> Iterator[tuple[int, Labelled]]:
    """Each part's result as it comes. Only the parts under way are in memory."""
    waiting, running = iter(parts), dict[Future, int]()
    while True:
        for part in islice(waiting, max(workers.places() - len(running), 0)):
            running[workers.submit(_label_part, partition[part], description)] = part
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


def _label_part(labeller: Labeller, events: pa.Table, description: Description) -> Labelled:
    (tables, skipped), files = labeller.label(events, description), {}
    for name in labeller.tables:
        write_parquet(iter([tables.pop(name)]), file := io.BytesIO())
        files[name] = file.getvalue()
    release_memory()
    return files, skipped


def _digest(labeller: Labeller) -> str:
    """It is the same for a fit and for that fit without its accounts."""
    fit, draws = labeller.population, labeller.posterior.draws
    about = [fit.model, fit.seed, fit.settings, fit.keeps_repeats, labeller.posterior.evidence.describe()]
    digest = hashlib.sha256(
        json.dumps([about, fit.log.items.ids.tolist()], sort_keys=True, default=str).encode()
    )
    for _, values in sorted((fit.arrays | draws.hyperparameters | {"topics": draws.topic_items}).items()):
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()
