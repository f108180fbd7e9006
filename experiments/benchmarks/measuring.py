"""What every benchmark shares: its inputs, its clocks and its rows."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil

from ...data.events import EventLog
from ...data.simulate import simulate_log
from ...models.catalog import traits_of


class Row(NamedTuple):
    input: str
    work: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float = float("nan")


@dataclass(frozen=True)
class Workload:
    """What to time. `size` scales the simulated logs and the numbers of sweeps."""

    size: float = 1.0
    topics: tuple[int, ...] = (20, 70, 300)
    models: tuple[str, ...] = ("lda", "shared-account", "household", "basket", "attention-fm")
    real: tuple[str, EventLog] | None = None

    def __post_init__(self) -> None:
        for model in self.models:
            traits_of(model)  # refuses an unknown name before anything is timed

    def scaled(self, count: float, least: int = 2) -> int:
        return max(round(count * min(self.size, 1)), least)

    def simulated(
        self, events: float = 5e5, items: int = 1250, unevenness: float = 0.4
    ) -> tuple[str, EventLog]:
        """By default, the size of the first paper's EachMovie log."""
        events = max(round(events * self.size), 1000)
        log = simulate_log(
            events // 105, events=events, items=min(items, events // 10), unevenness=unevenness
        )
        return f"simulated, {events:,} events" + ", very uneven" * (unevenness > 1), log

    def main(self) -> tuple[str, EventLog]:
        """The user's log if there is one, and otherwise a small simulated one."""
        return self.real or self.simulated(8e4)


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The fastest of a few runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def run_python(*words: object) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in bytes as far as polling sees it."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, list(map(str, words)))
    return time.perf_counter() - started, peak


def run_command(*words: object) -> tuple[float, float]:
    return run_python("-m", "housemates.cli", *words, "--quiet")
