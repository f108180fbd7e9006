"""What a run promises besides exactness: room, threads, lanes, checkpoints and teams."""

import os
import socket
import subprocess
import sys
from dataclasses import replace

import housemates
import numpy as np
import numpyro.distributions as dist
import pytest
from housemates.data.errors import InputError
from housemates.inference import checkpoint
from housemates.inference.gibbs import census, chain, run
from housemates.inference.gibbs.hyperparameters import Hyperpriors
from housemates.models import lda
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

SHORT = {"model": "shared-account", "sweeps": 12, "topics": 4}


def same(one, other):
    return one.arrays.keys() == other.arrays.keys() and all(
        np.array_equal(each, other.arrays[name]) for name, each in one.arrays.items()
    )


@pytest.mark.parametrize("accelerated", [False, True])
def test_room_grows_and_changes_no_draw(problem, accelerated):
    crowd = problem(item=[0] * 24, time=list(np.repeat(np.arange(12.0), 2)))
    crowd.values |= {"time_spread": 1e-4, "time_strength": 1e-6, "concentration": 5.0}
    sampler = crowd.sampler(accelerated=accelerated)
    tight = sampler.start(np.zeros(24, int), np.zeros(24, int), crowd.values)
    ends = []
    for state in (tight, replace(tight, rooms={0: 64})):
        rng = np.random.default_rng(0)
        for _ in range(30):
            state = sampler.draw_persons(state, rng)
        ends.append(sampler.whole(state.person))
    assert tight.rooms == {0: 8} and len(set(ends[0])) >= 11
    np.testing.assert_array_equal(*ends)


def test_windows_lanes_and_wide_counts_change_no_draw(problem):
    """Against one event at a time, on accounts with visits far longer than a window."""
    rng = np.random.default_rng(0)
    account = np.repeat(np.arange(12), rng.integers(1, 70, 12))
    size, goes_on = len(account), np.diff(account, prepend=-1) == 0
    log = problem(
        account=list(account),
        item=list(rng.integers(3, size=size)),
        time=list(rng.normal(size=size)),
        link=list(goes_on * rng.choice([0, 0.5, 0.99], size, p=[0.05, 0.1, 0.85])),
        popularity=[0.2, 0.5, 0.3],
    )
    topic, ends = rng.integers(3, size=size), []
    for longest, changes in ((1024, {"window": 1}), (2**17, {"window": 5, "lanes": 3})):
        sampler, rng = log.sampler(), np.random.default_rng(1)
        form = sampler.layout.form
        sampler.layout = replace(
            sampler.layout, form=form._replace(plan=form.plan._replace(**changes), longest=longest)
        )
        states = [sampler.start(np.arange(size) // 12 % 3, topic, log.values)]
        for _ in range(10):
            states.append(sampler.draw_persons(states[-1], rng))
        ends.append([sampler.whole(state.person) for state in states])
    assert np.count_nonzero(np.diff(ends[0], axis=0)) > 200
    np.testing.assert_array_equal(*ends)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(1, 4))
def test_every_account_lies_whole_in_one_shard_and_shards_are_even(problem, lengths, shards):
    account = np.repeat(np.arange(len(lengths)), lengths)
    tiny = problem(account=list(account), item=[0] * len(account), time=[0] * len(account))
    layout = tiny.sampler(shards=shards).layout
    np.testing.assert_array_equal(layout.gather(layout.scatter(account)), account)
    held = [account[events] for events in layout.events.values()]
    assert sum(len(set(each)) for each in held) == len(lengths)
    assert np.ptp([len(each) for each in held]) <= max(lengths)


def test_too_many_persons_or_topics_are_refused(problem, small_log, monkeypatch):
    monkeypatch.setattr(chain, "MOST_COUNTS", 1000)
    tiny = problem(item=[0] * 40, time=[0] * 40)
    with pytest.raises(InputError, match="has reached 16 persons"):
        tiny.sampler().start(np.arange(40), np.zeros(40, int), tiny.values)
    with pytest.raises(InputError, match="up to 7,992 topics"):
        housemates.fit(small_log, "lda", topics=8000)


def test_the_moments_of_times_are_padded_with_nobody():
    count, _, _ = census.time_moments([np.array([0, 2.0, 0, 3])] * 3, 4)
    assert count.tolist() == [2, 3, 0, 0]


def test_a_hyperparameter_follows_its_posterior():
    hyperpriors = Hyperpriors(lda.Priors(alpha=dist.Gamma(2.0, 1.0), beta=dist.Uniform(0.5, 1.5)))
    rng, draws = np.random.default_rng(0), []
    values = hyperpriors.start(rng)
    for _ in range(1200):
        values = hyperpriors.update(values, lambda name, at: 3 * np.log(at[name]) - 2 * at[name], rng)
        draws.append((values["alpha"], values["beta"]))
    alpha, beta = np.array(draws[::4]).T
    assert stats.kstest(alpha, stats.gamma(5, scale=1 / 3).cdf).pvalue > 1e-3
    free = stats.gamma(4, scale=1 / 2).cdf
    assert stats.kstest(beta, lambda x: (free(x) - free(0.5)) / (free(1.5) - free(0.5))).pvalue > 1e-3


def test_threads_change_nothing_and_the_seed_does(small_log, monkeypatch):
    fits = []
    for cores, seed in ((1, 0), (3, 0), (3, 1)):
        monkeypatch.setattr(run, "CORES", cores)
        fits.append(housemates.fit(small_log, **SHORT, lanes=2, seed=seed))
    assert same(fits[0], fits[1]) and not same(fits[0], fits[2])


def test_a_killed_fit_goes_on_to_the_same_result(small_log, monkeypatch, tmp_path):
    whole, path, advance, sweeps = (
        housemates.fit(small_log, **SHORT),
        tmp_path / "progress",
        run.Run.advance,
        [],
    )

    def dying(self, running, number, sweep):
        if sweep == 9 and 9 not in sweeps:
            sweeps[:] = [9]
            raise KeyboardInterrupt
        sweeps.append(sweep)
        advance(self, running, number, sweep)

    monkeypatch.setattr(run, "CORES", 1)
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(run.Run, "advance", dying)
    with pytest.raises(KeyboardInterrupt):
        housemates.fit(small_log, **SHORT, checkpoint=path)
    assert same(housemates.fit(small_log, **SHORT, checkpoint=path), whole)
    assert min(sweeps) == 9
    housemates.fit(small_log, **SHORT, checkpoint=path, seed=1)
    assert min(sweeps) == 0


def test_a_foreign_file_is_not_overwritten_by_a_checkpoint(small_log, tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"):
        housemates.fit(small_log, **SHORT, checkpoint=path)
    assert path.read_text() == "mine"


def test_two_processes_fit_the_model_that_one_does(small_events, tmp_path):
    (folder := tmp_path / "events").mkdir()
    events = small_events[["account", "item", "time"]]
    events.iloc[:300].to_parquet(folder / "0.parquet")
    events.iloc[300:].to_parquet(folder / "1.parquet")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        sys.executable,
        "-m",
        "housemates.cli",
        "fit",
        folder,
        "-o",
        tmp_path / "team.nc",
        "--hold-out",
    ]
    command += [word for name, value in SHORT.items() for word in (f"--{name}", str(value))]
    command += ["--set", "lanes=2", "--coordinator", address, "--processes", "2", "--process"]
    members = [
        subprocess.Popen([*command, str(rank)], cwd=tmp_path, stderr=subprocess.DEVNULL) for rank in (0, 1)
    ]
    try:
        assert [member.wait(240) for member in members] == [0, 0]
    finally:
        for member in members:
            member.kill()
            member.wait()
    team, alone = (
        housemates.load(tmp_path / "team.nc"),
        housemates.fit(folder, **SHORT, lanes=2, hold_out=0.1),
    )
    np.testing.assert_allclose(team.scalars["held_out"], alone.scalars["held_out"], rtol=1e-6)
    assert team.assign().equals(alone.assign())


TWO_DEVICES = """
import sys, housemates, jax
from housemates.inference.gibbs import run
jax.default_backend, lay_out = lambda: "gpu", run.lay_out
def spied(*arguments):
    layout = lay_out(*arguments)
    assert len({shard.item.device for shard in layout.shards.values()}) == 2
    return layout
run.lay_out = spied
housemates.fit(sys.argv[1], "lda", sweeps=60, topics=4, chains=1, hold_out=0.1).save("two.nc")
"""


def test_two_devices_share_a_fit_and_predict_as_one_lane_does(small_events, tmp_path):
    """The CPU stands in for two accelerators."""
    small_events[["account", "item", "time"]].to_parquet(path := tmp_path / "events.parquet")
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", TWO_DEVICES, path], cwd=tmp_path, env=environment, check=True)
    alone = (
        housemates.fit(path, "lda", sweeps=60, topics=4, chains=6, hold_out=0.1).scalars["held_out"].mean(1)
    )
    shared = housemates.load(tmp_path / "two.nc").scalars["held_out"].mean()
    assert abs(shared - alone.mean()) < stats.t(5).isf(1e-3) * alone.std(ddof=1) * np.sqrt(7 / 6)


@pytest.mark.parametrize(("accelerated", "views"), [(False, 1), (False, 2), (True, 2)])
def test_lanes_in_step_keep_true_counts_and_find_the_topics_that_one_lane_does(problem, accelerated, views):
    rng = np.random.default_rng(0)
    account = np.repeat(np.arange(96), rng.integers(10, 60, 96))
    item = account % 3 * 6 + rng.integers(6, size=len(account))
    planted = problem(
        account=list(account),
        item=list(item),
        time=[0] * len(item),
        topics=3,
        items=18,
        popularity=[1 / 18] * 18,
    )
    planted.values |= {"alpha": 0.1, "repeat_share": 0.1}
    traces = []
    for plan in ({}, {"shards": 4, "views": views, "lanes": 4, "accelerated": accelerated}):
        sampler, trace = planted.sampler(**plan), []
        state = sampler.start(np.zeros_like(item), account % 3, planted.values)
        for _ in range(300):
            state = sampler.draw_topics(state, rng)
            trace.append(sum(term.log_density(planted.values) for term in sampler.terms(state)[0]))
        recount = sampler.start(np.zeros_like(item), sampler.whole(state.topic), planted.values)
        np.testing.assert_array_equal(state.item_topics, recount.item_topics)
        traces.append(np.reshape(trace[60:], (12, -1)).mean(1))
    assert stats.ttest_ind(*traces).pvalue > 1e-3
