"""What a run promises besides exactness: room, threads, lanes, checkpoints and processes."""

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
from housemates.data.viewing import simulate_viewing
from housemates.inference import checkpoint
from housemates.inference.gibbs import accelerated, persons, run, schedule
from housemates.inference.gibbs import sampler as sampling
from housemates.inference.gibbs.density import Density
from housemates.inference.gibbs.hyperparameters import Hyperpriors
from housemates.inference.gibbs.moves import Round
from housemates.inference.gibbs.prior_table import PriorTable
from housemates.inference.job import Job
from housemates.models import household, lda
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

SHORT = {"model": "shared-account", "sweeps": 12, "topics": 4}


def sampled(log, seed=0, checkpoint=None, **given):
    """All that a short run of `household` leaves but its times."""
    settings = household.Settings(sweeps=12, topics=4, chains=2, **given)
    found = run.sample(Job(log, household, settings, household.Priors(), seed, checkpoint=checkpoint))
    draws = [(each.event_person, each.tastes, each.topic_items) for chain in found.draws for each in chain]
    return np.concatenate([found.labels, *found.trace.values(), *sum(draws, ())], axis=None)


@pytest.fixture(scope="module")
def crowd(problem):
    """Two accounts of twelve persons each, between two quiet ones."""
    time = [0, 0.001, *np.repeat(np.arange(12.0), 2)] * 2
    values = {"time_spread": 1e-4, "time_strength": 1e-6, "concentration": 5.0}
    account = np.repeat(range(4), [2, 24] * 2)
    return problem(account=account, item=[0] * 52, time=time, values=values, ties=((2, 3, 1.0),))


def crowded(crowd, rounds, **options):
    sampler, rng = crowd.sampler(**options), np.random.default_rng(0)
    state = sampler.start(np.zeros(52, int), np.zeros(52, int), crowd.values)
    for _ in range(10):
        state = sampler.draw_persons(state, rng, rounds)
    return sampler.labels(state)


@pytest.mark.parametrize("rounds", [[Round(0.5)] * 9, [Round(draws=False, proposals=100)]])
def test_room_grows_and_changes_no_draw(crowd, rounds, monkeypatch):
    monkeypatch.setattr(persons, "ROOM", 8)
    tight = crowded(crowd, rounds)
    monkeypatch.setattr(persons, "ROOM", 64)
    assert len(set(tight[2:26])) > 8
    np.testing.assert_array_equal(tight, crowded(crowd, rounds))


def test_an_accelerators_room_grows_and_changes_no_draw(problem, monkeypatch):
    values, step, rooms = {"concentration": 1e3}, accelerated.person_pass, []
    tiny = problem(item=[0] * 14, time=[0] * 14, parts=(), values=values)
    sampler = tiny.sampler(on_device=True)
    state = sampler.start(np.zeros(14, int), np.zeros(14, int), tiny.values)
    ends = []
    for least in (0, 16):

        def spied(*given, least=least):
            rooms.append(max(given[-1], least))
            return step(*given[:-1], rooms[-1])

        monkeypatch.setattr(accelerated, "person_pass", spied)
        ends.append(sampler.labels(sampler.draw_persons(state, np.random.default_rng(0))))
    assert rooms == [8, 16, 16] and len(set(ends[0])) > 8
    np.testing.assert_array_equal(*ends)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(10, 200))
def test_every_account_lies_whole_in_one_shard_and_keeps_its_labels(problem, lengths, size):
    account = np.repeat(np.arange(len(lengths)), lengths)
    tiny = problem(account=account, item=0 * account, time=0 * account, parts=())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "CPU_EVENTS", size)
        sampler = tiny.sampler()
    labels = np.arange(len(account)) % 5
    np.testing.assert_array_equal(sampler.labels(sampler.start(labels, 0 * labels, tiny.values)), labels)
    held = [account[shard.events] for shard in sampler.shards]
    assert sum(len(set(each)) for each in held) == len(lengths)
    assert max(map(len, held)) < size + max(lengths)


def test_too_many_topics_are_refused(small_log):
    with pytest.raises(InputError, match="up to 7,992 topics"):
        housemates.fit(small_log, "lda", topics=8000)


def test_a_hyperparameter_follows_its_posterior():
    hyperpriors = Hyperpriors(
        lda.Priors(alpha=dist.Gamma(2.0, 1.0), beta=dist.Uniform(0.5, 1.5)), ["alpha", "beta"]
    )
    rng, draws = np.random.default_rng(0), []
    values = hyperpriors.start(rng)
    for _ in range(1200):
        values = hyperpriors.update(values, lambda name, at: 3 * np.log(at[name]) - 2 * at[name], rng)
        draws.append((values["alpha"], values["beta"]))
    alpha, beta = np.array(draws[::4]).T
    assert stats.kstest(alpha, stats.gamma(5, scale=1 / 3).cdf).pvalue > 1e-3
    free = stats.gamma(4, scale=1 / 2).cdf
    assert stats.kstest(beta, lambda x: (free(x) - free(0.5)) / (free(1.5) - free(0.5))).pvalue > 1e-3


@pytest.mark.parametrize(
    ("prior", "exact"),
    [
        (dist.Gamma(0.5, 4.0), stats.gamma(0.5, scale=0.25)),
        (dist.LogUniform(0.03, 10.0), stats.loguniform(0.03, 10)),
        (dist.Normal(1000.0, 0.1), stats.norm(1000, 0.1)),
        (dist.Normal(1.7e9, 1e6), stats.norm(1.7e9, 1e6)),
        (dist.HalfCauchy(2.0), stats.halfcauchy(scale=2)),
    ],
)
def test_a_priors_table_is_its_density(prior, exact):
    table, shares = PriorTable(prior), np.linspace(0.001, 0.999, 41)
    found = [table.log_density(each) for each in exact.ppf(shares)]
    np.testing.assert_allclose(found, exact.logpdf(exact.ppf(shares)), atol=1e-4)
    np.testing.assert_allclose(exact.cdf([table.quantile(each) for each in shares]), shares, atol=0.01)
    assert table.log_density(exact.support()[0] - 1e-3) == -np.inf


