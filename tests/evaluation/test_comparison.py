"""`compare`, and scoring against known persons."""

from dataclasses import replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates import InputError, compare
from housemates.diagnostics import comparison
from housemates.inference.evaluation.held_out import occasions, set_aside
from housemates.inference.evaluation.metrics import log_probabilities
from housemates.inference.evaluation.running import HeldOutScore
from housemates.inference.job import Job
from housemates.models.persons.settings import PersonSettings
from pytest import approx


def events(*rows):
    frame = pd.DataFrame([row.split() for row in rows], columns=["account", "item", "time"])
    return frame.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.time.astype(int), "D"))


TRAINING = events("a x 0", "a x 1", "a y 2", "b x 0", "b z 1", "c x 0", "c y 1")


def test_figures_worked_by_hand():
    later = events("a x 5", "a z 6", "b y 5", "stranger x 5", "b novelty 6")
    fit = housemates.fit(TRAINING, "unigram", repeats=True)
    found = compare(fit, later, k=2)
    chances = fit.recommend("a", k=3).set_index("item").score
    row = found.table.iloc[0]
    assert chances.index.tolist() == ["x", "y", "z"]
    assert row["log_p"] == approx(np.log(chances[["x", "z", "y", "x"]] / chances.sum()).mean())
    assert (row["hit@2"], row["hit@2_repeat"], row["hit@2_new"]) == approx((3 / 4, 1, 2 / 3))
    assert row["mrr"] == approx((1 + 1 / 3 + 1 / 2 + 1) / 4)
    # The accounts' residuals total -1/2, 1/4 and 1/4.
    assert row["hit@2_error"] == approx(np.sqrt(3 / 2 * (1 / 4 + 2 / 16)) / 4)
    assert "Left out: 1 event" in str(found)


def test_a_repeat_policy_wins_nothing_by_itself():
    fits = [housemates.fit(TRAINING, "unigram", repeats=repeats) for repeats in (True, False)]
    found = compare(fits, events("a x 5", "b y 5", "c z 5"), k=1)
    assert found.table["hit@1"].tolist() == [1, 1]
    assert found.table["log_p"].tolist() == approx([0, 0])
    assert "new items only" in str(found)


def test_logits_give_the_same_as_their_probabilities():
    with np.errstate(divide="ignore"):
        logits = np.log([[0.2, 0.6, 0]]) + 7
    assert log_probabilities(logits, np.array([1]), logits=True) == approx(np.log(0.75))


def test_persons_beat_popularity_on_the_events_set_aside(tested_fit, unigram_fit, small_log, plant):
    noisy = replace(plant(tested_fit.log, noise=0.6), held_out=tested_fit.held_out)
    counts = housemates.fit(small_log, "own-counts", hold_out=0.2)
    found = compare({"persons": tested_fit, "popular": unigram_fit, "noisy": noisy, "counts": counts})
    table = found.table.set_index("fit")
    assert table.loc["persons", "log_p_vs_best"] == 0
    assert table.loc["popular", "log_p_vs_best"] < -2 * table.loc["popular", "log_p_vs_best_error"]
    assert np.isnan(table.loc["counts", "log_p"]) and table.loc["counts", "hit@10"] > 0.3
    assert table.loc["persons", "ari"] > 0.95 and table.loc["persons", "seconds"] == 40
    assert table.loc["persons", "persons_per_account"] == approx(
        tested_fit.people(by="account").persons_mean.mean(), abs=1e-3
    )
    assert found.agreement.index.tolist() == ["persons", "noisy"]
    assert 0.3 < found.agreement.loc["persons", "noisy"] < 0.95


def test_batches_change_nothing(tested_fit, unigram_fit, monkeypatch):
    whole = compare([tested_fit, unigram_fit]).table
    monkeypatch.setattr(comparison, "CELLS", 500)
    pd.testing.assert_frame_equal(compare([tested_fit, unigram_fit]).table, whole)


