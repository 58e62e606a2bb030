"""Columns between NumPy and Arrow, without pandas.

`pyarrow.array`, `Array.to_numpy` and any Python scalar passed to a compute function import pandas, which makes a
small job half as long again. Buffers and DLPack do not.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError

Column: TypeAlias = Any  # a pyarrow.Array or ChunkedArray

ROWS_FOR_ONE_TABLE = 1 << 18


def is_text(column: Column) -> bool:
    return bool(column.type in (pa.string(), pa.large_string(), pa.string_view()))


def is_number(column: Column) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def plain(column: Column) -> Column:
    """One chunk, with categories spelled out and any kind of text as `large_string`."""
    if isinstance(column, pa.ChunkedArray):
        if not column.num_chunks:
            return plain(pa.nulls(0, column.type))
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if is_text(column) else column


def from_numbers(values: Array, missing: Array | None = None) -> Column:
    """An Arrow array on the memory of a NumPy array of numbers or booleans."""
    if values.dtype == bool:
        return from_numbers(values.view(np.uint8), missing).cast(pa.bool_())
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    column = pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])
    return column if missing is None else without(column, missing)


def from_texts(texts: Sequence[str]) -> Column:
    if not len(texts):
        return pa.nulls(0, pa.large_string())
    joined = "\0".join(texts).encode(errors="backslashreplace")
    buffers = [None, pa.py_buffer(np.array([0, len(joined)], np.int64)), pa.py_buffer(joined)]
    column = pc.split_pattern(pa.Array.from_buffers(pa.large_string(), 1, buffers), "\0").flatten()
    if len(column) != len(texts):
        broken = next(text for text in texts if "\0" in text)
        raise InputError(f"the text {broken!r} holds a NUL character")
    return column


def without(column: Column, dropped: Array) -> Column:
    """The column with nulls where `dropped` is true."""
    return pc.if_else(from_numbers(dropped), pa.nulls(1, column.type)[0], column) if dropped.any() else column


def to_numpy(column: Column, fill: Any = 0) -> Array:
    """Numbers and booleans keep their type, with `fill` for null. Anything else gives objects, with None."""
    if isinstance(column, pa.ChunkedArray) and column.num_chunks > 1 and is_number(column):
        return np.concatenate([to_numpy(chunk, fill) for chunk in column.chunks])
    column = plain(column)
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8()), fill).view(bool)
    if not is_number(column):
        return np.fromiter(column.to_pylist(), object, len(column))
    if column.null_count:
        column = column.fill_null(from_numbers(np.array([fill])).cast(column.type)[0])
    return np.from_dlpack(column)


def nulls(column: Column) -> Array:
    """Where the column is null or NaN."""
    return to_numpy(pc.is_null(column, nan_is_null=True))


def matches(column: Column, pattern: str) -> Array:
    """Where the whole text fits a regular expression. False for null."""
    return to_numpy(pc.match_substring_regex(column, f"^(?:{pattern})$"))


def is_in(column: Column, texts: Sequence[str]) -> Array:
    return to_numpy(pc.is_in(column, value_set=from_texts(texts)))


def distinct_texts(column: Column) -> tuple[Column, Array]:
    """The distinct texts of a `plain` column without empty cells, in any order, and each row's position among them.

    One hash table for millions of texts misses the cache at every row. Equal texts have equal sums of bytes, so the
    rows with each sum get a small table of their own.
    """
    if len(column) < ROWS_FOR_ONE_TABLE:
        hashed = column.dictionary_encode()
        return hashed.dictionary, to_numpy(hashed.indices)
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    sums = np.add.reduceat(np.frombuffer(data, np.uint8, bounds[-1]), bounds[:-1], dtype=np.uint8)
    found, n_found, codes = [], 0, np.empty(len(column), np.int32)
    for rows in np.split(np.argsort(sums, kind="stable"), np.cumsum(np.bincount(sums))[:-1]):
        hashed = column.take(from_numbers(rows)).dictionary_encode()
        codes[rows] = to_numpy(hashed.indices) + n_found
        n_found += len(hashed.dictionary)
        found.append(hashed.dictionary)
    return pa.concat_arrays(found), codes


def from_values(values: Array) -> Column:
    """Any NumPy column, with null for None and NaN. Objects of mixed kinds become text."""
    if values.dtype.kind in "biuf":
        values = values.astype(np.float64) if values.dtype in (np.float16, np.longdouble) else values
        return from_numbers(values, np.isnan(values) if values.dtype.kind == "f" else None)
    if values.dtype.kind in "mM":
        return pa.array(values.astype(f"{values.dtype.kind}8[us]"))
    items = values.tolist()
    if set(map(type, items)) <= {str}:
        return from_texts(items)

    import pandas as pd

    values = np.fromiter(items, object, len(items))
    missing = pd.isna(values)
    if pd.api.types.infer_dtype(values[~missing]) in ("empty", "boolean", "integer", "floating"):
        with suppress(OverflowError, pa.ArrowException):
            return pa.array(items, mask=missing)
    texts = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item) for item in items]
    return without(from_texts(texts), missing)
