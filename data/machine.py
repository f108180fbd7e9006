"""The cores and the memory that this process may use, within the limits of its container or job."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

MOUNT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The number of threads to run. `NUMBA_NUM_THREADS` lowers it."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        match _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():
                counts.append(math.ceil(int(quota) / int(period)))
    if (asked := os.environ.get("NUMBA_NUM_THREADS", "")).isdigit():
        counts.append(int(asked))
    return max(min(counts), 1)


def free_memory() -> int:
    """The bytes that this process can still take. Cached files count as free, for the kernel drops them."""
    import psutil

    amounts = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        match _words(group, "memory.max", "memory.current", "memory.limit_in_bytes", "memory.usage_in_bytes"):
            case [limit, used] if limit.isdigit():
                words = _words(group, "memory.stat")
                stat = dict(zip(words[::2], words[1::2], strict=True))
                cached = (
                    stat.get(f"total_{name}", stat.get(name, 0)) for name in ("active_file", "inactive_file")
                )
                amounts.append(int(limit) - int(used) + sum(map(int, cached)))
    return max(min(amounts), 0)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and of all above it, in version 1 or 2."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (MOUNT / controllers / each for each in (own, *own.parents))


def _words(folder: Path, *names: str) -> list[str]:
    """The words in those of some files that can be read."""
    paths = [folder / name for name in names if os.access(folder / name, os.R_OK)]
    return [word for path in paths for word in path.read_text().split()]
