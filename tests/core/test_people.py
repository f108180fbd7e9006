"""`people`, `assign`, `who` and `posterior`, on a hand-built posterior whose true persons are known."""

from dataclasses import replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates import InputError, compare, plots
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events
from housemates.inference import parameters
from housemates.serving.people import describe_persons


@pytest.fixture(scope="module")
def pair(plant):
    """One account with an early riser on the phone and a night owl on the television, and one single."""
    days = pd.date_range("2024-01-01", periods=30)
    rows = [
        ("007", "news" if day.day % 3 else "yoga", day + pd.Timedelta("7h"), "phone", "ann") for day in days
    ]
    rows += [("007", "horror", day + pd.Timedelta(hours=23 + day.day % 2), "tv", "bob") for day in days[:20]]
    rows += [("7", "yoga", day + pd.Timedelta("12h"), "tv", "ann") for day in days[:12]]
    frame = pd.DataFrame(rows, columns=["account", "item", "time", "device", "person"])
    frame = frame.assign(category=frame["item"]).sample(frac=1, random_state=0, ignore_index=True)
    return frame, plant(read_events(frame, ReadOptions(person_column="person")), noise=0, habits=True)


def test_people_describes_each_person(pair):
    people = pair[1].people("007")
    assert people["person"].tolist() == [1, 2]
    assert people["events"].tolist() == [30, 20]
    assert people["share"].tolist() == [0.6, 0.4]
    assert people["usual_hours"].tolist() == ["07:00-08:00", "23:00-01:00"]
    assert people["device"].tolist() == ["phone", "tv"]
    assert people["known_as"].tolist() == ["ann", "bob"]
    assert people["top_items"].tolist() == ["news|yoga", "horror"]
    assert people["last"].tolist() == [pd.Timestamp("2024-01-30 07:00"), pd.Timestamp("2024-01-20 23:00")]


def test_assign_follows_the_input(pair):
    frame, fit = pair
    assigned = fit.assign()
    assert assigned.columns.tolist() == [
        "row",
        "account",
        "item",
        "time",
        "person",
        "probability",
        "known_as",
    ]
    assert assigned["known_as"].tolist() == frame["person"].tolist()
    assert assigned["row"].tolist() == list(range(len(frame)))
    for column in ("account", "item", "time"):
        assert assigned[column].tolist() == frame[column].tolist()
    assert assigned["person"].tolist() == frame["person"].map({"ann": 1, "bob": 2}).tolist()
    assert fit.assign("7")["row"].tolist() == frame.index[frame["account"] == "7"].tolist()


def test_people_names_exactly_the_persons_that_assign_uses(planted_fit):
    counted = planted_fit.assign().groupby(["account", "person"]).size()
    assert planted_fit.people().set_index(["account", "person"])["events"].to_dict() == counted.to_dict()


def test_the_chance_of_being_shared_comes_from_the_draws(pair, altered):
    counts = np.array([[[2, 1], [2, 1], [3, 1], [1, 2]]])
    fit = altered(pair[1], "labelling", counts=counts)
    accounts = fit.people(by="account")
    assert accounts["probability_shared"].tolist() == [0.75, 0.25]
    assert accounts.filter(regex=r"probability_\d").to_numpy().tolist() == [
        [0.25, 0.5, 0.25, 0, 0],
        [0.75, 0.25, 0, 0, 0],
    ]
    assert accounts[["persons_low", "persons_high"]].to_numpy().tolist() == [[1, 3], [1, 2]]
    assert fit.shared_share() == (0.5, 0.5, 0.5)


@pytest.mark.parametrize(
    "clue, person",
    [
        ({"at": "2024-01-15 07:10"}, 1),
        ({"at": "2024-01-15 23:10"}, 2),
        ({"items": ["horror"]}, 2),
        ({"device": "tv"}, 2),
    ],
)
def test_who_reads_every_clue(pair, clue, person):
    who = pair[1].who("007", **clue)
    assert who["person"][0] == person
    assert who["probability"][0] > pair[1].who("007").set_index("person")["probability"][person] + 0.1
    assert who["probability"].sum() == pytest.approx(1, abs=1e-5)


