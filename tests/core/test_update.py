"""Taking events into a hand-built posterior, and forgetting accounts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.building import compact
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.data.simulate import simulate
from housemates.inference.gibbs.sampler import Sampler
from housemates.inference.storage import read_file
from housemates.models import household
from housemates.models.persons.gaussian import Period

KEY = ["account", "time", "item"]


def log_of(frame):
    return read_events(frame, ReadOptions(person_column="person"))


@pytest.fixture(scope="module")
def plant(plant):
    """As from a model file of one's own, whose evidence an update keeps however the log grows."""
    return lambda log, **options: replace(plant(log, **options), model_file="mine.py")


@pytest.fixture(scope="module")
def before(plant, small_log):
    return plant(
        compact(small_log.take(small_log.time < np.quantile(small_log.time, 0.8))), draws=10, habits=True
    )


@pytest.fixture(scope="module")
def after(before, small_events):
    return before.update(small_events)


def counts_agree(fit):
    """Whether `people` and the posterior say the same of each account's number of persons."""
    drawn, table = fit.posterior["persons"], fit.people(by="account")
    found = {"persons_mean": drawn, "probability_shared": drawn > 1, "probability_2": drawn == 2}
    return all(
        table[name].tolist() == each.mean(["chain", "draw"]).values.round(4).tolist()
        for name, each in found.items()
    )


def test_people_and_the_posterior_agree(before, after):
    assert counts_agree(before) and counts_agree(after)
    assert counts_agree(after.update(forget="home-02"))


def test_persons_keep_their_numbers(before, altered, small_events):
    earlier = altered(before, "labelling", number=20 - before.labelling.number)
    both = earlier.update(small_events).assign().merge(earlier.assign(), on=KEY)
    pairs = both.groupby(["account", "person_x", "person_y"]).size().sort_values().reset_index()
    main = pairs.groupby("account").last()  # the commonest pair of an old and a new person in each account
    assert len(main) == len(before.log.accounts)
    assert (main["person_x"] == main["person_y"]).all()


def test_other_accounts_answer_as_they_did(before, small_events):
    last = small_events["account"].iloc[-1]
    changed = before.update(small_events[small_events["account"] == last])
    others = [each for each in before.log.accounts.ids if each != last]
    assert changed.updates[-1]["events"]
    for table in (lambda fit: fit.assign(others), lambda fit: fit.people(others, by="account")):
        pd.testing.assert_frame_equal(table(changed), table(before))
    for account in others:
        pd.testing.assert_frame_equal(*(fit.who(account, "2025-01-04 20:00") for fit in (changed, before)))


def test_an_update_counts_what_it_took_in(before, after, small_events):
    assert len(after.log) == len(small_events)
    assert after.updates[-1]["events"] == len(small_events) - len(before.log)
    assert after.updates[-1]["repeated"] == len(before.log)


def test_new_events_go_to_the_persons_who_made_them(before, after, small_events):
    events = after.assign().merge(small_events.rename(columns={"person": "truth"}), on=KEY)
    old, new = events[events["row"] <= before.log.row.max()], events[events["row"] > before.log.row.max()]
    number = old.groupby(["account", "truth"])["person"].agg(lambda each: each.mode()[0]).rename("expected")
    new = new.join(number, on=["account", "truth"], how="inner")
    wrong, wrong_by_guessing_the_busiest = (
        (new["person"] != new["expected"]).sum(),
        (new["expected"] != 1).sum(),
    )
    assert wrong < wrong_by_guessing_the_busiest / 2


def test_sending_events_twice_changes_nothing(after, small_events, learned):
    again = after.update(small_events)
    assert again.updates[-1]["events"] == 0
    np.testing.assert_equal(learned(again), learned(after))


