"""A graph's nodes with their covariates and targets, on the graph's device."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpucp.backend import Array, Device, to_host

if TYPE_CHECKING:
    from gpucp.graph.graph import Graph
    from gpucp.tables.join import NodeTable

SCALE_SAMPLE = 4096


class Status(IntEnum):
    """What is known of a node. The same values are in kernels/designs/folds.h."""

    NO_ROW = 0
    UNLABELLED = 1
    LABELLED = 2
    TRAINED_ELSEWHERE = 3


@dataclass(frozen=True)
class Groups:
    """A group below `count` for each node."""

    codes: Array
    count: int


@dataclass(frozen=True, eq=False)
class Population:
    graph: Graph
    table: NodeTable
    # The model's inputs: the covariates, or predictions made elsewhere.
    X: Array
    y: Array
    status: Array
    # Reported in the field, in place of the graph's.
    reported_degrees: Array | None = None
    groups: Groups | None = None

    @property
    def device(self) -> Device:
        return self.graph.device

    @cached_property
    def degrees(self) -> Array:
        return self.graph.degrees.astype(np.float64) if self.reported_degrees is None else self.reported_degrees

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any covariate is missing."""
        return bool(self.device.xp.isnan(self.X).sum())  # CuPy takes seconds to compile `any`

    @cached_property
    def has_every_row(self) -> bool:
        return bool(self.table.has_row.all())

    @cached_property
    def volumes(self) -> Array:
        """The sum of the degrees in each component, by its label."""
        sums: Array = self.device.xp.bincount(self.graph.components, weights=self.degrees)
        return sums

    @cached_property
    def bounded_target(self) -> Array:
        """The target squeezed into (-1, 1) around its median: a statistic that heavy tails cannot dominate."""
        y = self.table.y
        known = y[~np.isnan(y)]
        some = known[:: len(known) // SCALE_SAMPLE + 1]
        centre = np.median(some)
        scale = np.median(np.abs(some - centre)) or np.abs(some - centre).max() or 1.0
        squeezed: Array = self.y - float(centre)
        squeezed /= abs(squeezed) + float(scale)
        return squeezed

    @cached_property
    def labelled(self) -> Array:
        nodes: Array = self.device.xp.flatnonzero(self.status == int(Status.LABELLED))
        return nodes.astype(np.int32)

    def without_covariates(self, left_out: Array) -> Population:
        kept = np.flatnonzero(~left_out)
        table = replace(self.table, X=self.table.X[:, kept], feature_names=[self.table.feature_names[i] for i in kept])
        return replace(self, table=table, X=self.device.asarray(table.X))

    def require_rows(self, nodes: Array) -> None:
        if not self.has_every_row and bool((self.status.take(nodes) == int(Status.NO_ROW)).any()):
            self.table.require_rows(np.unique(to_host(nodes)), self.graph.node_ids)
