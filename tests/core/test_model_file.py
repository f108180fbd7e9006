"""The model file: what goes in comes out, and no failure damages one."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5netcdf
import h5py
import housemates
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from housemates.data.writing import atomic
from housemates.inference import fitted
from housemates.inference.fitted import HEADER
from housemates.inference.storage import VERSION, read_file, write_file
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as drawn

SAVED = Path(__file__).with_name("saved")
QUICK = settings(max_examples=12, deadline=None, derandomize=True, database=None)
TYPES = st.sampled_from(["bool", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture
def saved(planted_fit, tmp_path):
    planted_fit.save(tmp_path / "model.nc")
    return tmp_path / "model.nc"


@QUICK
@given(drawn.arrays(TYPES, drawn.array_shapes(min_dims=0, min_side=0, max_side=9)), st.text())
def test_any_array_and_any_text_come_back(folder, values, text):
    write_file(folder / "any.nc", {"note": {"text": text}}, {"group": {"values": values}})
    _, header, groups = read_file(folder / "any.nc", ["note"])
    assert header == {"note": {"text": text}}
    np.testing.assert_array_equal(groups["group"]["values"], values, strict=True)


@QUICK
@given(st.lists(st.text(min_size=1).map("x{}x".format), min_size=1, max_size=5, unique=True))
def test_any_ids_come_back(folder, ids):
    fit = housemates.fit(pd.DataFrame({"account": ids, "item": ids[::-1]}), "unigram", repeats=True)
    fit.save(folder / "ids.nc")
    lists = housemates.load(folder / "ids.nc").recommend()
    pd.testing.assert_frame_equal(lists, fit.recommend())
    assert set(lists["account"]) == set(lists["item"]) == set(ids)


def test_other_netcdf_readers_open_it(saved, planted_fit):
    with xr.open_datatree(saved, engine="h5netcdf") as tree:
        assert tree.attrs["format_version"] == VERSION
        np.testing.assert_array_equal(tree["draws/topic_items"], planted_fit.draws.topic_items)


def test_held_out_events_are_saved(small_events, tmp_path):
    fit = housemates.fit(small_events, "unigram", hold_out=0.2)
    fit.save(tmp_path / "model.nc")
    assert len(fit.log) + len(fit.held_out) == len(small_events)
    pd.testing.assert_frame_equal(
        housemates.load(tmp_path / "model.nc").held_out.to_frame(), fit.held_out.to_frame()
    )


@pytest.mark.parametrize("share", [0.00002, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_named(saved, share):
    whole = saved.read_bytes()
    saved.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(housemates.InputError, match="is truncated"):
        housemates.load(saved)


def test_a_flipped_byte_is_noticed(planted_fit, saved):
    noise = np.random.default_rng(0).random(100)
    replace(planted_fit, curves={"noise": noise}).save(saved)
    saved.write_bytes(saved.read_bytes().replace(noise[50].tobytes(), noise[51].tobytes()))
    with pytest.raises(housemates.InputError, match="is damaged"):
        housemates.load(saved)


def test_foreign_missing_and_newer_files_are_named(saved, tmp_path):
    (tmp_path / "events.csv").write_text("account,item\n")
    (tmp_path / "empty.nc").touch()
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(tmp_path / "weather.nc", engine="h5netcdf")
    with h5netcdf.File(saved, "a") as file:
        file.attrs["format_version"] = VERSION + 1
    messages = {"events.csv": "not a housemates", "weather.nc": "not a housemates", "empty.nc": "is empty"}
    for name, message in (messages | {"gone.nc": "no such file", "model.nc": "newer housemates"}).items():
        with pytest.raises(housemates.InputError, match=message):
            housemates.load(tmp_path / name)


def test_objects_are_never_pickled(planted_fit, saved):
    with pytest.raises(TypeError, match="only numbers"):
        replace(planted_fit, curves={"code": np.array([print], object)}).save(saved)


@pytest.mark.parametrize(
    "on_limit, code", [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)], ids=["failed write", "kill"]
)
def test_a_save_that_stops_half_way_leaves_the_old_file(saved, on_limit, code):
    """A limit on file sizes fails the write as a full disk does, or kills the process in mid-write."""
    script = f"""
