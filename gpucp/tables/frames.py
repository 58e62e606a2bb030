"""Users' tables in any container, as named Arrow columns that are converted only when asked for."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucp.backend import Array, get_device, to_host
from gpucp.errors import InputError
from gpucp.tables.ids import check_length
from gpucp.tables.names import find_column, refuse_repeated_names

if TYPE_CHECKING:
    from gpucp.tables.arrow import Column


NOTES, MISSING_CODES = b"gpucp.notes", b"gpucp.missing"


@dataclass(frozen=True)
class Frame:
    names: list[str]
    n_rows: int
    native: Callable[[str], Any]  # a column by name, in its own library's type
    index: Any = None  # pandas' row labels
    matrix: Any = None  # all the values, when they came as one array or sparse matrix of numbers
    is_array: bool = False
    whole: Any = None  # the container itself

    def column(self, name: str) -> Column:
        return as_column(self.native(name), f"column {name!r}")

    def find(self, wanted: Any, what: str) -> str:
        if self.is_array and isinstance(wanted, int | np.integer):
            wanted = f"x{wanted}"
        return find_column(self.names, wanted, f"{what}: the node table", f"{what}:")

    def take(self, rows: Array, names: Sequence[str], added: Mapping[str, Any]) -> Any:
        """Some rows and columns as they were given, with columns added, in a container that scikit-learn takes."""
        if self.is_array:
            parts = [self.whole[rows][:, [int(name[1:]) for name in names]]]
            return stacked(parts + [column.reshape(len(rows), -1) for column in added.values()])

        import narwhals as nw

        if nw.dependencies.is_polars_dataframe(self.whole):
            frame = nw.from_native(self.whole).select(names)[rows]
            return frame.with_columns(nw.new_series(*pair, backend="polars") for pair in added.items()).to_native()

        import pandas as pd

        def series(name: str) -> Any:
            native = self.native(name)
            if isinstance(native, pd.Series):
                return native.iloc[rows].reset_index(drop=True)
            return self.column(name).take(rows).to_pandas().rename(name)

        taken = pd.concat([series(name) for name in names], axis=1)
        # scikit-learn refuses a mix of text and other names.
        return taken.rename(columns=str).assign(**added) if added else taken


def stacked(parts: Sequence[Any]) -> Any:
    """Matrices side by side: sparse if any of them is."""
    if not any(hasattr(part, "tocsr") for part in parts):
        return np.hstack(parts)

    from scipy.sparse import hstack

    return hstack(parts, format="csr")


def listed(names: Any, what: str) -> list[Any]:
    """One column name, several or none, as a list."""
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    if not hasattr(names, "__iter__") or getattr(names, "ndim", 1) != 1:
        raise InputError(f"{what} must be a list of column names, got {type(names).__name__}")
    check_length(names, what)
    found = list(names)
    if odd := [name for name in found if not isinstance(name, Hashable)]:
        raise InputError(f"{what} must be a list of column names, but holds a {type(odd[0]).__name__}")
    return found


def as_frame(X: Any) -> Frame:
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if hasattr(type(X), "column_names"):  # an Arrow table needs no translation
        return replace(_named(X.column_names, X.num_rows, X.column), whole=X)
    if hasattr(type(X), "columns"):
        return replace(_from_narwhals(X), whole=X)
    if index_of(X) is not None or hasattr(X, "to_arrow"):  # a lone series
        return _named(["x0" if X.name is None else X.name], len(X), lambda _: X, index_of(X))
    if not (hasattr(X, "shape") or isinstance(X, list | tuple)):
        raise InputError(f"X must be an array, a dict of columns or a dataframe, got {type(X).__name__}")
    if hasattr(X, "tocsr"):
        return _from_sparse(X.get() if type(X).__module__.startswith("cupyx") else X)
    values = host_values(X, "X")
    if values.dtype.names:
        return _from_mapping({name: values[name] for name in values.dtype.names})
    if values.ndim not in (1, 2):
        raise InputError(f"X must have one row for each node, got shape {values.shape}")
    values = values[:, None] if values.ndim == 1 else values
    names = [f"x{i}" for i in range(values.shape[1])]
    matrix = values if values.dtype.kind in "biuf" else None
    return Frame(names, len(values), lambda name: values[:, int(name[1:])], None, matrix, True, values)


def _from_sparse(X: Any) -> Frame:
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"X must have a row of real numbers for each node, got {X.dtype} of shape {X.shape}")
    get_device("cpu").check_fits(100 * X.shape[1] + 8 * X.shape[0], f"a table of shape {X.shape}")
    rows, names = X.tocsr(), [f"x{i}" for i in range(X.shape[1])]
    return Frame(names, X.shape[0], lambda name: rows[:, [int(name[1:])]].toarray(), None, rows, True, rows)


def schema_metadata(table: Any, key: bytes) -> Any:
    """What `read_table` has left with its table under this key, or None."""
    metadata = table.schema.metadata if hasattr(type(table), "column_names") else None
    return json.loads((metadata or {}).get(key, "null"))


def has_length(values: Any) -> bool:
    """Classes, arrays without axes and sparse matrices have a `__len__` that raises."""
    return hasattr(type(values), "__len__") and getattr(values, "ndim", 1) > 0 and not hasattr(values, "tocoo")


def index_of(values: Any) -> Any:
    """The row labels of a pandas or cuDF object, as a pandas Index."""
    if not hasattr(values, "iloc"):
        return None
    return values.index.to_pandas() if hasattr(values.index, "to_pandas") else values.index


def host_values(values: Any, what: str) -> Array:
    check_length(values, what)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    try:
        array = to_host(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} cannot be read as an array ({error})") from error
    # NumPy spells every item of a list as text if one of them is.
    return np.array(values, object) if isinstance(values, list | tuple) and array.dtype.kind == "U" else array


def flat_values(values: Any, what: str) -> Array:
    array = host_values(values, what)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InputError(f"{what} must have one value for each row, got shape {array.shape}")
    if array.dtype.kind == "c":
        raise InputError(f"{what} holds complex numbers")
    return array.reshape(-1)


def as_column(values: Any, what: str) -> Column:
    """An Arrow array in one chunk. Categoricals keep their dictionary type."""
    import pyarrow as pa

    from gpucp.tables import arrow

    if hasattr(type(values), "columns"):
        frame = as_frame(values)
        if len(frame.names) != 1:
            raise InputError(f"{what} must have one value for each row, got {len(frame.names):,} columns")
        return frame.column(frame.names[0])
    if hasattr(values, "to_arrow"):  # Polars and cuDF
        values = values.to_arrow()
    elif hasattr(values, "isna") and not isinstance(values.dtype, np.dtype):
        try:
            converted = pa.Array.from_pandas(values)
        except pa.ArrowException:  # sparse, or categories of mixed kinds
            values = values.astype(object)
        else:
            # Intervals, as from `pandas.cut`, and periods are categories under their own spelling.
            if isinstance(getattr(converted.type, "value_type", converted.type), pa.ExtensionType):
                return arrow.from_values(flat_values(values.astype(object), what)).dictionary_encode()
            values = converted
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        return arrow.from_values(flat_values(values, what))
    if pa.types.is_dictionary(values.type):
        return arrow.plain(values).dictionary_encode()
    return arrow.plain(values)


def _named(names: list[Any], n_rows: int, native: Callable[[Any], Any], index: Any = None) -> Frame:
    keys = {str(name): name for name in names}
    if len(keys) < len(names):
        refuse_repeated_names(map(str, names))
    return Frame(list(keys), n_rows, lambda name: native(keys[name]), index)


def _from_mapping(columns: Mapping[Any, Any]) -> Frame:
    if not all(has_length(values) and not isinstance(values, str | Mapping) for values in columns.values()):
        raise InputError("X as a dict must map each column name to an array of values")
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"X must have columns of one length, got {lengths}")
    indexes = [index for index in map(index_of, columns.values()) if index is not None]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("the Series in X have different indexes; join them into one DataFrame")
    return _named(list(columns), max(lengths.values()), columns.__getitem__, indexes[0] if indexes else None)


def _from_narwhals(X: Any) -> Frame:
    import narwhals as nw

    try:
        frame = nw.from_native(X, eager_only=True)
    except (TypeError, nw.exceptions.DuplicateError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"X must be a dataframe in memory, with distinct column names ({reason})") from error
    return _named(frame.columns, len(frame), lambda name: frame.get_column(name).to_native(), index_of(X))
