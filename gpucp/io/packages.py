"""Tables whose columns have types: those of Stata, SPSS and R, and Parquet and Feather."""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from gpucp.errors import InputError
from gpucp.io.files import PARQUET_SUFFIXES, choose_one, from_extra, parsing
from gpucp.io.workbooks import WORKBOOK_SUFFIXES
from gpucp.tables.frames import as_frame
from gpucp.tables.names import refuse_repeated_names

FEATHER_SUFFIXES = (".feather", ".arrow")
LABELLED_SUFFIXES = (".dta", ".sav", ".zsav")
R_SUFFIXES = (".rds", ".rda", ".rdata")
TYPED_SUFFIXES = (*PARQUET_SUFFIXES, *FEATHER_SUFFIXES, *LABELLED_SUFFIXES, *R_SUFFIXES)
TABLE_SUFFIXES = (*WORKBOOK_SUFFIXES, *TYPED_SUFFIXES)
SUFFIXES_WITH_SHEETS = (*WORKBOOK_SUFFIXES, ".rda", ".rdata")

ValueLabels = dict[str, dict[Any, str]]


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
