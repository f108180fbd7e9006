"""Numba's cache of compiled kernels, made safe to upgrade under and to run without."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.codegen import get_host_cpu_features
from numba.extending import register_jitable

# For a function that kernels call, and that makes no array. Counting references to its arguments can take
# longer than its work.
within_kernel: Any = register_jitable(_nrt=False, error_model="numpy")


def kernel(*calls: Callable[..., Any], **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached. `calls` are the functions from other folders that are compiled into it."""
    return lambda function: cached(numba.njit(nogil=True, **options)(function), function, *calls)


def cached(compiled: Any, *functions: Callable[..., Any]) -> Any:
    """Keep `compiled` until any source file beside one of `functions` changes, or the processor.

    By itself Numba watches only the kernel's own file, and refuses to go on if it can write nowhere.
    """
    with suppress(RuntimeError):
        compiled.enable_caching()
        folders = {Path(inspect.getfile(each)).parent for each in functions}
        compiled._cache._cache_file._source_stamp = [get_host_cpu_features(), *map(_digest, sorted(folders))]
    return compiled


@cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()
