"""Folding events into a hand-built posterior, and forgetting accounts."""

from dataclasses import replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.building import compact
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.inference.storage import read_file

KEY = ["account", "time", "item"]


def log_of(frame):
    return read_events(frame, ReadOptions(person_column="person"))


@pytest.fixture(scope="module")
def before(plant, small_log):
    return plant(
        compact(small_log.take(small_log.time < np.quantile(small_log.time, 0.8))), draws=5, habits=True
    )


@pytest.fixture(scope="module")
def after(before, small_events):
    return before.update(small_events)


def test_old_events_keep_their_persons(before, after, small_events):
    pd.testing.assert_frame_equal(after.assign()[: len(before.log)], before.assign())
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


def test_sending_events_twice_changes_nothing(after, small_events):
    again = after.update(small_events)
    assert again.updates[-1]["events"] == 0
    np.testing.assert_equal(again.arrays, after.arrays)


def test_the_rest_of_a_visit_is_counted_as_a_refit_would_count_it(plant, small_log):
    last = np.zeros(len(small_log), bool)
    last[1:] = small_log.visit[1:] == small_log.visit[:-1]
    last &= np.arange(len(last)) % 3 == 0
    old = plant(small_log.take(~last), chains=1, draws=1, noise=0, habits=True)
    new, whole = (
        old.update(small_log.take(last)).arrays,
        plant(small_log, chains=1, draws=1, noise=0, habits=True).arrays,
    )
    for name in ("weight", "strength_weight", "hour", "weekday", "device", "repeat_share", "time_dof"):
        np.testing.assert_allclose(new[f"row_{name}"], whole[f"row_{name}"], 1e-4, err_msg=name)
    # The time prior is stated on the old log's calendar, which an update keeps.
    time, person = (small_log.time - new["calendar"][0]) / new["calendar"][1], small_log.starts[1]
    times = time[:person][new["event_draw_labels"][:person, 0] == 0]
    mean, count = times.sum() / (len(times) + 1), len(times)
    spread = 1 + (times**2).sum() - (count + 1) * mean**2
    assert new["row_time_mean"][0] == pytest.approx(mean)
    assert new["row_time_scale"][0] == pytest.approx(np.sqrt(spread / (count + 1)), 1e-5)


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
    counts = fit.people(by="account").set_index("account")["persons_mean"]
    assert counts[account] > before.people(account, by="account")["persons_mean"][0] + 0.5


def test_forgetting_leaves_no_trace_of_an_account(plant, small_events, tmp_path):
    secret = small_events[:5].assign(
        account="secret-account", item="secret-item", visit="secret-visit", device="secret-tv"
    )
    fit = plant(log_of(pd.concat([secret, small_events.astype({"visit": str})])), habits=True)
    fit.update(forget="secret-account").save(tmp_path / "model.nc")
    groups = read_file(tmp_path / "model.nc", [])[1]
    assert not any(b"secret" in values.tobytes() for group in groups.values() for values in group.values())
    left = housemates.load(tmp_path / "model.nc")
    assert len(left.arrays["row_weight"]) == left.draws.sizes.sum() < len(fit.arrays["row_weight"])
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
    assert len(after.recommend(shared, per_person=True)) and len(after.posterior)
    again = after.update(pd.concat([events[KEY].assign(quantity=1), returns]))
    assert (again.updates[-1]["returned"], again.updates[-1]["events"]) == (0, 0)
