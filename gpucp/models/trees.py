"""Fitted forests, one for each replicate, and their predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucp.backend import Array, Constants, Grid
from gpucp.backend.launch import WARP
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.backend.state import stored
from gpucp.errors import InputError

KERNEL = Constants("models/forest_sets.h")
STRIP_ROWS = KERNEL.STRIP_ROWS
# Of a tile's scratch on a CPU.
MOST_TILE_BYTES = 2**24
# Ctrl-C waits for a tile.
MOST_TILE_DESCENTS = 2**24
# For each row and feature, where a CPU sends sets of rows down its trees: a bit for each bin.
SET_BYTES = KERNEL.MAX_BINS // 8
MOST_SET_FEATURES = 256
# Sorting a tile costs about as much as two trees.
SORTING_TREES = 8


@stored("trees")
@dataclass(frozen=True)
class Trees:
    """Tree t of replicate r has the slots of segment `r * n_trees + t`: two forks and a row of leaves each."""

    n_trees: int
    n_features: int
    edge_offsets: Array
    edges: Array
    slot_offsets: Array
    forks: Array
    leaves: Array

    @property
    def leaf_width(self) -> int:
        return int(self.leaves.shape[1])

    def averages(self, rows: Ragged) -> Array:
        means = _output(rows, self.leaf_width)
        sorts = rows.device.name == "cpu" and self._repays_sorting()
        self.launch("average_leaves", rows, 0, width=self.leaf_width, sorts=sorts, means=means)
        return means

    def launch(self, kernel: str, rows: Ragged, row_bytes: int, **arguments: Any) -> None:
        """Run a prediction kernel with a task for each tile of rows. It has `row_bytes` of scratch that others lack."""
        expected = (len(self.edge_offsets) - 1, self.n_features)
        if (len(rows), *rows.values.shape[1:]) != expected:
            raise InputError(f"the forest was fitted on {expected[0]} replicates of {expected[1]} features")
        by_sets = rows.device.name == "cpu" and self._repays_sets()
        tile_rows = self._tile_rows(rows, by_sets, row_bytes)
        tile_offsets = offsets_from_sizes((rows.host_sizes + (tile_rows - 1)) // tile_rows)
        grid = Grid(int(tile_offsets[-1]), team=_team(rows))
        rows.device.launch(
            f"models/forest_predict.{kernel}", grid,
            offsets=rows.offsets, tile_offsets=rows.device.asarray(tile_offsets), n_replicates=len(rows),
            tile_rows=tile_rows, by_sets=by_sets, features=rows.device.asarray(rows.values), **vars(self), **arguments,
        )  # fmt: skip

    @property
    def _mean_slots(self) -> int:
        return len(self.leaves) // max(len(self.slot_offsets) - 1, 1)

    def _repays_sets(self) -> bool:
        """Making a feature's sets costs about a quarter of what they save on a tree."""
        few_features = self.n_features <= min(2 * self.n_trees, MOST_SET_FEATURES)
        return few_features and self._mean_slots <= KERNEL.MOST_SET_SLOTS

    def _repays_sorting(self) -> bool:
        return self._mean_slots > KERNEL.MOST_SET_SLOTS and self.n_trees >= SORTING_TREES

    def _tile_rows(self, rows: Ragged, by_sets: bool, row_bytes: int) -> int:
        """Enough to repay a core's fetching or planning a whole tree. A GPU's teams fetch it for each other."""
        if rows.device.name != "cpu":
            return STRIP_ROWS
        wanted = 8 * self._mean_slots
        row_bytes += self.n_features * (2 + SET_BYTES * by_sets) + 8 * self.leaf_width + 20
        affordable = min(MOST_TILE_BYTES // row_bytes, MOST_TILE_DESCENTS // self.n_trees)
        shared = len(rows.values) // (4 * rows.device.concurrent_teams - 3)
        return STRIP_ROWS * (min(wanted, affordable, shared) // STRIP_ROWS + 1)


@stored("mean forest")
@dataclass(frozen=True)
class MeanForest:
    trees: Trees
    bootstrap: bool
    seed: int
    first_replicate: int

    def predict(self, rows: Ragged) -> Array:
        return self.trees.averages(rows).reshape(-1)

    def training_predictions(self, train: Ragged) -> Array:
        """Out-of-bag predictions for the rows given to the fit. A row that is in every bag gets `predict`'s."""
        means = _output(train, 1)
        self.trees.launch(
            "average_out_of_bag", train, 0,
            bootstrap=self.bootstrap, seed=self.seed, first_replicate=self.first_replicate, means=means,
        )  # fmt: skip
        return means.reshape(-1)


@stored("class forest")
@dataclass(frozen=True)
class ClassForest:
    trees: Trees

    def predict(self, rows: Ragged) -> Array:
        return self.trees.averages(rows)


@stored("quantile forest")
@dataclass(frozen=True)
class QuantileForest:
    """`ranks` count from 0 among all the targets that a row's leaves hold."""

    trees: Trees
    ranks: Array

    def predict(self, rows: Ragged) -> Array:
        quantiles = _output(rows, len(self.ranks))
        self.trees.launch(
            "select_from_leaves", rows, 4 * self.trees.n_trees,
            width=self.trees.leaf_width, ranks=self.ranks, n_ranks=len(self.ranks), quantiles=quantiles,
        )  # fmt: skip
        return quantiles


def _team(rows: Ragged) -> int:
    """A lane for each row of the mean tile."""
    return min(WARP * (1 + len(rows.values) // max(WARP * len(rows), 1)), STRIP_ROWS)


def _output(rows: Ragged, width: int) -> Array:
    rows.device.check_fits(8 * len(rows.values) * width, "the forest's predictions")
    output: Array = rows.device.xp.empty((len(rows.values), width), np.float64)
    return output