def test_the_rest_of_a_visit_is_counted_as_a_refit_would_count_it(plant, small_log):
    last = np.zeros(len(small_log), bool)
    last[1:] = small_log.visit[1:] == small_log.visit[:-1]
    last &= np.arange(len(last)) % 3 == 0
    old = plant(small_log.take(~last), chains=1, draws=1, noise=0, habits=True)
    new = old.update(small_log.take(last))
    draw = new.draws.draw(new.log, 0)
    assert (pd.Series(draw.event_person).groupby(new.log.visit).nunique() == 1).all()
    with ThreadPoolExecutor(1) as pool:
        sampler = Sampler(small_log, new.evidence, pool)
        labels = new.draws.labels[:, 0]
        refit = sampler.draw(sampler.start(labels, np.zeros(len(sampler.drawn)), draw.hyperparameters))
    np.testing.assert_allclose(draw.weight, refit.weight, 1e-4)
    np.testing.assert_allclose(draw.taste_strength, refit.taste_strength, 1e-4)


def test_a_new_person_account_item_and_device(before, small_events):
    account = before.log.accounts.ids[0]
    times = pd.date_range("2025-03-01 03:00", periods=12, freq="D").repeat(2) + pd.to_timedelta(
        [0, 60] * 12, "s"
    )
    lodger = pd.DataFrame(
        {"item": ["Night Shift", "Owls"] * 12, "time": times, "device": "radio", "visit": times.date}
    )
    fit = before.update(pd.concat([lodger.assign(account=account), lodger.assign(account="new home")]))
    assert [fit.updates[-1][name] for name in ("events", "accounts", "items")] == [48, 1, 2]
    newest = fit.people(account).iloc[-1]
    assert (newest["person"], newest["events"]) == (len(before.people(account)) + 1, 24)
    assert fit.who(account, "2025-03-13 03:00", device="radio")["person"][0] == newest["person"]
    assert set(fit.top_items("new home", "2025-03-13 03:00", k=2)) == {"Night Shift", "Owls"}
    shared = fit.people(by="account").set_index("account")["probability_shared"]
    assert shared["new home"] < 0.5 < shared[account]


def test_forgetting_leaves_no_trace_of_an_account(plant, small_events, tmp_path):
    secret = small_events[:5].assign(
        account="secret-account", item="secret-item", visit="secret-visit", device="secret-tv"
    )
    fit = plant(log_of(pd.concat([secret, small_events.astype({"visit": str})])), habits=True)
    fit.update(forget="secret-account").save(tmp_path / "model.nc")
    groups = read_file(tmp_path / "model.nc", [])[2]
    assert not any(b"secret" in values.tobytes() for group in groups.values() for values in group.values())
    left = housemates.load(tmp_path / "model.nc")
    assert len(left.draws.weight) == left.draws.sizes.sum() < len(fit.draws.weight)
    pd.testing.assert_frame_equal(left.people(), fit.people(left.log.accounts.ids))
    assert not left.recommend("secret-account")["known_account"].any()


def test_an_update_with_nothing_to_do_is_refused(before):
    with pytest.raises(housemates.InputError, match="nothing to update"):
        before.update()


def test_anchors_hold_for_new_events(plant, small_log, small_events):
    fit = replace(plant(small_log, noise=0, habits=True), anchored=True)
    # One sitting in each account, shared by two known persons and two strangers, on the others' items.
    new = small_events.groupby("account").head(8).assign(time=pd.Timestamp("2025-03-01 20:00"), visit=-1)
    new["person"] = np.resize(["A", "B", "guest", "lodger"], len(new))
    fit = fit.update(new, person_column="person")
    events = fit.log.to_frame().assign(found=fit.assign()["person"].to_numpy())
    assert (events.groupby(["account", "person"])["found"].nunique() == 1).all()
    assert (events.groupby(["account", "found"])["person"].nunique() == 1).all()


@pytest.mark.parametrize("columns", [["item", "time"], ["item", "time", "visit"]])
def test_new_events_without_accounts_are_refused(before, small_events, columns):
    with pytest.raises(housemates.InputError, match="--account-column"):
        before.update(small_events[columns])


def test_held_out_events_are_not_dropped_in_silence(small_events, caplog):
    fit = housemates.fit(small_events, "unigram", hold_out=0.2)
    assert fit.update(forget="home-01").held_out is None
    assert f"Dropped the {len(fit.held_out)} events" in caplog.text


