"""Reads a table from CSV or Parquet: the clean result, or a message that names the cause."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import pyarrow as pa

from gpucp.errors import InputError
from gpucp.io.delimited import NUMBER, Delimited, is_word
from gpucp.io.files import PARQUET_SUFFIXES, PathLike, as_path, format_suffix, naming, read_bytes, read_parquet
from gpucp.tables import cells
from gpucp.tables.frames import listed
from gpucp.tables.names import loosely, refuse_repeated_names


def read_table(path: PathLike, *, text_columns: Collection[str] = ()) -> Any:
    """A `pyarrow.Table` from a Parquet file, or from delimited text with a header, compressed or not.

    Text columns become int64, float64, boolean or dates where all their cells allow it, and missing
    cells are null. `text_columns`, such as ids and coupons, keep their text. A first column without a
    name, which is where R and pandas put row names, is named "".
    """
    path, verbatim = as_path(path), {loosely(str(name)) for name in listed(text_columns, "text_columns")}
    with naming(path):
        data = read_bytes(path)
        if format_suffix(path) in PARQUET_SUFFIXES:
            table = read_parquet(data)
            refuse_repeated_names(table.column_names)
        else:
            table = _read_text(Delimited(data), verbatim)
        if not table.num_rows:
            raise InputError("the table has no rows below its header")
        return table


def _read_text(text: Delimited, verbatim: set[str]) -> Any:
    names, start = text.names(), text.first.end
    if not any(is_word(name) for name in names) and any(map(NUMBER.fullmatch, names)) and names[0]:
        names, start = text.split(text.comments[-1].lstrip("#% ")) if text.comments else [], text.first.start
        if len(names) != text.width:  # NumPy's savetxt writes its header as a comment
            raise InputError(f"{text.first} holds values; the table needs a header row that names its columns")
    names[0] = names[0].lstrip("#% ") or names[0]
    numbered = [(name or (f"Unnamed: {i}" if i else ""), bool(name)) for i, name in enumerate(names)]
    refuse_repeated_names(name for name, _ in numbered)
    columns = {
        name: column
        for (name, named), column in zip(numbered, text.read_text(start), strict=True)
        if named or column.null_count < len(column)
    }
    values = {name: column for name, column in columns.items() if loosely(name) not in verbatim}
    decimals = cells.choose_decimals(values, text.delimiter)
    return pa.table(
        {
            name: cells.typed(column, decimals.get(name, ".")) if name in values else cells.id_text(column)
            for name, column in columns.items()
        }
    )
