"""SVI finds what was planted, and says how sure it is."""

import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from housemates.data.vocabulary import UNKNOWN
from housemates.inference import checkpoint
from housemates.inference.gibbs import run as gibbs
from housemates.inference.job import Job
from housemates.inference.labelling.summary import count_persons
from housemates.inference.variational import guess, svi, truncation
from housemates.inference.variational.minibatches import Division
from housemates.inference.variational.readout import Chain, Reading
from housemates.models import household, kit, shared_account
from housemates.models.persons import seating
from housemates.models.persons.groups import known_labels, places
from housemates.models.priors import build

SETTINGS, PRIORS = (
    shared_account.Settings(topics=3, batch_events=400, keep_draws=40, truncation=6),
    shared_account.Priors(),
)


@pytest.fixture(scope="module")
def job(periods):
    return Job(periods, shared_account, SETTINGS, PRIORS)


@pytest.fixture(scope="module")
def fitted(job):
    return svi.sample(job)


def topic_purity(draw):
    """The least share of a topic's mass on its best block, and how many blocks are some topic's best."""
    blocks = draw.topic_items.reshape(3, 3, 8).sum(-1)
    return blocks.max(1).min(), len(set(blocks.argmax(1)))


def test_it_finds_the_persons_and_topics_and_stops(fitted, periods, misplaced):
    for draws, labels in zip(fitted.draws, fitted.labels, strict=True):
        purity, blocks = topic_purity(draws[-1])
        assert purity > 0.95 and blocks == 3 and misplaced(periods, labels[-1]) < 0.02
    elbo = fitted.curves["elbo"]
    assert elbo.shape == fitted.curves["seconds"].shape and elbo.shape[1] < svi.MOST_PASSES
    assert (np.nanmean(elbo[:, 150:], axis=1) > elbo[:, :5].mean(axis=1)).all()


def test_the_guide_is_as_wide_as_the_conjugate_posterior(fitted):
    """Given who made what, a person's mean time has the variance σ² / n."""
    draws = [each for each in fitted.draws[0] if len(each.person_account) == 31]
    means, scales = (np.array([each.sites[name] for each in draws]) for name in ("time_mean", "time_scale"))
    assert len(draws) > 10
    assert np.median(means.std(0, ddof=1) / scales.mean(0)) == pytest.approx(30**-0.5, rel=0.25)
    assert fitted.trace["concentration"].std() > 0.02


def test_the_optimiser_learns_topics_that_the_start_did_not_give_it(job, monkeypatch):
    def scrambled(*given):
        found, rng = first_guesses(*given), np.random.default_rng(1)
        return {name: rng.permutation(each) if "topic" in name else each for name, each in found.items()}

    first_guesses = guess.first_guesses
    monkeypatch.setattr(truncation, "first_guesses", scrambled)
    # Now and then a restart ends with two blocks in one topic, so the better of two is judged.
    brief, whole = (
        max(topic_purity(draws[-1])[0] for draws in svi.sample(replace(job, settings=each)).draws)
        for each in (replace(SETTINGS, chains=1, sweeps=1), replace(SETTINGS, sweeps=100))
    )
    assert brief < 0.7 and whole > 0.9


def test_a_seed_fixes_the_result_and_held_out_events_change_nothing(job, fitted, periods):
    again = svi.sample(
        replace(
            job, settings=replace(SETTINGS, chains=1), held_out=periods.take(np.arange(0, len(periods), 10))
        )
    )
    assert np.array_equal(again.labels[0], fitted.labels[0])
    assert np.array_equal(again.draws[0][0].topic_items, fitted.draws[0][0].topic_items)
    assert np.nanmax(again.curves["held_out"]) / 93 == pytest.approx(-np.log(8), abs=0.1)


def started(job, label, monkeypatch):
    """One restart of SVI from each event's `label`."""
    monkeypatch.setattr(
        truncation, "first_guesses", lambda *given: guess.first_guesses(*given) | {"guess 0/label": label}
    )
    return svi.sample(replace(job, settings=replace(job.settings, chains=1)))


def moves_of(sample):
    """How many accounts each search of the first restart changed."""
    moves = sample.curves["moves"][0]
    return moves[~np.isnan(moves)]


def test_moves_open_persons_without_compiling(job, fitted, periods, misplaced, monkeypatch):
    """`fitted` has compiled the steps, so the model does not run again."""
    monkeypatch.setattr(shared_account, "events", None)
    found = started(job, 0 * periods.person, monkeypatch)
    assert misplaced(periods, found.labels[0, -1]) < 0.02
    assert moves_of(found)[0] >= 8 and moves_of(found)[-1] == 0


def test_moves_close_persons_and_a_fit_that_is_cut_short_says_so(job, periods, misplaced, monkeypatch):
    """Each account starts as four periods. One pass leaves gradients no time to help."""
    label = places(periods.account) * 4 // np.diff(periods.starts)[periods.account]
    found = started(replace(job, settings=replace(SETTINGS, sweeps=1)), label, monkeypatch)
    assert misplaced(periods, label) > 0.2 and misplaced(periods, found.labels[0, -1]) < 0.02
    assert moves_of(found)[-1] >= 10


