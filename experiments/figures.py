"""An experiment's figures, drawn from its summary."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..diagnostics.plots.style import COLOURS, GREY, colour, figure, literal, marker, panels, styled


@styled()
def metric_panels(summary: pd.DataFrame, metrics: list[str]) -> Figure:
    """A panel for each metric, and in it each model's value with its 95% interval."""
    models = list(summary["model"].unique())
    metrics = [name for name in metrics if name in set(summary["metric"])]
    columns = -(-len(metrics) // -(-len(metrics) // 4))
    width = 2.4 + 1.9 * columns
    made, axes = panels(len(metrics), columns, 0.6 + 0.24 * len(models), width=width, sharey=True)
    for each, name in zip(axes, metrics, strict=True):
        rows = summary.query("metric == @name")
        places = [models.index(model) for model in rows["model"]]
        each.hlines(places, rows["low"], rows["high"], color=colour(0))
        each.plot(
            rows["value"], places, "o", color=colour(0), markersize=4, label="measured, with 95% interval"
        )
        if rows["published"].notna().to_numpy().any():
            each.plot(rows["published"], places, "x", color=colour(5), markersize=5, label="published")
        each.set(title=name, ylim=(len(models) - 0.4, -0.6))
        each.set_yticks(range(len(models)), [literal(model, 48) for model in models])
        each.xaxis.set_major_locator(MaxNLocator(4))
        each.grid(axis="y", color=GREY, alpha=0.2)
    handles = {line.get_label(): line for each in axes for line in each.lines}
    made.legend(handles=list(handles.values()), loc="outside upper right", ncols=2)
    return made


@styled()
def top_n_curves(summary: pd.DataFrame, metrics: list[str]) -> Figure:
    """Top-n accuracy against n, with a 95% band for each model."""
    made, ((axes,),) = figure(width=7.5, height=4)
    lengths = np.arange(len(metrics)) + 1
    for place, (model, rows) in enumerate(summary.groupby("model", sort=False)):
        rows = rows.set_index("metric").loc[metrics]
        look = {"color": colour(place), "marker": marker(place), "markersize": 4}
        look["linestyle"] = "-" if place < len(COLOURS) else "--"
        axes.plot(lengths, rows["value"], label=literal(model), **look)
        axes.fill_between(lengths, rows["low"], rows["high"], color=colour(place), alpha=0.08, linewidth=0)
    axes.set(xlabel="n", ylabel="top-n accuracy, with 95% band", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    made.legend(loc="outside right upper")
    return made
