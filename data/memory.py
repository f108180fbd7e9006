"""Giving freed memory back, so that one stage's peak is not added to the next one's."""

import ctypes
import platform


def release_memory() -> None:
    """glibc keeps freed arrays of up to 32 MB, in a heap for each thread, until it is asked for them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
