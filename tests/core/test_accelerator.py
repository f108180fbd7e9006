"""Large batches on an accelerator get the host's lists. JAX's CPU device stands in for one."""

import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from housemates.api import Fit
from housemates.data.simulate import simulate_log
from housemates.inference.evaluation.held_out import next_item_queries
from housemates.models.bfm import network_of
from housemates.serving import accelerator, ranking
from housemates.serving.ranking import Ranker
from housemates.serving.rules import Rules


@pytest.fixture(scope="module")
def log():
    """Its catalogue is long enough to be searched by groups, and ends in a part of one."""
    log = simulate_log(40, events=8000, items=2600, genres=6)
    assert len(log.items) > 2 * 16 * accelerator.GROUP and len(log.items) % accelerator.GROUP
    return log


@pytest.fixture(scope="module")
def fits(log, plant, altered):
    settings, nothing = {"dimensions": 4, "heads": 1}, np.zeros((1, 1), int)
    network, rng = network_of(settings, len(log.accounts), len(log.items)), np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0), nothing[0], nothing)["params"]
    weights = {name: rng.normal(size=each.shape).astype(np.float32) for name, each in shapes.items()}
    topics = replace(plant(log, draws=1), keeps_repeats=False)
    tables = topics.draws.topic_items
    # The planted topics give the same chance to all items of one count.
    distinct = tables * rng.uniform(0.5, 1.5, tables.shape).astype(np.float32)
    return {
        "topics": altered(topics, "draws", topic_items=distinct),
        "ties": altered(topics, "draws", topic_items=np.full_like(tables, tables.mean())),
        "network": Fit("attention-fm", "gradient", log, settings, {}, weights, False),
    }


@pytest.mark.parametrize("name", ["topics", "ties", "network"])
def test_the_lists_are_the_hosts_to_the_bit(name, fits, log, monkeypatch):
    queries, items = next_item_queries(log, limit=400)[0], np.arange(len(log.items))
    queries = ranking.take_queries(queries, np.flatnonzero(np.diff(queries.starts) <= 8)[:300])
    queries = replace(queries, account=np.where(np.arange(300) % 50, queries.account, -1).astype(np.int32))
    cases = [Rules(), Rules(12, repeats=True), Rules(banned=items % 400 > 0), Rules(4, diversity=0.5)]
    expected = [Ranker(fits[name]).rank(queries, rules) for rules in cases]
    on_host, choose = [], Ranker._on_host
    monkeypatch.setattr(ranking, "has_accelerator", lambda: True)
    monkeypatch.setattr(ranking, "LARGE_CELLS", 0)
    monkeypatch.setattr(accelerator, "MOST_QUERIES", 128)
    monkeypatch.setattr(accelerator, "EXCLUSIONS", 4096)
    monkeypatch.setattr(Ranker, "_on_host", lambda *given: on_host.append(len(given[1])) or choose(*given))
    ranker = Ranker(fits[name])
    np.testing.assert_equal([ranker.rank(queries, rules) for rules in cases], expected)
    assert sum(on_host) == (900 if name == "ties" else 0)
    np.testing.assert_equal(ranker.rank(queries.between(7, 8), cases[0]), [each[7:8] for each in expected[0]])
    assert on_host[-1] == 1


def test_jax_is_imported_only_for_much_work_and_with_a_plug_in(fits, tmp_path):
    fits["topics"].save(tmp_path / "model.nc")
    script = """
import sys, housemates
from housemates.serving import ranking
fit, ranking.LARGE_QUERIES, ranking.LARGE_CELLS = housemates.load("model.nc"), 20, 0
def imports(accounts, start_cells):
    ranking.START_CELLS = start_cells
    ranking.has_accelerator.cache_clear()
    fit.recommend(fit.log.accounts.ids[:accounts].tolist(), at="2025-01-01")
    print("jax" in sys.modules)
ranking.find_spec = lambda name: None
imports(40, 0)
ranking.find_spec = lambda name: True
imports(19, 0), imports(40, 10**9), imports(40, 0)
"""
    out = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    assert out.split() == [b"False", b"False", b"False", b"True"]