def test_who_knows_nobody_in_an_unknown_account(pair):
    who = pair[1].who("nobody")
    assert who["person"].isna().tolist() == [True]
    assert who[["probability", "known_account"]].to_numpy().tolist() == [[1, False]]


def test_an_account_that_lost_its_zeros_is_named(pair):
    with pytest.raises(housemates.InputError, match="leading zeros"):
        pair[1].people("07")


def test_the_posterior_has_real_ids_and_aligned_labels(plant, pair):
    posterior = plant(pair[1].log, draws=200, noise=0).posterior
    assert posterior["person"].values.tolist() == ["007/1", "007/2", "7/1"]
    assert (posterior["persons"].sel(account="007") == 2).all()
    taste = (posterior["topic_weights"] * posterior["topic_items"]).sum("topic")
    assert (taste.sel(person="007/2", item="horror") > 0.5).all()
    assert (posterior["topic_items"].argmax("item").std(["chain", "draw"]) == 0).all()
    # The weight is Beta(30, 20.3): true draws, not their means.
    draws, mean = posterior["weight"].sel(person="007/1"), 30 / 50.3
    spread = np.sqrt(mean * (1 - mean) / 51.3)
    assert float(draws.mean()) == pytest.approx(mean, abs=4 * spread / 20)
    assert float(draws.std()) == pytest.approx(spread, rel=0.15)


def test_the_posterior_names_each_persons_devices_and_hours(pair):
    person = pair[1].posterior.sel(person="007/1")
    assert person["device"].mean(["chain", "draw"]).idxmax() == "phone"
    assert person["hour"].mean(["chain", "draw"]).idxmax() == 7
    assert person["device"].sel(device_id="phone").std() > 0
    np.testing.assert_allclose(person["hour"].sum("hour_bin"), 1, 1e-5)


def test_drawn_periods_give_back_the_student_t(plant, pair):
    fit = plant(pair[1].log, chains=1, draws=400, noise=0)
    times = ((fit.log.time - fit.log.time.mean()) / fit.log.time.std())[fit.log.starts[1] :]
    strength, dof = 1 + len(times), 2 + len(times)
    scale = np.sqrt((1 + (times**2).sum() - times.sum() ** 2 / strength) * (strength + 1) / (strength * dof))
    person = fit.posterior.sel(person="7/1")
    variance = person["time_mean"].var() + (person["time_scale"] ** 2).mean()
    assert float(variance) == pytest.approx(scale**2 * dof / (dof - 2), rel=0.1)


def test_arviz_takes_the_posterior_and_the_trace_as_they_are(planted_fit):
    import arviz

    summary = arviz.summary(planted_fit.trace, kind="stats", round_to=6)
    assert summary.loc["log_joint", "mean"] == pytest.approx(
        planted_fit.scalars["log_joint"].mean(), abs=1e-5
    )
    weights = planted_fit.posterior["weight"]
    summary = arviz.summary(planted_fit.posterior, var_names=["weight"], kind="stats", round_to=6)
    person = weights["person"].values[3]
    assert summary.loc[f"weight[{person}]", "mean"] == pytest.approx(float(weights[..., 3].mean()), abs=1e-5)


def test_arviz_summarises_the_whole_posterior(plant, pair):
    import arviz

    posterior = plant(pair[1].log, draws=10, habits=True).posterior
    with np.errstate(invalid="ignore", divide="ignore"):  # a count that never changes has no R-hat
        summary = arviz.summary(posterior)
    assert len(summary) == sum(each[0, 0].size for each in posterior.values())
    assert summary["mean"].notna().all()


