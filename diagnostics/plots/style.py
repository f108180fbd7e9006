"""The look that every figure shares. Nothing here touches pyplot or leaves a setting changed."""

import io
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data.writing import PathLike, atomic

# Okabe and Ito's colours, which stay distinct under colour blindness, less their pale yellow.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#222222")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GREY = "#8A8F98"
WIDTH = 9.0  # inches
# Tried, where installed, for the scripts that Matplotlib's own font lacks.
FALLBACK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "PingFang SC", "Microsoft YaHei", "Malgun Gothic")


@cache
def _settings() -> dict[Any, Any]:
    installed = set(font_manager.get_font_names())
    return {
        "font.family": ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed), "sans-serif"],
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
        "font.size": 9,
        "text.usetex": False,
        "text.parse_math": True,  # `literal` escapes for it
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.titlesize": 9.5,
        "axes.titlelocation": "left",
        "axes.formatter.useoffset": False,
        "axes.formatter.limits": (-5, 9),
        "xtick.color": GREY,
        "ytick.color": GREY,
        "xtick.labelcolor": "#333333",
        "ytick.labelcolor": "#333333",
        "xtick.labelsize": 8,
        "ytick.labelsize": 8,
        "lines.linewidth": 1.3,
        "legend.frameon": False,
        "legend.fontsize": 8.5,
        "figure.titlesize": 11,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,  # each figure asks for it, and the report then turns it off
        "date.converter": "concise",
        "savefig.dpi": 200,
        "svg.fonttype": "none",  # text stays text, and the viewer finds a font for any script
        "svg.hashsalt": "housemates",
        "pdf.fonttype": 42,
    }


@contextmanager
def styled() -> Iterator[None]:
    """The house style, as a block or as the decorator `@styled()`."""
    with matplotlib.rc_context(_settings()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


class StyledFigure(Figure):
    """A figure that is drawn in the house style wherever it is drawn, and shows itself in a notebook."""

    @styled()
    def draw(self, renderer: Any) -> None:
        super().draw(renderer)

    @styled()
    def savefig(self, *arguments: Any, **options: Any) -> None:
        super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()


@styled()
def figure(
    rows: int = 1, columns: int = 1, *, width: float = WIDTH, height: float = 3.2, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A new figure, `width` by `height` inches, and its axes as [row, column]."""
    made = StyledFigure(figsize=(width, height), layout="constrained")
    return made, made.subplots(rows, columns, squeeze=False, **options)


def panels(count: int, columns: int, row_height: float, **options: Any) -> tuple[Figure, np.ndarray]:
    """A figure with a flat array of `count` axes, at most `columns` to a row."""
    columns = min(columns, count)
    rows = -(-count // columns)
    made, axes = figure(rows, columns, height=rows * row_height + 0.4, **options)
    for spare in axes.flat[count:]:
        spare.remove()
    return made, axes.ravel()[:count]


def legend(made: Figure, axes: Axes) -> None:
    """Put the labels of `axes` above the figure, where they cover nothing."""
    handles, labels = axes.get_legend_handles_labels()
    made.legend(handles, labels, loc="outside upper right", ncols=4, handletextpad=0.4, columnspacing=1.2)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def literal(name: object, width: int = 40) -> str:
    """A name from the data as one line of at most `width` columns, which Matplotlib shows as it is."""
    text = "".join(each if each.isprintable() else " " for each in str(name))
    ends = np.cumsum([1 + (unicodedata.east_asian_width(each) in "WF") for each in text])
    if len(text) and ends[-1] > width:
        text = text[: np.searchsorted(ends, width)].rstrip() + "…"
    return text.replace("$", r"\$")


def save(made: Figure, path: PathLike) -> None:
    """Write a figure in the format that the path's ending names. A failure leaves any old file whole."""
    with atomic(path) as temporary:
        made.savefig(temporary)
