"""A file with one basket on each line."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile, islice, tee

from .names import listed, numbered_columns
from .table import HEAD, Rows

BASKETS = ["visit", "item"]
MOST_TITLES, FEWEST_NAMES = 5, 20  # lines above a file of baskets, and items that show what items look like
DATED = re.compile(r"\d+[-/.]\d+[-/.]\d+|\d:\d\d|\b1\d{9}\b")
PADDING = ("", "nan", "NaN", "NA", "N/A", "<NA>", "None", "null", "NULL")  # what fills up a short row
ABSENT, PRESENT = ("0", "0.0", "false", "f", "no", "n", "?"), ("true", "t", "yes", "y", "x")


def are_baskets(rows: list[list[str]]) -> bool:
    """Whether rows have many lengths, no dates and no header."""
    sets = [set(map(str.strip, row)) - set(PADDING) for row in rows]
    lengths = Counter(len(_unpadded(row)) for row in rows)
    dated = sum(bool(DATED.search(" ".join(row))) for row in rows)
    openings = (0, next((at for at, cells in enumerate(sets) if len(cells) > 1), 0))  # a title has one cell
    recurs = any(sets[at] & other for at in openings for other in sets[at + 1 :])  # a header's names do not
    ragged = max(lengths.values()) < 0.8 * len(rows)
    return (recurs or len(lengths) > 5) and ragged and dated < len(rows) / 2


def heads_baskets(first: list[str], rows: list[list[str]], above: list[list[str]]) -> bool:
    """Whether a row is the header of a wide table: `Item 1, Item 2`, `0, 1, 2`, or items over counts."""
    names = [cell.strip() for cell in first]
    if sum(any(row[1:]) for row in above) > MOST_TITLES:
        return False
    cells = {cell.strip().lower() for row in rows for cell in row[1:] if cell.strip() not in PADDING}
    counts = all(re.fullmatch(r"\d+(\.0)?", cell) or cell in ABSENT + PRESENT for cell in cells)
    padded = all(len(row) in (0, len(first)) for row in rows)
    if not any(map(str.isdecimal, names)):
        return bool(numbered_columns(names)) or bool(
            cells and counts and padded and all(names[1:]) and names[2:]
        )
    return (
        bool(numbered_columns(names))
        and bool(cells)
        and not above
        and (not counts or (padded and "0" in names))
    )


def basket_rows(name: str, unit: str, rows: Callable[[], Rows]) -> tuple[Callable[[], Rows], list[str]]:
    """A row of visit and item for each item, and what to tell the user."""
    head = [row for _, row in islice(rows(), HEAD) if "".join(row).strip()]
    padded = Counter(map(len, head)).most_common(1)[0][1] > 0.9 * len(head) - 1
    lines = [_unpadded(row) for row in head[len(head) // 4 :]]  # below any title
    numbered = all(row[:1] and row[0].isdecimal() for row in lines) and any(row[1:] for row in lines)
    numbered = numbered and not any(cell.isdecimal() for row in lines for cell in row[1:])

    def baskets() -> Rows:
        cells = ((line, _unpadded(row) if padded else list(map(str.strip, row))) for line, row in rows())
        items = ((line, list(filter(None, row[numbered:]))) for line, row in cells)
        return dropwhile(lambda row: row[1][0].startswith(("sep=", "# ")), (row for row in items if row[1]))

    def events() -> Rows:
        ahead, behind = tee(islice(baskets(), titles, None))
        for visit, (line, items) in zip(basket_ids(items for _, items in ahead), behind, strict=True):
            yield from ((line, [visit, item]) for item in items)

    titles, doubts = _titles(name, unit, baskets)
    opening = ", after a number that is no item" if numbered else ""
    return events, [f"{name} has no header, and was read as one basket on each line{opening}.", *doubts]


def basket_ids(baskets: Iterable[list[str]]) -> Iterator[str]:
    """A basket's id depends on all baskets up to it, so `update` tells a longer file from another one."""
    digest = 0
    for number, items in enumerate(baskets, 1):
        digest = zlib.crc32("\0".join(items).encode(), digest)
        yield f"{number:09}-{digest:08x}"


def _unpadded(row: list[str]) -> list[str]:
    return list(dropwhile(PADDING.__contains__, map(str.strip, reversed(row))))[::-1]


def _titles(name: str, unit: str, baskets: Callable[[], Rows]) -> tuple[int, list[str]]:
    """How many lines above the baskets are titles, and what to tell the user.

    A title shares no item with a later line. Nor does a basket of rare items, so a line is skipped only
    if it is also set apart by an empty line, or looks like no item: twice as wordy, or words among numbers.
    """
    head = list(islice(baskets(), HEAD))
    lone = head[: min(MOST_TITLES, len(head) // 2)]
    for line, items in baskets():
        shared = (
            at for at, (above, its) in enumerate(lone) if above < line and not set(its).isdisjoint(items)
        )
        if not (lone := lone[: next(shared, None)]):
            break
    if not lone:
        return 0, []
    gaps = [at for at in range(1, len(head)) if head[at][0] > head[at - 1][0] + 1]
    titles = gaps[0] if len(gaps) == 1 and gaps[0] <= len(lone) else 0
    names = [item for _, items in head[len(lone) :] for item in items]
    longest, numbered = max(len(item.split()) for item in names), all(map(str.isdecimal, names))
    for at, (_, items) in enumerate(lone if len(names) >= FEWEST_NAMES else ()):
        if any(len(item.split()) > 2 * longest or (numbered and not item[0].isdecimal()) for item in items):
            titles = max(titles, at + 1)
    places = [f"{name}, {unit} {line}, {listed(items, 3)}," for line, items in lone]
    notes = [f"{place} was taken for a title and skipped." for place in places[:titles]]
    if not titles:
        notes.append(f"{places[0]} shares no item with the other baskets. If it is a title, remove it.")
    return titles, notes
