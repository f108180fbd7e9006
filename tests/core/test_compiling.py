"""Numba's cache of compiled kernels."""

import importlib
import sys

import numba
import pytest
from housemates.models import compiling

CALLED = """
from numba.extending import register_jitable

@register_jitable
def step():
    return {step}
"""
KERNEL = """
from housemates.models.compiling import kernel
from called_by_kernel import step

@kernel(step)
def onward(x):
    return x + step()
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """The kernel as a new process would import it, with a file in another folder that it calls."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for name in ("kernels", "formulas"):
        (tmp_path / name).mkdir()
        monkeypatch.syspath_prepend(tmp_path / name)
    (tmp_path / "kernels/own_kernel.py").write_text(KERNEL)

    def load(step):
        (tmp_path / "formulas/called_by_kernel.py").write_text(CALLED.format(step=step))
        compiling._digest.cache_clear()
        importlib.invalidate_caches()
        for name in ("own_kernel", "called_by_kernel"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module("own_kernel").onward

    return load


def test_a_kernel_is_kept_until_a_file_that_it_calls_changes(imported):
    for step, hits in ((1, 0), (1, 1), (2, 0)):
        onward = imported(step)
        assert onward(10) == 10 + step
        assert sum(onward.stats.cache_hits.values()) == hits


def test_a_kernel_runs_where_no_folder_can_be_written(imported, tmp_path, monkeypatch):
    # A file in a folder's place stops even the superuser.
    for blocked in (tmp_path / "kernels/__pycache__", tmp_path / "home"):
        blocked.touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    onward = imported(3)
    assert onward(10) == 13
    assert onward.stats.cache_path is None