def own_periods(batch, priors):
    """`shared-account` with periods of its own making."""
    (times,) = batch.tables["time"]
    with batch.each_person():
        middle = numpyro.sample("middle", dist.Normal(0, 2))
        width = numpyro.sample("width", dist.LogNormal(-2, 0.5))
    period = dist.StudentT(5, times.at_entries(middle), times.at_entries(width))
    time = batch.by_unit(times, period.log_prob(times.amounts[1, :, None]))
    kit.events(batch, batch["weight"].sites(batch, priors), time, batch["topic_weights"].sites(batch, priors))


def test_moves_follow_an_edited_likelihood(job, periods, misplaced, monkeypatch):
    """Persons of one topic differ only in sites that no component knows."""
    settings = replace(SETTINGS, batch_events=None, sweeps=200)
    module = SimpleNamespace(evidence=shared_account.evidence, model=own_periods)
    found = started(replace(job, module=module, settings=settings), 0 * periods.person, monkeypatch)
    by_topic = periods.item // 8
    assert misplaced(periods, found.labels[0, -1]) < 0.03 < misplaced(periods, by_topic) / 3


@pytest.mark.parametrize("method", [gibbs, svi])
def test_a_prior_that_favours_more_persons_gives_more(method, job, periods):
    """With their months overlapping, two persons of one topic may as well be one."""
    log = replace(periods, time=np.round(86400 * 30 * np.random.default_rng(0).normal(4 * periods.person, 1)))
    job = replace(job, log=log, settings=replace(SETTINGS, chains=1, sweeps=100))
    more, fewer = (
        method.sample(replace(job, priors=each))
        for each in (PRIORS, build(PRIORS, {"concentration": "LogNormal(-12, 0.1)"}))
    )
    assert more.trace["concentration"].mean() > 0.1
    assert np.log(fewer.trace["concentration"]).mean() == pytest.approx(-12, abs=0.5)
    counts = [np.mean([count_persons(log, each).sum() for each in one.labels[0]]) for one in (more, fewer)]
    assert counts[0] > counts[1] + 3


@pytest.fixture(scope="module")
def anchored(small_log):
    """A quarter of the visits carry a name. There are three minibatches."""
    settings = household.Settings(topics=6, chains=1, sweeps=40, batch_events=240, truncation=8)
    anchors = known_labels(small_log.account, np.where(small_log.visit % 4, UNKNOWN, small_log.person))
    job = Job(small_log, household, settings, household.Priors(), anchors=anchors)
    return job, svi.sample(job)


def test_household_keeps_anchors_and_visits(anchored, small_log, misplaced):
    job, found = anchored
    known, elbo = job.anchors != UNKNOWN, found.curves["elbo"][0]
    for labels in found.labels[0]:
        assert misplaced(small_log.take(known), labels[known]) == 0
        assert len(np.unique([small_log.visit, labels], axis=1).T) == len(np.unique(small_log.visit))
    assert misplaced(small_log, labels) < misplaced(small_log, 0 * labels) / 2
    assert np.isfinite(elbo).all() and elbo[-5:].mean() > elbo[:5].mean()


def test_the_bound_is_finite_under_the_greatest_charge(anchored, monkeypatch):
    """The concentration is then e⁻⁶⁰. Sizes enter the tables alone, so nothing is compiled again."""
    monkeypatch.setattr(seating, "USUAL_SIZE", 1e-9)
    found = svi.sample(anchored[0])
    assert np.isfinite(found.curves["elbo"]).all() and np.isfinite(found.draws[0][-1].weight).all()
    assert found.curves["elbo"].max() < anchored[1].curves["elbo"].max()


def test_a_killed_fit_goes_on_to_the_same_result(anchored, monkeypatch, tmp_path):
    (job, whole), note, passes = anchored, svi.Plateaus.note, []

    def dying(self, bound):
        passes.append(len(self.bounds))
        if len(passes) == 4:
            raise KeyboardInterrupt
        if len(passes) == 5:
            monkeypatch.setattr(checkpoint, "INTERVAL", 300)
        note(self, bound)

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(svi.Plateaus, "note", dying)
    job = replace(job, checkpoint=tmp_path / "progress")
    with pytest.raises(KeyboardInterrupt):
        svi.sample(job)
    again = svi.sample(job)
    assert passes[:6] == [0, 1, 2, 3, 3, 4] and np.array_equal(again.labels, whole.labels)
    assert np.array_equal(again.curves["elbo"], whole.curves["elbo"])


@pytest.mark.parametrize(("wanted", "rooms"), [(3, [4]), (9, [4, 8, 16]), (99, [4, 8, 16, 32, 64])])
def test_the_room_doubles_while_the_last_person_has_events(wanted, rooms, job, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("housemates"), "propagate", True)
    division, tried = Division.of(job.log, shared_account.evidence(job.log, SETTINGS), None), []

    def run(guesses, room):
        """A method that puts one event with the last of `wanted` persons that there is room for."""
        tried.append(room)
        person = np.zeros(len(job.log), int)
        person[0] = min(wanted, room) - 1
        own = {"weight": np.ones((16, room)), "topic_weights": np.ones((16, room, 3))}
        chain = Chain(job, division, 1)
        chain.add([Reading(person, {"topic_items": np.ones((3, 24))}, own, 0.0)])
        return [chain]

    found = guess.Guess(job.log.person, 0 * job.log.person, {})
    truncation.with_enough_room(
        replace(job, settings=replace(SETTINGS, truncation=None)), division.evidence, run, ([found], 0)
    )
    assert tried == rooms and ("understated" in caplog.text) == (wanted > 64)
