"""The sheets of Excel and OpenDocument workbooks, as text that is read by the same rules as CSV."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from gpucp.errors import InputError
from gpucp.io.delimited import Delimited
from gpucp.io.files import choose_one, from_extra, parsing

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HEADER_WITHIN = 30
# A spreadsheet keeps 15 digits of a number.
EXACT_BELOW = 1e15


def read_workbook(
    data: bytes, suffix: str, sheet: Any, is_header: Callable[[list[str]], object], decimal: str | None
) -> tuple[Delimited, list[str]]:
    """A sheet, and a note if it was chosen: as the only one with the header that is sought, or with a table."""
    calamine = from_extra("python_calamine", suffix)
    with parsing("workbook", calamine.CalamineError):
        book = calamine.load_workbook(io.BytesIO(data))

        def rows(name: str, count: int | None = None) -> list[list[str]]:
            page = book.get_sheet_by_name(name, load_merged_cells=suffix != ".ods")
            found = page.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
            # A cell that is merged downwards holds for each of its rows.
            for (top, left), (bottom, _) in page.merged_cell_ranges if suffix != ".ods" else ():
                for row in found[top + 1 : bottom + 1] if found and left < len(found[0]) else ():
                    row[left] = found[top][left]
            return [[_cell_text(cell, decimal) for cell in row[(page.start or (0, 0))[1] :]] for row in found]

        names = [each.name for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        if not (fitting := names):
            raise InputError("the workbook has no worksheet")
        if sheet is None and len(names) > 1:
            tops = {name: rows(name, HEADER_WITHIN) for name in names}
            tables = [name for name, top in tops.items() if sum(sum(map(bool, row)) > 1 for row in top) > 1]
            fitting = [name for name in tables if any(map(is_header, tops[name]))] or tables or names
        name = choose_one(fitting, sheet, "sheet", "sheets")
        return Delimited.of_rows(rows(name)), [f"read from the sheet {name!r}"] * (len(fitting) < len(names))


def _cell_text(cell: Any, decimal: str | None) -> str:
    if not isinstance(cell, float):
        return str(getattr(cell, "value", cell))  # an error such as #REF! has its text in `value`
    text = f"{cell:.16E}" if abs(cell) >= EXACT_BELOW else repr(cell).removesuffix(".0")
    return text.replace(".", decimal or ".")
