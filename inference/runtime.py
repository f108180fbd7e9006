"""JAX and NumPyro have one state for the whole process. Our work borrows it, and leaves it as it was."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from ..data.errors import InputError

CACHE_BYTES = 500e6

_numpyro_lock, _cache_lock = threading.RLock(), threading.Lock()
_cache, _cache_users = ExitStack(), 0
_process: int | None = None  # the one in which JAX started its threads


@contextmanager
def exclusive_runtime() -> Iterator[None]:
    """Wait for any other thread's fit, since all share NumPyro's handlers; and keep what is compiled."""
    with compilation_cache(), _numpyro_lock:
        yield


@contextmanager
def compilation_cache() -> Iterator[None]:
    """Keep what JAX compiles in this block: in the user's cache folder, unless JAX was told of another."""
    global _cache_users, _process
    if _process not in (None, os.getpid()):
        raise InputError(
            "This process was forked from one that has used JAX, which would hang here. Start processes with "
            'multiprocessing.get_context("spawn").'
        )
    with _cache_lock:
        if not _cache_users:
            _cache.enter_context(_caching())
        _cache_users, _process = _cache_users + 1, os.getpid()
    try:
        yield
    finally:
        with _cache_lock:
            _cache_users -= 1
            if not _cache_users:
                _cache.close()


@contextmanager
def _caching() -> Iterator[None]:
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    ours: dict[str, object] = {"jax_persistent_cache_min_compile_time_secs": 0.0}
    folder = _cache_folder() if jax.config.values["jax_compilation_cache_dir"] is None else None
    if folder is not None:
        ours["jax_compilation_cache_dir"] = str(folder)
    theirs = {name: jax.config.values[name] for name in ours}
    for name, value in ours.items():
        jax.config.update(name, value)
    try:
        yield
    finally:
        for name, value in theirs.items():
            jax.config.update(name, value)
        if folder is not None:
            reset_cache()  # JAX would go on writing to the folder that it has opened
            _trim(folder)


def _cache_folder() -> Path | None:
    """None where the home is read-only."""
    folder = platformdirs.user_cache_path("housemates") / "jax"
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def _trim(folder: Path) -> None:
    """Delete the files that were used longest ago. JAX's own bound reads the whole folder at every write."""
    with suppress(OSError):  # another process is trimming it
        files, total = {path: path.stat() for path in folder.iterdir()}, 0
        for path in sorted(files, key=lambda path: -files[path].st_atime):
            total += files[path].st_size
            if total > CACHE_BYTES:
                path.unlink()