def test_fits_with_other_codes_are_tested_on_the_same_events(small_events):
    strangers = small_events.head(30).assign(account=None, visit=-1, item="A first title")
    log = pd.concat([small_events, strangers])
    fits = [housemates.fit(log, model, hold_out=0.2) for model in ("user-cf", "own-counts")]
    plain = [housemates.fit(small_events, model, hold_out=0.2) for model in ("user-cf", "own-counts")]
    assert len(fits[0].log.items) < len(fits[1].log.items)
    assert compare(fits).table["mrr"][0] == compare(plain).table["mrr"][0]
    assert compare(fits).table["mrr"][1] == approx(compare(plain).table["mrr"][1], abs=0.02)
    assert "anonymous baskets" in str(compare(fits))


def test_baskets_without_accounts_or_times_are_compared(small_events):
    baskets = small_events[["visit", "item"]]
    found = compare([housemates.fit(baskets, model, hold_out=0.3) for model in ("rules", "unigram")])
    assert "clustered by basket" in str(found) and (found.table["hit@10"] > 0.2).all()


def test_unfair_comparisons_are_refused(unigram_fit, small_log, small_events):
    whole = housemates.fit(small_log, "unigram")
    with pytest.raises(InputError, match="holds no events out"):
        compare([unigram_fit, whole])
    with pytest.raises(InputError, match="learned from different events"):
        compare([unigram_fit, housemates.fit(small_log, "unigram", hold_out=0.3)])
    with pytest.raises(InputError, match="hold out different events"):
        compare([unigram_fit, replace(unigram_fit, held_out=unigram_fit.held_out.take(slice(5)))])
    with pytest.raises(InputError, match="learned from 1 of the 2 events"):
        compare(housemates.fit(TRAINING, "unigram"), events("a y 2", "a y 3"))
    with pytest.raises(InputError, match="learned from 9 of the 9 events"):
        compare(housemates.fit(small_events[["account", "item"]], "unigram"), small_events.head(9))
    with pytest.raises(InputError, match="holds no events out"):
        compare(unigram_fit.update(unigram_fit.held_out.to_frame()))


def test_the_command(command, tested_fit, unigram_fit, tmp_path):
    paths = [tmp_path / name for name in ("persons.nc", "popular.nc", "later.csv", "out.csv")]
    tested_fit.save(paths[0])
    unigram_fit.save(paths[1])
    tested_fit.held_out.to_frame().to_csv(paths[2], index=False)
    shown = command("compare", *paths[:2])
    assert shown.code == 0 and shown.out.split()[:2] == ["persons.nc", "popular.nc"]
    assert command("compare", *paths[:2], "--events", paths[2], "-o", paths[3]).code == 0
    assert pd.read_csv(paths[3]).log_p.tolist() == approx(compare(paths[:2]).table.log_p.tolist(), abs=0.05)
    assert command("compare", *paths[:2], "--events", paths[2], "-o", paths[2]).code == 2


def test_scoring_against_known_persons(planted_fit, unigram_fit):
    log = planted_fit.log
    assert planted_fit.score_persons().metrics["ari"].mean > 0.98
    partly = replace(log, person=np.where(np.arange(len(log)) % 2, -1, log.person))
    assert "known persons of 360 events" in str(replace(planted_fit, log=partly).score_persons())
    shuffled = replace(log, person=np.random.default_rng(0).permutation(log.person))
    scores = replace(planted_fit, log=shuffled).score_persons()
    assert abs(scores.metrics["ari"].mean) < 0.05 and scores.calibration.error > 0.3
    unscorable = {"anchors": replace(planted_fit, anchored=True), "tell persons apart": unigram_fit}
    unscorable["--person-column"] = replace(planted_fit, log=replace(log, person=None))
    for said, fit in unscorable.items():
        with pytest.raises(InputError, match=said):
            fit.score_persons()


@pytest.mark.parametrize("repeats", [True, False])
def test_the_running_score_of_a_draw_is_compares(plant, small_log, repeats):
    once = np.unique(small_log.account * 1000 + small_log.item, return_index=True)[1]
    training, held_out = set_aside(small_log if repeats else small_log.take(np.sort(once)), 0.2)
    held_out = held_out.take(np.unique(occasions(held_out), return_index=True)[1])
    fit = replace(plant(training, chains=1, draws=1), held_out=held_out, keeps_repeats=repeats)
    score = HeldOutScore(Job(training, None, PersonSettings(), None, held_out=held_out), fit.evidence)
    running = score(fit.draws.draw(training, 0)) / len(held_out)
    assert running == approx(compare(fit).table.log_p[0], abs=0.01)