def test_no_array_grows_with_accounts_times_their_own_devices(plant, small_events, monkeypatch):
    monkeypatch.setattr(parameters, "MOST_DENSE", 0)
    events = small_events.assign(device=small_events["account"] + " " + small_events["device"].astype(str))
    fit = plant(read_events(events, ReadOptions(person_column="person")), habits=True)
    devices, most = events["device"].nunique(), events.groupby("account")["device"].nunique().max()
    tables = fit.evidence.observe(fit.log).tables["device"]
    assert most < len(tables[0].keys) <= devices  # one seen only in the middle of sittings has no cell
    assert sum(each.size for each in fit.draws.sites.values()) == 0
    shares = fit.posterior["device"]
    assert shares.shape[2:] == (len(fit.labelling.number), most)
    named = fit.posterior["device_id"].sel(account="home-01").values
    assert set(named) - {""} == set(events.loc[events["account"] == "home-01", "device"])
    np.testing.assert_allclose(shares.sum("device_place"), 1, 1e-4)


def test_known_persons_are_asked_for_and_given_by_name(pair, command, tmp_path):
    fit = pair[1]
    assert fit.recommend("007", person="bob").equals(fit.recommend("007", person=2))
    assert (
        fit.top_items("007", person="bob") == fit.top_items("007", person=2) != fit.top_items("007", person=1)
    )
    asked = pd.DataFrame({"account": ["007", "007", "7", "007"], "person": ["bob", "1", "ann", None]})
    lists = fit.recommend(queries=asked, k=1)
    assert lists["known_as"].tolist() == ["bob", "ann", "ann", ""]
    assert lists["person"].fillna(0).tolist() == [2, 1, 1, 0]
    assert fit.recommend(["007", "7"], person="ann", k=1)["item"].tolist() == ["news", "yoga"]
    assert fit.recommend("007", per_person=True, k=1)["known_as"].tolist() == ["ann", "bob"]
    assert fit.who("007", items="horror")["known_as"][0] == "bob"
    fit.save(tmp_path / "model.nc")
    done = command("recommend", tmp_path / "model.nc", "--account", "007", "--person", "bob", "-k", 1)
    assert done.out.splitlines()[1].startswith("0,007,2,1,horror,")
    for account, name, message in (
        ("7", "bob", "no person 'bob'. It has 1, 'ann'"),
        ("7", "eve", "is no person"),
    ):
        with pytest.raises(InputError, match=message):
            fit.recommend(account, person=name)


def test_a_name_that_the_fit_merged_with_another_is_warned_of(pair, caplog):
    log = pair[1].log
    person = np.where(log.item == log.items.code("horror"), log.persons.code("ann"), log.person)
    person[0] = log.persons.code("bob")
    fit = replace(pair[1], log=replace(log, person=person))
    assert fit.top_items("007", person="bob") == fit.top_items("007", person=1)
    assert "took 'bob' for 'ann'" in caplog.text


def test_new_only_for_a_person_means_new_to_that_person(pair):
    fit = pair[1]
    assert fit.top_items("007", new_only=True) == []
    assert fit.top_items("007", person="ann", new_only=True) == ["horror"]
    each = fit.recommend(per_person=True, new_only=True).groupby(["account", "person"])["item"].agg(set)
    assert each.tolist() == [{"horror"}, {"news", "yoga"}, {"news", "horror"}]
    mixed = fit.recommend(queries=pd.DataFrame({"account": "007", "person": [None, 1]}), new_only=True)
    assert mixed[["query", "item"]].to_numpy().tolist() == [[1, "horror"]]
    assert fit.recommend("007", person="ann", repeats=False).empty


def test_a_log_of_one_account_speaks_of_this_account(pair):
    fit = pair[1].update(forget="7")
    axes = plots.person_counts(fit).axes[0]
    later = pair[0].query("account == '007'").assign(time=lambda each: each["time"] + pd.Timedelta(days=40))
    text = f"{describe_persons(fit)} {fit.score_persons()} {axes.get_ylabel()} {compare(fit, later)}"
    assert "clustered by visit" in text
    assert "this account is shared is over 99%" in text and "accounts" not in text


def test_a_few_plays_are_probably_one_persons():
    times = pd.to_datetime(["2024-03-01 20:00", "2024-03-02 10:00", "2024-03-03 21:00", "2024-03-06 19:00"])
    events = pd.DataFrame({"account": "home", "item": ["kite", "fox", "kite", "owl"], "time": times})
    assert (housemates.fit(events).posterior["persons"] > 1).mean() < 0.5
