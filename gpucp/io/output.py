"""Writes results: whole or not at all, never over an input, and never as a spreadsheet formula."""

from __future__ import annotations

import csv
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpucp.backend import to_host
from gpucp.errors import InputError
from gpucp.io.files import PARQUET_SUFFIXES, PathLike, as_path, format_suffix
from gpucp.io.packages import TABLE_SUFFIXES
from gpucp.io.unread import UNREAD_SUFFIXES
from gpucp.tables import arrow, cells
from gpucp.tables.arrow import Column

CODECS = {".gz": "gzip", ".bz2": "bz2"}


def check_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuses, before any work is done, a path that cannot be written or that is one of the inputs."""
    if path is None:
        return
    path = as_path(path)
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file to write")
        for source in (as_path(source) for source in inputs if source is not None):
            if path.is_file() and source.exists() and path.samefile(source):
                raise InputError(f"{path}: the output would overwrite the input {source}")
        folder = Path(os.path.realpath(path)).parent
        if not _is_stream(path) and not folder.is_dir():
            raise InputError(f"{path}: the folder {folder} does not exist")
        if not (_is_stream(path) or os.access(folder, os.W_OK)) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{path}: no permission to write there")
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from error


def check_table_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    check_output(path, inputs)
    other = {*UNREAD_SUFFIXES, *TABLE_SUFFIXES, ".gml", ".gexf", ".graphml"} - {*PARQUET_SUFFIXES}
    if path is not None and (format_suffix(file := as_path(path)) in other or file.suffix.lower() == ".xz"):
        raise InputError(f"{file}: tables are written as .csv, .tsv or .parquet")


def write_atomically(path: PathLike, write: Callable[[Path], object]) -> None:
    """Has `write` fill a temporary file of the same name, which then replaces `path` in one step."""
    path = as_path(path)
    check_output(path)
    try:
        if _is_stream(path):
            write(path)
            return
        final = Path(os.path.realpath(path))
        with tempfile.TemporaryDirectory(prefix=".gpucp-", dir=final.parent) as folder:
            draft = Path(folder, path.name)
            write(draft)
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if final.exists():
                shutil.copymode(final, draft)
            draft.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: could not be written ({error.strerror or error})") from error


def write_table(columns: Mapping[str, Any], path: PathLike | None = None) -> None:
    """Writes Parquet, TSV or CSV by the suffix, or CSV to standard output. NaN and None are empty cells."""
    table = pa.table({name: _as_arrow(values) for name, values in columns.items()})
    if path is None:
        sys.stdout.write(_as_text(table, ",").decode())
        sys.stdout.flush()
        return
    check_table_output(path)
    path = as_path(path)
    suffix, codec = format_suffix(path), CODECS.get(path.suffix.lower())
    if suffix in PARQUET_SUFFIXES:
        import pyarrow.parquet as pq

        data = io.BytesIO()
        pq.write_table(table, data)
        content = data.getvalue()
    else:
        content = _as_text(table, "\t" if suffix == ".tsv" else ",")

    def write(draft: Path) -> None:
        with pa.output_stream(draft.open("wb"), compression=codec) as stream:
            stream.write(content)

    write_atomically(path, write)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/null, which must not be replaced."""
    return path.exists() and not path.is_file()


def _as_arrow(values: Any) -> Column:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return arrow.plain(values)
    return arrow.from_values(to_host(values) if hasattr(values, "dtype") else np.fromiter(values, object))


def _as_text(table: Any, delimiter: str) -> bytes:
    header = io.StringIO()
    names = _guarded(arrow.from_texts(table.column_names)).to_pylist()
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(names)
    columns = [_guarded(column) if arrow.is_text(column) else column for column in table.columns]
    body = io.BytesIO()
    options = pa.csv.WriteOptions(include_header=False, delimiter=delimiter)
    pa.csv.write_csv(pa.Table.from_arrays(columns, table.column_names), body, options)
    return header.getvalue().encode() + body.getvalue()


def _guarded(text: Column) -> Column:
    """An apostrophe before text that a spreadsheet would run. A negative integer is safe as it is."""
    text = arrow.plain(text)
    guarded = pc.replace_substring_regex(text, f"^({cells.FORMULA_START})", r"'\1")
    return pc.if_else(arrow.from_numbers(arrow.matches(text, "-[1-9][0-9]*")), text, guarded)