import resource, signal, housemates
fit = housemates.load("model.nc")
signal.signal(signal.SIGXFSZ, signal.{on_limit})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
fit.save("model.nc")
"""
    before = saved.read_bytes()
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=saved.parent, capture_output=True, text=True
    )
    assert done.returncode == code
    assert saved.read_bytes() == before
    if on_limit == "SIG_IGN":
        assert "InputError: Cannot write model.nc" in done.stderr
        assert list(saved.parent.iterdir()) == [saved]


def test_any_flipped_bit_is_noticed_or_harmless(tmp_path):
    whole, rng = np.fromfile(SAVED / "unigram.nc", np.uint8), np.random.default_rng(0)
    wanted, refused = housemates.load(SAVED / "unigram.nc"), 0
    for place in [*rng.integers(2000, size=30), *rng.integers(len(whole), size=30)]:
        flipped = whole.copy()
        flipped[place] ^= 1 << rng.integers(8)
        flipped.tofile(tmp_path / "flipped.nc")
        try:
            found = housemates.load(tmp_path / "flipped.nc")
        except housemates.InputError as error:
            assert "is damaged" in str(error) or "is not a housemates" in str(error)
            refused += 1
        else:
            assert [getattr(found, name) for name in HEADER] == [getattr(wanted, name) for name in HEADER]
            assert found.recommend().equals(wanted.recommend())
    assert refused > 30


@pytest.mark.parametrize("model", ["ease", "lda", "basket"])
def test_any_missing_array_is_noticed(model, tmp_path):
    groups = read_file(SAVED / f"{model}.nc", [])[2]
    names = [f"{group}/{name}" for group, arrays in groups.items() for name in arrays]
    for name in np.random.default_rng(0).choice(names, 5, replace=False):
        with h5py.File(shutil.copy(SAVED / f"{model}.nc", tmp_path / "cut.nc"), "a") as file:
            del file[name]
        with pytest.raises(housemates.InputError, match=r"is damaged: an array .* is missing"):
            housemates.load(tmp_path / "cut.nc")


def test_a_file_that_was_rewritten_wrongly_is_named(tmp_path):
    _, header, groups = read_file(SAVED / "unigram.nc", list(HEADER))
    write_file(tmp_path / "bare.nc", header, groups | {"arrays": {}})
    with pytest.raises(housemates.InputError, match="is damaged: it has no 'popularity'"):
        housemates.load(tmp_path / "bare.nc").recommend()
    for name in HEADER:
        write_file(tmp_path / "odd.nc", header | {name: [] if name != "updates" else 1}, groups)
        with pytest.raises(housemates.InputError, match="is damaged"):
            housemates.load(tmp_path / "odd.nc")


@pytest.mark.parametrize("harm", ["missing", "shorter", "flat"])
def test_a_posterior_that_was_rewritten_wrongly_is_refused(harm, monkeypatch, saved):
    version, header, groups = read_file(saved, [*HEADER, "evidence"])
    names = [(group, name) for group in ("draws", "labelling") for name in groups[group]]
    for group, name in [*names, ("hyperparameters", "alpha")]:
        arrays = dict(groups[group])
        values = arrays.pop(name)
        if harm != "missing":
            arrays[name] = values[..., :-1] if harm == "shorter" else values.reshape(1, 1, 1, -1)
        elif name.endswith("_strength"):  # only some methods give these
            continue
        found = version, dict(header), groups | {group: arrays}
        monkeypatch.setattr(fitted, "read_file", lambda *_, found=found: found)
        with pytest.raises(housemates.InputError, match="is damaged"):
            housemates.load(saved)


@pytest.mark.parametrize(
    "name", ["draws/labels", "draws/taste_strength", "hyperparameters/alpha", "labelling"]
)
def test_an_array_cut_from_a_posterior_is_noticed(saved, name):
    with h5py.File(saved, "a") as file:
        del file[name]
    with pytest.raises(housemates.InputError, match="is damaged"):
        housemates.load(saved)


def test_a_private_model_stays_private(command, tmp_path):
    old, new = Path(shutil.copy(SAVED / "unigram.nc", tmp_path)), tmp_path / "new.nc"
    old.chmod(0o600)
    account, umask = housemates.load(old).log.accounts.ids[0], os.umask(0o022)
    try:
        for _ in ("as a new file", "over an open one"):
            assert command("update", old, "--forget", account, "-o", new).code == 0
            assert new.stat().st_mode & 0o777 == 0o600
            new.chmod(0o644)
        with atomic(old) as partial:
            partial.write_text("half of it")
            assert partial.stat().st_mode & 0o777 == 0o600
    finally:
        os.umask(umask)
