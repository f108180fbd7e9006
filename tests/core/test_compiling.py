"""Numba's cache of compiled kernels, and that a log's size compiles nothing."""

import importlib
import sys

import jax
import numba
import numpy as np
import pytest
from housemates.data.simulate import simulate_log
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


def signatures():
    """Of every kernel that the package has loaded."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("housemates.")]
    kernels = [each for module in modules for each in vars(module).values()]
    return {
        (each.py_func, signature)
        for each in kernels
        if isinstance(each, numba.core.dispatcher.Dispatcher)
        for signature in each.signatures
    }


@pytest.mark.parametrize("model", ["household", "basket"])
def test_a_fit_of_a_new_size_compiles_nothing(model, quick_fit, caplog):
    def compilations():
        return [record.message for record in caplog.records if record.message.startswith("Compiling")]

    quick_fit(simulate_log(accounts=9, events=1100, items=50), model)
    before = signatures()
    with jax.log_compiles():
        fit = quick_fit(simulate_log(accounts=14, events=1703, items=71, seed=1), model)
        assert not compilations()
        jax.jit(lambda x: x + 1)(np.zeros(3))
        assert len(compilations()) == 1
    assert any(name.endswith("validation_loss") for name in fit.curves)
    assert before and signatures() == before
