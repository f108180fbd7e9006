"""Fit simulated households, and show the persons found beside the true ones."""

import argparse
from typing import TYPE_CHECKING

from ..data.writing import check_output, write_table
from ..models.catalog import DEFAULT_MODEL, MODELS
from .fit import conclude

if TYPE_CHECKING:
    import pandas as pd

    from ..api import Fit

SHOWN = 8  # accounts in the first table


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="MODEL.nc", help="keep the fit, to try the other commands on")
    add("--events", metavar="OUT", help="keep the simulated log, as .csv, .parquet or .jsonl")
    add("--model", choices=[name for name, each in MODELS.items() if each.persons], default=DEFAULT_MODEL)
    add("--accounts", type=int, default=60, metavar="N", help="households to simulate (default: 60)")
    add("--sweeps", type=int, metavar="N", help="sweeps of each chain, warm-up included")
    add("--seed", type=int, default=0, metavar="S", help="for the simulation and the fit (default: 0)")


def run(arguments: argparse.Namespace) -> None:
    from ..api import fit
    from ..data.viewing import simulate_viewing

    check_output(arguments.output)
    events = simulate_viewing(arguments.accounts, seed=abs(arguments.seed))
    if arguments.events:
        write_table(events, arguments.events)
    options = {"sweeps": arguments.sweeps, "seed": arguments.seed, "progress": not arguments.quiet}
    result = fit(events.drop(columns="person"), arguments.model, **options)
    if arguments.output:
        result.save(arguments.output)
    conclude(result)
    events["found"] = result.assign()["person"]
    _show_counts(result, events)
    # The first account of two persons in which two were found; failing that, the first of all.
    counts = events.groupby("account")[["person", "found"]].nunique()
    account = counts.index[(counts.to_numpy() == 2).all(axis=1).argmax()]
    own = events.loc[events["account"] == account]
    _show_persons(result, own, account)
    _show_lists(result, own, account)


def _show(title: str, table: "pd.DataFrame", *columns: str) -> None:
    print(f"\n{title}\n\n{table.to_string(columns=list(columns), index=False)}")


def _show_counts(fit: "Fit", events: "pd.DataFrame") -> None:
    from ..inference.evaluation.persons import person_metrics

    table = fit.people(by="account").rename(columns={"persons": "persons_found"})
    table["true_persons"] = events.groupby("account")["person"].nunique().loc[table["account"]].to_numpy()
    title = f"The first of {len(table)} simulated accounts. The fit never saw the true persons."
    _show(
        title, table.head(SHOWN), "account", "events", "true_persons", "persons_found", "probability_shared"
    )
    scores = person_metrics(*(events[name].factorize()[0] for name in ("account", "person", "found")))
    print(f"\nThe number of persons is exactly right in {scores['count_exact'].mean:.0%} of all accounts.")
    print(f"Agreement on who made each event (adjusted Rand index, 1 is perfect): {scores['ari'].mean:.2f}")


def _show_persons(fit: "Fit", events: "pd.DataFrame", account: object) -> None:
    table = fit.people(account)
    makers = [own["person"].value_counts(normalize=True) for _, own in events.groupby("found")]
    table["true_person"] = [f"{shares.idxmax()} ({shares.max():.0%})" for shares in makers]
    table["top_items"] = [", ".join(items.split("|")[:2]) for items in table["top_items"]]
    columns = ("person", "true_person", "events", "usual_hours", "device", "top_items")
    _show(f"Who shares account {account}", table, *columns)


def _show_lists(fit: "Fit", events: "pd.DataFrame", account: object) -> None:
    """A list for the next day, at each of the two busiest persons' commonest hour."""
    import numpy as np
    import pandas as pd

    day = fit.log.timestamps(np.array([fit.log.last_time])).ceil("D")[0]
    busiest = events["found"].value_counts().index[:2]
    hours = [events.loc[events["found"] == person, "time"].dt.hour.mode()[0] for person in busiest]
    for hour in hours if len(set(hours)) == 2 else [hours[0], (hours[0] + 12) % 24]:
        at = day + pd.Timedelta(hours=hour, minutes=30)
        here = fit.who(account, at).dropna().iloc[0]
        guess = f"person {here['person']} is here with probability {here['probability']:.2f}"
        title = f"For account {account} on {at:%A at %H:%M}, when {guess}"
        _show(title, fit.recommend(account, at, k=5, explain=True), "rank", "item", "reason")
