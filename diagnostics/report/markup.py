"""HTML in which everything is text unless it was built here."""

import io
import re
from collections.abc import Mapping
from html import escape

import pandas as pd
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from ..plots.style import styled

RASTER_DPI = 130  # for the clouds of points that would be large as shapes


class Html(str):
    """Markup that is safe to put in a page."""


def join(*children: object) -> Html:
    """Children one after another. Any that is not `Html` is escaped."""
    return Html("".join(each if isinstance(each, Html) else escape(str(each)) for each in children))


def tag(element: str, /, *children: object, **attributes: str) -> Html:
    """An element. A `_` at the end of an attribute's name is dropped, as in `class_`."""
    pairs = (f' {name.rstrip("_")}="{escape(value)}"' for name, value in attributes.items())
    return Html(f"<{element}{''.join(pairs)}>{join(*children)}</{element}>")


def table(frame: pd.DataFrame, *, row_names: bool = False) -> Html:
    """A frame's cells as they print, with blanks for what is missing."""
    head = [tag("th", name, scope="col") for name in [""] * row_names + list(frame.columns)]
    cells = frame.astype(object).where(frame.notna(), "")
    rows = [
        tag("tr", *[tag("th", name, scope="row")] * row_names, *(tag("td", cell) for cell in row))
        for name, *row in cells.itertuples()
    ]
    return tag("div", tag("table", tag("thead", tag("tr", *head)), tag("tbody", *rows)), class_="scroll")


def facts(pairs: Mapping[str, object]) -> Html:
    """Names and their values."""
    return tag("dl", *(tag("div", tag("dt", name), tag("dd", value)) for name, value in pairs.items()))


def folded(summary: object, *children: object, **attributes: str) -> Html:
    """A part of the page that opens on a click."""
    return tag("details", tag("summary", summary), *children, **attributes)


@styled()
def picture(figure: Figure, caption: str) -> Html:
    """A figure as inline SVG, whose text can be searched and is drawn in the reader's fonts."""
    if engine := figure.get_layout_engine():
        # Left to itself, `savefig` draws the whole figure once more only to lay it out.
        FigureCanvasSVG(figure)
        figure.set_dpi(72)
        engine.execute(figure)
        figure.set_layout_engine(None)
    drawn = io.StringIO()
    figure.savefig(
        drawn, format="svg", dpi=RASTER_DPI, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    svg = drawn.getvalue()
    svg = re.sub(r"<[^>]*>", _shorten, svg[svg.index("<svg") :])
    return tag(
        "figure",
        tag("div", Html(re.sub(r">\s*\n\s*<", "><", svg)), class_="scroll"),
        tag("figcaption", caption),
    )


def _shorten(element: re.Match[str]) -> str:
    """One SVG tag without what a page does not need. Text lies between tags, and is never touched."""
    if element[0].startswith("<g id="):
        return re.sub(r' id="[^"]*"', "", element[0])  # the same in every figure, and unused
    if element[0].startswith(("<path", "<use", "<text")):
        short = re.sub(r"(\.\d\d)\d+(?=[ \")])", r"\1", element[0])
        return re.sub(r"\s+", " ", re.sub(r"font-family: [^;\"]*;? ?", "", short))
    return element[0]
