"""Users' edges, weights and sparse matrices, checked and turned into device arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpucp.backend import Array, Device, device_of, to_host
from gpucp.backend.exchange import column_values
from gpucp.backend.ragged import Ragged
from gpucp.backend.reading import all_of, any_of
from gpucp.errors import MAX_COUNT, InputError
from gpucp.tables.frames import has_length
from gpucp.tables.ids import INT64_MAX, NodeIds, check_length, encode, extremes, rank_integers


def check_node_count(n_nodes: int, device: Device) -> None:
    if n_nodes > MAX_COUNT:
        raise InputError(f"a graph can have at most {MAX_COUNT:,} nodes, got {n_nodes:,}")
    device.check_fits(32 * n_nodes, f"a graph of {n_nodes:,} nodes")


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def count_edges(sources: Any, targets: Any, device: Device) -> int:
    for name, column in (("sources", sources), ("targets", targets)):
        if isinstance(column, str | bytes) or getattr(column, "ndim", 1) != 1 or not has_length(column):
            raise InputError(f"{name} must be a one-dimensional sequence of node ids")
    if len(sources) != len(targets):
        raise InputError(f"sources and targets must be equally long, got {len(sources):,} and {len(targets):,}")
    device.check_fits(12 * len(sources), f"a graph of {len(sources):,} edges")
    return len(sources)


def as_numbers(values: Any, name: str, device: Device) -> Array:
    """`values` on the device, as booleans, integers or floats."""
    check_length(values, name)
    try:
        values = column_values(values)
        home = device_of(values)
        array = home.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be real numbers, got {array.dtype}")
    return array if home is device else device.asarray(array)


def checked_weights(weights: Any, n_edges: int, device: Device) -> Array | None:
    if weights is None:
        return None
    array = as_numbers(weights, "weights", device).astype(np.float64, copy=False)
    if array.shape != (n_edges,):
        raise InputError(f"weights must have one number for each of the {n_edges:,} edges, got shape {array.shape}")
    missing = device.xp.flatnonzero(device.xp.isnan(array))
    if len(missing):
        raise InputError(f"weights has {len(missing):,} missing (NaN), the first at position {int(missing[0]):,}")
    return array


def checked_indices(values: Any, name: str, n_nodes: int, device: Device) -> Array:
    """Node indices as int32, all in range."""
    array = as_numbers(values, name, device)
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a one-dimensional array of integers, got {array.dtype} {array.shape}")
    for extreme in extremes([array]):
        if not 0 <= extreme < n_nodes:
            raise InputError(f"{name} has the node index {extreme:,}, but there are {n_nodes:,} nodes")
    return array.astype(np.int32, copy=False)


def encode_edges(sources: Any, targets: Any, nodes: Any, device: Device) -> tuple[NodeIds, Array, Array]:
    """The ids of all nodes, and the index of each edge's ends. Integer arrays stay on the device."""
    columns = [sources, targets]
    if nodes is not None:
        check_length(nodes, "nodes")
        columns.append(nodes if _is_integer_array(nodes) else encode(nodes, what="nodes")[0].values)
    if all(_is_integer_array(column) for column in columns):
        arrays = [device.asarray(column) for column in columns]
        if max(extremes([array for array in arrays if array.dtype == np.uint64]), default=0) <= INT64_MAX:
            node_ids, codes = rank_integers(arrays)
            return node_ids, codes[0], codes[1]
    node_ids, codes = encode(*(to_host(column) if _is_integer_array(column) else column for column in columns))
    return node_ids, device.asarray(codes[0]), device.asarray(codes[1])


def _is_integer_array(values: Any) -> bool:
    if not hasattr(values, "__dlpack__") or getattr(values, "ndim", 0) != 1 or isinstance(values, np.ma.MaskedArray):
        return False
    return str(values.dtype).removeprefix("torch.").startswith(("int", "uint"))


def matrix_entries(matrix: Any, device: Device) -> tuple[int, Array, Array, Array | None]:
    """The order of a square sparse matrix, and its non-zero entries. Entries that are all 1 are no weights."""
    if not hasattr(type(matrix), "tocoo"):
        raise InputError(f"matrix must be a SciPy sparse matrix or array, got {type(matrix).__name__}")
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"matrix must be square, got shape {matrix.shape}")
    n_nodes = int(matrix.shape[0])
    check_node_count(n_nodes, device)
    if matrix.format in ("csr", "csc"):
        rows, columns = _expand_compressed(matrix, n_nodes, device)
    else:
        try:
            matrix = _validated(matrix).tocoo()
        except (TypeError, ValueError, OverflowError, AttributeError, ZeroDivisionError, MemoryError) as error:
            raise InputError(f"matrix is malformed: {error}") from error
        rows = checked_indices(matrix.row, "matrix.row", n_nodes, device)
        columns = checked_indices(matrix.col, "matrix.col", n_nodes, device)
    values = as_numbers(matrix.data, "matrix.data", device)
    if not values.shape == rows.shape == columns.shape:
        raise InputError(f"matrix is malformed: it has {values.size:,} values for {len(columns):,} entries")
    if any_of(device.xp.isnan(values)):
        raise InputError("matrix has missing (NaN) entries")
    if any_of(values == 0):
        stored = device.xp.flatnonzero(values)
        rows, columns, values = rows.take(stored), columns.take(stored), values.take(stored)
    return n_nodes, rows, columns, None if all_of(values == 1) else values.astype(np.float64, copy=False)


def _validated(matrix: Any) -> Any:
    """SciPy checks a matrix when it is built, and its conversions crash on one that was changed since."""
    if matrix.format == "dia":
        return type(matrix)((matrix.data, matrix.offsets), shape=matrix.shape)
    if matrix.format == "bsr":
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=True)
    if matrix.format == "lil":
        lengths = list(map(len, matrix.rows))
        if len(lengths) != matrix.shape[0] or lengths != list(map(len, matrix.data)):
            raise ValueError("its rows and data differ in length")
    return matrix


def _expand_compressed(matrix: Any, n_nodes: int, device: Device) -> tuple[Array, Array]:
    """SciPy's own conversion trusts these arrays, and crashes on bad ones."""
    minor = checked_indices(matrix.indices, "matrix.indices", n_nodes, device)
    indptr = as_numbers(matrix.indptr, "matrix.indptr", device)
    well_formed = indptr.dtype.kind in "iu" and indptr.shape == (n_nodes + 1,)
    if not well_formed or int(indptr[0]) or int(indptr[-1]) != len(minor) or any_of(indptr[1:] < indptr[:-1]):
        raise InputError(f"matrix.indptr must be {n_nodes + 1:,} integers that rise from 0 to {len(minor):,}")
    major = Ragged(indptr.astype(np.int64), minor).segments()
    return (major, minor) if matrix.format == "csr" else (minor, major)