def test_a_default_fit_runs_until_it_converges_or_its_budget_ends(monkeypatch):
    events = simulate_viewing(3, seed=1).drop(columns="person").groupby("account").head(60)
    monkeypatch.setattr(schedule, "FIRST_CHECK", 20)
    found = housemates.fit(events, "lda", topics=2)
    sweeps = int(found.curves["sweep"].max()) + 1
    assert found.verdict().good and f"Converged in {sweeps:,} sweeps" in str(found.verdict())
    assert 25 < sweeps < schedule.MOST_SWEEPS and len(found.draws) == 20
    assert found.trace.sizes["draw"] == (found.curves["sweep"][0] >= sweeps // 2).sum()
    monkeypatch.setattr(schedule, "MOST_SWEEPS", sweeps // 2)
    cut_short = housemates.fit(events, "lda", topics=2).verdict()
    assert not cut_short.good and f"budget of {sweeps // 2:,} sweeps" in str(cut_short)


def test_a_model_with_units_and_no_seating_has_one_person_in_each_account(problem):
    tiny = problem(item=[0, 1, 2, 0, 1, 2], time=[0] * 6, first=[0] * 6, parts=())
    evidence = replace(tiny.evidence(), components=tiny.evidence().components[1:])
    sampler = tiny.sampler(500, evidence)
    state = sampler.start(np.zeros(3000, int), np.zeros(3000, int), tiny.values)
    draw = sampler.draw(sampler.draw_topics(state, np.random.default_rng(0)))
    np.testing.assert_allclose(draw.taste_strength, np.full(500, 6 + 2 * 0.4))
    assert sampler.topic_tallies(state)[1, 6] == 3000


def test_threads_change_nothing_and_the_seed_does(small_log, monkeypatch):
    monkeypatch.setattr(sampling, "CPU_EVENTS", 200)
    found = []
    for cores, seed in ((1, 0), (3, 0), (3, 1)):
        monkeypatch.setattr(run, "CORES", cores)
        found.append(sampled(small_log, seed, lanes=2))
    assert np.array_equal(found[0], found[1]) and not np.array_equal(found[0], found[2])


def test_a_killed_fit_goes_on_to_the_same_result(small_log, monkeypatch, tmp_path):
    whole, path, advance, sweeps = sampled(small_log), tmp_path / "progress", run.Run.advance, []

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
        sampled(small_log, checkpoint=path)
    assert np.array_equal(sampled(small_log, checkpoint=path), whole)
    assert min(sweeps) == 9
    sampled(small_log, checkpoint=path, seed=1)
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
    assert not np.array_equal(*team.scalars["log_joint"])
    assert team.assign().equals(alone.assign())


TWO_DEVICES = """
import sys, housemates, jax
from housemates.inference.gibbs import accelerated
jax.default_backend, passes, used = lambda: "gpu", accelerated.topic_passes, set()
def spied(*arguments):
    found = passes(*arguments)
    used.add(found[0].device)
    return found
accelerated.topic_passes = spied
housemates.fit(sys.argv[1], "lda", sweeps=60, topics=4, chains=2, hold_out=0.1).save("two.nc")
assert len(used) == 2
"""


def test_two_devices_take_a_chain_each_and_predict_as_one_lane_does(small_events, tmp_path):
    """The CPU stands in for two accelerators."""
    small_events[["account", "item", "time"]].to_parquet(path := tmp_path / "events.parquet")
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", TWO_DEVICES, path], cwd=tmp_path, env=environment, check=True)
    alone = (
        housemates.fit(path, "lda", sweeps=60, topics=4, chains=6, hold_out=0.1).scalars["held_out"].mean(1)
    )
    shared = housemates.load(tmp_path / "two.nc").scalars["held_out"].mean()
    assert abs(shared - alone.mean()) < stats.t(5).isf(1e-3) * alone.std(ddof=1) * np.sqrt(1 / 2 + 1 / 6)


@pytest.mark.parametrize(("on_device", "shards"), [(False, 1), (False, 8), (True, 1)])
def test_lanes_in_step_keep_true_counts_and_find_the_topics_that_one_lane_does(
    problem, on_device, shards, monkeypatch
):
    rng = np.random.default_rng(0)
    account = np.repeat(np.arange(96), rng.integers(10, 60, 96))
    item = account % 3 * 6 + rng.integers(6, size=len(account))
    planted = problem(account=account, item=item, time=0 * item, parts=(), topics=3, items=18)
    samplers, traces = [planted.sampler()], []
    monkeypatch.setattr(sampling, "CPU_EVENTS", len(item) / shards)
    samplers.append(planted.sampler(lanes=4, on_device=on_device))
    assert len(samplers[1].shards) == shards
    for sampler in samplers:
        state, trace = sampler.start(0 * item, account % 3, planted.values), []
        for _ in range(140):
            state = sampler.draw_topics(state, rng, 2)
            trace.append(Density(sampler, state)(None, planted.values))
        recount = sampler.start(0 * item, np.concatenate(state.topic), planted.values)
        np.testing.assert_array_equal(state.item_topics, recount.item_topics)
        traces.append(np.reshape(trace[20:], (12, -1)).mean(1))
    assert stats.ttest_ind(*traces).pvalue > 1e-3
