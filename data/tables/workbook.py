"""Excel and OpenDocument workbooks."""

from itertools import islice, zip_longest
from typing import Any

from ..errors import InputError
from ..vocabulary import id_text
from .files import File
from .grid import find_header, table_of_rows
from .names import listed
from .table import HEAD, Layout, Rows, Table


def workbook_table(file: File, sheet: str | None, layout: Layout) -> Table:
    """The named sheet, or else the one whose header names the most roles."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        if sheet not in (None, *book.sheet_names) or not book.sheet_names:
            raise InputError(
                f"{file.name} has no sheet {sheet!r}. It has {listed(book.sheet_names) or 'none'}."
            )
        sheets = {title: _sheet_cells(book, title) for title in ([sheet] if sheet else book.sheet_names)}
    except CalamineError as error:
        raise InputError(f"{file.name} is not a workbook that can be read: {error}") from error

    def rows(title: str) -> Rows:
        return ((line, list(map(id_text, row))) for line, row in enumerate(sheets[title], 1))

    def fit(title: str) -> tuple[int, bool]:
        head = [row for _, row in islice(rows(title), HEAD)]
        return find_header(head, layout.roles)[1], bool(head)

    best = max(sheets, key=fit)
    rivals = [title for title in sheets if fit(title) == fit(best)]
    if len(rivals) > 1 and fit(best)[0]:
        raise InputError(
            f"{file.name} has several sheets that could be meant: {listed(rivals)}. Choose with --sheet."
        )
    table = table_of_rows(file.name, lambda: rows(best), layout, unit="row")
    columns = zip(table.header, zip_longest(*sheets[best]), strict=False)
    table.rounded = {name for name, cells in columns if _has_lost_digits(cells)}
    return table


def _has_lost_digits(cells: tuple[Any, ...]) -> bool:
    """A workbook holds floats, and Excel also turns every digit after the 15th into 0."""
    long = [abs(cell) for cell in cells if isinstance(cell, float | int) and abs(cell) >= 1e15]
    return bool(long) and (max(long) >= 2**53 or not any(cell % 10 for cell in long))


def _sheet_cells(book: Any, title: str) -> list[list[Any]]:
    """A cell merged over several rows belongs to each of them."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells
