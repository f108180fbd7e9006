"""Plots of how a fit's run went."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...data.errors import InputError
from ...inference.evaluation.convergence import r_hat_text, summary, varying
from ...inference.fitted import Fitted
from ..comparison import Fits, named_fits
from ..fairness import fair_events
from .style import GREY, colour, figure, legend, literal, panels, styled

MOST_POINTS = 400  # of one line
RANK_BINS = 10
HELD_OUT = "held-out log p per event"


def _thinned(values: np.ndarray) -> np.ndarray:
    """Evenly spaced places at which a curve has a value, its ends among them."""
    steps = np.flatnonzero(np.isfinite(values))
    return steps[np.linspace(0, len(steps) - 1, min(len(steps), MOST_POINTS)).astype(int)]


def _runs(axes: Axes, curves: np.ndarray, noun: str, numbers: np.ndarray | None = None) -> None:
    for run, curve in enumerate(curves):
        steps = _thinned(curve)
        axes.plot(
            1 + (steps if numbers is None else numbers[run, steps]),
            curve[steps],
            color=colour(run),
            linewidth=0.9,
            alpha=0.85,
            label=f"{noun} {run + 1}",
        )
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


@styled()
def traces(fit: Fitted) -> Figure:
    """Each label-free quantity's draws, and how its ranks fall among the chains. Flat ranks are good."""
    quantities, table = varying(fit.scalars), summary(fit.scalars)
    if fit.method not in ("gibbs", "nuts") or not quantities:
        raise InputError("Traces need a fit by Gibbs or NUTS. Plot the others' `elbo` or `training`.")
    made, axes = figure(
        len(quantities), 2, height=1.15 * len(quantities) + 0.7, width_ratios=(3, 1), sharex="col"
    )
    for (trace, ranks), (name, draws) in zip(axes, quantities.items(), strict=True):
        _runs(trace, draws, "chain")
        trace.set_title(name.replace("_", " "))
        trace.locator_params(axis="y", nbins=3)
        if name in table.index:
            row = table.loc[name]
            trace.set_title(
                f"R-hat {r_hat_text(row['r_hat'])}, ESS {row['ess_bulk']:.0f}", loc="right", fontsize=8
            )
        # Ties are broken by lot, or a count's ranks would look uneven however well it mixed.
        lot = np.random.default_rng(0).random(draws.size)
        shares = (np.argsort(np.lexsort((lot, draws.ravel()))).reshape(draws.shape) + 0.5) / draws.size
        for chain, each in enumerate(shares):
            ranks.stairs(
                *np.histogram(each, RANK_BINS, (0, 1), density=True), color=colour(chain), baseline=None
            )
        ranks.axhline(1, color=GREY, linestyle=":", linewidth=0.8)
        ranks.set(ylim=(0, max(2.0, ranks.get_ylim()[1])), yticks=[])
    axes[-1, 0].set_xlabel("draw after warm-up")
    axes[-1, 1].set_xlabel("rank among all draws")
    legend(made, axes[0, 0])
    return made


def _climb(fit: Fitted, name: str, label: str, noun: str, step: str) -> Figure:
    """A curve in whole, and its second half close up."""
    curves = np.atleast_2d(fit.curves[name]) / len(fit.log)
    made, ((whole, late),) = figure(1, 2, height=2.9)
    _runs(whole, curves, noun, fit.curves.get("sweep"))
    lengths = np.array([_thinned(curve).max(initial=0) for curve in curves])
    _runs(
        late,
        np.where(np.arange(curves.shape[1]) >= lengths.min() // 2, curves, np.nan),
        noun,
        fit.curves.get("sweep"),
    )
    whole.set(title="The whole run", xlabel=step, ylabel=f"{label} per event")
    late.set(title="Its second half", xlabel=step)
    legend(made, whole)
    return made


@styled()
def elbo(fit: Fitted) -> Figure:
    """The evidence lower bound of each restart of a variational fit."""
    if "elbo" not in fit.curves:
        raise InputError(f"A fit by {fit.method} has no ELBO. Only --method svi gives one.")
    return _climb(fit, "elbo", "ELBO", "restart", "pass over the log")


@styled()
def progress(fit: Fitted) -> Figure:
    """The log joint from the start of each chain, warm-up included."""
    if "log_joint" not in fit.curves:
        raise InputError(f"A fit by {fit.method} keeps no curve of the log joint.")
    return _climb(fit, "log_joint", "log joint", "chain", "sweep" if "sweep" in fit.curves else "step")


def losses(fit: Fitted) -> dict[str, np.ndarray]:
    """The curves of a Flax model, or of household's ranking stage."""
    curves = {name.removeprefix("ranking_"): each for name, each in fit.curves.items()}
    names = {"loss": "training", "validation_loss": "validation"}
    return {label: curves[name] for name, label in names.items() if name in curves}


@styled()
def training(fit: Fitted) -> Figure:
    """Training and validation loss by epoch, with the epoch whose weights were kept."""
    if not (curves := losses(fit)):
        raise InputError(f"This fit of {fit.model} was not trained by gradient descent, so it has no loss.")
    made, ((axes,),) = figure(width=6, height=3)
    for (label, curve), style in zip(curves.items(), ("o-", "s--"), strict=False):
        axes.plot(np.arange(len(curve)) + 1, curve, style, markersize=3, label=label)
    if "validation" in curves:
        axes.axvline(np.argmin(curves["validation"]) + 1, color=GREY, linestyle=":", label="epoch kept")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    legend(made, axes)
    return made


def has_held_out_curve(fit: Fitted) -> bool:
    return "held_out" in fit.curves and bool(np.isfinite(fit.curves["held_out"]).any())


@styled()
def speed(fits: Fits) -> Figure:
    """Held-out likelihood against wall time, such as Gibbs's beside SVI's. A line is a chain or a restart."""
    fits = named_fits(fits)
    fair_events(fits)
    made, (whole, late) = panels(2, 2, 2.8)
    ends = []
    for place, (name, fit) in enumerate(fits.items()):
        if fit.held_out is None or not has_held_out_curve(fit):
            raise InputError(f"{name} was not scored as it ran. Gibbs and SVI are, given --hold-out.")
        for run, (seconds, values) in enumerate(
            zip(fit.curves["seconds"], fit.curves["held_out"] / len(fit.held_out), strict=True)
        ):
            steps, label = _thinned(values), None if run else f" {literal(name)}"
            look = {
                "color": colour(place),
                "linestyle": ("-", "--", "-.", ":")[place % 4],
                "marker": "o",
                "linewidth": 0.9,
            }
            for axes in (whole, late):
                axes.plot(seconds[steps], values[steps], label=label, markevery=[-1], markersize=4, **look)
            ends.append(pd.Series(values[steps[len(steps) // 4 :]]))
    low, high = pd.concat(ends).agg(["min", "max"])
    margin = 0.1 * (high - low) + 1e-3
    whole.set(title="The whole run", xlabel="seconds", ylabel=HELD_OUT)
    late.set(title="Close up", xlabel="seconds", ylim=(low - margin, high + margin))
    legend(made, whole)
    return made
