"""Logs at the edge of what a model can use."""

from itertools import product

import housemates
import pandas as pd
import pytest

ODD = {
    "one account": lambda events: events.assign(account="only"),
    "one item": lambda events: events.assign(item="only"),
    "one event": lambda events: events[:1],
    "one event each": lambda events: events.drop_duplicates("account"),
    "one instant": lambda events: events.assign(time=pd.Timestamp("2024-05-01 12:00")),
    "a stray date": lambda events: events.assign(
        time=events["time"].mask(events.index == 3, pd.Timestamp("1970-03-04"))
    ),
}


# Each new size of log costs seconds of compiling, so the compiled models take only the hardest.
CASES = [
    *product(["user-cf", "rules", "ease", "damib"], ODD),
    *product(["household", "basket"], ["one event", "a stray date"]),
]


@pytest.mark.parametrize("model, oddity", CASES)
def test_an_odd_log_gives_full_lists(small_events, quick_fit, model, oddity):
    events = ODD[oddity](small_events.drop(columns="person"))
    fit = quick_fit(events, model, repeats=True)
    lists = fit.recommend(at="2025-01-01 20:00", k=3)
    assert len(lists) == events["account"].nunique() * min(events["item"].nunique(), 3)
    if fit.traits.persons:
        assert fit.people()["events"].sum() == len(events)
        assert fit.assign()["probability"].between(0, 1).all()


def test_baskets_without_accounts_or_times_get_the_basket_model(small_events):
    fit = housemates.fit(small_events[["visit", "item"]])
    basket = small_events["item"][:2].tolist()
    assert fit.model == "basket"
    assert len(set(fit.recommend(items=basket)["item"]) - set(basket)) == 10


@pytest.mark.parametrize(
    "columns, message", [(["visit", "item"], "needs accounts"), (["account", "item"], "needs times")]
)
def test_a_model_says_what_the_log_lacks(small_events, columns, message):
    with pytest.raises(housemates.InputError, match=message):
        housemates.fit(small_events[columns], "shared-account")
