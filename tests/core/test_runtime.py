"""Fits keep to a container's limits, and leave the process and the home folder as they found them."""

import os
import threading
from types import SimpleNamespace

import housemates
import jax
import numpy as np
import platformdirs
import pytest
from housemates.data import datasets, machine
from housemates.inference import fitting, runtime
from jax.experimental.compilation_cache.compilation_cache import reset_cache

# A limit of a core and a half, and of 500 MB with 300 in use, of which 100 are cached files
GROUPS = {
    "0::/jobs/ours": {
        "jobs/cpu.max": "150000 100000",
        "jobs/ours/cpu.max": "max 100000",
        "jobs/ours/memory.max": "500000000",
        "jobs/ours/memory.current": "300000000",
        "jobs/ours/memory.stat": "anon 200000000\nactive_file 40000000\ninactive_file 60000000",
    },
    "4:memory:/unmounted\n2:cpu,cpuacct:/\n0::/": {
        "cpu,cpuacct/cpu.cfs_quota_us": "150000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "500000000",
        "memory/memory.usage_in_bytes": "300000000",
        "memory/memory.stat": "inactive_file 5\ntotal_inactive_file 100000000",
    },
}


@pytest.mark.parametrize("membership", GROUPS, ids=["version 2", "version 1"])
def test_a_containers_limits_are_honoured(membership, small_log, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "MOUNT", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert machine.usable_cores() == 64
    for name, text in (GROUPS[membership] | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.usable_cores(), machine.free_memory()) == (2, 300e6)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert machine.usable_cores() == 1
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=100e6))
    with pytest.raises(housemates.InputError, match=r"0\.4 GB is free"):
        housemates.fit(small_log, "unigram")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Our cache folder, for a user who has told JAX of none."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "home" / name)
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", None)
    reset_cache()
    yield tmp_path / "home" / "housemates" / "jax"
    jax.config.update("jax_compilation_cache_dir", before)
    reset_cache()


@pytest.fixture
def fit_that(small_log, monkeypatch):
    """Fit with some work in place of the training."""

    def run(work):
        monkeypatch.setattr(fitting, "_train", lambda *_: (work(), {"arrays": {}})[1])
        return housemates.fit(small_log, "bfm")

    return run


def compile_something():
    return jax.jit(lambda each: each + 1)(np.ones(2))


def test_a_fit_caches_only_its_own_code_and_leaves_jax_as_it_was(cache, fit_that):
    before = dict(jax.config.values)
    fit_that(compile_something)
    assert dict(jax.config.values) == before
    assert len(kept := list(cache.iterdir())) == 1
    with jax._src.config.persistent_cache_min_compile_time_secs(0.0):
        jax.jit(lambda each: each * 3)(np.ones(2))
    assert list(cache.iterdir()) == kept


def test_the_cache_drops_its_oldest_files(cache, fit_that, monkeypatch):
    monkeypatch.setattr(runtime, "CACHE_BYTES", 250)
    cache.mkdir(parents=True)
    for used, name in enumerate("cabd"):
        (cache / name).write_bytes(bytes(100))
        os.utime(cache / name, (used, 0))
    fit_that(list)
    assert sorted(path.name for path in cache.iterdir()) == ["b", "d"]


def test_a_home_that_cannot_be_written_is_done_without(cache, fit_that):
    cache.parents[1].touch()  # a file in a folder's place stops even root
    assert fit_that(compile_something).model == "bfm"


def test_data_sets_are_not_kept_in_the_cache(monkeypatch):
    monkeypatch.delenv(datasets.FOLDER_VARIABLE, raising=False)
    assert not datasets.data_folder().is_relative_to(platformdirs.user_cache_path("housemates"))


def test_a_forked_child_refuses_at_once(fit_that, monkeypatch):
    fit_that(list)
    monkeypatch.setattr(os, "getpid", os.getppid)
    with pytest.raises(housemates.InputError, match=r"forked.*spawn"):
        fit_that(list)


def test_fits_in_threads_take_turns(fit_that):
    inside, overlapped = threading.Barrier(2), []

    def work():
        try:
            overlapped.append(inside.wait(0.3))
        except threading.BrokenBarrierError:
            overlapped.append(None)

    threads = [threading.Thread(target=fit_that, args=[work]) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert overlapped == [None, None]
