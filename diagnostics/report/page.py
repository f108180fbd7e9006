"""One self-contained HTML page about one fit or several."""

from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

from ...data.errors import InputError
from ...data.options import ReadOptions
from ...data.writing import PathLike, atomic, check_output
from ...inference.fitted import Fitted
from .. import plots
from ..comparison import Fits, ModelFiles, compare, listed, named_fits
from ..plots.accounts import item_names
from ..plots.runs import has_held_out_curve
from ..plots.style import styled
from .accounts import account_sections, choose_accounts
from .markup import Html, join, picture, table, tag
from .sections import fit_sections, start_checks, topic_section

# The page needs nothing from outside and runs no script, and the browser is told to hold it to that.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
CAUTION = (
    "Persons are inferred, and may be wrong. This page holds the history of no account but those it names."
)


def report(
    fits: Fits,
    path: PathLike,
    *,
    accounts: Any = None,
    titles: Any = None,
    events: Any = None,
    checks: bool = True,
    options: ReadOptions | None = None,
    model_file: ModelFiles = None,
) -> None:
    """Write an HTML page that works offline, and whose size does not grow with the log.

    Args:
        fits: Fits or their files, as for `compare`. Several are compared.
        path: The file to write.
        accounts: Those to show closely: a few typical ones if None, and none if empty.
        titles: A frame or file of items and their titles.
        events: Later events to compare the fits on.
        checks: Run the predictive checks, which take most of the time.
        options: How to read `events`.
        model_file: As for `compare`.

    Example:
        >>> housemates.report(housemates.fit(events, "unigram"), "report.html", accounts=[])
    """
    sources = fits.values() if isinstance(fits, dict) else fits if isinstance(fits, list | tuple) else [fits]
    check_output(path, [*sources, titles, events, *listed(model_file)])
    fits = named_fits(fits, model_file)
    chosen = choose_accounts(list(fits.values()), accounts)
    names = {name: item_names(fit.log, titles) for name, fit in fits.items()}
    parts = {}
    if len(fits) > 1 or events is not None or next(iter(fits.values())).held_out is not None:
        parts["comparison"] = (
            "Comparison" if len(fits) > 1 else "Held-out accuracy",
            _comparison(fits, events, options),
        )
    # Threads share NumPyro's handlers, hence one worker, and the style's warning filters, which come first.
    with styled(), ThreadPoolExecutor(1) as pool:
        for place, (name, fit) in enumerate(fits.items()):
            checked = start_checks(fit, pool) if checks and fit.traits.persons else ()
            found = join(*fit_sections(fit, accounts is None), *account_sections(fit, chosen, names[name]))
            parts[f"fit-{place + 1}"] = (name, join(found, *topic_section(fit, names[name]), *checked))
    if len(fits) == 1:
        parts = dict(reversed(parts.items()))
    with atomic(path) as temporary:
        temporary.write_text(_page(parts), encoding="utf-8", errors="replace")


def _comparison(fits: dict[str, Fitted], events: Any, options: ReadOptions | None) -> Html:
    try:
        found = compare(fits, events, options=options)
    except InputError as refusal:
        if events is not None:
            raise
        return tag("p", f"These fits are not compared. {refusal}", class_="verdict")
    parts = [table(found.as_text(), row_names=True), tag("p", " ".join(found.notes), class_="note")]
    if len(fits) > 1:
        caption = "The differences are paired, so their intervals are the ones that tell fits apart."
        parts.append(picture(plots.scores(found), caption))
    if len(found.agreement) > 1:
        parts += [
            tag("h3", "Agreement on who made each event"),
            table(found.agreement.map("{:.1%}".format), row_names=True),
        ]
    if events is None and (timed := {name: fit for name, fit in fits.items() if has_held_out_curve(fit)}):
        caption = (
            "The score of single draws as each run went. The table's is higher, for it averages over draws."
        )
        parts += [tag("h3", "Accuracy over wall time"), picture(plots.speed(timed), caption)]
    return join(*parts)


def _page(parts: dict[str, tuple[str, Html]]) -> str:
    head = Html(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    style = Html(Path(__file__).with_suffix(".css").read_text(encoding="utf-8"))
    links = [tag("a", title, href=f"#{key}") for key, (title, _) in parts.items() if len(parts) > 1]
    body = tag(
        "body",
        tag("header", tag("h1", "Housemates report"), tag("nav", *links)),
        tag(
            "main", *(tag("section", tag("h2", title), each, id=key) for key, (title, each) in parts.items())
        ),
        tag("footer", f"{CAUTION} Made by housemates {metadata.version('housemates')}."),
    )
    page = tag(
        "html", tag("head", head, tag("title", "Housemates report"), tag("style", style)), body, lang="en"
    )
    return f"<!DOCTYPE html>\n{page}\n"
