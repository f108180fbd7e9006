"""SVI and the Flax models on several devices and processes, and after a kill."""

import itertools
import logging
import os
import socket
import subprocess
import sys

import housemates
import numpy as np
import pytest
from housemates.data.simulate import simulate
from housemates.inference.checkpoint import CheckpointFile
from housemates.inference.processes import ProcessGroup
from housemates.inference.training import loop
from housemates.inference.variational import truncation

SVI = {"model": "lda", "method": "svi", "topics": 6, "sweeps": 60, "hold_out": 0.1}
NETWORK = {"model": "bfm", "dimensions": 8, "epochs": 3, "batch_size": 64}
OPTIONS = {"svi": SVI | {"batch_events": 650}, "network": NETWORK}

# A device's minibatch is half of one process's, so that both take the same steps. SVI is killed on the way.
MEMBER = f"""
import sys, housemates, jax
from housemates.inference import checkpoint, processes
if sys.argv[1]:
    processes.assemble(sys.argv[1], 2, int(sys.argv[2]))
assert jax.device_count() == 2
save = checkpoint.CheckpointFile.save
def dying(self, done, arrays):
    save(self, done, arrays)
    if done == 20:
        checkpoint.CheckpointFile.is_due = lambda self: False
        raise KeyboardInterrupt
checkpoint.CheckpointFile.is_due, checkpoint.CheckpointFile.save = lambda self: True, dying
fit = lambda: housemates.fit("events", checkpoint="progress", batch_events=325, **{SVI})
try:
    fit()
except KeyboardInterrupt:
    checkpoint.CheckpointFile.save = None
    fit().save(f"svi{{sys.argv[2]}}.nc")
housemates.fit("events", **{NETWORK}).save(f"network{{sys.argv[2]}}.nc")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    events = simulate(20, events=1400, items=48, genres=6)[["account", "item", "time", "visit"]]
    (folder := tmp_path_factory.mktemp("team") / "events").mkdir()
    events.iloc[:600].to_parquet(folder / "0.parquet")
    events.iloc[600:].to_parquet(folder / "1.parquet")
    return folder


@pytest.fixture(scope="module")
def alone(folder):
    return {name: housemates.fit(folder, **options) for name, options in OPTIONS.items()}


SLOW = pytest.mark.skipif("SLOW_TESTS" not in os.environ, reason="compiles twice over; set SLOW_TESTS=1")


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=SLOW)])
def test_two_devices_fit_what_one_does(processes, folder, alone, learned):
    address, ranks = "", "01"[:processes]
    if processes > 1:
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder.parent / "progress").unlink(missing_ok=True)
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(2 // processes)}
    members = [
        subprocess.Popen(
            [sys.executable, "-c", MEMBER, address, rank], cwd=folder.parent, env=os.environ | devices
        )
        for rank in ranks
    ]
    try:
        assert [member.wait(240) for member in members] == [0] * processes
    finally:
        for member in members:
            member.kill()
            member.wait()
    team = {name: [housemates.load(folder.parent / f"{name}{rank}.nc") for rank in ranks] for name in OPTIONS}
    for fits in team.values():
        np.testing.assert_equal(learned(fits[0]), learned(fits[-1]))
    for name in ("item_vectors", "account_vectors", "item_bias"):
        np.testing.assert_allclose(team["network"][0].arrays[name], alone["network"].arrays[name], atol=1e-4)
    # The restarts begin at the same guesses, and differ in their noise.
    ours, theirs = (fit.curves["elbo"][:, -20:] for fit in (team["svi"][0], alone["svi"]))
    error = np.sqrt((ours.var(axis=1) + theirs.var(axis=1)) / 20)
    assert (abs(ours.mean(axis=1) - theirs.mean(axis=1)) < 4 * error).all()
    assert (ours.mean(axis=1) > team["svi"][0].curves["elbo"][:, :3].mean(axis=1) + 4 * error).all()


@pytest.mark.parametrize("name", OPTIONS)
def test_a_killed_fit_goes_on_to_the_same_result(name, folder, alone, learned, tmp_path, monkeypatch, caplog):
    save, saves = CheckpointFile.save, itertools.count(1)

    def dying(self, done, arrays):
        save(self, done, arrays)
        if next(saves) == 7:  # in the middle of the network's second epoch
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "STRETCH", 4)
        patch.setattr(CheckpointFile, "is_due", lambda _: True)
        patch.setattr(CheckpointFile, "save", dying)
        housemates.fit(folder, checkpoint=tmp_path / "progress", **OPTIONS[name])
    monkeypatch.setattr(truncation, "first_guesses", None)
    monkeypatch.setattr(logging.getLogger("housemates"), "propagate", True)
    with caplog.at_level("INFO", "housemates"):
        resumed = housemates.fit(folder, checkpoint=tmp_path / "progress", **OPTIONS[name])
    assert "Going on from" in caplog.text
    np.testing.assert_equal(learned(resumed), learned(alone[name]))
    np.testing.assert_equal(*(each.curves | {"seconds": 0} for each in (resumed, alone[name])))


def test_a_team_refuses_what_it_cannot_share(small_log, monkeypatch):
    monkeypatch.setattr(ProcessGroup, "current", lambda: ProcessGroup(0, 2))
    with pytest.raises(housemates.InputError, match=r"Fit basket \(gradient\) in one"):
        housemates.fit(small_log, "basket")
