"""Plots of what a fit found: persons and topics."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...data.baskets import DAY, count_pairs
from ...data.errors import InputError
from ...data.events import Cue, EventLog
from ...data.lists import read_titles
from ...data.summary import counted
from ...data.vocabulary import UNKNOWN
from ...inference.evaluation.persons import person_rows
from ...inference.fitted import Fitted
from ...serving.people import account_codes
from .style import COLOURS, GREY, colour, figure, legend, literal, marker, panels, styled

MOST_PERSONS = len(COLOURS)  # shown one by one: those with the most events
MOST_COUNT = 8  # this many persons or more share a bar
MOST_EVENTS = 5_000  # drawn on a timeline
WEEKDAYS = ("M", "T", "W", "T", "F", "S", "S")


def item_names(log: EventLog, titles: Any = None) -> np.ndarray:
    """Each item's title, or else its id. `titles` is a file, a frame, or what this returned before."""
    if isinstance(titles, np.ndarray):
        return titles
    return log.items.ids if titles is None else read_titles(titles, log)


def _code(fit: Fitted, account: object) -> int:
    fit.require_persons("a plot of persons")
    return int(account_codes(fit.log, [account])[0])


def _account(fit: Fitted, account: object) -> tuple[EventLog, np.ndarray, np.ndarray, np.ndarray]:
    """An account's events, the number and probability of each one's person, and the numbers to show."""
    code = _code(fit, account)
    events = np.arange(*fit.log.starts[code : code + 2])
    rows = fit.labelling.starts[code] + fit.labelling.label[events].astype(int)
    person = fit.labelling.number[rows]
    numbers, sizes = np.unique(person, return_counts=True)
    shown = np.sort(numbers[np.argsort(-sizes, kind="stable")[:MOST_PERSONS]])
    return fit.log.take(events), person, fit.labelling.probability[events], shown


