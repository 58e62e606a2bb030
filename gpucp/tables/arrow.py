"""Moves columns between NumPy, Python and Arrow through their buffers.

`pyarrow.array`, `Array.to_numpy` and any Python scalar passed to a compute function import pandas,
which takes longer than a whole small job. These do not.
"""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucp.backend import Array
from gpucp.errors import InputError

Column: TypeAlias = Any  # a pyarrow.Array or ChunkedArray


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
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, pa.py_buffer(data)])


def from_texts(texts: Sequence[str]) -> Column:
    if not len(texts):
        return pa.nulls(0, pa.large_string())
    joined = "\0".join(texts).encode(errors="backslashreplace")
    ends = np.array([0, len(joined)], np.int64)
    whole = pa.Array.from_buffers(pa.large_string(), 1, [None, pa.py_buffer(ends), pa.py_buffer(joined)])
    column = pc.split_pattern(whole, "\0").flatten()
    if len(column) != len(texts):
        broken = next(text for text in texts if "\0" in text)
        raise InputError(f"the text {broken!r} holds a NUL character")
    return column


def without(column: Column, dropped: Array) -> Column:
    """The column with nulls where `dropped` is true."""
    return column.take(from_numbers(np.arange(len(column)), dropped)) if dropped.any() else column


def to_numpy(column: Column, fill: Any = 0) -> Array:
    """Numbers and booleans keep their type, with `fill` for null. Anything else gives objects, with None."""
    if isinstance(column, pa.ChunkedArray) and column.num_chunks > 1 and is_number(column):
        return np.concatenate([to_numpy(chunk, fill) for chunk in column.chunks])
    column = plain(column)
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8()), fill).view(bool)
    if not is_number(column):
        return np.fromiter(column.to_pylist(), object, len(column))
    kind = "f" if pa.types.is_floating(column.type) else "i" if pa.types.is_signed_integer(column.type) else "u"
    dtype = np.dtype(f"{kind}{column.type.byte_width}")
    if column.null_count == len(column):
        return np.full(len(column), fill, dtype)
    values = np.frombuffer(column.buffers()[1], dtype, len(column), column.offset * dtype.itemsize)
    return np.where(nulls(column), dtype.type(fill), values) if column.null_count else values


def nulls(column: Column) -> Array:
    """Where the column is null or NaN."""
    return to_numpy(pc.is_null(column, nan_is_null=True))


def matches(column: Column, pattern: str) -> Array:
    """Where the whole text fits a regular expression. False for null."""
    return to_numpy(pc.match_substring_regex(column, f"^(?:{pattern})$"))


def from_values(values: Array) -> Column:
    """Any NumPy column, with null for None and NaN. Objects of mixed kinds become text."""
    if values.dtype.kind in "biuf":
        values = values.astype(np.float64) if values.dtype in (np.float16, np.longdouble) else values
        return from_numbers(values, np.isnan(values) if values.dtype.kind == "f" else None)
    if values.dtype.kind in "mM":
        microseconds = values.astype(f"{values.dtype.kind}8[us]").view(np.int64)
        kind = pa.timestamp("us") if values.dtype.kind == "M" else pa.duration("us")
        return from_numbers(microseconds, np.isnat(values)).cast(kind)
    items = values.tolist()
    if set(map(type, items)) <= {str}:
        return from_texts(items)
    missing = np.array([is_missing(item) for item in items], bool)
    present = [item for item, absent in zip(items, missing, strict=True) if not absent]
    kinds = set(map(type, present))
    if kinds <= {float, np.float64} or kinds <= {bool, np.bool_} or all(issubclass(kind, Integral) for kind in kinds):
        numbers = np.array(present)
        if numbers.dtype.kind in "biu" or kinds <= {float, np.float64}:
            return from_numbers(numbers).take(from_numbers(np.cumsum(~missing) - 1, missing))
    texts = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item) for item in items]
    return without(from_texts(texts), missing)


def is_missing(value: Any) -> bool:
    return (
        value is None or type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, Real) and value != value)
    )
