"""The rows that a model sees: covariates, then network features, gathered only when a model asks for them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from gpucp.backend import Array, Grid, to_host
from gpucp.backend.ragged import Ragged
from gpucp.designs.data import NodeData
from gpucp.designs.folds import Fold
from gpucp.features.ranges import Ranges
from gpucp.tables.matrix import Matrix

# Sparse rows are made dense this many values at a time.
PIECE_VALUES = 2**21


@dataclass(frozen=True)
class Block:
    """Some feature columns, with a row for each node, for each member of the batch, or for each row of one fold."""

    names: Sequence[str]
    matrix: Matrix
    by_member: bool = False
    by_row: bool = False
    ranges: Ranges | None = None


class Features(ABC):
    """Where a fitted pipeline gets the rows of a fold."""

    @abstractmethod
    def rows(self, data: NodeData, fold: Fold) -> Rows: ...

    def for_new_nodes(self, data: NodeData) -> Features:
        """For a batch of one: a stored dataclass that gives the rows of nodes met later, with other data."""
        return self

    def are_approximate(self, ids: Array) -> bool:
        """Whether some of these nodes get their features in another way than the calibration nodes did."""
        return False

    def notes(self) -> list[str]:
        """What was derived for a batch of one, a line each."""
        return []


@dataclass(frozen=True, eq=False)
class Rows:
    data: NodeData
    # A segment for each replicate.
    nodes: Ragged
    # Where each node is among the members.
    positions: Array | None = None
    network: Sequence[Block] = ()
    # In place of the covariates.
    own: Sequence[Block] | None = None
    # Of a piece: where it starts among the fold's rows.
    first_row: int = 0

    @property
    def names(self) -> list[str]:
        return [name for block in self._blocks for name in block.names]

    @property
    def has_gaps(self) -> bool:
        return any(block.matrix.has_gaps for block in self._blocks)

    @cached_property
    def matrix(self) -> Ragged:
        """Every column as float64 on the device, with NaN where a value is missing."""
        return self._gathered(self._blocks)

    def pieces(self) -> Iterator[Rows]:
        """Consecutive parts whose matrices are small, if the whole would be far larger than its source."""
        n_rows, blocks = len(self.nodes.values), self._blocks
        step = PIECE_VALUES // sum(block.matrix.shape[1] for block in blocks) + 1 if self._is_sparse else n_rows
        if step >= n_rows:
            yield self
            return
        for begin in range(0, n_rows, step):
            part = slice(begin, begin + step)
            offsets = self.data.device.xp.clip(self.nodes.offsets - begin, 0, min(step, n_rows - begin))
            positions = None if self.positions is None else self.positions[part]
            yield replace(self, nodes=Ragged(offsets, self.nodes.values[part]), positions=positions, first_row=begin)

    @cached_property
    def means(self) -> Array:
        """What fills the gaps of `as_numbers`, on the host."""
        return to_host(column_means(self.matrix))

    def as_numbers(self, replicate: int, means: Array) -> Array:
        """A replicate's part of `matrix` on the host, with `means` in its gaps."""
        values = to_host(self.matrix.values[slice(*to_host(self.nodes.offsets[replicate : replicate + 2]).tolist())])
        return np.where(np.isnan(values), means, values)

    def network_names(self) -> list[str]:
        return [name for block in self._dense_network for name in block.names]

    def network_means(self) -> Array:
        """What fills the gaps of `as_given`."""
        return to_host(column_means(self._gathered(self._dense_network)))

    def as_given(self, replicate: int, means: Array) -> Any:
        """A replicate's rows as the user gave them, then the network features with `means` in their gaps."""
        offsets, nodes, dense, sparse = self._on_host
        own = slice(offsets[replicate], offsets[replicate + 1])
        added = dict(zip(self.network_names(), np.where(np.isnan(dense[own]), means, dense[own]).T, strict=True))
        return self.data.covariates.as_given(nodes[own], added | {name: rows[own] for name, rows in sparse.items()})

    @property
    def _blocks(self) -> list[Block]:
        own = [Block(self.data.covariates.encoder.names, self.data.X)] if self.own is None else self.own
        return [*own, *self.network]

    @property
    def _is_sparse(self) -> bool:
        return any(block.matrix.is_sparse for block in self._blocks)

    @property
    def _dense_network(self) -> list[Block]:
        return [block for block in self.network if not block.matrix.is_sparse]

    @cached_property
    def _on_host(self) -> tuple[Array, Array, Array, dict[str, Any]]:
        sparse = {
            block.names[0]: block.matrix.on_host()[to_host(self._picks(block)) % block.matrix.shape[0]]
            for block in self.network
            if block.matrix.is_sparse
        }
        dense = to_host(self._gathered(self._dense_network).values)
        return to_host(self.nodes.offsets), to_host(self.nodes.values), dense, sparse

    def _picks(self, block: Block) -> Array:
        if block.by_row:
            numbers: Array = self.data.device.xp.arange(self.first_row, self.first_row + len(self.nodes.values))
            return numbers
        return self.positions if block.by_member and self.positions is not None else self.nodes.values

    def _gathered(self, blocks: Sequence[Block]) -> Ragged:
        shape = len(self.nodes.values), sum(block.matrix.shape[1] for block in blocks)
        self.data.device.check_fits(8 * shape[0] * shape[1], f"{shape[0]:,} rows of {shape[1]:,} features")
        rows, column = self.data.device.xp.empty(shape), 0
        for block in blocks:
            block.matrix.gather(self._picks(block), rows, column)
            own = slice(column, column := column + block.matrix.shape[1])
            if block.ranges is not None:
                ends = by_row(block.ranges.low, self.nodes), by_row(block.ranges.high, self.nodes)
                rows[:, own] = self.data.device.xp.clip(rows[:, own], *ends)
        return self.nodes.with_values(rows)


def column_means(rows: Ragged) -> Array:
    """For each segment and column, the mean of what is not NaN, or 0."""
    width = rows.values.shape[1]
    means: Array = rows.device.xp.empty((len(rows), width))
    grid = Grid(len(rows) * width, team=128)  # a team that followed the batch would change the sums' rounding
    rows.device.launch(
        "features/features.column_means", grid, offsets=rows.offsets, rows=rows.values, width=width, means=means
    )
    return means


def segment_means(rows: Ragged, values: Array) -> Array:
    """The mean in each segment of a value for each row."""
    return column_means(rows.with_values(rows.device.asarray(values[:, None])))[:, 0]


def by_row(values: Array, rows: Ragged) -> Array:
    """Each segment's entry, once for each of its rows."""
    if len(rows) == 1:
        return cast(Array, rows.device.xp.broadcast_to(values, (len(rows.values), *values.shape[1:])))
    return values.take(rows.segments(), axis=0)


def filled(rows: Ragged, means: Array) -> Ragged:
    """The rows with their own segment's `means` in their gaps."""
    xp = rows.device.xp
    return rows.with_values(xp.where(xp.isnan(rows.values), by_row(means, rows), rows.values))
