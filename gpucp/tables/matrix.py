"""Columns of numbers on a device, dense or sparse, from which a fold's rows are gathered."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, Device, Grid, device_of, to_host


class Matrix(ABC):
    """float64, with NaN where a value is missing."""

    has_gaps: bool
    is_sparse = False

    @staticmethod
    def of(values: Any, device: Device) -> Matrix:
        """From a host array or a SciPy CSR array."""
        if isinstance(values, np.ndarray):
            return Dense(device.asarray(values, np.float64), bool(np.isnan(values).any()))
        parts = (values.indptr, np.int64), (values.indices, np.int32), (values.data, np.float64)
        indptr, indices, entries = (device.asarray(*part) for part in parts)
        return Sparse(values, indptr, indices, entries, bool(np.isnan(values.data).any()))

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def on_host(self) -> Any:
        """As `of` takes it."""

    @abstractmethod
    def entries(self, rows: Array, columns: Array) -> Array:
        """Of each of some rows, the entries in its own row of int64 `columns`."""

    @abstractmethod
    def _source(self) -> tuple[str, dict[str, Array]]: ...

    def gather(self, picks: Array, rows: Array, first_column: int) -> None:
        """Copy row `picks[i]`, counted round the matrix, into `rows[i]` from `first_column` on."""
        kernel, source = self._source()
        nodes, positions = (picks, None) if picks.dtype == np.int32 else (None, picks)
        device_of(rows).launch(
            f"tables/rows.{kernel}", Grid(items=len(picks) if self.shape[1] else 0),
            nodes=nodes, positions=positions, n_rows=len(picks), height=self.shape[0], width=self.shape[1],
            rows=rows, stride=rows.shape[1], first_column=first_column, **source,
        )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Dense(Matrix):
    values: Array
    has_gaps: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def on_host(self) -> Array:
        return to_host(self.values)

    def entries(self, rows: Array, columns: Array) -> Array:
        return self.values.reshape(-1).take(rows.astype(np.int64)[:, None] * self.shape[1] + columns)

    def _source(self) -> tuple[str, dict[str, Array]]:
        return "gather_dense", {"values": self.values}


@dataclass(frozen=True, eq=False)
class Sparse(Matrix):
    host: Any
    indptr: Array
    indices: Array
    values: Array
    has_gaps: bool = False

    is_sparse = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.host.shape)

    def on_host(self) -> Any:
        return self.host

    def entries(self, rows: Array, columns: Array) -> Array:
        device = device_of(self.indptr)
        found: Array = device.xp.empty(columns.shape)
        device.launch(
            "tables/rows.find_entries", Grid(items=found.size),
            nodes=rows, n_rows=len(rows), columns=device.asarray(columns), width=columns.shape[1], found=found,
            **self._source()[1],
        )  # fmt: skip
        return found

    def _source(self) -> tuple[str, dict[str, Array]]:
        return "gather_sparse", {"indptr": self.indptr, "indices": self.indices, "values": self.values}


def as_dense(rows: Any) -> Array:
    """Of an array or a SciPy sparse array, on the host."""
    dense: Array = rows if isinstance(rows, np.ndarray) else rows.toarray()
    return dense
