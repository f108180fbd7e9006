"""SVI finds what was planted, and says how sure it is."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from housemates.data.vocabulary import UNKNOWN
from housemates.inference import checkpoint
from housemates.inference.gibbs import run as gibbs
from housemates.inference.job import Job
from housemates.inference.variational import guess, svi, truncation
from housemates.inference.variational.minibatches import Division
from housemates.inference.variational.readout import Chain, Reading
from housemates.models import household, shared_account
from housemates.models.persons import seating
from housemates.models.persons.groups import known_labels
from housemates.models.priors import build

SETTINGS, PRIORS = shared_account.Settings(topics=3, batch_events=400, keep_draws=40), shared_account.Priors()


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
    assert (np.nanmean(elbo[:, 200:], axis=1) > elbo[:, :5].mean(axis=1)).all()


def test_the_guide_is_as_wide_as_the_conjugate_posterior(fitted):
    """Given who made what, a person's mean time has the variance σ² / n."""
    draws = [each for each in fitted.draws[0] if len(each.person_account) == 31]
    means, scales = (np.array([each.sites[name] for each in draws]) for name in ("time_mean", "time_scale"))
    assert len(draws) > 10
    assert np.median(means.std(0, ddof=1) / scales.mean(0)) == pytest.approx(30**-0.5, rel=0.25)
    assert fitted.trace["concentration"].std() > 0.02


def test_the_optimiser_learns_topics_that_the_start_did_not_give_it(job, monkeypatch):
    def scrambled(*given):
        found = first_guesses(*given)
        return found | {"guess 0/topic": np.random.default_rng(0).permutation(found["guess 0/topic"])}

    first_guesses = guess.first_guesses
    monkeypatch.setattr(truncation, "first_guesses", scrambled)
    brief, whole = (
        svi.sample(replace(job, settings=replace(SETTINGS, chains=1, sweeps=each))) for each in (1, 150)
    )
    assert topic_purity(brief.draws[0][-1])[0] < 0.7 and topic_purity(whole.draws[0][-1])[0] > 0.9


def test_a_seed_fixes_the_result_and_held_out_events_change_nothing(job, fitted, periods):
    again = svi.sample(
        replace(
            job, settings=replace(SETTINGS, chains=1), held_out=periods.take(np.arange(0, len(periods), 10))
        )
    )
    assert np.array_equal(again.labels[0], fitted.labels[0])
    assert np.array_equal(again.draws[0][0].topic_items, fitted.draws[0][0].topic_items)
    assert np.nanmax(again.curves["held_out"]) / 93 == pytest.approx(-np.log(8), abs=0.1)


@pytest.mark.parametrize("method", [gibbs, svi])
def test_an_edited_prior_moves_the_posterior(method, job, fitted):
    """The data put the concentration under 0.5. A firm prior around 1 wins, and leaves more to newcomers."""
    job = replace(job, settings=replace(SETTINGS, chains=1, sweeps=100))
    before = fitted if method is svi else method.sample(job)
    after = method.sample(replace(job, priors=build(PRIORS, {"concentration": "Gamma(1000, 1000)"})))
    assert before.trace["concentration"].mean() < 0.5
    assert after.trace["concentration"].mean() == pytest.approx(1, abs=0.1)
    newcomer = [16 - np.mean([draw.weight.sum() for draw in each.draws[0]]) for each in (before, after)]
    assert newcomer[1] > 1.5 * newcomer[0]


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
    truncation.with_enough_room(job, division.evidence, run, ([found], 0))
    assert tried == rooms and ("understated" in caplog.text) == (wanted > 64)