@styled()
def person_counts(fit: Fitted, account: object = None) -> Figure:
    """The posterior over one account's number of persons, or over the share of accounts with each number."""
    fit.require_persons("the number of persons")
    counts = np.minimum(fit.labelling.counts.reshape(-1, len(fit.log.accounts)), MOST_COUNT)
    if account is None and len(fit.log.accounts) == 1:
        account = fit.log.accounts.ids[0]
    if account is not None:
        counts = counts[:, [_code(fit, account)]]
    known = None
    if account is None and fit.log.person is not None and np.all(fit.log.person != UNKNOWN):
        known = np.minimum(np.bincount(person_rows(fit.log.account, fit.log.person)[1]), MOST_COUNT)
    numbers = np.arange(1, max(counts.max(), 4, 0 if known is None else known.max()) + 1)
    shares = np.column_stack([(counts == number).mean(axis=1) for number in numbers])
    made, ((axes,),) = figure(width=5.5, height=2.9 if account is None else 1.9)
    axes.bar(numbers, shares.mean(axis=0), 0.7, color=colour(4), label="posterior mean")
    if account is None:
        axes.vlines(numbers, *np.quantile(shares, [0.05, 0.95], axis=0), color="black", label="90% interval")
        if known is not None:
            truth = [np.mean(known == number) for number in numbers]
            axes.plot(
                numbers + 0.2, truth, "D", color=colour(5), markersize=5, clip_on=False, label="known persons"
            )
        legend(made, axes)
    axes.set_xticks(numbers, [f"{number}+" if number == MOST_COUNT else str(number) for number in numbers])
    axes.set(
        xlabel="persons in the account", ylabel="share of accounts" if account is None else "probability"
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    return made


def _date_axis(axes: Axes, seconds: np.ndarray, ticks: int) -> None:
    """Label an axis that is in days since 1970, Matplotlib's own unit."""
    first, last = seconds.min() / DAY, seconds.max() / DAY
    margin = max(0.03 * (last - first), 1 / 48)
    locator = dates.AutoDateLocator(minticks=2, maxticks=ticks)
    axes.set_xlim(first - margin, last + margin)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


@styled()
def timeline(fit: Fitted, account: object) -> Figure:
    """One account's events coloured by person: by date and hour, and in order with each one's probability."""
    log, person, probability, shown = _account(fit, account)
    drawn = np.arange(0, len(log), -(-len(log) // MOST_EVENTS))
    # In a crowd, large markers would let the last person hide the others.
    timed, size = log.time is not None, np.interp(len(drawn), (300, 3000), (4, 2.8))
    heights = ([2.3 if fit.log.has_clock else 0.9 + 0.15 * len(shown)] if timed else []) + [1.3]
    made, axes = figure(len(heights), height=sum(heights) + 1.1, height_ratios=heights)
    calendar, order = axes[0, 0], axes[-1, 0]
    groups = {f"person {number}": person == number for number in shown} | {"others": ~np.isin(person, shown)}
    for place, (label, mask) in enumerate(groups.items()):
        if not mask.any():
            continue
        events = drawn[mask[drawn]]
        look = {
            "color": colour(place) if place < len(shown) else GREY,
            "marker": marker(place),
            "linestyle": "",
        }
        look |= {"markersize": size, "markeredgewidth": 0, "alpha": 0.8, "rasterized": len(drawn) > 250}
        order.plot(events + 1, probability[events], label=f"{label} ({mask.sum():,})", **look)
        if log.time is not None:
            height = log.time[events] % DAY / 3600 if fit.log.has_clock else np.full(len(events), place)
            calendar.plot(log.time[events] / DAY, height, **look)
    if log.time is not None:
        _date_axis(calendar, log.time, 10)
        if fit.log.has_clock:
            calendar.set(ylim=(24.8, -0.8), ylabel="time of day")
            calendar.set_yticks(range(0, 25, 6), [f"{hour:02}:00" for hour in range(0, 25, 6)])
        else:
            calendar.set(ylim=(len(shown) + 0.5, -0.7), ylabel="person")
            calendar.set_yticks(range(len(shown)), [str(number) for number in shown])
    order.set(xlabel="event, in order", ylabel="probability", ylim=(0, 1.08), yticks=(0, 0.5, 1))
    order.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    calendar.set_title(f"Account {literal(log.accounts.ids[log.account[0]])}: {counted(len(log), 'event')}")
    legend(made, order)
    return made


def _item_bars(axes: Axes, values: np.ndarray, names: np.ndarray, rows: int, tint: str, width: int) -> None:
    """Bars with their names written on them, so that a long name takes no room from other panels."""
    axes.barh(np.arange(len(values)), values, 0.85, color=tint, alpha=0.3, linewidth=0)
    for row, name in enumerate(names):
        place = {"transform": axes.get_yaxis_transform(), "va": "center_baseline", "clip_on": True}
        axes.text(0.015, row, literal(name, width), fontsize=8, in_layout=False, **place)
    axes.set(ylim=(rows - 0.45, -0.55), yticks=[])


@styled()
def profiles(fit: Fitted, account: object, titles: Any = None, *, items: int = 6) -> Figure:
    """For each of an account's persons: when their events fall, their devices or other cue, and top items."""
    log, person, _, shown = _account(fit, account)
    names = item_names(fit.log, titles)
    cue = "device" if "device" in log.cues else next(iter(log.cues), None)
    kinds = ["date", "weekday"] * (log.time is not None) + ["hour"] * fit.log.has_clock
    kinds += ["cue"] * (cue is not None) + ["items"]
    widths = [{"date": 1.8, "weekday": 0.9, "hour": 1.3, "cue": 1.8, "items": 2.9}[kind] for kind in kinds]
    size = {"width": sum(widths) + 0.8, "height": len(shown) * (0.17 * items + 0.25) + 0.6}
    made, axes = figure(len(shown), len(kinds), width_ratios=widths, sharex="col", **size)
    for place, (row, number) in enumerate(zip(axes, shown, strict=True)):
        own, panel = log.take(person == number), dict(zip(kinds, row, strict=True))
        held, counts = np.unique(own.item, return_counts=True)
        # Of items had equally often, as all are in a log of ratings, those nearest the person's taste lead.
        chances = fit.draws.topic_items[0][:, held].astype(float) + 1e-30
        taste = (chances / chances.sum(axis=0)) @ counts
        top = np.lexsort((-(taste**2 @ chances), -counts))[:items]
        _item_bars(panel["items"], counts[top], names[held[top]], items, colour(place), 44)
        panel["items"].xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if cue is not None:
            _cue_bars(panel["cue"], own.cues[cue], items, colour(place))
        row[0].set_ylabel(f"person {number}\n{counted(len(own), 'event')}")
        if log.time is not None and own.time is not None:
            _time_profile(panel, own.time, log.time, colour(place))
    headings = {"date": "Date", "weekday": "Weekday", "hour": "Hour", "items": "Top items, by events"}
    headings["cue"] = f"By {literal(cue, 18)}"
    for each, kind in zip(axes[0], kinds, strict=True):
        each.set_title(headings[kind])
    return made


def _cue_bars(axes: Axes, cue: Cue, rows: int, tint: str) -> None:
    """The share of a person's events that has each of their commonest values."""
    used, counts = np.unique(cue.codes[cue.codes != UNKNOWN], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:rows]
    _item_bars(axes, counts[top] / len(cue.codes), cue.vocabulary.ids[used[top]], rows, tint, 26)
    axes.set(xlim=(0, 1.1), xticks=(0, 0.5, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))


def _time_profile(panel: dict[str, Axes], own: np.ndarray, whole: np.ndarray, tint: str) -> None:
    edges = np.linspace(whole.min() - 900, whole.max() + 900, 31) / DAY
    panel["date"].stairs(*np.histogram(own / DAY, edges), fill=True, color=tint)
    _date_axis(panel["date"], whole, 4)
    weekday = ((own // DAY + 3) % 7).astype(int)  # 1970 began on a Thursday
    panel["weekday"].bar(range(7), np.bincount(weekday, minlength=7), color=tint)
    panel["weekday"].set_xticks(range(7), WEEKDAYS)
    if "hour" in panel:
        panel["hour"].stairs(*np.histogram(own % DAY / 3600, 24, (0, 24)), fill=True, color=tint)
        panel["hour"].set_xticks(range(0, 25, 6))
    for kind in panel.keys() - {"cue", "items"}:
        panel[kind].set_yticks([])
        panel[kind].spines["left"].set_visible(False)


def mean_topics(fit: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """[topic, item], averaged over the first chain's aligned draws; and each topic's share of all tastes."""
    draws, weights = int(np.count_nonzero(fit.draws.chain == 0)), fit.draws.tastes
    events = np.bincount(fit.draws.event_rows(fit.log, draws - 1), minlength=len(weights))
    return fit.draws.topic_items[:draws].mean(axis=0), events @ weights / len(fit.log)


@styled()
def topics(
    fit: Fitted, titles: Any = None, *, count: int = 12, items: int = 6, least_accounts: int = 0
) -> Figure:
    """The likeliest items of the most used topics, averaged over the first chain's aligned draws.

    Items that fewer than `least_accounts` have are not named, for a topic can be one person's own.
    """
    if not fit.traits.persons:
        raise InputError(f"{fit.model} has no topics. For topics, fit household or lda.")
    names, (table, use) = item_names(fit.log, titles), mean_topics(fit)
    had = count_pairs(fit.log.account, fit.log.item, (len(fit.log.accounts), len(fit.log.items)))
    named = np.flatnonzero(had.sign().sum(axis=0) >= least_accounts)
    chosen = np.argsort(-use, kind="stable")[:count]
    made, axes = panels(len(chosen), 3, 0.17 * items + 0.5)
    for each, topic in zip(axes, chosen, strict=True):
        top = named[np.argsort(-table[topic, named], kind="stable")[:items]]
        _item_bars(each, table[topic, top], names[top], items, colour(0), 44)
        each.set_title(f"Topic {topic}: {use[topic]:.0%} of tastes")
        each.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        each.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    return made
