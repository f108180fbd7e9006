"""Plots that hold a fit against data."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...inference.evaluation.intervals import Estimate
from ...inference.evaluation.persons import Calibration
from ..comparison import Comparison
from ..predictive import Check
from .style import GREY, colour, figure, legend, literal, marker, panels, styled

LEAST_EVENTS = 30  # in a bin whose accuracy is drawn


@styled()
def predictive(*checks: Check) -> Figure:
    """Each statistic of the real accounts as a line, among those of their simulated copies."""
    varied = {name for check in checks for name, each in check.simulated.items() if each.nunique() > 1}
    names = [name for name in checks[0].simulated.columns if name in varied or name in checks[0].observed]
    made, axes = panels(len(names), 3, 0.75 + 0.35 * len(checks), sharey=True)
    for each, name in zip(axes, names, strict=True):
        for place, check in enumerate(checks):
            values = check.simulated[name].to_numpy()
            heights = place + np.linspace(-0.25, 0.25, len(values))
            look = {"color": colour(place), "marker": marker(place), "markersize": 2.5, "alpha": 0.7}
            each.plot(values, heights, linestyle="", label=f"simulated from the {check.kind}", **look)
        if name in checks[0].observed:
            each.axvline(checks[0].observed[name], color="black", label="observed")
        each.set(title=name.capitalize(), ylim=(len(checks) - 0.4, -0.6))
        each.set_yticks(range(len(checks)), [check.kind for check in checks])
        each.locator_params(axis="x", nbins=4)
    legend(made, axes[0])
    return made


@styled()
def calibration(found: Calibration) -> Figure:
    """How often `assign` was right at each stated probability, and how many events each point stands for."""
    bins = found.bins.loc[found.bins["events"] >= min(LEAST_EVENTS, found.bins["events"].max())]
    made, ((curve,), (counts,)) = figure(2, width=4.6, height=5.2, sharex=True, height_ratios=(4, 1))
    curve.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="perfect")
    reach = np.abs(bins[["low", "high"]].to_numpy().T - bins["accuracy"].to_numpy())
    curve.errorbar(
        bins["probability"],
        bins["accuracy"],
        reach,
        fmt="o-",
        markersize=4,
        elinewidth=0.8,
        label="found, with 95% interval",
    )
    curve.set(title=f"Expected calibration error {found.error:.3f}", ylabel="given to the right person")
    legend(made, curve)
    shares = found.bins["events"] / found.bins["events"].sum()
    counts.bar(found.bins["probability"], shares, 0.03, color=GREY)
    counts.set(xlabel="stated probability", ylabel="of events", xlim=(-0.02, 1.02))
    for axis in (curve.yaxis, counts.xaxis, counts.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    return made


@styled()
def scores(comparison: Comparison) -> Figure:
    """The fits' held-out likelihood and accuracy, and their paired differences, with 95% intervals."""
    figures, hit = comparison.figures, f"hit@{comparison.k}"
    titles = {
        "log_p": "log p per event",
        "log_p_vs_best": "gap to the best",
        hit: hit,
        f"{hit}_vs_best": "gap to the best",
    }
    keys = [key for key in titles if any(key in each for each in figures.values())]
    made, axes = panels(len(keys), 4, 0.7 + 0.3 * len(figures), sharey=True)
    for each, key in zip(axes, keys, strict=True):
        for place, found in enumerate(fit.get(key) for fit in figures.values()):
            if isinstance(found, Estimate):
                reach = [[found.mean - found.low], [found.high - found.mean]]
                each.errorbar(found.mean, place, None, reach, "o", color=colour(place), markersize=4)
        if key.endswith("_vs_best"):
            each.axvline(0, color=GREY, linestyle=":", linewidth=0.8)
        each.set_title(titles[key])
        each.locator_params(axis="x", nbins=3)
    axes[0].set_yticks(range(len(figures)), [literal(name, 28) for name in figures])
    axes[0].set_ylim(len(figures) - 0.5, -0.5)
    return made