def test_a_fit_goes_on_once_its_last_device_is_forgotten(plant, small_events):
    fit = plant(log_of(small_events), habits=True)
    bare = small_events[:20].drop(columns="device").assign(account=1024)
    fit = fit.update(bare, forget=set(small_events["account"]))
    assert "device" not in fit.posterior
    assert len(fit.update(small_events[:30], forget=1024.0).assign()) == 30


def test_a_return_cancels_a_purchase_that_the_model_has(before, tmp_path):
    events = before.assign()
    shared = events[events["person"] == 2]["account"].iloc[0]
    own = events[events["account"] == shared]
    # Everything of the items that one person had, at once: that person is left with no event.
    undone = own[own["item"].isin(own[own["person"] == 2]["item"])]
    returns = undone[["account", "item"]].assign(time=events["time"].max(), quantity=-1)
    before.update(returns).save(tmp_path / "after.nc")
    after = housemates.load(tmp_path / "after.nc")
    assert (after.updates[-1]["returned"], after.updates[-1]["events"]) == (len(undone), 0)
    expected = events.drop(undone.index).reset_index(drop=True)
    pd.testing.assert_frame_equal(after.assign().reset_index(drop=True), expected)
    assert set(after.people(shared)["person"]) == set(own.drop(undone.index)["person"])
    assert len(after.recommend(shared, per_person=True)) and counts_agree(after)
    again = after.update(pd.concat([events[KEY].assign(quantity=1), returns]))
    assert (again.updates[-1]["returned"], again.updates[-1]["events"]) == (0, 0)


def test_the_number_of_a_person_who_has_gone_is_not_given_again(before, tmp_path):
    account, events = before.log.accounts.ids[0], before.assign()
    times = pd.date_range("2025-03-01 03:00", periods=24, freq="D")
    lodger = pd.DataFrame({"account": account, "item": "Owls", "time": times, "device": "radio"})
    lodger["visit"] = range(10_000, 10_024)
    joined = before.update(lodger)
    number = joined.people(account)["person"].max()
    assert number > events[events["account"] == account]["person"].max()
    joined.update(lodger.assign(quantity=-1)).save(tmp_path / "left.nc")
    left = housemates.load(tmp_path / "left.nc")
    assert left.people(account)["person"].max() < number
    later = left.update(lodger.assign(item="Larks", device="watch")).assign(account)
    assert (later[later["item"] == "Larks"]["person"] > number).all()


def test_each_draw_keeps_its_own_topics_and_counts_the_new_items(before):
    event = before.log.to_frame()[:1].assign(item="Owls", time=pd.Timestamp("2025-03-01 03:00"), visit=-1)
    old, new = before.draws, (after := before.update(event)).draws
    places = after.log.items.codes(before.log.items.ids)
    np.testing.assert_allclose(new.topic_items[..., places], old.topic_items, 0.05)
    np.testing.assert_allclose((new.topic_strength - old.topic_strength).sum(axis=1), 1, 1e-3)


def test_a_log_that_grows_stays_the_kind_that_it_was_fitted_as(plant, small_log, caplog):
    fit = replace(plant(small_log, habits=True), model="household", model_file=None)
    fit = replace(fit, settings=asdict(household.Settings(topics=fit.evidence.tastes.topics)))
    # Twice as many accounts that rate once: alone, they would make it a log of visits.
    ratings = pd.DataFrame(
        {"account": np.arange(24).repeat(40), "item": np.resize(small_log.items.ids[:40], 960), "visit": 1}
    ).assign(time=pd.date_range("2024-03-01", periods=960, freq="min"))
    after = fit.update(ratings)
    assert household.evidence(after.log, household.Settings()).find(Period) and not fit.evidence.find(Period)
    assert (after.evidence.components, after.evidence.ties) == (fit.evidence.components, fit.evidence.ties)
    assert "would weigh this log's evidence otherwise" in caplog.text


def test_a_new_account_gets_no_more_than_the_fixed_number_of_persons():
    events = simulate(12, seed=3)
    is_new = events.account.isin(events.account.unique()[:6])
    fit = housemates.fit(events[~is_new], "fixed-persons", persons=2, topics=4, sweeps=20)
    assert fit.update(events[is_new]).people().groupby("account").size().max() == 2
