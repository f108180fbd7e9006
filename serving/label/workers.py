"""Where parts are labelled: in threads of this process, or on a Dask cluster."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Thread
from typing import Any, NamedTuple

from ...data.errors import InputError
from ...data.machine import free_memory, usable_cores
from .step import Labeller

THREAD_BYTES = 500_000_000  # for the part that each has in memory
PATIENCE = 30  # seconds, for a cluster to answer and to have a worker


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
    from distributed import Client

    for name in {type(each).__module__ for each in labeller.posterior.evidence.components}:
        if not name.startswith("housemates."):  # a user's model file, which no worker could import
            cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        client: Any = Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, PATIENCE)
        except TimeoutError as error:
            raise InputError(f"The Dask scheduler at {scheduler!r} has no workers.") from error
        shared, executor = (
            client.scatter(labeller, broadcast=True, hash=False),
            client.get_executor(pure=False),
        )

        def submit(work: Callable[..., Any], *arguments: Any) -> Future:
            return executor.submit(work, shared, *arguments)

        yield Workers(submit, lambda: 2 * max(sum(client.nthreads().values()), 1))
