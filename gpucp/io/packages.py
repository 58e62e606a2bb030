"""Tables in the formats of spreadsheets and statistics packages, and in Parquet and Feather."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from gpucp.errors import InputError, name_some
from gpucp.io.delimited import Delimited
from gpucp.io.files import PARQUET_SUFFIXES, choose_one, from_extra, parsing
from gpucp.tables.frames import as_frame
from gpucp.tables.names import refuse_repeated_names

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
FEATHER_SUFFIXES = (".feather", ".arrow")
LABELLED_SUFFIXES = (".dta", ".sav", ".zsav")
R_SUFFIXES = (".rds", ".rda", ".rdata")
TYPED_SUFFIXES = (*PARQUET_SUFFIXES, *FEATHER_SUFFIXES, *LABELLED_SUFFIXES, *R_SUFFIXES)
TABLE_SUFFIXES = (*WORKBOOK_SUFFIXES, *TYPED_SUFFIXES)
SUFFIXES_WITH_SHEETS = (*WORKBOOK_SUFFIXES, ".rda", ".rdata")
HEADER_WITHIN = 30
# A spreadsheet keeps 15 digits of a number.
EXACT_BELOW = 1e15

ValueLabels = dict[str, dict[Any, str]]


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


def read_typed(data: bytes, suffix: str, sheet: Any, encoding: str | None) -> tuple[Any, ValueLabels]:
    """A `pyarrow.Table`, with null for the values that the file declares missing, and the labels of its codes."""
    labels = {}
    if suffix in PARQUET_SUFFIXES:
        import pyarrow.parquet as pq

        with parsing("Parquet file", OSError, pa.ArrowException):
            table = pq.ParquetFile(pa.BufferReader(data)).read()
    elif suffix in FEATHER_SUFFIXES:
        with parsing("Feather file", OSError, pa.ArrowException):
            table = pa.ipc.open_file(pa.BufferReader(data)).read_all()
            table.validate(full=True)  # its buffers are used as they are
    elif suffix in R_SUFFIXES:
        table = _read_r(data, suffix, sheet, encoding)
    else:
        readstat = from_extra("pyreadstat", suffix)
        read, kind = (readstat.read_dta, "Stata file") if suffix == ".dta" else (readstat.read_sav, "SPSS file")
        with parsing(kind, readstat.ReadstatError, readstat.PyreadstatError, OverflowError):
            frame, about = read(io.BytesIO(data), dates_as_pandas_datetime=True, encoding=encoding)
        table, labels = as_table(frame.replace("", np.nan)), about.variable_value_labels
    refuse_repeated_names(table.column_names)
    return table, labels


def as_table(columns: Any) -> Any:
    frame = as_frame(columns)
    return pa.table({name: frame.column(name) for name in frame.names})


def _read_r(data: bytes, suffix: str, wanted: Any, encoding: str | None) -> Any:
    rdata = from_extra("rdata", suffix)
    read = rdata.read_rds if suffix == ".rds" else rdata.read_rda
    try:
        # It warns of each class that it reads as the next one, as a tibble for a data frame.
        with warnings.catch_warnings(action="ignore"):
            found = read(io.BytesIO(data), default_encoding=encoding or "utf-8")
    except Exception as error:  # of any kind, down to AssertionError
        raise InputError(
            "it is not whole R data, or holds an object that is not read, such as a function; "
            "save the data frame alone with saveRDS"
        ) from error
    objects = found if isinstance(found, dict) else {"": found}
    frames = {str(name): value for name, value in objects.items() if hasattr(value, "iloc") and value.ndim == 2}
    if not frames:
        raise InputError("the file holds no data frame, and R's other objects are not read")
    frame = frames[choose_one(list(frames), wanted if len(frames) > 1 else None, "sheet", "data frames")]
    return as_table(frame if frame.index.dtype.kind in "iu" else frame.reset_index(names=""))


def rdsat_columns(n_coupons: int = 999) -> list[str]:
    """The columns that RDSAT leaves unnamed, as R's RDS package names them."""
    return ["id", "network.size", "own.coupon", *(f"coupon.{number + 1}" for number in range(n_coupons))]


def read_rdsat(data: bytes) -> Delimited | None:
    """None unless the first line is "RDS". The second has the rows, the coupons, the missing code and the traits."""
    if not (found := re.match(rb"(?i)rds[ \t,]*[\r\n]+ *\d{1,9}([ \t,])\1*\d{1,3}\1+[^\s,]", data)):
        return None
    separator = found[1].decode().strip(" ") or None
    _, header, *lines = (line for line in re.split(r"[\r\n]", data.decode()) if line.strip(" \t,"))
    with parsing("RDSAT file"):
        n_rows, n_coupons, code, *traits = filter(None, map(str.strip, header.split(separator)))
    if len(lines) < int(n_rows):
        raise InputError(f"truncated: it declares {n_rows} respondents, but has {len(lines):,}")
    names = [*rdsat_columns(int(n_coupons)), *traits]
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines]
    if odd := [row for row in rows if len(row) < len(names) or any(row[len(names) :])]:
        raise InputError(f"the row {name_some(odd[0], 3)} has {len(odd[0])} fields where the header has {len(names)}")
    return Delimited.of_rows([names, *([row[0], *(x * (x != code) for x in row[1 : len(names)])] for row in rows)])
