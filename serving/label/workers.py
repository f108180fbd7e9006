"""Where parts are labelled: in threads of this process, or on a Dask cluster."""

import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Thread
from typing import Any, NamedTuple

from ...data.errors import InputError
from ...data.machine import free_memory, usable_cores
from .step import Labeller

logger = logging.getLogger("housemates")

THREAD_BYTES = 500_000_000  # for the part that each has in memory
PATIENCE = 30  # seconds, for a cluster to answer


class Workers(NamedTuple):
    submit: Callable[..., Future]  # a function of the labeller, and its other arguments
    places: Callable[[], int]  # how many parts to have under way


@contextmanager
def local_workers(labeller: Labeller) -> Iterator[Workers]:
    """A thread for each part. A pool's would make Ctrl-C wait for the parts under way."""
    count = max(min(usable_cores(), free_memory() // THREAD_BYTES), 1)

    def submit(work: Callable[..., Any], *arguments: Any) -> Future:
        future = Future()

        def run() -> None:
            try:
                future.set_result(work(labeller, *arguments))
            except BaseException as error:
                future.set_exception(error)

        Thread(target=run, daemon=True).start()
        return future

    yield Workers(submit, lambda: count)


@contextmanager
def dask_workers(labeller: Labeller, scheduler: str) -> Iterator[Workers]:
    """Parts and tables travel through the cluster, so its workers need none of the files."""
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask. Install the `dask` extra.")
    import cloudpickle
    from dask import config
    from distributed import Client, KilledWorker

    for name in {type(each).__module__ for each in labeller.posterior.evidence.components}:
        if not name.startswith("housemates."):  # a user's model file, which no worker could import
            cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        client: Any = Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from error
    # Data go inside their tasks, however large, so that the scheduler can run those of a lost worker again.
    with client, config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        if not client.nthreads():
            logger.warning(f"Waiting for a worker at {scheduler}.")
        shared = client.submit(pickle.loads, cloudpickle.dumps(labeller), pure=False)
        if error := shared.exception():
            raise InputError(f"A Dask worker cannot load the model: {error!r}. It needs this housemates.")
        executor = client.get_executor(pure=False)

        def submit(work: Callable[..., Any], *arguments: Any) -> Future:
            return executor.submit(work, shared, *arguments)

        try:
            yield Workers(submit, lambda: 2 * max(sum(client.nthreads().values()), 1))
        except (KilledWorker, CancelledError) as error:
            raise InputError(f"The Dask cluster lost a part: {error!r}. The same command goes on.") from error
