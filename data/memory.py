"""Freed memory: kept within a stage that will ask for it again, and given back before the next stage."""

import ctypes
import platform

import numpy as np


def reuse_memory() -> None:
    """glibc hands back, and must fault in again, arrays larger than any that it has freed, up to 32 MB."""
    np.empty(31_000_000, np.uint8)


def release_memory() -> None:
    """glibc keeps freed arrays of up to 32 MB, in a heap for each thread, until it is asked for them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
